"""What has happened to users and items that have no slot, and that the stored records may not reflect yet."""

from collections import OrderedDict, deque
from collections.abc import Callable, Mapping

import numpy as np

from hybridcf.kernels.compile import Indices
from hybridcf.messages.events import Side

SleeperRecords = Mapping[str, bytes | None]  # by user id; None for one who is not asleep

_BYTES_AROUND_A_RECORD = 300


class Unstored:
    """Each note has the number of the journal entry that made it, so that any worker can drop it once it is stored."""

    def __init__(self) -> None:
        self.entry_number = 0  # of the entry that is being applied, or was last
        self.stored_until = 0
        self._gone: dict[Side, deque[tuple[int, Indices]]] = {"user": deque(), "item": deque()}
        # By id, oldest first: the entry, and the sleeper's record or None if they have woken.
        self.sleepers: OrderedDict[str, tuple[int, bytes | None]] = OrderedDict()
        self.n_bytes = 0
        self.watchers: list[Callable[[SleeperRecords], None]] = []  # They hear of each change to `sleepers`.

    def note_sleepers(self, records: SleeperRecords) -> None:
        for user_id, record in records.items():
            if user_id in self.sleepers:
                self._drop_sleeper(user_id)
            self.sleepers[user_id] = self.entry_number, record
            self.n_bytes += len(record or b"") + _BYTES_AROUND_A_RECORD
        for watcher in self.watchers:
            watcher(records)

    def sleeper_records(self) -> dict[str, bytes | None]:
        return {user_id: record for user_id, (_, record) in self.sleepers.items()}

    def note_gone(self, side: Side, indices: Indices) -> None:
        self._gone[side].append((self.entry_number, indices))

    def take_gone(self, side: Side) -> Indices:
        """The public indices that have been given up since the last call, unless that is known to be stored."""
        gone, self._gone[side] = self._gone[side], deque()
        return np.concatenate([np.zeros(0, np.int32), *(indices for _, indices in gone)])

    def drop_until(self, entry_number: int) -> None:
        """The records reflect this entry."""
        self.stored_until = entry_number
        for gone in self._gone.values():
            while gone and gone[0][0] <= entry_number:
                gone.popleft()
        while self.sleepers and self.sleepers[oldest := next(iter(self.sleepers))][0] <= entry_number:
            self._drop_sleeper(oldest)

    def _drop_sleeper(self, user_id: str) -> None:
        self.n_bytes -= len(self.sleepers.pop(user_id)[1] or b"") + _BYTES_AROUND_A_RECORD
