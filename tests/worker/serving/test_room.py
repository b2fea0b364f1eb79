"""How a worker makes room, on real Redis."""

import asyncio
import contextlib

from hybridcf.changes import EntityBatch, RatingBatch, Sleep
from hybridcf.messages.events import Erasure
from worker.background.compaction import compact
from worker.replica import room as rooms
from worker.replica.follower import Replica
from worker.replica.loading import load
from worker.runtime.pacing import Pacer
from worker.store import Store, number
from worker.store.entries import Entry


class NoWeights:
    async def reconcile(self):
        pass


@contextlib.asynccontextmanager
async def with_room(settings):
    async with Store(settings) as store:
        await store.open()
        pacer = Pacer()
        replica = Replica(store, NoWeights(), pacer, await load(store, pacer), lambda *_: None)
        yield store, replica, rooms.Room(store, replica, pacer)


def test_a_quiet_worker_with_mostly_empty_slots_loads_a_copy_without_them(settings, monkeypatch):
    monkeypatch.setattr(rooms, "_QUIET_S", 0)
    monkeypatch.setattr(rooms, "_SPARE_SLOTS", 50)
    visitors = [f"visitor{k}" for k in range(100)]

    async def run():
        async with with_room(settings) as (store, replica, room):

            async def reloads_after(change):
                await store.append(Entry([change]))
                await replica.step()
                assert await compact(store, replica.local, await store.head())
                room.look_again()
                assert await room.make()
                return replica.is_reloading

            assert not await reloads_after(RatingBatch.of((user, "tea", 4, 1000) for user in [*visitors, "ann"]))
            assert await reloads_after(EntityBatch("user", [Erasure(user, 2000) for user in visitors]))
            await replica.reload_if_needed()
            assert not await reloads_after(RatingBatch.of([("bob", "tea", 4, 3000)]))
            return replica.engine

    engine = asyncio.run(run())
    assert engine.state.users.ids == ["ann", "bob"]
    assert engine.ids("user")[99:] == [None, "ann", "bob"]


def test_a_long_wait_for_a_compaction_is_reported_until_one_comes(settings, monkeypatch, caplog):
    for name in ("_STUCK_AFTER_S", "_LEAST_UNSTORED_BYTES", "WAIT_SHARE"):
        monkeypatch.setattr(rooms, name, 0)

    async def run():
        async with with_room(settings) as (store, replica, room):
            await store.append(Entry([RatingBatch.of([("ann", "tea", 4, 1000)]), Sleep(["ann"])]))
            await replica.step()
            assert (await room.make(), room.is_stuck) == (False, True)
            assert await compact(store, replica.local, await store.head())
            replica.local.note_compacted(number((await store.head()).compacted))
            assert (await room.make(), room.is_stuck) == (True, False)

    asyncio.run(run())
    assert "no compaction stores" in caplog.text
