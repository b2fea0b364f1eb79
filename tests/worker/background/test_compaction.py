"""When a compaction is due, and what it writes to a real Redis."""

import asyncio
import json
import os

import pytest

from hybridcf.changes import EVENT_TYPES, RatingBatch, Sleep, Wake
from hybridcf.messages.events import Rules
from worker.background.compaction import BUSY_AFTER_S, OVERDUE_S, QUIET_S, compact, is_due
from worker.replica.loading import load
from worker.runtime.pacing import Pacer
from worker.store import Store
from worker.store.compaction import tend
from worker.store.entries import Entry

T = 1_700_000_000


@pytest.mark.parametrize(
    ("untrimmed_s", "quiet_s", "has_news", "has_backlog", "due"),
    [
        (1, QUIET_S + 0.1, True, False, True),
        (1, QUIET_S - 0.1, True, False, False),
        (1, QUIET_S + 0.1, False, False, False),
        (BUSY_AFTER_S - 1, 0, True, False, False),
        (BUSY_AFTER_S + 1, 0, False, False, True),
        (OVERDUE_S - 1, QUIET_S + 0.1, True, True, False),
        (OVERDUE_S + 1, 0, False, True, True),
    ],
)
def test_when_a_compaction_is_due(untrimmed_s, quiet_s, has_news, has_backlog, due):
    assert is_due(untrimmed_s, quiet_s, has_news=has_news, has_backlog=has_backlog) == due


def event(topic, **fields):
    (event_type,) = (each for each in EVENT_TYPES if each.topic == topic)
    return event_type.collect([event_type.read(json.dumps(fields).encode(), False, T, T + 1000, Rules((0, 5)))])


def ratings(user_ids, item_id, time=T):
    return RatingBatch.of((user_id, item_id, 5, time) for user_id in user_ids)


class Namespace:
    def __init__(self, store, local):
        self.store = store
        self.local = local

    async def apply(self, *changes):
        await self.store.append(Entry(list(changes)))
        async for stored in self.store.read_all(self.local.position):
            await self.local.apply(stored, Pacer())

    async def compact(self, *changes, **options):
        await self.apply(*changes)
        return await compact(self.store, self.local, await self.store.head(), **options)


@pytest.fixture
def run(settings):
    def run(test):
        async def main():
            async with Store(settings) as store:
                await store.open()
                await test(Namespace(store, await load(store, Pacer())))
                await tend(store)
                assert await store.redis.keys(store.keys.named("former:*")) == []

        asyncio.run(main())

    return run


def test_many_chunks_arrive_whole_and_the_child_opens_no_connection(run, monkeypatch):
    async def test(namespace):
        user_ids = [f"üser-{n}" for n in range(3000)]
        assert await namespace.compact(ratings(user_ids, "tea"))
        assert set(await namespace.store.table("profiles")) == {user_id.encode() for user_id in user_ids}
        await namespace.store.trim(namespace.local.position)
        assert (await load(namespace.store, Pacer())).engine.status().n_ratings == 3000

    def fork_without_sockets():
        if (pid := real_fork()) == 0:
            monkeypatch.delattr("socket.socket")
        return pid

    real_fork = os.fork
    monkeypatch.setattr(os, "fork", fork_without_sockets)
    run(test)


def test_a_profile_that_equals_the_stored_one_is_not_written(run):
    async def test(namespace):
        async def n_profiles_written():
            written = await store.table(f"former:{(await store.head()).generation}")
            return sum(place.startswith(b"profiles ") for place in written)

        store = namespace.store
        raters = [f"u{n}" for n in range(50)]
        for item_id in ("tea", "coffee"):
            await namespace.apply(event("items", item_id=item_id, attributes={"stock": 7}, timestamp=T))
            await namespace.apply(ratings(raters, item_id))
        await namespace.compact(
            event("items", item_id="jam", attributes={"stock": 1}), ratings([*raters, "ann"], "jam")
        )
        assert await n_profiles_written() == 51
        await namespace.compact(event("items", item_id="jam", attributes={"stock": 0}, timestamp=T + 1))
        assert await n_profiles_written() == 1
        assert json.loads((await store.table("profiles"))[b"ann"])["preferred"] == {"stock": 0}

    run(test)


def test_an_erased_user_leaves_the_directories_and_one_who_is_back_keeps_an_equal_profile(run):
    async def test(namespace):
        await namespace.compact(ratings(["gone", "back", "blank"], "tea"))
        profile = (await namespace.store.table("profiles"))[b"back"]
        erasures = [event("users", user_id=each, deleted=True, timestamp=T + 1) for each in ("gone", "back", "blank")]
        withdrawal = RatingBatch.of([("blank", "tea", float("nan"), T + 2)])
        assert await namespace.compact(*erasures, ratings(["back"], "tea", T + 2), withdrawal)
        assert await namespace.store.table("profiles") == {b"back": profile}
        assert await namespace.store.table("user-index") == {b"back": b"3", b"blank": b"4"}
        assert await namespace.store.table("user-ids") == {b"3": b"back", b"4": b"blank"}

    run(test)


def test_new_users_whose_listing_was_put_off_are_listed_by_any_later_leader(run):
    async def test(namespace):
        store = namespace.store
        await namespace.compact(ratings(["stays", "sleeps", "returns"], "tea"))
        await namespace.compact(Sleep(["sleeps", "returns"]), ratings(["new", "passes"], "tea"), **put_off)
        record = namespace.local.engine.state.unstored.sleeper_records()["returns"]
        await namespace.compact(Sleep(["passes"]), Wake([record]), ratings(["stays"], "jam"), **put_off)
        assert await store.table("user-index") == {b"stays": b"0"}
        assert json.loads((await store.table("profiles"))[b"stays"])["n_ratings"] == 2
        assert set(await store.table("users")) == {b"0", b"3", b"5"}

        assert await Namespace(store, await load(store, Pacer())).compact()
        assert await store.table("user-index") == {b"stays": b"0", b"new": b"3", b"returns": b"5"}
        assert await store.table("user-ids") == {b"0": b"stays", b"3": b"new", b"5": b"returns"}
        assert set(await store.table("profiles")) == {b"stays", b"new", b"returns"}

    put_off = {"lists_new_users": False}
    run(test)


def test_a_compaction_that_another_has_overtaken_changes_nothing_and_is_made_up_for(run):
    async def test(namespace):
        store = namespace.store
        outdated = await store.head()
        await namespace.apply(ratings(["ann"], "tea"))
        assert await compact(store, await load(store, Pacer()), outdated)
        await namespace.apply(ratings(["bob"], "tea"))
        assert not await compact(store, namespace.local, outdated)
        assert set(await store.table("profiles")) == {b"ann"}
        assert await namespace.compact()
        assert set(await store.table("profiles")) == {b"ann", b"bob"}

    run(test)
