"""Answers the body of `POST /requests`: one request, or an array of them."""

import asyncio
import time
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from hybridcf.errors import InvalidEventError, RequestError
from hybridcf.messages.answers import Answer
from hybridcf.messages.encoding import encode, entries_of, is_array
from hybridcf.messages.limits import MAX_ANSWERS_BYTES, MAX_BODY_REQUESTS
from hybridcf.messages.requests import read_request, request_id_of
from worker.runtime.pacing import Pacer
from worker.serving.dispatcher import EXPIRY_S, Dispatcher, Meter, failure

_METER = Meter("http")


async def answer_body(dispatcher: Dispatcher, body: bytes, packed: bool) -> Answer[Any] | list[Raw]:
    """An array's answers come in its order, already encoded. An error in one leaves the others alone."""
    if not is_array(body, packed):
        return await _answer(dispatcher, body, packed)
    try:
        requests = entries_of(body, packed, MAX_BODY_REQUESTS)
    except InvalidEventError as error:
        raise RequestError("invalid", str(error)) from None
    if requests is None:
        raise RequestError("too_large", f"the array has too many requests; the limit is {MAX_BODY_REQUESTS:,}")

    n_bytes = 0

    async def encoded_answer(request: Raw) -> Raw:
        nonlocal n_bytes
        answer = await _answer(dispatcher, bytes(request), packed)
        if n_bytes > MAX_ANSWERS_BYTES:
            reason = f"the array's other answers take over {MAX_ANSWERS_BYTES:,} bytes; send this request again"
            answer = replace(failure("too_large", reason), request_id=answer.request_id)
        n_bytes += len(encoded := encode(answer, packed))
        return Raw(encoded)

    # Requests that wait for `after` do so side by side, and other callers are served between two of them.
    pacer = Pacer()
    answers = []
    async with asyncio.TaskGroup() as group:
        for request in requests:
            answers.append(group.create_task(encoded_answer(request)))
            await asyncio.sleep(0)
            await pacer.pause()
    return [answer.result() for answer in answers]


async def _answer(dispatcher: Dispatcher, request: bytes, packed: bool) -> Answer[Any]:
    started = time.perf_counter()
    request_id = None
    answer: Answer[Any]
    try:
        fields = read_request(request, packed)
        if fields.get("request_id") is not None:
            request_id = request_id_of(fields)
        if fields.get("reply_to") is not None:
            raise InvalidEventError("reply_to does not apply over HTTP")
        dispatched = dispatcher.dispatch(fields, EXPIRY_S)
        answer = dispatched if isinstance(dispatched, Answer) else await dispatched
    except InvalidEventError as error:
        answer = failure("invalid", str(error))
    answer.request_id = request_id
    _METER.count(answer, started)
    return answer
