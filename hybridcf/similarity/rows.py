"""Which similarity rows are stale, and how a fresh one replaces them."""

import logging
import time
from collections.abc import Iterable, Mapping
from functools import partial
from typing import TypeVar

import numpy as np

from hybridcf.kernels.compile import Floats, Indices, Longs, kernel
from hybridcf.kernels.top_k import roughly_best
from hybridcf.messages.events import Side
from hybridcf.messages.limits import MAX_LIST_LENGTH
from hybridcf.similarity.blending import Blend, Counts, blend
from hybridcf.similarity.builders import RowSums, SideView, overlap_row
from hybridcf.similarity.side_rows import FEW_EVENTS, RowSizes, SideRows, built_at_of, n_sources
from hybridcf.similarity.table import NeighbourRow, Neighbours
from hybridcf.state.event_index import EventIndex
from hybridcf.state.growth import Enlargement, grown
from hybridcf.state.state import State

log = logging.getLogger(__name__)

SIZES: dict[Side, RowSizes] = {
    "user": RowSizes(overlap_width=50, overlap_sources=50, reach=150, rowless_up_to=FEW_EVENTS),
    "item": RowSizes(overlap_width=50, overlap_sources=200, reach=150, sequence_width=100, sequence_sources=500),
}
WIDE_SOURCES, _WIDE_ENTRIES = 300, 150_000  # a row that a request asks for reads more
# A row is due when its waiting events come to this share of the ratings that it is built from.
DUE_SHARE = 0.1

Part = tuple[int, int]  # (k, n): every nth public index from k on
ALL: Part = 0, 1

Index = TypeVar("Index", int, Longs)


def row_key(side: Side, idx: Index) -> Index:
    """The number by which the journal knows a user's or an item's rows, given the public index."""
    return 2 * idx + int(side == "item")


def split_key(key: int) -> tuple[Side, int]:
    """The side and the index that `row_key` joined."""
    return "item" if key % 2 else "user", key // 2


class SimilarityRows:
    """A user has a row of similar users. An item has one of items rated by the same people, and one of items rated
    close to it. A row is exact when it is built, and goes stale through its own entity's events.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self.sides = {side: SideRows(sizes) for side, sizes in SIZES.items()}
        self._drafts = {side: SideRows(sizes, 1) for side, sizes in SIZES.items()}
        self._working = RowSums(np.zeros((0, 4), np.float32), *np.zeros((3, 0), np.int32))
        self._n_held = -1, -1

    @property
    def index(self) -> EventIndex:
        """What the rows are built from. Nothing else here says which index that is."""
        return self._state.timeline

    def tables(self) -> tuple[Neighbours, Neighbours, Neighbours]:
        """Similar users, co-rated items and sequence items, with a row for every index."""
        self.hold_entities()
        (similar_users,), (corated, sequences) = self.sides["user"].tables, self.sides["item"].tables
        return similar_users.rows, corated.rows, sequences.rows

    def discard(self) -> None:
        """Free every row, which leaves them all stale."""
        self.sides = {side: SideRows(sizes) for side, sizes in SIZES.items()}
        self._n_held = -1, -1

    def hold_entities(self) -> None:
        n_users, n_items = len(self._state.users.ids), len(self._state.items.ids)
        if (n_users, n_items) == self._n_held:
            return
        self._n_held = n_users, n_items
        self.sides["user"].hold(n_users)
        self.sides["item"].hold(n_items)
        if (size := max(n_users, n_items) + 1) > len(self._working.touched):
            self._working = RowSums(*(grown(array, size) for array in self._working))  # type: ignore[arg-type]

    def enlargements(self, n_new: int) -> list[Enlargement[SideRows]]:
        """The copies that the rows need before they can hold `n_new` more users and items."""
        self.hold_entities()
        return [
            Enlargement(rows, partial(SideRows.hold, n_rows=size))
            for side, rows in self.sides.items()
            if (size := len(self._state.registry(side)) + n_new) > len(rows.built_at)
        ]

    @property
    def n_stale(self) -> int:
        self.hold_entities()
        return sum(_count_stale(self._changes(side), rows.built_at) for side, rows in self.sides.items())

    def n_bytes(self, side: Side) -> int:
        return self.sides[side].n_bytes(self.index.all_counts(side))

    def keys(self, part: Part = ALL) -> Longs:
        """The keys of every user and item with a rating."""
        first, step = part
        indices = {side: self._public(side)[self.index.counts(side) > 0].astype(np.int64) for side in self.sides}
        return np.concatenate([row_key(side, own[own % step == first]) for side, own in indices.items()])

    def due(self, share: float, limit: int | None = None, part: Part = ALL) -> Longs:
        """The keys of the stale rows whose waiting events are at least `share` of their ratings, most changed first."""
        self.hold_entities()
        found = []
        for side, rows in self.sides.items():
            changes, counts, public = self._changes(side), self.index.all_counts(side), self._public(side)
            indices, shares = _due(changes, rows.built_at, counts, public, rows.sizes, float(share), part)
            found.append((row_key(side, indices), shares))
        keys, shares = map(np.concatenate, zip(*found, strict=True))
        chosen = roughly_best(shares, len(keys) if limit is None else limit)
        most_changed: Longs = keys[chosen[np.argsort(-shares[chosen], kind="stable")[:limit]]]
        return most_changed

    def refresh(self, users: Indices, items: Indices, share: float = DUE_SHARE) -> None:
        """Rebuild, in place, those of these rows that are due at `share`. A negative share rebuilds them all."""
        self.hold_entities()
        index = self.index
        for side, indices in zip(self.sides, (users, items), strict=True):
            rows, indices = self.sides[side], np.ascontiguousarray(indices, np.int32)
            if rows.is_any_due(indices, share, index.changes(side), index.table(side).lists.length):
                self._build(side, indices, rows, indices, share)

    def build(self, keys: Iterable[int], seconds: float) -> list[tuple[int, bytes]]:
        """Fresh rows for as many of the first keys as take about `seconds`, at least one. Changes nothing."""
        self.hold_entities()
        built, deadline = [], time.perf_counter() + seconds
        entity, draft_row = np.zeros(1, np.int32), np.zeros(1, np.int32)
        for key in map(int, keys):
            side, index = split_key(key)
            registry = self._state.registry(side)
            entity[0] = registry.slot_of(index)
            if entity[0] < 0:  # It has gone since the key was chosen, and `install` passes it over.
                built.append((key, b""))
                continue
            self._build(side, entity, self._drafts[side], draft_row, -1.0)
            if side == "item" and self.index.n_asleep:
                self._blend_draft(entity.item(0))
            built.append((key, self._drafts[side].pack(0, registry.public)))
            if time.perf_counter() >= deadline:
                break
        return built

    def install(self, built: Iterable[tuple[int, bytes]]) -> bool:
        """Take rows from `build`, unless a newer one is held or their entity has been erased.

        Returns whether any reflects new events of its own user or item.
        """
        self.hold_entities()
        taken: dict[Side, dict[int, bytes]] = {side: {} for side in self.sides}
        any_was_stale = False
        for key, packed in built:
            side, index = split_key(key)
            if (idx := self._state.registry(side).slot_of(index)) >= 0:
                ahead = built_at_of(packed) - self.sides[side].built_at.item(idx)
                any_was_stale |= ahead > 0
                if ahead >= 0:
                    taken[side][idx] = packed
        for side, packed_rows in taken.items():
            if packed_rows:
                self.unpack(side, packed_rows)
                slots = np.fromiter(packed_rows, np.int32)
                self.sides[side].unsaved[slots] = True
                self.sides[side].drop_neighbours(slots, self.index.all_counts(side))
        return any_was_stale

    def unpack(self, side: Side, packed_rows: Mapping[int, bytes]) -> None:
        """Take rows by the slot of an entity that exists. A damaged one is dropped, which leaves it stale."""
        self.hold_entities()
        if n_damaged := self.sides[side].unpack(packed_rows, self._changes(side), self._state.registry(side).public):
            log.warning("Dropped %d damaged similarity rows of %ss. They will be built again.", n_damaged, side)

    def erase(self, side: Side, erased: Indices) -> None:
        """Empty the rows of entities that were just erased, and take them out of all others."""
        self.hold_entities()
        rows = self.sides[side]
        rows.clear(erased)
        # What is left of one that a later event has started afresh needs a new row.
        rows.built_at[erased] = self._changes(side)[erased] - (self.index.counts(side)[erased] > 0)
        registry = self._state.registry(side)
        gone = np.append(erased[self.index.all_counts(side)[erased] == 0], np.array(registry.vacated, np.int32))
        rows.drop_everywhere(gone, len(registry), rows.unsaved)
        self._unlink(self._state.erased_histories)

    def vacate(self, slots: Indices) -> None:
        """Take the users who had these slots out of all rows."""
        self.hold_entities()
        self.sides["user"].vacate(slots, len(self._state.users))

    def peers_of(self, user: int, items: Indices, values: Floats) -> tuple[Indices, Floats]:
        """A fresh row of similar users for this history. An anonymous `user` is -1."""
        return self._fresh_row("user", user, items, values, SIZES["user"])

    def wide_row(self, side: Side, idx: int) -> tuple[Indices, Floats]:
        """A fresh row by overlap, as wide as the longest list."""
        shared, values, _ = self.index.table(side).row(idx)
        return self.wide_row_of(side, idx, shared, values)

    def wide_row_of(self, side: Side, idx: int, shared: Indices, values: Floats) -> tuple[Indices, Floats]:
        """The same for these entries. For one who is not in memory, `idx` is -1."""
        reach = _WIDE_ENTRIES // max(min(len(shared), WIDE_SOURCES), 1)
        return self._fresh_row(side, idx, shared, values, RowSizes(MAX_LIST_LENGTH, WIDE_SOURCES, reach))

    def _fresh_row(self, side: Side, idx: int, shared: Indices, values: Floats, sizes: RowSizes) -> NeighbourRow:
        self.hold_entities()
        row = NeighbourRow(np.empty(sizes.overlap_width, np.int32), np.empty((sizes.overlap_width, 2), np.float32))
        latest = slice(-sizes.overlap_sources, None)
        length = overlap_row(np.int32(idx), shared[latest], values[latest], sizes.reach, self._view(side), row)
        return NeighbourRow(row.others[:length], row.strengths[:length])

    def _view(self, side: Side) -> SideView:
        own, through = self.index.table(side), self.index.table("item" if side == "user" else "user")
        return SideView(
            own.lists,
            through.lists,
            self._state.registry(side).rank,
            self._working,
            self.index is not self._state.ratings,
        )

    def _changes(self, side: Side) -> Longs:
        return self.index.changes(side)[: len(self._state.registry(side))]

    def _blend_draft(self, item: int) -> None:
        held, index = self.sides["item"], self.index
        counts = Counts(index.by_item.lists.length, index.item_counts, self._state.items.rank)
        if not counts.everyone[item]:
            return
        n_changes = index.item_changes.item(item) - held.built_at.item(item)
        kinds = (held.sizes.overlap_sources, True), (held.sizes.sequence_sources, False)
        for draft, table, kind in zip(self._drafts["item"].tables, held.tables, kinds, strict=True):
            blend(draft, table.rows, Blend(item, n_changes, *kind), counts, self._working)

    def _unlink(self, histories: list[Indices]) -> None:
        """Take the pairs within each history out of the rows that are blended, which would keep them for good.

        What others prove comes back when such a row is next built.
        """
        index, rows = self.index, self.sides["item"]
        stays = np.ones(len(self._state.items) if histories else 0, np.int32)
        while histories:
            items = histories.pop()
            n_built_from = np.minimum(index.item_counts[items], rows.sizes.sequence_sources)
            stays[items] = 0
            rows.drop_neighbours(items[index.by_item.lists.length[items] < n_built_from], stays)
            stays[items] = 1

    def _public(self, side: Side) -> Indices:
        registry = self._state.registry(side)
        return registry.public.of_slot[: len(registry)]

    def _build(self, side: Side, indices: Indices, into: SideRows, rows: Indices, share: float) -> None:
        into.build(indices, rows, share, self._view(side), self.index.changes(side))


@kernel
def _count_stale(changes: Longs, built_at: Longs) -> int:
    """How many entities have changed since their row was built."""
    count = 0
    for idx in range(len(changes)):
        count += changes[idx] != built_at[idx]
    return count


@kernel
def _due(
    changes: Longs, built_at: Longs, n_ratings: Indices, public: Indices, sizes: RowSizes, share: float, part: Part
) -> tuple[Longs, Floats]:
    """The public indices in `part` whose waiting changes are at least `share` of their sources, and their shares."""
    indices, shares = np.empty(len(changes) + 1, np.int64), np.empty(len(changes) + 1, np.float32)
    first, step = part
    count = 0
    for idx in range(len(changes)):
        waiting = changes[idx] - built_at[idx]
        if waiting > 0 and public[idx] % step == first:
            own_share = waiting / max(n_sources(sizes, n_ratings[idx]), 1)
            indices[count], shares[count] = public[idx], own_share
            count += own_share >= share
    return indices[:count], shares[:count]
