"""A member of a consumer group, read in batches."""

import asyncio
import logging
import operator
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from confluent_kafka import Consumer

from hybridcf.errors import InvalidEventError
from hybridcf.messages.encoding import MSGPACK
from worker.kafka.names import qualified
from worker.settings import Settings

# A confluent-kafka message. Its accessors are all typed as optional, which would put a check on every call.
Record = Any
Rebalance = Callable[[Any, list[Any]], None]

WAIT_S = 0.1

# With a name that is not UTF-8, `headers` returns a broken list and leaves an exception pending.
# The interpreter checks for that after a call made from C, but not after one that it has specialised.
_headers_of = operator.methodcaller("headers")


def client_config(settings: Settings) -> dict[str, Any]:
    return settings.kafka_access.confluent_config() | {
        "client.id": qualified(settings, "worker"),
        "logger": logging.getLogger("kafka"),
        "socket.nagle.disable": True,
        "allow.auto.create.topics": False,
        "reconnect.backoff.max.ms": 1000,
        # How soon new partitions are noticed.
        "topic.metadata.refresh.interval.ms": 3000,
        "metadata.max.age.ms": 900_000,
    }


def is_packed(record: Record) -> bool:
    """Whether the value is MessagePack."""
    try:
        headers = _headers_of(record)
    except (UnicodeError, SystemError):
        raise InvalidEventError("a header's name is not UTF-8") from None
    return headers is not None and any(
        name.lower() == "content-type" and (value or b"").lower().startswith(MSGPACK.encode())
        for name, value in headers
    )


class Reader:
    """librdkafka fetches in threads of its own. The rebalance callbacks run inside `read`, on either thread."""

    def __init__(self, settings: Settings, group: str, config: dict[str, Any]) -> None:
        session_ms = int(settings.session_timeout_s * 1000)
        shared = {
            "group.id": qualified(settings, group),
            "session.timeout.ms": session_ms,
            "heartbeat.interval.ms": session_ms // 10,
            "partition.assignment.strategy": "roundrobin",
            "isolation.level": "read_committed",
            "enable.auto.offset.store": False,
            "auto.commit.interval.ms": 1000,
            "fetch.wait.max.ms": 100,
            "fetch.error.backoff.ms": 100,
            "fetch.queue.backoff.ms": 10,
        }
        self.consumer: Any = Consumer(client_config(settings) | shared | config)
        self._thread = ThreadPoolExecutor(1, thread_name_prefix=group)

    async def read(self, limit: int, wait: bool = True) -> list[Record]:
        """Up to `limit` records and error events. It returns as soon as there is one, or after a short wait."""
        records: list[Record] = self.consumer.consume(limit, 0)
        if records or not wait:
            return records
        first = await asyncio.get_running_loop().run_in_executor(self._thread, self.consumer.poll, WAIT_S)
        return [] if first is None else [first, *self.consumer.consume(limit - 1, 0)]

    async def close(self) -> None:
        """Commits the stored offsets and leaves the group."""
        await asyncio.get_running_loop().run_in_executor(self._thread, self.consumer.close)
