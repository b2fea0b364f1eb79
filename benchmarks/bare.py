"""The least that a worker could do with aiokafka: parse each rating, or echo each request."""

import asyncio
import json
import multiprocessing
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.synchronize import Event

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from worker.kafka.names import qualified
from worker.settings import Settings


async def parsed_per_second(settings: Settings, n_ratings: int) -> float:
    topic, n_parsed = qualified(settings, "ratings"), 0
    async with AIOKafkaConsumer(topic, bootstrap_servers=settings.kafka, auto_offset_reset="earliest") as consumer:
        started = time.perf_counter()
        while n_parsed < n_ratings:
            batches = await consumer.getmany(timeout_ms=1000)
            n_parsed += sum(len([json.loads(record.value) for record in batch]) for batch in batches.values())
        return n_parsed / (time.perf_counter() - started)


@contextmanager
def echoing(settings: Settings) -> Iterator[None]:
    context = multiprocessing.get_context("spawn")
    ready = context.Event()
    process = context.Process(target=_run_echo, args=(settings, ready), daemon=True)
    process.start()
    try:
        if not ready.wait(120):
            raise TimeoutError("the echo did not start")
        yield
    finally:
        process.kill()


def _run_echo(settings: Settings, ready: Event) -> None:
    asyncio.run(_echo(settings, ready))


async def _echo(settings: Settings, ready: Event) -> None:
    consumer = AIOKafkaConsumer(qualified(settings, "requests"), bootstrap_servers=settings.kafka)
    async with consumer, AIOKafkaProducer(bootstrap_servers=settings.kafka) as producer:
        await consumer.seek_to_end()
        ready.set()
        async for request in consumer:
            await producer.send(qualified(settings, "recommendations"), b'{"items":[]}', request.key)
