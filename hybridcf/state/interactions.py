"""Each user id's interactions as a log in time order, in which a repeat counts and a replay does not."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hybridcf.kernels.compile import Bools, Doubles, Indices, Longs, kernel
from hybridcf.state.growth import grown
from hybridcf.state.lists import first_at, is_nearly_full, lay_out, places_in, with_free_end, with_room

# A value of NaN, and an event id of 0, stand for none.
INTERACTION = np.dtype([("time", "f8"), ("value", "f8"), ("event_id", "u8"), ("item", "i4"), ("kind", "u1")])
Interactions = NDArray[np.void]

VISIT_SECONDS = 1800.0  # A longer pause ends a visit.
RETRY_DEPTH = 256  # An event id is looked for among this many of the user's interactions before it, and all after.
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # Multiplying by this spreads a key over all the bits of a hash.


class Log(NamedTuple):
    """A user's interactions are `length[user]` of the `entries`, from `start[user]` on, oldest first."""

    start: Longs
    length: Indices
    capacity: Indices
    entries: Interactions


class InteractionLog:
    """Owns one `Log`. Interactions of equal time stand in order of arrival."""

    def __init__(self, most_kept: int = 2**31 - 1) -> None:
        """Of each user's interactions, only the latest `most_kept` stay."""
        self.log = Log(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, INTERACTION))
        self.size = 0
        self._most_kept = most_kept
        self._used = 0

    def hold_rows(self, n_users: int) -> None:
        if n_users > len(self.log.start):
            start, length, capacity, entries = self.log
            self.log = Log(grown(start, n_users), grown(length, n_users), grown(capacity, n_users), entries)

    def row(self, user: int) -> Interactions:
        """A view of one user's interactions, valid until the next change."""
        start = self.log.start.item(user)
        return self.log.entries[start : start + self.log.length.item(user)]

    def rows(self, users: Indices) -> tuple[Indices, Interactions]:
        """Copies of these users' interactions, one user after another, and whose each is."""
        lengths = self.log.length[users]
        return np.repeat(users, lengths), self.log.entries[places_in(self.log.start[users], lengths)]

    def add(self, users: Indices, new: Interactions) -> tuple[Indices, Interactions]:
        """Take each user's interaction. One that is there already only gives it its value.

        Returns the others, sorted by user and time.
        """
        order = np.lexsort((new["time"], users))
        users, new = users[order], new.take(order)
        runs = _runs(users)
        while (end := self._used + _room_needed(self.log, users, runs)) > len(self.log.entries):
            self.repack(end - self._used)
        is_added = np.zeros(len(users), np.bool_)
        self.size += _add(self.log, self._used, users, new, runs, self._most_kept, is_added)
        self._used = end
        return users[is_added], new.compress(is_added)

    def load(self, users: Indices, held: Interactions) -> None:
        """Fill an empty log. Requires: the users ascend, and each one's interactions are oldest first."""
        self.log.length[:] = np.bincount(users, minlength=len(self.log.length))
        self.log.start[:] = np.cumsum(self.log.length) - self.log.length
        self.log = self.log._replace(entries=held)
        self.size = len(held)
        self.repack()

    def put(self, users: Indices, held: Interactions) -> None:
        """Fill empty rows with what `rows` gave, and look for no replays."""
        runs = _runs(users)
        rows, lengths = users[runs[:-1]], np.diff(runs).astype(np.int32)
        if self._used + len(held) > len(self.log.entries):
            self.repack(len(held))
        self.log.start[rows] = self._used + runs[:-1]
        self.log.length[rows] = self.log.capacity[rows] = lengths
        self.log.entries[self._used : self._used + len(held)] = held
        self._used += len(held)
        self.size += len(held)

    def remove(self, users: Indices, gone: Bools) -> None:
        """Take out those of `rows(users)` that are `gone`."""
        owners, held = self.rows(users)
        np.subtract.at(self.log.length, owners[gone], 1)
        self.log.entries[places_in(self.log.start[users], self.log.length[users])] = held[~gone]
        self.size -= int(np.count_nonzero(gone))

    def empty(self, users: Indices) -> None:
        self.size -= int(self.log.length[users].sum())
        self.log.length[users] = 0

    def oldest_times(self, passed_over: Bools) -> Doubles:
        """By user: the time of their oldest entry whose kind is not passed over, or infinity."""
        return _oldest_times(self.log, passed_over)

    def users_with(self, is_wanted: Bools) -> Indices:
        """The users who have an interaction with an item that is flagged. It reads the whole log."""
        return np.flatnonzero(_holds_any(self.log, is_wanted)).astype(np.int32) if self.size else np.zeros(0, np.int32)

    @property
    def is_nearly_full(self) -> bool:
        return is_nearly_full(self._used, len(self.log.entries))

    def repack(self, wanted: int = 0) -> None:
        """Copy the rows to new arrays, each with room to grow, and leave space for `wanted` entries after them."""
        old = self.log
        start, capacity = np.empty_like(old.start), np.empty_like(old.capacity)
        self._used = lay_out(old.length, start, capacity)
        self.log = Log(start, old.length, capacity, np.empty(with_free_end(self._used + wanted), INTERACTION))
        _copy_rows(old, self.log)


@kernel
def _copy_rows(source: Log, target: Log) -> None:
    """Copy each user's entries to where their row starts in `target`."""
    for user in range(len(source.start)):
        for k in range(source.length[user]):
            target.entries[target.start[user] + k] = source.entries[source.start[user] + k]


@kernel
def _holds_any(log: Log, is_wanted: Bools) -> Bools:
    """By user: whether any of their entries is of a flagged item."""
    found = np.zeros(len(log.start), np.bool_)
    for user in range(len(found)):
        for place in range(log.start[user], log.start[user] + log.length[user]):
            found[user] |= is_wanted[log.entries[place]["item"]]
    return found


@kernel
def _oldest_times(log: Log, passed_over: Bools) -> Doubles:
    times = np.full(len(log.start), np.inf)
    for user in range(len(times)):
        for place in range(log.start[user], log.start[user] + log.length[user]):
            if not passed_over[log.entries[place]["kind"]]:
                times[user] = log.entries[place]["time"]
                break
    return times


@kernel
def _runs(users: Indices) -> Longs:
    """Where each run of equal users begins, and then where the last one ends."""
    bounds, count = np.empty(len(users) + 1, np.int64), 0
    for k in range(len(users) + 1):
        bounds[count] = k
        count += k in (0, len(users)) or users[k] != users[k - 1]
    return bounds[:count]


@kernel
def _room_needed(log: Log, users: Indices, runs: Longs) -> int:
    """The space that the rows take which must move if each run of `users` is added to its row."""
    room = 0
    for run in range(len(runs) - 1):
        user = users[runs[run]]
        needed = log.length[user] + runs[run + 1] - runs[run]
        if needed > log.capacity[user]:
            room += with_room(needed)
    return room


@kernel
def _add(log: Log, used: int, users: Indices, new: Interactions, runs: Longs, most_kept: int, is_added: Bools) -> int:
    """Merge each run of `new`, which is one user's and in time order, into the log. Returns how much the log grew.

    Rows that are too small move to `used` and beyond. What a run adds moves to its front, and is flagged there.
    """
    start, length, capacity, entries = log
    growth = 0
    for run in range(len(runs) - 1):
        user, own = users[runs[run]], new[runs[run] : runs[run + 1]]
        needed = length[user] + len(own)
        if needed > capacity[user]:
            for k in range(length[user]):
                entries[used + k] = entries[start[user] + k]
            start[user], capacity[user] = used, with_room(needed)
            used += capacity[user]
        row = entries[start[user] : start[user] + capacity[user]]
        n_new = _drop_replays(row[: length[user]], own)
        for k in range(n_new):
            is_added[runs[run] + k] = True
        # From the newest down, so that an old entry moves once however many pass it.
        n_unmoved = length[user]
        for k in range(n_new - 1, -1, -1):
            while n_unmoved and row[n_unmoved - 1]["time"] > own[k]["time"]:
                n_unmoved -= 1
                row[n_unmoved + k + 1] = row[n_unmoved]
            row[n_unmoved + k] = own[k]
        n_dropped = max(length[user] + n_new - most_kept, 0)
        start[user] += n_dropped
        capacity[user] -= n_dropped
        length[user] += n_new - n_dropped
        growth += n_new - n_dropped
    return growth


@kernel
def _n_between(held: Interactions, new: Interactions, first: int, moment: float) -> int:
    """How many entries will stand from one of them on and before `moment`, once `new` is merged into `held`.

    `first` is that one's place in `held` followed by `new`.
    """
    held_times, new_times = held["time"], new["time"]
    if first < len(held):
        n_earlier = first + first_at(new_times, 0, len(new), held_times[first])
    else:
        just_after = np.nextafter(new_times[first - len(held)], np.inf)
        n_earlier = first - len(held) + first_at(held_times, 0, len(held), just_after)
    return first_at(held_times, 0, len(held), moment) + first_at(new_times, 0, len(new), moment) - n_earlier


@kernel
def _drop_replays(held: Interactions, new: Interactions) -> int:
    """Move to the front those of `new` that are neither held nor earlier in `new`, and return their number.

    Two are one event if their item, kind and event id are equal and, where they have no id, their time too.
    An id counts for `RETRY_DEPTH` entries, however they are batched, so that an export imports as it was.
    """
    first = first_at(held["time"], 0, len(held), new[0]["time"])
    for k in range(len(new)):
        if new[k]["event_id"]:
            first = max(first - RETRY_DEPTH, 0)
            break
    held = held[first:]
    if len(held) + len(new) == 1:
        return 1
    # This is a hash table with open addressing. A slot has 1 + a place in `held` followed by `new`, or 0.
    slots = np.zeros(2 * (len(held) + len(new)), np.int32)
    n_kept = 0
    for place in range(len(held) + len(new)):
        event = held[place] if place < len(held) else new[place - len(held)]
        moment = np.uint64(0) if event["event_id"] else np.float64(event["time"] + 0.0).view(np.uint64)
        key = (event["event_id"] + moment) * _MIXER + np.uint64(event["item"])
        slot = np.int64((key * _MIXER) >> np.uint64(32)) % len(slots)
        while slots[slot]:
            at = slots[slot] - 1
            other = held[at] if at < len(held) else new[at - len(held)]
            is_alike = other["item"] == event["item"] and other["kind"] == event["kind"]
            if (
                is_alike
                and other["event_id"] == event["event_id"]
                and (event["event_id"] or other["time"] == event["time"])
            ):
                break
            slot = (slot + 1) % len(slots)
        if place < len(held):
            slots[slot] = place + 1
        elif slots[slot] and _n_between(held, new[:n_kept], slots[slot] - 1, event["time"]) <= RETRY_DEPTH:
            other["value"] = event["value"]
        else:
            new[n_kept] = event
            n_kept += 1
            slots[slot] = len(held) + n_kept
    return n_kept


class ImpressionLog(InteractionLog):
    """The latest impressions of each user, and how many of those each item has."""

    def __init__(self, most_kept: int) -> None:
        super().__init__(most_kept)
        self.n_by_item: Indices = np.zeros(0, np.int32)

    def hold_items(self, n_items: int) -> None:
        self.n_by_item = grown(self.n_by_item, n_items)

    def show(self, users: Indices, new: Interactions) -> None:
        """Add impressions. Some may be replays and others may drop out, so these users' rows are counted afresh."""
        shown_to = np.unique(users)
        _count_items(self.log, shown_to, -1, self.n_by_item)
        self.add(users, new)
        _count_items(self.log, shown_to, 1, self.n_by_item)

    def load(self, users: Indices, held: Interactions) -> None:
        super().load(users, held)
        np.add.at(self.n_by_item, held["item"], 1)

    def put(self, users: Indices, held: Interactions) -> None:
        super().put(users, held)
        np.add.at(self.n_by_item, held["item"], 1)

    def remove(self, users: Indices, gone: Bools) -> None:
        _count_items(self.log, users, -1, self.n_by_item)
        super().remove(users, gone)
        _count_items(self.log, users, 1, self.n_by_item)

    def empty(self, users: Indices) -> None:
        _count_items(self.log, users, -1, self.n_by_item)
        super().empty(users)


@kernel
def _count_items(log: Log, users: Indices, sign: int, n_by_item: Indices) -> None:
    for user in users:
        for place in range(log.start[user], log.start[user] + log.length[user]):
            n_by_item[log.entries[place]["item"]] += sign
