"""The parts of the engine that are stored, each as one table of fields and values."""

import logging
import math
from binascii import hexlify, unhexlify
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import msgspec
import numpy as np

from hybridcf.changes.activity import kept_in
from hybridcf.kernels.compile import Bools, Indices
from hybridcf.messages.events import MARK_BYTES, Side
from hybridcf.persistence.formats import EntityRecord, MetaRecord, user_record
from hybridcf.similarity.rows import SimilarityRows
from hybridcf.state.erasures import NEVER
from hybridcf.state.fields.former_names import FormerNames
from hybridcf.state.kept.base import Faults
from hybridcf.state.memory.indices import MOST_INDICES
from hybridcf.state.merges import NOBODY, Link
from hybridcf.state.registry import Registry
from hybridcf.state.state import State
from hybridcf.vectors.store import VectorStore

log = logging.getLogger(__name__)

Fields = Mapping[bytes, bytes]
Reject = Callable[[bytes, str], None]  # takes a damaged record's field, and the reason

META_FIELD = b"state"
COPY_FIELD = b"copy"
_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)
_INDEX_DIGITS = len(str(MOST_INDICES))


@dataclass
class Directory:
    """What is known of the indices apart from their records. It stands in for a record that has been removed."""

    n_indices: dict[Side, int]  # how many were ever given out
    item_ids: Fields  # by index


class StoredTable(Protocol):
    def fields(self) -> Iterable[bytes]:
        """Every field that may have a value, whether it has changed or not."""

    def take_changed(self) -> Iterable[bytes]:
        """The fields that have changed since the last call. Only the iterating takes time."""

    def dump(self, field: bytes) -> bytes | None:
        """A field's present value, or None if it is to be deleted."""

    def load(self, fields: Fields, directory: Directory, reject: Reject) -> None:
        """Fill this part of an empty engine. If `reject` returns, go on without that record."""


class MetaTable(StoredTable):
    """What belongs to no user or item.

    What gives other records their meaning, such as the declared events, is in a second field too. Either can be lost.
    """

    def __init__(self, state: State) -> None:
        self._state = state

    def fields(self) -> Iterable[bytes]:
        return [META_FIELD, COPY_FIELD]

    def take_changed(self) -> Iterable[bytes]:
        """Always both, because another leader may have stored other values since this one last did."""
        return self.fields()

    def dump(self, field: bytes) -> bytes | None:
        state = self._state
        meta = MetaRecord(sleepers=state.sleepers.census or msgspec.UNSET)
        if state.timeline is not state.ratings:
            meta.declared_events = state.kinds.declared
        if state.forgotten_before > NEVER:
            meta.forgotten_before = state.forgotten_before
        if field == COPY_FIELD:
            is_needed = meta.declared_events or meta.sleepers or meta.forgotten_before
            return msgspec.msgpack.encode(meta) if is_needed else None
        meta.n_user_indices, meta.n_item_indices = state.users.public.n_given, state.items.public.n_given
        meta.n_outdated = state.n_outdated
        meta.former_user_attributes = state.users.former_names.packed() or msgspec.UNSET
        meta.former_item_attributes = state.items.former_names.packed() or msgspec.UNSET
        return msgspec.msgpack.encode(meta)

    def load(self, fields: Fields, directory: Directory, reject: Reject) -> None:
        for field in filter(fields.__contains__, self.fields()):
            try:
                meta = msgspec.msgpack.decode(fields[field], type=MetaRecord)
            except _UNREADABLE as error:
                reject(field, _reason(error))
                continue
            if field == META_FIELD:
                self._restore_counts(meta, directory)
            self._state.sleepers.census = meta.sleepers or self._state.sleepers.census
            if meta.forgotten_before is not msgspec.UNSET:
                self._state.forgotten_before = meta.forgotten_before
            if meta.declared_events is not msgspec.UNSET:
                self._state.separate_timeline()
                for event in meta.declared_events:
                    self._state.kinds.add(event)

    def _restore_counts(self, meta: MetaRecord, directory: Directory) -> None:
        known = directory.n_indices
        known["user"] = known.get("user") or meta.n_user_indices
        known["item"] = known.get("item") or meta.n_item_indices
        self._state.n_outdated = meta.n_outdated
        self._state.users.former_names = FormerNames(meta.former_user_attributes or b"")
        self._state.items.former_names = FormerNames(meta.former_item_attributes or b"")


class MarkTable(StoredTable):
    """A field is an erasure mark in hexadecimal, and its value is the time."""

    def __init__(self, state: State, side: Side) -> None:
        self._marks = state.registry(side).marks

    def fields(self) -> Iterable[bytes]:
        return map(hexlify, self._marks.times)

    def take_changed(self) -> Iterable[bytes]:
        unsaved, self._marks.unsaved = self._marks.unsaved, set()
        return map(hexlify, unsaved)

    def dump(self, field: bytes) -> bytes:
        return repr(self._marks.times[unhexlify(field)]).encode()

    def load(self, fields: Fields, directory: Directory, reject: Reject) -> None:
        times = {}
        for field, value in fields.items():
            try:
                mark, time = unhexlify(field), float(value)
            except ValueError:
                mark, time = b"", math.nan
            if len(mark) == MARK_BYTES and math.isfinite(time):
                times[mark] = time
            else:
                reject(field, "it is not an erasure mark with a time")
        self._marks.load(times)


class EntityTable(StoredTable):
    """A field is the public index of a user or an item in decimal, and its value is an `EntityRecord`."""

    _record_type = EntityRecord

    def __init__(self, state: State, side: Side) -> None:
        self._state = state
        self._side: Side = side
        self._registry = state.registry(side)

    def fields(self) -> Iterable[bytes]:
        return _as_fields(self._registry.public.lookup.indices)

    def take_changed(self) -> Iterable[bytes]:
        return _take_flagged(self._registry.unsaved, self._registry)

    def dump(self, field: bytes) -> bytes | None:
        slot = self._registry.slot_of(int(field))
        return None if slot < 0 else msgspec.msgpack.encode(self._record(slot))

    def load(self, fields: Fields, directory: Directory, reject: Reject) -> None:
        records: dict[int, EntityRecord | None] = {}
        # An item that has lost its record keeps a hole, in case events name it.
        for index in map(_index_in, directory.item_ids):
            if 0 <= index < directory.n_indices.get(self._side, MOST_INDICES):
                records[index] = None
        records |= self._read(fields, directory, reject)
        for item, record in self._restore(records, directory).items():
            self._state.sleepers.restore(item, record.asleep)

    def _record(self, idx: int) -> EntityRecord:
        registry, changes = self._registry, self._state.timeline.changes(self._side)
        record = self._record_type(registry.id_of(idx), changes.item(idx))
        if registry.registered[idx]:
            record.registrations, record.described_at = registry.registrations(idx), registry.first_described(idx)
        if self._side == "item":
            record.asleep = self._state.sleepers.of_item(idx)
        return record

    def _read(self, fields: Fields, directory: Directory, reject: Reject) -> dict[int, EntityRecord]:
        decode, limit = msgspec.msgpack.Decoder(self._record_type).decode, directory.n_indices.get(self._side, math.inf)
        records, ids = {}, set()
        for field, packed in fields.items():
            try:
                idx, record = _index_in(field), decode(packed)
            except _UNREADABLE as error:
                reject(field, _reason(error))
                continue
            if not 0 <= idx < limit:
                reject(field, "its field is not an index that was given out")
            elif record.id in ids:
                reject(field, "another record has the same id")
            else:
                records[idx] = record
                ids.add(record.id)
        return records

    def _restore(self, by_index: Mapping[int, EntityRecord | None], directory: Directory) -> dict[int, EntityRecord]:
        """Give each a slot and its fields, and return the records by slot. None makes a hole."""
        state, registry, indices = self._state, self._registry, sorted(by_index)
        in_order = [by_index[index] for index in indices]
        registry.add([record.id if record else None for record in in_order], np.array(indices, np.int32))
        registry.public.n_given = directory.n_indices.get(self._side, registry.public.n_given)
        records = {slot: record for slot, record in enumerate(in_order) if record}
        state.hold_entities()
        for idx, record in records.items():
            registry.restore(idx, record.registrations, record.described_at)
        state.index_attributes(self._side)
        state.timeline.changes(self._side)[list(records)] = [record.changes for record in records.values()]
        registry.unsaved[:] = False
        return records


class UserTable(EntityTable):
    """A user's record also holds their events, merges and personal weights. It loads after the items."""

    def __init__(self, state: State) -> None:
        super().__init__(state, "user")
        self._kept = kept_in(state)
        fields: list[Any] = [(name, part.packed_type) for name, part in self._kept.items()]
        self._record_type = user_record(*fields)

    def load(self, fields: Fields, directory: Directory, reject: Reject) -> None:
        state = self._state
        by_index = self._read(fields, directory, reject)
        users = self._restore(by_index, directory)
        state.personal_weights.update({idx: user.weights for idx, user in users.items() if user.weights})
        by_rank = sorted(users, key=state.users.rank.item)
        stored = {
            part: {idx: packed for idx in by_rank if (packed := getattr(users[idx], name))}
            for name, part in self._kept.items()
        }
        has_merges = any(user.merges for user in users.values())
        if has_merges or any(part.needs_own_timeline and by_user for part, by_user in stored.items()):
            state.separate_timeline()
        for part, by_user in stored.items():
            part.load(by_user, partial(self._screen, directory, reject))
        # A link to a user whose record has been removed leads to nobody.
        links = {
            idx: [
                Link(time, state.users.slot_of(other) if other in by_index else NOBODY) for time, other in user.merges
            ]
            for idx, user in users.items()
            if user.merges
        }
        state.merges.replace(links)
        self._registry.unsaved[list(links)] = False
        if state.timeline is not state.ratings:
            whole = state.builder.whole(np.arange(len(state.users), dtype=np.int32))
            state.timeline.load(whole.take(state.users.rank[whole.users].argsort(kind="stable")))
        if state.sleepers.census is not None:
            state.count_asleep(np.arange(len(state.items), dtype=np.int32), 1)

    def _record(self, idx: int) -> EntityRecord:
        record = super()._record(idx)
        for name, part in self._kept.items():
            if part.has_any(idx):
                setattr(record, name, part.pack(idx))
        index_of = self._registry.public.of_slot.item
        if links := self._state.merges.links.get(idx):
            record.merges = [Link(time, NOBODY if user == NOBODY else index_of(user)) for time, user in links]
        record.weights = self._state.personal_weights.get(idx)
        return record

    def _screen(self, directory: Directory, reject: Reject, users: Indices, named: Indices, faults: Faults) -> Indices:
        """The slot of each item `named` by its index, or -1. One without a record gets its id from the directory."""
        items, faulty = self._state.items, dict(faults)
        for user, reason in faulty.items():
            reject(b"%d" % self._registry.public.of_slot[user], reason)
        is_sound = ~np.isin(users, list(faulty))
        slots = np.where(is_sound, items.public.slots_of(named), np.int32(-1))
        if len(items.index) < len(items):
            for slot in np.intersect1d(slots, np.flatnonzero(items.holes())).tolist():
                index = items.public.of_slot[slot]
                item_id = directory.item_ids[b"%d" % index].decode(errors="replace")
                if item_id and item_id not in items.index:
                    items.name(slot, item_id)
                    log.warning("Item %d has no record. It keeps its id and events; send its fields again.", index)
                else:
                    slots[slots == slot] = -1
        if len(lost := users[is_sound & (slots < 0)]):
            log.warning("Dropped %d events of items that have neither a record nor an id.", len(lost))
            self._registry.unsaved[lost] = True
            self._state.timeline.user_changes[lost] += 1
        return slots


class RowTable(StoredTable):
    """A field is an index in decimal, and its value is that entity's similarity rows. Damage loses nothing here."""

    def __init__(self, state: State, rows: SimilarityRows, side: Side) -> None:
        self._rows = rows
        self._side: Side = side
        self._registry = state.registry(side)

    def fields(self) -> Iterable[bytes]:
        return _as_fields(self._registry.public.of_slot[np.flatnonzero(self._rows.sides[self._side].built_at)])

    def take_changed(self) -> Iterable[bytes]:
        return _take_flagged(self._rows.sides[self._side].unsaved, self._registry)

    def dump(self, field: bytes) -> bytes | None:
        slot = self._registry.slot_of(int(field))
        return None if slot < 0 else self._rows.sides[self._side].pack(slot, self._registry.public)

    def load(self, fields: Fields, directory: Directory, reject: Reject) -> None:
        registry, rows = self._registry, self._rows.sides[self._side]
        slot_of = registry.public.slot_of
        by_slot = {slot: packed for field, packed in fields.items() if (slot := slot_of(_index_in(field))) >= 0}
        self._rows.unpack(self._side, by_slot)
        if len(registry.index) < len(registry):
            holes, stored = registry.holes(), np.fromiter(by_slot, np.int32)
            rows.clear(stored[holes[stored]])
            rows.drop_neighbours(stored, (~holes).astype(np.int32))


class VectorTable(StoredTable):
    """A field names a part of a set of learnt vectors. A damaged set is dropped, and the next round trains it again."""

    def __init__(self, vectors: VectorStore) -> None:
        self._vectors = vectors

    def fields(self) -> Iterable[bytes]:
        return self._vectors.fields()

    def take_changed(self) -> Iterable[bytes]:
        unsaved, self._vectors.unsaved = self._vectors.unsaved, set()
        return unsaved

    def dump(self, field: bytes) -> bytes | None:
        return self._vectors.dump(field)

    def load(self, fields: Fields, directory: Directory, reject: Reject) -> None:
        self._vectors.load(fields)


def _take_flagged(unsaved: Bools, registry: Registry) -> Iterable[bytes]:
    flagged = registry.public.of_slot[np.flatnonzero(unsaved)]
    unsaved[:] = False
    return _as_fields(flagged)


def _as_fields(indices: Iterable[int]) -> Iterable[bytes]:
    return map(b"%d".__mod__, indices)


def _index_in(field: bytes) -> int:
    """The index that a field spells, or -1."""
    is_plain = field.isdigit() and len(field) <= _INDEX_DIGITS and (field == b"0" or not field.startswith(b"0"))
    return int(field) if is_plain and int(field) < MOST_INDICES else -1


def _reason(error: Exception) -> str:
    """Only the record's own checks are quoted, because the decoder's messages may show a user's data."""
    return str(error.__cause__) if type(error.__cause__) is ValueError else "it is cut short, or not such a record"
