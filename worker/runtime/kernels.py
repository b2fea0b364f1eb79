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

_NICENESS_FOR_LATER = 10  # The worker is serving by then.
# The compiler makes millions of objects. At Python's default of 700, collections take a tenth of its time.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000

# A child that was forked while a thread was loading a kernel could never load one itself.
os.register_at_fork(
    before=global_compiler_lock.acquire,
    after_in_parent=global_compiler_lock.release,
    after_in_child=global_compiler_lock.release,
)


class _Helper(event.Listener):
    """It starts when the first kernel is compiled, and ends with its last part or with this process."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def on_start(self, _: object) -> None:
        if self._process is None:
            command = [sys.executable, "-m", __name__]
            # Whatever makes it fail will also happen here, and is reported then.
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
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
            self._loading[model] = asyncio.create_task(asyncio.to_thread(warm_up, model))
        await asyncio.shield(self._loading[model])
        self.unloaded.discard(model)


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
    _parents_first, *others = SERVING
    _warm_up_all(reversed(others))
    os.nice(_NICENESS_FOR_LATER)
    _warm_up_all(LATER)
