"""Turns what was read into the records of the topics."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import msgpack

from hybridcf.errors import InvalidEventError
from hybridcf.messages.dates import end_as_sent, end_seconds
from hybridcf.messages.embeddings import pack_embedding, unpack_embedding
from hybridcf.messages.encoding import encode
from hybridcf.messages.events import EntityChange, Erasure, Merge, Registration, RestoredMark, Side
from hybridcf.messages.limits import MAX_MESSAGE_BYTES


class Records(NamedTuple):
    """Events for one topic, as JSON unless they are `packed`. With `record_time`, Kafka's record dates them."""

    topic: str
    keys: Sequence[str]
    values: Sequence[bytes]
    packed: bool = False
    record_time: float | None = None


class Checked(NamedTuple):
    """Some checked files: their rows by kind, which may be more than their events, and the way to their records."""

    counts: dict[str, int]
    records: Callable[[], Iterable[Records]]


def change_records(side: Side, change: EntityChange) -> list[Records]:
    """One record or, where the fields are too large for one message together, one for each field."""
    if isinstance(change, RestoredMark):
        mark = change.mark.hex()
        return [Records(f"{side}s", [mark], [encode({"erasure_mark": mark, "timestamp": change.time})])]
    if isinstance(change, Merge):
        merge = {"user_id": change.id, "merge": change.visitor, "timestamp": change.time}
        return [Records("users", [change.id], [encode(merge)])]
    fields = {"deleted": True} if isinstance(change, Erasure) else given_fields(change)
    value = encode({f"{side}_id": change.id, **fields, "timestamp": change.time})
    if len(value) <= MAX_MESSAGE_BYTES:
        return [Records(f"{side}s", [change.id], [value])]
    return [_smallest(side, change.id, {name: value}, change.time) for name, value in fields.items()]


def given_fields(row: Registration) -> dict[str, Any]:
    fields = row.given()
    if row.available_until is not None:
        fields["available_until"] = end_as_sent(row.available_until)
    return fields if row.embedding is None else fields | {"embedding": unpack_embedding(row.embedding)}


def registration(subject: str, time: float, embedding: Sequence[float] | None = None, **fields: Any) -> Registration:
    """The registration that has these `given_fields`."""
    if fields.get("available_until") is not None:
        fields["available_until"] = end_seconds(fields["available_until"])
    return Registration.of(subject, time, None if embedding is None else pack_embedding(embedding), **fields)


def _smallest(side: Side, subject: str, fields: dict[str, Any], time: float) -> Records:
    """A record that fits, as its producer's did. That may have been MessagePack, or have been dated by Kafka alone."""
    is_integer = re.fullmatch("0|[1-9][0-9]{0,17}", subject)
    event = {f"{side}_id": int(subject) if is_integer else subject, **fields}
    dated = event | {"timestamp": int(time) if time.is_integer() else time}
    for message, record_time in ((dated, None), (event, time)):
        packed = msgpack.packb(message, use_single_float=True)
        if msgpack.unpackb(packed) != message:
            packed = msgpack.packb(message)
        for value, is_packed in ((encode(message), False), (packed, True)):
            if len(value) <= MAX_MESSAGE_BYTES:
                return Records(f"{side}s", [subject], [value], is_packed, record_time)
    raise InvalidEventError(f"its attributes do not fit in a message of {MAX_MESSAGE_BYTES:,} bytes")
