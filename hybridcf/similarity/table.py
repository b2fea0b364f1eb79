"""One kind of similarity row, for every user or every item."""

import struct
from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Bools, Floats, Indices, as_long, kernel
from hybridcf.kernels.intrinsics import prefetch_run
from hybridcf.state.growth import grown
from hybridcf.state.memory.indices import Lookup, slot_of

ROWS_AHEAD = 2  # This many rows are being fetched while one is read.
_LENGTH = struct.Struct("<i")
_LARGEST_STRENGTH = 1000.0  # far above any that is built, and small enough for sums to stay finite


class Neighbours(NamedTuple):
    """Rows keep their two components apart, so that new weights apply without a rebuild."""

    length: Indices
    other: Indices  # [entity, k], strongest first
    strength: Floats  # [entity, k, component]


class NeighbourRow(NamedTuple):
    """One row of `Neighbours`."""

    others: Indices
    strengths: Floats  # [k, component]


def empty_table(width: int, n_rows: int = 0) -> Neighbours:
    return Neighbours(
        np.zeros(n_rows, np.int32), np.zeros((n_rows, width), np.int32), np.zeros((n_rows, width, 2), np.float32)
    )


def grown_table(table: Neighbours, n_rows: int) -> Neighbours:
    """A larger table. Empty rows, which are most in a backlog, are not copied, and so take no memory."""
    length = grown(table.length, n_rows)
    larger = empty_table(table.other.shape[1], len(length))._replace(length=length)
    is_filled = table.length > 0
    np.copyto(larger.other[: len(is_filled)], table.other, where=is_filled[:, None])
    np.copyto(larger.strength[: len(is_filled)], table.strength, where=is_filled[:, None, None])
    return larger


def pack_row(table: Neighbours, row: int, index_of_slot: Indices) -> bytes:
    """Little-endian: int32 n, n int32 public indices, then n pairs of float32."""
    length = table.length.item(row)
    indices = index_of_slot.take(table.other[row, :length])
    return _LENGTH.pack(length) + indices.tobytes() + table.strength[row, :length].tobytes()


def unpack_row(table: Neighbours, row: int, packed: bytes, offset: int) -> int:
    """Read what `pack_row` wrote at `offset`, and return where it ends.

    Raises `ValueError` or `struct.error` if its length is wrong. Follow with `flag_damaged` and `to_slots`.
    """
    (length,) = _LENGTH.unpack_from(packed, offset)
    if not 0 <= length <= table.other.shape[1]:
        raise ValueError("the row does not fit the table")
    words = np.frombuffer(packed, np.int32, 3 * length, offset + _LENGTH.size)
    table.length[row] = length
    table.other[row, :length] = words[:length]
    table.strength[row, :length] = words[length:].view(np.float32).reshape(length, 2)
    return offset + _LENGTH.size + words.nbytes


@kernel
def flag_damaged(table: Neighbours, rows: Indices, n_entities: int, damaged: Bools) -> None:
    """Set `damaged[k]` if the row `rows[k]` holds an index or a strength that is out of range, or NaN."""
    length, other, strength = table
    for k, row in enumerate(rows):
        for place in range(length[row]):
            size = abs(strength[row, place, 0]) + abs(strength[row, place, 1])
            damaged[k] |= not (0 <= other[row, place] < n_entities and size <= _LARGEST_STRENGTH)


@kernel
def to_slots(table: Neighbours, rows: Indices, lookup: Lookup) -> None:
    """Turn the public indices in these rows into slots, and take out those that have none."""
    length, other, strength = table
    for row in rows:
        kept = 0
        for k in range(length[row]):
            other[row, kept] = slot_of(lookup, as_long(other[row, k]))
            strength[row, kept, 0], strength[row, kept, 1] = strength[row, k, 0], strength[row, k, 1]
            kept += other[row, kept] >= 0
        length[row] = kept


@kernel
def drop_neighbours(table: Neighbours, rows: Indices, counts: Indices, changed: Bools) -> None:
    """Take the entities whose count is 0 out of these rows, and flag the rows that held one."""
    length, other, strength = table
    for row in rows:
        held = False
        for k in range(length[row]):
            held |= counts[np.uint32(other[row, k])] == 0
        if held:
            kept = 0
            for k in range(length[row]):
                other[row, kept] = other[row, k]
                strength[row, kept, 0], strength[row, kept, 1] = strength[row, k, 0], strength[row, k, 1]
                kept += counts[other[row, kept]] != 0
            length[row], changed[row] = kept, True


@kernel
def prefetch_row(table: Neighbours, row: int) -> None:
    """Start loading a row into the processor's cache."""
    width = table.other.shape[1]
    prefetch_run(table.other, row * width, (row + 1) * width)
    prefetch_run(table.strength, 2 * row * width, 2 * (row + 1) * width)
