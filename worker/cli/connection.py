"""The client that commands use."""

from typing import TYPE_CHECKING

from worker.settings import Settings

if TYPE_CHECKING:
    from hybridcf.client import Client


def connect(settings: Settings, timeout_s: float = 10.0) -> "Client":
    from hybridcf.client import Client, KafkaAccess

    access = KafkaAccess(
        settings.kafka,
        settings.kafka_security_protocol,
        settings.kafka_sasl_mechanism,
        settings.kafka_username,
        settings.kafka_password,
        settings.kafka_ca_file,
        settings.kafka_cert_file,
        settings.kafka_key_file,
    )
    return Client(access, namespace=settings.namespace, rating_range=settings.rating_range, timeout_s=timeout_s)
