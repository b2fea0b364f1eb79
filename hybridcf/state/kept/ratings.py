"""How ratings and withdrawals are stored and erased."""

from collections.abc import Mapping

import msgspec
import numpy as np

from hybridcf.kernels.compile import Bools, Doubles, Indices, kernel
from hybridcf.state.event_index import IndexedEvents
from hybridcf.state.interactions import INTERACTION, Interactions
from hybridcf.state.kept.base import Covers, Kept, Screen, failures, is_before_last, latest_of
from hybridcf.state.lists import Entries, ListTable
from hybridcf.state.state import State


class PackedRatings(msgspec.Struct, array_like=True):
    """One user's little-endian int32 item indices, float32 ratings and float64 times, oldest first."""

    items: bytes
    values: bytes
    times: bytes

    def __post_init__(self) -> None:
        if len(self.items) % 4 or not 2 * len(self.items) == 2 * len(self.values) == len(self.times):
            raise ValueError("its columns of ratings differ in length")


class _KeptInLists(Kept[PackedRatings]):
    packed_type = PackedRatings
    needs_own_timeline = False

    def __init__(self, state: State, by_user: ListTable) -> None:
        self._state = state
        self._by_user = by_user

    @property
    def lengths(self) -> Indices:
        return self._by_user.lists.length

    def entries(self, users: Indices) -> tuple[Indices, Interactions]:
        held = IndexedEvents(*self._by_user.entries(users))
        entries = np.zeros(len(held.users), INTERACTION)
        entries["item"], entries["value"], entries["time"] = held.items, held.values, held.times
        entries["kind"] = held.kinds
        return held.users, entries

    def latest_times(self) -> Doubles:
        lists = self._by_user.lists
        return latest_of(lists.start, lists.length, lists.time)

    def pack(self, user: int) -> PackedRatings:
        items, values, times = self._by_user.row(user)
        return PackedRatings(self._state.items.public.of_slot.take(items).tobytes(), values.tobytes(), times.tobytes())

    def _covered(self, users: Indices, covers: Covers) -> IndexedEvents:
        held = IndexedEvents(*self._by_user.entries(users))
        return held.take(covers(held.users, held.times))

    def _screened(
        self, by_user: Mapping[int, PackedRatings], screen: Screen, scale: tuple[float, float]
    ) -> IndexedEvents:
        users = np.repeat(np.fromiter(by_user, np.int32), [len(packed.items) // 4 for packed in by_user.values()])
        items = np.frombuffer(bytearray().join(packed.items for packed in by_user.values()), np.int32)
        values = np.frombuffer(bytearray().join(packed.values for packed in by_user.values()), np.float32)
        times = np.frombuffer(bytearray().join(packed.times for packed in by_user.values()), np.float64)
        low, high = np.array(scale, np.float32)
        n_indices = self._state.items.public.n_given
        failed = {
            "an item's index is out of range or repeated": _is_stray_or_repeated(users, items, n_indices),
            "a time is not a finite number": ~np.isfinite(times),
            "its ratings are not in order of time": is_before_last(users, times),
            "a rating is off the scale": ~((values >= low) & (values <= high)),
        }
        slots = screen(users, items, failures(users, failed))
        return IndexedEvents.of_ratings(users, slots, values, times).take(slots >= 0)


class KeptRatings(_KeptInLists):
    bytes_an_entry = 80

    def __init__(self, state: State) -> None:
        super().__init__(state, state.ratings.by_user)

    def load(self, by_user: Mapping[int, PackedRatings], screen: Screen) -> None:
        self._state.ratings.load(self._screened(by_user, screen, self._state.rating_range))

    def release(self, users: Indices) -> None:
        self._state.ratings.release(users)

    def readmit(self, users: Indices, entries: Interactions) -> None:
        self._state.ratings.readmit(_as_events(users, entries))

    def erase_users(self, users: Indices, covers: Covers) -> None:
        self._state.ratings.remove(self._covered(users, covers))

    def erase_items(self, items: Indices) -> Indices:
        self._state.ratings.erase_items(items)
        return items[self._state.ratings.counts("item")[items] > 0]


class KeptWithdrawals(_KeptInLists):
    bytes_an_entry = 50

    def __init__(self, state: State) -> None:
        super().__init__(state, state.ratings.withdrawn)

    def load(self, by_user: Mapping[int, PackedRatings], screen: Screen) -> None:
        self._by_user.insert_entries(Entries(*self._screened(by_user, screen, (-np.inf, np.inf))))

    def release(self, users: Indices) -> None:
        self._by_user.empty(users)

    def readmit(self, users: Indices, entries: Interactions) -> None:
        self._by_user.insert_entries(Entries(*_as_events(users, entries)))

    def erase_users(self, users: Indices, covers: Covers) -> None:
        self._state.ratings.remove_withdrawals(self._covered(users, covers))

    def erase_items(self, items: Indices) -> Indices:
        held = IndexedEvents(*self._by_user.entries_since(-np.inf))
        covered = held.times <= self._state.items.erased_until[held.items]
        self._state.ratings.remove_withdrawals(held.take(covered))
        return held.items[~covered]


def _as_events(users: Indices, entries: Interactions) -> IndexedEvents:
    items, values, times = entries["item"].copy(), entries["value"].astype(np.float32), entries["time"].copy()
    return IndexedEvents.of_ratings(users, items, values, times)


@kernel
def _is_stray_or_repeated(users: Indices, items: Indices, n_items: int) -> Bools:
    """By rating: whether its item does not exist, or came before in the same user's run."""
    flags, last_rater = np.ones(len(items), np.bool_), np.full(n_items, -1, np.int32)
    for k, item in enumerate(items):
        if 0 <= item < n_items:
            flags[k] = last_rater[item] == users[k]
            last_rater[item] = users[k]
    return flags
