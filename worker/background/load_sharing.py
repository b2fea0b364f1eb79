"""Tells the other workers how busy this one is, and hears the same from them."""

import asyncio

from worker.background.membership import Membership
from worker.monitoring.load import Load, LoadMeter
from worker.runtime.waiting import until_tick
from worker.store import Store
from worker.store.loads import exchange_loads

EVERY_S = 2.0


class LoadSharing:
    def __init__(self, store: Store, membership: Membership) -> None:
        self._store = store
        self._membership = membership
        self._meter = LoadMeter()
        self._own = Load()
        self._others: dict[str, Load] = {}

    @property
    def by_worker(self) -> dict[str, Load]:
        return dict(sorted((self._others | {self._membership.worker_id: self._own}).items()))

    async def step(self) -> None:
        await asyncio.sleep(until_tick(EVERY_S))
        self._own = self._meter.read()
        worker_id, live = self._membership.worker_id, self._membership.census.applied
        try:
            self._others = await exchange_loads(self._store, worker_id, self._own, live) if len(live) > 1 else {}
        except Exception:
            self._others = {}  # Old figures would look like present ones.
            raise
