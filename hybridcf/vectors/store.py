"""The vectors that an engine holds. A new set arrives a part at a time, and goes live with its last part."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import get_args

import msgspec
import numpy as np

from hybridcf.kernels.compile import Indices
from hybridcf.messages.rounds import VectorPart, VectorRole
from hybridcf.state.state import State
from hybridcf.vectors import parts
from hybridcf.vectors.vector_set import UNTRAINED, VectorSet

log = logging.getLogger(__name__)

LIVE, ARRIVING = STAGES = "live", "arriving"

Place = tuple[VectorRole, str]  # a role and a stage


@dataclass
class _Held:
    contents: VectorSet
    stamp: int
    indices: set[int] = field(default_factory=lambda: {0})  # of the parts that have come


class VectorStore:
    """Holds a live set for each role, and at most one more that is on its way. The state gets the served vectors."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._held: dict[Place, _Held] = {}
        self.unsaved: set[bytes] = set()  # fields, as `dump` takes them

    def live(self, role: VectorRole) -> VectorSet:
        held = self._held.get((role, LIVE))
        return held.contents if held else UNTRAINED

    def take(self, part: VectorPart) -> None:
        """A damaged part drops the set that it belongs to, which the next round trains again."""
        arriving = part.role, ARRIVING
        items = self._state.items
        try:
            if not part.body:
                self._put(arriving, None)
                self._put((part.role, LIVE), None)
            elif part.index == 0:
                self._put(arriving, _Held(parts.outlined(part, len(items)), part.stamp))
            elif (held := self._held.get(arriving)) and held.stamp == part.stamp:
                parts.fill(held.contents, part, items)
                held.indices.add(part.index)
                self.unsaved.add(_field(arriving, part.index))
                if held.indices == set(range(parts.n_parts(held.contents))):
                    self._put(arriving, None)
                    self._put((part.role, LIVE), held)
        except (ValueError, msgspec.DecodeError) as error:
            log.warning("Dropped the %s vectors, because part %d is damaged: %s.", part.role, part.index, error)
            self._put(arriving, None)

    def erase(self, items: Indices) -> None:
        for place, held in self._held.items():
            vectors = held.contents.vectors
            rows = vectors.rows_of(items)
            rows = rows[rows >= 0]
            vectors.row_of_item[vectors.items[rows]] = -1
            vectors.items[rows] = -1
            for by_row in (vectors.table, vectors.factors, vectors.log_popularity, held.contents.squares):
                by_row[rows] = 0
            self.unsaved.update(_field(place, 1 + index) for index in np.unique(rows // parts.ROWS_A_PART).tolist())

    def fields(self) -> list[bytes]:
        return [name for name, *_ in self._fields()]

    def dump(self, name: bytes) -> bytes | None:
        """The part that a field, ROLE:STAGE:INDEX, holds now, or None."""
        for known, (role, _), held, index in self._fields():
            if known == name:
                body = parts.packed(held.contents, index, self._state.items)
                return msgspec.msgpack.encode(VectorPart(role, held.stamp, index, body))
        return None

    def load(self, fields: Mapping[bytes, bytes]) -> None:
        """Fill an empty store. Fields that are not held afterwards are left unsaved, so that they get deleted."""
        for role in get_args(VectorRole):
            for stage in STAGES:
                index = 0
                while (part := _decoded(fields.get(_field((role, stage), index)))) and part.role == role:
                    self.take(part)
                    index += 1
                if stage == LIVE:
                    self._put((role, ARRIVING), None)
        self.unsaved = fields.keys() ^ set(self.fields())

    def _fields(self) -> Iterator[tuple[bytes, Place, _Held, int]]:
        for place, held in self._held.items():
            for index in held.indices:
                yield _field(place, index), place, held, index

    def _put(self, place: Place, new: _Held | None) -> None:
        for held in filter(None, (self._held.pop(place, None), new)):
            self.unsaved.update(_field(place, index) for index in held.indices)
        if new:
            self._held[place] = new
        self._state.vectors = self.live("served").vectors


def _field(place: Place, index: int) -> bytes:
    role, stage = place
    return f"{role}:{stage}:{index}".encode()


def _decoded(value: bytes | None) -> VectorPart | None:
    try:
        return None if value is None else msgspec.msgpack.decode(value, type=VectorPart)
    except (msgspec.DecodeError, UnicodeError):
        log.warning("Dropped a set of vectors, because one of its stored parts cannot be read.")
        return None
