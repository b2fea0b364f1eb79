"""Records of each format, without Kafka. A small HTTP server stands for what can be in front of a registry."""

import asyncio
import base64
import json
from datetime import UTC, datetime
from types import SimpleNamespace

import msgspec
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from hybridcf.errors import InvalidEventError
from hybridcf.mappings.mapping import Mapping
from worker.local import free_port
from worker.settings import Settings
from worker.sources.errors import RegistryError, UnknownSchemaError
from worker.sources.file import Source
from worker.sources.formats import RecordMapper

FRAMED = b"\0\0\0\0\1\4hi"
ECHO = '{"items": {"value": $, "key": $key}}'


async def mapped(value, key=None, formats=("json", "json"), expression=ECHO, registry=""):
    mapper = RecordMapper(Source("s", "t", *formats, Mapping(expression)), Settings(schema_registry=registry))
    (event,) = await mapper.events(SimpleNamespace(value=lambda: value, key=lambda: key))
    return json.loads(event.value)


def test_messagepack_becomes_json():
    value = msgspec.msgpack.encode({"at": datetime(2024, 5, 1, tzinfo=UTC), "id": 2**64 - 1, "raw": b"\xff", 3: 1.5})
    assert asyncio.run(mapped(value, "zoë".encode(), ("msgpack", "text"))) == {
        "value": {"at": "2024-05-01T00:00:00Z", "id": str(2**64 - 1), "raw": "/w==", "3": 1.5},
        "key": "zoë",
    }


def test_a_key_is_read_only_if_the_mapping_uses_it():
    assert asyncio.run(mapped(b"1", b"\xff", expression='{"items": {"value": $}}')) == {"value": 1}


@pytest.mark.parametrize(
    ("value", "key", "formats", "reason"),
    [
        (FRAMED, None, ("json", "json"), "set the source's format to avro"),
        (b'{"a": 1}', None, ("msgpack", "text"), "not MessagePack"),
        (b"\x91" * 100_000 + b"\x01", None, ("msgpack", "text"), "not MessagePack"),
        (b"caf\xe9", None, ("text", "text"), "not UTF-8"),
        (b"1", b"ann", ("json", "json"), "check the source's key_format"),
        (None, b"\xff", ("json", "text"), "check the source's key_format"),
        (b'{"a": "plain"}', None, ("avro", "text"), "not avro in Schema Registry's framing"),
        (b"", None, ("json-schema", "text"), "not json-schema in Schema Registry's framing"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_record_of_another_format_is_rejected_with_the_cause(value, key, formats, reason):
    with pytest.raises(InvalidEventError, match=reason):
        asyncio.run(mapped(value, key, formats, registry=f"http://127.0.0.1:{free_port()}"))


async def mapped_through(status, body, record_format):
    async def answer(request):
        assert base64.b64decode(request.headers["Authorization"].split()[1]) == b"me:s3cret/@"
        return web.Response(status=status, text=body)

    app = web.Application()
    app.router.add_get("/schemas/ids/1", answer)
    async with TestServer(app, host="127.0.0.1") as server:
        registry = f"http://me:s3cret%2F%40@127.0.0.1:{server.port}"
        return await mapped(FRAMED, None, (record_format, "text"), registry=registry)


def test_the_password_in_the_url_is_sent():
    assert asyncio.run(mapped_through(200, json.dumps({"schema": '"string"'}), "avro")) == {"value": "hi"}


@pytest.mark.parametrize("record_format", ["avro", "json-schema"])
@pytest.mark.parametrize(
    ("status", "body"),
    [
        (503, "<html>down</html>"),
        (401, '{"error_code": 401, "message": "s3cret is wrong"}'),
        (404, '{"error_code": 404, "message": "no such path"}'),
        (200, "<html>Please log in</html>"),
        (200, "{}"),
    ],
)
def test_no_failure_of_the_registry_is_blamed_on_the_record(record_format, status, body):
    with pytest.raises(RegistryError) as raised:
        asyncio.run(mapped_through(status, body, record_format))
    assert not isinstance(raised.value, UnknownSchemaError)
    assert "s3cret" not in str(raised.value)


def test_a_registry_that_does_not_listen_is_away():
    with pytest.raises(RegistryError, match="ConnectError"):
        asyncio.run(mapped(FRAMED, None, ("avro", "text"), registry=f"http://127.0.0.1:{free_port()}"))
