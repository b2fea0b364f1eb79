"""Long work on a frozen view of the engine: a forked child shares its memory and takes none of its time."""

import asyncio
import contextlib
import gc
import os
import pickle
import signal
import socket
import struct
import threading
import traceback
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import Any, Generic, NoReturn, Self, TypeVar

Result = TypeVar("Result")

# Each message is its length, then a pickled pair: ("result", value), ("error", reason) or ("end", None).
_LENGTH = struct.Struct("<Q")


class ChildError(Exception):
    """The child could not start, raised, was killed or ran out of time."""


class StreamingChild(Generic[Result]):
    """Forks at once, so `work` sees the memory of this very moment, and sends back whatever `work` yields.

    The child runs ahead of its reader by one result and a socket's buffer at most. Leaving `with child:` kills it.
    """

    def __init__(self, work: Callable[[], Iterable[Result]], niceness: int) -> None:
        try:
            with contextlib.ExitStack() as on_failure:
                self._socket, theirs = map(on_failure.enter_context, socket.socketpair())
                self.pid = os.fork()
                on_failure.pop_all()
        except OSError as error:
            raise ChildError(f"cannot start a child process: {error}") from error
        if self.pid == 0:
            _run(work, theirs, niceness)
        theirs.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGKILL)
        threading.Thread(target=os.waitpid, args=(self.pid, 0), daemon=True).start()

    def abandon(self, *_: object) -> None:
        """Ends a wait for a result with a `ChildError`. It can serve as a future's callback."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    async def results(self, timeout_s: float) -> AsyncIterator[Result]:
        """Yields the results in order, and waits up to `timeout_s` for each. Use it inside `with child:`."""
        while True:
            try:
                async with asyncio.timeout(timeout_s):
                    (length,) = _LENGTH.unpack(await self._read(_LENGTH.size))
                    what, value = pickle.loads(await self._read(length))
            except TimeoutError:
                raise ChildError(f"no result within {timeout_s:g} s") from None
            if what == "error":
                raise ChildError(value)
            if what == "end":
                return
            yield value

    async def _read(self, length: int) -> bytearray:
        data = bytearray(length)
        unfilled = memoryview(data)
        while unfilled:
            try:
                n_bytes = self._socket.recv_into(unfilled, 0, socket.MSG_DONTWAIT)
            except BlockingIOError:
                await self._wait_for_bytes()
                continue
            if not n_bytes:
                raise ChildError("the child process was killed")
            unfilled = unfilled[n_bytes:]
        return data

    async def _wait_for_bytes(self) -> None:
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._socket.fileno(), readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(self._socket.fileno())


class Child(StreamingChild[Result]):
    """A child with one result, which `work` returns. Always await `result`: it reaps the child."""

    def __init__(self, work: Callable[[], Result], niceness: int) -> None:
        super().__init__(lambda: [work()], niceness)

    async def result(self, timeout_s: float) -> Result:
        with self:
            return await anext(self.results(timeout_s))


def _run(work: Callable[[], Iterable[Any]], parent: socket.socket, niceness: int) -> NoReturn:
    try:
        # A collection would copy every page, and close descriptors that are no longer the parent's.
        gc.freeze()
        signal.set_wakeup_fd(-1)
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, signal.SIG_DFL)
        # The parent's port and connections must close when it dies. The limit on open files may be endless,
        # so the range ends at the highest descriptor that is open.
        os.closerange(3, parent.fileno())
        os.closerange(parent.fileno() + 1, max(map(int, os.listdir("/dev/fd"))) + 1)
        os.nice(niceness)
        threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()
        for message in _messages(work):
            parent.sendall(_LENGTH.pack(len(message)))
            parent.sendall(message)
    finally:
        os._exit(0)


def _messages(work: Callable[[], Iterable[Any]]) -> Iterator[bytes]:
    try:
        for result in work():
            yield pickle.dumps(("result", result))
        yield pickle.dumps(("end", None))
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        yield pickle.dumps(("error", f"{error!r} at {place.filename}:{place.lineno}"))


def _exit_with_parent(parent: socket.socket) -> None:
    # The parent never writes, so this read ends only when its end closes.
    with contextlib.suppress(OSError):
        parent.recv(1)
    os._exit(1)
