"""JSON and MessagePack, to and from message types."""

from typing import Any, Generic, TypeVar

import msgspec

from hybridcf.errors import InvalidEventError
from hybridcf.messages.limits import MAX_MESSAGE_BYTES

MSGPACK = "application/msgpack"

Message = TypeVar("Message")

_to_json = msgspec.json.Encoder().encode
_to_msgpack = msgspec.msgpack.Encoder().encode


def encode(message: Any, packed: bool = False) -> bytes:
    return _to_msgpack(message) if packed else _to_json(message)


class Decoder(Generic[Message]):
    """Decodes untrusted bytes into one type. Whatever is wrong with them is an `InvalidEventError`."""

    def __init__(self, message_type: type[Message], max_bytes: int = MAX_MESSAGE_BYTES) -> None:
        self._max_bytes = max_bytes
        self._from_json = msgspec.json.Decoder(message_type).decode
        self._from_msgpack = msgspec.msgpack.Decoder(message_type).decode

    def decode(self, value: bytes, packed: bool) -> Message:
        if len(value) > self._max_bytes:
            raise InvalidEventError(f"the message has {len(value):,} bytes; the limit is {self._max_bytes:,}")
        try:
            return self._from_msgpack(value) if packed else self._from_json(value)
        except RecursionError:
            raise InvalidEventError("the message is nested too deeply") from None
        except UnicodeError:
            raise InvalidEventError("the message holds text that is not UTF-8") from None
        except (msgspec.DecodeError, ValueError, OverflowError, TypeError) as error:
            raise InvalidEventError(str(error)) from None
