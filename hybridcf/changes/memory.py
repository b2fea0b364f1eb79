"""The changes that move users between memory and the store, or forget what is old. All need stored format 2."""

from collections.abc import Sequence
from typing import Self, TypeVar

from hybridcf.changes.base import Change

Entry = TypeVar("Entry")

_USERS_PER_STEP = 200


class Sleep(Change, tag=30):
    """Put these users to sleep, each with all whom merges link them to. Unknown ones are passed over."""

    user_ids: list[str]
    is_last: bool = True  # Slots are freed once for all the steps, since that takes a pass over every row.

    def steps(self) -> Sequence[Self]:
        return [*(type(self)(part, False) for part in _in_steps(self.user_ids)), type(self)([], self.is_last)]


class Wake(Change, tag=31):
    """Bring back the users of these records, unless they are awake. The records must be their latest."""

    records: list[bytes]

    def steps(self) -> Sequence[Self]:
        return [type(self)(part) for part in _in_steps(self.records, 5 * _USERS_PER_STEP)]


class Forget(Change, tag=32):
    """From now on, interactions before this time are not kept. Drop those of these users."""

    before: float
    user_ids: list[str]

    def steps(self) -> Sequence[Self]:
        return [type(self)(self.before, part) for part in _in_steps(self.user_ids) or [[]]]


class Purged(Change, tag=33):
    """The sleepers' records hold nothing that was erased or forgotten when this many purges had become due."""

    n_purges: int


def _in_steps(entries: list[Entry], size: int = _USERS_PER_STEP) -> list[list[Entry]]:
    return [entries[start : start + size] for start in range(0, len(entries), size)]
