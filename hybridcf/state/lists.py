"""Ragged lists in flat arrays, each sorted by time, changed a batch at a time."""

from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Bools, Doubles, Floats, Indices, Kinds, Longs, kernel
from hybridcf.state.growth import grown

IN_ARRIVAL_ORDER: Longs = np.zeros(0, np.int64)
_QUICK_TO_COPY = 20_000  # entries
_SHORT_TIE = 32  # entries
# The columns of `pending`: how many new entries a row awaits, and its length once it has them.
_N_NEW, _NEW_LENGTH = 0, 1


class Lists(NamedTuple):
    """Row r holds the entries `start[r]` to `start[r] + length[r]` of the last four arrays, oldest first."""

    start: Longs
    length: Indices
    total: Doubles  # of each row's values
    other: Indices
    value: Floats
    time: Doubles
    kind: Kinds  # of event; 0 in a table of anything else


class Row(NamedTuple):
    """One row's entries as columns, oldest first."""

    others: Indices
    values: Floats
    times: Doubles


class Entries(NamedTuple):
    """Entries of any rows, as columns."""

    rows: Indices
    others: Indices
    values: Floats
    times: Doubles
    kinds: Kinds


class ListTable:
    """Owns one `Lists`. A full row moves to the end of the arrays, and `repack` closes the gaps."""

    def __init__(self, n_rows: int = 0) -> None:
        self.lists = Lists(*(np.zeros(0, kind) for kind in ("i8", "i4", "f8", "i4", "f4", "f8", "u1")))
        self._capacity: Indices = np.zeros(0, np.int32)
        self._pending: Indices = np.zeros((0, 2), np.int32)  # all zero between calls
        self._used = 0
        self.hold_rows(n_rows)

    def hold_rows(self, n_rows: int) -> None:
        if n_rows > len(self._capacity):
            old = self.lists
            self.lists = old._replace(
                start=grown(old.start, n_rows), length=grown(old.length, n_rows), total=grown(old.total, n_rows)
            )
            self._capacity = grown(self._capacity, n_rows)
            self._pending = grown(self._pending, n_rows)

    def keep_rows(self, rows: Indices) -> None:
        """Drop all other rows, and number these from 0 in the given order."""
        old = self.lists
        self.lists = old._replace(start=old.start[rows], length=old.length[rows], total=old.total[rows])
        self._capacity = self._capacity[rows]
        self._pending = self._pending[rows]

    def row(self, row: int) -> Row:
        """Views of one row, valid until the next change."""
        lists = self.lists
        start = lists.start.item(row)
        stop = start + lists.length.item(row)
        return Row(lists.other[start:stop], lists.value[start:stop], lists.time[start:stop])

    def kinds(self, row: int) -> Kinds:
        """A view of the kinds of the entries that `row` gives."""
        start = self.lists.start.item(row)
        return self.lists.kind[start : start + self.lists.length.item(row)]

    def entries(self, rows: Indices) -> Entries:
        """Copies of whole rows, one after another."""
        return self.tails(rows, np.full(len(rows), -np.inf))

    def entries_since(self, time: float) -> Entries:
        """The entries of every row from `time` on."""
        rows = np.flatnonzero(self.lists.length).astype(np.int32)
        return self.tails(rows, np.full(len(rows), time))

    def tails(self, rows: Indices, since: Doubles) -> Entries:
        """Copies of these rows' entries, each row's from its own time on."""
        return _tails(self.lists, rows, since)

    def time_of_latest(self, count: int) -> float:
        """The latest time from which there are at least `count` entries."""
        times = _all_times(self.lists)
        if len(times) <= count:
            return -np.inf
        times.partition(len(times) - count)
        return float(times[len(times) - count])

    def insert(
        self, rows: Indices, others: Indices, values: Floats, times: Doubles, rank: Longs = IN_ARRIVAL_ORDER
    ) -> None:
        """Add entries that have no kind."""
        self.insert_entries(Entries(rows, others, values, times, np.zeros(len(rows), np.uint8)), rank)

    def insert_entries(self, entries: Entries, rank: Longs = IN_ARRIVAL_ORDER) -> None:
        """Add entries. Equal times are ordered by `rank[other]`, or by arrival."""
        if len(entries.times):
            self.insert_in_order(time_order(entries.times, entries.others, rank), entries, rank)

    def insert_in_order(self, order: Longs, entries: Entries, rank: Longs = IN_ARRIVAL_ORDER) -> None:
        """Add entries, given an `order` in which those of each row are already sorted."""
        end = _insert(self.lists, self._capacity, self._pending, self._used, entries, rank, order)
        if end > len(self.lists.other):
            self.repack(end - self._used)
            return self.insert_in_order(order, entries, rank)
        self._used = end

    def remove(self, rows: Indices, others: Indices, times: Doubles, kinds: Kinds | None = None) -> None:
        """Take entries out. One that is not there is passed over."""
        if len(rows):
            kinds = np.zeros(len(rows), np.uint8) if kinds is None else kinds
            order = np.lexsort((kinds, others, times, rows))
            _remove(self.lists, rows[order], others[order], times[order], kinds[order])

    def empty(self, rows: Indices) -> None:
        self.lists.length[rows] = self.lists.total[rows] = 0

    def remove_others(self, rows: Indices, others: Indices, n_others: int) -> None:
        """As `remove`, given all the entries that these `others` have. It is quicker where they are old ones."""
        goes = np.zeros(n_others, np.bool_)
        goes[others] = True
        _remove_flagged(self.lists, self._capacity, self._pending, rows, goes)

    def drop_oldest(self, row: int, count: int) -> None:
        self.lists.total[row] -= self.row(row).values[:count].sum(dtype=np.float64)
        self.lists.start[row] += count
        self.lists.length[row] -= count
        self._capacity[row] -= count

    @property
    def is_nearly_full(self) -> bool:
        return is_nearly_full(self._used, len(self.lists.other))

    def repack(self, wanted: int = 0) -> None:
        """Copy the rows to new arrays, each with room to grow, and leave space for `wanted` entries after them."""
        old = self.lists
        start, self._capacity = np.empty_like(old.start), np.empty_like(self._capacity)
        self._used = lay_out(old.length, start, self._capacity)
        size = with_free_end(self._used + wanted)
        entries = np.empty(size, np.int32), np.empty(size, np.float32), np.empty(size), np.empty(size, np.uint8)
        self.lists = Lists(start, old.length, old.total, *entries)
        _copy_rows(old, self.lists)


def time_order(times: Doubles, others: Indices, rank: Longs) -> Longs:
    """The order that sorts entries by time, then by `rank[other]` if ranks are given, and then by arrival."""
    if not len(rank) or len(times) == 1:
        return times.argsort(kind="stable")
    order = times.argsort()  # This sort leaves ties in any order, and is five times as fast as `lexsort`.
    return order if _sort_short_ties(order, times, others, rank) else np.lexsort((rank[others], times))


def with_free_end(used: int) -> int:
    """The size of repacked arrays. Their free end takes no memory until it is written."""
    return used * 15 // 8


def is_nearly_full(used: int, size: int) -> bool:
    """Whether arrays of this size will soon have to be copied, and that would take a while."""
    return used > _QUICK_TO_COPY and size - used < used // 8


def places_in(starts: Longs, lengths: Indices) -> Longs:
    """Every place of the runs with these starts and lengths, one run after another."""
    places: Longs = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    places += np.arange(len(places))
    return places


@kernel
def first_at(time: Doubles, low: int, high: int, moment: float) -> int:
    """The first place from `low` to `high` whose time is not before `moment`."""
    size = high - low
    while size > 0:
        half = size >> 1
        low += (size - half) * (time[np.uint64(low + half)] < moment)
        size = half
    return low


@kernel
def _sort_short_ties(order: Longs, times: Doubles, others: Indices, rank: Longs) -> bool:
    """Sort the entries of equal time in `order` by rank and arrival. It gives up at a long tie, and returns False."""
    first_of_tie = 0
    for k in range(1, len(order)):
        entry, place = order[k], k
        if times[entry] != times[order[first_of_tie]]:
            first_of_tie = k
        elif k - first_of_tie > _SHORT_TIE:
            return False
        while place > first_of_tie:
            before = order[place - 1]
            if (rank[others[before]], before) < (rank[others[entry]], entry):
                break
            order[place] = before
            place -= 1
        order[place] = entry
    return True


@kernel
def _tails(lists: Lists, rows: Indices, since: Doubles) -> Entries:
    """The entries of each of the rows from its time in `since` on."""
    firsts, size = np.empty(len(rows), np.int64), 0
    for k, row in enumerate(rows):
        stop = lists.start[row] + lists.length[row]
        firsts[k] = first_at(lists.time, lists.start[row], stop, since[k])
        size += stop - firsts[k]
    owners, others, values = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.float32)
    times, kinds = np.empty(size), np.empty(size, np.uint8)
    count = 0
    for k, row in enumerate(rows):
        for place in range(firsts[k], lists.start[row] + lists.length[row]):
            owners[count], others[count], values[count] = row, lists.other[place], lists.value[place]
            times[count], kinds[count] = lists.time[place], lists.kind[place]
            count += 1
    return Entries(owners, others, values, times, kinds)


@kernel
def _all_times(lists: Lists) -> Doubles:
    """The times of all entries, in no fixed order."""
    size = 0
    for length in lists.length:
        size += length
    times = np.empty(size)
    for row in range(len(lists.start)):
        for place in range(lists.start[row], lists.start[row] + lists.length[row]):
            size -= 1
            times[size] = lists.time[place]
    return times


@kernel
def with_room(length: int) -> int:
    """The capacity for a row of this length that has to move, and so is likely to grow further."""
    return length + length // 2 + 2


@kernel
def lay_out(length: Indices, start: Longs, capacity: Indices) -> int:
    """Write a `start` and a `capacity` for rows of these lengths, end to end, and return where the last ends."""
    used = 0
    for row in range(len(length)):
        start[row], capacity[row] = used, length[row] + length[row] // 3
        used += capacity[row]
    return used


@kernel
def _copy(source: Lists, first: int, target: Lists, place: int, count: int) -> None:
    """Copy `count` entries from `first` on in `source` to `place` on in `target`."""
    for k in range(count):
        to, origin = np.uint64(place + k), np.uint64(first + k)
        target.other[to], target.value[to] = source.other[origin], source.value[origin]
        target.time[to], target.kind[to] = source.time[origin], source.kind[origin]


@kernel
def _copy_rows(source: Lists, target: Lists) -> None:
    """Copy each row's entries to where that row starts in `target`."""
    for row in range(len(source.start)):
        _copy(source, source.start[row], target, target.start[row], source.length[row])


@kernel
def _insert(
    lists: Lists, capacity: Indices, pending: Indices, used: int, entries: Entries, rank: Longs, order: Longs
) -> int:
    """Returns the new end of the used entries. If that is past the arrays, nothing has changed."""
    end = _make_room(lists, capacity, pending, used, entries.rows)
    if end <= len(lists.other):
        _merge(lists, pending, entries, rank, order)
    return end


@kernel
def _make_room(lists: Lists, capacity: Indices, pending: Indices, used: int, rows: Indices) -> int:
    """Move the rows that one more entry for each of `rows` would overflow, and fill in `pending`. See `_insert`."""
    for row in rows:
        pending[row, _N_NEW] += 1
    end = used
    for row in rows:
        if pending[row, _NEW_LENGTH] == 0:
            needed = pending[row, _NEW_LENGTH] = lists.length[row] + pending[row, _N_NEW]
            if needed > capacity[row]:
                end += with_room(needed)
    for row in rows:
        needed = pending[row, _NEW_LENGTH]
        if end > len(lists.other):
            pending[row, _N_NEW] = pending[row, _NEW_LENGTH] = 0
        elif needed > capacity[row]:
            _copy(lists, lists.start[row], lists, used, lists.length[row])
            lists.start[row] = used
            capacity[row] = with_room(needed)
            used += capacity[row]
    return end


@kernel
def _merge(lists: Lists, pending: Indices, entries: Entries, rank: Longs, order: Longs) -> None:
    """Put new entries into rows that `_make_room` has prepared, and leave `pending` zero.

    It works from the newest entry down, so that an old entry moves once a batch however many pass it.
    """
    start, length, total, other, value, time, kind = lists
    rows, others, values, times, kinds = entries
    for place in range(len(order) - 1, -1, -1):
        new = order[place]
        row, moment = rows[new], times[new]
        first, waiting = start[row], pending[row, _N_NEW]
        end = first + length[row]
        while end > first:
            old = np.uint64(end - 1)
            if time[old] < moment or (time[old] == moment and (not len(rank) or rank[other[old]] <= rank[others[new]])):
                break
            to = np.uint64(end - 1 + waiting)
            other[to], value[to], time[to], kind[to] = other[old], value[old], time[old], kind[old]
            end -= 1
        slot = end + waiting - 1
        other[slot], value[slot], time[slot], kind[slot] = others[new], values[new], moment, kinds[new]
        total[row] += values[new]
        pending[row, _N_NEW] = waiting - 1
        length[row] = end - first
        if waiting == 1:
            length[row] = pending[row, _NEW_LENGTH]
            pending[row, _NEW_LENGTH] = 0


@kernel
def _remove_flagged(lists: Lists, capacity: Indices, pending: Indices, rows: Indices, goes: Bools) -> None:
    """Take out the entries whose `other` goes, of which there is one for each of `rows`. Only older entries move."""
    start, length, total, other, value, _, _ = lists
    for row in rows:
        pending[row, _N_NEW] += 1
    for row in rows:
        n_gone, n_found, stop = pending[row, _N_NEW], 0, start[row]
        pending[row, _N_NEW] = 0
        while n_found < n_gone:
            n_found += goes[other[stop]]
            stop += 1
        for place in range(stop - 1, start[row] - 1, -1):
            if goes[other[place]]:
                total[row] -= value[place]
            else:
                stop -= 1
                _copy(lists, place, lists, stop, 1)
        start[row] += n_gone
        length[row] -= n_gone
        capacity[row] -= n_gone
        if length[row] == 0:
            total[row] = 0.0


@kernel
def _remove(lists: Lists, rows: Indices, others: Indices, times: Doubles, kinds: Kinds) -> None:
    """Take out the given entries, in one pass over each row. Requires: sorted by row, time, other and kind."""
    start, length, total, other, value, time, kind = lists
    taken = np.zeros(len(rows), np.int32)  # at the first of a run of equal entries: how many of them are gone
    first = 0
    while first < len(rows):
        row, last = rows[first], first
        while last < len(rows) and rows[last] == row:
            last += 1
        end = start[row] + length[row]
        kept, n_to_go = first_at(time, start[row], end, times[first]), last - first
        for place in range(kept, end):
            while first < last and times[first] < time[place]:
                first += 1
            if first == last or n_to_go == 0:
                _copy(lists, place, lists, kept, end - place)
                kept += end - place
                break
            if times[first] == time[place]:
                low, high = first, last
                while low < high:
                    middle = (low + high) >> 1
                    if times[middle] == time[place] and (others[middle], kinds[middle]) < (other[place], kind[place]):
                        low = middle + 1
                    else:
                        high = middle
                match = low + taken[low] if low < last else last
                if match < last and (times[match], others[match], kinds[match]) == (
                    time[place],
                    other[place],
                    kind[place],
                ):
                    taken[low] += 1
                    n_to_go -= 1
                    total[row] -= value[place]
                    continue
            other[kept], value[kept], time[kept], kind[kept] = other[place], value[place], time[place], kind[place]
            kept += 1
        length[row], first = kept - start[row], last
        if length[row] == 0:
            total[row] = 0.0
