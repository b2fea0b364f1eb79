"""The leader forgets old interactions, and purges the sleepers' records of what is forgotten or erased."""

import logging
import time

from hybridcf.changes import Change, Forget, Purged
from hybridcf.sleep import selecting
from worker.background.membership import Membership
from worker.replica.follower import Replica
from worker.replica.room import MOST_IN_AN_ENTRY, Room
from worker.settings import variable
from worker.store import Store
from worker.store.entries import Entry

log = logging.getLogger(__name__)

FORGET_EVERY_S = 60.0
# Seconds of rest for each second that a purge took, and the most in all.
REST_PER_SECOND, LONGEST_REST_S = 10, 1800.0
_DAY_S = 86_400
_WOKEN_AT_ONCE = 2000
_POLL_S = 0.25


class Forgetter:
    def __init__(self, store: Store, replica: Replica, membership: Membership, room: Room) -> None:
        self._keep_s = store.settings.keep_days * _DAY_S
        self._store = store
        self._replica = replica
        self._membership = membership
        self._room = room
        self._forget_at = self._purge_at = 0.0

    async def forget(self) -> None:
        await self._replica.rest(_POLL_S)
        if not (self._keep_s and self._is_leading and time.monotonic() >= self._forget_at):
            return
        # What is forgotten never comes back, so one machine's clock is not trusted with it.
        redis_seconds, _ = await self._store.redis.time()
        before = min(time.time(), redis_seconds) - self._keep_s
        if before - self._replica.engine.state.forgotten_before > _DAY_S:
            until = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(max(before, 0)))
            log.warning("Forgetting every interaction from before %s, as %s says.", until, variable("keep_days"))
        user_ids = self._replica.engine.users_older_than(before, MOST_IN_AN_ENTRY)
        if await self._append([Forget(before, user_ids)]) and not self._replica.engine.users_older_than(before, 1):
            self._forget_at = time.monotonic() + FORGET_EVERY_S

    async def purge(self) -> None:
        """A sleeper loses what is outdated by waking. Being among the least recent, they soon sleep again."""
        await self._replica.rest(_POLL_S)
        state, started = self._replica.engine.state, time.monotonic()
        census = state.sleepers.census
        if not (
            census and census.n_purges_due > census.n_purges_done and self._is_leading and started >= self._purge_at
        ):
            return
        n_purges, found = census.n_purges_due, set[str]()
        async for records in self._room.sleepers.scan():
            found |= selecting.outdated(state, records.values())
            if len(found) >= _WOKEN_AT_ONCE:
                if not (self._is_leading and await self._wake(found, [])):
                    return
                found = set()
        if state is self._replica.engine.state and await self._wake(found, [Purged(n_purges)]):
            self._purge_at = time.monotonic() + min(REST_PER_SECOND * (time.monotonic() - started), LONGEST_REST_S)

    @property
    def _is_leading(self) -> bool:
        return self._membership.is_leader and not self._replica.is_reloading

    async def _wake(self, user_ids: set[str], changes: list[Change]) -> bool:
        self._room.look_again()
        while not await self._room.make():
            pass
        return await self._append(changes, user_ids)

    async def _append(self, changes: list[Change], to_wake: set[str] | None = None) -> bool:
        if position := await self._room.gate.append(Entry(changes), to_wake=to_wake or ()):
            await self._replica.reach(position)
        return position is not None
