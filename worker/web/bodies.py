"""Reads and writes the bodies of HTTP messages, as JSON or MessagePack."""

from typing import Any

from aiohttp import web

from hybridcf.errors import RequestError
from hybridcf.messages.answers import Answer
from hybridcf.messages.encoding import MSGPACK, encode
from hybridcf.messages.http import HTTP_ERRORS
from hybridcf.messages.limits import MAX_BODY_BYTES

JSON = "application/json"


def is_packed(request: web.Request) -> bool:
    return request.content_type == MSGPACK


async def read_body(request: web.Request) -> bytes:
    try:
        return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise RequestError("too_large", f"the body is too large; the limit is {MAX_BODY_BYTES:,} bytes") from None
    except web.RequestPayloadError:
        raise RequestError("invalid", "the body cannot be read; check its Content-Encoding") from None


def respond(request: web.Request, message: Any) -> web.Response:
    """Give the message in the request's encoding. An answer that is an error sets the status."""
    status = 200
    if isinstance(message, Answer) and message.error is not None:
        status = HTTP_ERRORS.get(message.error.code, HTTP_ERRORS["internal"]).status
    packed = is_packed(request)
    return web.Response(body=encode(message, packed), status=status, content_type=MSGPACK if packed else JSON)
