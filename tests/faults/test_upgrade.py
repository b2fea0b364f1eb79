"""The last release beside this code: its worker in a rolling upgrade, what it stored, and its docs' snippets."""

import io
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

from tests.commands import ROOT, environment, output_of, running
from tests.faults.system import CHAOS, SabotagedWorker, System, asking
from tests.test_docs import PAGES, run_blocks, runnable, served  # noqa: F401
from tests.wire import eventually, fetch, post
from worker.local.programs import cache_folder
from worker.replica.loading import load_engine
from worker.store import Store
from worker.store.head import NEWEST_FORMAT
from worker.tuning.commands import with_store

RELEASE = "5fb7205"
REFUSAL = f"Error: Redis holds this namespace in format {NEWEST_FORMAT}, and this release reads format 1."

# The release's own code loads, and pauses. It then follows the journal as far as it can, and compacts what it has.
LATE_COMPACTION = """
import asyncio, os
from worker import folding, snapshot
from worker.pacing import Pacer
from worker.settings import Settings
from worker.store import Store

async def main():
    settings = Settings(redis=os.environ["HYBRIDCF_REDIS"], namespace=os.environ["HYBRIDCF_NAMESPACE"])
    async with Store(settings) as store:
        head, copy = await store.head(), await snapshot.load(store, Pacer())
        input("loaded\\n")
        try:
            while found := await store.read(copy.position):
                for stored in found:
                    await copy.apply(stored, Pacer())
        except snapshot.DivergedError:
            print("stopped at", copy.position)
        copy.unfolded_records.append(copy.records.take_changed())
        copy.unfolded_profiles.append(copy.engine.take_changed_profiles())
        print("compacted", folding.write_fold(settings, copy, head))

asyncio.run(main())
"""


@pytest.fixture(scope="module")
def release():
    """The release's files. They stay in the user's cache, because its kernels take about a minute to compile."""
    tree = cache_folder() / f"release-{RELEASE}"
    if not tree.exists():
        archive = shutil.which("git") and subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
        if not archive or archive.returncode:
            pytest.skip(f"This checkout lacks commit {RELEASE}, as a shallow clone does. Run `git fetch --unshallow`.")
        tree.parent.mkdir(parents=True, exist_ok=True)
        unpacked = Path(tempfile.mkdtemp(dir=tree.parent))
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(unpacked)
        unpacked.rename(tree)
    return tree


class ReleasedWorker(SabotagedWorker):
    def __init__(self, folder, settings, tree):
        super().__init__(folder, settings)
        self.tree = tree

    def prepare(self):
        return [sys.executable, "-m", "worker", "worker"]

    def environment(self):
        inherited = {name: value for name, value in environment(self.settings).items() if "NUMBA" not in name}
        return inherited | {"PYTHONPATH": str(self.tree)}

    def run_command(self, *arguments):
        command = [sys.executable, "-m", "worker", *map(str, arguments)]
        return subprocess.run(command, cwd=self.folder, env=self.environment(), capture_output=True, text=True)


@pytest.fixture
def system(release, new_settings, tmp_path, cleanup):
    """One worker of the release, which has created the namespace and taken in some traffic."""
    system = System(tmp_path, new_settings(), cleanup)
    system.add_worker(ReleasedWorker, release)
    system.start_workers()
    system.traffic.has_interactions = False
    system.traffic.send(2000)
    assert stored_format(system) == 1
    return system


def stored_format(system):
    return int(system.stored.hget(system.key("head"), "format"))


def test_a_rolling_upgrade_waits_for_the_old_worker_which_stops_cleanly_if_it_comes_back(system):
    (old,) = system.workers
    new = system.add_worker(SabotagedWorker)
    with system.traffic.flowing(), asking(system):
        new.start()
    system.verify_compacted()
    assert len(with_store(system.settings, Store.census).applied) == 2
    assert not with_store(system.settings, Store.raise_format)

    # The old worker starts from what the new one has stored. A heartbeat holds the format meanwhile.
    system.stored.hset(system.key("workers"), "an-old-worker", f"{2**40} {2**50}")
    old.stop()
    system.traffic.send(500)
    system.wire.ask(kind="status")
    old.start()
    system.stored.hdel(system.key("workers"), "an-old-worker")
    system.verify()
    assert stored_format(system) == 1

    with system.traffic.flowing():
        old.signal(signal.SIGSTOP)
        for step, format_then in [("before", 1)] * CHAOS + [("after", NEWEST_FORMAT)]:
            new.order(f"kill-{step}-raising-the-format")
            new.start(wait=False)
            eventually(lambda: not new.running)
            assert stored_format(system) == format_then
        new.start()
        old.signal(signal.SIGCONT)
        eventually(lambda: not old.running)
    assert old.exit_status == 1
    assert REFUSAL in old.log_since_start()
    assert "Traceback" not in old.log_since_start()
    assert old.run_command("worker").stderr.startswith(REFUSAL)
    system.verify_compacted([new])
    assert fetch(new, "/healthz")[0] == 200


def test_interactions_and_merges_wait_in_kafka_for_the_last_old_worker_and_then_arrive(system, tmp_path):
    def counts_once_the_ratings_are_in():
        after = [each for each in system.wire.flush() if each["topic"] == system.wire.topic("ratings")]
        status = eventually(lambda: post(new, kind="status", after=after).get("status"))
        return status["n_ratings"], status["n_interactions"]

    (old,) = system.workers
    traffic = system.traffic
    new = system.add_worker(SabotagedWorker)
    new.start()
    system.wire.track("early", "i1", "view", 1_700_000_000)
    traffic.interactions["early", "i1", "view", 1_700_000_000] = None
    traffic.send(200)
    assert counts_once_the_ratings_are_in() == (len(traffic.standing()), 0)

    # An old worker would reject a merge from its own partition. This heartbeat stands for one that has other ones.
    system.stored.hset(system.key("workers"), "an-old-worker", f"{2**40} {2**50}")
    old.stop()
    traffic.has_interactions = True
    traffic.send(1000)
    assert traffic.merges
    eventually(lambda: "waits at an event that needs format 2" in new.log_since_start())
    traffic.send(200)
    assert counts_once_the_ratings_are_in() == (len(traffic.standing()), 0)
    assert old.run_command("export", tmp_path / "export").returncode == 0, "it can read all that is stored"

    system.stored.hdel(system.key("workers"), "an-old-worker")
    system.verify_compacted([new])
    assert stored_format(system) == NEWEST_FORMAT


def test_an_old_worker_that_was_starting_applies_nothing_beyond_the_upgrade_and_cannot_compact(system):
    async def upgrade(store):
        await store.census("a-new-worker")
        assert await store.raise_format()
        await store.leave("a-new-worker")

    (old,) = system.workers
    system.verify_compacted()
    system.stored.set(system.key("reading"), "")  # The next events stay in the journal.
    system.traffic.send(300)
    system.wire.settle()
    old.stop()
    options = {"stdin": subprocess.PIPE, "cwd": old.folder, "env": old.environment()}
    with running([sys.executable, "-u", "-c", LATE_COMPACTION], until="loaded", **options) as (starting, _):
        before_upgrade = with_store(system.settings, Store.head).last
        with_store(system.settings, upgrade)
        printed, _ = starting.communicate("\n")
    assert printed == f"stopped at {before_upgrade}\ncompacted False\n"
    new = system.add_worker(SabotagedWorker)
    new.start()
    system.traffic.send(300)
    system.verify_compacted([new])


def test_a_namespace_and_an_export_of_the_release_open_whole(system, new_settings, tmp_path, cleanup):
    def view(worker):
        users = [*system.traffic.profiles(), "ann", "gone"]
        counts = post(worker, kind="status")["status"]
        return (
            [counts[name] for name in ("n_users", "n_items", "n_ratings")],
            {user: post(worker, kind="profile", user_id=user).get("profile") for user in users},
            {(each["item_id"], each.get("title")) for each in post(worker, user_id="ann", n=1000)["items"]},
        )

    (old,) = system.workers
    wire = system.wire
    wire.publish("users", {"user_id": "ann", "attributes": {"age": 30, "likes": ["tea", "jam"]}})
    wire.publish("items", {"item_id": "jam", "title": "Jam, «sweet»", "attributes": {"price": 2.5}})
    wire.publish("items", {"item_id": "sold-out", "available": False})
    wire.publish("users", {"user_id": "gone", "deleted": True})
    wire.settle()
    assert old.run_command("weights", "rollback", "threshold", "--to", 0).returncode == 0
    assert old.run_command("export", tmp_path / "export").returncode == 0
    expected = view(old)
    assert ("jam", "Jam, «sweet»") in expected[-1]
    old.stop()

    restored = System(tmp_path / "restored", new_settings(), cleanup)
    restored.traffic = system.traffic
    for each in (system, restored):
        each.add_worker(SabotagedWorker).start(wait=False)
    for each in (system, restored):
        each.workers[-1].wait_until_ready()
    output_of("import", tmp_path / "export", settings=restored.settings)
    for each in (system, restored):
        each.wire.rate("gone", "jam", 5, timestamp=1_700_000_000)
        each.wire.settle()
        assert view(each.workers[-1]) == expected
        each.verify_stored()
        assert load_engine(each.settings).weights("threshold").version == 1


def test_the_snippets_in_the_docs_of_the_release_still_run(release, request):
    """tests/test_docs.py runs today's pages. A page is run here if it had a block that they no longer have."""
    absent = [tool for tool in ("kcat", "curl", "redis-cli") if not shutil.which(tool)]
    absent += [] if os.environ.get("HYBRIDCF_TEST_DATA") else ["ml-100k"]
    todays = {block for page in PAGES for block in runnable(page)}
    pages = [runnable(page) for page in [release / "README.md", *sorted(release.glob("docs/*.md"))]]
    assert any(pages)
    for blocks in pages:
        usable = [block for block in blocks if not any(need in block.text for need in absent)]
        if not todays.issuperset(usable):
            request.getfixturevalue("run_blocks")(usable)
