"""Refreshes this worker's share of the similarity rows. They reach every worker, this one too, by the journal."""

import asyncio
import time
from typing import NamedTuple

import numpy as np

from hybridcf.changes import Change
from hybridcf.engine import Engine, RowKeys
from worker.background.membership import Membership
from worker.replica.follower import Replica
from worker.replica.local_state import LocalState
from worker.runtime.pacing import SLICE_S, Pacer
from worker.store import Store
from worker.store.entries import Entry

ENTRY_S = 0.04
# Above this rate a row waits until its new events are a share of its ratings.
HEAVY_EVENTS_PER_S = 2000
HEAVY_SHARE = 0.2
# Seconds of rest for each second of work.
REST_UNDER_TRAFFIC = 3
REST_IN_BACKLOG = 30
REST_IN_SWEEP = 50
SWEEP_EVERY_S = 60.0
_RATE_WINDOW_S = 0.1
_MOST_IN_AN_ENTRY = 4000


class Refresh(NamedTuple):
    """Build as many of these rows as the time allows."""

    keys: RowKeys
    budget_s: float
    is_sweep: bool = False


class Wait(NamedTuple):
    seconds: float
    ends_on_change: bool = False


class RefreshSchedule:
    """Decides which of an engine's rows to build next, and when to rest. It reads no clock and does no I/O."""

    def __init__(self, engine: Engine, now: float) -> None:
        self.engine = engine
        self._events_per_s = 0.0
        self._counted_at = self._worked_at = self._sweep_began_at = now
        self._counted = 0
        self._worked_s = 0.0
        self._unswept: RowKeys = np.empty(0, np.int64)
        self._sweep_began_with: int | None = None

    def next_step(self, now: float, n_events: int, part: tuple[int, int], *, has_backlog: bool) -> Refresh | Wait:
        """`n_events` counts all that the engine has applied, and `part` is this worker's place and their number."""
        if now - self._counted_at > _RATE_WINDOW_S:
            self._events_per_s = (n_events - self._counted) / (now - self._counted_at)
            self._counted_at = now
            self._counted = n_events
        rested_s = now - self._worked_at
        rest = REST_IN_BACKLOG if has_backlog else REST_UNDER_TRAFFIC if self._events_per_s else 0
        if rested_s < rest * self._worked_s:
            return Wait(0.01)
        is_heavy = self._events_per_s > HEAVY_EVENTS_PER_S
        n_stale = self.engine.n_stale_rows
        if n_stale and (due := self.engine.due_rows(HEAVY_SHARE if is_heavy else 0.0, _MOST_IN_AN_ENTRY, part)).size:
            return Refresh(due, ENTRY_S)
        if rested_s > REST_IN_SWEEP * self._worked_s and self._is_sweeping(now, n_events, part):
            return Refresh(self._unswept, ENTRY_S / 8, is_sweep=True)
        return Wait(_RATE_WINDOW_S / 2) if is_heavy or n_stale else Wait(0.25, ends_on_change=True)

    def note_work(self, now: float, seconds: float) -> None:
        self._worked_at = now
        # The fixed cost of an entry counts as work too, so that a trickle of events does not make one each.
        self._worked_s = seconds + SLICE_S

    def note_swept(self, n_keys: int) -> None:
        self._unswept = self._unswept[n_keys:]

    def _is_sweeping(self, now: float, n_events: int, part: tuple[int, int]) -> bool:
        """A pass over every row picks up drift from others' events. With no new events, none begins."""
        is_time = now - self._sweep_began_at > SWEEP_EVERY_S
        if not self._unswept.size and is_time and n_events != self._sweep_began_with:
            self._unswept = self.engine.row_keys(part)
            self._sweep_began_at = now
            self._sweep_began_with = n_events
        return bool(self._unswept.size)


class RowRefresher:
    def __init__(self, store: Store, replica: Replica, membership: Membership, pacer: Pacer) -> None:
        self._store = store
        self._replica = replica
        self._membership = membership
        self._pacer = pacer
        self._schedule = RefreshSchedule(replica.engine, time.monotonic())

    async def step(self) -> None:
        if self._replica.is_reloading:
            return await self._replica.changed(0.25)
        local = self._replica.local
        now = time.monotonic()
        if self._schedule.engine is not local.engine:
            self._schedule = RefreshSchedule(local.engine, now)
        has_backlog = self._pacer.backlog.is_large
        step = self._schedule.next_step(now, local.n_events, self._membership.share, has_backlog=has_backlog)
        if isinstance(step, Refresh):
            await self._refresh(local, step)
        elif step.ends_on_change:
            await (self._replica.rest if self._replica.is_quiet else self._replica.changed)(step.seconds)
        else:
            await asyncio.sleep(step.seconds)

    async def _refresh(self, local: LocalState, refresh: Refresh) -> None:
        changes: list[Change] = []
        n_done = 0
        spent_s = 0.0
        while n_done < refresh.keys.size and spent_s < refresh.budget_s:
            await self._pacer.pause()
            started = time.perf_counter()
            rows = local.engine.build_rows(refresh.keys[n_done:], SLICE_S)
            spent_s += time.perf_counter() - started
            changes.append(rows)
            n_done += len(rows.built) or 1
        self._schedule.note_work(time.monotonic(), spent_s)
        position = await self._store.append(Entry(changes), basis=local.position)
        if refresh.is_sweep:
            self._schedule.note_swept(n_done)
        if position is None:
            await asyncio.sleep(0.25)
        else:
            await self._replica.reach(position)
