"""A set of vectors as parts, each small enough for one journal entry or one Redis field.

Part 0 is the outline, and the others hold the rows, with their items' public indices. Every part is checked as it is
read, since kernels check no bounds.
"""

import math
import zlib
from typing import Annotated

import msgspec
import numpy as np

from hybridcf.kernels.compile import Floats
from hybridcf.messages.rounds import VectorPart, VectorRole
from hybridcf.state.registry import Registry
from hybridcf.state.vectors import Clusters, Layers, Vectors
from hybridcf.vectors.factors import RANK
from hybridcf.vectors.network import LAYER_SHAPES, WIDTH
from hybridcf.vectors.vector_set import MAX_ITEMS, VectorSet

ROWS_A_PART = 2048
LARGEST = 1000.0  # No sound vector or layer has a number this large.
_ROW = np.dtype(
    [("item", "<i4"), ("log_popularity", "<f4"), ("squares", "<f4"), ("vector", "<f2", WIDTH), ("factors", "<f2", RANK)]
)

Count = Annotated[int, msgspec.Meta(ge=0)]


class _Outline(msgspec.Struct):
    """The arrays are little-endian: int32 starts, and float32 otherwise."""

    version: Count
    seen_before: float
    n_events: Count
    layers: list[bytes]
    starts: bytes
    centres: bytes
    log_popularity: bytes


def n_parts(held: VectorSet) -> int:
    return 1 + math.ceil(len(held) / ROWS_A_PART)


def in_parts(role: VectorRole, held: VectorSet, items: Registry) -> list[VectorPart]:
    bodies = [packed(held, index, items) for index in range(n_parts(held))]
    return [VectorPart(role, zlib.crc32(bodies[0]), index, body) for index, body in enumerate(bodies)]


def packed(held: VectorSet, index: int, items: Registry) -> bytes:
    vectors = held.vectors
    if index == 0:
        layers = [layer.tobytes() for layer in vectors.layers]
        clusters = (array.tobytes() for array in vectors.clusters)
        return msgspec.msgpack.encode(_Outline(held.version, held.seen_before, held.n_events, layers, *clusters))
    span = _span(index)
    slots = vectors.items[span]
    rows = np.empty(len(slots), _ROW)
    rows["item"] = -1
    rows["item"][slots >= 0] = items.public.of_slot[slots[slots >= 0]]
    rows["log_popularity"] = vectors.log_popularity[span]
    rows["squares"] = held.squares[span]
    rows["vector"] = vectors.table[span]
    rows["factors"] = vectors.factors[span]
    return rows.tobytes()


def outlined(part: VectorPart, n_items: int) -> VectorSet:
    """A set whose rows are still empty. Raises `ValueError` if the part is damaged."""
    if zlib.crc32(part.body) != part.stamp:
        raise ValueError("the outline's checksum is wrong")
    outline = msgspec.msgpack.decode(part.body, type=_Outline)
    starts = np.frombuffer(outline.starts, np.int32).copy()
    if len(starts) < 2 or starts[0] != 0 or starts[-1] > MAX_ITEMS or (starts[1:] <= starts[:-1]).any():
        raise ValueError("the clusters are out of order")
    n_clusters = len(starts) - 1
    centres = _numbers(outline.centres, (n_clusters, WIDTH))
    clusters = Clusters(starts, centres, _numbers(outline.log_popularity, (n_clusters,)))
    layers = Layers(*(_numbers(*pair) for pair in zip(outline.layers, LAYER_SHAPES, strict=True)))
    n_rows = int(starts[-1])
    row_of_item, items = np.full(n_items, -1, np.int32), np.full(n_rows, -1, np.int32)
    table, factors = np.zeros((n_rows, WIDTH), np.float32), np.zeros((n_rows, RANK), np.float32)
    vectors = Vectors(row_of_item, items, table, factors, np.zeros(n_rows, np.float32), layers, clusters)
    return VectorSet(vectors, np.zeros(n_rows, np.float32), outline.version, outline.seen_before, outline.n_events)


def fill(held: VectorSet, part: VectorPart, items: Registry) -> None:
    """Write a part's rows, but for those of erased items. Raises `ValueError` if the part is damaged."""
    vectors, rows = held.vectors, np.frombuffer(part.body, _ROW)
    places = np.arange(len(held), dtype=np.int32)[_span(part.index)]
    slots = items.slots_of(rows["item"])
    is_in_range = (rows["item"] >= -1) & (rows["item"] < items.public.n_given) & (slots < len(vectors.row_of_item))
    if len(rows) != len(places) or not is_in_range.all():
        raise ValueError("its rows are too few, or their items are out of range")
    table, factors = (_in_range(rows[name].astype(np.float32)) for name in ("vector", "factors"))
    if not (np.isfinite(rows["squares"]) & (rows["squares"] >= 0)).all():
        raise ValueError("a number is out of range")
    stands = slots >= 0
    rows, places = rows[stands], places[stands]
    vectors.items[places] = slots[stands]
    vectors.row_of_item[slots[stands]] = places
    vectors.table[places], vectors.factors[places] = table[stands], factors[stands]
    vectors.log_popularity[places] = _in_range(rows["log_popularity"])
    held.squares[places] = rows["squares"]


def _span(index: int) -> slice:
    return slice((index - 1) * ROWS_A_PART, index * ROWS_A_PART)


def _numbers(data: bytes, shape: tuple[int, ...]) -> Floats:
    return _in_range(np.frombuffer(data, np.float32).reshape(shape).copy())


def _in_range(numbers: Floats) -> Floats:
    if not (np.abs(numbers) < LARGEST).all():
        raise ValueError("a number is out of range")
    return numbers
