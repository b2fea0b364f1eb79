"""Puts a second core to work on a long queue of requests.

The event loop takes requests from the queue's front, and a forked child from its back, until they meet. So a child
that fails, or that finds no core free, only leaves more to the loop.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Generic, TypeVar

from hybridcf.answering.in_parallel import n_usable_processes
from hybridcf.messages.encoding import encode
from hybridcf.placements.placing import Placed
from worker.runtime.fork import ChildError, StreamingChild
from worker.serving.dispatcher import EXPIRY_S, Prepared
from worker.serving.forked_answers import REST_PER_FORK, unpack_answer

log = logging.getLogger(__name__)

Queued = TypeVar("Queued")

# A shorter queue is gone before a fork has paid for itself.
LONG_FROM = 300
_ANSWERS_A_MESSAGE = 16
_NICENESS = 10


class SecondCore(Generic[Queued]):
    def __init__(
        self, prepare: Callable[[Queued], Prepared | None], finish: Callable[[Queued, Prepared | None], None]
    ) -> None:
        """`prepare` runs in the child. `finish` runs on the loop, for each request that is taken from the back."""
        self._prepare = prepare
        self._finish = finish
        self._has_cores = n_usable_processes() > 1
        self._next_fork_at = 0.0

    @property
    def is_available(self) -> bool:
        return self._has_cores and time.monotonic() >= self._next_fork_at

    @contextmanager
    def helping_with(self, queue: deque[Queued]) -> Iterator[None]:
        """Meanwhile the caller takes requests from the front, and gives the loop its turns."""
        helping = asyncio.create_task(self._take_from_back(queue)) if len(queue) >= LONG_FROM else None
        try:
            yield
        finally:
            if helping is not None and not helping.cancel():
                helping.result()

    async def _take_from_back(self, queue: deque[Queued]) -> None:
        started = time.thread_time()
        try:
            with StreamingChild(partial(self._messages, queue), _NICENESS) as child:
                self._next_fork_at = time.monotonic() + REST_PER_FORK * (time.thread_time() - started)
                async for message in child.results(EXPIRY_S):
                    for packed, placed in message[: len(queue)]:
                        self._finish(queue.pop(), None if packed is None else (unpack_answer(packed), placed))
        except ChildError as error:
            log.warning("A long queue of requests is left to one core: %s", error)

    def _messages(self, queue: deque[Queued]) -> Iterator[Sequence[tuple[bytes | None, Placed | None]]]:
        """An answer travels as MessagePack, which is several times as fast as pickling its entries."""
        answers = (
            (None, None) if prepared is None else (encode(prepared[0], packed=True), prepared[1])
            for prepared in map(self._prepare, reversed(queue))
        )
        while message := list(islice(answers, _ANSWERS_A_MESSAGE)):
            yield message
