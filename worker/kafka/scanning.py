"""Reads a topic up to its end, and leaves no trace in Kafka."""

import contextlib
from collections.abc import Iterator

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

from hybridcf.errors import InvalidEventError
from hybridcf.messages.encoding import Decoder, Message
from worker.kafka.cluster import TIMEOUT_S
from worker.kafka.reader import Record, client_config
from worker.kafka.topics import qualified
from worker.settings import Settings


def scan(
    settings: Settings, topic: str, decoder: Decoder[Message], next_offsets: dict[int, int] | None = None
) -> Iterator[Message]:
    """Yields each readable message up to the topic's end. It blocks, so it belongs in a thread.

    It starts from `next_offsets`, which are by partition, and moves them on. Without them it reads the whole topic.
    """
    reached = {} if next_offsets is None else next_offsets
    with lone_consumer(settings, "ingest", topic) as (consumer, partitions):
        starts = [
            TopicPartition(topic, partition, reached.get(partition, OFFSET_BEGINNING)) for partition in partitions
        ]
        for record in until_the_end(consumer, starts):
            with contextlib.suppress(InvalidEventError):
                yield decoder.decode(record.value() or b"", False)
            reached[record.partition()] = record.offset() + 1


@contextlib.contextmanager
def lone_consumer(settings: Settings, group: str, topic: str, **more: object) -> Iterator[tuple[Consumer, list[int]]]:
    """With the topic's partitions. It never joins or commits, but librdkafka wants a group that it may name."""
    own = {"group.id": qualified(settings, group), "enable.auto.commit": False, "enable.partition.eof": True}
    quick = {"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
    config = client_config(settings) | own | quick | {"auto.offset.reset": "earliest"} | more
    with contextlib.closing(Consumer(config)) as consumer:
        described = consumer.list_topics(topic, timeout=TIMEOUT_S).topics[topic]
        if described.error is not None:
            raise KafkaException(described.error)
        yield consumer, list(described.partitions)


def until_the_end(consumer: Consumer, starts: list[TopicPartition]) -> Iterator[Record]:
    """Yields records until each of these partitions has come to its end. The consumer must report those ends."""
    unread = {start.partition for start in starts}
    consumer.assign(starts)
    while unread:
        if (record := consumer.poll(TIMEOUT_S)) is None:
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
        if (error := record.error()) is None:
            yield record
        elif error.code() == KafkaError._PARTITION_EOF:
            unread.discard(record.partition())
        else:
            raise KafkaException(error)
