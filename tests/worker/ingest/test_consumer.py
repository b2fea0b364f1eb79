"""Ingest alone, step by step, on real Kafka and Redis."""

import asyncio
import contextlib
import time

from hybridcf.messages.requests import Request
from tests.wire import PATIENCE_S, Wire
from worker.ingest import corrections_topic
from worker.ingest.consumer import Ingest, report_gaps
from worker.ingest.dead_letters import DeadLetters
from worker.kafka.cluster import Cluster
from worker.replica.follower import Replica, open_local_state
from worker.replica.loading import load_engine
from worker.replica.room import Room
from worker.runtime.pacing import Pacer
from worker.store import Store
from worker.tuning.weights_topic import WeightsTopic


@contextlib.asynccontextmanager
async def ingesting(settings):
    """Gives the store, and a function that runs ingest until so many records are stored, and names their topics."""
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
            yield store, run_until
        finally:
            await ingest.close()


def test_interactions_and_merges_wait_in_kafka_until_the_namespace_has_their_format(settings):
    async def run():
        async with ingesting(settings) as (store, run_until):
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


def test_batches_are_spaced_under_a_clock_that_stays_fast(settings, monkeypatch):
    monkeypatch.setattr(corrections_topic, "MOST_MESSAGES", 3)
    monkeypatch.setattr(corrections_topic, "IN_SECONDS", 3000)
    waits = []

    async def wait(seconds):
        waits.append(seconds)

    monkeypatch.setattr(corrections_topic, "sleep", wait)

    async def run():
        async with ingesting(settings) as (_, run_until):
            with Wire(settings) as wire:
                for n in range(1, 4):
                    assert not waits
                    wire.publish("users", {"user_id": n, "attributes": {}}, timestamp=int(1000 * (time.time() + 600)))
                    wire.flush()
                    await run_until(n)

    asyncio.run(run())
    assert waits == [1000]


def test_lost_events_are_reported_for_every_partition_in_one_line(caplog):
    bounds = {("r", 0): (5, 9), ("r", 1): (7, 9), ("r", 2): (0, 9), ("u", 0): (0, 1), ("u", 1): (0, 2)}
    report_gaps({("r", 0): 0, ("r", 1): 3, ("r", 2): 4, ("u", 0): 6, ("u", 1): 8}, bounds)
    lost, cut_short = caplog.messages
    assert lost.startswith("EVENTS ARE LOST")
    assert "r [0] from offset 0 to 4, r [1] from offset 3 to 6." in lost
    assert "u [0] ends at offset 1, not 6; u [1] ends at offset 2, not 8." in cut_short
