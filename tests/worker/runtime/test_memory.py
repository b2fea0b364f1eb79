"""What a worker uses is measured, and freed memory goes back to the system."""

import asyncio
import platform
import subprocess
import sys
import time
from functools import partial

import numpy as np
import psutil
import pytest

from worker.runtime.budget import MB
from worker.runtime.fork import StreamingChild
from worker.runtime.memory import uses_more_than

# The first array teaches glibc to keep the later ones in its heap, where the last one shields them from a trim.
KEPT_MB = """
import numpy as np, psutil
from worker.runtime.memory import release_large_blocks_at_once

release_large_blocks_at_once()
np.ones(3_000_000)
before = psutil.Process().memory_info().rss
arrays = [np.ones(1_000_000) for _ in range(20)]
del arrays[:-1]
print((psutil.Process().memory_info().rss - before) // 2**20)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is told")
def test_large_arrays_that_are_freed_leave_no_holes():
    assert int(subprocess.check_output([sys.executable, "-c", KEPT_MB])) < 20


def test_a_child_counts_with_the_memory_that_it_has_of_its_own():
    def hold(n_mb):
        held = np.ones(n_mb * MB, np.uint8)
        yield
        time.sleep(600)
        yield len(held)

    async def exceeds_with(n_mb):
        with StreamingChild(partial(hold, n_mb), niceness=0) as child:
            await anext(child.results(60))
            own = psutil.Process()
            servers = sum(each.memory_full_info().uss for each in own.children() if each.pid != child.pid)
            return uses_more_than(own.memory_info().rss + servers + 100 * MB)

    assert [asyncio.run(exceeds_with(n_mb)) for n_mb in (1, 200)] == [False, True]
