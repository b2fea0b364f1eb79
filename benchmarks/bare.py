"""The least that a worker could do with confluent-kafka and msgspec: parse each event, or echo each request."""

import asyncio
import multiprocessing
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from multiprocessing.process import BaseProcess
from multiprocessing.synchronize import Event
from typing import Any

import msgspec
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from worker.kafka.topics import qualified
from worker.settings import Settings

STEP_RECORDS = 1000

Work = Callable[..., Any]


def _config(settings: Settings) -> dict[str, Any]:
    return {"bootstrap.servers": settings.kafka, "log_level": 0, "socket.nagle.disable": True}


def _consumer(settings: Settings, name: str) -> Any:
    """It reads the whole topic, and joins no group."""
    consumer = Consumer(_config(settings) | {"group.id": "bare", "fetch.queue.backoff.ms": 10})
    topic = qualified(settings, name)
    partitions = consumer.list_topics(topic, timeout=30).topics[topic].partitions
    consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in partitions])
    return consumer


def _next_records(consumer: Any) -> list[Any]:
    first = consumer.poll(1)
    return [] if first is None else [first, *consumer.consume(STEP_RECORDS, 0)]


def parsed_per_second(settings: Settings, name: str, n_events: int, ready: Event | None = None) -> float:
    n_parsed, decode = 0, msgspec.json.Decoder().decode
    with closing(_consumer(settings, name)) as consumer:
        if ready is not None:
            ready.set()
        started = time.perf_counter()
        while n_parsed < n_events:
            n_parsed += len([decode(record.value()) for record in _next_records(consumer)])
        return n_parsed / (time.perf_counter() - started)


def echo(settings: Settings, ready: Event) -> None:
    consumer, answers = _consumer(settings, "requests"), qualified(settings, "recommendations")
    producer = Producer(_config(settings) | {"linger.ms": 0})
    ready.set()
    while True:
        for request in _next_records(consumer):
            producer.produce(answers, b'{"items":[]}', request.key())
        producer.poll(0)


@contextmanager
def running(work: Work, *arguments: object) -> Iterator[BaseProcess]:
    """One of the above in a process of its own, from when it is ready."""
    context = multiprocessing.get_context("spawn")
    ready = context.Event()
    process = context.Process(target=_run, args=(work, *arguments, ready), daemon=True)
    process.start()
    try:
        if not ready.wait(120):
            raise TimeoutError(f"{work.__name__} did not start")
        yield process
    finally:
        process.kill()


def _run(work: Work, *arguments: object) -> None:
    if asyncio.iscoroutine(result := work(*arguments)):
        asyncio.run(result)
