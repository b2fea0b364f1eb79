"""The ways to wait for another system: retry after an error, poll until something holds, and look now and then."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_POLL_S = 0.05
_SILENT_FOR_S = 5.0


def until_tick(period_s: float) -> float:
    """About `period_s`, and up to a multiple of it. Loops that wake together cost half as much as one by one."""
    return 1.5 * period_s - (time.monotonic() + period_s / 2) % period_s


async def holds_within(patience_s: float, check: Callable[[], Awaitable[object]]) -> bool:
    """Repeats `check` until its result is true. Returns False if the time runs out first."""
    deadline = time.monotonic() + patience_s
    while not await check():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(_POLL_S)
    return True


async def retried(
    attempt: Callable[[], Awaitable[Result]], can_pass: Callable[[Exception], bool], patience_s: float, server: str
) -> Result:
    """Repeats `attempt` while it raises an error that can pass. Any other error is raised, and so is the last one."""
    started = time.monotonic()
    while True:
        try:
            return await attempt()
        except Exception as error:
            waited_s = time.monotonic() - started
            if not can_pass(error) or waited_s > patience_s:
                raise
            if waited_s > _SILENT_FOR_S:
                log.warning("Waiting up to %g s for %s: %s", patience_s, server, error)
        await asyncio.sleep(_POLL_S)
