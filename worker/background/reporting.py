"""The leader works out the experiments' figures in a forked child, and stores them for every worker and command."""

import asyncio
import logging
import time
from functools import partial

from hybridcf.changes import Wake
from hybridcf.engine import Engine
from hybridcf.placements.figures import ExperimentFigures
from hybridcf.reporting.report import Tally, experiment_figures, tally_of
from hybridcf.sleep.records import members_of
from hybridcf.sleep.selecting import Participants
from worker.background.membership import Membership
from worker.replica.follower import Replica
from worker.replica.local_state import LocalState
from worker.replica.room import Room
from worker.runtime import budget
from worker.runtime.fork import Child, ChildError
from worker.store import Store
from worker.store.placements import StoredReport, report_orders, write_report

log = logging.getLogger(__name__)

EVERY_S = 10.0
# Seconds of rest for each second that a report took.
REST_PER_SECOND = 30
TIMEOUT_S = 600.0
_POLL_S = 0.25
# The awake users fill a worker in which some sleep. So the report's sleepers may always take this share of its size.
SLEEPERS_SHARE = 0.05


def _tally(engine: Engine, records: list[bytes], earlier: list[Tally]) -> Tally:
    """It runs in a child, as does `_figures`, so the sleepers wake only there."""
    engine.apply(Wake(records))
    return tally_of(engine.state, [member.id for record in records for member in members_of(record)], earlier)


def _figures(engine: Engine, records: list[bytes], earlier: list[Tally]) -> list[ExperimentFigures]:
    engine.apply(Wake(records))
    return experiment_figures(engine.state, earlier)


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
        try:
            report, position = await self._work_out(local)
            await write_report(self._store, report, order)
            self._reported_position = position
        except ChildError as error:
            log.warning("Could not work out the report, and will try again: %s", error)
            await asyncio.sleep(EVERY_S)
        finally:
            ended = time.monotonic()
            self._not_before = ended + max(EVERY_S, REST_PER_SECOND * (ended - started))

    async def _work_out(self, local: LocalState) -> tuple[StoredReport, str]:
        """A child tallies the sleepers whenever they would fill the spare memory, and the last adds all others."""
        size, engine = self._room.memory_mb * budget.MB, local.engine
        most_bytes = max(SLEEPERS_SHARE * size, size - self._room.needed_bytes())
        chosen, tallies = Participants(engine.state), list[Tally]()
        with self._room.sleepers.watching(chosen) as asleep:

            def take_records() -> list[bytes]:
                records, asleep.records, chosen.n_bytes = list(asleep.records.values()), {}, 0
                return records

            async for scanned in self._room.sleepers.scan():
                asleep.note_scanned(scanned)
                if chosen.n_bytes > most_bytes:
                    async with local.whole:
                        tallying = Child(partial(_tally, engine, take_records(), tallies), niceness=10)
                    tallies.append(await tallying.result(TIMEOUT_S))
            async with local.whole:
                position, moment = local.position, time.time()
                child = Child(partial(_figures, engine, take_records(), tallies), niceness=10)
        return StoredReport(moment, await child.result(TIMEOUT_S)), position
