"""Loads kernels, and has a second process share the work if they must be compiled.

numba compiles on one core. So a helper, which is this module run as a program, starts at the other end of the parts,
and leaves its kernels in the cache on disk.
"""

import asyncio
import gc
import os
import subprocess
import sys
import threading
from collections.abc import Iterable

from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

from hybridcf.warm_up import LATER, PUBLISHED_MODELS, SERVING, warm_up

NICENESS_FOR_LATER = 10  # The worker is serving by then.
# The compiler makes millions of objects. At Python's default of 700, collections take a tenth of its time.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000

# A child that was forked while a thread was loading a kernel could never load one itself.
os.register_at_fork(
    before=global_compiler_lock.acquire,
    after_in_parent=global_compiler_lock.release,
    after_in_child=global_compiler_lock.release,
)


def _start_helper(*parts: str) -> subprocess.Popen[bytes]:
    """Whatever makes it fail will also happen in this process, and is reported then."""
    command = [sys.executable, "-m", __name__, *parts]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


class _UncompiledError(BaseException):
    """A kernel is not in the cache. numba would rewrap any ordinary exception."""


class _NoCompiling(event.Listener):
    """Stops the thread that made it from compiling."""

    def __init__(self) -> None:
        self._thread = threading.current_thread()

    def on_start(self, _: object) -> None:
        if threading.current_thread() is self._thread:
            raise _UncompiledError

    def on_end(self, _: object) -> None:
        """Listeners must have this."""


class _Helper(event.Listener):
    """It starts when the first kernel is compiled, and ends with its last part or with this process."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def on_start(self, _: object) -> None:
        if self._process is None:
            self._process = _start_helper()
            threading.Thread(target=self._process.wait, daemon=True).start()

    def on_end(self, _: object) -> None:
        """Listeners must have this."""


_helper = _Helper()


def load(parts: Iterable[str]) -> None:
    with event.install_listener("numba:compile", _helper):
        _warm_up_all(parts)


class PublishedModels:
    """Their kernels are loaded at the first request that names them, in a thread, so that no other request waits."""

    def __init__(self) -> None:
        self.unloaded = set(PUBLISHED_MODELS)
        self._loading: dict[str, asyncio.Task[None]] = {}

    async def load(self, model: str) -> None:
        if model not in self._loading:
            self._loading[model] = asyncio.create_task(asyncio.to_thread(_load_beside_the_loop, model))
        await asyncio.shield(self._loading[model])
        self.unloaded.discard(model)


def _load_beside_the_loop(part: str) -> None:
    """A helper does any compiling. Here it would hold numba's lock, for which the loop waits at every fork."""
    try:
        with event.install_listener("numba:compile", _NoCompiling()):
            warm_up(part)
    except _UncompiledError:
        with _start_helper(part) as helper:
            helper.wait()
        warm_up(part)


def _warm_up_all(parts: Iterable[str]) -> None:
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        for part in parts:
            warm_up(part)
    finally:
        gc.set_threshold(*usual)


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # The parent never writes, so this ends only when the parent does.
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if _parts := sys.argv[1:]:
        os.nice(NICENESS_FOR_LATER)
        _warm_up_all(_parts)
        sys.exit()
    _parents_first, *others = SERVING
    _warm_up_all(reversed(others))
    os.nice(NICENESS_FOR_LATER)
    _warm_up_all(LATER)
