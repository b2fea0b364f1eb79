"""From a request's fields to its answer, whichever way it came: at once, after a wait, or from a forked child."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from typing import Any

from redis import RedisError

from hybridcf.errors import RequestError
from hybridcf.messages.answers import Answer, Failure
from hybridcf.messages.requests import Request, check_request
from hybridcf.placements.placing import Placed
from hybridcf.sleep.people import Fetched, NotFetchedError
from worker.kafka.cluster import Cluster
from worker.kafka.topics import EVENT_TOPICS, qualified
from worker.monitoring import metrics
from worker.replica.follower import Replica
from worker.replica.sleepers import SleeperReader
from worker.runtime.fork import ChildError
from worker.runtime.kernels import PublishedModels
from worker.runtime.pacing import Pacer
from worker.serving.forked_answers import ForkedAnswers, unpack_answer
from worker.serving.request_costs import RequestCosts, Shape, shape_of
from worker.store import StoreError
from worker.store.entries import offset_field

log = logging.getLogger(__name__)

AFTER_TIMEOUT_S = 5.0
FETCH_TIMEOUT_S = 2.0
EXPIRY_S = 30.0
# Kafka does not tell when a caller gives up, so a request that has queued for this long lets newer ones pass.
URGENT_S = 2.0
MAX_WAITING = 10_000
_EXPIRED = f"the request could not be answered within {EXPIRY_S:g} s"
_SEE_THE_LOG = "the worker could not answer this request; its log says why"
_NOT_FETCHED = "not_fetched"  # A child says so, and no caller hears it.
_NOTHING_FETCHED = Fetched()

Prepared = tuple[Answer[Any], Placed | None]  # an answer, and the placement that it is yet to be counted for


class Dispatcher:
    def __init__(
        self,
        replica: Replica,
        cluster: Cluster,
        sleepers: SleeperReader,
        count: Callable[[Placed], None],
        niceness: int = 0,
    ) -> None:
        """`count` hears of each list of a placement. `niceness` is that of the children that answer costly requests."""
        self._count = count
        self._replica = replica
        self._cluster = cluster
        self._sleepers = sleepers
        self._event_topics = [qualified(cluster.settings, topic) for topic in EVENT_TOPICS]
        self._waiting: set[asyncio.Task[Answer[Any]]] = set()
        self.last_asked = -math.inf  # by `perf_counter`
        self._woken = Pacer()
        self._costs = RequestCosts()
        self._published = PublishedModels()
        self._forked = ForkedAnswers(self._answer_in_child, self._costs, niceness)

    @property
    def n_waiting(self) -> int:
        return len(self._waiting)

    def dispatch(
        self, fields: dict[str, Any], left_s: float, prepared: Prepared | None = None
    ) -> Answer[Any] | asyncio.Task[Answer[Any]]:
        """The answer, or a task if the request must wait for `after`, Redis or a child. Cancelling the task drops it.

        `left_s` is the time until the request expires, and `prepared` what `prepare` has made of it in a child.
        """
        self.last_asked = time.perf_counter()
        if left_s <= 0:
            return failure("expired", _EXPIRED)
        try:
            if prepared is None:
                request = check_request(fields)
                prepared = self.prepare(request, fields)
        except RequestError as error:
            return failure(error.code, error.message)
        if prepared is not None:
            return self._labelled(*prepared)
        if self.n_waiting >= MAX_WAITING:
            return failure("timeout", f"{MAX_WAITING:,} requests are already waiting; try again")
        task = asyncio.create_task(self._answer_later(request, fields, time.monotonic() + left_s))
        self._waiting.add(task)
        task.add_done_callback(self._waiting.discard)
        return task

    def prepare(self, request: Request, fields: dict[str, Any]) -> Prepared | None:
        """The answer, if it needs no wait. Nothing is counted yet, so a child may call this. Raises `RequestError`."""
        if request.after and self._unapplied(request):
            return None
        try:
            plain, placed = self._place(request, fields, _NOTHING_FETCHED)
            shape = shape_of(plain)
            if self._costs.is_costly(shape) or plain.model in self._published.unloaded:
                return None
            return self._answer_here(plain, shape, _NOTHING_FETCHED), placed
        except NotFetchedError:
            return None

    async def _answer_later(self, request: Request, fields: dict[str, Any], deadline: float) -> Answer[Any]:
        try:
            async with asyncio.timeout(AFTER_TIMEOUT_S):
                while unapplied := self._unapplied(request):
                    await self._replica.wait_until_applied(*unapplied)
        except TimeoutError:
            return failure("timeout", f"the records named in `after` were not applied within {AFTER_TIMEOUT_S:g} s")
        fetched = _NOTHING_FETCHED
        while True:
            try:
                if self.n_waiting > 1 and (request.after or fetched is not _NOTHING_FETCHED):
                    await self._woken.pause()  # One entry, or one read, can wake thousands of requests.
                plain, placed = self._place(request, fields, fetched)  # Only now, because `after` may name a merge.
                return self._labelled(await self._answer_anywhere(plain, fetched, deadline), placed)
            except RequestError as error:
                return failure(error.code, error.message)
            except NotFetchedError as error:
                if isinstance(outcome := await self._fetch(error.user_ids, fetched), Answer):
                    return outcome
                fetched = outcome

    async def _fetch(self, user_ids: list[str], earlier: Fetched) -> Fetched | Answer[Any]:
        """Without the records there is no answer, because a guess could list what a user has hidden."""
        try:
            async with asyncio.timeout(FETCH_TIMEOUT_S):
                return await self._sleepers.fetch(user_ids, earlier)
        except (RedisError, TimeoutError):
            return failure("timeout", "this user is not in memory, and Redis did not give their record; try again")
        except StoreError as error:
            log.error("Could not answer a request: %s", error)
            return failure("internal", _SEE_THE_LOG)

    async def _answer_anywhere(self, request: Request, fetched: Fetched, deadline: float) -> Answer[Any]:
        if request.model in self._published.unloaded:
            await self._published.load(request.model)
        if not self._costs.is_costly(shape := shape_of(request)):
            return self._answer_here(request, shape, fetched)
        self._replica.engine.records_for(request, fetched)  # A child is not worth forking until they are here.
        try:
            if deadline == math.inf:
                packed = await self._forked.answer(request, fetched, urgent_s=math.inf)
            else:
                packed = await asyncio.wait_for(
                    self._forked.answer(request, fetched, URGENT_S), deadline - time.monotonic()
                )
        except TimeoutError:
            return failure("expired", _EXPIRED)
        except ChildError as error:
            log.error("Could not answer a %s request: %s", request.kind, error)
            return failure("internal", _SEE_THE_LOG)
        await self._woken.pause()
        answer = unpack_answer(packed)
        if answer.error is not None and answer.error.code == _NOT_FETCHED:
            return await self._answer_anywhere(request, _NOTHING_FETCHED, deadline)
        return answer

    def _place(self, request: Request, fields: dict[str, Any], fetched: Fetched) -> tuple[Request, Placed | None]:
        if request.placement is None:
            return request, None
        placed = self._replica.engine.place(request, fields, time.time(), fetched)
        return placed.request, placed

    def _labelled(self, answer: Answer[Any], placed: Placed | None) -> Answer[Any]:
        if placed is not None and answer.error is None:
            placed.label(answer)
            self._count(placed)
        return answer

    def _unapplied(self, request: Request) -> tuple[str, int] | None:
        unapplied = None
        for position in request.after or ():
            if position.topic not in self._event_topics:
                raise RequestError("invalid", f"each topic of after must be one of {', '.join(self._event_topics)}")
            field = offset_field(position.topic, self._cluster.ids[position.topic], position.partition)
            if not self._replica.has_applied(field, position.offset):
                unapplied = field, position.offset
        return unapplied

    def _answer_here(self, request: Request, shape: Shape, fetched: Fetched) -> Answer[Any]:
        started = time.thread_time()
        answer = self._answer(request, fetched)
        self._costs.note(shape, time.thread_time() - started)
        return answer

    def _answer_in_child(self, request: Request, fetched: Fetched) -> Answer[Any]:
        try:
            return self._answer(request, fetched)
        except NotFetchedError:
            return failure(_NOT_FETCHED, "a compaction came between the read and the fork")

    def _answer(self, request: Request, fetched: Fetched) -> Answer[Any]:
        try:
            return self._replica.engine.answer(request, time.time(), fetched=fetched)
        except NotFetchedError:
            raise
        except RequestError as error:
            return failure(error.code, error.message)
        except Exception:
            # Stopping would leave the request in its topic, to stop the next worker too.
            log.exception("Could not answer a %s request.", request.kind)
            return failure("internal", _SEE_THE_LOG)


def failure(code: str, message: str) -> Answer[Any]:
    return Answer(error=Failure(code, message))


class Meter:
    """Counts and times the answers that go out one way."""

    def __init__(self, via: str) -> None:
        self._via = via
        self._seconds = metrics.REQUEST_SECONDS.labels(via)
        self._answered = metrics.REQUESTS.labels(via, "ok")

    def count(self, answer: Answer[Any], started: float) -> None:
        seconds = time.perf_counter() - started
        self._seconds.observe(seconds)
        metrics.RECENT_SECONDS.append(seconds)
        (self._answered if answer.error is None else metrics.REQUESTS.labels(self._via, answer.error.code)).inc()
