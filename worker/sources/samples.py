"""Reads the latest records of a source's topic, and leaves no trace in Kafka."""

import contextlib
import math
from collections.abc import Iterator
from itertools import islice

from confluent_kafka import Consumer, KafkaException, TopicPartition

from hybridcf.errors import HybridcfError
from worker.kafka.cluster import TIMEOUT_S
from worker.kafka.reader import Record, client_config
from worker.kafka.scanning import until_the_end
from worker.kafka.topics import qualified, source_group
from worker.settings import Settings
from worker.sources.file import Source


def latest_records(source: Source, settings: Settings, n_records: int) -> Iterator[Record]:
    """Up to so many records, shared evenly among the partitions."""
    # It never joins or commits, but librdkafka wants a group that it is allowed to name.
    own = {"group.id": qualified(settings, source_group(source.name)), "enable.auto.commit": False}
    config = client_config(settings) | own | {"enable.partition.eof": True, "log_level": 0}
    try:
        with contextlib.closing(Consumer(config)) as consumer:
            described = consumer.list_topics(source.topic, timeout=TIMEOUT_S).topics[source.topic]
            if described.error is not None:
                raise KafkaException(described.error)
            from_each = math.ceil(n_records / len(described.partitions))
            starts = []
            for n in described.partitions:
                first, end = consumer.get_watermark_offsets(TopicPartition(source.topic, n), timeout=TIMEOUT_S)
                starts.append(TopicPartition(source.topic, n, max(first, end - from_each)))
            yield from islice(until_the_end(consumer, starts), n_records)
    except KafkaException as error:
        raise HybridcfError(f"Cannot read {source.topic} at {settings.kafka}: {error.args[0].str()}.") from None
