"""A member of a consumer group, read in batches."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from confluent_kafka import Consumer, Message

from hybridcf.errors import InvalidEventError
from hybridcf.messages.encoding import MSGPACK
from worker.kafka.cluster import Cluster
from worker.kafka.topics import qualified
from worker.settings import Settings

log = logging.getLogger(__name__)

# A confluent-kafka message. Its accessors are all typed as optional, which would put a check on every call.
Record = Any
Rebalance = Callable[[Any, list[Any]], None]

WAIT_S = 0.1
# A record ends either wait at once. The longer one delays only what follows a rebalance, and a stop.
QUIET_AFTER_S, QUIET_WAIT_S = 5.0, 1.0
BAD_HEADER = "a header's name is not UTF-8"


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
    """Whether the value is MessagePack. Raises `InvalidEventError` for headers that cannot be read."""
    (packed,) = packings([record])
    if packed is None:
        raise InvalidEventError(BAD_HEADER, "malformed")
    return packed


def packings(records: list[Record]) -> list[bool | None]:
    """Whether each value is MessagePack, or None if the record's headers cannot be read.

    Ask once: a second call could be handed the broken list, and crash.
    """
    # With a name that is not UTF-8, `headers` returns a broken list and leaves an exception pending. The interpreter
    # checks for that after a call made from C, as by `map`, but not after one that it has specialised.
    unread: Iterator[Any] = map(Message.headers, records)
    found: list[bool | None] = []
    while len(found) < len(records):
        try:
            for headers in unread:
                found.append(headers is not None and _names_msgpack(headers))
        except (UnicodeError, SystemError):
            found.append(None)
    return found


def _names_msgpack(headers: list[tuple[str, bytes | None]]) -> bool:
    return any(
        name.lower() == "content-type" and (value or b"").lower().startswith(MSGPACK.encode())
        for name, value in headers
    )


class Reader:
    """librdkafka fetches in threads of its own. The rebalance callbacks run inside `read`, on either thread."""

    def __init__(
        self,
        cluster: Cluster,
        group: str,
        topics: Iterable[str],  # by their full names
        config: dict[str, Any],
        on_assign: Rebalance,
        on_revoke: Rebalance,
    ) -> None:
        settings = cluster.settings
        session_ms = int(settings.session_timeout_s * 1000)
        shared = {
            "group.id": qualified(settings, group),
            "session.timeout.ms": session_ms,
            "heartbeat.interval.ms": min(session_ms // 10, 1000),
            "max.poll.interval.ms": max(session_ms, 300_000),
            "partition.assignment.strategy": "roundrobin",
            "isolation.level": "read_committed",
            "enable.auto.offset.store": False,
            "auto.commit.interval.ms": 1000,
            "fetch.wait.max.ms": 500,
            "fetch.error.backoff.ms": 100,
            "fetch.queue.backoff.ms": 10,
        }
        self._cluster, self._config = cluster, client_config(settings) | shared | config
        self._topics = list(topics)
        self._callbacks = {"on_assign": on_assign, "on_revoke": on_revoke}
        self._thread = ThreadPoolExecutor(1, thread_name_prefix=group)
        self._active_at = time.monotonic()
        self._join()

    def _join(self) -> None:
        self._topic_ids = [self._cluster.ids[topic] for topic in self._topics]
        self.consumer: Any = Consumer(self._config)
        self._subscribe()

    def _subscribe(self) -> None:
        self.consumer.subscribe(self._topics, **self._callbacks)
        self.has_left = False

    async def leave(self) -> None:
        """Hands the partitions to the rest of the group, until the next `read`. Call it again and again meanwhile."""
        if not self.has_left:
            self.consumer.unsubscribe()
            self.has_left = True
        # The group is told only once a poll has served the revocation.
        await asyncio.get_running_loop().run_in_executor(self._thread, self.consumer.poll, WAIT_S)

    async def read(self, limit: int, wait: bool = True) -> list[Record]:
        """Up to `limit` records and error events. It returns as soon as there is one, or after a short wait."""
        if self._topic_ids != [self._cluster.ids[topic] for topic in self._topics]:
            # A consumer that has known a topic's earlier life can wait for its old leader for good.
            log.warning("A topic of %s was created again. Reading it from its start.", self._config["group.id"])
            await self.close()
            self._join()
        if self.has_left:
            self._subscribe()
        records: list[Record] = self.consumer.consume(limit, 0)
        if wait and not records:
            wait_s = QUIET_WAIT_S if time.monotonic() - self._active_at > QUIET_AFTER_S else WAIT_S
            first = await asyncio.get_running_loop().run_in_executor(self._thread, self.consumer.poll, wait_s)
            records = [] if first is None else [first, *self.consumer.consume(limit - 1, 0)]
        if records:
            self._active_at = time.monotonic()
        return records

    async def close(self) -> None:
        """Commits the stored offsets and leaves the group."""
        await asyncio.get_running_loop().run_in_executor(self._thread, self.consumer.close)
