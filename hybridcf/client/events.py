"""The verbs that write, as checked and encoded events. Nothing here touches the network."""

import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

from hybridcf.errors import InvalidEventError
from hybridcf.messages.encoding import encode
from hybridcf.messages.events import ItemEvent, RatingEvent, UserEvent, check_change
from hybridcf.messages.limits import MAX_MESSAGE_BYTES
from hybridcf.messages.values import clean_attributes, event_time, id_text, unix_seconds

EventTopic = Literal["ratings", "users", "items"]
Time = float | datetime | str


class Events(NamedTuple):
    topic: EventTopic
    keys: Sequence[str | bytes]
    values: Sequence[bytes]
    erases: bool = False
    extremes: tuple[float, ...] = ()  # The lowest and highest rating, for the client to hold against its scale.


def rate(user_id: str | int, item_id: str | int, rating: float | None, timestamp: Time | None = None) -> Events:
    """Publish a rating, or withdraw one with None."""
    key, item = id_text(user_id, "user_id"), id_text(item_id, "item_id")
    moment = None if timestamp is None else _seconds([timestamp])[0]
    value = None if rating is None else _number(rating)
    encoded = encode(RatingEvent(key, item, value, moment))
    return Events("ratings", [key], [encoded], False, () if value is None else (value,))


def rate_many(
    user_ids: Iterable[str | int],
    item_ids: Iterable[str | int],
    ratings: Iterable[float | None],
    timestamps: Iterable[Time] | None = None,
) -> Events:
    """Publish columns of ratings: lists or arrays of one length. If a row is bad, none is published."""
    users = [id_text(user_id, "user_id") for user_id in _as_list(user_ids)]
    items = [id_text(item_id, "item_id") for item_id in _as_list(item_ids)]
    values = _as_list(ratings)
    times = [None] * len(users) if timestamps is None else _seconds(_as_list(timestamps))
    if not len(users) == len(items) == len(values) == len(times):
        raise InvalidEventError("user_ids, item_ids, ratings and timestamps must have the same length")
    values = [value if value is None else _number(value) for value in values]
    given = [value for value in values if value is not None]
    encoded = [encode(event) for event in map(RatingEvent, users, items, values, times)]
    return Events("ratings", users, encoded, extremes=(min(given), max(given)) if given else ())


def register_user(user_id: str | int, attributes: Mapping[str, Any], timestamp: Time | None = None) -> Events:
    """Set a user's attributes, replacing the earlier ones."""
    key = id_text(user_id, "user_id")
    return _change("users", key, UserEvent(key, _cleaned(attributes)), timestamp)


def register_item(
    item_id: str | int,
    attributes: Mapping[str, Any] | None = None,
    title: str | None = None,
    available: bool | None = None,
    timestamp: Time | None = None,
) -> Events:
    """Set any of an item's attributes, title and availability, and leave the others as they are."""
    key = id_text(item_id, "item_id")
    if available not in (None, True, False):
        raise InvalidEventError("available must be True or False")
    shown = None if available is None else bool(available)
    return _change("items", key, ItemEvent(key, title, _cleaned(attributes), shown), timestamp)


def erase_user(user_id: str | int, timestamp: Time | None = None) -> Events:
    """Erase a user's registration and ratings."""
    key = id_text(user_id, "user_id")
    return _change("users", key, UserEvent(key, deleted=True), timestamp)


def erase_item(item_id: str | int, timestamp: Time | None = None) -> Events:
    """Erase an item and its ratings. To hide it and keep them, register it with `available=False`."""
    key = id_text(item_id, "item_id")
    return _change("items", key, ItemEvent(key, deleted=True), timestamp)


def publish_encoded(topic: EventTopic, keys: Sequence[str | bytes], values: Sequence[bytes]) -> Events:
    """Publish events that are JSON already. They are not checked: a worker dead-letters the bad ones."""
    if len(keys) != len(values):
        raise InvalidEventError("keys and values must have the same length")
    return Events(topic, keys, values)


def as_plain(value: Any) -> Any:
    """NumPy's and Arrow's arrays and scalars, and other iterables, as Python's own types."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    return list(value)


def _as_list(column: Iterable[Any]) -> list[Any]:
    if isinstance(column, str | bytes):
        raise InvalidEventError("a column must be a list or an array, not one string")
    if getattr(getattr(column, "dtype", None), "kind", None) == "M":  # Dates, whose unit and zone `tolist` would drop.
        raise InvalidEventError("timestamps must be Unix time, or RFC 3339 with its zone")
    return list(as_plain(column))


def _number(rating: Any) -> float:
    # JSON would turn NaN into null, which is a withdrawal.
    if isinstance(rating, bool | str | bytes) or not hasattr(rating, "__float__") or rating != rating:
        raise InvalidEventError(f"a rating must be a number, or None to withdraw it, not {rating!r}")
    return float(rating)


def _seconds(timestamps: Sequence[Time | None]) -> list[Any]:
    seconds = [None if timestamp is None else unix_seconds(timestamp) for timestamp in timestamps]
    now = time.time()
    event_time(max(filter(None, seconds), default=None), now, now)
    return seconds


def _cleaned(attributes: Mapping[str, Any] | None) -> Any:
    return None if attributes is None else clean_attributes(attributes)


def _change(topic: EventTopic, key: str, event: UserEvent | ItemEvent, timestamp: Time | None) -> Events:
    event.timestamp = None if timestamp is None else unix_seconds(timestamp)
    now = time.time()
    check_change(event, now, now)
    value = encode(event)
    if len(value) > MAX_MESSAGE_BYTES:
        raise InvalidEventError(f"the event has {len(value):,} bytes; the limit is {MAX_MESSAGE_BYTES:,}")
    return Events(topic, [key], [value], erases=bool(event.deleted))
