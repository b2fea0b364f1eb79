"""What an operator can ask of the running workers. It goes through Redis alone, and loads no numba."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec

from hybridcf.errors import HybridcfError
from hybridcf.messages.requests import MODEL_NAMES
from worker.runtime.waiting import holds_within
from worker.settings import Settings, variable
from worker.store import Store, explained, number, tuning_orders
from worker.store.journal import LEASE_S
from worker.store.vectors import drop_vectors
from worker.store.weights import (
    StoredRound,
    StoredWeights,
    replace_personal_weights,
    replace_weights,
    round_history,
    users_with_personal_weights,
    weight_history,
    weights_of,
)

Result = TypeVar("Result")

# A worker that is restarting gets this long to come back before a command gives up on it.
_ABSENCE_S = 60.0
_MODEL_WITH_PERSONAL_WEIGHTS = "preference"
_MODEL_WITH_VECTORS = "adaptive"


class ControlError(HybridcfError):
    """The running system cannot do what was asked."""


def with_store(settings: Settings, action: Callable[[Store], Awaitable[Result]]) -> Result:
    async def run() -> Result:
        async with Store(settings) as store:
            if await store.head() is None:
                raise _no_worker(settings)
            return await action(store)

    with explained(settings):
        return asyncio.run(run())


async def tune_now(store: Store) -> list[StoredRound]:
    """Orders a round of every model, and returns the outcomes once they are live on every worker."""
    await require_worker(store, patience_s=1)
    order = await tuning_orders.place_order(store)

    async def is_finished() -> bool:
        schedule = await tuning_orders.read_schedule(store)
        if schedule.finished >= order:
            return True
        if schedule.ordered < order:
            raise ControlError("Redis lost the order for a tuning round. Run the command again.")
        await require_worker(store, _ABSENCE_S)
        return False

    await holds_within(math.inf, is_finished)
    await wait_until_live(store)
    latest = {stored.round.model: stored for stored in reversed(await round_history(store)) if stored.order >= order}
    return [latest[model] for model in MODEL_NAMES if model in latest]


async def set_pinned(store: Store, model: str, pinned: bool) -> StoredWeights:
    """While a model is pinned, tuning leaves its weights alone."""
    live = await weights_of(store, model)
    new = msgspec.structs.replace(live, pinned=pinned)
    await _replace(store, live, new)
    await wait_until_live(store)
    return new


async def roll_back(store: Store, model: str, version: int | None, pinned: bool) -> StoredWeights:
    """Makes an earlier version's weights live again, under a new version, because versions only rise.

    Version 0 is the untuned model, so it also takes every user's personal weights, or the learnt vectors, away.
    """
    live = await weights_of(store, model)
    if version is None:
        if not live.version:
            raise ControlError(f"{model} still has its default weights, so there is nothing to roll back.")
        # A second roll-back goes further back, and not to the weights that the first one replaced.
        version = max(0, (live.version if live.restores is None else live.restores) - 1)
    kept = {old.version: old for old in await weight_history(store) if old.model == model}
    kept[0] = StoredWeights(model)
    if version not in kept:
        versions = ", ".join(map(str, sorted(kept)))
        raise ControlError(f"{model} has no version {version}. Choose one of {versions} with --to.")
    old = kept[version]
    restores = version if old.restores is None else old.restores
    new = live.followed_by(old.weights if restores else {}, "rollback", old.window)
    new = msgspec.structs.replace(new, pinned=pinned, restores=restores)
    await _replace(store, live, new)
    if restores == 0 and model == _MODEL_WITH_PERSONAL_WEIGHTS:
        # This comes second, because the new version makes a round that is under way drop its personal weights.
        await replace_personal_weights(store, dict.fromkeys(await users_with_personal_weights(store)))
    if restores == 0 and model == _MODEL_WITH_VECTORS:
        await drop_vectors(store)
    await wait_until_live(store)
    return new


async def wait_until_live(store: Store) -> None:
    """Waits until every live worker has applied all that the journal holds now."""
    if (head := await store.head()) is None:
        return

    async def is_applied() -> bool:
        return all(applied >= number(head.last) for applied in (await store.census()).applied.values())

    if not await holds_within(_ABSENCE_S + LEASE_S, is_applied):
        raise ControlError("The change is stored, but a worker has not applied it. Check the workers' logs.")


async def _replace(store: Store, live: StoredWeights, new: StoredWeights) -> None:
    if await replace_weights(store, live, new) is None:
        raise ControlError(f"The weights of {live.model} changed at the same moment. Look at them and try again.")


async def require_worker(store: Store, patience_s: float) -> None:
    async def has_worker() -> bool:
        return bool((await store.census()).applied)

    if not await holds_within(patience_s, has_worker):
        raise _no_worker(store.settings)


def _no_worker(settings: Settings) -> ControlError:
    return ControlError(
        f"No worker is running in the namespace {settings.namespace}. "
        f"Start one with `hybridcf worker`, or check {variable('redis')} and {variable('namespace')}."
    )
