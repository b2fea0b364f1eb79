"""Reads the latest records of a source's topic, and leaves no trace in Kafka."""

import math
from collections.abc import Iterator
from itertools import islice

from confluent_kafka import KafkaException, TopicPartition

from hybridcf.errors import HybridcfError
from worker.kafka.cluster import TIMEOUT_S
from worker.kafka.reader import Record
from worker.kafka.scanning import lone_consumer, until_the_end
from worker.kafka.topics import source_group
from worker.settings import Settings
from worker.sources.file import Source


def latest_records(source: Source, settings: Settings, n_records: int) -> Iterator[Record]:
    """Up to so many records, shared evenly among the partitions."""
    try:
        with lone_consumer(settings, source_group(source.name), source.topic, log_level=0) as (consumer, partitions):
            from_each = math.ceil(n_records / len(partitions))
            starts = []
            for n in partitions:
                first, end = consumer.get_watermark_offsets(TopicPartition(source.topic, n), timeout=TIMEOUT_S)
                starts.append(TopicPartition(source.topic, n, max(first, end - from_each)))
            yield from islice(until_the_end(consumer, starts), n_records)
    except KafkaException as error:
        raise HybridcfError(f"Cannot read {source.topic} at {settings.kafka}: {error.args[0].str()}.") from None
