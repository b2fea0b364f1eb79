"""Compactions that are cut short, raced or partly lost, on a real Redis and a real cluster, against a plain model."""

import asyncio
import random
import time

import pytest
from redis import Redis

from tests.failover import move_slot, shard_of
from worker.store import DamageError, Store, compaction, is_outage, number, scripts
from worker.store.compaction import Extent, Write, in_chunks, tend, write_and_commit
from worker.store.entries import Entry
from worker.store.errors import ShardsApartError, SnapshotGoneError
from worker.store.keys import N_BUCKETS
from worker.store.snapshot import Snapshot, fetch

FIELDS = [b"%d" % n for n in range(300)]

only_on_a_cluster = pytest.mark.parametrize("settings", ["cluster"], indirect=True)


class KilledError(Exception):
    pass


@pytest.fixture(params=["single", "cluster"])
def settings(request, new_settings):
    return request.getfixturevalue("on_cluster") if request.param == "cluster" else new_settings()


def some_changes(dice, n=40):
    """Some values are large, so that a single Redis takes several steps too."""
    return {field: dice.choice([None, dice.randbytes(8), dice.randbytes(9000)]) for field in dice.sample(FIELDS, n)}


def changed(records, changes):
    return {field: value for field, value in (records | changes).items() if value}


async def compact(store, changes, table="users"):
    """Moves the offset of the partition `p` on by one, and compacts with these changes."""

    async def chunks():
        for chunk in in_chunks(store.keys, (Write(table, *change) for change in changes.items())):
            yield chunk

    offsets = await store.offsets()
    position = await store.append_events(Entry([], {"p": offsets.get("p", 0) + 1}), offsets)
    extent = Extent(position, await store.offsets(), 0, 0)
    return position is not None and await write_and_commit(store, await store.head(), chunks(), extent)


async def stored(store):
    return await Snapshot(store, await store.head()).table("users")


def before_each_script(store, act):
    async def run(script, *arguments):
        await act(script)
        return await Store.run(store, script, *arguments)

    store.run = run


def dying_at(step):
    n_steps = 0

    async def act(_):
        nonlocal n_steps
        n_steps += 1
        if n_steps >= step:
            raise KilledError

    return act


async def copy_of_shard(store, cluster, key):
    """Returns a function that puts the namespace's keys on the shard of `key` back to what they are now."""
    client = Redis(port=shard_of(cluster, key)[0].port, host="127.0.0.1", protocol=2)
    pattern = f"{store.settings.namespace}:*"
    with client:
        dumps = {name: client.dump(name) for name in client.keys(pattern)}

    def go_back():
        with client:
            for name in client.keys(pattern):
                client.delete(name)
            for name, dump in dumps.items():
                client.restore(name, 0, dump)

    return go_back


def key_apart_from_head(store, cluster):
    beside_head = shard_of(cluster, store.keys.head)
    return next(key for key in store.keys.part_prefixes if shard_of(cluster, key) != beside_head)


def test_a_compaction_that_is_killed_at_any_step_leaves_the_records_as_they_were(run, settings):
    async def test(store):
        dice, records = random.Random(0), {}
        # Each attempt must also undo what those before it have left, and is sometimes killed in that.
        for step in [*range(2, 14), *dice.sample(range(14, 250), 6), 1000, 5, 4, 1000]:
            changes = some_changes(dice)
            async with Store(settings) as writer:
                before_each_script(writer, dying_at(step))
                try:
                    assert await compact(writer, changes)
                    records = changed(records, changes)
                except KilledError:
                    n_kills.append(step)
            assert await stored(store) == records
            assert (await fetch(store, "users", FIELDS))[0] == records
        assert records

    n_kills = []
    run(test)
    assert len(n_kills) > 5


def test_two_leaders_and_a_reader_only_ever_see_whole_compactions(run, settings):
    async def lead(seed):
        dice = random.Random(seed)

        async def dawdle(_):
            if dice.random() < 0.1:
                await asyncio.sleep(dice.random() / 100)

        async with Store(settings) as writer:
            before_each_script(writer, dawdle)
            while outcomes.count(True) < 3 or outcomes.count(False) < 3:
                started = time.monotonic()
                # Every field gets one value, so any mixture shows.
                outcomes.append(await compact(writer, dict.fromkeys(FIELDS, dice.randbytes(700))))
                await tend(writer)
                await asyncio.sleep(4 * dice.random() * (time.monotonic() - started) * (not outcomes[-1]))

    async def test(store):
        assert await compact(store, dict.fromkeys(FIELDS, b"first"))
        async with store.reading():
            leaders = asyncio.gather(lead(1), lead(2))
            while not leaders.done():
                for records in (await stored(store), (await fetch(store, "users", FIELDS))[0]):
                    assert (len(records), len(set(records.values()))) == (len(FIELDS), 1)
            await leaders

    outcomes = []
    run(test)


def test_a_snapshot_lasts_while_it_is_read_and_former_values_then_leave(run, monkeypatch):
    async def test(store):
        async def buckets(snapshot):
            return [field for bucket in range(N_BUCKETS) for field in await snapshot.bucket("sleepers", bucket)]

        await compact(store, {b"ann": b"1", b"b b": b"2"}, "sleepers")
        snapshot = Snapshot(store, await store.head())
        async with store.reading():
            async with store.reading():
                pass  # Another reader comes and goes.
            await compact(store, {b"ann": b"3", b"b b": None, b"cat": b"4"}, "sleepers")
            await tend(store)
            assert await snapshot.get("sleepers", [b"ann", b"b b", b"cat"]) == {b"ann": b"1", b"b b": b"2"}
            assert sorted(await buckets(snapshot)) == [b"ann", b"b b"]
        await tend(store)
        with pytest.raises(SnapshotGoneError):
            await snapshot.get("sleepers", [b"ann"])
        assert (await fetch(store, "sleepers", [b"ann", b"b b", b"cat"]))[0] == {b"ann": b"3", b"cat": b"4"}
        assert [key async for key in store.redis.scan_iter(f"{store.settings.namespace}:*former:*", 1000)] == []

    monkeypatch.setattr(compaction, "REWIND_S", 0)
    run(test)


@pytest.mark.parametrize("n_kept", [0, 2])
@pytest.mark.parametrize("shard", ["of the head", "another"])
@only_on_a_cluster
def test_when_one_shard_goes_back_all_do_and_so_do_the_offsets(run, settings, cluster, shard, n_kept):
    async def test(store):
        dice, records = random.Random(1), {}
        for _ in range(n_kept):
            records = changed(records, changes := some_changes(dice))
            await compact(store, changes)
        key = store.keys.head if shard == "of the head" else key_apart_from_head(store, cluster)
        go_back = await copy_of_shard(store, cluster, key)
        for _ in range(2):
            await compact(store, some_changes(dice))
            await store.trim((await store.head()).compacted)
            await tend(store)
        lost = (await store.head()).last
        go_back()
        for step in (2, 3, 40):
            async with Store(settings) as killed:
                before_each_script(killed, dying_at(step))
                await asyncio.gather(tend(killed), return_exceptions=True)
        await tend(store)
        assert await stored(store) == records
        assert (await store.offsets()).get("p", 0) == number((await store.head()).last) == n_kept
        assert await store.append(Entry([]), basis=lost) is None
        changes = some_changes(dice)
        assert await compact(store, changes)
        assert await stored(store) == changed(records, changes)

    run(test)


@only_on_a_cluster
def test_a_shard_that_loses_part_of_a_compaction_before_its_commit_stops_it(run, settings, cluster):
    async def test(store):
        async def lose_the_writes(script):
            if script == scripts.DISCARD and not losses:
                losses.append(go_back())

        await compact(store, before := dict.fromkeys(FIELDS, b"before"))
        go_back, losses = await copy_of_shard(store, cluster, key_apart_from_head(store, cluster)), []
        before_each_script(store, lose_the_writes)
        assert not await compact(store, dict.fromkeys(FIELDS, b"after"))
        assert await stored(store) == before

    run(test)


@only_on_a_cluster
def test_a_shard_that_has_lost_too_much_is_waited_for_and_nothing_is_changed(run, settings, cluster, monkeypatch):
    async def test(store):
        key = key_apart_from_head(store, cluster)
        empty = await copy_of_shard(store, cluster, key)
        await compact(store, records := dict.fromkeys(FIELDS, b"kept"))
        await tend(store)
        bring_back = await copy_of_shard(store, cluster, key)
        empty()
        with pytest.raises(ShardsApartError) as raised:
            await tend(store)
        assert is_outage(raised.value)
        with pytest.raises(SnapshotGoneError):
            await fetch(store, "users", FIELDS)
        assert not await compact(store, {b"0": b"new"})
        bring_back()
        assert await stored(store) == records

    monkeypatch.setattr(compaction, "REWIND_S", 0)
    run(test)


@only_on_a_cluster
def test_a_hash_that_moves_to_another_shard_while_it_is_scanned_is_read_whole(run, settings, cluster):
    async def test(store):
        async def move_before_the_second_page(script):
            pages.append(script)
            if len(pages) == 2:
                source = shard_of(cluster, key)[0]
                move_slot(cluster, key, next(node for node in cluster.nodes[:2] if node is not source))

        key, pages = store.keys.holding("sleepers", b"0"), []
        bucket = int(key.rpartition(":")[2])
        records = {b"%d" % n: b"value" for n in range(5000)}
        await store.redis.hset(key, mapping=records)
        await compact(store, {})
        before_each_script(store, move_before_the_second_page)
        assert await Snapshot(store, await store.head()).bucket("sleepers", bucket) == records

    run(test)


@only_on_a_cluster
def test_a_key_is_followed_to_a_new_shard_that_owns_no_slot_yet(run, settings, cluster):
    async def test(store):
        head, source, newcomer = await store.head(), shard_of(cluster, store.keys.head)[0], cluster.add_node()
        cluster.wait_until_whole()
        loop, found = asyncio.get_running_loop(), []

        def read_head():
            found.append(asyncio.run_coroutine_threadsafe(store.head(), loop).result())

        await asyncio.to_thread(move_slot, cluster, store.keys.head, newcomer, read_head)
        move_slot(cluster, store.keys.head, source)
        assert found == [head]

    run(test)


@pytest.mark.parametrize("settings", ["single"], indirect=True)
def test_a_single_redis_that_lacks_its_generations_is_damaged_and_is_not_rewound(run):
    async def test(store):
        await compact(store, {b"0": b"kept"})
        await store.redis.delete(store.keys.named("generations"))
        with pytest.raises(DamageError, match=r"generations.*Restore Redis"):
            await tend(store)
        assert await store.table("users") == {b"0": b"kept"}

    run(test)
