"""Compacts the journal into records, profiles and directories of ids, and then trims it.

That keeps Redis no larger than the live data, and it is how an erased id leaves Redis.
"""

import logging
import time
from collections.abc import Iterator, Mapping
from itertools import chain, groupby
from operator import itemgetter

from hybridcf.engine import Engine
from hybridcf.errors import RequestError
from hybridcf.messages.encoding import encode
from hybridcf.messages.events import Side
from worker.background.membership import Membership
from worker.replica.follower import Replica
from worker.replica.local_state import LocalState
from worker.replica.room import Room
from worker.runtime.fork import ChildError, StreamingChild
from worker.runtime.pacing import Backlog
from worker.store import Head, Store, number
from worker.store.compaction import Extent, Write, in_chunks, tend, write_and_commit
from worker.store.keys import BUCKETED, bucket_of

log = logging.getLogger(__name__)

QUIET_S = 0.5
# A compaction waits this long for a quiet moment, and then this long in all for a backlog or a starting worker.
BUSY_AFTER_S = 10.0
OVERDUE_S = 20.0
# A worker that is still behind a compaction by then has to reload.
FOLLOWERS_S = 10.0
CHUNK_TIMEOUT_S = 300.0
TEND_EVERY_S = 2.0
# Seconds of rest for each second that a compaction took.
REST_PER_SECOND = 4
_LEAST_REST_S = 1.0


def is_due(untrimmed_s: float, quiet_s: float, *, has_news: bool, has_backlog: bool) -> bool:
    """Whether to compact a journal that has held entries for `untrimmed_s`, the latest of them for `quiet_s`.

    The rows of a sweep are no news: a sweep goes on for minutes, and is not worth a fork at each quiet moment.
    """
    if has_backlog:
        return untrimmed_s > OVERDUE_S
    return untrimmed_s > BUSY_AFTER_S or (has_news and quiet_s > QUIET_S)


def _writes(local: LocalState, head: Head, lists_new_users: bool) -> Iterator[Write]:
    """The writes that bring the hashes from the compaction in `head` up to this state."""
    engine, n_listed = local.engine, head.n_user_ids - head.n_unlisted_users
    new_users = engine.ids_from("user", n_listed) if lists_new_users else {}
    yield from _listing("user", new_users)
    yield from _listing("item", engine.ids_from("item", head.n_item_ids))
    user_ids = engine.ids("user")
    changed = (user_ids[index] for index in local.changed_profiles() if index < n_listed)
    # A new index may belong to a user who was erased and is back, and whose former profile must go.
    for user_id in filter(None, chain(changed, new_users.values())):
        yield Write("profiles", user_id.encode(), _profile(engine, user_id))

    # Later indices are not in Redis, so one that has come and gone since then needs no deleting.
    n_stored = {"users": head.n_user_ids, "user-rows": head.n_user_ids}
    directories = {"users": ("user-ids", n_listed), "items": ("item-ids", head.n_item_ids)}
    for table, places in groupby(local.changed_records(), itemgetter(0)):
        fields = map(itemgetter(1), places)
        for field in sorted(fields, key=bucket_of) if table in BUCKETED else fields:
            value = local.records.dump(table, field)
            if value is not None or table not in n_stored or int(field) < n_stored[table]:
                yield Write(table, field, value)
            if value is None and table in directories:
                directory, n_in_directory = directories[table]
                if int(field) < n_in_directory:
                    yield Write(directory, field, None)


def _listing(side: Side, ids_by_index: Mapping[int, str]) -> Iterator[Write]:
    for index, new_id in ids_by_index.items():
        yield Write(f"{side}-ids", b"%d" % index, new_id.encode())
        yield Write(f"{side}-index", new_id.encode(), b"%d" % index)


def _profile(engine: Engine, user_id: str) -> bytes | None:
    try:
        return encode(engine.own_profile(user_id))
    except RequestError:
        return None


async def compact(store: Store, local: LocalState, head: Head, *, lists_new_users: bool = True) -> bool:
    """Brings the records from the compaction in `head` up to this state. Returns False if that was refused.

    The child only serialises, because after a fork a name look-up or a TLS handshake can wait for ever on a lock.
    """
    async with local.whole:
        local.begin_compaction()
        n_users, n_items = (len(local.engine.ids(side)) for side in ("user", "item"))
        n_unlisted = 0 if lists_new_users else head.n_unlisted_users + n_users - head.n_user_ids
        extent = Extent(local.position, dict(local.offsets), n_users, n_items, n_unlisted)
        child = StreamingChild(lambda: in_chunks(store.keys, _writes(local, head, lists_new_users)), niceness=5)
    with child:
        is_committed = await write_and_commit(store, head, child.results(CHUNK_TIMEOUT_S), extent)
    if is_committed:
        local.end_compaction(number(extent.position))
    return is_committed


class Compactor:
    def __init__(self, store: Store, replica: Replica, membership: Membership, backlog: Backlog, room: Room) -> None:
        self._store = store
        self._replica = replica
        self._membership = membership
        self._backlog = backlog
        self._room = room
        self._not_before = self._ended_at = 0.0
        self._tended_at = 0.0
        # The compaction that the other workers have yet to reach, and since when the trim has waited for them.
        self._awaited = ""
        self._awaited_since = 0.0

    async def step(self) -> None:
        await self._replica.rest(0.1)
        seen = self._membership.head
        if not self._membership.is_leader or self._replica.is_reloading or seen is None:
            return
        if time.monotonic() - self._tended_at > TEND_EVERY_S:
            await self._tend()
        if seen.trimmed == seen.last or (seen.trimmed == seen.compacted and not self._is_due()):
            return
        if (head := await self._store.head()) is None:
            return
        if head.trimmed != head.compacted:
            await self._trim(head)
        elif self._is_due() and (self._membership.untrimmed_s > OVERDUE_S or not await self._store.is_being_read()):
            await self._compact(head)

    async def _tend(self) -> None:
        await tend(self._store)
        self._tended_at = time.monotonic()

    def _is_due(self) -> bool:
        now = time.monotonic()
        if self._room.wants_compaction and now >= self._ended_at + _LEAST_REST_S:
            return True
        return now >= self._not_before and is_due(
            self._membership.untrimmed_s,
            now - self._replica.changed_at,
            has_news=self._replica.local.has_uncompacted_news,
            has_backlog=self._backlog.is_large,
        )

    async def _trim(self, head: Head) -> None:
        if self._awaited != head.compacted:
            self._awaited = head.compacted
            self._awaited_since = time.monotonic()
        slowest = min(self._membership.census.applied.values(), default=0)
        is_needed = slowest < number(head.compacted) or await self._store.is_being_read()
        if not is_needed or time.monotonic() - self._awaited_since > FOLLOWERS_S:
            await self._tend()
            await self._store.trim(head.compacted)

    async def _compact(self, head: Head) -> None:
        local = self._replica.local
        if number(head.compacted) < local.compacted_until:
            # Redis has lost a compaction, and this worker no longer knows what was in it.
            return self._replica.request_reload()
        if number(local.position) <= number(head.compacted):
            return
        started = time.monotonic()
        # Most who come with such a backlog are asleep before it ends, and their profiles would only be deleted again.
        is_turning_over = self._backlog.is_large and local.engine.state.sleepers.has_any
        try:
            await compact(self._store, local, head, lists_new_users=not is_turning_over)
        except ChildError as error:
            log.warning("Could not compact the journal, and will try again: %s", error)
        finally:
            ended = self._ended_at = time.monotonic()
            self._not_before = ended + min(max(_LEAST_REST_S, REST_PER_SECOND * (ended - started)), BUSY_AFTER_S)
