"""The live weights of each model, those that came before, and the history of tuning rounds."""

import contextlib
import time
from itertools import islice
from typing import Literal, TypeVar

import msgspec

from hybridcf.changes import PersonalWeights, SharedWeights
from hybridcf.messages.rounds import Metrics, Round, Weights, WeightsMessage, Window
from worker.store import scripts
from worker.store.entries import Entry
from worker.store.errors import as_text, damage_named
from worker.store.journal import Store, Swap
from worker.store.snapshot import Snapshot

N_ROUNDS_KEPT = 150
N_WEIGHT_SETS_KEPT = 150
_USERS_PER_STEP = 50

Remembered = TypeVar("Remembered")

Origin = Literal["default", "tuned", "rollback", "topic", "import"]


class StoredWeights(msgspec.Struct, frozen=True):
    """Version 0 and a roll-back to it have no values here. The defaults depend on the release and on the data."""

    model: str
    version: int = 0
    weights: Weights = {}
    window: Window | None = None
    metrics: Metrics = msgspec.field(default_factory=Metrics)
    time: float = 0.0
    origin: Origin = "default"
    restores: int | None = None  # the version that a roll-back brought back
    pinned: bool = False

    def followed_by(
        self, weights: Weights, origin: Origin, window: Window | None = None, metrics: Metrics | None = None
    ) -> "StoredWeights":
        return StoredWeights(self.model, self.version + 1, weights, window, metrics or Metrics(), time.time(), origin)

    def as_message(self) -> WeightsMessage:
        return WeightsMessage(self.model, self.version, self.weights, self.window, self.metrics)


class StoredRound(msgspec.Struct):
    """A round without its personal weights, so it names no user."""

    time: float
    order: int  # the latest `hybridcf tune` that it served
    version: int  # live after the round
    round: Round
    failed: bool = False


async def live_weights(store: Store) -> dict[str, StoredWeights]:
    found = await store.redis.hgetall(store.keys.weights)
    return {as_text(model): _decoded(store, model, text) for model, text in found.items()}


async def weights_of(store: Store, model: str) -> StoredWeights:
    return (await live_weights(store)).get(model, StoredWeights(model))


async def replace_weights(store: Store, old: StoredWeights, new: StoredWeights, basis: str = "") -> str | None:
    """Makes `new` live on every worker, unless the version or the pin has changed since `old` was read.

    Returns the journal position at which it is live, or None if it was refused.
    """
    stored = await store.redis.hget(store.keys.weights, old.model)
    found = StoredWeights(old.model) if stored is None else _decoded(store, old.model, stored)
    if (found.version, found.pinned) != (old.version, old.pinned):
        return None
    text = msgspec.json.encode(new).decode()
    position = await store.append(
        Entry([SharedWeights(new.model, new.version, new.weights)]),
        basis=basis,
        key=store.keys.weights,
        swaps=[Swap(new.model, (stored or b"").decode(), text)],
    )
    if position is not None and new.version != old.version:
        await store.run(scripts.REMEMBER, [store.keys.weight_history], text, N_WEIGHT_SETS_KEPT)
    return position


async def replace_personal_weights(store: Store, by_user: dict[str, Weights | None], basis: str = "") -> None:
    """None returns a user to the shared weights. Workers apply the entry in short steps."""
    remaining = iter(by_user.items())
    steps = iter(lambda: dict(islice(remaining, _USERS_PER_STEP)), {})
    if by_user:
        await store.append(Entry([PersonalWeights(some) for some in steps]), basis=basis)


class _UserRecord(msgspec.Struct):
    """The part of a user's stored record that tells whether they have personal weights."""

    id: str
    weights: Weights | None = None


async def users_with_personal_weights(store: Store) -> set[str]:
    """The journal is read before the records, so that a compaction in between hides nobody."""
    user_ids: set[str] = set()
    async for stored in store.read_all("0-0"):
        user_ids.update(*(each.by_user for each in stored.decode().changes if isinstance(each, PersonalWeights)))
    async with store.reading():
        head = await store.head()
        records = await Snapshot(store, head).table("users") if head else {}
    for field, packed in records.items():
        with damage_named(store.keys.holding("users", field), field):
            record = msgspec.msgpack.decode(packed, type=_UserRecord)
        if record.weights:
            user_ids.add(record.id)
    return user_ids


async def weight_history(store: Store, limit: int = N_WEIGHT_SETS_KEPT) -> list[StoredWeights]:
    """The latest versions of all models, newest first."""
    return await _history(store, store.keys.weight_history, StoredWeights, limit)


async def remember_round(store: Store, stored: StoredRound) -> None:
    await store.run(scripts.REMEMBER, [store.keys.rounds], msgspec.json.encode(stored), N_ROUNDS_KEPT)


async def round_history(store: Store, limit: int = N_ROUNDS_KEPT) -> list[StoredRound]:
    """The latest rounds of all models, newest first."""
    return await _history(store, store.keys.rounds, StoredRound, limit)


async def _history(store: Store, key: str, kind: type[Remembered], limit: int) -> list[Remembered]:
    """No answer depends on a history, so a damaged element is passed over."""
    readable = []
    for text in await store.redis.lrange(key, 0, limit - 1):
        with contextlib.suppress(msgspec.DecodeError):
            readable.append(msgspec.json.decode(text, type=kind))
    return readable


def _decoded(store: Store, model: bytes | str, text: bytes) -> StoredWeights:
    with damage_named(store.keys.weights, model):
        return msgspec.json.decode(text, type=StoredWeights)
