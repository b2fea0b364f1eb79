"""Which column has which role, such as the user's id or the date."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hybridcf.files.options import ReadOptions
from hybridcf.files.report import FileError, Remedy
from hybridcf.files.rows import DataFile

USER_WORDS = "user customer client member reviewer visitor account buyer shopper person reader"
ITEM_WORDS = "item product movie film book article track song game video anime recipe content business listing"
EVENT_NAMES = ("event", "eventname", "eventtype")
_EVENT_WORDS = "action behavior behaviour interaction activity"
_ID_ENDINGS = ("id", "number", "no", "key", "code", "uuid")
_USER_IDS = {word + end for word in USER_WORDS.split() for end in _ID_ENDINGS} | {"uid"}
_ITEM_IDS = {word + end for word in ITEM_WORDS.split() for end in _ID_ENDINGS} | {"iid", "parentasin"}
# Names are compared without case, spaces and punctuation. An earlier set of a role wins over a later one.
_KNOWN: dict[str, list[set[str]]] = {
    "user": [{"userid"}, _USER_IDS, set(USER_WORDS.split()), {"username"}],
    "item": [{"itemid"}, _ITEM_IDS, {"sku", "asin", "isbn"}, set(ITEM_WORDS.split())],
    "rating": [
        {"rating"},
        {"ratings", "stars", "starrating", "score", "overall", "ratingvalue", "reviewscore", "reviewrating"}
        | {f"{word}rating" for word in ("user", "item", "product", "movie", "book")},
    ],
    "time": [
        {"timestamp"},
        {"unixreviewtime", "unixtime", "datetime", "ratedat", "ratedon", "ratingdate", "reviewdate", "daterated"},
        {"updatedat"},
        {"time", "date", "ts", "createdat", "created", "eventtime", "orderdate"},
        {"eventtimestamp", "occurredat", "purchasedat"},
        {"eventdate", "invoicedate", "purchasedate", "transactiondate"},
    ],
    "visitor": [{"anonymousid"}, {"userpseudoid"}],
    "event": [
        *({name} for name in EVENT_NAMES),
        *({word + end} for word in _EVENT_WORDS.split() for end in ("", "type", "name")),
    ],
    "type": [{"type"}],
    "value": [{name} for name in ("value", "eventvalue", "itemrevenue", "revenue", "amount")],
    "quantity": [{"quantity"}, {"qty"}],
    "price": [{"price"}, {"unitprice"}],
    "event_id": [{"eventid"}, {"messageid"}],
    "embedding": [{"embedding"}],
    "merge": [{"merge"}],
    "title": [{"title"}, {word + end for word in ITEM_WORDS.split() for end in ("title", "name")}, {"name"}],
    "changed": [{"timestamp"}],
    "available": [{"available"}, {"isavailable"}],
    "available_until": [{"availableuntil"}],
    "update": [{"update"}],
    "attributes": [{"attributes"}],
    "deleted": [{"deleted"}, {"isdeleted"}],
    "id": [{"id"}],
}
# A record far down a JSON file may be the first to have one of an event's optional fields.
_EVENT_FIELDS = {
    role: role for role in ("title", "available", "attributes", "deleted", "embedding", "merge", "value", "event_id")
}
_EVENT_FIELDS |= {"update": "update", "available_until": "available_until", "time": "timestamp", "changed": "timestamp"}
# RecBole, Neo4j and others put a column's type after its name.
_TYPES = "token|u?int|integer|bigint|long|float|double|number|str|string|text|bool|boolean|date|datetime|timestamp"
_TYPE = re.compile(rf"(?<=\w)_?::?_?({_TYPES})\d*(_seq|\[\w*\])?$")

Roles = dict[str, str | None]


class Input(NamedTuple):
    """A file, the name of its column in each role, and the options that it is read with."""

    file: DataFile
    roles: Roles
    options: ReadOptions


def untyped(name: str) -> str:
    return _TYPE.sub("", name)


def key(name: str) -> str:
    return re.sub(r"[\W_]", "", untyped(name.lower()))


def is_among(name: str, names: Iterable[str]) -> bool:
    return key(name) in map(key, names)


def flagged_columns(options: ReadOptions) -> dict[str, str]:
    """The column that the user named for each role."""
    names = {role: getattr(options, f"{role}_column", None) for role in _KNOWN}
    return {role: name for role, name in names.items() if name}


def candidates(role: str, names: Sequence[str], options: ReadOptions) -> list[str]:
    """The names that fit a role best."""
    flagged = flagged_columns(options)
    own = flagged.get("time" if role == "changed" else role)
    if own and (found := [name for name in names if key(name) == key(own)]):
        return found
    free = {name: key(name) for name in names if not is_among(name, [*flagged.values(), *options.ignore])}
    return next(filter(None, ([name for name in free if free[name] in known] for known in _KNOWN[role])), [])


def roles_among(names: Sequence[str], options: ReadOptions) -> set[str]:
    return {role for role in _KNOWN if candidates(role, names, options)}


def optional_column(file: DataFile, role: str, options: ReadOptions) -> str | None:
    found = candidates(role, file.names, options)
    if len(found) > 1:
        remedy = Remedy(f"{role}_column") if hasattr(options, f"{role}_column") else Remedy("ignore", (found[-1],))
        raise FileError(f"{file.path}: {' or '.join(found)} could be the {role} column.", remedy)
    return found[0] if found else late_field(file, _EVENT_FIELDS.get(role), options)


def late_field(file: DataFile, name: str | None, options: ReadOptions) -> str | None:
    """The name of a field that a JSON file may have further down, unless it is ignored."""
    return name if name and file.cells == "json" and not is_among(name, options.ignore) else None


def needed_column(file: DataFile, role: str, options: ReadOptions, *remedies: Remedy) -> str:
    if name := optional_column(file, role, options):
        return name
    problem = f"{file.path} has no known {role} column among {', '.join(file.names)}."
    raise FileError(problem, Remedy(f"{role}_column"), *remedies)
