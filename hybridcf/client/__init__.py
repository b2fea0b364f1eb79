"""The recommender's verbs over Kafka, blocking and asynchronous."""

from hybridcf.client.access import AccessError, KafkaAccess
from hybridcf.client.clients import AsyncClient, Client
from hybridcf.client.sender import ClientError, KafkaUnavailableError, NoAnswerError

__all__ = [
    "AccessError",
    "AsyncClient",
    "Client",
    "ClientError",
    "KafkaAccess",
    "KafkaUnavailableError",
    "NoAnswerError",
]
