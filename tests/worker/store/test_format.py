"""A namespace that an earlier release stored must open. Never write a `format-N.json` anew: add one for a new format.

Each holds compacted records, and a journal after them.
"""

import base64
import contextlib
import json
import struct
from pathlib import Path

import pytest
from redis import Redis

from hybridcf.messages.requests import check_request
from tests.commands import output_of
from tests.wire import Wire, eventually
from worker.cli.repair import repair
from worker.local import LocalWorker
from worker.replica.loading import load_engine
from worker.store import StoreError
from worker.store.entries import Entry
from worker.store.head import NEWEST_FORMAT

T = 1_700_000_000


@contextlib.contextmanager
def restored(settings, file_name):
    def raw(fields):
        return {name: base64.b64decode(value) for name, value in fields.items()}

    dump = json.loads((Path(__file__).parents[1] / file_name).read_text())
    with Redis.from_url(settings.redis) as client:
        for name, fields in dump["hashes"].items():
            client.hset(f"{settings.namespace}:{name}", mapping=raw(fields))
        for name, value in raw(dump.get("strings", {})).items():
            client.set(f"{settings.namespace}:{name}", value)
        for name, texts in dump["lists"].items():
            client.rpush(f"{settings.namespace}:{name}", *texts)
        for position, fields in dump["journal"].items():
            client.xadd(f"{settings.namespace}:journal", raw(fields), position)
        yield client


@pytest.fixture
def stored(settings):
    with restored(settings, "format-1.json") as client:
        yield client


def test_format_2_opens_whole(settings):
    """Ann with her cookie, and Cat, sleep in the records. In the journal Dan wakes, and Bob falls asleep."""
    with restored(settings, "format-2.json"):
        engine = load_engine(settings)

    def ask(**request):
        return engine.answer(check_request(request), T + 99)

    def events_of(user):
        data = ask(kind="user_data", user_id=user).user_data
        entries = [*data.interactions, *data.impressions]
        ratings = [(each.item_id, each.rating) for each in [*data.ratings, *data.withdrawals]]
        return data.merged, data.attributes, ratings, [(each.item_id, each.event) for each in entries]

    assert {user: events_of(user) for user in ("ann", "bob", "cat", "dan")} == {
        "ann": (["cookie"], {"age": 30}, [("tea", 5), ("jam", None)], [("jam", "view"), ("bun", "wish")]),
        "bob": ([], {}, [("tea", 4)], [("jam", "purchase")]),
        "cat": ([], {}, [], [("tea", "hide"), ("bun", "impression")]),
        "dan": (["phone"], {}, [("tea", 2), ("jam", 5)], [("jam", "cart"), ("jam", "purchase")]),
    }
    status, jam = engine.status(), ask(kind="item", item_id="jam").item
    assert (status.n_users, status.n_items, status.n_interactions, status.embedding_length) == (4, 3, 6, 2)
    assert (jam.attributes, jam.available_until, jam.n_users) == ({"taste": "sweet", "price": 3}, T + 10**9, 3)
    assert engine.state.was_erased("gone", T + 11)
    assert not any(engine.state.sleepers.totals.values())
    figures = engine.experiment_figures()[0].variants["only"]
    assert (figures.users, figures.lists, figures.value) == (1, 1, 7.5)


def test_format_1_opens_and_can_be_built_on(settings, stored, tmp_path):
    engine = load_engine(settings)
    assert engine.rows.n_stale == 0
    assert engine.weights("threshold").version == 2
    assert set(engine.weights("threshold").values.values()) == {0.75}
    assert {engine.state.users.ids[index] for index in engine.state.personal_weights} == {"ann", "bob"}
    assert "threshold: version 2, tuned" in output_of("weights", settings=settings)

    with LocalWorker(tmp_path, settings), Wire(settings) as wire:
        # An erased user, an erased item and a withdrawal each block an old rating.
        for pair in (("gone", "tea"), ("ann", "recalled"), ("ann", "chili"), ("left", "tea")):
            wire.rate(*pair, 5, T)
        wire.rate("dan", "jam", 4, T + 100)
        assert wire.profile("ann") == {
            "attributes": {"age": 30},
            "n_ratings": 2,
            "mean_rating": 4.5,
            "preferred": {"taste": "sweet"},
        }
        status = wire.settle()
        assert (status["n_users"], status["n_ratings"]) == (4, 9)
        assert [(entry["item_id"], entry["title"]) for entry in wire.ask(user_id="ann")["items"]] == [("jam", "Jam")]
        eventually(lambda: int(stored.hget(f"{settings.namespace}:head", "format")) == NEWEST_FORMAT)
        wire.rate("dan", "jam", 4, T + 101)
        wire.settle()
        eventually(lambda: not stored.exists(f"{settings.namespace}:journal"))

    def field(name, key):
        return stored.hget(f"{settings.namespace}:{name}", key)

    assert sorted(stored.hkeys(f"{settings.namespace}:profiles")) == [b"ann", b"bob", b"cat", b"dan"]
    n_neighbours, nearest = struct.unpack_from("<ii", field("item-rows", field("item-index", "tea")), 8)
    assert (n_neighbours, field("item-ids", nearest)) == (3, b"scones")


def test_a_repair_of_format_1_raises_it_and_keeps_all_else(settings, stored):
    before = load_engine(settings).status().n_ratings
    stored.hset(f"{settings.namespace}:user-erasures", "ab", "cut")
    repair(settings)
    assert load_engine(settings).status().n_ratings == before
    assert int(stored.hget(f"{settings.namespace}:head", "format")) == NEWEST_FORMAT


def test_a_new_namespace_starts_at_the_newest_format(run):
    async def test(store):
        assert store.format == NEWEST_FORMAT

    run(test)


def test_the_format_rises_once_and_only_when_every_live_worker_announces_it(run, stored):
    async def test(store):
        last = (await store.head()).last
        assert not await store.raise_format(), "nobody has announced it"
        await store.census("new")
        await store.redis.hset(store.keys.workers, "old", f"0 {2**50}")
        assert (await store.census()).common_format == 1
        assert not await store.raise_format()
        assert await store.append_events(Entry([], {"p": 1}), {}, needs_format=2) is None
        assert (await store.head()).last == last
        assert store.format == 1

        await store.redis.hset(store.keys.workers, "old", "0 1")
        assert await store.raise_format(), "the old worker's heartbeat has expired"
        assert not await store.raise_format()
        (barrier,) = await store.read(last)
        assert (barrier.after, barrier.decode()) == (last, Entry([]))
        assert (await store.head()).last == barrier.position
        assert store.format == 2
        assert await store.append_events(Entry([], {"p": 1}), {}, needs_format=2)

    run(test)


def test_this_release_neither_writes_nor_reads_beyond_a_later_format(run):
    async def test(store):
        last = (await store.head()).last
        await store.redis.hset(store.keys.head, "format", NEWEST_FORMAT + 1)
        await store.redis.xadd(store.keys.journal, {"follows": last, "after": "", "format": NEWEST_FORMAT + 1}, "1-1")
        assert await store.append(Entry([])) is None
        (barrier,) = await store.read(last)
        with pytest.raises(StoreError, match="Upgrade hybridcf"):
            barrier.decode()

    run(test)
