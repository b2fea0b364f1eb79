"""How much memory a worker may use, and how much its state makes it need."""

import contextlib
import os
from pathlib import Path

MB = 2**20
# The program with its kernels loaded, Kafka's buffers, and a batch on its way.
BASE_MB = 400
# While a forked child runs, each page that the worker writes is there twice. That comes to nearly all of the users'
# pages, and to few of the catalogue's. The users' factor also covers the records that wait for a compaction.
CATALOGUE_FACTOR, USERS_FACTOR = 1.25, 2.3
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# A container is the worker's own. A machine may also run Redis and Kafka.
_CONTAINER_SHARE, _MACHINE_SHARE = 0.9, 0.5


def default_mb() -> int:
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for path in _CONTAINER_LIMITS:
        # A container without a limit says "max", or a huge number.
        with contextlib.suppress(OSError, ValueError):
            if (limit := int(Path(path).read_text())) < machine:
                return int(_CONTAINER_SHARE * limit / MB)
    return int(_MACHINE_SHARE * machine / MB)


def needed_bytes(catalogue: int, users: int) -> int:
    """The size of a worker whose catalogue and users take so many bytes.

    >>> needed_bytes(80 * MB, 100 * MB) // MB
    730
    """
    return BASE_MB * MB + round(CATALOGUE_FACTOR * catalogue + USERS_FACTOR * users)
