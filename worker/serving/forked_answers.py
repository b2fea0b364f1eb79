"""Answers costly requests in forked children, off the event loop."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from hybridcf.messages.answers import Answer
from hybridcf.messages.encoding import encode
from hybridcf.messages.requests import Request
from hybridcf.sleep.people import Fetched
from worker.runtime.fork import ChildError, StreamingChild
from worker.serving.request_costs import RequestCosts, shape_of

# A child takes no new request after this long, so that later ones see newer state.
_CHILD_S = 0.5
_MAX_PER_CHILD = 100
_ANSWER_TIMEOUT_S = 120.0
# The loop runs at least this many times as long between forks as a fork holds it up.
REST_PER_FORK = 10

unpack_answer = msgspec.msgpack.Decoder(Answer[Any]).decode


class _Queued(NamedTuple):
    request: Request
    fetched: Fetched
    packed_answer: asyncio.Future[bytes]
    urgent_until: float


class ForkedAnswers:
    """Answers in one child at a time. A child sees all that was applied before the request came."""

    def __init__(self, answer: Callable[[Request, Fetched], Answer[Any]], costs: RequestCosts, niceness: int) -> None:
        self._answer = answer
        self._costs = costs
        self._niceness = niceness
        self._queue: deque[_Queued] = deque()
        self._serving: asyncio.Task[None] | None = None
        self._next_fork_at = 0.0

    def answer(self, request: Request, fetched: Fetched, urgent_s: float) -> asyncio.Future[bytes]:
        """The answer as MessagePack, or a `ChildError`. Cancel it to drop the request, even if a child is on it.

        Once it has waited for `urgent_s`, newer requests go first.
        """
        packed_answer = asyncio.get_running_loop().create_future()
        self._queue.append(_Queued(request, fetched, packed_answer, time.monotonic() + urgent_s))
        if self._serving is None or self._serving.done():
            self._serving = asyncio.create_task(self._serve())
        return packed_answer

    async def _serve(self) -> None:
        while self._queue:
            await asyncio.sleep(max(0, self._next_fork_at - time.monotonic()))
            wanted = [queued for queued in self._queue if not queued.packed_answer.done()]
            now = time.monotonic()
            self._queue = deque(sorted(wanted, key=lambda queued: queued.urgent_until <= now))
            try:
                if self._queue:
                    await self._serve_from_one_child()
            except ChildError as error:
                # Each answer is sent as it is made, so the child was on the first request that has none.
                if not (packed_answer := self._queue.popleft().packed_answer).done():
                    packed_answer.set_exception(error)

    async def _serve_from_one_child(self) -> None:
        batch = list(islice(self._queue, _MAX_PER_CHILD))
        started = time.thread_time()
        with StreamingChild(partial(self._timed_answers, batch), self._niceness) as child:
            self._next_fork_at = time.monotonic() + REST_PER_FORK * (time.thread_time() - started)
            results = child.results(_ANSWER_TIMEOUT_S)
            for request, _, packed_answer, _ in batch:
                packed_answer.add_done_callback(child.abandon)
                result = await anext(results, None)
                packed_answer.remove_done_callback(child.abandon)
                if result is None or packed_answer.done():
                    return
                packed, seconds = result
                self._costs.note(shape_of(request), seconds)
                self._queue.popleft()
                packed_answer.set_result(packed)

    def _timed_answers(self, batch: list[_Queued]) -> Iterator[tuple[bytes, float]]:
        deadline = time.monotonic() + _CHILD_S
        for queued in batch:
            started = time.thread_time()
            packed = encode(self._answer(queued.request, queued.fetched), packed=True)
            yield packed, time.thread_time() - started
            if time.monotonic() > deadline:
                return
