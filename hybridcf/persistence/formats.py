"""What the stored records hold, and the checks that they pass as they load, since kernels check no bounds."""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import UNSET, Meta, UnsetType

from hybridcf.kernels.compile import Bools, Doubles, Indices, kernel
from hybridcf.messages.event_names import BUILT_IN, EventName
from hybridcf.messages.events import ExtendedRegistration, Registration
from hybridcf.messages.rounds import Weights
from hybridcf.state.event_index import IndexedEvents
from hybridcf.state.event_kinds import RATING
from hybridcf.state.interactions import INTERACTION, Interactions
from hybridcf.state.merges import Link

Count = Annotated[int, Meta(ge=0, le=2**62)]
_NO_VALUE, _NO_EVENT_ID = np.float64(np.nan).tobytes(), bytes(8)
IndexCount = Annotated[int, Meta(ge=0, lt=2**31)]


class PackedRatings(msgspec.Struct, array_like=True):
    """One user's little-endian int32 item indices, float32 ratings and float64 times, oldest first."""

    items: bytes
    values: bytes
    times: bytes

    def __post_init__(self) -> None:
        if len(self.items) % 4 or not 2 * len(self.items) == 2 * len(self.values) == len(self.times):
            raise ValueError("its columns of ratings differ in length")


class PackedInteractions(msgspec.Struct, array_like=True):
    """One user's interactions, oldest first, as little-endian columns. The last two are empty if none has one."""

    item: bytes  # int32
    kind: bytes  # uint8
    time: bytes  # float64
    value: bytes  # float64; NaN for none
    event_id: bytes  # uint64; 0 for none

    def __post_init__(self) -> None:
        size = len(self.kind)
        optional = {len(self.value), len(self.event_id)} - {0}
        if len(self.item) != 4 * size or {len(self.time), *optional} != {8 * size}:
            raise ValueError("its columns of interactions differ in length")

    @classmethod
    def of(cls, held: Interactions) -> "PackedInteractions | None":
        if not len(held):
            return None
        values, event_ids = held["value"].tobytes(), held["event_id"].tobytes()
        return cls(
            held["item"].tobytes(),
            held["kind"].tobytes(),
            held["time"].tobytes(),
            b"" if values == _NO_VALUE * len(held) else values,
            b"" if event_ids == _NO_EVENT_ID * len(held) else event_ids,
        )


class EntityRecord(msgspec.Struct, omit_defaults=True):
    """A user or an item."""

    id: Annotated[str, Meta(min_length=1)]
    changes: Count = 0
    registrations: list[Registration | ExtendedRegistration] = []
    ratings: PackedRatings | None = None
    withdrawals: PackedRatings | None = None
    weights: Weights | None = None
    described_at: float | None = None  # when the attributes were first sent, if they have been sent again since
    interactions: PackedInteractions | None = None
    impressions: PackedInteractions | None = None
    merges: list[Link] = []
    tracked: PackedInteractions | None = None  # Each value is the token of a `tracking`.

    def __post_init__(self) -> None:
        if self.registrations or self.weights or self.merges:
            numbers = [change.time for change in self.registrations] + [link.time for link in self.merges]
            numbers += [self.described_at or 0, *(self.weights or {}).values()]
            if not all(map(math.isfinite, numbers)):
                raise ValueError("a time or a weight is not a finite number")


class MetaRecord(msgspec.Struct):
    n_user_indices: IndexCount = 0
    n_item_indices: IndexCount = 0
    n_outdated: Count = 0
    former_user_attributes: bytes | UnsetType = UNSET  # see `FormerNames`
    former_item_attributes: bytes | UnsetType = UNSET
    # The declared events that have arrived, in the order of their codes. It is set once the timeline is separate.
    declared_events: list[EventName] | UnsetType = UNSET

    def __post_init__(self) -> None:
        if any(event.like not in BUILT_IN for event in self.declared_events or ()):
            raise ValueError("a declared event is like no built-in one")


def joined(by_user: Mapping[int, PackedRatings]) -> IndexedEvents:
    """Several users' ratings, one user after another."""
    return IndexedEvents.of_ratings(
        np.repeat(np.fromiter(by_user, np.int32), [len(packed.items) // 4 for packed in by_user.values()]),
        np.frombuffer(bytearray().join(packed.items for packed in by_user.values()), np.int32),
        np.frombuffer(bytearray().join(packed.values for packed in by_user.values()), np.float32),
        np.frombuffer(bytearray().join(packed.times for packed in by_user.values()), np.float64),
    )


def faults_in(ratings: IndexedEvents, n_items: int, scale: tuple[float, float]) -> Iterator[tuple[int, str]]:
    """Each user whose ratings, as `joined` gives them, fail a check, and the reason."""
    users, items, values, times, _ = ratings
    low, high = np.array(scale, np.float32)
    failed = {
        "an item's index is out of range or repeated": _is_stray_or_repeated(users, items, n_items),
        "a time is not a finite number": ~np.isfinite(times),
        "its ratings are not in order of time": _is_before_last(users, times),
        "a rating is off the scale": ~((values >= low) & (values <= high)),
    }
    return _failures(users, failed)


def joined_interactions(by_user: Mapping[int, PackedInteractions]) -> tuple[Indices, Interactions]:
    """Several users' interactions, one user after another, and whose each is."""
    users = np.repeat(np.fromiter(by_user, np.int32), [len(packed.kind) for packed in by_user.values()])
    held = np.empty(len(users), INTERACTION)
    for name in PackedInteractions.__struct_fields__:
        if_empty = {"value": _NO_VALUE, "event_id": _NO_EVENT_ID}.get(name, b"")
        column = b"".join(getattr(packed, name) or if_empty * len(packed.kind) for packed in by_user.values())
        held[name] = np.frombuffer(column, INTERACTION[name])
    return users, held


def faults_in_interactions(users: Indices, held: Interactions, n_items: int) -> Iterator[tuple[int, str]]:
    """Each user whose interactions, as `joined_interactions` gives them, fail a check, and the reason."""
    failed = {
        "an interaction's item is out of range": (held["item"] < 0) | (held["item"] >= n_items),
        "an interaction has no kind": held["kind"] == RATING,
        "a time or a value is not a finite number": ~np.isfinite(held["time"]) | np.isinf(held["value"]),
        "its interactions are not in order of time": _is_before_last(users, held["time"]),
    }
    return _failures(users, failed)


def _failures(users: Indices, failed: dict[str, Any]) -> Iterator[tuple[int, str]]:
    return ((user, reason) for reason, flags in failed.items() for user in np.unique(users[flags]).tolist())


def _is_before_last(users: Indices, times: Doubles) -> Bools:
    return np.append(False, (times[1:] < times[:-1]) & (users[1:] == users[:-1]))[: len(users)]


@kernel
def _is_stray_or_repeated(users: Indices, items: Indices, n_items: int) -> Bools:
    """By rating: whether its item does not exist, or came before in the same user's run."""
    flags, last_rater = np.ones(len(items), np.bool_), np.full(n_items, -1, np.int32)
    for k, item in enumerate(items):
        if 0 <= item < n_items:
            flags[k] = last_rater[item] == users[k]
            last_rater[item] = users[k]
    return flags
