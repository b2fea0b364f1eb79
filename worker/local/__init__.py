"""A real Apache Kafka, a real Redis and workers, as processes on loopback: for development, the demo and tests."""

from worker.local.kafka import LocalKafka
from worker.local.redis import LocalRedis
from worker.local.redis_cluster import LocalRedisCluster
from worker.local.server import LocalStackError, free_port
from worker.local.stack import LocalStack, LocalWorker

__all__ = ["LocalKafka", "LocalRedis", "LocalRedisCluster", "LocalStack", "LocalStackError", "LocalWorker", "free_port"]
