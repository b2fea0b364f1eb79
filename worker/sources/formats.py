"""Turns a source's records into JSON, and hands them to its mapping."""

from collections.abc import Awaitable, Callable

import msgspec

from hybridcf.errors import InvalidEventError
from hybridcf.mappings.mapping import Event, as_json, check_size
from worker.kafka.reader import Record
from worker.settings import Settings
from worker.sources.file import REGISTRY_FORMATS, Format, Source

ToJson = Callable[[bytes], Awaitable[bytes]]

# A Schema Registry's framing is a zero byte and a schema's id, which is small.
_FRAME_START = b"\0\0"


class RecordMapper:
    def __init__(self, source: Source, settings: Settings) -> None:
        self.source = source
        self._read_value = _reader(source.format, settings)
        self._read_key = _reader(source.key_format, settings) if source.mapping.reads_key else None

    async def events(self, record: Record) -> list[Event]:
        """Raises `InvalidEventError` if the record is at fault, and `RegistryError` if its schema cannot be had."""
        value = record.value()
        if value is not None:
            check_size(value)
            value = await self._read_value(value)
        return self.source.mapping.events(value, await self._key_of(record))

    async def _key_of(self, record: Record) -> bytes | None:
        if self._read_key is None or (key := record.key()) is None:
            return None
        try:
            check_size(key)
            text = await self._read_key(key)
            msgspec.json.decode(text)
        except (InvalidEventError, msgspec.DecodeError, UnicodeError, RecursionError) as error:
            reason = f"the key cannot be read as {self.source.key_format}, so check the source's key_format: {error}"
            raise InvalidEventError(reason, "malformed") from None
        return text


def _reader(record_format: Format, settings: Settings) -> ToJson:
    if record_format in REGISTRY_FORMATS:
        # Its libraries take long to load, and most workers never need them.
        from worker.sources.registry import RegistryReader

        return RegistryReader(settings.schema_registry, record_format).read
    return {"json": _from_json, "msgpack": _from_msgpack, "text": _from_text}[record_format]


async def _from_json(value: bytes) -> bytes:
    if value.startswith(_FRAME_START):
        reason = "the record has Schema Registry's framing; set the source's format to avro or json-schema"
        raise InvalidEventError(reason, "malformed")
    return value


async def _from_msgpack(value: bytes) -> bytes:
    try:
        return as_json(msgspec.msgpack.decode(value))
    except (msgspec.DecodeError, ValueError, TypeError, OverflowError, RecursionError) as error:
        raise InvalidEventError(f"the record is not MessagePack: {error}", "malformed") from None


async def _from_text(value: bytes) -> bytes:
    try:
        return as_json(value.decode())
    except UnicodeError:
        raise InvalidEventError("the record is not UTF-8 text", "malformed") from None
