"""What storing, erasing and sleeping need of one part of the users' events."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, TypeVar

import numpy as np

from hybridcf.kernels.compile import Bools, Doubles, Indices, Longs
from hybridcf.state.interactions import Interactions

Packed = TypeVar("Packed")

Faults = Iterator[tuple[int, str]]  # each user whose stored events fail a check, and the reason
# Given the users and the items' public indices of stored events, and their faults, it gives each event's item as a
# slot, or -1 if the event may not be loaded.
Screen = Callable[[Indices, Indices, Faults], Indices]
# Given the users and the times of events, it says which of them an erasure covers.
Covers = Callable[[Indices, Doubles], Bools]


class Kept(Generic[Packed]):
    """One field of a user's record. It holds events under the id that they came with."""

    packed_type: type[Packed]
    needs_own_timeline: bool  # whether the rating index cannot stand for a timeline that has these
    bytes_an_entry: int  # in memory, with its room to grow

    @property
    def lengths(self) -> Indices:
        """By user: how many entries they have."""
        raise NotImplementedError

    def has_any(self, user: int) -> bool:
        return self.lengths.item(user) > 0

    def entries(self, users: Indices) -> tuple[Indices, Interactions]:
        """Copies of these users' entries, one user after another and oldest first, and whose each is."""
        raise NotImplementedError

    def latest_times(self) -> Doubles:
        """By user: the time of their latest entry, or minus infinity."""
        raise NotImplementedError

    def release(self, users: Indices) -> None:
        """Drop the entries of users who fall asleep."""
        raise NotImplementedError

    def readmit(self, users: Indices, entries: Interactions) -> None:
        """Take back what `entries` gave."""
        raise NotImplementedError

    def users_older_than(self, before: float) -> Indices:
        """Those who have entries from before this time that can be forgotten."""
        return np.zeros(0, np.int32)

    def forget(self, users: Indices) -> None:
        """Drop those of these users' entries that the state has forgotten."""

    def pack(self, user: int) -> Packed:
        """Requires: the user has some."""
        raise NotImplementedError

    def load(self, by_user: Mapping[int, Packed], screen: Screen) -> None:
        """Fill an empty part, and check what kernels would trust. The users come in order of rank."""
        raise NotImplementedError

    def erase_users(self, users: Indices, covers: Covers) -> None:
        raise NotImplementedError

    def erase_items(self, items: Indices) -> Indices:
        """Take out the events that these items' marks cover. Returns items that still have some, these at least."""
        raise NotImplementedError


def latest_of(start: Longs, length: Indices, times: Doubles) -> Doubles:
    """By row: its last time, or minus infinity."""
    latest, has_any = np.full(len(start), -np.inf), length > 0
    latest[has_any] = times[(start + length - 1)[has_any]]
    return latest


def failures(users: Indices, failed: dict[str, Any]) -> Faults:
    """`failed` has, for each reason, which of the events it holds for."""
    return ((user, reason) for reason, flags in failed.items() for user in np.unique(users[flags]).tolist())


def is_before_last(users: Indices, times: Doubles) -> Bools:
    return np.append(False, (times[1:] < times[:-1]) & (users[1:] == users[:-1]))[: len(users)]
