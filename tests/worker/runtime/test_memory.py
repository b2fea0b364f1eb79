"""Freed memory goes back to the system."""

import platform
import subprocess
import sys

import pytest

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
