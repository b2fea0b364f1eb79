"""One kind of similarity row, for every user or every item."""

import struct
from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Bools, Floats, Indices, Longs, as_long, kernel
from hybridcf.kernels.intrinsics import prefetch_run
from hybridcf.state.growth import grown
from hybridcf.state.memory.indices import Lookup, slot_of

ROWS_AHEAD = 2  # This many rows are being fetched while one is read.
_ROWS_SCANNED_AHEAD = 16
BYTES_A_NEIGHBOUR = 12
_LENGTH = struct.Struct("<i")
_LARGEST_STRENGTH = 1000.0  # far above any that is built, and small enough for sums to stay finite
_BLOCK_TENTHS = 1, 3, 10  # of the table's width


class Neighbours(NamedTuple):
    """Row r is `length[r]` places of the last two arrays, from `start[r]` on, strongest first.

    Rows keep their two components apart, so that new weights apply without a rebuild.
    """

    length: Indices
    start: Longs
    other: Indices
    strength: Floats  # [place, component]


class NeighbourRow(NamedTuple):
    """One row of `Neighbours`."""

    others: Indices
    strengths: Floats  # [k, component]


class Blocks(NamedTuple):
    """Who has which places of a table. A row lies in the smallest block that held it, and an empty one has none.

    The arrays have room for every row to have had a block of each size. Pages beyond `used` take no memory.
    """

    sizes: Indices  # ascending, up to the table's width
    capacity: Indices  # by row: the size of its block, or 0
    # By size: where a block that was given back starts, or below 0. Its first `other` says where the next one does, in
    # units of the smallest size.
    first_free: Longs
    used: Longs  # one number: where the last block ends


class Table(NamedTuple):
    rows: Neighbours
    blocks: Blocks

    @classmethod
    def empty(cls, width: int) -> "Table":
        sizes = np.array(_BLOCK_TENTHS, np.int32) * (width // 10)
        rows = Neighbours(np.zeros(0, np.int32), np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros((0, 2), "f4"))
        return cls(rows, Blocks(sizes, np.zeros(0, np.int32), np.full(len(sizes), -1), np.zeros(1, np.int64)))

    def grown(self, n_rows: int) -> "Table":
        """A copy with room for this many rows."""
        rows, blocks, used = self.rows, self.blocks, self.blocks.used.item()
        length = grown(rows.length, n_rows)
        size = len(length) * int(blocks.sizes.sum())
        other, strength = np.zeros(size, np.int32), np.zeros((size, 2), np.float32)
        other[:used], strength[:used] = rows.other[:used], rows.strength[:used]
        larger = Neighbours(length, grown(rows.start, n_rows), other, strength)
        return Table(larger, blocks._replace(capacity=grown(blocks.capacity, n_rows)))


def row_of(table: Neighbours, row: int) -> NeighbourRow:
    """Views of one row, valid until the next change."""
    start = table.start.item(row)
    stop = start + table.length.item(row)
    return NeighbourRow(table.other[start:stop], table.strength[start:stop])


def pack_row(table: Neighbours, row: int, index_of_slot: Indices) -> bytes:
    """Little-endian: int32 n, n int32 public indices, then n pairs of float32."""
    others, strengths = row_of(table, row)
    return _LENGTH.pack(len(others)) + index_of_slot.take(others).tobytes() + strengths.tobytes()


class PackedRows(NamedTuple):
    """Rows from `pack_row` as 32-bit words. What is unread of the kth goes from `places[k]` to `ends[k]`."""

    words: Indices
    places: Longs
    ends: Longs
    damaged: Bools


@kernel
def unpack_rows(table: Table, rows: Indices, packed: PackedRows, n_indices: int, lookup: Lookup) -> None:
    """Read one table's part of each packed row, without the neighbours that have no slot.

    A row is flagged as damaged if it has a length, an index or a strength that is out of range, or NaN.
    """
    words, places, ends, damaged = packed
    numbers, (lengths, starts, other, strength) = words.view(np.float32), table.rows
    for k, row in enumerate(rows):
        length = as_long(words[places[k]] if places[k] < ends[k] else -1)
        indices_at, strengths_at = places[k] + 1, places[k] + 1 + length
        if not 0 <= length <= table.blocks.sizes[-1] or strengths_at + 2 * length > ends[k]:
            damaged[k] = True
            continue
        places[k] = strengths_at + 2 * length
        resize(table, as_long(row), length)
        to = starts[row]
        for entry in range(length):
            index, at = as_long(words[indices_at + entry]), strengths_at + 2 * entry
            if 0 <= index < n_indices and abs(numbers[at]) + abs(numbers[at + 1]) <= _LARGEST_STRENGTH:
                other[to], strength[to, 0], strength[to, 1] = slot_of(lookup, index), numbers[at], numbers[at + 1]
                to += other[to] >= 0
            else:
                damaged[k] = True
        lengths[row] = to - starts[row]


@kernel
def resize(table: Table, row: int, length: int) -> None:
    """Give a row this length, and leave its entries to the caller. A length of 0 gives its block back."""
    (lengths, start, other, _), (sizes, capacity, first_free, used) = table
    lengths[row] = length
    if 0 < length <= capacity[row]:
        return
    for k, size in enumerate(sizes):
        if size == capacity[row]:
            other[start[row]], first_free[k] = first_free[k] // sizes[0], start[row]
    capacity[row] = 0
    for k, size in enumerate(sizes):
        if 0 < length <= size:
            if first_free[k] < 0:
                start[row] = used[0]
                used[0] += size
            else:
                start[row] = first_free[k]
                first_free[k] = sizes[0] * as_long(other[start[row]])
            capacity[row] = size
            return


@kernel
def new_row(width: int) -> NeighbourRow:
    return NeighbourRow(np.empty(width, np.int32), np.empty((width, 2), np.float32))


@kernel
def put_row(table: Table, row: int, new: NeighbourRow, length: int) -> None:
    """Replace a row by the first `length` entries of `new`."""
    resize(table, row, length)
    _, start, other, strength = table.rows
    for k in range(length):
        to = start[row] + k
        other[to], strength[to, 0], strength[to, 1] = new.others[k], new.strengths[k, 0], new.strengths[k, 1]


@kernel
def empty_rows(table: Table, rows: Indices) -> None:
    for row in rows:
        resize(table, as_long(row), as_long(0))


@kernel
def rows_within(table: Neighbours, n_rows: int, lowest: int, highest: int) -> Indices:
    """Those of the first rows that have a neighbour from `lowest` to `highest`. SIMD compares many at a step."""
    length, start, other, _ = table
    found, count = np.empty(n_rows, np.int32), 0
    low, span = np.uint32(lowest), np.uint32(highest - lowest)
    for row in range(n_rows):
        ahead = min(row + _ROWS_SCANNED_AHEAD, n_rows - 1)
        prefetch_run(other, start[ahead], start[ahead] + length[ahead])
        has_any = False
        for place in range(np.uint64(start[row]), np.uint64(start[row] + length[row])):
            has_any |= bool(np.uint32(np.uint32(other[place]) - low) <= span)
        found[count] = row
        count += has_any
    return found[:count]


@kernel
def drop_neighbours(table: Neighbours, rows: Indices, counts: Indices, changed: Bools) -> None:
    """Take the entities whose count is 0 out of these rows, and flag the rows that held one."""
    length, start, other, strength = table
    for row in rows:
        held = False
        for place in range(np.uint64(start[row]), np.uint64(start[row] + length[row])):
            held |= counts[np.uint32(other[place])] == 0
        if held:
            to = start[row]
            for at in range(start[row], start[row] + length[row]):
                other[to], strength[to, 0], strength[to, 1] = other[at], strength[at, 0], strength[at, 1]
                to += counts[other[to]] != 0
            length[row], changed[row] = to - start[row], True


@kernel
def prefetch_row(table: Neighbours, row: int) -> None:
    """Start loading a row into the processor's cache."""
    first, stop = table.start[row], table.start[row] + table.length[row]
    prefetch_run(table.other, first, stop)
    prefetch_run(table.strength, 2 * first, 2 * stop)
