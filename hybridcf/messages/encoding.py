"""JSON and MessagePack, to and from message types."""

import functools
import re
from contextlib import suppress
from typing import Any, Generic, TypeVar

import msgspec

from hybridcf.errors import InvalidEventError, RejectCode
from hybridcf.messages.limits import MAX_BODY_BYTES, MAX_MESSAGE_BYTES

MSGPACK = "application/msgpack"

Message = TypeVar("Message")

_UNREADABLE = msgspec.DecodeError, ValueError, OverflowError, TypeError, RecursionError
_JSON_ARRAY, _PACKED_ARRAY = re.compile(rb"\s*+\["), re.compile(rb"[\x90-\x9f\xdc\xdd]")
_fields_of: Any = functools.cache(msgspec.structs.fields)
_to_json = msgspec.json.Encoder().encode
_to_msgpack = msgspec.msgpack.Encoder().encode


def encode(message: Any, packed: bool = False) -> bytes:
    return _to_msgpack(message) if packed else _to_json(message)


class Decoder(Generic[Message]):
    """Decodes untrusted bytes into one type. Whatever is wrong with them is an `InvalidEventError`."""

    def __init__(self, message_type: type[Message], max_bytes: int = MAX_MESSAGE_BYTES) -> None:
        self._message_type = message_type
        self._max_bytes = max_bytes
        self._from_json = msgspec.json.Decoder(message_type).decode
        self._from_msgpack = msgspec.msgpack.Decoder(message_type).decode

    def decode(self, value: bytes, packed: bool) -> Message:
        if len(value) > self._max_bytes:
            reason = f"the message has {len(value):,} bytes; the limit is {self._max_bytes:,}"
            raise InvalidEventError(reason, "too_large")
        try:
            return self._from_msgpack(value) if packed else self._from_json(value)
        except RecursionError:
            raise InvalidEventError("the message is nested too deeply", "malformed") from None
        except UnicodeError:
            raise InvalidEventError("the message holds text that is not UTF-8", "malformed") from None
        except msgspec.ValidationError as error:
            raise InvalidEventError(str(error), self._code_of_mismatch(value, packed)) from None
        except (msgspec.DecodeError, ValueError, OverflowError, TypeError) as error:
            raise InvalidEventError(str(error), "malformed") from None

    def decode_many(self, values: list[bytes]) -> list[Message]:
        """Decode one or more JSON values, with no call in Python for each unless one is bad."""
        if max(map(len, values)) <= self._max_bytes:
            with suppress(*_UNREADABLE):
                return list(map(self._from_json, values))
        return [self.decode(value, packed=False) for value in values]

    def _code_of_mismatch(self, value: bytes, packed: bool) -> RejectCode:
        """Find out why a message does not fit its type, which msgspec says only in words."""
        sent = raw_fields(value, packed)
        if sent is None or not hasattr(self._message_type, "__struct_fields__"):
            return "invalid_field"
        for field in _fields_of(self._message_type):
            if field.required and field.name not in sent:
                return "missing_field"
            if field.name == "timestamp" and field.name in sent:
                try:
                    _format(packed).decode(sent[field.name], type=field.type)
                except _UNREADABLE:
                    return "timestamp"
        return "invalid_field"


_Entries: Any = list[msgspec.Raw] | None
_decode_raw = Decoder(msgspec.Raw, MAX_BODY_BYTES).decode
_decode_entries = Decoder(_Entries, MAX_BODY_BYTES).decode


def raw_fields(value: bytes, packed: bool) -> dict[str, msgspec.Raw] | None:
    """A message's fields, still encoded, or None if it is no readable object."""
    try:
        fields: dict[str, msgspec.Raw] = _format(packed).decode(value, type=dict[str, msgspec.Raw])
    except _UNREADABLE:
        return None
    return fields


def is_array(value: bytes, packed: bool) -> bool:
    """Whether a value begins as an array does."""
    return (_PACKED_ARRAY if packed else _JSON_ARRAY).match(value) is not None


def entries_of(array: bytes | msgspec.Raw, packed: bool, most: int) -> list[msgspec.Raw] | None:
    """An array's entries, still encoded, or None if there are over `most`. Raises `InvalidEventError`.

    >>> len(entries_of(b"[1, null]", False, 2)), entries_of(b"[1, 2, 3]", False, 2)
    (2, None)
    """
    if len(array) > most:  # Each entry takes a byte at least.
        # Millions of entries would take hundreds of MB, so none is made until the array is known to be whole and short.
        whole = _decode_raw(bytes(array), packed)
        with suppress(*_UNREADABLE):
            _format(packed).decode(whole, type=_first_entries(most + 1))
            return None
    return _decode_entries(bytes(array), packed) or []


@functools.cache
def _first_entries(count: int) -> type:
    """msgspec refuses a shorter array for this type, and passes over the rest of a longer one."""
    return msgspec.defstruct("FirstEntries", [(f"entry{k}", msgspec.Raw) for k in range(count)], array_like=True)


def _format(packed: bool) -> Any:
    return msgspec.msgpack if packed else msgspec.json
