"""Every setting of a worker. The command line derives a flag and an environment variable from each field."""

import ipaddress
import math
import re
from dataclasses import dataclass, field
from typing import Any

from hybridcf.client.access import KafkaAccess
from hybridcf.errors import HybridcfError
from hybridcf.messages.event_names import EventNames
from hybridcf.messages.rounds import DEFAULT_BUDGET_S

# No dot or colon: they end the namespace in topic names and Redis keys, so "a" could reach into "a.b".
NAMESPACE_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}")
REDIS_SCHEME = re.compile(r"(?:unix|rediss?(?:\+(?P<kind>cluster|sentinel))?)://")
MIN_TOKEN_LENGTH = 16
CHOICES = {
    "kafka_security_protocol": ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    "kafka_sasl_mechanism": ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"),
    "log_format": ("text", "json"),
    "log_level": ("debug", "info", "warning", "error"),
}


class SettingsError(HybridcfError):
    """A setting has a value that cannot work."""


def variable(name: str) -> str:
    """The environment variable of a setting."""
    return f"HYBRIDCF_{name.upper()}"


def _setting(default: Any, help: str, *, secret: bool = False) -> Any:
    return field(default=default, repr=not secret, metadata={"help": help})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Checked once, on construction. An empty string means that a text setting is not set."""

    kafka: str = _setting("127.0.0.1:9092", "Kafka's bootstrap servers, separated by commas.")
    redis: str = _setting(
        "redis://127.0.0.1:6379/0",
        "Redis's URL. Use rediss://:PASSWORD@HOST for TLS and a password. Also redis+cluster:// and redis+sentinel://.",
        secret=True,
    )
    namespace: str = _setting("hybridcf", "The start of every topic, consumer group and Redis key.")

    rating_min: float = _setting(0.0, "The lowest rating on the scale.")
    rating_max: float = _setting(5.0, "The highest rating on the scale.")
    events: str = _setting("", "More events, each with the built-in one that it is like: watched_half=play,nope=hide")
    require_catalogue: bool = _setting(False, "Keep items that were never registered out of lists.")

    sources: str = _setting("", "A TOML file of your own topics, each with its format and its mapping to events.")
    schema_registry: str = _setting(
        "", "The Schema Registry of those topics. Use https://USER:PASSWORD@HOST for TLS and a password.", secret=True
    )

    memory_mb: int = _setting(0, "The MB that a worker may use. 0 means 90% of a container's, or half the machine's.")
    keep_days: float = _setting(0.0, "Interactions that are older are forgotten. 0 keeps them for good.")

    tune_interval_s: float = _setting(300.0, "Seconds between tuning rounds. 0 turns the timer off.")
    tune_window: int = _setting(0, "Latest events in the tuning window. 0 means the default of 100,000.")
    tune_budget_s: float = _setting(
        DEFAULT_BUDGET_S, "The most seconds of processor time for one model's search for weights."
    )

    http_host: str = _setting("127.0.0.1", "The address that HTTP binds. Any but loopback needs a token.")
    http_port: int = _setting(6066, "The port of requests, events, the dashboard, health checks and metrics.")
    http_token: str = _setting("", "The bearer token for reading over HTTP: answers, metrics, dashboard.", secret=True)
    http_write_token: str = _setting("", "The bearer token for POST /events.", secret=True)

    log_format: str = _setting("text", "text or json.")
    log_level: str = _setting("info", "debug, info, warning or error.")

    partitions: int = _setting(4, "Partitions of each new topic of ratings, interactions or requests.")
    replication: int = _setting(0, "Replicas of each topic that the worker creates. 0 takes the broker's default.")
    connect_timeout_s: float = _setting(30.0, "Seconds that a starting worker waits for Kafka and for Redis.")
    session_timeout_s: float = _setting(10.0, "Seconds until Kafka hands a silent worker's partitions to the others.")
    stall_timeout_s: float = _setting(60.0, "Seconds without progress after which /healthz fails.")

    kafka_security_protocol: str = _setting("PLAINTEXT", "PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL.")
    kafka_sasl_mechanism: str = _setting("PLAIN", "PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.")
    kafka_username: str = _setting("", "The SASL user name.")
    kafka_password: str = _setting("", "The SASL password.", secret=True)
    kafka_ca_file: str = _setting("", "A PEM file of the authorities that sign the brokers' certificates.")
    kafka_cert_file: str = _setting("", "A PEM file of this client's certificate, for mutual TLS.")
    kafka_key_file: str = _setting("", "A PEM file of this client's private key, for mutual TLS.")

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            _require(getattr(self, name) in choices, name, f"one of {', '.join(choices)}")
        _require(bool(self.kafka.strip()), "kafka", "HOST:PORT, such as 127.0.0.1:9092")
        _require(
            REDIS_SCHEME.match(self.redis) is not None,
            "redis",
            "a URL such as redis://127.0.0.1:6379/0",
        )
        _require(
            NAMESPACE_PATTERN.fullmatch(self.namespace) is not None,
            "namespace",
            "up to 100 letters, digits, '-' and '_', starting with a letter or digit",
        )
        _require(
            not self.schema_registry or self.schema_registry.startswith(("http://", "https://")),
            "schema_registry",
            "a URL such as http://127.0.0.1:8081",
        )
        _require(math.isfinite(self.rating_min), "rating_min", "a finite number")
        _require(self.rating_min < self.rating_max < math.inf, "rating_max", f"above {variable('rating_min')}")
        _read_events(self.events)
        for name in ("memory_mb", "keep_days", "tune_interval_s", "tune_window", "replication"):
            _require(0 <= getattr(self, name) < math.inf, name, "0 or more")
        for name in ("tune_budget_s", "partitions", "connect_timeout_s", "session_timeout_s", "stall_timeout_s"):
            _require(0 < getattr(self, name) < math.inf, name, "above 0")
        _require(0 < self.http_port < 65536, "http_port", "between 1 and 65535")
        for name in ("http_token", "http_write_token"):
            if token := getattr(self, name):
                _require(len(token.strip()) >= MIN_TOKEN_LENGTH, name, f"{MIN_TOKEN_LENGTH} characters or more")
        if self.http_write_token:
            different = f"different from {variable('http_token')}, which must not write"
            _require(self.http_write_token.strip() != self.http_token.strip(), "http_write_token", different)

    @property
    def kafka_access(self) -> KafkaAccess:
        return KafkaAccess(
            self.kafka,
            self.kafka_security_protocol,
            self.kafka_sasl_mechanism,
            self.kafka_username,
            self.kafka_password,
            self.kafka_ca_file,
            self.kafka_cert_file,
            self.kafka_key_file,
        )

    @property
    def redis_kind(self) -> str:
        """One of "single", "cluster" and "sentinel"."""
        scheme = REDIS_SCHEME.match(self.redis)
        return (scheme and scheme["kind"]) or "single"

    @property
    def rating_range(self) -> tuple[float, float]:
        return self.rating_min, self.rating_max

    @property
    def event_names(self) -> EventNames:
        return _read_events(self.events)

    @property
    def http_on_loopback(self) -> bool:
        return is_loopback(self.http_host)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _read_events(text: str) -> EventNames:
    pairs = [entry.partition("=") for entry in text.split(",") if entry.strip()]
    declared = {name.strip(): like.strip() for name, _, like in pairs if like}
    _require(len(declared) == len(pairs), "events", "pairs such as watched_half=play,nope=hide, with each name once")
    try:
        return EventNames(declared, declared_in=variable("events"))
    except HybridcfError as error:
        raise SettingsError(f"{error}.") from None


def _require(holds: bool, name: str, expected: str) -> None:
    # The value is left out, because it may be a secret.
    if not holds:
        raise SettingsError(f"{variable(name)} (--{name.replace('_', '-')}) must be {expected}.")
