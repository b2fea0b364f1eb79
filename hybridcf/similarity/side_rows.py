"""The similarity rows of all users, or of all items: how they are held, packed and built."""

import struct
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Bools, Indices, Longs, kernel
from hybridcf.similarity.builders import SideView, overlap_row, sequence_row
from hybridcf.similarity.table import (
    NeighbourRow,
    Neighbours,
    drop_neighbours,
    empty_table,
    flag_damaged,
    grown_table,
    pack_row,
    to_slots,
    unpack_row,
)
from hybridcf.state.growth import grown
from hybridcf.state.memory.indices import PublicIndices

_BUILT_AT = struct.Struct("<q")


class RowSizes(NamedTuple):
    """How wide one side's rows are, and from how much they are built. Users have no sequence rows."""

    overlap_width: int
    overlap_sources: int  # the entity's own latest ratings
    reach: int  # the latest entries of each list that those lead to
    sequence_width: int = 0
    sequence_sources: int = 0


class _Target(NamedTuple):
    """Where rows are built: entity `indices[k]` gets row `rows[k]` of the other arrays."""

    indices: Indices
    rows: Indices
    overlaps: Neighbours
    sequences: Neighbours
    built_at: Longs
    unsaved: Bools


class SideRows:
    """Owns one side's tables: that of overlaps and, for items, then that of sequences."""

    def __init__(self, sizes: RowSizes, n_rows: int = 0) -> None:
        self.sizes = sizes
        self.tables = [empty_table(width) for width in (sizes.overlap_width, sizes.sequence_width) if width]
        self.built_at: Longs = np.zeros(0, np.int64)  # the entity's count of changes when its row was built
        self.unsaved: Bools = np.zeros(0, np.bool_)
        self.hold(n_rows)

    def hold(self, n_rows: int) -> None:
        if n_rows > len(self.built_at):
            self.tables = [grown_table(table, n_rows) for table in self.tables]
            self.built_at = grown(self.built_at, n_rows)
            self.unsaved = grown(self.unsaved, n_rows)

    def build(self, indices: Indices, rows: Indices, share: float, view: SideView, changes: Longs) -> None:
        """Write the row of each of `indices` that is due at `share` into the matching one of `rows`."""
        overlaps, sequences = self.tables[0], self.tables[-1]
        target = _Target(indices, rows, overlaps, sequences, self.built_at, self.unsaved)
        _build_rows(target, share, view, changes, self.sizes)

    def clear(self, rows: Indices) -> None:
        """Make these rows as if they had never been built."""
        for table in self.tables:
            table.length[rows] = 0
        self.built_at[rows] = 0
        self.unsaved[rows] = True

    def drop_neighbours(self, rows: Indices, counts: Indices) -> None:
        """Take those whose count is 0 out of these rows."""
        for table in self.tables:
            drop_neighbours(table, rows, counts, self.unsaved)

    def vacate(self, slots: Indices, n_slots: int) -> None:
        """Leave no trace of these slots. Stored rows can stay, since an index that has gone is not loaded."""
        self.clear(slots)
        self.unsaved[slots] = False
        stays = np.ones(n_slots, np.int32)
        stays[slots] = 0
        for table in self.tables:
            drop_neighbours(table, np.arange(n_slots, dtype=np.int32), stays, np.zeros(n_slots, np.bool_))

    def pack(self, row: int, public: PublicIndices, built_at: int | None = None) -> bytes:
        """A row as little-endian bytes: int64 `built_at`, then its part of each table."""
        parts = [pack_row(table, row, public.of_slot) for table in self.tables]
        return _BUILT_AT.pack(self.built_at.item(row) if built_at is None else built_at) + b"".join(parts)

    def unpack(self, packed_rows: Mapping[int, bytes], changes: Longs, public: PublicIndices) -> int:
        """Take rows from `pack`, clear the damaged ones so that they are built again, and return how many those are.

        The rows and the counts of `changes` are by slot.
        """
        rows = np.fromiter(packed_rows, np.int32)
        damaged = np.array([not self._unpack_whole(*each) for each in packed_rows.items()], np.bool_)
        damaged |= (self.built_at[rows] < 0) | (self.built_at[rows] > changes[rows])
        for table in self.tables:
            flag_damaged(table, rows, public.n_given, damaged)
        self.clear(rows[damaged])
        for table in self.tables:
            to_slots(table, rows, public.lookup)
        return int(damaged.sum())

    def _unpack_whole(self, row: int, packed: bytes) -> bool:
        """False if the bytes are too few or too many."""
        offset = _BUILT_AT.size
        try:
            for table in self.tables:
                offset = unpack_row(table, row, packed, offset)
        except (ValueError, struct.error):
            return False
        self.built_at[row] = built_at_of(packed)
        return offset == len(packed)


def built_at_of(packed: bytes) -> int:
    """The count of changes that a packed row reflects."""
    return int.from_bytes(packed[: _BUILT_AT.size], "little", signed=True)


@kernel
def n_sources(sizes: RowSizes, n_ratings: int) -> int:
    """From how many of its ratings an entity's rows are built."""
    return min(n_ratings, max(sizes.overlap_sources, sizes.sequence_sources))


@kernel
def _build_rows(target: _Target, share: float, view: SideView, changes: Longs, sizes: RowSizes) -> None:
    """Build the target's rows whose waiting changes are at least `share` of their sources, or all if it is negative."""
    indices, rows, overlaps, sequences, built_at, unsaved = target
    own = view.own
    for k in range(len(indices)):
        idx, row = indices[k], rows[k]
        waiting = changes[idx] - built_at[row]
        if share >= 0 and (waiting == 0 or waiting < share * n_sources(sizes, own.length[idx])):
            continue
        stop = own.start[idx] + own.length[idx]
        first = max(own.start[idx], stop - sizes.overlap_sources)
        into = NeighbourRow(overlaps.other[row], overlaps.strength[row])
        overlaps.length[row] = overlap_row(idx, own.other[first:stop], own.value[first:stop], sizes.reach, view, into)
        if sizes.sequence_width:
            first = max(own.start[idx], stop - sizes.sequence_sources)
            into = NeighbourRow(sequences.other[row], sequences.strength[row])
            sequences.length[row] = sequence_row(idx, own.other[first:stop], own.time[first:stop], view, into)
        built_at[row] = changes[idx]
        unsaved[row] = True
