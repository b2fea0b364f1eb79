"""Creates the topics, and keeps track of which exist and under which ids."""

import asyncio
import logging
import math
import re
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from hybridcf.changes import EVENT_TYPES
from hybridcf.errors import HybridcfError
from worker.kafka.leaks import release_topic_id
from worker.kafka.topics import Topic, qualified, reply_prefix, topics
from worker.monitoring import metrics
from worker.runtime.waiting import holds_within, retried, until_tick
from worker.settings import Settings, variable

log = logging.getLogger(__name__)

TIMEOUT_S = 5.0
WATCH_EVERY_S = 2.0
# Long enough for an operator to delete a topic and create it again with settings of their own.
CREATE_AGAIN_AFTER_S = 30.0
TRUST_REPLY_TOPIC_S = 10.0
_SPECS: Any = OffsetSpec
_SET_UP_TOPICS = "Create the topics and grant the ACLs that `hybridcf topics` prints, to which an upgrade can add."
TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")


class ClusterError(HybridcfError):
    """Kafka refuses the worker, or its topics cannot work."""


class Cluster:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        # The id of each topic that exists. A topic that is created again gets a new one.
        self.ids: dict[str, str] = {}
        self._topics = topics(settings)
        self._complete_at = time.monotonic()
        self._reply_topics: dict[str, float] = {}
        self._lookups: dict[str, asyncio.Task[bool]] = {}
        self._refusal = ""
        config: dict[str, Any] = {"log_level": 0, "error_cb": self._note_failure, "reconnect.backoff.max.ms": 1000}
        # Asking for a topic's offsets would otherwise create it, on a broker that allows that.
        config["allow.auto.create.topics"] = False
        self._admin: Any = AdminClient(settings.kafka_access.confluent_config() | config)

    async def open(self, patience_s: float) -> None:
        """Waits for a broker that is still starting, creates what is missing and checks the topics of events."""

        async def is_complete() -> bool:
            await self._require_rights()
            missing = await self._describe()
            for event_type in EVENT_TYPES:
                check = self._require_uncompacted if event_type.is_activity else self._warn_if_compacted
                await check(qualified(self.settings, event_type.topic))
            if missing:
                await self._create(missing)
            return not missing

        def can_pass(error: Exception) -> bool:
            return isinstance(error, KafkaException) and not self._refusal

        with self._explained():
            await retried(lambda: holds_within(math.inf, is_complete), can_pass, patience_s, "Kafka")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turns a Kafka error into one line that says what to do."""
        try:
            yield
        except KafkaException as error:
            if self._refusal:
                advice = f"{self._refusal}. Check the TLS and SASL settings."
            elif "AUTHORIZATION" in error.args[0].name():
                advice = f"{error.args[0].str()}. `hybridcf topics` prints the ACLs that a worker needs."
            else:
                advice = f"{error.args[0].str()}. Start it (`hybridcf dev` runs one), or correct {variable('kafka')}."
            raise ClusterError(f"Cannot use Kafka at {self.settings.kafka}: {advice}") from error

    async def watch(self) -> None:
        await asyncio.sleep(until_tick(WATCH_EVERY_S))
        try:
            missing = await self._describe()
        except KafkaException:
            metrics.KAFKA_UP.set(0)
            self._complete_at = time.monotonic()
            raise
        if not missing:
            self._complete_at = time.monotonic()
        elif time.monotonic() - self._complete_at > CREATE_AGAIN_AFTER_S:
            await self._create(missing)
        else:
            log.warning("These topics are gone: %s.", ", ".join(topic.name for topic in missing))

    async def obstacle_to_reading(self, name: str) -> str | None:
        """Why one of the user's own topics cannot be read now. If it can, `ids` gets its id."""
        description = (await self._descriptions([name], include_authorized_operations=True))[name]
        if _lacking(("Read",), description):
            return f"Kafka denies Read on the topic {name}"
        if _code(description) == KafkaError.UNKNOWN_TOPIC_OR_PART:
            return f"the topic {name} does not exist"
        self.ids[name] = str(description.result().topic_id)
        return None

    async def bounds(self, partitions: list[tuple[str, int]]) -> dict[tuple[str, int], tuple[int, int]]:
        """The first offset that each partition still holds, and its end."""
        first, end = await self._offsets(partitions, _SPECS.earliest()), await self.ends(partitions)
        return {partition: (first[partition], end[partition]) for partition in partitions}

    async def count_records(self, name: str) -> int:
        """How many records a topic holds. The right to write to it includes reading its offsets."""
        topic = (await self._descriptions([name]))[name].result()
        bounds = await self.bounds([(name, partition.id) for partition in topic.partitions])
        return sum(end - first for first, end in bounds.values())

    async def ends(self, partitions: list[tuple[str, int]]) -> dict[tuple[str, int], int]:
        """The offset after each partition's last committed record."""
        return await self._offsets(partitions, _SPECS.latest())

    async def _offsets(self, partitions: list[tuple[str, int]], spec: object) -> dict[tuple[str, int], int]:
        if not (wanted := {TopicPartition(*partition): spec for partition in partitions}):
            return {}
        asked = self._admin.list_offsets(
            wanted, isolation_level=IsolationLevel.READ_COMMITTED, request_timeout=TIMEOUT_S
        )
        found = await _settled(asked)
        return {(where.topic, where.partition): future.result().offset for where, future in found.items()}

    def is_known_reply_topic(self, name: object) -> bool:
        return isinstance(name, str) and time.monotonic() < self._reply_topics.get(name, 0)

    async def is_reply_topic(self, name: object) -> bool:
        """Whether answers may go to `name`. Requests that ask at the same time share one look-up."""
        if not (isinstance(name, str) and name.startswith(reply_prefix(self.settings))):
            return False
        if name not in self._lookups:
            self._lookups[name] = asyncio.create_task(self._look_up(name))
            self._lookups[name].add_done_callback(lambda _: self._lookups.pop(name))
        return await asyncio.shield(self._lookups[name])

    async def _look_up(self, name: str) -> bool:
        if not TOPIC_NAME.fullmatch(name):
            return False
        error = (await self._descriptions([name]))[name].exception()
        now = time.monotonic()
        if error is None or (error.args[0].code() < 0 and name in self._reply_topics):  # Below 0: Kafka is away.
            self._reply_topics = {known: until for known, until in self._reply_topics.items() if until > now - 3600}
            self._reply_topics[name] = now + TRUST_REPLY_TOPIC_S
            return True
        return False

    async def _descriptions(self, names: list[str], **options: bool) -> dict[str, Future[Any]]:
        asked = self._admin.describe_topics(TopicCollection(names), request_timeout=TIMEOUT_S, **options)
        found = await _settled(asked)
        for future in found.values():
            if future.exception() is None:
                release_topic_id(future.result())
        self._admin.poll(0)
        return found

    async def _describe(self) -> list[Topic]:
        """Updates `ids`, and returns the topics that are missing."""
        found = await self._descriptions([topic.name for topic in self._topics])
        missing = []
        for topic in self._topics:
            if _code(found[topic.name]) == KafkaError.UNKNOWN_TOPIC_OR_PART:
                missing.append(topic)
            else:
                self.ids[topic.name] = str(self._result(found[topic.name], "Describe", topic.name).topic_id)
        metrics.KAFKA_UP.set(1)
        return missing

    async def _require_rights(self) -> None:
        """Names all the rights that are lacking on the topics that a worker reads, as they are after an upgrade."""
        read = [topic for topic in self._topics if "Read" in topic.worker_rights]
        found = await self._descriptions([topic.name for topic in read], include_authorized_operations=True)
        lacking = {topic.name: _lacking(topic.worker_rights, found[topic.name]) for topic in read}
        if denied := [f"{' and '.join(rights)} on the topic {name}" for name, rights in lacking.items() if rights]:
            raise ClusterError(f"Kafka denies {', and '.join(denied)}. {_SET_UP_TOPICS}")

    async def _create(self, missing: list[Topic]) -> None:
        replicas = self.settings.replication or -1
        new = [NewTopic(topic.name, topic.partitions, replicas, config=topic.config) for topic in missing]
        for name, future in (await _settled(self._admin.create_topics(new, request_timeout=30))).items():
            if _code(future) != KafkaError.TOPIC_ALREADY_EXISTS:
                self._result(future, "Create", name)
                log.info("Created the topic %s.", name)

    async def _is_compacted(self, name: str) -> bool:
        if name not in self.ids:
            return False
        asked = self._admin.describe_configs([ConfigResource("topic", name)], request_timeout=TIMEOUT_S)
        (future,) = (await _settled(asked)).values()
        return "compact" in self._result(future, "DescribeConfigs", name)["cleanup.policy"].value

    async def _warn_if_compacted(self, name: str) -> None:
        with suppress(ClusterError):  # A worker needs no right to read the settings of these topics.
            if await self._is_compacted(name):
                log.error(
                    "The topic %s is compacted, and keeps only each id's last event. After a backlog or a restore, "
                    "erasures, merges and updates would be missing. Set its cleanup.policy to delete.",
                    name,
                )

    async def _require_uncompacted(self, name: str) -> None:
        if await self._is_compacted(name):
            raise ClusterError(
                f"The topic {name} is compacted, which would keep only one event of each user. "
                "Set its cleanup.policy to delete."
            )

    @staticmethod
    def _result(future: Future[Any], operation: str, topic: str) -> Any:
        if _code(future) == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise ClusterError(f"Kafka denies {operation} on the topic {topic}. {_SET_UP_TOPICS}")
        if _code(future) in (KafkaError.INVALID_REPLICATION_FACTOR, KafkaError.POLICY_VIOLATION):
            raise ClusterError(
                f"Kafka will not create the topic {topic}. Check {variable('replication')} and "
                f"{variable('partitions')}, or create the topics that `hybridcf topics` prints."
            )
        return future.result()

    def _note_failure(self, error: KafkaError) -> None:
        if error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL):
            self._refusal = error.str()


async def _settled(futures: dict[Any, Future[Any]]) -> dict[Any, Future[Any]]:
    await asyncio.gather(*map(asyncio.wrap_future, futures.values()), return_exceptions=True)
    return futures


def _lacking(rights: tuple[str, ...], description: Future[Any]) -> list[str]:
    """Those of the rights that Kafka is known to deny. Not every broker says which it grants."""
    if _code(description) == KafkaError.TOPIC_AUTHORIZATION_FAILED:
        return list(rights)
    if description.exception() is not None or not (operations := description.result().authorized_operations):
        return []
    granted = {operation.name.title().replace("_", "") for operation in operations}
    return [right for right in rights if right not in granted]


def _code(future: Future[Any]) -> int | None:
    error = future.exception()
    return error.args[0].code() if isinstance(error, KafkaException) else None
