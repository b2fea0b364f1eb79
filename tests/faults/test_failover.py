"""Redis fails over, behind one address or through Sentinels, while events flow. Afterwards all equals the reference."""

import pytest

from tests.failover import ReplicatedRedis, WatchedRedis, falling_behind, is_primary, wait_until_in_step
from tests.faults.system import System, asking, chaos_only
from tests.wire import eventually, fetch

pytestmark = chaos_only


@pytest.fixture
def pair(tmp_path, cleanup):
    return ReplicatedRedis(tmp_path, cleanup)


@pytest.fixture
def system(pair, new_settings, tmp_path, cleanup):
    return System.started(tmp_path, new_settings(redis=pair.url), cleanup)


def test_the_primary_is_demoted_and_the_address_follows_later(system, pair):
    with system.traffic.flowing(), asking(system):
        pair.swap_roles()
        eventually(lambda: system.total("hybridcf_redis_up") == 0)
        pair.move_address()
    system.verify_compacted()
    assert [fetch(worker, "/healthz")[0] for worker in system.workers] == [200] * len(system.workers)


def test_the_primary_is_killed_and_its_replica_is_behind(system, pair):
    with system.traffic.flowing(), asking(system):
        pair.detach_replica()
        n_events = system.total("hybridcf_events_total")
        eventually(lambda: system.total("hybridcf_events_total") > n_events + 500)
        pair.primary.kill()
        pair.move_address()
        eventually(lambda: system.total("hybridcf_reloads_total") >= len(system.workers))
    system.verify_compacted()


def test_sentinels_promote_a_replica_that_is_behind_and_then_hand_back(new_settings, tmp_path, cleanup):
    watched = WatchedRedis(tmp_path, cleanup, n_sentinels=3)
    system = System.started(tmp_path, new_settings(redis=watched.url), cleanup)
    with system.traffic.flowing(), asking(system), falling_behind(watched.primary, watched.replica):
        n_events = system.total("hybridcf_events_total")
        eventually(lambda: system.total("hybridcf_events_total") > n_events + 500)
        watched.sentinels[0].kill()
        watched.primary.kill()
        eventually(lambda: system.total("hybridcf_reloads_total") >= len(system.workers))
    system.verify_compacted()

    # In a planned failover the former primary goes on taking writes for some seconds, and they are lost.
    watched.primary.start()
    wait_until_in_step(watched.replica, watched.primary)
    sentinel = watched.sentinels[1]
    eventually(sentinel.can_fail_over)
    with system.traffic.flowing(), asking(system):
        sentinel.command("SENTINEL", "FAILOVER", "shop")
        eventually(lambda: is_primary(watched.primary) and not is_primary(watched.replica))
    system.verify_compacted()
