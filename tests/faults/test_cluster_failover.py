"""A Redis Cluster loses a primary, and moves slots, while events flow. Afterwards everything equals the reference."""

import time
from contextlib import ExitStack, contextmanager

import pytest

from tests.failover import falling_behind, is_primary, move_slot, shard_of, wait_until_in_step
from tests.faults.system import System, asking, chaos_only
from tests.wire import eventually
from worker.local import LocalRedisCluster
from worker.runtime.budget import BASE_MB
from worker.store.keys import Keys

pytestmark = chaos_only


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    options = {"cluster-node-timeout": 3000, "cluster-replica-validity-factor": 0}
    with LocalRedisCluster(tmp_path_factory.mktemp("cluster"), with_replicas=True, options=options) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def system(cluster, new_settings, tmp_path_factory):
    with ExitStack() as cleanup:
        yield System.started(tmp_path_factory.mktemp("workers"), new_settings(redis=cluster.url), cleanup)


def a_key_of(shard, system, cluster):
    keys = Keys(system.settings)
    if shard == "of the head":
        return keys.head
    return next(key for key in keys.part_prefixes if shard_of(cluster, key)[0] is not shard_of(cluster, keys.head)[0])


@contextmanager
def losing_two_compactions(system, cluster, shard):
    """Gives a primary and its replica, which is behind. The block kills the first, and waits for the failover."""
    key = a_key_of(shard, system, cluster)
    primary, replica = eventually(lambda: len(servers := shard_of(cluster, key)) == 2 and servers)
    with falling_behind(primary, replica):
        for _ in range(2):
            system.traffic.send(500)
            system.wire.settle()
            system.wait_until_compacted()
        yield primary, replica
    primary.start()
    wait_until_in_step(replica, primary)
    cluster.wait_until_whole()


def fail_over_under_traffic(system, cluster, shard):
    n_reloads = system.total("hybridcf_reloads_total")
    with losing_two_compactions(system, cluster, shard) as (primary, _), system.traffic.flowing():
        primary.kill()
        eventually(lambda: system.total("hybridcf_reloads_total") >= n_reloads + len(system.workers))


@pytest.mark.parametrize("shard", ["another", "of the head"])
def test_a_primary_is_killed_and_its_shard_goes_back_in_time(system, cluster, shard):
    with asking(system):
        fail_over_under_traffic(system, cluster, shard)
    system.verify_compacted()


def test_sleepers_outlast_a_shard_that_goes_back_in_time(cluster, new_settings, tmp_path, cleanup):
    system = System.started(tmp_path, new_settings(redis=cluster.url, memory_mb=BASE_MB + 1, tune_window=200), cleanup)
    eventually(lambda: system.traffic.send(500) or system.wire.ask(kind="status")["status"].get("n_asleep"))
    for shard in ("another", "of the head"):
        fail_over_under_traffic(system, cluster, shard)
        system.verify()
    assert system.wire.ask(kind="status")["status"]["n_asleep"]


def test_a_shard_goes_back_in_time_while_no_worker_runs(system, cluster):
    with losing_two_compactions(system, cluster, "another") as (primary, replica):
        for server in [*system.workers, primary]:
            server.kill()
        eventually(lambda: is_primary(replica))
    system.start_workers()
    system.verify_compacted()


@pytest.mark.parametrize("step", ["after-writing-a-chunk", "before-commit"])
def test_the_leader_is_killed_in_a_compaction(system, step):
    system.kill_in_compaction(step)
    system.verify_compacted()


def test_every_worker_leads(system):
    with system.ordering("claim-lease"):
        with system.traffic.flowing():
            time.sleep(15)
        system.verify_compacted()


def test_slots_move_to_a_new_shard_and_between_the_old_ones(system, cluster):
    keys = Keys(system.settings)
    newcomer = cluster.add_node()
    cluster.wait_until_whole()
    n_reloads = system.total("hybridcf_reloads_total")
    with system.traffic.flowing(), asking(system):
        for key in [keys.head, *keys.part_prefixes[:12]]:
            move_slot(cluster, key, newcomer, after_each_key=lambda: time.sleep(0.1))
        for key in [*keys.part_prefixes[12:18], keys.head]:
            source = shard_of(cluster, key)[0]
            move_slot(cluster, key, next(node for node in cluster.nodes if is_primary(node) and node is not source))
    system.verify_compacted()
    assert newcomer.command("KEYS", "*:users")
    assert system.total("hybridcf_reloads_total") == n_reloads
