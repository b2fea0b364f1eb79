"""Several workers in one namespace, seeded traffic for them, and the comparison with its reference."""

import dataclasses
import json
import math
import os
import sys
import threading
from contextlib import contextmanager
from functools import cached_property

import pytest
from redis import Redis

from hybridcf.changes.entities import USERS
from hybridcf.changes.interactions import INTERACTIONS
from hybridcf.changes.ratings import RATINGS
from tests.commands import ROOT
from tests.faults.traffic import Traffic
from tests.wire import PATIENCE_S, Wire, eventually, metric, post
from worker.local import LocalWorker, free_port
from worker.replica.loading import load_engine
from worker.runtime.waiting import retried
from worker.store import is_outage
from worker.store.snapshot import Snapshot
from worker.tuning.commands import with_store

CHAOS = bool(os.environ.get("HYBRIDCF_TEST_CHAOS"))
SEED = int(os.environ.get("HYBRIDCF_TEST_SEED", "0"))

chaos_only = pytest.mark.skipif(not CHAOS, reason="runs in `make chaos`")


class SabotagedWorker(LocalWorker):
    def prepare(self):
        return [sys.executable, "-m", "tests.faults.sabotage"]

    def environment(self):
        folders = [str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
        return super().environment() | {"PYTHONPATH": os.pathsep.join(folders)}

    @property
    def exit_status(self):
        return self._process.poll()

    def order(self, fault):
        """Returns the file whose presence asks for the fault."""
        (path := self.folder / fault).touch()
        return path


class System:
    def __init__(self, folder, settings, cleanup):
        self.settings = settings
        self.workers = []
        self.wire = cleanup.enter_context(Wire(settings))
        self.traffic = Traffic(self.wire, SEED)
        self._folder = folder
        self._cleanup = cleanup

    @classmethod
    def started(cls, folder, settings, cleanup):
        """A system whose workers have taken in enough traffic to give every user a list."""
        system = cls(folder, settings, cleanup)
        for _ in range(3 if CHAOS else 2):
            system.add_worker(SabotagedWorker)
        system.start_workers()
        system.traffic.send(5000)
        system.wire.settle()
        return system

    @cached_property
    def stored(self):
        """A plain client, for a single Redis."""
        return self._cleanup.enter_context(Redis.from_url(self.settings.redis))

    def add_worker(self, kind, *arguments, **changes):
        settings = dataclasses.replace(self.settings, http_port=free_port(), **changes)
        worker = kind(self._folder / f"worker-{len(self.workers)}", settings, *arguments)
        self._cleanup.callback(worker.kill)
        self.workers.append(worker)
        return worker

    def key(self, name):
        return f"{self.settings.namespace}:{name}"

    def start_workers(self):
        for worker in self.workers:
            worker.start(wait=False)
        for worker in self.workers:
            worker.wait_until_ready()

    def kill_one(self, fault):
        """Whichever worker comes to that step first dies there."""
        self.workers[0].order(f"../{fault}")
        self._wait_for_a_death()

    def kill_in_compaction(self, step):
        """The leader dies at that step, and starts again under traffic."""
        self.workers[0].order(f"../kill-{step}")
        self.traffic.send(1000)
        self._wait_for_a_death()
        with self.traffic.flowing():
            self.start_workers()

    def _wait_for_a_death(self):
        eventually(lambda: not all(worker.running for worker in self.workers))

    @contextmanager
    def ordering(self, fault):
        """Every worker has the fault during the block."""
        orders = [worker.order(fault) for worker in self.workers]
        try:
            yield
        finally:
            for order in orders:
                order.unlink()

    def total(self, name, **labels):
        return sum(metric(worker, name, **labels) for worker in self.workers)

    def verify(self, workers=None):
        """Nothing lost, nothing counted twice, every bad event dead-lettered, and all workers in agreement."""
        workers = workers or self.workers
        traffic = self.traffic
        after = self.wire.flush()
        profiles = traffic.profiles()
        for worker in workers:
            status = eventually(lambda worker=worker: post(worker, kind="status", after=after).get("status"))
            assert (status["n_ratings"], status["n_outdated"]) == (len(traffic.standing()), traffic.n_late)
            assert status.get("n_interactions", 0) == traffic.n_interactions()
            assert {
                user: rounded(post(worker, kind="profile", user_id=user)["profile"]) for user in profiles
            } == profiles

        self.verify_stored()
        eventually(lambda: traffic.bad <= {letter.value() for letter in self.wire.tail("dead-letters").poll()})
        eventually(lambda: self._agree(workers))

    def verify_compacted(self, workers=None):
        """The journal empties, and the profiles in Redis are right."""
        self.verify(workers)
        self.wait_until_compacted()
        found = self._read(_stored_profiles)
        assert {user.decode(): rounded(json.loads(text)) for user, text in found.items()} == self.traffic.profiles()
        self.verify_stored()

    def wait_until_compacted(self):
        eventually(lambda: not self._read(lambda store: store.redis.exists(store.keys.journal)))

    def _read(self, action):
        """It waits for a Redis that is still failing over."""
        return with_store(self.settings, lambda store: retried(lambda: action(store), is_outage, PATIENCE_S, "Redis"))

    def verify_stored(self):
        """A new worker would find every event in Redis, once."""
        engine = load_engine(self.settings)
        rows = zip(*engine.export(RATINGS), strict=True)
        assert {(user, item): (time, given(value)) for user, item, value, time in rows} == self.traffic.ratings
        log = engine.export(INTERACTIONS)
        events = zip(log.user_ids, log.item_ids, log.events, log.times, strict=True)
        assert dict(zip(events, map(given, log.values), strict=True)) == self.traffic.interactions
        assert len(log.times) == len(self.traffic.interactions)
        assert {merge.visitor: merge.id for merge in engine.export(USERS).merges} == self.traffic.merges

    def _agree(self, workers):
        def view(worker):
            assert post(worker, kind="status")["status"]["stale_rows"] == 0
            questions = [{"kind": "similar_items", "item_id": "i1"}, {"kind": "similar_users", "user_id": "u1"}]
            answers = [post(worker, timestamp=1_800_000_000, **each) for each in [*questions, {"user_id": "u2"}]]
            return [(each.get("weights_version"), [entry["score"] for entry in each["items"]]) for each in answers]

        # Two releases hold the same events, but need not score them alike.
        for release in {type(worker) for worker in workers}:
            first, *others = (view(worker) for worker in workers if type(worker) is release)
            assert others == [[(version, pytest.approx(scores, abs=1e-3)) for version, scores in first]] * len(others)
        return True


async def _stored_profiles(store):
    return await Snapshot(store, await store.head()).table("profiles")


def given(number):
    return None if math.isnan(number) else number


def rounded(profile):
    return profile | {"mean_rating": pytest.approx(profile["mean_rating"], abs=1e-3)}


@contextmanager
def asking(system):
    """Requests flow over Kafka during the block, and each must get a list."""
    sent, stop = [], threading.Event()

    def ask():
        while not stop.wait(0.02):
            sent.append(system.wire.send({"user_id": "u1"}))

    thread = threading.Thread(target=ask)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    assert sent
    assert [answer for answer in map(system.wire.answer_to, sent) if not answer.get("items")] == []
