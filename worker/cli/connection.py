"""The client that commands use."""

from typing import TYPE_CHECKING

from worker.settings import Settings

if TYPE_CHECKING:
    from hybridcf.client import Client


def connect(settings: Settings, timeout_s: float = 10.0) -> "Client":
    from hybridcf.client import Client

    return Client(
        settings.kafka_access, namespace=settings.namespace, rating_range=settings.rating_range, timeout_s=timeout_s
    )
