"""What Kafka Connect, Debezium and Schema Registry put around keys and values."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from hybridcf.errors import InvalidEventError
from hybridcf.messages.encoding import raw_fields
from hybridcf.messages.limits import MAX_MESSAGE_BYTES
from hybridcf.messages.values import id_text

# Schema Registry's framing is a zero byte and a schema's 4-byte id.
_FRAME_BYTES = 5
# A 64-bit integer can look like that by chance.
_LONG_BYTES = 8
_ENVELOPE = {"schema", "payload"}
# An envelope holds the key's schema as well as the id.
_MAX_KEY_BYTES = 16 * 1024
# Connect's StringConverter writes a key that has fields like this.
_PRINTED_STRUCT = re.compile(r"Struct\{.*=.*\}")


def id_in_key(key: bytes | None, field: str, is_known: Callable[[str], bool]) -> str:
    """The id that a tombstone's key names. An erasure cannot be undone, so a key with two readings is refused.

    >>> [id_in_key(key, "user_id", lambda _: False) for key in (b"ann", b'{"user_id": "ann"}')]
    ['ann', 'ann']
    """
    if not key or len(key) > _MAX_KEY_BYTES:
        raise _refusal("is missing or too long", field)
    if len(key) != _LONG_BYTES and _is_framed(key) and (framed := _structured(key[_FRAME_BYTES:])) is not None:
        return _id_in(framed, field)
    text = key.decode(errors="surrogateescape")
    if (content := _structured(key)) is not None:
        # Ids with stray quotes are common, and the worker may not have seen this one yet.
        if isinstance(content, str) or is_known(text):
            raise _refusal("could be JSON, or an id that only looks like JSON", field)
        return _id_in(content, field)
    if _PRINTED_STRUCT.fullmatch(text):
        raise _refusal("is a Kafka Connect struct in print", field)
    if not text.isprintable():
        raise _refusal("is binary, such as an integer's bytes or Avro in Schema Registry's framing", field)
    return _checked(text, field)


def with_wrapper_named(error: InvalidEventError, value: bytes | None, packed: bool) -> InvalidEventError:
    """The error of a rejected value or, if the value is wrapped, one that names the wrapper as the cause."""
    if value is None or len(value) > MAX_MESSAGE_BYTES:
        return error
    fields = (raw_fields(value, packed) or {}).keys()
    if _is_framed(value):
        cause = "the value has Schema Registry's framing; send plain JSON or MessagePack, or read its topic as a source"
    elif fields >= _ENVELOPE:
        cause = "the value is in Kafka Connect's envelope; set value.converter.schemas.enable=false"
    elif "op" in fields and fields & {"before", "after"}:
        cause = "the value is a Debezium change event; unwrap it with the ExtractNewRecordState transform"
    else:
        return error
    return InvalidEventError(cause, error.code)


def _is_framed(data: bytes) -> bool:
    # UTF-16 text can start with one zero byte too. A schema's id is small, and so adds a second.
    return len(data) > _FRAME_BYTES and data.startswith(b"\0\0")


def _structured(key: bytes) -> str | list[Any] | dict[str, Any] | None:
    """The key's content if it is a JSON string, array or object. A bare number is the same id either way."""
    try:
        content = msgspec.json.decode(key)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    return content if isinstance(content, str | list | dict) else None


def _id_in(content: object, field: str) -> str:
    if isinstance(content, dict) and content.keys() == _ENVELOPE:
        content = content["payload"]
    if isinstance(content, dict):
        # Another column, such as a table's own `id`, need not hold our ids.
        if content.keys() != {field}:
            raise _refusal(f"has other fields than {field}", field)
        content = content[field]
    return _checked(content, field)


def _checked(value: object, field: str) -> str:
    try:
        return id_text(value)
    except InvalidEventError:
        raise _refusal("holds no valid id", field) from None


def _refusal(problem: str, field: str) -> InvalidEventError:
    return InvalidEventError(
        f"the tombstone's key {problem}, so nothing was erased. Make the key the id as printable UTF-8 or "
        f'{{"{field}": ...}}, or send {{"{field}": ..., "deleted": true}}',
        "tombstone",
    )
