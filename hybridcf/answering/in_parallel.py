"""Works through the parts of a long job on several cores.

Kernels share their working space, and Python takes a third of a list's time, so threads would not do. Forked
processes read the engine's memory as it was at the fork, and nothing is copied to them.
"""

import multiprocessing
import os
import sys
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager
from typing import Any, TypeVar

Part = TypeVar("Part")
Result = TypeVar("Result")

MOST_PROCESSES = 8  # A container may see many more cores than it may use.
_LEAST_PARTS_EACH = 4

_inherited: dict[str, Callable[[Any], Any]] = {}  # It is filled only in the children.


def in_parallel(
    work: Callable[[Part], Result],
    parts: Sequence[Part],
    lock: AbstractContextManager[Any],
    n_processes: int | None,
    niceness: int = 0,
) -> Generator[Result, None, None]:
    """The results, in order. Once the first is taken, children work on the others whether or not those are.

    What `work` changes may be lost. It forks under `lock`, so no child sees half a change.
    """
    if (n_children := min(n_usable_processes(n_processes), len(parts) // _LEAST_PARTS_EACH)) < 2:
        yield from map(work, parts)
        return
    first = work(parts[0])  # It loads the kernels and fills the caches, which the children then inherit.
    children = ProcessPoolExecutor(n_children, multiprocessing.get_context("fork"), _inherit, (work, niceness))
    try:
        with lock:
            others = children.map(_run, parts[1:])
        yield first
        yield from others
    finally:
        children.shutdown(cancel_futures=True)


def n_usable_processes(n_processes: int | None = None) -> int:
    """Only on Linux is it safe to go on after a fork, and a pool's own worker may have no children."""
    if sys.platform != "linux" or multiprocessing.current_process().daemon:
        return 1
    return n_processes or min(len(os.sched_getaffinity(0)), MOST_PROCESSES)


def _inherit(work: Callable[[Any], Any], niceness: int) -> None:
    os.nice(niceness)
    _inherited["work"] = work


def _run(part: object) -> Any:
    return _inherited["work"](part)
