"""What only HTTP has: the receipt for events, and the status of each error."""

from typing import NamedTuple

import msgspec

from hybridcf.messages.requests import Position


class Receipt(msgspec.Struct):
    """Kafka has every event of the body. A request with this `after` gets an answer that reflects them."""

    after: list[Position]


class HttpError(NamedTuple):
    status: int
    cause: str


HTTP_ERRORS = {
    "invalid": HttpError(400, "The body is wrong, and the message says where."),
    "unauthorized": HttpError(401, "The token is missing or wrong."),
    "forbidden": HttpError(403, "The token may not do this, writing is off, or the Host is not a loopback name."),
    "not_found": HttpError(404, "The user or item is unknown."),
    "too_large": HttpError(413, "The body has too many bytes, events or requests."),
    "unsupported_type": HttpError(415, "The Content-Type is neither JSON nor MessagePack."),
    "internal": HttpError(500, "The worker failed on this request, and its log says why."),
    "unavailable": HttpError(503, "The worker is starting, or Kafka has not confirmed every event."),
    "timeout": HttpError(504, "The worker did not reach `after` in time, or too many requests are waiting."),
    "expired": HttpError(504, "The request was not answered in time."),
}
