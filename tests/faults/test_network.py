"""The network goes silent between one worker and Kafka or Redis. Afterwards everything equals the reference."""

import time
from contextlib import ExitStack

import pytest

from tests.failover import Proxy, kafka_behind_a_proxy
from tests.faults.system import SabotagedWorker, System, asking, chaos_only
from tests.wire import eventually, fetch, metric, post
from worker.store import Store
from worker.tuning.commands import with_store

pytestmark = chaos_only

# Longer than a session, a lease, and any step's wait for a silent server.
SILENCE_S = 25


@pytest.fixture(scope="module")
def lasting():
    with ExitStack() as cleanup:
        yield cleanup


@pytest.fixture(scope="module")
def proxied_kafka(tmp_path_factory, lasting):
    return kafka_behind_a_proxy(tmp_path_factory.mktemp("kafka"), lasting)


@pytest.fixture(scope="module")
def kafka(proxied_kafka):
    return proxied_kafka[0]


@pytest.fixture
def proxies(proxied_kafka, redis, cleanup):
    return {"kafka": proxied_kafka[1], "redis": Proxy(redis.port, cleanup)}


@pytest.fixture
def system(new_settings, proxies, tmp_path, cleanup):
    """The first worker leads, and reaches both servers through the proxies."""
    system = System(tmp_path, new_settings(stall_timeout_s=SILENCE_S), cleanup)
    through = {"kafka": f"127.0.0.1:{proxies['kafka'].port}", "redis": f"redis://127.0.0.1:{proxies['redis'].port}"}
    system.add_worker(SabotagedWorker, **through).start()
    eventually(lambda: with_store(system.settings, Store.census).leader)
    system.add_worker(SabotagedWorker).start()

    def is_shared_out():
        system.traffic.send(1000)
        system.wire.settle()
        return all(metric(worker, "hybridcf_events_total") for worker in system.workers)

    eventually(is_shared_out)
    return system


@pytest.mark.parametrize("server", ["kafka", "redis"])
def test_a_worker_is_cut_off_and_the_other_takes_its_share(system, proxies, server):
    cut_off, other = system.workers
    with proxies[server].silent():
        with system.traffic.flowing(), asking(system):
            eventually(lambda: metric(cut_off, f"hybridcf_{server}_up") == 0)
            time.sleep(SILENCE_S)
        assert post(cut_off, user_id="u1")["items"]
        assert fetch(cut_off, "/healthz")[0] == 200
        system.verify_compacted([other])
    n_events = metric(cut_off, "hybridcf_events_total")
    with system.traffic.flowing():
        eventually(lambda: metric(cut_off, "hybridcf_events_total") > n_events)
    system.verify_compacted()
