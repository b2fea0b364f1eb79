"""Redis on loopback, with its append-only file on."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from redis import Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from worker.local import programs
from worker.local.server import LOOPBACK, Server

DURABLE = {"appendonly": "yes", "appendfsync": "everysec", "save": "", "maxmemory-policy": "noeviction"}
READY_LINE = "Ready to accept connections"


class LocalRedis(Server):
    """`options` are directives of redis.conf, such as `{"requirepass": "..."}`. They win over ours."""

    name = "Redis"
    port_flag = "--redis-port"

    def __init__(self, folder: Path, port: int | None = None, *, options: Mapping[str, object] | None = None) -> None:
        super().__init__(folder, port)
        self.options = dict(options or {})

    @property
    def url(self) -> str:
        return f"redis://{LOOPBACK}:{self.port}/0"

    def command(self, *words: object, **login: Any) -> Any:
        """The server's reply as it comes, with no parsing. `login` holds options of redis-py, such as `password`."""
        with Redis(
            LOOPBACK, self.port, protocol=2, retry=Retry(NoBackoff(), 0), socket_timeout=None, **login
        ) as client:
            client.response_callbacks.clear()
            return client.execute_command(*words)

    def prepare(self) -> Sequence[str]:
        options = {"bind": LOOPBACK, "port": self.port, **DURABLE, **self.options}
        (self.folder / "redis.conf").write_text("".join(f'{name} "{value}"\n' for name, value in options.items()))
        return [programs.redis_server(), "./redis.conf"]

    def is_ready(self) -> bool:
        return READY_LINE in self.log_since_start()
