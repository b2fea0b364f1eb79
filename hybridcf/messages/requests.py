"""Questions, and the checks that make a misspelt or misplaced field an error.

A field of `Request` declares all there is to know of it. Its checks, its schema, its flag on the command line and
its part in a request's cost follow from that.
"""

import math
import statistics
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple, cast, get_args, get_type_hints

import msgspec
from msgspec import Meta
from msgspec.inspect import FloatType, IntType, LiteralType, StructType, type_info

from hybridcf.errors import InvalidEventError, RequestError
from hybridcf.messages import limits
from hybridcf.messages.dates import date_seconds
from hybridcf.messages.encoding import Decoder
from hybridcf.messages.kinds import ALL_KINDS, CHOOSING_KINDS, ITEM_LIST_KINDS, KINDS, LIST_KINDS, PAGED_KINDS, KindName
from hybridcf.messages.values import Id, Scalar, SentAttributes, Timestamp, clean_attributes, id_text, unix_seconds

ModelName = Literal["adaptive", "threshold", "preference"]
MODEL_NAMES: tuple[ModelName, ...] = get_args(ModelName)

Group = Annotated[list[Id], Meta(min_length=1, max_length=limits.MAX_GROUP_SIZE)]
ItemIds = Annotated[list[Id], Meta(max_length=limits.MAX_LIST_LENGTH)]
ListedIds = Annotated[list[Id], Meta(max_length=limits.MAX_LISTED_IDS)]
FilterValues = Annotated[list[Scalar], Meta(max_length=limits.MAX_FILTER_VALUES)]


class Position(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A record, as a producer's delivery report names it."""

    topic: str
    partition: Annotated[int, Meta(ge=0, lt=2**31)]
    offset: Annotated[int, Meta(ge=0, le=2**63 - 1)]


class Step(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """An entry of `history`, which has either a rating or an event."""

    item_id: Id
    rating: float | None = None
    event: str | None = None
    timestamp: Timestamp | None = None


class Condition(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """What one attribute must hold. Whatever lacks the attribute passes only `none`."""

    any: FilterValues | None = None
    all: FilterValues | None = None
    none: FilterValues | None = None
    min: float | str | None = None  # a number, or an RFC 3339 date
    max: float | str | None = None

    @property
    def has_dates(self) -> bool:
        return isinstance(self.min, str) or isinstance(self.max, str)

    def bounds(self) -> tuple[float, float]:
        """`min` and `max` as numbers. A date without a time includes its whole day, and an unreadable one is NaN."""
        low = date_seconds(self.min) if isinstance(self.min, str) else self.min
        high = date_seconds(self.max, to_end_of_day=True) if isinstance(self.max, str) else self.max
        return -math.inf if low is None else low, math.inf if high is None else high


History = Annotated[list[Step], Meta(max_length=limits.MAX_HISTORY_LENGTH)]
Filter = Annotated[dict[str, Condition | None], Meta(max_length=limits.MAX_ATTRIBUTES)]
Positions = Annotated[list[Position], Meta(max_length=limits.MAX_POSITIONS)]


class Boost(msgspec.Struct, forbid_unknown_fields=True):
    """The odds of the items that pass `filter` are multiplied `by` this factor. One below 1 buries them."""

    filter: Filter
    by: Annotated[float, Meta(ge=1 / limits.MAX_BOOST_FACTOR, le=limits.MAX_BOOST_FACTOR)]


Count = Annotated[int, Meta(ge=1, le=limits.MAX_LIST_LENGTH)]
Boosts = Annotated[list[Boost], Meta(max_length=limits.MAX_BOOSTS)]
Pins = Annotated[dict[Id, Count], Meta(max_length=limits.MAX_PINS)]
Caps = Annotated[dict[str, Count], Meta(max_length=limits.MAX_CAPPED_ATTRIBUTES)]
PlacementName = Annotated[str, Meta(min_length=1, max_length=limits.MAX_PLACEMENT_CHARACTERS)]


class Option(NamedTuple):
    """What a field's type cannot say."""

    help: str
    kinds: frozenset[str] = frozenset()  # It also applies to the kinds whose row names it.
    check: Callable[[Any, str], object] | None = None  # It gets the value and the name, and raises InvalidEventError.
    size: Callable[[Any], int] | None = None  # What the answer's time grows with.
    large_from: int = 128  # From this size, the request counts as costly until its like has been timed.
    is_flag: bool = True  # Whether the commands for its `kinds` offer it.


def _check_ids(values: list[Id], name: str) -> None:
    field = f"each of {name}"
    for value in values:
        id_text(value, field)


def _check_history(history: list[Step], name: str) -> None:
    for past in history:
        id_text(past.item_id, "each item_id of history")
        if (past.rating is None) == (past.event is None):
            raise InvalidEventError("each entry of history needs either a rating or an event")
        if past.timestamp is not None:
            unix_seconds(past.timestamp)


def _n_values(conditions: Iterable[Condition | None]) -> int:
    return sum(len(each.any or ()) + len(each.all or ()) + len(each.none or ()) for each in conditions if each)


def _check_filter(conditions: dict[str, Condition | None], name: str) -> None:
    for attribute, condition in conditions.items():
        if condition is not None and (condition.min is not None or condition.max is not None):
            kinds = {type(condition.min), type(condition.max)} - {type(None)}
            if len(kinds) > 1 or any(map(math.isnan, condition.bounds())):
                raise InvalidEventError(
                    f"min and max of {name} {attribute!r} must be numbers, or else dates such as 2024-05-01 "
                    "or 2024-05-01T12:00:00Z"
                )
    if (n_values := _n_values(conditions.values())) > limits.MAX_FILTER_VALUES_IN_ALL:
        raise InvalidEventError(f"{name} holds {n_values:,} values; the limit is {limits.MAX_FILTER_VALUES_IN_ALL:,}")


def _filter_size(conditions: dict[str, Condition | None]) -> int:
    """A condition, and each value of its `all`, takes a pass over every item. Other values count an eighth of that."""
    return sum(
        8 * (1 + len(condition.all or ())) + len(condition.any or ()) + len(condition.none or ())
        for condition in filter(None, conditions.values())
    )


def _check_boosts(boosts: list[Boost], name: str) -> None:
    conditions = [condition for boost in boosts for condition in boost.filter.values() if condition is not None]
    if len(conditions) > limits.MAX_ATTRIBUTES or _n_values(conditions) > limits.MAX_FILTER_VALUES_IN_ALL:
        raise InvalidEventError(
            f"the filters of {name} may together have {limits.MAX_ATTRIBUTES} conditions "
            f"and {limits.MAX_FILTER_VALUES_IN_ALL:,} values"
        )
    for boost in boosts:
        _check_filter(boost.filter, "a boost's filter")


def _boosts_size(boosts: list[Boost]) -> int:
    return sum(_filter_size(boost.filter) + 1 for boost in boosts)


def _check_pins(places: dict[Id, int], name: str) -> None:
    if len({id_text(item_id, f"each item of {name}") for item_id in places}) < len(places):
        raise InvalidEventError(f"{name} names an item twice")
    if len(set(places.values())) < len(places):
        raise InvalidEventError(f"{name} gives the place {statistics.mode(places.values())} to more than one item")


class Request(msgspec.Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A question. A field that is null counts as absent."""

    request_id: Annotated[Id | None, Option("The answer repeats it.", ALL_KINDS, is_flag=False)] = None
    kind: Annotated[KindName, Option("What is asked.", ALL_KINDS, is_flag=False)] = "recommend"
    user_id: Annotated[Id | None, Option("The user.", check=id_text)] = None
    user_ids: Annotated[Group | None, Option("A group of users.", check=_check_ids, size=len, large_from=4)] = None
    history: Annotated[
        History | None, Option("Steps that are not stored, oldest first.", check=_check_history, size=len)
    ] = None
    attributes: Annotated[
        SentAttributes | None, Option("A visitor's attributes.", check=lambda value, _: clean_attributes(value))
    ] = None
    item_id: Annotated[Id | None, Option("The item.", check=id_text)] = None
    item_ids: Annotated[ItemIds | None, Option("The items.", check=_check_ids, size=len)] = None
    n: Annotated[int, Meta(ge=1, le=limits.MAX_LIST_LENGTH), Option("How many to list.", PAGED_KINDS, size=int)] = 10
    offset: Annotated[int, Meta(ge=0, le=limits.MAX_OFFSET), Option("How many to skip.", PAGED_KINDS, size=int)] = 0
    exclude: Annotated[
        ListedIds | None, Option("Ids to leave out.", CHOOSING_KINDS, _check_ids, size=len, large_from=1024)
    ] = None
    candidates: Annotated[
        ListedIds | None, Option("The only ids to choose from.", CHOOSING_KINDS, _check_ids, size=len)
    ] = None
    filter: Annotated[
        Filter | None,
        Option(
            'Conditions on attributes, such as {"year": {"min": 1990}}.', CHOOSING_KINDS, _check_filter, _filter_size
        ),
    ] = None
    seen: Annotated[
        Literal["exclude", "include", "only"],
        Option("Whether the user's own items are listed.", frozenset({"recommend", "trending"}), size=len),
    ] = "exclude"
    goal: Annotated[
        Annotated[str, Meta(max_length=limits.MAX_EVENT_NAME_CHARACTERS)] | None,
        Option("The event to rank for, such as purchase.", frozenset({"recommend", "rerank"})),
    ] = None
    fill: Annotated[bool, Option("Go on with entries that nothing speaks for.", CHOOSING_KINDS, size=bool)] = True
    diversity: Annotated[float, Meta(ge=0, le=1), Option("Trades score for variety.", LIST_KINDS, size=bool)] = 0.0
    boost: Annotated[
        Boosts | None,
        Option(
            'Multiplies the odds of some items, such as [{"filter": {"sale": {"any": [true]}}, "by": 2}].',
            ITEM_LIST_KINDS,
            _check_boosts,
            _boosts_size,
        ),
    ] = None
    pin: Annotated[
        Pins | None, Option('Items and their places from 1, such as {"i9": 1}.', ITEM_LIST_KINDS, _check_pins, bool)
    ] = None
    at_most: Annotated[
        Caps | None, Option('How many on a page may share a value, such as {"brand": 2}.', ITEM_LIST_KINDS, size=len)
    ] = None
    explore: Annotated[
        float,
        Meta(ge=0, le=1),
        Option("The share of places for items that few have been shown.", ITEM_LIST_KINDS, size=bool),
    ] = 0.0
    placement: Annotated[PlacementName | None, Option("Takes the stored options of this name.", ITEM_LIST_KINDS)] = None
    explain: Annotated[bool, Option("Say why each entry is there.", LIST_KINDS, size=bool)] = False
    model: Annotated[ModelName, Option("The model that answers.", ALL_KINDS)] = "adaptive"
    timestamp: Annotated[
        Timestamp | None,
        Option("The moment to treat as now.", ALL_KINDS, lambda value, _: unix_seconds(value), is_flag=False),
    ] = None
    after: Annotated[Positions | None, Option("Records that the answer must reflect.", ALL_KINDS, is_flag=False)] = None
    reply_to: Annotated[str | None, Option("The topic for the answer.", ALL_KINDS, is_flag=False)] = None


FIELDS = {field.name: field for field in cast(StructType, type_info(Request)).fields}
OPTIONS: dict[str, Option] = {
    name: hint.__metadata__[-1] for name, hint in get_type_hints(Request, include_extras=True).items()
}
CHOICES: dict[str, Any] = {
    name: field.type.values for name, field in FIELDS.items() if isinstance(field.type, LiteralType)
}
RANGES = {
    name: (field.type.ge, field.type.le)
    for name, field in FIELDS.items()
    if isinstance(field.type, IntType | FloatType) and field.type.ge is not None and field.type.le is not None
}

_FIELDS_READ = {
    kind_name: {*kind.needs, *kind.needs_one_of, *kind.takes}
    | {name for name, option in OPTIONS.items() if kind_name in option.kinds}
    for kind_name, kind in KINDS.items()
}
_UNREADABLE = ""  # the field that carries the reason


class _Address(msgspec.Struct):
    request_id: Id
    reply_to: str | None = None


_decode_fields = Decoder(dict[str, Any]).decode
_decode_address = Decoder(_Address, max_bytes=16 * limits.MAX_MESSAGE_BYTES).decode


def read_request(value: bytes | None, packed: bool) -> dict[str, Any]:
    """A request's fields, unchecked. Raises `InvalidEventError` if not even its id can be read."""
    if value is None:
        raise InvalidEventError("a tombstone is not a request", "tombstone")
    try:
        return _decode_fields(value, packed)
    except InvalidEventError as reason:
        # Too large, or with a value that cannot be read: whoever can still be identified is told why.
        with suppress(InvalidEventError):
            return msgspec.structs.asdict(_decode_address(value, packed)) | {_UNREADABLE: reason}
        raise


def request_id_of(fields: Mapping[str, Any]) -> str:
    """Raises `InvalidEventError` if there is no id to answer to."""
    return id_text(fields.get("request_id"), "request_id")


def check_request(fields: Mapping[str, Any]) -> Request:
    """The request that `fields` spell, or an `invalid` error.

    >>> check_request({"user_id": "u1", "n": None}).n
    10
    """
    if isinstance(reason := fields.get(_UNREADABLE), InvalidEventError):
        raise RequestError("invalid", str(reason))
    present = {name: value for name, value in fields.items() if value is not None}
    try:
        request = msgspec.convert(present, Request)
        _check_fields(request, present)
        if "n" not in present:
            request.n = KINDS[request.kind].default_n or request.n
    except msgspec.ValidationError as error:
        raise RequestError("invalid", _out_of_bounds(present) or str(error)[:500]) from None
    except (InvalidEventError, OverflowError, UnicodeError) as error:
        raise RequestError("invalid", str(error)) from None
    return request


def _out_of_bounds(present: Mapping[str, Any]) -> str | None:
    """A plainer reason than msgspec's, which names only the bound that was crossed, and none of the choices."""
    for name, value in present.items():
        if name in CHOICES and value not in CHOICES[name]:
            return f"{name} must be one of {', '.join(CHOICES[name])}"
        if name in RANGES and isinstance(value, int | float):
            low, high = RANGES[name]
            if not low <= value <= high:
                return f"{name} must be between {low} and {high}"
    return None


def applies_to(name: str, kind_name: str) -> bool:
    """Whether a request of this kind reads that field."""
    return name in _FIELDS_READ[kind_name]


def _check_fields(request: Request, present: Mapping[str, Any]) -> None:
    for name in present:
        if (check := OPTIONS[name].check) is not None:
            check(getattr(request, name), name)
    # A placement's variant may change the kind, so the rest is checked once the variant is known.
    if request.placement is None or request.kind not in ITEM_LIST_KINDS:
        _check_kind(request, present)


def _check_kind(request: Request, present: Mapping[str, Any]) -> None:
    kind = KINDS[request.kind]
    if kind.needs and not present.keys() >= set(kind.needs):
        raise InvalidEventError(f"{request.kind} needs {' and '.join(kind.needs)}")
    read = _FIELDS_READ[request.kind]
    for name in present:
        # A typed client may spell out every default.
        if name not in read and getattr(request, name) != FIELDS[name].default:
            raise InvalidEventError(f"{name} does not apply to {request.kind}")
    # A history may stand beside a user's id, as their latest steps.
    chosen = present.keys() & kind.needs_one_of
    if kind.needs_one_of and len(chosen) != 1 and chosen != {"user_id", "history"}:
        *others, last = kind.needs_one_of
        raise InvalidEventError(f"{request.kind} needs exactly one of {', '.join(others)} and {last}")
    if request.offset > limits.MAX_RULED_OFFSET and (request.pin or request.at_most or request.explore):
        raise InvalidEventError(f"with pin, at_most or explore, offset must be at most {limits.MAX_RULED_OFFSET:,}")
    if request.attributes is not None and (request.history is None or request.user_id is not None):
        raise InvalidEventError(
            "attributes describe an anonymous visitor, so they need history, which may be [], and no user_id"
        )
