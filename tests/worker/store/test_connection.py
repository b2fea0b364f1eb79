"""Which of a real Redis's errors are waited out, what the others say, and how connections follow a failover."""

import asyncio
import dataclasses
from contextlib import ExitStack
from urllib.parse import quote

import pytest
from redis import ReadOnlyError, RedisError

from tests.failover import ReplicatedRedis
from worker.local import LocalRedis
from worker.runtime.waiting import holds_within
from worker.settings import Settings, SettingsError
from worker.store import StoreError, explain, is_outage
from worker.store.clients import connect
from worker.store.entries import Entry


@pytest.fixture
def own_redis(tmp_path):
    with LocalRedis(tmp_path) as server:
        yield server
        server.kill()


@pytest.fixture
def settings(new_settings, own_redis):
    return new_settings(namespace="shop", redis=own_redis.url)


async def error_of_a_write(store):
    with pytest.raises(RedisError) as raised:
        await store.append_events(Entry([], {"p": 1}), read_from={})
    return raised.value


@pytest.mark.parametrize(
    "trouble",
    [
        ["CONFIG", "SET", "maxmemory", 1],
        ["CONFIG", "SET", "min-replicas-to-write", 1],
        ["REPLICAOF", "127.0.0.1", "{own port}"],
    ],
    ids=["full", "too few replicas", "demoted"],
)
def test_trouble_that_can_pass_is_an_outage(run, own_redis, trouble):
    async def test(store):
        own_redis.command(*(own_redis.port if word == "{own port}" else word for word in trouble))
        assert is_outage(await error_of_a_write(store))

    run(test)


def test_a_replica_without_its_primary_and_a_dead_redis_are_outages(run, own_redis):
    async def test(store):
        own_redis.command("CONFIG", "SET", "replica-serve-stale-data", "no")
        own_redis.command("REPLICAOF", "127.0.0.1", own_redis.port)
        with pytest.raises(RedisError, match="MASTER") as raised:
            await store.head()
        assert is_outage(raised.value)
        own_redis.kill()
        assert is_outage(await error_of_a_write(store))

    run(test)


def test_a_busy_redis_is_an_outage(run, own_redis):
    async def test(store):
        async def is_refused():
            try:
                await store.head()
            except RedisError as error:
                return "BUSY" in str(error) and is_outage(error)

        own_redis.command("CONFIG", "SET", "busy-reply-threshold", 10)
        endless = asyncio.create_task(store.redis.eval("while true do end", 0))
        assert await holds_within(60, is_refused)
        own_redis.kill()
        await asyncio.gather(endless, return_exceptions=True)

    run(test)


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        (["SET", "shop:offsets", "text"], "WRONGTYPE.*only workers write the keys shop:"),
        (["HSET", "shop:head", "last", "text"], "script.*Waiting would not help"),
        (["ACL", "SETUSER", "default", "-evalsha"], "no permissions.*the rights it needs"),
    ],
    ids=["wrong type", "script error", "no permission"],
)
def test_a_fault_that_cannot_pass_is_no_outage_and_names_its_cause(run, settings, own_redis, fault, advice):
    async def test(store):
        own_redis.command(*fault)
        return await error_of_a_write(store)

    error = run(test)
    assert not is_outage(error)
    with pytest.raises(StoreError, match=advice):
        raise explain(settings, error)


def test_a_user_without_info_is_told_so_and_the_documented_rights_suffice(run, settings, own_redis):
    async def test(store):
        return await store.append(Entry([])), await store.census("a", bid=True), await store.memory()

    limited = dataclasses.replace(settings, redis=own_redis.url.replace("//", "//worker:secret@"))
    own_redis.command("ACL", "SETUSER", "worker", "on", ">secret", "~shop:*", "+@all", "-@dangerous")
    with pytest.raises(StoreError, match=r"may not run INFO.*\+info"):
        run(test, limited)
    own_redis.command("ACL", "SETUSER", "worker", "+info")
    assert all(run(test, limited))


def test_after_a_failover_every_connection_moves_to_the_new_primary(run, new_settings, tmp_path):
    async def test(store):
        async def ports():
            return {info["tcp_port"] for info in await asyncio.gather(*(store.redis.info("server") for _ in range(8)))}

        start = (await store.head()).last
        assert await ports() == {pair.primary.port}
        pair.swap_roles()
        assert isinstance(await error_of_a_write(store), ReadOnlyError)
        assert await ports() == {pair.primary.port}, "the address has not moved yet"
        pair.move_address()
        assert isinstance(await error_of_a_write(store), ReadOnlyError)
        assert await ports() == {pair.primary.port}
        reading = asyncio.create_task(store.read(start, wait_ms=4000))
        position = await store.append(Entry([]))
        assert [stored.position for stored in await reading] == [position]

    with ExitStack() as cleanup:
        pair = ReplicatedRedis(tmp_path, cleanup)
        run(test, new_settings(redis=pair.url))


@pytest.mark.parametrize("password", ["/Xy9abc", "4711/abc", "4711#abc", "4711?abc", "?a=b", "a@b/c"])
def test_a_password_that_ends_the_address_early_is_refused(password):
    with pytest.raises(SettingsError, match="Percent-encode"):
        connect(Settings(redis=f"redis://:{password}@127.0.0.1"))
    assert connect(Settings(redis=f"redis://:{quote(password, safe='')}@127.0.0.1?client_name=a@b"))
