"""Events by user and by item, with totals and a trend. The ratings are one such index, the timeline another."""

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from hybridcf.kernels.compile import Bools, Doubles, Floats, Indices, Kinds, Longs, as_long, kernel
from hybridcf.messages.events import Side
from hybridcf.state.event_kinds import RATING
from hybridcf.state.growth import grown
from hybridcf.state.lists import Entries, Lists, ListTable, time_order
from hybridcf.state.registry import Registry
from hybridcf.state.trend import Trend

FLOOD_EVENTS = 1000  # No person does so much in a day, and one account must not fill the trend's windows.


class IndexedEvents(NamedTuple):
    """Ratings or interactions as columns, with the indices of their users and items."""

    users: Indices
    items: Indices
    values: Floats  # a rating, or what stands for an interaction on the rating scale
    times: Doubles
    kinds: Kinds

    @classmethod
    def of_ratings(cls, users: Indices, items: Indices, values: Floats, times: Doubles) -> "IndexedEvents":
        return cls(users, items, values, times, np.full(len(users), RATING, np.uint8))

    def take(self, which: Bools | Longs | slice) -> "IndexedEvents":
        return IndexedEvents(*[column[which] for column in self])  # type: ignore[arg-type]

    def joined(self, later: "IndexedEvents") -> "IndexedEvents":
        pairs: Iterable[Any] = zip(self, later, strict=True)
        return IndexedEvents._make(map(np.concatenate, pairs))

    def by_item(self) -> Entries:
        return Entries(self.items, self.users, self.values, self.times, self.kinds)


# The lowest and the highest value, and how many events have each.
_LOWEST, _N_LOWEST, _HIGHEST, _N_HIGHEST = range(4)
_NO_EXTREMES = np.array([np.inf, 0, -np.inf, 0])


class EventIndex:
    """A user's events of equal time stand in order of arrival, and an item's in order of their users' rank."""

    def __init__(self, users: Registry, items: Registry) -> None:
        self._users, self._items = users, items
        self.by_user, self.by_item = ListTable(), ListTable()
        # How often each one's events have changed. A similarity row notes the count that it was built at.
        self.user_changes: Longs = np.zeros(0, np.int64)
        self.item_changes: Longs = np.zeros(0, np.int64)
        # By item: the number and the sum of its events, with those of the users who sleep.
        self.item_counts: Indices = np.zeros(0, np.int32)
        self.item_totals: Doubles = np.zeros(0)
        self.n_asleep = 0  # of those events
        self.n_moves = 0  # It rises when events leave or rejoin the lists without a change to any count.
        self.floods: Bools = np.zeros(0, np.bool_)  # by user: whether they do so much that the trend leaves them out
        self.trend = Trend()
        self.size = 0
        self.version = 0
        self._total = 0.0
        self._extremes = _NO_EXTREMES.copy()

    @property
    def mean(self) -> float:
        """The mean value. Requires at least one event, as does `seen_range`."""
        return self._total / self.size

    @property
    def seen_range(self) -> tuple[float, float]:
        lowest, n_lowest, highest, n_highest = self._extremes.tolist()
        if not (n_lowest and n_highest):
            self._extremes = _NO_EXTREMES.copy()
            _count_all_extremes(self.by_user.lists, self._extremes)
            lowest, _, highest, _ = self._extremes.tolist()
        return lowest, highest

    def table(self, side: Side) -> ListTable:
        return self.by_user if side == "user" else self.by_item

    def changes(self, side: Side) -> Longs:
        return self.user_changes if side == "user" else self.item_changes

    def counts(self, side: Side) -> Indices:
        """Each user's, or each item's, number of events in the lists."""
        if side == "user":
            return self.by_user.lists.length[: len(self._users.ids)]
        return self.by_item.lists.length[: len(self._items.ids)]

    def all_counts(self, side: Side) -> Indices:
        """As `counts`, with the events that sleeping users have of each item."""
        return self.counts(side) if side == "user" else self.item_counts[: len(self._items.ids)]

    def hold_entities(self) -> None:
        n_users, n_items = len(self._users.rank), len(self._items.rank)
        if n_users > len(self.user_changes) or n_items > len(self.item_changes):
            self.by_user.hold_rows(n_users)
            self.by_item.hold_rows(n_items)
            self.user_changes = grown(self.user_changes, n_users)
            self.floods = grown(self.floods, n_users)
            self.item_changes = grown(self.item_changes, n_items)
            self.item_counts = grown(self.item_counts, n_items)
            self.item_totals = grown(self.item_totals, n_items)

    def add(self, events: IndexedEvents) -> None:
        if len(events.users):
            self._insert(events)
            self._count(events, 1)

    def release(self, users: Indices) -> None:
        """Take the events of users who fall asleep out of the lists. They stay in the items' counts."""
        events = IndexedEvents(*self.by_user.entries(users))
        self.by_user.empty(users)
        self.by_item.remove_others(events.items, events.users, len(self.user_changes))
        self._count_move(events, -1)

    def readmit(self, events: IndexedEvents) -> None:
        """Put back what `release` took."""
        if len(events.users):
            self._insert(events)
            _note_changes(events.users, self.user_changes, self._users.unsaved)
            self._count_move(events, 1)

    def count_asleep(self, items: Indices, counts: Doubles, totals: Doubles) -> None:
        """Add sleeping users' events to the counts of these distinct items, or with negative numbers take them off."""
        self.item_counts[items] += counts.astype(np.int32)
        self.item_totals[items] += totals
        self.n_asleep += int(counts.sum())

    def clear(self, side: Side, slots: Indices) -> None:
        """Make slots that have no events as if they had never had any, down to the rounding errors of their sums."""
        self.changes(side)[slots] = self.table(side).lists.total[slots] = 0
        if side == "item":
            self.item_totals[slots] = 0

    def load(self, events: IndexedEvents) -> None:
        """Fill an empty index whose counts of changes are restored already. Nothing becomes unsaved.

        Requires: users come in order of rank, each with their events oldest first.
        """
        self.by_user.insert_in_order(np.arange(len(events.users)), Entries(*events))
        self.by_item.insert_in_order(events.times.argsort(kind="stable"), events.by_item(), self._users.rank)
        # The count of one whose record was removed starts again from its events, so that its row is stale.
        for changes, table in ((self.user_changes, self.by_user), (self.item_changes, self.by_item)):
            np.maximum(changes, table.lists.length[: len(changes)], out=changes)
        _count_items(events.items, events.values, 1, self.item_counts, self.item_totals)
        self._count_totals(events, 1)

    def remove(self, events: IndexedEvents) -> None:
        """Requires: the index has every one of the events."""
        self.by_user.remove(events.users, events.items, events.times, events.kinds)
        self.by_item.remove(events.items, events.users, events.times, events.kinds)
        self._count(events, -1)

    def erase_items(self, erased: Indices) -> None:
        """Remove those events of these items that their erasure marks cover."""
        items, users, values, times, kinds = self.by_item.entries(erased)
        self.remove(IndexedEvents(users, items, values, times, kinds).take(times <= self._items.erased_until[items]))

    def copied(self, users: Registry, items: Registry) -> Self:
        """An index with the same events that shares no array with this one, for these registries."""
        return copy.deepcopy(self, {id(self._users): users, id(self._items): items})

    def in_time_order(self, since: float = -np.inf) -> IndexedEvents:
        """The events from `since` on, in an order that agrees with every user's and every item's list."""
        events = IndexedEvents(*self.by_user.entries_since(since))
        return events.take(time_order(events.times, events.users, self._users.rank))

    def rewound(self, latest: IndexedEvents, users: Registry, items: Registry) -> Self:
        """The index before the end of `in_time_order` arrived. It shares the entries, so neither may change."""
        past = copy.copy(self)
        past._users, past._items = users, items
        past.by_user, past.by_item = copy.copy(self.by_user), copy.copy(self.by_item)
        for table in (past.by_user, past.by_item):
            table.lists = table.lists._replace(length=table.lists.length.copy(), total=table.lists.total.copy())
        past.user_changes, past.item_changes = self.user_changes.copy(), self.item_changes.copy()
        past.item_counts, past.item_totals = self.item_counts.copy(), self.item_totals.copy()
        past.floods, past.trend, past._extremes = self.floods.copy(), Trend(), self._extremes.copy()
        _reveal(past.by_user.lists, past.by_item.lists, latest, -1)
        past._count(latest, -1)
        past.trend = past._whole_trend()
        return past

    def reveal(self, events: IndexedEvents) -> None:
        """Move a rewound index forward, over the next events that it hides."""
        _reveal(self.by_user.lists, self.by_item.lists, events, 1)
        self._count(events, 1)

    def _insert(self, events: IndexedEvents) -> None:
        order = time_order(events.times, events.users, self._users.rank)
        self.by_user.insert_in_order(order, Entries(*events))
        self.by_item.insert_in_order(order, events.by_item(), self._users.rank)

    def _count_move(self, events: IndexedEvents, sign: int) -> None:
        self.n_asleep -= sign * len(events.users)
        self.n_moves += 1
        self._count_totals(events, sign)

    def _count(self, events: IndexedEvents, sign: int) -> None:
        _note_changes(events.users, self.user_changes, self._users.unsaved)
        _note_changes(events.items, self.item_changes, self._items.unsaved)
        _count_items(events.items, events.values, sign, self.item_counts, self.item_totals)
        self._count_totals(events, sign)

    def _count_totals(self, events: IndexedEvents, sign: int) -> None:
        if not len(events.users):
            return
        self.size += sign * len(events.users)
        self.version += 1
        self._total += sign * _count_values(events.values, sign, self._extremes)
        was_flooding = self.floods.take(events.users)
        self._count_in_trend(events.take(~was_flooding) if np.count_nonzero(was_flooding) else events, sign)
        lists = self.by_user.lists
        for user in _update_floods(lists.start, lists.length, lists.time, events.users, self.floods).tolist():
            self._count_in_trend(IndexedEvents(*self.by_user.entries(np.array([user]))), -1 if self.floods[user] else 1)
        if self.trend.runs_short:
            self.trend = self._whole_trend()

    def _count_in_trend(self, events: IndexedEvents, sign: int) -> None:
        change = self.trend.add if sign > 0 else self.trend.remove
        change(events.users, events.items, events.times, self._users.rank, self._items.rank)

    def _whole_trend(self) -> Trend:
        counted = copy.copy(self.by_user)
        counted.lists = counted.lists._replace(length=np.where(self.floods, np.int32(0), counted.lists.length))
        return Trend.of(counted, self._users.rank, self._items.rank)


@kernel
def _update_floods(starts: Longs, lengths: Indices, times: Doubles, users: Indices, floods: Bools) -> Indices:
    """Flag which of these users have ever had FLOOD_EVENTS within a day, and return those whose flag has changed."""
    changed, count = np.empty(len(users), np.int32), 0
    for user in users:
        start, has_flooded = starts[user], False
        for place in range(start, start + lengths[user] - FLOOD_EVENTS, FLOOD_EVENTS // 4):
            if times[place + FLOOD_EVENTS] - times[place] < 86_400:
                has_flooded = True
                break
        if has_flooded != floods[user]:
            floods[user] = has_flooded
            changed[count] = user
            count += 1
    return changed[:count]


@kernel
def _note_changes(entities: Indices, changes: Longs, unsaved: Bools) -> None:
    """Count one change for each of the users or items, and flag them as unsaved."""
    for idx in entities:
        changes[idx] += 1
        unsaved[idx] = True


@kernel
def _count_items(items: Indices, values: Floats, sign: int, counts: Indices, totals: Doubles) -> None:
    for k, item in enumerate(items):
        counts[item] += sign
        totals[item] += sign * np.float64(values[k])


@kernel
def _count_values(values: Floats, sign: int, extremes: Doubles) -> float:
    """Count events that came (sign 1) or went (-1) in the extremes, and return their sum."""
    total = 0.0
    for value in values:
        total += value
        if value < extremes[_LOWEST]:
            extremes[_LOWEST], extremes[_N_LOWEST] = value, 0
        if value > extremes[_HIGHEST]:
            extremes[_HIGHEST], extremes[_N_HIGHEST] = value, 0
        extremes[_N_LOWEST] += sign * (value == extremes[_LOWEST])
        extremes[_N_HIGHEST] += sign * (value == extremes[_HIGHEST])
    return total


@kernel
def _count_all_extremes(lists: Lists, extremes: Doubles) -> None:
    """Count every value of the lists in the extremes."""
    for row in range(len(lists.start)):
        _count_values(lists.value[lists.start[row] : lists.start[row] + lists.length[row]], as_long(1), extremes)


@kernel
def _reveal(by_user: Lists, by_item: Lists, events: IndexedEvents, sign: int) -> None:
    """Lengthen (sign 1) or shorten (-1) the lists by these events, which lie at their ends. No entry moves."""
    for k in range(len(events.users)):
        user, item = events.users[k], events.items[k]
        by_user.length[user] += sign
        by_item.length[item] += sign
        by_user.total[user] += sign * np.float64(events.values[k])
        by_item.total[item] += sign * np.float64(events.values[k])
