"""Who is alive, who leads, how Redis is doing, and when the namespace can move to a newer format."""

import logging
import secrets
import socket
import time

from redis import RedisError

from worker.monitoring import metrics
from worker.replica.follower import Replica
from worker.store import Head, Store, number
from worker.store.head import NEWEST_FORMAT
from worker.store.journal import LEASE_S, Census

log = logging.getLogger(__name__)

BEAT_EVERY_S = 0.25
_MEMORY_EVERY_S = 5.0


class Membership:
    """The lease only saves work. Every write that the leader makes is fenced, so two leaders do no harm."""

    def __init__(self, store: Store, replica: Replica) -> None:
        self.worker_id = f"{socket.gethostname()}-{secrets.token_hex(4)}"
        self.census = Census("", {}, 1)
        self.head: Head | None = None
        self._store = store
        self._replica = replica
        self._beat_at = self._memory_at = 0.0
        self._trimmed_at = self._upgraded_since = time.monotonic()

    @property
    def is_leader(self) -> bool:
        return self.census.leader == self.worker_id and time.monotonic() - self._beat_at < LEASE_S

    @property
    def share(self) -> tuple[int, int]:
        """This worker's place among the live ones, and their number."""
        workers = sorted({*self.census.applied, self.worker_id})
        return workers.index(self.worker_id), len(workers)

    @property
    def untrimmed_s(self) -> float:
        """How long the journal has held entries since it was last trimmed."""
        return time.monotonic() - self._trimmed_at

    async def step(self) -> None:
        await self._replica.rest(BEAT_EVERY_S)
        await self.beat()

    async def beat(self) -> None:
        started = time.monotonic()
        applied = number(self._replica.local.position)
        # A worker that has stopped following the journal cannot compact it, so it lets its lease run out.
        is_behind = self.head is not None and applied < number(self.head.last)
        is_stuck = is_behind and started - self._replica.changed_at > LEASE_S
        # Only an older worker can compact an older format.
        can_lead = not is_stuck and self._store.format == NEWEST_FORMAT
        try:
            self.census = await self._store.census(self.worker_id, applied, bid=can_lead)
            head = await self._store.head()
            await self._raise_format_when_all_read_it()
            if started - self._memory_at > _MEMORY_EVERY_S:
                self._memory_at = started
                memory = await self._store.memory()
                metrics.REDIS_MEMORY.set(memory.used)
                metrics.REDIS_MAX_MEMORY.set(memory.limit)
        except RedisError:
            metrics.REDIS_UP.set(0)
            self._upgraded_since = time.monotonic()
            raise
        if head is None or self.head is None or head.trimmed == head.last or head.trimmed != self.head.trimmed:
            self._trimmed_at = started
        self._beat_at = started
        self.head = head
        if head is not None:
            self._replica.local.note_compacted(number(head.compacted))
        metrics.REDIS_UP.set(1)
        metrics.WORKERS.set(len(self.census.applied))
        metrics.UNFOLDED.set(started - self._trimmed_at)
        metrics.JOURNAL_LAG.set(max(0, number(head.last) - applied) if head else 0)

    async def _raise_format_when_all_read_it(self) -> None:
        """A pause of Redis lets every heartbeat expire, so older workers get a whole lease to be heard again."""
        now = time.monotonic()
        if self.census.common_format < NEWEST_FORMAT or now - self._beat_at > LEASE_S / 2:
            self._upgraded_since = now
        is_settled = now - self._upgraded_since > LEASE_S
        if is_settled and self._store.format < NEWEST_FORMAT and await self._store.raise_format():
            log.info("Every worker reads format %d, so the namespace is now in that format.", NEWEST_FORMAT)

    async def leave(self) -> None:
        await self._store.leave(self.worker_id)
