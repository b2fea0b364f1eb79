"""What storing and erasing need of one part of the users' events."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, TypeVar

import numpy as np

from hybridcf.kernels.compile import Bools, Doubles, Indices

Packed = TypeVar("Packed")

Faults = Iterator[tuple[int, str]]  # each user whose stored events fail a check, and the reason
# Given the users and the items of stored events, and their faults, it says which of the events may be loaded.
Screen = Callable[[Indices, Indices, Faults], Bools]
# Given the users and the times of events, it says which of them an erasure covers.
Covers = Callable[[Indices, Doubles], Bools]


class Kept(Generic[Packed]):
    """One field of a user's record. It holds events under the id that they came with."""

    packed_type: type[Packed]
    needs_own_timeline: bool  # whether the rating index cannot stand for a timeline that has these

    def has_any(self, user: int) -> bool:
        raise NotImplementedError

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


def failures(users: Indices, failed: dict[str, Any]) -> Faults:
    """`failed` has, for each reason, which of the events it holds for."""
    return ((user, reason) for reason, flags in failed.items() for user in np.unique(users[flags]).tolist())


def is_before_last(users: Indices, times: Doubles) -> Bools:
    return np.append(False, (times[1:] < times[:-1]) & (users[1:] == users[:-1]))[: len(users)]
