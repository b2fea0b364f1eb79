"""How a log of interactions is stored and erased."""

from collections.abc import Mapping
from itertools import pairwise

import msgspec
import numpy as np

from hybridcf.kernels.compile import Doubles, Indices
from hybridcf.state.event_kinds import RATING
from hybridcf.state.interactions import INTERACTION, Interactions
from hybridcf.state.kept.base import Covers, Kept, Screen, failures, is_before_last, latest_of
from hybridcf.state.memory.indices import PublicIndices
from hybridcf.state.state import State

_NO_VALUE, _NO_EVENT_ID = np.float64(np.nan).tobytes(), bytes(8)


class PackedInteractions(msgspec.Struct, array_like=True):
    """One user's interactions, oldest first, as little-endian columns. The last two are empty if none has one."""

    item: bytes  # int32, public indices
    kind: bytes  # uint8
    time: bytes  # float64
    value: bytes  # float64; NaN for none
    event_id: bytes  # uint64; 0 for none

    def __post_init__(self) -> None:
        size = len(self.kind)
        optional = {len(self.value), len(self.event_id)} - {0}
        if len(self.item) != 4 * size or {len(self.time), *optional} != {8 * size}:
            raise ValueError("its columns of interactions differ in length")


def _packed(item: bytes, kind: bytes, time: bytes, value: bytes, event_id: bytes) -> PackedInteractions:
    has_values, has_event_ids = value != _NO_VALUE * len(kind), event_id != _NO_EVENT_ID * len(kind)
    return PackedInteractions(item, kind, time, value if has_values else b"", event_id if has_event_ids else b"")


def _columns(held: Interactions, items: PublicIndices) -> list[bytes]:
    return [
        (items.of_slot.take(held[name]) if name == "item" else held[name]).tobytes()
        for name in PackedInteractions.__struct_fields__
    ]


def packed_by_user(users: Indices, held: Interactions, items: PublicIndices) -> dict[int, PackedInteractions]:
    """Requires: each user's entries adjoin."""
    item, kind, time, value, event_id = _columns(held, items)
    starts = np.flatnonzero(np.diff(users, prepend=-1)).tolist()
    packed = {}
    for start, stop in pairwise([*starts, len(users)]):
        wide = slice(8 * start, 8 * stop)
        packed[users.item(start)] = _packed(
            item[4 * start : 4 * stop], kind[start:stop], time[wide], value[wide], event_id[wide]
        )
    return packed


def unpacked(by_user: Mapping[int, PackedInteractions]) -> tuple[Indices, Interactions]:
    """Several users' entries, one user after another, and whose each is. The items are still public indices."""
    users = np.repeat(np.fromiter(by_user, np.int32), [len(packed.kind) for packed in by_user.values()])
    held = np.empty(len(users), INTERACTION)
    for name in PackedInteractions.__struct_fields__:
        if_empty = {"value": _NO_VALUE, "event_id": _NO_EVENT_ID}.get(name, b"")
        column = b"".join([getattr(packed, name) or if_empty * len(packed.kind) for packed in by_user.values()])
        held[name] = np.frombuffer(column, INTERACTION[name])
    return users, held


class KeptLog(Kept[PackedInteractions]):
    packed_type = PackedInteractions
    needs_own_timeline = True
    bytes_an_entry = 80

    def __init__(self, state: State, name: str) -> None:
        self._state = state
        self._log = state.log(name)

    @property
    def lengths(self) -> Indices:
        return self._log.log.length

    def entries(self, users: Indices) -> tuple[Indices, Interactions]:
        return self._log.rows(users)

    def latest_times(self) -> Doubles:
        log = self._log.log
        return latest_of(log.start, log.length, log.entries["time"])

    def release(self, users: Indices) -> None:
        self._log.empty(users)

    def readmit(self, users: Indices, entries: Interactions) -> None:
        self._log.put(users, entries)

    def users_older_than(self, before: float) -> Indices:
        oldest = self._log.oldest_times(self._state.kinds.table.is_verdict)
        return np.flatnonzero(oldest < before).astype(np.int32)

    def forget(self, users: Indices) -> None:
        self._log.remove(users, self._state.is_forgotten(self._log.rows(users)[1]))

    def pack(self, user: int) -> PackedInteractions:
        return _packed(*_columns(self._log.row(user), self._state.items.public))

    def load(self, by_user: Mapping[int, PackedInteractions], screen: Screen) -> None:
        users, held = unpacked({user: by_user[user] for user in sorted(by_user)})
        n_indices = self._state.items.public.n_given
        failed = {
            "an interaction's item is out of range": (held["item"] < 0) | (held["item"] >= n_indices),
            "an interaction has no kind": held["kind"] == RATING,
            "a time or a value is not a finite number": ~np.isfinite(held["time"]) | np.isinf(held["value"]),
            "its interactions are not in order of time": is_before_last(users, held["time"]),
        }
        held["item"] = screen(users, held["item"], failures(users, failed))
        sound = held["item"] >= 0
        self._log.load(users[sound], held[sound])
        self._state.kinds.reserve(int(held["kind"].max(initial=0, where=sound)))

    def erase_users(self, users: Indices, covers: Covers) -> None:
        senders, held = self._log.rows(users)
        self._log.remove(users, covers(senders, held["time"]))

    def erase_items(self, items: Indices) -> Indices:
        is_erased = np.zeros(len(self._state.items), np.bool_)
        is_erased[items] = True
        senders = self._log.users_with(is_erased)
        _, held = self._log.rows(senders)
        covered = held["time"] <= self._state.items.erased_until[held["item"]]
        self._log.remove(senders, covered)
        self._state.users.unsaved[senders] = True
        still_named: Indices = held["item"][~covered]
        return still_named
