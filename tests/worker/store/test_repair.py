"""Damaged data stops a load with its key and field, and `hybridcf repair` sets it aside."""

import asyncio
import json
import math
import re

import msgspec
import pytest
from redis import Redis

from hybridcf.changes import EntityBatch, InteractionBatch, Purged, RatingBatch, SharedWeights, Sleep
from hybridcf.messages.event_names import EventName
from hybridcf.messages.events import Erasure, Merge
from hybridcf.messages.requests import Request
from hybridcf.persistence.records import SLEEPERS
from tests.commands import error_of, output_of
from tests.wire import Wire, eventually, stored_bytes
from worker.background.compaction import compact
from worker.cli.repair import repair
from worker.local import LocalWorker
from worker.replica.loading import load, load_engine
from worker.runtime.pacing import Pacer
from worker.store import DamageError, Store
from worker.store.entries import Entry
from worker.store.keys import N_BUCKETS
from worker.store.repair import KEPT_DAYS
from worker.store.snapshot import Snapshot
from worker.store.tuning_orders import read_schedule
from worker.store.weights import round_history

T = 1_700_000_000


@pytest.fixture
def client(settings):
    with Redis.from_url(settings.redis) as client:
        yield client


@pytest.fixture
def key(settings):
    return lambda name: f"{settings.namespace}:{name}"


@pytest.fixture
def positions(run):
    """Stores ann and bob as records, and then cat, dan and eve as one journal entry each. All rate tea and jam."""

    async def fill(store):
        async def rate(user_id, offset):
            batch = RatingBatch.of((user_id, item_id, 5, T) for item_id in ("tea", "jam"))
            return await store.append_events(Entry([batch], {"p": offset}), await store.offsets())

        await rate("ann", 1)
        compacted = await rate("bob", 2)
        await compact(store, await load(store, Pacer()), await store.head())
        await store.trim(compacted)
        return [await rate(user_id, offset) for offset, user_id in enumerate(["cat", "dan", "eve"], start=3)]

    return run(fill)


def rewrite_journal(client, key, change):
    entries = client.xrange(key)
    client.delete(key)
    for position, fields in change(entries):
        client.xadd(key, fields, position)


@pytest.mark.usefixtures("positions")
@pytest.mark.parametrize(
    ("table", "field", "missing", "n_ratings"),
    [
        ("users", "0", "of the user 'ann' are missing", 8),
        ("users", "77", "of the user that it held", 10),
        ("items", "1", "item 'jam' keeps its events", 10),
        ("meta", "state", "outdated events", 10),
        ("user-erasures", "ab", "no longer blocked", 10),
        ("weights", "adaptive", "come back from their topic", 10),
    ],
)
def test_a_damaged_field_is_named_and_set_aside(settings, client, key, capsys, table, field, missing, n_ratings):
    client.hset(key(table), field, b"\x85cut")
    with pytest.raises(DamageError, match=f"key {key(table)}, field {field}: .*hybridcf repair"):
        load_engine(settings)
    repair(settings)
    assert missing in capsys.readouterr().out
    engine = load_engine(settings)
    assert engine.status().n_ratings == n_ratings
    assert list(engine.ids("user")) == ["ann", "bob", "cat", "dan", "eve"], "every index stays"
    (side_key,) = client.keys(key("damaged:*"))
    assert client.hgetall(side_key) == {f"{key(table)} {field}".encode(): b"\x85cut"}
    assert 0 < client.ttl(side_key) <= KEPT_DAYS * 24 * 3600
    assert client.hgetall(key("offsets")) == {b"p": b"5"}


@pytest.mark.parametrize(("damaged", "items_left"), [("cookie", ["jam", "oil"]), ("ann", ["tea", "oil"])])
def test_a_damaged_record_costs_only_the_interactions_sent_under_its_id(
    settings, client, key, run, damaged, items_left
):
    def viewed(user_id, item_id, moment):
        return InteractionBatch.of([(user_id, item_id, EventName("view", "view"), moment, math.nan, 0, 0)])

    async def fill(store):
        merge = EntityBatch("user", [Merge("ann", T, "cookie")])
        compacted = await store.append(Entry([viewed("cookie", "tea", T), viewed("ann", "jam", T), merge]))
        await compact(store, await load(store, Pacer()), await store.head())
        await store.trim(compacted)
        await store.append(Entry([viewed("ann", "oil", T + 1)]))

    run(fill)
    client.hset(key("users"), client.hget(key("user-index"), damaged), b"\x85cut")
    repair(settings)
    kept = load_engine(settings).answer(Request(kind="user_data", user_id="ann"), T).user_data
    assert [each.item_id for each in kept.interactions] == items_left


@pytest.mark.parametrize("damage", ["changed", "cut with no checksum", "gone"])
def test_the_journal_ends_before_a_damaged_entry_and_the_offsets_go_back(settings, client, key, positions, damage):
    def damaged(entries):
        first, (position, fields), last = entries
        if damage == "gone":
            return [first, last]
        if damage == "changed":
            fields[b"body"] = fields[b"body"].replace(b"dan", b"don")
        else:
            fields = {b"after": fields[b"after"], b"body": fields[b"body"][:-9]}
        return [first, (position, fields), last]

    rewrite_journal(client, key("journal"), damaged)
    with pytest.raises(DamageError, match=f"key {key('journal')}, field {'' if damage == 'gone' else positions[1]}"):
        load_engine(settings)
    repair(settings)
    assert list(load_engine(settings).ids("user")) == ["ann", "bob", "cat"]
    assert client.hgetall(key("offsets")) == {b"p": b"3"}
    assert {b"crc32" in fields for _, fields in client.xrange(key("journal"))} == {True}
    (set_aside,) = client.hvals(*client.keys(key("damaged:*")))
    assert positions[-1] in msgspec.msgpack.decode(set_aside)


@pytest.mark.usefixtures("positions")
def test_damaged_offsets_and_orders_are_named_and_mended_and_a_history_is_read_around(run, settings, client, key):
    client.hset(key("offsets"), "p", "five")
    client.hset(key("tuning"), "ordered", "many")
    client.lpush(key("rounds"), "{cut")
    for read, place in ((Store.offsets, "offsets, field p"), (read_schedule, "tuning, field ordered")):
        with pytest.raises(DamageError, match=place):
            run(read)
    repair(settings)
    assert (run(Store.offsets), run(read_schedule).ordered, run(round_history)) == ({"p": 5}, 0, [])


@pytest.mark.usefixtures("positions")
@pytest.mark.parametrize(
    ("field", "value"),
    [("format", "two"), ("last", "x"), ("erasure_key", "ab"), ("compacted_offsets", '{"p": '), ("compacted", None)],
)
def test_a_damaged_head_is_named_and_left_as_it_is(settings, client, key, field, value):
    client.hdel(key("head"), field)
    if value is not None:
        client.hset(key("head"), field, value)
    for use in (load_engine, repair):
        with pytest.raises(DamageError, match=f"key {key('head')}, field {field}: .*cannot be set aside"):
            use(settings)


def test_nothing_changes_without_damage_or_in_a_dry_run(settings, client, key, positions, capsys):
    before = stored_bytes(client, settings.namespace)
    repair(settings)
    assert capsys.readouterr().out == "Nothing is damaged.\n"
    assert stored_bytes(client, settings.namespace) == before
    client.hset(key("users"), "0", "cut")
    before = stored_bytes(client, settings.namespace)
    repair(settings, dry_run=True)
    assert "'ann'" in capsys.readouterr().out
    assert stored_bytes(client, settings.namespace) == before


def test_a_repair_fences_a_worker_that_was_only_frozen(settings, client, key, positions):
    async def test():
        async with Store(settings) as store:
            frozen, head = await load(store, Pacer()), await store.head()
            client.hset(key("users"), "0", "cut")
            await asyncio.to_thread(repair, settings)
            assert not await compact(store, frozen, head)
            assert not await store.append(Entry([SharedWeights("adaptive", 1, {})]), basis=frozen.position)

    asyncio.run(test())


def test_a_worker_stops_on_a_cut_record_and_starts_after_the_repair(settings, client, key, tmp_path):
    with LocalWorker(tmp_path, settings) as worker, Wire(settings) as wire:
        for user_id in ("ann", "bob"):
            wire.rate(user_id, "tea", 5, T)
        eventually(lambda: client.hlen(key("profiles")) == 2)
        assert "Stop them all" in error_of("repair", settings=settings)
        worker.stop()
        index = client.hget(key("user-index"), "ann").decode()
        client.hset(key("users"), index, client.hget(key("users"), index)[:-3])
        assert f"key {key('users')}, field {index}: it is cut short" in error_of("worker", settings=settings)
        assert "The workers can start" in output_of("repair", settings=settings)
        worker.start()
        assert wire.settle()["n_ratings"] == 1
        wire.rate("ann", "tea", 4, T + 1)
        eventually(lambda: json.loads(client.hget(key("profiles"), "ann") or "{}").get("mean_rating") == 4)


def test_a_key_of_another_type_stops_a_running_worker_with_one_line(settings, client, key, tmp_path):
    with LocalWorker(tmp_path, settings) as worker:
        client.set(key("offsets"), "another program's value")
        eventually(lambda: not worker.running)
    assert re.search("^Error: Cannot use Redis at .*WRONGTYPE", worker.log_since_start(), re.MULTILINE)
    assert "Traceback" not in worker.log_since_start()


async def stored_sleepers(store):
    snapshot = Snapshot(store, await store.head())
    return {field: record for k in range(N_BUCKETS) for field, record in (await snapshot.bucket(SLEEPERS, k)).items()}


@pytest.fixture
def where_sleeper(run):
    """ann, her cookie and bob sleep, and tea has been erased since ann rated it. It gives the key of an id's field."""

    async def fill(store):
        ratings = [("ann", "tea", 5, T), ("ann", "jam", 4, T), ("bob", "tea", 2, T + 2), ("cat", "jam", 1, T)]
        views = [(user, "jam", EventName("tried", "view"), T, math.nan, 0, 0) for user in ("cookie", "bob")]
        changes = [
            RatingBatch.of(ratings),
            InteractionBatch.of(views),
            EntityBatch("user", [Merge("ann", T, "cookie")]),
        ]
        changes += [Sleep(["ann"]), EntityBatch("item", [Erasure("tea", T + 1)]), Sleep(["bob"])]
        compacted = await store.append(Entry(changes))
        await compact(store, await load(store, Pacer()), await store.head())
        await store.trim(compacted)
        return lambda user_id: store.keys.holding(SLEEPERS, user_id.encode())

    return run(fill)


@pytest.mark.parametrize(
    "damaged", [{"items": "01"}, {"meta": ["state", "copy"]}, {"items": "1", "meta": ["state", "copy"]}], ids=str
)
@pytest.mark.usefixtures("where_sleeper")
def test_the_sleepers_are_counted_again_and_a_purge_is_due(settings, client, key, run, damaged):
    def counts():
        asleep, awake = run(lambda store: load(store, Pacer())).engine, load_engine(settings)
        assert not any(awake.state.sleepers.totals.values())
        census = asleep.state.sleepers.census
        totals = [msgspec.structs.replace(each.status(), stale_rows=0) for each in (asleep, awake)]
        by_item = [each.state.timeline.item_counts[:2].tolist() for each in (asleep, awake)]
        return (totals, by_item, census.n_ids), census.n_purges_due > census.n_purges_done

    run(lambda store: store.append(Entry([Purged(7)])))
    before, _ = counts()
    for table, fields in damaged.items():
        client.hset(key(table), mapping=dict.fromkeys(fields, b"\x85cut"))
    repair(settings)
    assert counts() == (before, True)


@pytest.mark.usefixtures("where_sleeper")
def test_a_census_that_has_vanished_is_found_missing(settings, client, key, run, capsys):
    client.delete(key("meta"))
    repair(settings)
    assert "counted again" in capsys.readouterr().out
    assert run(lambda store: load(store, Pacer())).engine.status().n_asleep == 2


@pytest.mark.parametrize(
    ("user_id", "value", "left"),
    [
        ("cookie", b"cut", [b"ann", b"bob", b"cookie"]),
        ("cookie", None, [b"ann", b"bob", b"cookie"]),
        ("ann", b"cut", [b"bob"]),
    ],
)
def test_pointers_are_as_the_whole_records_have_them(settings, client, run, where_sleeper, user_id, value, left):
    before = run(stored_sleepers)
    client.hdel(where_sleeper(user_id), user_id)
    if value:
        client.hset(where_sleeper(user_id), user_id, value)
    repair(settings)
    assert run(stored_sleepers) == {field: before[field] for field in left}
