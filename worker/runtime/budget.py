"""How much memory a worker may use, and how much its state makes it need."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from hybridcf.tuning.window import DEFAULT_SIZE

MB = 2**20
# The program with its kernels loaded, Kafka's buffers, and a batch on its way.
BASE_MB = 400
# While a forked child runs, each page that the worker writes is there twice. That comes to nearly all of the users'
# pages, and to few of the catalogue's. The users' factor also covers the records that wait for a compaction.
CATALOGUE_FACTOR, USERS_FACTOR = 1.25, 2.3
# What a tuning round adds with a full window of the default size. A larger window gives it no more cases.
ROUND_MB = 350
# By the controllers in a line of /proc/self/cgroup, of which version 2 names none: the mount, and the limit's file.
_LIMIT_FILES = {"": ("sys/fs/cgroup", "memory.max"), "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes")}
# A container is the worker's own. A machine may also run Redis and Kafka.
_CONTAINER_SHARE, _MACHINE_SHARE = 0.9, 0.5


def default_mb(root: Path = Path("/")) -> int:
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limit = min(_limits(root), default=machine)
    return int((_CONTAINER_SHARE * limit if limit < machine else _MACHINE_SHARE * machine) / MB)


def _limits(root: Path) -> Iterator[int]:
    """The memory limits of this process's control group and of those above it, as a container or systemd sets them."""
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controllers, own = line.split(":", 2)
        if controllers in _LIMIT_FILES:
            mount, name = _LIMIT_FILES[controllers]
            innermost = Path(own.lstrip("/"))
            for group in (innermost, *innermost.parents):
                # A group without a limit says "max", or a huge number.
                with contextlib.suppress(OSError, ValueError):
                    yield int((root / mount / group / name).read_text())


def needed_bytes(catalogue: int, users: int, n_tuned_on: int = 0) -> int:
    """The size of a worker whose catalogue and users take so many bytes, and whose tuning window has so many events.

    >>> [needed_bytes(80 * MB, 100 * MB, n_events) // MB for n_events in (0, 10_000, 100_000, 1_000_000)]
    [730, 765, 1080, 1080]
    """
    for_a_round = ROUND_MB * MB * min(n_tuned_on / DEFAULT_SIZE, 1)
    return BASE_MB * MB + round(for_a_round + CATALOGUE_FACTOR * catalogue + USERS_FACTOR * users)
