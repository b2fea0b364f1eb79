"""Reads of every sleeper's record, from a real Redis."""

import asyncio
import contextlib
from types import SimpleNamespace

import pytest

from hybridcf import Recommender
from hybridcf.changes import EntityBatch, RatingBatch, Sleep
from hybridcf.messages.events import RestoredMark
from hybridcf.state.erasures import mark_under
from worker.background import reporting
from worker.background.compaction import compact
from worker.cli.experiments.report import _fresh_report
from worker.replica import gate
from worker.replica.follower import Replica
from worker.replica.loading import load
from worker.replica.sleepers import SleeperReader
from worker.runtime import supervisor
from worker.runtime.budget import BASE_MB, MB
from worker.runtime.pacing import Pacer
from worker.store.compaction import tend
from worker.store.entries import Entry
from worker.store.errors import SnapshotGoneError
from worker.store.snapshot import Snapshot
from worker.tuning import commands

T = 1_700_000_000
USERS = [f"u{k}" for k in range(20)]


async def store_changes(store, replica, *changes):
    await replica.reach(await store.append(Entry(list(changes))), 30)
    assert await compact(store, replica.local, await store.head())
    await tend(store)


@contextlib.asynccontextmanager
async def with_sleepers(store):
    """Gives a replica that follows the journal, and its reader."""
    replica = Replica(store, None, Pacer(), await load(store, Pacer()), None)

    async def follow():
        while True:
            await replica.step()

    following = asyncio.create_task(follow())
    try:
        await store_changes(store, replica, RatingBatch.of((user, "tea", 5, T) for user in USERS), Sleep(USERS))
        replica.local.note_compacted(replica.local.compacted_until)
        yield replica, SleeperReader(store, replica, Pacer())
    finally:
        following.cancel()


def test_a_scan_goes_on_from_the_bucket_that_compactions_overtake(run, monkeypatch):
    read_bucket, tried = Snapshot.bucket, []

    async def test(store):
        async with with_sleepers(store) as (replica, sleepers):

            async def overtaken(snapshot, table, bucket):
                tried.append(bucket)
                if bucket == 3 and tried.count(3) <= 2:
                    await store_changes(store, replica, RatingBatch.of([("ann", "tea", 1, T + len(tried))]))
                return await read_bucket(snapshot, table, bucket)

            monkeypatch.setattr(Snapshot, "bucket", overtaken)
            assert {user async for records in sleepers.scan() for user in records} == set(USERS)
            assert tried[:7] == [0, 1, 2, 3, 3, 3, 4]
            await store.redis.delete(store.keys.named("generations"))
            with pytest.raises(SnapshotGoneError):
                await anext(sleepers.scan())

    run(test)


def test_a_long_scan_for_an_imported_mark_is_no_stall_until_it_stands_still(run, monkeypatch):
    read_bucket, clock, stalled = Snapshot.bucket, SimpleNamespace(now=0), []
    clock.monotonic = lambda: clock.now

    async def test(store):
        async with with_sleepers(store) as (replica, sleepers):
            health, way_in = supervisor.Health(60, lambda error: None), gate.Gate(store, replica, sleepers)
            health.progress["ingest"] = lambda: way_in.scanned_at

            async def slow(snapshot, table, bucket):
                if fields := await read_bucket(snapshot, table, bucket):
                    clock.now += 50
                    stalled.append(health.stalled())
                return fields

            async def ingest():
                mark = RestoredMark(mark_under(b"k" * 16, "u3"), T + 1)
                await replica.reach(await way_in.append(Entry([EntityBatch("user", [mark])])), 30)
                clock.now += 61
                stalled.append(health.stalled())

            monkeypatch.setattr(Snapshot, "bucket", slow)
            for module in (gate, supervisor):
                monkeypatch.setattr(module, "time", clock)
            await asyncio.wait_for(health.attempt("ingest", ingest), 60)
            assert replica.engine.status().n_users == len(USERS) - 1

    run(test)
    assert len(stalled) > 3
    assert (any(stalled[:-1]), stalled[-1]) == (False, ["ingest"])


def test_a_report_whose_sleepers_do_not_fit_adds_them_up_in_slices(run, monkeypatch, tmp_path):
    monkeypatch.setattr(reporting, "SLEEPERS_SHARE", 0)
    monkeypatch.setattr(commands, "require_worker", lambda store, seconds: asyncio.sleep(0))
    (tmp_path / "p.toml").write_text("[home.variants.control]\nshare = 0.5\n[home.variants.new]\nshare = 0.5\nn = 2\n")
    changes = []

    class Shop(Recommender):
        def apply(self, change):
            changes.append(change)
            return super().apply(change)

    shop, buyers = Shop(), [f"buyer{k}" for k in range(12)]
    shop.apply_placements(tmp_path / "p.toml")
    shop.recommend("silent", placement="home", timestamp=T)
    for k, user in enumerate(buyers):
        tracking = shop.recommend(f"visitor{k}" if k % 3 else user, placement="home", timestamp=T).tracking
        shop.merge_user(user, f"visitor{k}", T + 1)
        shop.track(user, "jam", "purchase" if k % 2 else "click", T + 2, value=k, tracking=tracking)

    async def test(store):
        async with with_sleepers(store) as (replica, sleepers):
            await store_changes(store, replica, *changes, Sleep(buyers[3:]))
            replica.local.note_compacted(replica.local.compacted_until)
            room = SimpleNamespace(memory_mb=BASE_MB, needed_bytes=lambda: BASE_MB * MB, sleepers=sleepers)
            reporter = reporting.Reporter(store, replica, SimpleNamespace(is_leader=True), room)
            asking = asyncio.create_task(_fresh_report(store))
            while not asking.done():
                await reporter.step()
            assert asking.result().experiments == shop.experiment_figures()
            assert sum(each.users for each in shop.report()["home"].values()) == len(buyers) + 1

    run(test)
