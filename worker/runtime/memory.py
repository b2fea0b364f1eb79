"""Measures the memory that a worker uses, and returns what it has freed to the system."""

import ctypes

import psutil

# glibc keeps what a load or a backlog has freed, which can be more than the model itself. Other C libraries lack this.
_LIBC = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_LIBC, "malloc_trim")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_LARGE_BYTES = 4 * 2**20


def release_large_blocks_at_once() -> None:
    """Left to itself, glibc comes to keep arrays of up to 32 MB in its heap, and each repacking leaves a hole there."""
    if _IS_GLIBC:
        _LIBC.mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)
        # Setting one threshold stops the other from adapting, and it starts too low for a batch's arrays.
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 4 * _LARGE_BYTES)


def release_freed() -> None:
    """It releases the GIL, so call it in a thread."""
    if _IS_GLIBC:
        _LIBC.malloc_trim(0)


def uses_more_than(n_bytes: int) -> bool:
    """Counts this process's resident pages, and those that a child shares with nobody. Call it in a thread."""
    own = psutil.Process()
    left, children = n_bytes - own.memory_info().rss, own.children()
    try:
        # The first sum is never the smaller one, and it needs no walk over each child's pages.
        return bool(
            sum(child.memory_info().rss for child in children) > left
            and sum(child.memory_full_info().uss for child in children) > left
        )
    except psutil.Error:  # A child has just ended.
        return False
