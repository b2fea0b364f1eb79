"""The rating index: the newest rating of each user and item, and the marks that withdrawals leave."""

from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Bools, Doubles, Floats, Indices, kernel
from hybridcf.state.event_index import EventIndex, IndexedEvents
from hybridcf.state.growth import grown
from hybridcf.state.lists import Entries, Lists, ListTable
from hybridcf.state.registry import Registry


class Applied(NamedTuple):
    n_outdated: int
    replaced: IndexedEvents  # the ratings and withdrawals that gave way


_NOTHING_REPLACED = Applied(0, IndexedEvents.of_ratings(*(np.zeros(0, kind) for kind in ("i4", "i4", "f4", "f8"))))


class RatingIndex(EventIndex):
    """It holds ratings under the id that they came with, whoever that was merged into."""

    def __init__(self, users: Registry, items: Registry) -> None:
        super().__init__(users, items)
        self.withdrawn = ListTable()
        self._first_of_user: Indices = np.zeros(0, np.int32)  # scratch, zero between calls
        self._slot_of_item: Indices = np.zeros(0, np.int32)  # the same

    @property
    def n_ratings(self) -> int:
        return self.size

    def hold_entities(self) -> None:
        super().hold_entities()
        self.withdrawn.hold_rows(len(self._users.rank))
        self._first_of_user = grown(self._first_of_user, len(self._users.rank))
        self._slot_of_item = grown(self._slot_of_item, len(self._items.rank))

    def apply(self, events: IndexedEvents) -> Applied:
        """Let the newest event of each pair stand, NaN being a withdrawal."""
        wins, old_values, old_times, n_outdated, all_new = _decide(
            self.by_user.lists, self.withdrawn.lists, events, self._first_of_user, self._slot_of_item
        )
        if all_new:
            self.add(events)
            return _NOTHING_REPLACED
        replaced = events._replace(values=old_values, times=old_times).take(wins & ~np.isnan(old_times))
        was_rated = ~np.isnan(replaced.values)
        self.remove(replaced.take(was_rated))
        self.remove_withdrawals(replaced.take(~was_rated))
        withdraws = np.isnan(events.values)
        self.add(events.take(wins & ~withdraws))
        self.add_withdrawals(events.take(wins & withdraws))
        return Applied(n_outdated, replaced)

    def add_withdrawals(self, marks: IndexedEvents) -> None:
        self.withdrawn.insert_entries(Entries(*marks._replace(values=np.zeros_like(marks.values))))
        self._users.unsaved[marks.users] = True

    def remove_withdrawals(self, marks: IndexedEvents) -> None:
        self.withdrawn.remove(marks.users, marks.items, marks.times)
        self._users.unsaved[marks.users] = True


@kernel
def _decide(
    by_user: Lists, withdrawn: Lists, events: IndexedEvents, first_of_user: Indices, slot_of_item: Indices
) -> tuple[Bools, Floats, Doubles, int, bool]:
    """Which events stand, and for each of those the value and time that it replaces (NaN time: nothing).

    A user's lists are read once a batch, however many of its events are theirs.
    """
    users, items, values, times, _ = events
    size = len(users)
    wins = np.zeros(size, np.bool_)
    old_values, old_times = np.full(size, np.nan, np.float32), np.full(size, np.nan)
    following = np.empty(size, np.int32)  # the same user's next event, or -1
    for k in range(size - 1, -1, -1):
        following[k] = first_of_user[users[k]] - 1
        first_of_user[users[k]] = k + 1
    n_outdated, all_new = 0, True
    own_events = np.empty(size, np.int32)
    for user in users:
        n_own, event = 0, first_of_user[user] - 1
        if event < 0:
            continue
        first_of_user[user] = 0
        # An item's slot is 1 + the pair's leading event so far, which carries what the index holds.
        while event >= 0:
            if slot_of_item[items[event]] == 0:
                slot_of_item[items[event]] = event + 1
            own_events[n_own] = event
            n_own, event = n_own + 1, following[event]
        for is_withdrawal, held in enumerate((by_user, withdrawn)):
            start = held.start[user]
            held_items = held.other[start : start + held.length[user]]
            for offset in range(len(held_items)):
                slot = slot_of_item[np.uint32(held_items[offset])]
                if slot:
                    old_values[slot - 1] = np.nan if is_withdrawal else held.value[start + offset]
                    old_times[slot - 1] = held.time[start + offset]
        for own in own_events[:n_own]:
            leader = slot_of_item[items[own]] - 1
            value = values[leader] if wins[leader] else old_values[leader]
            time = times[leader] if wins[leader] else old_times[leader]
            withdraws = np.isnan(values[own])
            all_new &= np.isnan(time) and not withdraws
            if times[own] < time:
                n_outdated += 1
            elif times[own] != time or not (values[own] == value or (withdraws and np.isnan(value))):
                wins[leader], wins[own] = False, True
                old_values[own], old_times[own] = old_values[leader], old_times[leader]
                slot_of_item[items[own]] = own + 1
        for own in own_events[:n_own]:
            slot_of_item[items[own]] = 0
    return wins, old_values, old_times, n_outdated, all_new
