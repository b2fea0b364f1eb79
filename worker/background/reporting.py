"""The leader works out the experiments' figures in a forked child, and stores them for every worker and command."""

import asyncio
import logging
import math
import time
from functools import partial

from hybridcf.changes import Wake
from hybridcf.engine import Engine
from hybridcf.placements.figures import ExperimentFigures
from hybridcf.sleep.selecting import Participants
from worker.background.membership import Membership
from worker.replica.follower import Replica
from worker.replica.room import Room
from worker.runtime import budget
from worker.runtime.fork import Child, ChildError
from worker.settings import variable
from worker.store import Store
from worker.store.placements import StoredReport, read_report, report_orders, write_report

log = logging.getLogger(__name__)

EVERY_S = 10.0
# Seconds of rest for each second that a report took.
REST_PER_SECOND = 30
TIMEOUT_S = 600.0
_POLL_S = 0.25
# The awake users fill a worker in which some sleep. So the report's sleepers may always take this share of its size.
SLEEPERS_SHARE = 0.05


def _figures(engine: Engine, records: list[bytes]) -> list[ExperimentFigures]:
    """It runs in the child, so the sleepers wake only there."""
    engine.apply(Wake(records))
    return engine.experiment_figures()


class Reporter:
    def __init__(self, store: Store, replica: Replica, membership: Membership, room: Room) -> None:
        self._store = store
        self._replica = replica
        self._membership = membership
        self._room = room
        self._not_before = 0.0
        self._reported_position = ""

    async def step(self) -> None:
        await self._replica.rest(_POLL_S)
        if not self._membership.is_leader or self._replica.is_reloading:
            return
        ordered, served = await report_orders(self._store)
        if (ordered > served or self._is_due()) and (head := await self._store.head()) is not None:
            await self._replica.reach(head.last, TIMEOUT_S)
            await self._report(ordered)

    def _is_due(self) -> bool:
        local = self._replica.local
        has_news = local.engine.state.experiments.kept and local.position != self._reported_position
        return bool(has_news) and time.monotonic() >= self._not_before

    async def _report(self, order: int) -> None:
        local, started = self._replica.local, time.monotonic()
        size, state = self._room.memory_mb * budget.MB, local.engine.state
        spare = size - budget.needed_bytes(*local.engine.footprint())
        chosen = Participants(state, max(int(SLEEPERS_SHARE * size), spare))
        try:
            async with self._room.sleepers.selection(chosen) as asleep, local.whole:
                position, moment = local.position, time.time()
                figures = partial(_figures, local.engine, list(asleep.records.values()))
                child = Child(figures, niceness=10) if chosen.fit else None
            report = StoredReport(moment, await child.result(TIMEOUT_S)) if child else await self._refused(chosen)
            await write_report(self._store, report, order)
            self._reported_position = position
        except ChildError as error:
            log.warning("Could not work out the report, and will try again: %s", error)
            await asyncio.sleep(EVERY_S)
        finally:
            ended = time.monotonic()
            self._not_before = ended + max(EVERY_S, REST_PER_SECOND * (ended - started))

    async def _refused(self, chosen: Participants) -> StoredReport:
        """The latest figures stay, with their time."""
        needed = budget.needed_bytes(*self._replica.engine.footprint()) + chosen.n_bytes
        report = await read_report(self._store)
        report.refusal = (
            f"The report needs {math.ceil(needed / budget.MB):,} MB with the sleeping users who took part, and the "
            f"leader has {self._room.memory_mb:,}. Raise {variable('memory_mb')} on every worker."
        )
        log.error("%s", report.refusal)
        return report
