"""The verbs that write, as checked and encoded events. Nothing here touches the network."""

import math
import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from typing import Any, Literal, NamedTuple

from hybridcf.errors import InvalidEventError
from hybridcf.messages import columns, frames
from hybridcf.messages.encoding import encode
from hybridcf.messages.events import (
    Erasure,
    InteractionEvent,
    ItemEvent,
    Merge,
    RatingEvent,
    Side,
    UserEvent,
    check_change,
)
from hybridcf.messages.limits import MAX_EVENT_NAME_CHARACTERS, MAX_MESSAGE_BYTES
from hybridcf.messages.values import as_sent, check_title, clean_attributes, clean_update, event_time

EventTopic = Literal["ratings", "interactions", "users", "items"]
Time = float | datetime | str


class Events(NamedTuple):
    topic: EventTopic
    keys: Sequence[str | bytes]
    values: Sequence[bytes]
    is_boundary: bool = False  # An erasure or a merge treats the events before its time and after it differently.
    extremes: tuple[float, ...] = ()  # The lowest and highest rating, for the client to hold against its scale.


def rate(user_id: str | int, item_id: str | int, rating: float | None, timestamp: Time | None = None) -> Events:
    """Publish a rating, or withdraw one with None."""
    key = columns.one_id(user_id, "user_id")
    value = None if rating is None else columns.rating(rating)
    encoded = encode(RatingEvent(key, columns.one_id(item_id, "item_id"), value, _seconds(timestamp)))
    return Events("ratings", [key], [encoded], False, () if value is None else (value,))


def rate_many(
    user_ids: Iterable[str | int],
    item_ids: Iterable[str | int],
    ratings: Iterable[float | None],
    timestamps: Iterable[Time] | None = None,
) -> Events:
    """Publish columns of ratings: lists, arrays or a data frame's columns. If a row is bad, none is published."""
    users = columns.ids(user_ids, "user_ids")
    items = columns.ids(item_ids, "item_ids")
    checked = columns.ratings(ratings)
    values = columns.entries(checked, "ratings")
    if getattr(checked, "itemsize", 8) < 8:
        values = list(map(as_sent, values))
    times = [None] * len(users) if timestamps is None else columns.timestamps(timestamps, missing=None)
    columns.check_lengths(users, items, values, times)
    times = columns.entries(times, "timestamps")
    given = [value for value in values if value is not None]
    encoded = [encode(event) for event in map(RatingEvent, users, items, values, times)]
    return Events("ratings", users, encoded, extremes=(min(given), max(given)) if given else ())


def track(
    user_id: str | int,
    item_id: str | int,
    event: str,
    timestamp: Time | None = None,
    value: float | None = None,
    tracking: str | None = None,
    event_id: str | int | None = None,
) -> Events:
    """Publish an interaction, such as a view or a purchase. Without `timestamp` and `event_id`, every call counts."""
    key = columns.one_id(user_id, "user_id")
    encoded = _interaction(
        key,
        columns.one_id(item_id, "item_id"),
        _event_name(event),
        _seconds(timestamp),
        columns.value(value),
        None if event_id is None else columns.one_id(event_id, "event_id"),
        columns.tracking(tracking),
    )
    return Events("interactions", [key], [encoded])


def track_many(
    user_ids: Iterable[str | int],
    item_ids: Iterable[str | int],
    events: str | Iterable[str],
    timestamps: Iterable[Time] | None = None,
    values: Iterable[float | None] | None = None,
    event_ids: Iterable[str | int | None] | None = None,
) -> Events:
    """Publish columns of interactions. `events` may be one name for all. If a row is bad, none is published."""
    users = columns.ids(user_ids, "user_ids")
    absent = [None] * len(users)
    table = (
        users,
        columns.ids(item_ids, "item_ids"),
        columns.events(events, len(users), _event_name),
        absent if timestamps is None else columns.entries(columns.timestamps(timestamps, missing=None), "timestamps"),
        [math.nan] * len(users) if values is None else columns.values(values),
        absent if event_ids is None else columns.event_ids(event_ids),
    )
    columns.check_lengths(*table)
    return Events("interactions", users, list(map(_interaction, *table)))


def merge_user(user_id: str | int, visitor_id: str | int, timestamp: Time | None = None) -> Events:
    """Make a visitor's past and later events the user's."""
    key = columns.one_id(user_id, "user_id")
    return _change("users", key, UserEvent(key, merge=columns.one_id(visitor_id, "visitor_id")), timestamp)


def register_user(user_id: str | int, attributes: Mapping[str, Any], timestamp: Time | None = None) -> Events:
    """Set a user's attributes, replacing the earlier ones."""
    key = columns.one_id(user_id, "user_id")
    return _change("users", key, UserEvent(key, _cleaned(attributes)), timestamp)


def register_item(
    item_id: str | int,
    attributes: Mapping[str, Any] | None = None,
    title: str | None = None,
    available: bool | None = None,
    timestamp: Time | None = None,
    *,
    embedding: Iterable[float] | None = None,
    update: Mapping[str, Any] | None = None,
    available_until: Time | date | None = None,
) -> Events:
    """Set any of an item's fields, and leave the others. `update` sets some attributes, or removes them with None."""
    key = columns.one_id(item_id, "item_id")
    if available not in (None, True, False):
        raise InvalidEventError("available must be True or False")
    shown = None if available is None else bool(available)
    changed: Any = None if update is None else clean_update(update)
    end = columns.end(available_until)
    title = None if title is None else check_title(title)
    event = ItemEvent(key, title, _cleaned(attributes), shown, columns.embedding(embedding), changed, end)
    return _change("items", key, event, timestamp)


def register_users(frame: Any) -> Events:
    """Publish a row for each user: `user_id`, perhaps `timestamp`, and attributes. If one is bad, none is published."""
    return _registrations("users", "user", frame)


def register_items(frame: Any, *, update: bool = False) -> Events:
    """As `register_users`, with `item_id` and an item's fields. With `update`, other attributes stay as they are."""
    return _registrations("items", "item", frame, update)


def erase_user(user_id: str | int, timestamp: Time | None = None) -> Events:
    """Erase a user's registration and events, and those of the visitors merged into them."""
    key = columns.one_id(user_id, "user_id")
    return _change("users", key, UserEvent(key, deleted=True), timestamp)


def erase_item(item_id: str | int, timestamp: Time | None = None) -> Events:
    """Erase an item and its events. To hide it and keep them, register it with `available=False`."""
    key = columns.one_id(item_id, "item_id")
    return _change("items", key, ItemEvent(key, deleted=True), timestamp)


def publish_encoded(topic: EventTopic, keys: Sequence[str | bytes], values: Sequence[bytes]) -> Events:
    """Publish events that are JSON already. They are not checked: a worker dead-letters the bad ones."""
    if len(keys) != len(values):
        raise InvalidEventError("keys and values must have the same length")
    return Events(topic, keys, values)


def _event_name(name: object) -> str:
    """Only the workers know which names are declared, so any that could be one passes."""
    if not (isinstance(name, str) and 0 < len(name) <= MAX_EVENT_NAME_CHARACTERS and name.isprintable()):
        raise InvalidEventError(f"an event must be a name of up to {MAX_EVENT_NAME_CHARACTERS} characters")
    return str(name)


def _interaction(
    user_id: str,
    item_id: str,
    event: str,
    seconds: float | None,
    value: float,
    event_id: str | None,
    tracking: str | None = None,
) -> bytes:
    # Kafka's time cannot tell two calls in one millisecond from one call that the producer sent twice. An id can.
    if seconds is None and event_id is None:
        event_id = secrets.token_hex(8)
    return encode(
        InteractionEvent(user_id, item_id, event, None if math.isnan(value) else value, seconds, event_id, tracking)
    )


def _seconds(timestamp: Time | None) -> float | None:
    if timestamp is None:
        return None
    now = time.time()
    event_time(seconds := columns.timestamp(timestamp), now, now)
    return seconds


def _cleaned(attributes: Mapping[str, Any] | None) -> Any:
    return None if attributes is None else clean_attributes(attributes)


def _change(topic: EventTopic, key: str, event: UserEvent | ItemEvent, timestamp: Time | None) -> Events:
    event.timestamp = _seconds(timestamp)
    now = time.time()
    change = check_change(event, now, now)
    return Events(topic, [key], [_within_limit(event)], is_boundary=isinstance(change, Erasure | Merge))


def _registrations(topic: EventTopic, side: Side, frame: Any, update: bool = False) -> Events:
    events = frames.events(side, frame, update)
    return Events(topic, [getattr(event, f"{side}_id") for event in events], list(map(_within_limit, events)))


def _within_limit(event: UserEvent | ItemEvent) -> bytes:
    value = encode(event)
    if len(value) > MAX_MESSAGE_BYTES:
        raise InvalidEventError(f"the event has {len(value):,} bytes; the limit is {MAX_MESSAGE_BYTES:,}")
    return value
