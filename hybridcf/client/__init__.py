"""The recommender's verbs over Kafka."""

from hybridcf.client.access import KafkaAccess

__all__ = ["KafkaAccess"]
