"""Runs a real worker that misbehaves at an exact step, once a file named after the fault appears in its folder."""

import asyncio
import contextlib
import os
import signal
import sys
from pathlib import Path

from hybridcf.changes import RatingBatch
from hybridcf.engine import Engine
from tests.faults.traffic import LATE
from worker.background.membership import Membership
from worker.cli import main
from worker.ingest.consumer import Ingest
from worker.kafka.writer import Writer
from worker.replica.follower import Replica
from worker.store import Store, scripts

WORKER_PID = os.getpid()


def strike(step):
    for action, number in (("kill", signal.SIGKILL), ("freeze", signal.SIGSTOP)):
        # An order in the folder above is for any worker, and only one of them can remove it.
        for folder in (".", ".."):
            with contextlib.suppress(FileNotFoundError):
                Path(folder, f"{action}-{step}").unlink()
                os.kill(WORKER_PID, number)
                if os.getpid() != WORKER_PID:
                    os._exit(1)


def holds_a_late_event(_store, entry):
    """Only such a batch shows in the counts if it is applied twice."""
    return any(
        LATE in memoryview(change.times).cast("d") for change in entry.changes if isinstance(change, RatingBatch)
    )


def around(owner, method, step, only_if=lambda *_: True):
    original = getattr(owner, method)

    async def wrapped(*arguments, **options):
        if not only_if(*arguments):
            return await original(*arguments, **options)
        strike(f"before-{step}")
        result = await original(*arguments, **options)
        strike(f"after-{step}")
        return result

    setattr(owner, method, wrapped)


def hanging(owner, method, fault):
    original = getattr(owner, method)

    async def wrapped(self):
        while Path(fault).exists():
            await asyncio.sleep(0.05)
        await original(self)

    setattr(owner, method, wrapped)


def sabotage():
    around(Writer, "deliver", "dead-letters")
    around(Store, "append_events", "write", holds_a_late_event)
    around(Store, "run", "commit", lambda _store, script, *_: script == scripts.COMMIT)
    around(Store, "run", "writing-a-chunk", lambda _store, script, *_: script == scripts.WRITE)
    around(Store, "trim", "trim")
    around(Store, "raise_format", "raising-the-format")
    hanging(Ingest, "step", "hang-ingest")
    hanging(Replica, "step", "hang-journal")

    run_round = Engine.run_round
    is_leader = Membership.is_leader.fget

    def tuning(*arguments, **options):
        strike("in-tuning")
        if Path("fail-tuning").exists():
            raise RuntimeError("sabotaged")
        return run_round(*arguments, **options)

    Engine.run_round = tuning
    Membership.is_leader = property(lambda self: Path("claim-lease").exists() or is_leader(self))


if __name__ == "__main__":
    sabotage()
    sys.argv[1:] = ["worker"]
    main()
