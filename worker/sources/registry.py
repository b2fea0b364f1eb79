"""Reads Avro and JSON Schema records, and tells a bad record from a registry that is away."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from confluent_kafka.schema_registry import AsyncSchemaRegistryClient, SchemaRegistryError
from confluent_kafka.schema_registry.avro import AsyncAvroDeserializer
from confluent_kafka.schema_registry.json_schema import AsyncJSONDeserializer

from hybridcf.errors import InvalidEventError
from hybridcf.mappings.mapping import as_json
from worker.settings import variable
from worker.sources.errors import RegistryError, UnknownSchemaError

TIMEOUT_S = 5
# Of the answers with status 404, only this code is about the schema. The others can come from a wrong URL.
_SCHEMA_NOT_FOUND = 40403


class RegistryReader:
    """Each schema is fetched once, so the registry is needed only for an id that is new to this worker."""

    def __init__(self, url: str, record_format: str) -> None:
        self._url = url
        self._format = record_format
        self._deserialize: Any = None

    async def read(self, value: bytes) -> bytes:
        """The record as JSON."""
        if self._deserialize is None:
            with _as_registry_error():
                self._deserialize = await self._new_deserializer()
        try:
            content = await self._deserialize(value)
            return as_json(content) if self._format == "avro" else bytes(content)
        except RegistryError:
            raise
        except Exception as error:  # The readers raise whatever damaged bytes lead them into.
            cause = str(error) or type(error).__name__
            reason = f"the record is not {self._format} in Schema Registry's framing: {cause}"
            raise InvalidEventError(reason, "malformed") from None

    async def _new_deserializer(self) -> Any:
        client = _Client({"url": self._url, "timeout": TIMEOUT_S, "max.retries": 0})
        # A record names its own schema, so no subject is looked up.
        config: dict[str, Any] = {"subject.name.strategy": lambda *_: None}
        if self._format == "avro":
            return await AsyncAvroDeserializer(client, conf=config)
        # Producers validate. Doing it again would fetch a schema's outside references, and hold requests up meanwhile.
        return await AsyncJSONDeserializer(None, None, client, config | {"validate": False}, json_decode=bytes)


class _Client(AsyncSchemaRegistryClient):
    """These are the calls that the readers make. However one of them fails, the record is not to blame."""

    async def get_schema(self, *arguments: Any, **options: Any) -> Any:
        with _as_registry_error():
            schema = await super().get_schema(*arguments, **options)
            if schema.schema_str is None:  # Some other service has answered.
                await self.clear_caches()  # type: ignore[no-untyped-call]
                raise LookupError
            return schema

    async def get_schema_by_guid(self, *arguments: Any, **options: Any) -> Any:
        with _as_registry_error():
            return await super().get_schema_by_guid(*arguments, **options)

    async def get_version(self, *arguments: Any, **options: Any) -> Any:
        with _as_registry_error():
            return await super().get_version(*arguments, **options)


@contextmanager
def _as_registry_error() -> Iterator[None]:
    """The messages leave out the URL and the answer's text, because either can hold the password."""
    try:
        yield
    except SchemaRegistryError as error:
        if error.error_code == _SCHEMA_NOT_FOUND:
            raise UnknownSchemaError("the registry has no schema of the record's id") from None
        raise RegistryError(f"{variable('schema_registry')} answers with status {error.http_status_code}") from None
    except Exception as error:
        raise RegistryError(f"{variable('schema_registry')} gives no usable answer ({type(error).__name__})") from None
