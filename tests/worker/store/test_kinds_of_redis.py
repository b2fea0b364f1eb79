"""A worker and the commands on a real Redis Cluster and behind a real Sentinel, and the URLs that name them."""

import asyncio
import dataclasses
import json
import zlib
from contextlib import ExitStack

import pytest
from redis import RedisCluster, RedisError

from tests.commands import output_of
from tests.failover import Sentinel, WatchedRedis, is_primary
from tests.secured import PASSWORD, Certificates, secured_redis
from tests.wire import Wire, eventually
from worker.cli.repair import repair
from worker.local import LocalRedis, LocalWorker, free_port
from worker.replica.loading import load_engine
from worker.settings import Settings, SettingsError
from worker.store import DamageError, Store, StoreError, explained, is_outage
from worker.store.compaction import tend
from worker.store.entries import Entry

T = 1_700_000_000


def opened(url):
    """Opens a namespace, and uses what a worker does."""

    async def use():
        async with Store(settings) as store:
            await store.open()
            await tend(store)
            start = (await store.head()).last
            return await store.append(Entry([])) and await store.read(start) and await store.memory()

    settings = Settings(redis=url, namespace="shop")
    with explained(settings):
        return asyncio.run(use())


def test_a_worker_and_the_commands_on_a_cluster(on_cluster, cluster, tmp_path, capsys):
    def key(table, field):
        return f"{on_cluster.namespace}:{{part{zlib.crc32(field.encode()) % 64}}}:{table}"

    users = [f"u{n}" for n in range(200)]
    with RedisCluster(host="127.0.0.1", port=cluster.nodes[0].port, protocol=2) as client:
        with LocalWorker(tmp_path / "worker", on_cluster), Wire(on_cluster) as wire:
            for user_id in [*users, "gone"]:
                wire.rate(user_id, "tea", 5, T)
            eventually(lambda: client.hget(key("profiles", "gone"), "gone"))
            wire.publish("users", {"user_id": "gone", "deleted": True})
            eventually(lambda: not client.hget(key("profiles", "gone"), "gone"))
            assert json.loads(client.hget(key("profiles", "u7"), "u7"))["n_ratings"] == 1
            output_of("weights", "rollback", "adaptive", "--to", 0, settings=on_cluster)
            eventually(lambda: not client.exists(f"{on_cluster.namespace}:{{{on_cluster.namespace}}}:journal"))
        assert all(node.command("KEYS", f"{on_cluster.namespace}:*:users") for node in cluster.nodes[:3])

        index = client.hget(key("user-index", "u7"), "u7").decode()
        client.hset(key("users", index), index, "cut")
        with pytest.raises(DamageError) as raised:
            load_engine(on_cluster)
        assert raised.value.key == key("users", index)
    repair(on_cluster)
    assert "of the user 'u7' are missing" in capsys.readouterr().out
    assert f"{len(users) - 1}  {tmp_path}/export/ratings" in output_of(
        "export", tmp_path / "export", settings=on_cluster
    )


def test_the_store_follows_the_primary_that_a_sentinel_names(run, new_settings, tmp_path):
    async def test(store):
        first = await store.append(Entry([]))
        await store.redis.wait(1, 0)
        watched.primary.kill()
        while True:
            try:
                position = await store.append(Entry([]), basis=first)
                break
            except RedisError as error:
                assert is_outage(error)  # noqa: PT017
                await asyncio.sleep(0.1)
        assert is_primary(watched.replica)
        assert [each.position for each in await store.read(first)] == [position]

    with ExitStack() as cleanup:
        watched = WatchedRedis(tmp_path, cleanup, n_sentinels=1)
        # The first Sentinel of the URL is down.
        url = watched.url.replace("//", f"//127.0.0.1:{free_port()},") + "/3"
        run(lambda store: asyncio.wait_for(test(store), 120), new_settings(redis=url))
        assert b"db3:" in watched.replica.command("INFO", "keyspace")


def test_tls_and_passwords_through_a_sentinel(tmp_path):
    certificates = Certificates(tmp_path)
    with secured_redis(tmp_path / "redis", certificates) as primary:
        port = free_port()
        lines = [f"{name} {value}" for name, value in primary.options.items() if name.startswith("tls-")]
        lines += ["port 0", f"tls-port {port}", "tls-replication yes", f"tls-ca-cert-file {certificates.ca_file}"]
        lines += ["requirepass watchword", f"sentinel auth-pass shop {PASSWORD}"]
        with Sentinel(tmp_path / "sentinel", primary, 1, lines, port):
            url = f"rediss+sentinel://:{PASSWORD}@127.0.0.1:{port}/shop?ssl_ca_certs={certificates.ca_file}"
            assert opened(f"{url}&sentinel_password=watchword")
            with pytest.raises(StoreError, match="Check the Sentinels' addresses, their password") as raised:
                opened(f"{url}&sentinel_password=mistaken")
            assert "mistaken" not in str(raised.value)
            assert PASSWORD not in str(raised.value)


def test_tls_and_the_documented_rights_on_a_cluster(tmp_path):
    certificates = Certificates(tmp_path)
    node = secured_redis(tmp_path / "redis", certificates)
    node.options |= {"cluster-enabled": "yes", "cluster-port": free_port(), "tls-cluster": "yes"}
    node.options |= {"tls-ca-cert-file": certificates.ca_file, "cluster-announce-ip": "127.0.0.1"}
    login = {"ssl": True, "ssl_ca_certs": certificates.ca_file, "password": PASSWORD}
    with node:
        node.command("CLUSTER", "ADDSLOTSRANGE", 0, 16383, **login)
        node.command("ACL", "SETUSER", "worker", "on", ">secret", "~shop:*", "+@all", "-@dangerous", "+info", **login)
        eventually(lambda: b"state:ok" in node.command("CLUSTER", "INFO", **login))
        url = f"rediss+cluster://worker:secret@127.0.0.1:{node.port}?ssl_ca_certs={certificates.ca_file}"
        assert opened(url)
        with pytest.raises(StoreError, match="Check the user and password"):
            opened(url.replace("secret", "mistaken"))


def test_the_wrong_kind_of_url_is_named(cluster, tmp_path):
    with pytest.raises(StoreError, match=r"Begin HYBRIDCF_REDIS with redis\+cluster://"):
        opened(cluster.nodes[0].url)
    with LocalRedis(tmp_path) as single, pytest.raises(StoreError, match=r"Take \+cluster out"):
        opened(single.url.replace("redis", "redis+cluster"))
    with pytest.raises(StoreError, match="Start it"):
        opened(f"redis+cluster://127.0.0.1:{free_port()}")


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("redis+cluster://127.0.0.1:1/2", "only database 0"),
        ("redis+cluster://127.0.0.1:1,", "not a valid URL"),
        ("redis+cluster://127.0.0.1:1?colour=red", "not a valid URL"),
        ("redis+cluster://:hid/den@127.0.0.1:1", "not a valid URL"),
        ("redis+sentinel://127.0.0.1:1", "must name the primary"),
        ("redis+sentinel://127.0.0.1:1/shop/first", "not a valid URL"),
    ],
)
def test_a_url_that_cannot_work_is_refused_without_being_quoted(url, complaint):
    with pytest.raises(SettingsError, match=complaint) as raised:
        Store(dataclasses.replace(Settings(), redis=url))
    assert "hid" not in str(raised.value)
