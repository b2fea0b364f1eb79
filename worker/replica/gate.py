"""The way into the journal for changes that need their users awake, and for those that take users out of memory.

An entry starts with the records of the sleepers whom it names. They were looked up in one worker's state, and stay
right until somebody leaves memory. So each entry that can make somebody leave gives a field in Redis a new token,
and an entry is only taken while the token is the one that its worker's state had caught up with.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Collection, Sequence
from functools import partial

from hybridcf.changes import Change, EntityBatch, EventBatch, Forget, Sleep, Wake
from hybridcf.messages.events import Registration, RestoredMark
from hybridcf.sleep import selecting
from hybridcf.state.erasures import NEVER
from worker.replica.follower import Replica
from worker.replica.sleepers import Selection, SleeperReader
from worker.store import Store, number
from worker.store.entries import Entry
from worker.store.head import new_token
from worker.store.journal import Swap

DEPARTURES = "departures"  # the field of the hash `offsets`
_CATCH_UP_S = 10.0


class Gate:
    def __init__(self, store: Store, replica: Replica, sleepers: SleeperReader) -> None:
        self._store = store
        self._replica = replica
        self._sleepers = sleepers
        self._token = ""  # There is none until somebody has slept.
        self._token_position = ""  # no earlier than the entry that set the token
        self._turn = asyncio.Lock()
        # When a scan last took a step. That is progress for all who wait for their turn.
        self.scanned_at = -math.inf

    async def append(
        self,
        entry: Entry,
        *,
        read_from: dict[str, int] | None = None,
        needs_format: int = 2,
        to_wake: Collection[str] = (),
    ) -> str | None:
        """As `Store.append_events`. It also wakes the users whom the entry's events name."""
        async with self._turn, contextlib.AsyncExitStack() as scans:
            marked: Selection | None = None
            while await self._has_caught_up():
                local = self._replica.local
                state, has_sleepers = local.engine.state, local.engine.state.sleepers.census is not None
                changes, is_departure = entry.changes, any(isinstance(each, Sleep) for each in entry.changes)
                if has_sleepers:
                    # An imported mark does not say whom it erases, so every sleeper's id is tried against it.
                    if marked is None and (marks := _user_marks(changes)):
                        scan = self._sleepers.selection(partial(selecting.marked, marks), self._note_scan_step)
                        marked = await scans.enter_async_context(scan)
                    named = {*to_wake, *_users_named(changes), *(marked.records if marked else ())}
                    records = sorted(set((await self._sleepers.records(named)).values()))
                    changes = [Wake(records), *changes] if records else changes
                    is_departure |= any(map(_can_remove_users, changes))
                    is_departure |= state.forgotten_before > NEVER and bool(selecting.outdated(state, records))
                if local is not self._replica.local:
                    return None
                token = str(new_token()) if is_departure else self._token
                position = await self._store.append_events(
                    Entry(changes, entry.offsets),
                    basis=local.position if token or has_sleepers else "",
                    read_from=read_from or {},
                    fences=[Swap(DEPARTURES, self._token, token)],
                    needs_format=needs_format,
                )
                if position is not None and is_departure:
                    self._token, self._token_position = token, position
                if position is not None or not await self._has_new_token():
                    return position
        return None

    def _note_scan_step(self) -> None:
        self.scanned_at = time.monotonic()

    async def _has_caught_up(self) -> bool:
        if not self._token:
            return True
        await self._replica.reach(self._token_position, _CATCH_UP_S)
        if number(self._replica.local.position) >= number(self._token_position):
            return True
        self._token = ""  # Redis may have lost that entry.
        return False

    async def _has_new_token(self) -> bool:
        token = str((await self._store.offsets()).get(DEPARTURES, ""))
        if token == self._token or (head := await self._store.head()) is None:
            return False
        self._token, self._token_position = token, head.last
        return True


def _users_named(changes: Sequence[Change]) -> set[str]:
    return set().union(*(change.users_named() for change in changes if isinstance(change, EventBatch)))


def _user_marks(changes: Sequence[Change]) -> set[bytes]:
    of_users = (
        each for batch in changes if isinstance(batch, EntityBatch) and batch.side == "user" for each in batch.changes
    )
    return {each.mark for each in of_users if isinstance(each, RestoredMark)}


def _can_remove_users(change: Change) -> bool:
    """A merge can, if it is into a user who has been erased."""
    if isinstance(change, EntityBatch):
        return change.side == "user" and not all(isinstance(each, Registration) for each in change.changes)
    return isinstance(change, Forget)
