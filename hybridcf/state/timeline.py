"""Derives each user's timeline: their standing ratings and interactions, and those of the visitors merged into them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from hybridcf.kernels.compile import Bools, Doubles, Indices, Longs, kernel
from hybridcf.state.event_index import EventIndex, IndexedEvents
from hybridcf.state.event_kinds import CART, PURCHASE, RATING, REMOVE_FROM_CART, EventKinds, KindTable
from hybridcf.state.growth import grown
from hybridcf.state.interactions import InteractionLog, Interactions, Log
from hybridcf.state.lists import Lists, first_at
from hybridcf.state.merges import NOBODY, Merges
from hybridcf.state.ratings import RatingIndex

# What a pass from the newest event down remembers of each item.
_LATER = np.dtype([("is_rated", "?"), ("is_refunded", "?"), ("n_removals", "i4"), ("n_refunds", "i4")], align=True)


class Shares(NamedTuple):
    """Columns of `merges.Share`, with each owner's together and the owners ascending."""

    owners: Indices
    senders: Indices
    starts: Doubles
    stops: Doubles


class TimelineBuilder:
    """The result depends only on which events and merges stand, so a worker that loads them gets the same timeline."""

    def __init__(self, ratings: RatingIndex, log: InteractionLog, merges: Merges, kinds: EventKinds) -> None:
        self._ratings, self._log, self._merges, self._kinds = ratings, log, merges, kinds
        self._later = np.zeros(0, _LATER)  # by item, zero between calls

    def extend(self, timeline: EventIndex, senders: Indices, added: Interactions) -> IndexedEvents:
        """Update the timeline after these interactions have joined the log, by sender and time. Returns what it gained.

        Where nothing is taken back and nobody is merged, they all stand and change nothing else.
        """
        items, times, kinds = (added[field].copy() for field in ("item", "time", "kind"))
        events = IndexedEvents(senders, items, self._kinds.table.value[kinds], times, kinds)
        in_doubt = _precede_taking_back(self._log.log, senders, times, self._kinds.table.takes_back)
        if self._merges.links:
            in_doubt |= self._are_merged(senders)
        if not np.count_nonzero(in_doubt):
            timeline.add(events)
            return events
        certain = events.take(~in_doubt)
        timeline.add(certain)
        derived = self.follow(timeline, senders[in_doubt], times[in_doubt])
        return certain.joined(derived)

    def follow(self, timeline: EventIndex, senders: Indices, times: Doubles) -> IndexedEvents:
        """Update the timeline after events of these ids and times have come or gone. Returns what it gained."""
        owners = senders
        if self._merges.links:
            owners = np.array(list(map(self._merges.owner_of, senders.tolist(), times.tolist())), np.int32)
        order = np.lexsort((times, owners))
        earliest = order[np.diff(owners[order], prepend=NOBODY) != 0]
        return self.update(timeline, owners[earliest], times[earliest])

    def update(self, timeline: EventIndex, owners: Indices, since: Doubles) -> IndexedEvents:
        """Update the timelines of these ascending owners, of whose events none before `since` has changed."""
        events = self._sent(owners, since)
        # A refund, or a rating under another of the owner's ids, can strike out an event of any age.
        strikes_out = self._kinds.table.takes_back[events.kinds]
        if self._merges.links:
            strikes_out |= (events.kinds == RATING) & np.isin(events.users, owners[self._are_merged(owners)])
        if strikes_out.any():
            since = np.where(np.isin(owners, events.users[strikes_out]), -np.inf, since)
            events = self._sent(owners, since)
        wanted = self.standing(events)
        held = IndexedEvents(*timeline.by_user.tails(owners, since))
        goes, comes = _differences(held, wanted)
        gained = wanted.take(comes)
        timeline.remove(held.take(goes))
        timeline.add(gained)
        return gained

    def whole(self, owners: Indices) -> IndexedEvents:
        """The timelines of these ascending owners."""
        return self.standing(self._sent(owners, np.full(len(owners), -np.inf)))

    def _are_merged(self, users: Indices) -> Bools:
        return np.fromiter(map(self._merges.involves, users.tolist()), np.bool_, len(users))

    def _sent(self, owners: Indices, since: Doubles) -> IndexedEvents:
        """All that these owners have sent since then, under any id. A withdrawal is a rating of NaN."""
        shares = Shares(owners, owners, since, np.full(len(owners), np.inf))
        if self._merges.links:
            is_merged = self._are_merged(owners)
            merged = [
                share._replace(start=max(share.start, start))
                for owner, start in zip(owners[is_merged].tolist(), since[is_merged].tolist(), strict=True)
                for share in self._merges.owned_by(owner)
            ]
            columns: Iterable[tuple[Any, Any]] = zip(shares, np.reshape(merged, (-1, len(shares))).T, strict=True)
            shares = Shares(*(np.append(plain[~is_merged], more.astype(plain.dtype)) for plain, more in columns))
        tables = self._ratings.by_user.lists, self._ratings.withdrawn.lists
        return _gather(shares, tables, self._log.log, self._kinds.table)

    def standing(self, events: IndexedEvents) -> IndexedEvents:
        """Those of the events that nothing strikes out, by user and time."""
        # At equal times ratings come first, and what takes something back comes last.
        turn = (events.kinds != RATING).view(np.uint8) + self._kinds.table.takes_back[events.kinds]
        order = np.lexsort((turn, events.times, events.users))
        self._later = grown(self._later, len(self._ratings.item_changes))
        return events.take(order[_stands(events, order, self._kinds.table, self._later)])


@kernel
def _precede_taking_back(log: Log, senders: Indices, times: Doubles, takes_back: Bools) -> Bools:
    """For events that are sorted by sender and time: whether the sender takes anything back, from their first on."""
    found = np.zeros(len(senders), np.bool_)
    for k, sender in enumerate(senders):
        if k and sender == senders[k - 1]:
            found[k] = found[k - 1]
            continue
        place = log.start[sender] + log.length[sender] - 1
        while place >= log.start[sender] and log.entries[place]["time"] >= times[k]:
            found[k] |= takes_back[log.entries[place]["kind"]]
            place -= 1
    return found


@kernel
def _between(times: Doubles, first: int, length: int, start: float, stop: float) -> tuple[int, int]:
    """The places of one row whose times are from `start` and before `stop`."""
    low = first_at(times, first, first + length, start)
    return low, first_at(times, low, first + length, stop)


@kernel
def _gather(shares: Shares, tables: tuple[Lists, Lists], log: Log, kinds: KindTable) -> IndexedEvents:
    """Each share's ratings, withdrawals and interactions, as events of its owner."""
    owners, senders, starts, stops = shares
    spans, size = np.empty((len(owners), len(tables) + 1, 2), np.int64), 0
    for k, sender in enumerate(senders):
        for part, lists in enumerate(tables):
            spans[k, part] = _between(lists.time, lists.start[sender], lists.length[sender], starts[k], stops[k])
        spans[k, -1] = _between(log.entries["time"], log.start[sender], log.length[sender], starts[k], stops[k])
        for first, stop in spans[k]:
            size += stop - first
    users, items, values = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.float32)
    times, codes = np.empty(size), np.empty(size, np.uint8)
    count = 0
    for k, owner in enumerate(owners):
        for is_withdrawal, lists in enumerate(tables):
            for place in range(spans[k, is_withdrawal, 0], spans[k, is_withdrawal, 1]):
                users[count], items[count], times[count], codes[count] = (
                    owner,
                    lists.other[place],
                    lists.time[place],
                    RATING,
                )
                values[count] = np.nan if is_withdrawal else lists.value[place]
                count += 1
        for place in range(spans[k, -1, 0], spans[k, -1, 1]):
            entry = log.entries[place]
            users[count], items[count], times[count], codes[count] = owner, entry["item"], entry["time"], entry["kind"]
            values[count] = kinds.value[entry["kind"]]
            count += 1
    return IndexedEvents(users, items, values, times, codes)


@kernel
def _stands(events: IndexedEvents, order: Longs, kinds: KindTable, later: np.ndarray) -> Bools:
    """For each of `order`, which sorts the events by user and time: whether it belongs in the timeline.

    Only the latest rating of an item does. A removal strikes out the latest cart before it. A refund or a cancellation
    strikes out the latest purchase, with the carts that led to it, which would otherwise look open again.
    """
    stands = np.zeros(len(order), np.bool_)
    end_of_user = len(order)
    for place in range(len(order) - 1, -1, -1):
        event = order[place]
        kind, of_item = kinds.like[events.kinds[event]], later[events.items[event]]
        if kind == RATING:
            stands[place] = not (of_item["is_rated"] or np.isnan(events.values[event]))
            of_item["is_rated"] = True
        elif kind == REMOVE_FROM_CART:
            of_item["n_removals"] += 1
        elif kinds.takes_back[kind]:
            of_item["n_refunds"] += 1
        elif kind == PURCHASE:
            of_item["is_refunded"] = of_item["n_refunds"] > 0
            of_item["n_refunds"] -= of_item["is_refunded"]
            stands[place] = not of_item["is_refunded"]
        elif kind == CART and of_item["n_removals"]:
            of_item["n_removals"] -= 1
        else:
            stands[place] = not (kind == CART and of_item["is_refunded"])
        if place == 0 or events.users[order[place - 1]] != events.users[event]:
            for own in order[place:end_of_user]:
                of_item = later[events.items[own]]
                of_item["is_rated"] = of_item["is_refunded"] = of_item["n_removals"] = of_item["n_refunds"] = 0
            end_of_user = place
    return stands


@kernel
def _end_of_tie(events: IndexedEvents, place: int, user: int, time: float) -> int:
    """The first place from `place` on whose event is not of this user and time."""
    while place < len(events.users) and events.users[place] == user and events.times[place] == time:
        place += 1
    return place


@kernel
def _differences(held: IndexedEvents, wanted: IndexedEvents) -> tuple[Bools, Bools]:
    """Which of `held` must go, and which of `wanted` must come. Both are sorted by user and time.

    An event joins the end of those with its time. So unless the held ones of a time begin the wanted ones, all go.
    """
    goes, comes = np.ones(len(held.users), np.bool_), np.ones(len(wanted.users), np.bool_)
    old = new = 0
    while old < len(goes) and new < len(comes):
        of_held, of_wanted = (held.users[old], held.times[old]), (wanted.users[new], wanted.times[new])
        user, time = of_held if of_held < of_wanted else of_wanted
        old_end, new_end = _end_of_tie(held, old, user, time), _end_of_tie(wanted, new, user, time)
        is_start = old_end - old <= new_end - new
        for k in range(old_end - old if is_start else 0):
            is_start &= held.items[old + k] == wanted.items[new + k] and held.kinds[old + k] == wanted.kinds[new + k]
            is_start &= held.values[old + k] == wanted.values[new + k]
        for k in range(old_end - old if is_start else 0):
            goes[old + k] = comes[new + k] = False
        old, new = old_end, new_end
    return goes, comes
