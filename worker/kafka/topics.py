"""Every topic and consumer group of a namespace, with the settings and rights that each needs."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from hybridcf.changes import EVENT_TYPES
from worker.settings import Settings

EVENT_TOPICS = tuple(event_type.topic for event_type in EVENT_TYPES)
GROUPS = ("ingest", "requests", "bulk-requests")

_DAY_MS = 24 * 3600 * 1000
# Kafka drops only whole segments, which by default span a week. So an erased user's records would stay for two.
_WEEK = {"cleanup.policy": "delete", "retention.ms": str(7 * _DAY_MS), "segment.ms": str(_DAY_MS)}
# The broker's clock says how long a request has waited, whatever its producer's clock says.
_REQUESTS = _WEEK | {"message.timestamp.type": "LogAppendTime"}
# A correction must outlast the events that it is about. With Kafka's own segments, those can stay two weeks.
_CORRECTIONS = _WEEK | {"retention.ms": str(15 * _DAY_MS)}


class Topic(NamedTuple):
    name: str
    partitions: int
    config: dict[str, str]
    worker_rights: tuple[str, ...]
    client_rights: tuple[str, ...]


def qualified(settings: Settings, name: str) -> str:
    """The full name of a topic or a consumer group."""
    return f"{settings.namespace}.{name}"


def source_group(name: str) -> str:
    """The consumer group that reads a source, without the namespace."""
    return f"source.{name}"


def reply_prefix(settings: Settings) -> str:
    return qualified(settings, "recommendations.")


def topics(settings: Settings) -> list[Topic]:
    many = settings.partitions
    read, write = ("Read",), ("Write",)
    return [
        *(
            Topic(qualified(settings, event_type.topic), many, _WEEK, ("Read", "DescribeConfigs"), write)
            if event_type.is_activity
            else Topic(qualified(settings, event_type.topic), 1, _WEEK, read, write)
            for event_type in EVENT_TYPES
        ),
        Topic(qualified(settings, "requests"), many, _REQUESTS, read, write),
        Topic(qualified(settings, "bulk-requests"), many, _REQUESTS, read, write),
        Topic(qualified(settings, "recommendations"), 1, _WEEK, write, read),
        Topic(qualified(settings, "weights"), 1, {"cleanup.policy": "compact"}, ("Read", "Write"), ()),
        Topic(qualified(settings, "dead-letters"), 1, _WEEK, write, ()),
        Topic(qualified(settings, "clock-corrections"), 1, _CORRECTIONS, ("Read", "Write"), ()),
    ]


def groups(settings: Settings, sources: Iterable[str] = ()) -> list[str]:
    return [qualified(settings, group) for group in (*GROUPS, *map(source_group, sources))]


class Acl(NamedTuple):
    role: str  # worker, http-writer (a worker that takes POST /events) or client
    resource: str  # topic or group
    name: str
    pattern: str  # literal or prefixed
    operation: str


def acls(settings: Settings, sources: Mapping[str, str] | None = None) -> list[Acl]:
    """The least that each role needs where the topics exist. `sources` gives the topic of each source."""
    sources = sources or {}
    every, replies = topics(settings), reply_prefix(settings)
    return [
        *(Acl("worker", "topic", topic.name, "literal", right) for topic in every for right in topic.worker_rights),
        Acl("worker", "topic", replies, "prefixed", "Write"),
        *(Acl("worker", "topic", topic, "literal", "Read") for topic in dict.fromkeys(sources.values())),
        *(Acl("worker", "group", group, "literal", "Read") for group in groups(settings, sources)),
        *(Acl("http-writer", "topic", qualified(settings, topic), "literal", "Write") for topic in EVENT_TOPICS),
        *(Acl("client", "topic", topic.name, "literal", right) for topic in every for right in topic.client_rights),
        Acl("client", "topic", replies, "prefixed", "Read"),
    ]
