"""Turns the body of `POST /events` into Kafka records, with the checks that ingest will make. No I/O."""

import secrets
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, cast

import msgspec
from msgspec import Raw

from hybridcf.changes import EVENT_TYPES, EventType
from hybridcf.client.events import Events, EventTopic
from hybridcf.errors import InvalidEventError, RequestError
from hybridcf.messages.encoding import Decoder, encode, entries_of
from hybridcf.messages.events import InteractionEvent, Rules
from hybridcf.messages.limits import MAX_BODY_BYTES, MAX_BODY_EVENTS

# Requests are answered between two steps of this many events.
EVENTS_PER_STEP = 250

# A misspelt name is an error, because its events would otherwise be lost behind a 200.
_Body = msgspec.defstruct(
    "Body", [(event_type.topic, Raw, Raw()) for event_type in EVENT_TYPES], forbid_unknown_fields=True
)
_decode_body = Decoder(_Body, MAX_BODY_BYTES).decode
_DECODERS = {event_type.topic: Decoder(event_type.message_type) for event_type in EVENT_TYPES}


def checked_steps(body: bytes, packed: bool, rules: Rules, now: float) -> Iterator[Events]:
    """The body's events, a few at a time, topic by topic. It raises `RequestError` when it reaches a bad one."""
    sent = _split(body, packed)
    for event_type in EVENT_TYPES:
        events = sent.get(event_type.topic, [])
        for start in range(0, len(events), EVENTS_PER_STEP):
            values = list(map(bytes, events[start : start + EVENTS_PER_STEP]))
            _check(event_type, values, start, packed, rules, now)
            yield _keyed(event_type, values, packed)


def _split(body: bytes, packed: bool) -> dict[str, list[Raw]]:
    """By topic: its events, still encoded."""
    try:
        arrays = msgspec.structs.asdict(_decode_body(body, packed))
        sent = {topic: entries_of(array, packed, MAX_BODY_EVENTS) for topic, array in arrays.items() if array}
    except InvalidEventError as error:
        lists = ", ".join(event_type.topic for event_type in EVENT_TYPES)
        raise RequestError("invalid", f"{str(error)[:500]}; the body is an object with the arrays {lists}") from None
    short = {topic: events for topic, events in sent.items() if events is not None}
    if len(short) < len(sent) or sum(map(len, short.values())) > MAX_BODY_EVENTS:
        raise RequestError("too_large", f"the body has too many events; the limit is {MAX_BODY_EVENTS:,}")
    return short


def _check(event_type: EventType[Any], values: list[bytes], start: int, packed: bool, rules: Rules, now: float) -> None:
    if event_type.read_many is not None and len(values) > 1 and not packed:
        with suppress(InvalidEventError):
            event_type.read_many(values, [now] * len(values), now, rules)
            return
    for place, value in enumerate(values, start):
        try:
            event_type.read(value, packed, now, now, rules)
        except InvalidEventError as error:
            raise RequestError("invalid", f"{event_type.topic}[{place}]: {error}") from None


def _keyed(event_type: EventType[Any], values: list[bytes], packed: bool) -> Events:
    """Give checked events the keys and the event ids that the client gives its own."""
    topic = cast(EventTopic, event_type.topic)
    decoder = _DECODERS[topic]
    events: list[Any] = [decoder.decode(value, packed) for value in values] if packed else decoder.decode_many(values)
    subjects = [getattr(event, f"{event_type.keyed_by}_id") for event in events]
    if not event_type.is_activity:
        keys = [event.erasure_mark or str(subject) for event, subject in zip(events, subjects, strict=True)]
        return Events(topic, keys, values, is_boundary=any(map(_is_boundary, events)))
    if event_type.message_type is InteractionEvent:
        values = _told_apart(events, values, packed)
    return Events(topic, list(map(str, subjects)), values)


def _is_boundary(event: Any) -> bool:
    return bool(event.deleted or event.erasure_mark or getattr(event, "merge", None) is not None)


def _told_apart(events: list[InteractionEvent], values: list[bytes], packed: bool) -> list[bytes]:
    """Equal interactions of one millisecond would count once, so each that has neither a time nor an id gets an id."""
    prefix = secrets.token_hex(8)
    for place, event in enumerate(events):
        if event.timestamp is None and event.event_id is None:
            event.event_id = f"{prefix}-{place}"
            values[place] = encode(event, packed)
    return values
