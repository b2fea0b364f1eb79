"""Both clients and the question commands, when the broker, the topics or the workers are missing."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from confluent_kafka import Consumer, TopicPartition

from hybridcf.client import AsyncClient, Client, ClientError, KafkaUnavailableError, NoAnswerError
from tests.commands import error_of
from tests.wire import create_topics
from worker.local import LocalKafka, free_port


def test_no_broker(new_client, new_settings):
    client = new_client(new_settings(kafka=f"127.0.0.1:{free_port()}"))
    for call in (client.status, lambda: client.rate("u", "i", 3)):
        with pytest.raises(KafkaUnavailableError, match="hybridcf dev"):
            call()


def test_no_topics_and_then_no_worker(new_client, settings):
    with pytest.raises(ClientError, match="has no topic"):
        new_client(settings).status()
    create_topics(settings.kafka, settings.namespace, ["requests", "recommendations"])
    with pytest.raises(NoAnswerError, match="hybridcf worker"):
        new_client(settings, timeout_s=1.5).status()


def test_in_an_outage_events_wait_and_questions_fail_in_time(tmp_path):
    with LocalKafka(tmp_path) as kafka:
        create_topics(kafka.address, "hybridcf", ["ratings", "requests", "recommendations"])
        patient, hasty = Client(kafka.address, timeout_s=120), Client(kafka.address, timeout_s=3)
        crowded = AsyncClient(kafka.address, timeout_s=3)

        async def crowd(n_tasks):
            outcomes = await asyncio.gather(*(crowded.status() for _ in range(n_tasks)), return_exceptions=True)
            return set(map(type, outcomes))

        assert asyncio.run(crowd(1)) == {NoAnswerError}
        for client in (patient, hasty):
            client.rate("u", "before", 3)
            client.flush()
        kafka.stop()
        for client in (patient, hasty):
            client.rate("u", "during", 3)
        with ThreadPoolExecutor() as pool:
            asking = pool.submit(asyncio.run, crowd(2000))
            with pytest.raises(KafkaUnavailableError, match="has not confirmed"):
                hasty.close()
            assert asking.result(60) == {KafkaUnavailableError}
        kafka.start()
        patient.close()
        with closing(Consumer({"bootstrap.servers": kafka.address, "group.id": "check"})) as consumer:
            consumer.assign([TopicPartition("hybridcf.ratings", 0, 2)])
            assert b"during" in consumer.poll(60).value()


def test_commands_say_what_is_missing(settings, redis):
    assert "hybridcf dev" in error_of("status", "--kafka", f"127.0.0.1:{free_port()}")
    assert "hybridcf dev" in error_of("predict", "u", "i", "--kafka", f"127.0.0.1:{redis.port}", "--timeout-s", 1)
    assert "hybridcf worker" in error_of("recommend", "u", settings=settings)
