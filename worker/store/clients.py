"""A client for each kind of Redis: a single one, one that Sentinels watch, and a cluster."""

from typing import Any
from urllib.parse import urlsplit
from weakref import WeakSet

import redis.asyncio
from redis import RedisError, exceptions
from redis.asyncio.cluster import ClusterNode, RedisCluster
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import Sentinel, SentinelConnectionPool
from redis.backoff import NoBackoff
from redis.cluster import PRIMARY

from worker.settings import Settings, SettingsError, variable
from worker.store.connection import is_outage

# No retries: each caller knows whether its write may be repeated. No request may fail for want of a connection.
_OPTIONS: dict[str, Any] = {
    "protocol": 2,
    "retry": Retry(NoBackoff(), 0),
    "socket_connect_timeout": 2,
    "socket_timeout": 5,
    "max_connections": 20_000,
}
_SENTINEL_TIMEOUT_S = 1
_DEFAULT_PORTS = {"cluster": 6379, "sentinel": 26379}


class _Pool(redis.asyncio.ConnectionPool):
    """A pool that can have every connection made anew before its next use."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.trusted: WeakSet[Any] = WeakSet()

    async def ensure_connection(self, connection: Any) -> None:
        if connection not in self.trusted:
            await connection.disconnect()
            self.trusted.add(connection)
        await super().ensure_connection(connection)


class _SentinelPool(SentinelConnectionPool, _Pool):
    """Each new connection asks the Sentinels for the primary."""

    async def aclose(self) -> None:
        await super().aclose()
        await self.sentinel_manager.aclose()


class _Client(redis.asyncio.Redis):
    """After a failover the address leads to a new primary, while open connections still lead to the old one.

    Reads go on working there. So an outage on any connection ends the trust in all of them.
    """

    connection_pool: _Pool

    async def execute_command(self, *arguments: Any, **options: Any) -> Any:
        try:
            return await super().execute_command(*arguments, **options)  # type: ignore[no-untyped-call]
        except RedisError as error:
            if is_outage(error) and not isinstance(error, exceptions.OutOfMemoryError):
                self.connection_pool.trusted.clear()
            raise

    async def info_of_primaries(self, *sections: str) -> list[dict[str, Any]]:
        return [await self.info(*sections)]


class _ClusterClient(RedisCluster):
    """redis-py's errors about a cluster's shape are no `RedisError`, so they are raised as one here."""

    async def execute_command(self, *arguments: Any, **options: Any) -> Any:
        try:
            return await super().execute_command(*arguments, **options)
        except exceptions.RedisClusterException as error:
            if isinstance(error.__cause__, RedisError):
                raise error.__cause__ from None
            # A node refused to describe the cluster, and redis-py has wrapped that refusal twice.
            if error.__cause__ is not None and isinstance(error.__cause__.__context__, RedisError):
                raise error.__cause__.__context__ from None
            raise exceptions.ClusterError(str(error)) from None

    def get_node(
        self, host: str | None = None, port: int | None = None, node_name: str | None = None
    ) -> ClusterNode | None:
        """A new shard is not listed until it owns a slot, and redis-py cannot follow a key that has moved there."""
        node = super().get_node(host, port, node_name)
        if node is None and host and port:
            node = ClusterNode(host, port, PRIMARY, **self.connection_kwargs)
            self.nodes_manager.nodes_cache[node.name] = node
        return node

    async def info_of_primaries(self, *sections: str) -> list[dict[str, Any]]:
        await self.ping(target_nodes=self.PRIMARIES)  # The first command finds the nodes.
        return [await self.info(*sections, target_nodes=node) for node in self.get_primaries()]


def connect(settings: Settings) -> Any:
    """An asyncio client. It is `Any` because redis-py types each reply as a union of its sync and async forms."""
    try:
        _require_whole_password(settings.redis)
        match settings.redis_kind:
            case "cluster":
                return _to_cluster(settings)
            case "sentinel":
                return _through_sentinels(settings)
            case _:
                return _Client.from_pool(_Pool.from_url(settings.redis, **_OPTIONS))
    except (ValueError, TypeError):
        # The library's message can quote a piece of the password.
        raise SettingsError(
            f"{variable('redis')} is not a valid URL. Percent-encode any '/', '#' or '?' in its password. "
            "docs/redis.md shows the forms."
        ) from None


def _require_whole_password(text: str) -> None:
    """A bare '/', '#' or '?' ends the address, so the password's start would be taken for a host or a port."""
    url = urlsplit(text)
    names = (option.partition("=")[0] for option in url.query.split("&"))
    after_address = url.path + url.fragment + ("".join(names) if url.hostname else url.query)
    if url.scheme != "unix" and "@" in after_address:
        raise ValueError("the password is cut short")


def _to_cluster(settings: Settings) -> _ClusterClient:
    addresses, path, options = _taken_apart(settings)
    if path not in ("", "0") or options.get("db"):
        raise SettingsError(f"A cluster has only database 0. Take the other out of {variable('redis')}.")
    nodes = [ClusterNode(*address) for address in addresses]
    # The addresses in the URL stay known, because every node may come back under a new one.
    return _ClusterClient(startup_nodes=nodes, dynamic_startup_nodes=False, **options)


def _through_sentinels(settings: Settings) -> redis.asyncio.Redis:
    addresses, path, options = _taken_apart(settings)
    service, _, database = path.partition("/")
    if not service:
        raise SettingsError(f"{variable('redis')} must name the primary, as in redis+sentinel://HOST:26379/NAME.")
    for_sentinels = {name: value for name, value in options.items() if name.startswith("ssl") or name == "protocol"}
    for_sentinels |= {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    for_sentinels |= dict.fromkeys(("socket_timeout", "socket_connect_timeout"), _SENTINEL_TIMEOUT_S)
    sentinels = Sentinel(addresses, sentinel_kwargs=for_sentinels)
    options.setdefault("db", int(database or 0))
    return _Client.from_pool(_SentinelPool(service, sentinels, **options))  # type: ignore[no-untyped-call]


def _taken_apart(settings: Settings) -> tuple[list[tuple[str, int]], str, dict[str, Any]]:
    """The addresses of a URL that can have several, its path, and its credentials and options for redis-py."""
    url = urlsplit(settings.redis)
    credentials, _, hosts = url.netloc.rpartition("@")
    addresses = []
    for host in hosts.split(","):
        address = urlsplit(f"//{host}")
        if not address.hostname:
            raise ValueError("a host is missing")
        addresses.append((address.hostname, address.port or _DEFAULT_PORTS[settings.redis_kind]))
    options = _OPTIONS | parse_url(f"redis://{credentials}@?{url.query}")
    return addresses, url.path.strip("/"), options | {"ssl": url.scheme.startswith("rediss")}
