"""Reads the whole of one of the worker's own small topics."""

import contextlib
from collections.abc import Iterator

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

from hybridcf.errors import InvalidEventError
from hybridcf.messages.encoding import Decoder, Message
from worker.kafka.cluster import TIMEOUT_S
from worker.kafka.reader import Record, client_config
from worker.kafka.topics import qualified
from worker.settings import Settings


def scan(settings: Settings, topic: str, decoder: Decoder[Message]) -> Iterator[Message]:
    """Yields each readable message from the topic's start to its end. It blocks, so it belongs in a thread."""
    # It never joins or commits, but librdkafka wants a group that it is allowed to name.
    own = {"group.id": qualified(settings, "ingest"), "enable.auto.commit": False, "enable.partition.eof": True}
    quick = {"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
    with contextlib.closing(Consumer(client_config(settings) | own | quick)) as consumer:
        described = consumer.list_topics(topic, timeout=TIMEOUT_S).topics[topic]
        if described.error is not None:
            raise KafkaException(described.error)
        starts = [TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in described.partitions]
        for record in until_the_end(consumer, starts):
            with contextlib.suppress(InvalidEventError):
                yield decoder.decode(record.value() or b"", False)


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
