"""How much memory a worker may use, and how much of that is for its state."""

import contextlib
import math
import os
from pathlib import Path

MB = 2**20
# The program with its kernels loaded, Kafka's buffers, and a batch on its way.
BASE_MB = 400
# Of the rest. What is left over is for forked children, and for records that wait for a compaction.
STATE_SHARE = 0.7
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


def state_bytes(memory_mb: int) -> int:
    """What the state may take in a worker of this size.

    >>> needed_mb(state_bytes(2000))
    2000
    """
    return int(STATE_SHARE * (memory_mb - BASE_MB) * MB)


def needed_mb(n_state_bytes: int) -> int:
    """The size of a worker whose state may take so much."""
    return BASE_MB + math.ceil(n_state_bytes / STATE_SHARE / MB)
