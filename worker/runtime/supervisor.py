"""Runs the worker's loops: an outage is waited out, a fault stops the worker, and a stall fails /healthz."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable

log = logging.getLogger(__name__)

RETRY_S = 0.25

Step = Callable[[], Awaitable[None]]


class Health:
    """`server_away` names the server whose outage an error shows, or gives None if the error cannot pass."""

    def __init__(self, stall_timeout_s: float, server_away: Callable[[Exception], str | None]) -> None:
        # Its result asks the worker to stop: None for a signal, or the fault.
        self.stop: asyncio.Future[Exception | None] = asyncio.get_running_loop().create_future()
        self._stall_timeout_s = stall_timeout_s
        self._server_away = server_away
        self._began: dict[str, float] = {}
        # By loop: it gives the time when the long work that a step may wait for last moved on.
        self.progress: dict[str, Callable[[], float]] = {}

    def ask_to_stop(self, fault: Exception | None = None) -> None:
        if not self.stop.done():
            self.stop.set_result(fault)

    def stalled(self) -> list[str]:
        """The loops that are stuck in one step. Waiting out an outage is no stall, because a restart would not help."""
        return [name for name in self._began if time.monotonic() - self._moved_at(name) > self._stall_timeout_s]

    def _moved_at(self, name: str) -> float:
        return max(self._began[name], self.progress[name]() if name in self.progress else -math.inf)

    async def attempt(self, name: str, step: Step, *, may_take_long: bool = False) -> None:
        if not may_take_long:
            self._began[name] = time.monotonic()
        try:
            await step()
        except Exception as error:
            if (server := self._server_away(error)) is None:
                self.ask_to_stop(error)
                await asyncio.Future()
            # The server is part of the template, because repeats of a template are held back.
            log.warning(f"Waiting for {server} (%s): %s", name, error)
            await asyncio.sleep(RETRY_S)
        finally:
            self._began.pop(name, None)
