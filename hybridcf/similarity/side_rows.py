"""The similarity rows of all users, or of all items: how they are held, packed and built."""

import struct
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Bools, Indices, Longs, as_long, kernel, with_fixed_types
from hybridcf.similarity.builders import SideView, overlap_row, sequence_row
from hybridcf.similarity.table import (
    BYTES_A_NEIGHBOUR,
    PackedRows,
    Table,
    drop_neighbours,
    empty_rows,
    new_row,
    pack_row,
    put_row,
    rows_within,
    unpack_rows,
)
from hybridcf.state.event_kinds import RATING
from hybridcf.state.growth import grown
from hybridcf.state.memory.indices import PublicIndices

FEW_EVENTS = 5
_WORD_BYTES = 4
_BUILT_AT = struct.Struct("<q")


class RowSizes(NamedTuple):
    """How wide one side's rows are, and from how much they are built. Users have no sequence rows."""

    overlap_width: int
    overlap_sources: int  # the entity's own latest ratings
    reach: int  # the latest entries of each list that those lead to
    sequence_width: int = 0
    sequence_sources: int = 0
    # One who has no rating and at most so many events keeps no row, since a list makes theirs in a few microseconds.
    rowless_up_to: int = 0


class _Target(NamedTuple):
    """Where rows are built: entity `indices[k]` gets row `rows[k]` of the other arrays."""

    indices: Indices
    rows: Indices
    overlaps: Table
    sequences: Table
    built_at: Longs
    unsaved: Bools


class SideRows:
    """Owns one side's tables: that of overlaps and, for items, then that of sequences."""

    def __init__(self, sizes: RowSizes, n_rows: int = 0) -> None:
        self.sizes = sizes
        self._most_sources = max(sizes.overlap_sources, sizes.sequence_sources)
        self.tables = [Table.empty(width) for width in (sizes.overlap_width, sizes.sequence_width) if width]
        self.built_at: Longs = np.zeros(0, np.int64)  # the entity's count of changes when its row was built
        self.unsaved: Bools = np.zeros(0, np.bool_)
        self.hold(n_rows)

    def hold(self, n_rows: int) -> None:
        if n_rows > len(self.built_at):
            self.tables = [table.grown(n_rows) for table in self.tables]
            self.built_at = grown(self.built_at, n_rows)
            self.unsaved = grown(self.unsaved, n_rows)

    def n_bytes(self, n_events: Indices) -> int:
        """What the rows take. One with more than a few events counts as full, since it may be built at any time."""
        has_few = n_events[: len(self.built_at)] <= FEW_EVENTS
        n_full = np.count_nonzero(n_events > FEW_EVENTS)
        n_places = sum(
            n_full * blocks.sizes.item(-1) + blocks.capacity[: len(has_few)].dot(has_few) for _, blocks in self.tables
        )
        return BYTES_A_NEIGHBOUR * int(n_places)

    def is_any_due(self, indices: Indices, share: float, changes: Longs, lengths: Indices) -> bool:
        return _is_any_due(indices, changes, self.built_at, lengths, self._most_sources, float(share))

    def build(self, indices: Indices, rows: Indices, share: float, view: SideView, changes: Longs) -> None:
        """Write the row of each of `indices` that is due at `share` into the matching one of `rows`."""
        overlaps, sequences = self.tables[0], self.tables[-1]
        target = _Target(indices, rows, overlaps, sequences, self.built_at, self.unsaved)
        _build_rows(target, float(share), view, changes, self.sizes)

    def clear(self, rows: Indices) -> None:
        """Make these rows as if they had never been built."""
        for table in self.tables:
            empty_rows(table, rows)
        self.built_at[rows] = 0
        self.unsaved[rows] = True

    def drop_neighbours(self, rows: Indices, counts: Indices) -> None:
        """Take those whose count is 0 out of these rows."""
        for table in self.tables:
            drop_neighbours(table.rows, rows, counts, self.unsaved)

    def vacate(self, slots: Indices, n_slots: int) -> None:
        """Leave no trace of these slots. Stored rows can stay, since an index that has gone is not loaded."""
        self.clear(slots)
        self.unsaved[slots] = False
        self.drop_everywhere(slots, n_slots, np.zeros(n_slots, np.bool_))

    def drop_everywhere(self, slots: Indices, n_slots: int, changed: Bools) -> None:
        """Take these slots out of all rows, and flag the rows that held one."""
        stays = np.ones(n_slots, np.int32)
        stays[slots] = 0
        for table in self.tables if len(slots) else ():
            suspects = rows_within(table.rows, n_slots, int(slots.min()), int(slots.max()))
            drop_neighbours(table.rows, suspects, stays, changed)

    def pack(self, row: int, public: PublicIndices) -> bytes:
        """A row as little-endian bytes: int64 `built_at`, then its part of each table."""
        parts = [pack_row(table.rows, row, public.of_slot) for table in self.tables]
        return _BUILT_AT.pack(self.built_at.item(row)) + b"".join(parts)

    def unpack(self, packed_rows: Mapping[int, bytes], changes: Longs, public: PublicIndices) -> int:
        """Take rows from `pack`, clear the damaged ones so that they are built again, and return how many those are.

        The rows and the counts of `changes` are by slot.
        """
        rows = np.fromiter(packed_rows, np.int32)
        whole = [b"" if len(packed) % _WORD_BYTES else packed for packed in packed_rows.values()]
        n_words = np.fromiter(map(len, whole), np.int64) // _WORD_BYTES
        ends = n_words.cumsum()
        built_at = self.built_at[rows] = np.fromiter(map(built_at_of, whole), np.int64)
        damaged = (built_at < 0) | (built_at > changes[rows])
        words = np.frombuffer(bytearray().join(whole), np.int32)
        unread = PackedRows(words, ends - n_words + _BUILT_AT.size // _WORD_BYTES, ends, damaged)
        for table in self.tables:
            unpack_rows(table, rows, unread, public.n_given, public.lookup)
        damaged |= unread.places != ends
        if damaged.any():
            self.clear(rows[damaged])
        return int(damaged.sum())


def built_at_of(packed: bytes) -> int:
    """The count of changes that a packed row reflects."""
    return int.from_bytes(packed[: _BUILT_AT.size], "little", signed=True)


@kernel
def n_sources(sizes: RowSizes, n_ratings: int) -> int:
    """From how many of its ratings an entity's rows are built."""
    return min(n_ratings, max(sizes.overlap_sources, sizes.sequence_sources))


@kernel
def _is_due(n_waiting: int, n_built_from: int, share: float) -> bool:
    return share < 0 or (n_waiting != 0 and n_waiting >= share * n_built_from)


@kernel
def _is_any_due(indices: Indices, changes: Longs, built_at: Longs, lengths: Indices, most: int, share: float) -> bool:
    """It takes plain arrays, so that a call costs a fraction of one of `_build_rows`."""
    is_due = False
    for idx in indices:
        is_due |= _is_due(changes[idx] - built_at[idx], min(lengths[idx], most), share)
    return is_due


@with_fixed_types
@kernel
def _build_rows(target: _Target, share: float, view: SideView, changes: Longs, sizes: RowSizes) -> None:
    """Build the target's rows whose waiting changes are at least `share` of their sources, or all if it is negative."""
    indices, rows, overlaps, sequences, built_at, unsaved = target
    own = view.own
    of_overlap, of_sequence = new_row(sizes.overlap_width), new_row(sizes.sequence_width)
    for k in range(len(indices)):
        idx, row = indices[k], as_long(rows[k])
        waiting = changes[idx] - built_at[row]
        if not _is_due(waiting, as_long(n_sources(sizes, own.length[idx])), share):
            continue
        stop = own.start[idx] + own.length[idx]
        first = max(own.start[idx], stop - sizes.overlap_sources)
        if own.length[idx] <= sizes.rowless_up_to and RATING not in own.kind[first:stop]:
            first = stop
        length = overlap_row(idx, own.other[first:stop], own.value[first:stop], sizes.reach, view, of_overlap)
        put_row(overlaps, row, of_overlap, length)
        if sizes.sequence_width:
            first = max(own.start[idx], stop - sizes.sequence_sources)
            length = sequence_row(idx, own.other[first:stop], own.time[first:stop], view, of_sequence)
            put_row(sequences, row, of_sequence, length)
        built_at[row] = changes[idx]
        unsaved[row] = True
