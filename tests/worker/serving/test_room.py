"""How a worker makes room, on real Redis."""

import asyncio
import contextlib
import dataclasses
import time

import pytest

from hybridcf.changes import EntityBatch, RatingBatch, Sleep
from hybridcf.messages.events import Erasure
from hybridcf.messages.rounds import Round
from worker.background.compaction import compact
from worker.replica import room as rooms
from worker.replica.follower import Replica
from worker.replica.loading import load
from worker.runtime.budget import MB
from worker.runtime.fork import ChildError, StreamingChild
from worker.runtime.pacing import Pacer
from worker.store import Store, number
from worker.store.entries import Entry
from worker.tuning.agent import Tuner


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


def test_memory_is_kept_free_for_tuning_only_while_its_timer_is_on(settings):
    async def needed_with(interval_s):
        async with with_room(dataclasses.replace(settings, tune_interval_s=interval_s)) as (store, replica, room):
            await store.append(Entry([RatingBatch.of((f"u{k % 50}", f"i{k // 50}", 4, 1000) for k in range(1000))]))
            await replica.step()
            return room.needed_bytes()

    assert asyncio.run(needed_with(300)) - asyncio.run(needed_with(0)) == pytest.approx(3.5 * MB, rel=0.01)


def test_a_tuning_round_ends_when_the_workers_memory_runs_out(settings):
    kept = Round("adaptive", "kept", "nothing won")

    async def outcome_with(memory_mb, seconds):
        async with with_room(dataclasses.replace(settings, memory_mb=memory_mb)) as (store, replica, room):
            child = StreamingChild(lambda: [time.sleep(seconds) or kept], niceness=0)
            return await Tuner(store, replica, None, None, room)._outcome_of(child, timeout_s=600)

    assert asyncio.run(outcome_with(1_000_000, 0.5)) == (kept, [])
    with pytest.raises(ChildError, match=r"the worker's 1 MB ran out\. If that recurs, raise HYBRIDCF_MEMORY_MB"):
        asyncio.run(outcome_with(1, 600))
