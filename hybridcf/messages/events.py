"""Ratings, interactions, registrations and catalogue events: as they are sent, and as checked changes to the state."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

import msgspec

from hybridcf.errors import InvalidEventError
from hybridcf.messages.dates import end_seconds
from hybridcf.messages.embeddings import SentEmbedding, length_of, pack_embedding
from hybridcf.messages.encoding import Decoder
from hybridcf.messages.event_names import EventNames
from hybridcf.messages.limits import (
    MAX_ATTRIBUTE_VALUES,
    MAX_ATTRIBUTES,
    MAX_INTERACTION_VALUE,
    MAX_MARK_KEYS,
    MAX_MESSAGE_BYTES,
    MAX_TRACKING_CHARACTERS,
)
from hybridcf.messages.values import (
    MILLISECONDS_FROM,
    Attributes,
    Id,
    SentAttributes,
    Timestamp,
    Update,
    check_rating,
    check_title,
    clean_attributes,
    clean_update,
    event_time,
    id_text,
)

Side = Literal["user", "item"]

MARK_BYTES = 32
KEY_BYTES = 16  # A mark is a key, and then the hash of an id under it.
ErasureMark = Annotated[str, msgspec.Meta(pattern=f"^[0-9a-f]{{{2 * MARK_BYTES}}}$", max_length=2 * MARK_BYTES)]


class RatingEvent(msgspec.Struct, omit_defaults=True, gc=False):
    """A rating. A `rating` of null withdraws it."""

    user_id: Id
    item_id: Id
    rating: float | None
    timestamp: Timestamp | None = None
    deleted: None = None


class InteractionEvent(msgspec.Struct, omit_defaults=True, gc=False):
    """Something that a user did with an item. With the same `event_id`, a retry counts once whatever its time."""

    user_id: Id
    item_id: Id
    event: str
    value: Annotated[float, msgspec.Meta(ge=-MAX_INTERACTION_VALUE, le=MAX_INTERACTION_VALUE)] | None = None
    timestamp: Timestamp | None = None
    event_id: Id | None = None
    tracking: Annotated[str, msgspec.Meta(max_length=MAX_TRACKING_CHARACTERS)] | None = None
    deleted: None = None


class UserEvent(msgspec.Struct, omit_defaults=True):
    """A user's `attributes`, a visitor's id to `merge` into them, their erasure (`deleted`), or an `erasure_mark`."""

    user_id: Id | None = None
    attributes: SentAttributes | None = None
    merge: Id | None = None
    deleted: bool | None = None
    erasure_mark: ErasureMark | None = None
    timestamp: Timestamp | None = None


class ItemEvent(msgspec.Struct, omit_defaults=True):
    """Any of an item's fields, an `update` of some of its attributes, its erasure, or an `erasure_mark`."""

    item_id: Id | None = None
    title: str | None = None
    attributes: SentAttributes | None = None
    available: bool | None = None
    embedding: SentEmbedding | None = None
    update: SentAttributes | None = None
    available_until: float | str | None = None
    deleted: bool | None = None
    erasure_mark: ErasureMark | None = None
    timestamp: Timestamp | None = None


ITEM_FIELDS = ("title", "attributes", "update", "available", "available_until", "embedding")


class Registration(msgspec.Struct, tag=True, array_like=True):
    """A checked change to a user or an item. None leaves a field as it was."""

    id: str
    time: float
    attributes: Attributes | None = None
    title: str | None = None
    available: bool | None = None

    @property
    def embedding(self) -> bytes | None:
        return None

    @property
    def update(self) -> Update | None:
        return None

    @property
    def available_until(self) -> float | None:
        return None

    @staticmethod
    def of(
        entity_id: str,
        time: float,
        embedding: bytes | None = None,
        update: Update | None = None,
        available_until: float | None = None,
        **fields: Any,
    ) -> "Registration":
        """A registration of these fields, of the type that can hold them."""
        if embedding is None and not update and available_until is None:
            return Registration(entity_id, time, **fields)
        return ExtendedRegistration(
            entity_id, time, embedding=embedding, update=update or None, available_until=available_until, **fields
        )

    def given(self) -> dict[str, Any]:
        """The fields that it changes."""
        return {name: value for name in ITEM_FIELDS if (value := getattr(self, name)) is not None}


class ExtendedRegistration(Registration):
    """An item's registration with any of the fields that stored format 2 adds.

    It is a type of its own, so that any other registration keeps the bytes that workers of stored format 1 read.
    """

    embedding: bytes | None = None  # These are float32 numbers. An empty one removes the item's.
    update: Update | None = None  # It is applied after `attributes`.
    available_until: float | None = None  # Infinity means no end.


class Erasure(msgspec.Struct, tag=True, array_like=True):
    id: str
    time: float


class RestoredMark(msgspec.Struct, tag=True, array_like=True):
    """An erasure known only by the key and the keyed hash of the id."""

    mark: bytes
    time: float


class Merge(msgspec.Struct, tag=True, array_like=True):
    """The visitor's events are this user's. It may come with the user's attributes."""

    id: str
    time: float
    visitor: str
    attributes: Attributes | None = None


EntityChange = Registration | ExtendedRegistration | Erasure | RestoredMark | Merge


class Rules(msgspec.Struct):
    """What a namespace accepts, at the moment."""

    rating_range: tuple[float, float]
    is_known: Callable[[Side, str], bool] = lambda side, entity_id: False
    # The keys of the erasure marks that are held.
    mark_keys: dict[Side, set[bytes]] = {}
    event_names: EventNames = msgspec.field(default_factory=EventNames)
    embedding_length: int | None = None  # None while no item has an embedding
    # Gives what an item's updates have set or removed since its attributes were last sent whole.
    update_of: Callable[[str], Update] = lambda item_id: {}
    admitted_updates: dict[str, Update] = {}  # the same by item, with the updates that are yet to be applied

    def admit(self, side: Side, change: EntityChange) -> EntityChange:
        """Refuse a change that does not fit those before it, and take note of one that does."""
        if isinstance(change, ExtendedRegistration) and change.update:
            self._admit_update(change)
        if isinstance(change, ExtendedRegistration) and (length := length_of(change.embedding or b"")):
            if self.embedding_length not in (None, length):
                raise InvalidEventError(
                    f"the embedding has {length:,} numbers, and the other items' have {self.embedding_length:,}. "
                    'To change the length, first remove them all with "embedding": []'
                )
            self.embedding_length = length
        if isinstance(change, RestoredMark):
            # Every key costs a hash for each new id, for good.
            keys = self.mark_keys.setdefault(side, set())
            if change.mark[:KEY_BYTES] not in keys and len(keys) >= MAX_MARK_KEYS:
                raise InvalidEventError(
                    f"erasure marks from {len(keys)} namespaces are held, and the limit is {MAX_MARK_KEYS}. "
                    'Erase by id instead, with "deleted": true',
                    "too_large",
                )
            keys.add(change.mark[:KEY_BYTES])
        return change

    def _admit_update(self, change: ExtendedRegistration) -> None:
        """Updates add up, so together they are held to the limits of one."""
        held = self.admitted_updates.get(change.id) or self.update_of(change.id)
        joined = (held if change.attributes is None else {}) | (change.update or {})
        n_values = sum(len(value) if isinstance(value, list) else value is not None for value in joined.values())
        n_bytes = len(msgspec.msgpack.encode(joined))
        if len(joined) > MAX_ATTRIBUTES or n_values > MAX_ATTRIBUTE_VALUES or n_bytes > MAX_MESSAGE_BYTES:
            raise InvalidEventError(
                f"the item's updates would together pass {MAX_ATTRIBUTES} names, {MAX_ATTRIBUTE_VALUES:,} values or "
                f"{MAX_MESSAGE_BYTES:,} bytes. Send its attributes whole, which starts the count again",
                "too_large",
            )
        self.admitted_updates[change.id] = joined


_decode_rating = Decoder(RatingEvent).decode
_decode_user = Decoder(UserEvent).decode
_decode_item = Decoder(ItemEvent).decode


def read_rating(value: bytes, packed: bool, received: float, now: float, rules: Rules) -> tuple[str, str, float, float]:
    """A record of the ratings topic as (user id, item id, rating, time). A withdrawal's rating is NaN.

    `received` is the Kafka record's time and `now` the clock, both in seconds.

    >>> read_rating(b'{"user_id": 1, "item_id": "i7", "rating": 4.5}', False, 1e9, 1e9, Rules((0, 5)))
    ('1', 'i7', 4.5, 1000000000.0)
    """
    event = _decode_rating(value, packed)
    rating, time = event.rating, event.timestamp
    scale = rules.rating_range
    if rating is None:
        rating = math.nan
    elif not scale[0] <= rating <= scale[1]:
        check_rating(rating, scale)
    # Past Unix seconds are their own event time, and this function runs once for every rating.
    if not (type(time) is float and 0 <= time <= received and time <= now < MILLISECONDS_FROM):
        time = event_time(time, received, now)
    return id_text(event.user_id, "user_id"), id_text(event.item_id, "item_id"), rating, time


def read_change(side: Side, value: bytes, packed: bool, received: float, now: float) -> EntityChange:
    """A record of the users or the items topic."""
    event = _decode_user(value, packed) if side == "user" else _decode_item(value, packed)
    return check_change(event, received, now)


def check_change(event: UserEvent | ItemEvent, received: float, now: float) -> EntityChange:
    time = event_time(event.timestamp, received, now)
    if event.erasure_mark is not None:
        return RestoredMark(bytes.fromhex(event.erasure_mark), time)
    subject = id_text(event.user_id, "user_id") if isinstance(event, UserEvent) else id_text(event.item_id, "item_id")
    if event.deleted:
        return Erasure(subject, time)
    attributes = None if event.attributes is None else clean_attributes(event.attributes)
    if isinstance(event, UserEvent):
        if event.merge is not None:
            return Merge(subject, time, id_text(event.merge, "merge"), attributes)
        if attributes is None:
            raise InvalidEventError("a registration needs attributes, which may be {}", "missing_field")
        return Registration(subject, time, attributes)
    change = Registration.of(
        subject,
        time,
        title=None if event.title is None else check_title(event.title),
        attributes=attributes,
        update=None if event.update is None else clean_update(event.update),
        available=event.available,
        available_until=None if event.available_until is None else end_seconds(event.available_until),
        embedding=None if event.embedding is None else pack_embedding(event.embedding),
    )
    if attributes is None and not change.given():
        raise InvalidEventError(f"an item event needs at least one of {', '.join(ITEM_FIELDS)}", "missing_field")
    return change
