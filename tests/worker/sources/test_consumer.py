"""A source's ingest alone, step by step, on real Kafka and Redis. The journal shows an event that is stored twice."""

import asyncio
import contextlib
import time

import pytest
from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import NewTopic
from redis import RedisError

from hybridcf.mappings.mapping import Mapping
from tests.wire import PATIENCE_S, Wire, outcome
from worker.ingest.dead_letters import DeadLetters
from worker.kafka.cluster import Cluster
from worker.kafka.writer import Writer
from worker.monitoring import metrics
from worker.replica.follower import Replica, open_local_state
from worker.replica.room import Room
from worker.runtime.pacing import Pacer
from worker.sources import batch, consumer
from worker.sources.consumer import IngestParts, SourceRunner
from worker.sources.file import Source
from worker.store import Store
from worker.store.head import NEWEST_FORMAT
from worker.tuning.weights_topic import WeightsTopic

EXPRESSION = '{"ratings": ["a", "b"].{"user_id": $$, "item_id": $, "rating": 3}}'


class Bench:
    def __init__(self, wire, store, new_runner):
        self.wire = wire
        self.store = store
        self.new_runner = new_runner

    def create_topic(self):
        outcome(self.wire.admin.create_topics([NewTopic(self.wire.topic("theirs"), 1)]))

    def publish(self, *values):
        for value in values:
            self.wire.publish("theirs", str(value))
        self.wire.flush()

    async def users(self):
        """The user of each rating in the journal."""
        entries = [stored.decode() async for stored in self.store.read_all("0-0")]
        return "".join(user for entry in entries for change in entry.changes for user in change.user_ids)

    async def run_until(self, runner, n_ratings):
        async with asyncio.timeout(PATIENCE_S):
            while len(await self.users()) < n_ratings:
                await runner.step()
        return await self.users()


@pytest.fixture
def run(settings, monkeypatch):
    monkeypatch.setattr(consumer, "LOOK_EVERY_S", 0.05)

    async def run(steps):
        async with contextlib.AsyncExitStack() as cleanup:
            store = await cleanup.enter_async_context(Store(settings))
            wire = cleanup.enter_context(Wire(settings))
            cluster, pacer = Cluster(settings), Pacer()
            await cluster.open(PATIENCE_S)
            weights = WeightsTopic(store)
            replica = Replica(store, weights, pacer, await open_local_state(store, weights, pacer), lambda *_: None)
            replica.reach = lambda position: asyncio.sleep(0)  # Nothing applies the journal here.

            def new_runner(name="theirs"):
                source = Source(name, wire.topic("theirs"), "json", "json", Mapping(EXPRESSION))
                parts = IngestParts(store, cluster, replica, DeadLetters(settings), pacer, Room(store, replica, pacer))
                runner = SourceRunner(source, parts)
                cleanup.push_async_callback(runner.close)
                return runner

            await steps(Bench(wire, store, new_runner))

    return lambda steps: asyncio.run(run(steps))


def failing_once(monkeypatch, owner, method, error, *, after):
    original = getattr(owner, method)

    async def fail(*arguments, **options):
        monkeypatch.setattr(owner, method, original)
        if after:
            await original(*arguments, **options)
        raise error

    monkeypatch.setattr(owner, method, fail)


@pytest.mark.parametrize(("limit", "value"), [("MAX_EVENTS", 2), ("MAX_MAPPING_S", 1e-9)])
def test_a_full_batch_leaves_the_other_records_for_the_next(run, monkeypatch, limit, value):
    monkeypatch.setattr(batch, limit, value)

    async def steps(bench):
        bench.create_topic()
        bench.publish(*range(6))
        runner = bench.new_runner()
        await bench.run_until(runner, 4)
        failing_once(monkeypatch, Writer, "deliver", KafkaException(KafkaError(KafkaError._TIMED_OUT)), after=False)
        bench.publish("{bad", 6, 7)
        with pytest.raises(KafkaException):
            await bench.run_until(runner, 16)
        assert await bench.run_until(runner, 16) == "0011223344556677"
        entries = [stored.decode() async for stored in bench.store.read_all("0-0")]
        assert {len(change.user_ids) for entry in entries for change in entry.changes} == {2}

    run(steps)


def test_whichever_step_fails_each_record_is_stored_once(run, monkeypatch):
    async def steps(bench):
        bench.create_topic()
        runner = bench.new_runner()
        failures = [
            (Store, "append_events", RedisError(), False),
            (Store, "append_events", RedisError(), True),
            (Writer, "deliver", KafkaException(KafkaError(KafkaError._TIMED_OUT)), False),
        ]
        for n, (owner, method, error, after) in enumerate(failures, 1):
            failing_once(monkeypatch, owner, method, error, after=after)
            bench.publish(f"{{bad {n}", n)
            with pytest.raises(type(error)):
                await bench.run_until(runner, 2 * n + 1)
            await bench.run_until(runner, 2 * n)
        # Its successor starts from Redis, whatever Kafka's group has been told.
        await runner.close()
        bench.publish(4)
        assert await bench.run_until(bench.new_runner(), 8) == "11223344"
        assert {letter.value() for letter in bench.wire.dead_letters(3)} == {b"{bad 1", b"{bad 2", b"{bad 3"}

    run(steps)


def test_a_source_waits_for_its_topic_and_for_the_upgrade_and_follows_a_topic_made_again(run, caplog):
    async def steps(bench):
        runner = bench.new_runner()
        await runner.step()
        assert "does not exist" in caplog.text
        format_1 = {"format": 1, "folded": (await bench.store.head()).compacted}
        await bench.store.redis.hset(bench.store.keys.head, mapping=format_1)
        await bench.store.head()
        bench.create_topic()
        bench.publish(1, 2)
        await runner.step()
        assert "not every worker is upgraded" in caplog.text
        assert await bench.store.offsets() == {}

        await bench.store.redis.hset(bench.store.keys.head, "format", NEWEST_FORMAT)
        await bench.store.head()
        assert await bench.run_until(runner, 4) == "1122"

        outcome(bench.wire.admin.delete_topics([bench.wire.topic("theirs")]))
        caplog.clear()
        while "does not exist" not in caplog.text:
            with contextlib.suppress(KafkaException):
                await runner.step()
        bench.create_topic()
        bench.wire.producer = bench.wire.new_producer()
        bench.publish(3)
        assert await bench.run_until(runner, 6) == "112233"

    run(steps)


def test_a_new_name_reads_what_the_topic_still_has_and_leaves_out_aborted_records(run):
    async def steps(bench):
        bench.create_topic()
        bench.publish(1, 2)
        outcome(bench.wire.admin.delete_records([TopicPartition(bench.wire.topic("theirs"), 0, 1)]))
        producer = bench.wire.new_producer(transactional_id=f"aborting-{time.time()}")
        producer.init_transactions(PATIENCE_S)
        producer.begin_transaction()
        bench.wire.publish("theirs", "9", producer=producer)
        producer.flush(PATIENCE_S)
        producer.abort_transaction(PATIENCE_S)
        bench.publish(3)
        n_gaps = metrics.total(metrics.KAFKA_GAPS)
        assert await bench.run_until(bench.new_runner("first"), 4) == "2233"
        assert await bench.run_until(bench.new_runner("second"), 8) == "22332233"
        assert metrics.total(metrics.KAFKA_GAPS) == n_gaps

    run(steps)
