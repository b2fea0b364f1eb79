"""The tuning agent's work: when a round is due, and what becomes of its outcome."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Iterator
from functools import partial

import msgspec
from confluent_kafka import KafkaException

from hybridcf.engine import Engine
from hybridcf.messages.rounds import Round, VectorPart
from worker.background.membership import Membership
from worker.monitoring import metrics
from worker.replica.follower import Replica
from worker.replica.room import Room
from worker.runtime.fork import ChildError, StreamingChild
from worker.runtime.memory import release_freed
from worker.settings import variable
from worker.store import Store, tuning_orders
from worker.store.vectors import VECTORS_FORMAT, append_vectors
from worker.store.weights import (
    StoredRound,
    StoredWeights,
    remember_round,
    replace_personal_weights,
    replace_weights,
    weights_of,
)
from worker.tuning.weights_topic import WeightsTopic

log = logging.getLogger(__name__)

# Budgets are in processor time, which the niced child may need this many times as long to get on a busy machine.
SLOWDOWN = 10
GRACE_S = 300.0
TRAINING_GRACE_S = SLOWDOWN * 300.0


def _round(engine: Engine, model: str, budget_s: float, seed: int, trains: bool) -> Iterator[Round | VectorPart]:
    """The parts of any new vectors, one by one so that none holds up the worker's loop, and then the outcome."""
    engine.rows.discard()  # A round builds its own, and would keep an old copy of each that the worker rewrites.
    parts: list[VectorPart] = []

    def take_vectors(trained: list[VectorPart]) -> None:
        parts.extend(trained)
        release_freed()  # The search that follows would not use what training has left.

    result = engine.run_round(model, budget_s=budget_s, seed=seed, take_vectors=take_vectors if trains else None)
    yield from parts
    yield result


class Tuner:
    def __init__(self, store: Store, replica: Replica, membership: Membership, topic: WeightsTopic, room: Room) -> None:
        self._store = store
        self._replica = replica
        self._membership = membership
        self._topic = topic
        self._room = room
        self._published: object = None
        self._published_as_of: float | None = None  # the time of the latest change that was looked at

    async def due(self) -> int | None:
        """The latest order's number, if this worker should run a round now."""
        if not self._membership.is_leader or self._replica.is_reloading:
            return None
        schedule = await tuning_orders.read_schedule(self._store)
        interval_s = self._store.settings.tune_interval_s
        if interval_s and schedule.time is None:
            await tuning_orders.start_timer(self._store, time.time())
        return schedule.ordered if schedule.is_due(time.time(), interval_s, self._events()) else None

    async def publish(self) -> None:
        """Brings the weights topic up to date after a roll-back, a reload or a crash."""
        local, changed_at = self._replica.local, self._replica.changed_at
        if not self._membership.is_leader or changed_at == self._published_as_of:
            return
        versions = id(local), [local.engine.weights(model).version for model in local.engine.model_names]
        if versions != self._published:
            await self._topic.reconcile()
            self._published = versions
        self._published_as_of = changed_at

    async def run(self, order: int) -> None:
        events = self._events()
        await tuning_orders.note_start(self._store, time.time())
        for model in self._replica.engine.model_names:
            stored = await self._tune(model, order)
            await remember_round(self._store, stored)
            outcome = "failed" if stored.failed else stored.round.outcome
            metrics.ROUNDS.labels(model, outcome).inc()
            log.info("Tuned %s: %s, at version %d: %s.", model, outcome, stored.version, stored.round.reason)
        with contextlib.suppress(KafkaException):  # Then `publish` does it later.
            await self._topic.reconcile()
        await tuning_orders.note_finish(self._store, order, time.time(), events)

    def _events(self) -> int:
        """This sum changes with every event, so that the timer does not tune twice on the same data."""
        return sum(self._replica.local.offsets.values())

    async def _tune(self, model: str, order: int) -> StoredRound:
        async def noted(result: Round, failed: bool = False) -> StoredRound:
            version = (await weights_of(self._store, model)).version
            return StoredRound(time.time(), order, version, msgspec.structs.replace(result, personal={}), failed)

        try:
            await self._topic.reconcile()
        except KafkaException:
            return await noted(Round(model, "skipped", "Kafka is away, so the next version is unknown"), failed=True)
        live = await weights_of(self._store, model)
        if live.pinned:
            return await noted(Round(model, "skipped", "the weights are pinned"))
        if (head := await self._store.head()) is not None:
            await self._replica.reach(head.last, timeout_s=30)
        local = self._replica.local
        budget_s = self._store.settings.tune_budget_s
        trains = local.engine.models[model].READS_VECTORS and self._store.format >= VECTORS_FORMAT
        try:
            async with local.whole:
                # The same data gets the same seed, so that asking again cannot fish for a lucky win.
                work = partial(_round, local.engine, model, budget_s, self._events(), trains)
                child = StreamingChild(work, niceness=10)
            result, parts = await self._outcome_of(child, SLOWDOWN * budget_s + GRACE_S + trains * TRAINING_GRACE_S)
        except ChildError as error:
            log.error("The tuning round of %s failed: %s", model, error)
            return await noted(Round(model, "skipped", "the worker's log says why"), failed=True)
        if local is not self._replica.local or not await self._make_live(live, result, parts):
            result.outcome = "kept"
            result.reason = "the live weights or the stored state changed during the round"
        return await noted(result)

    async def _outcome_of(
        self, child: StreamingChild[Round | VectorPart], timeout_s: float
    ) -> tuple[Round, list[VectorPart]]:
        """A round is what can best be spared, so it ends as soon as memory runs out."""
        parts = []
        with child:
            exceeded = asyncio.create_task(self._room.until_exceeded())
            exceeded.add_done_callback(child.abandon)
            try:
                results = child.results(timeout_s)
                while isinstance(result := await anext(results), VectorPart):
                    parts.append(result)
            except ChildError:
                if not exceeded.done():
                    raise
                exceeded.result()
                size = f"{self._room.memory_mb:,} MB"
                raise ChildError(
                    f"the worker's {size} ran out. If that recurs, raise {variable('memory_mb')}"
                ) from None
            finally:
                exceeded.cancel()
        return result, parts

    async def _make_live(self, live: StoredWeights, result: Round, parts: list[VectorPart]) -> bool:
        # The vectors come first, because the new weights count on them.
        if await weights_of(self._store, live.model) != live:
            return False
        if not await append_vectors(self._store, parts, basis=self._replica.local.position):
            return False
        if result.outcome == "promoted":
            new = live.followed_by(result.weights, "tuned", result.window, result.metrics)
            if await replace_weights(self._store, live, new, basis=self._replica.local.position) is None:
                return False
        # A user who was erased during the round must not come back into the journal.
        is_known = partial(self._replica.engine.knows, "user")
        personal = {user_id: weights for user_id, weights in result.personal.items() if is_known(user_id)}
        await replace_personal_weights(self._store, personal, basis=self._replica.local.position)
        return True
