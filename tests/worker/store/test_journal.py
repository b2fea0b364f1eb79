"""The fenced writes, on a real Redis."""

import asyncio
import dataclasses

import pytest

from hybridcf.changes import PersonalWeights
from worker.store import Store, StoreError, number
from worker.store.entries import Entry
from worker.store.head import NEWEST_FORMAT
from worker.store.weights import StoredWeights, replace_weights, weight_history, weights_of


def test_offsets_move_with_their_entry_and_a_retry_is_refused(run):
    async def test(store):
        start = (await store.head()).last
        first = await store.append_events(Entry([], {"p": 10}), read_from={})
        assert await store.append_events(Entry([], {"p": 10}), read_from={}) is None
        second = await store.append_events(Entry([], {"p": 15}), read_from={"p": 10})
        assert await store.offsets() == {"p": 15}
        assert [(each.after, each.position) for each in await store.read(start)] == [(start, first), (first, second)]

    run(test)


def test_a_batch_with_one_outdated_partition_writes_nothing(run):
    async def test(store):
        await store.append_events(Entry([], {"p": 10, "q": 20}), read_from={})
        assert await store.append_events(Entry([], {"p": 11, "q": 21}), read_from={"p": 10, "q": 19}) is None
        assert await store.offsets() == {"p": 10, "q": 20}
        assert number((await store.head()).last) == 1

    run(test)


def test_work_derived_from_another_history_is_refused(run):
    async def test(store):
        first = await store.append(Entry([]))
        await store.append(Entry([]))
        assert await store.append(Entry([]), basis="1-12345") is None
        assert number(await store.append(Entry([]), basis=first)) == 3

    run(test)


def test_a_trimmed_entry_leaves_no_bytes_behind_and_later_ones_stay(run):
    async def test(store):
        await store.redis.config_set("rdbcompression", "no")
        compacted = await store.append(Entry([PersonalWeights({"gone-soon": None})]))
        kept = await store.append(Entry([PersonalWeights({"stays": None})]))
        await store.trim(compacted)
        assert b"gone-soon" in await store.redis.dump(store.keys.journal), "it is not compacted yet"
        await store.redis.hset(store.keys.head, "compacted", compacted)
        await store.trim(compacted)
        assert b"gone-soon" not in await store.redis.dump(store.keys.journal)
        assert [(each.after, each.position) for each in await store.read(compacted)] == [(compacted, kept)]

    run(test)


def test_one_worker_holds_the_lease_until_it_leaves(run):
    async def test(store):
        await store.census("a", 3, bid=True)
        assert await store.census("b", 4, bid=True) == ("a", {"a": 3, "b": 4}, NEWEST_FORMAT)
        await store.leave("a")
        assert (await store.census("b", 4)).leader == ""
        assert await store.census("b", 5, bid=True) == ("b", {"b": 5}, NEWEST_FORMAT)

    run(test)


def test_of_two_tuners_only_one_promotes_and_a_pin_stops_both(run):
    async def test(store):
        default = StoredWeights("adaptive")
        rivals = [default.followed_by({"gene": value}, "tuned") for value in (1.0, 2.0)]
        positions = await asyncio.gather(*(replace_weights(store, default, new) for new in rivals))
        assert positions.count(None) == 1
        live = await weights_of(store, "adaptive")
        assert [live] == await weight_history(store) == [rivals[1 - positions.index(None)]]
        assert await replace_weights(store, live, StoredWeights("adaptive", 1, live.weights, pinned=True))
        assert await replace_weights(store, live, live.followed_by({"gene": 3.0}, "tuned")) is None

    run(test)


def test_the_scale_is_stored_and_another_is_refused(run, settings):
    assert run(Store.head).rating_range == (0, 5)
    with pytest.raises(StoreError, match="scale of 0 to 5, not 0 to 10"):
        run(Store.head, dataclasses.replace(settings, rating_max=10))
