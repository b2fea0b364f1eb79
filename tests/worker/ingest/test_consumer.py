"""Ingest alone, step by step, on real Kafka and Redis."""

import asyncio
import contextlib
import time
import weakref

import pytest
from confluent_kafka.admin import NewTopic

from hybridcf.messages.requests import Request
from tests.wire import PATIENCE_S, Wire, outcome
from worker.ingest import corrections_topic
from worker.ingest.consumer import Ingest, report_gaps
from worker.ingest.dead_letters import DeadLetters
from worker.ingest.times import Correction
from worker.kafka.cluster import Cluster
from worker.replica.follower import Replica, open_local_state
from worker.replica.loading import load_engine
from worker.replica.room import Room
from worker.runtime.pacing import Pacer
from worker.store import Store
from worker.tuning.weights_topic import WeightsTopic


@contextlib.asynccontextmanager
async def ingesting(settings):
    """Gives the store, the replica, and a function that ingests up to so many records and names their topics."""
    async with Store(settings) as store:
        cluster, pacer = Cluster(settings), Pacer()
        await cluster.open(PATIENCE_S)
        topic = WeightsTopic(store)
        replica = Replica(store, topic, pacer, await open_local_state(store, topic, pacer), lambda *_: None)
        replica.reach = lambda position: asyncio.sleep(0)  # Nothing applies the journal here.
        ingest = Ingest(store, cluster, replica, DeadLetters(settings), pacer, Room(store, replica, pacer))

        async def run_until(n_records):
            async with asyncio.timeout(PATIENCE_S):
                while sum((offsets := await store.offsets()).values()) < n_records:
                    await ingest.step()
            return {field.partition(":")[0].partition(".")[2] for field in offsets}

        try:
            yield store, replica, run_until
        finally:
            await ingest.close()


def test_interactions_and_merges_wait_in_kafka_until_the_namespace_has_their_format(settings):
    async def run():
        async with ingesting(settings) as (store, _, run_until):
            await store.redis.hset(store.keys.head, mapping={"format": 1, "folded": (await store.head()).compacted})
            await store.head()
            with Wire(settings) as wire:
                wire.track("cookie", "i", "view")
                for event in ({"attributes": {}}, {"merge": "cookie"}, {"attributes": {"age": 30}}):
                    wire.publish("users", {"user_id": "u"} | event)
                wire.flush()
                assert await run_until(1) == {"users"}
                for n in (2, 3, 4):
                    wire.rate("u", n, 3)
                    wire.flush()
                    assert await run_until(n) == {"users", "ratings"}
            assert sum((await store.offsets()).values()) == 4
            await store.census("a-worker")
            assert await store.raise_format()
            await store.head()
            assert await run_until(7) == {"users", "ratings", "interactions"}

    asyncio.run(run())
    engine = load_engine(settings)
    kept = engine.answer(Request(kind="user_data", user_id="u"), time.time()).user_data
    assert (kept.attributes, kept.merged, kept.n_interactions, kept.n_ratings) == ({"age": 30}, ["cookie"], 1, 3)


def test_a_replaced_engine_is_freed_though_no_event_follows(settings):
    async def run():
        async with ingesting(settings) as (_, replica, run_until):
            with Wire(settings) as wire:
                wire.rate("u", "i", 3)
                wire.flush()
            await run_until(1)
            replaced = weakref.ref(replica.engine)
            replica.request_reload()
            await replica.reload_if_needed()
            waiting = asyncio.create_task(run_until(2))
            while replaced() is not None and not waiting.done():
                await asyncio.sleep(0.05)
            waiting.cancel()
            await asyncio.wait([waiting])
            return replaced() is None

    assert asyncio.run(run())


def test_batches_are_spaced_under_a_clock_that_stays_fast(settings, monkeypatch):
    monkeypatch.setattr(corrections_topic, "MOST_MESSAGES", 3)
    monkeypatch.setattr(corrections_topic, "IN_SECONDS", 3000)
    waits = []

    async def wait(seconds):
        waits.append(seconds)

    monkeypatch.setattr(corrections_topic, "sleep", wait)

    async def run():
        async with ingesting(settings) as (_, _, run_until):
            with Wire(settings) as wire:
                for n in range(1, 4):
                    assert not waits
                    wire.publish("users", {"user_id": n, "attributes": {}}, timestamp=int(1000 * (time.time() + 600)))
                    wire.flush()
                    await run_until(n)

    asyncio.run(run())
    assert waits == [1000]


def test_a_conflict_with_the_entry_that_is_not_yet_applied_is_a_dead_letter_with_its_time(settings):
    names = [f"n{k}" for k in range(300)]
    first = {"item_id": "a", "embedding": [1, 2], "update": dict.fromkeys(names[:200], 1)}
    later = [{"item_id": "b", "embedding": [1, 2, 3]}, {"item_id": "a", "update": dict.fromkeys(names[200:], 1)}]

    async def run(wire):
        async with ingesting(settings) as (_, _, run_until):
            for n_records, events in ((1, [first]), (3, later)):
                for event in events:
                    wire.publish("items", event, timestamp=int(1000 * sent_at))
                wire.flush()
                await run_until(n_records)

    sent_at = int(time.time()) - 60
    with Wire(settings) as wire:
        asyncio.run(run(wire))
        times = [float(dict(letter.headers())["timestamp"]) for letter in wire.dead_letters(2)]
    assert times == pytest.approx([sent_at] * 2, abs=1e-3)


def test_corrections_are_read_once_unless_redis_goes_back(settings, monkeypatch):
    decode, decoded = corrections_topic._DECODER.decode, []
    monkeypatch.setattr(corrections_topic._DECODER, "decode", lambda *sent: decoded.append(sent) or decode(*sent))

    async def run(wire):
        cluster = Cluster(settings)
        await cluster.open(PATIENCE_S)
        topic, fields = corrections_topic.CorrectionsTopic(cluster, None), {("t", 0): "f"}
        for new, start, expected, n_decoded in (([1, 5], 3, [5], 2), ([9], 4, [5, 9], 3), ([], 0, [1, 5, 9], 6)):
            for offset in new:
                wire.publish("clock-corrections", {"f": [[offset, offset, 0, 7]]})
            wire.flush()
            found = await topic.read(fields, {("t", 0): start}, {"f": start})
            assert (found["t", 0], len(decoded)) == ([Correction(k, k, 0, 7) for k in expected], n_decoded)

    with Wire(settings) as wire:
        asyncio.run(run(wire))


def test_a_compacted_users_topic_is_named_and_does_not_stop_the_start(settings, caplog):
    with Wire(settings) as wire:
        outcome(wire.admin.create_topics([NewTopic(wire.topic("users"), 1, config={"cleanup.policy": "compact"})]))
        asyncio.run(Cluster(settings).open(PATIENCE_S))
        assert f"The topic {wire.topic('users')} is compacted" in caplog.text


def test_lost_events_are_reported_for_every_partition_in_one_line(caplog):
    bounds = {("r", 0): (5, 9), ("r", 1): (7, 9), ("r", 2): (0, 9), ("u", 0): (0, 1), ("u", 1): (0, 2)}
    report_gaps({("r", 0): 0, ("r", 1): 3, ("r", 2): 4, ("u", 0): 6, ("u", 1): 8}, bounds)
    lost, cut_short = caplog.messages
    assert lost.startswith("EVENTS ARE LOST")
    assert "r [0] from offset 0 to 4, r [1] from offset 3 to 6." in lost
    assert "u [0] ends at offset 1, not 6; u [1] ends at offset 2, not 8." in cut_short
