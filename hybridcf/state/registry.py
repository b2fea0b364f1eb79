"""The users, or the items: ids, registrations and erasure marks."""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np

from hybridcf.kernels.compile import Bools, Doubles, Indices, Longs
from hybridcf.messages.events import Registration
from hybridcf.messages.values import Attributes, Update
from hybridcf.state.erasures import NEVER, ErasureMarks, digest
from hybridcf.state.fields.attributes import AttributeIndex
from hybridcf.state.fields.embeddings import Embeddings
from hybridcf.state.fields.former_names import FormerNames
from hybridcf.state.growth import grown
from hybridcf.state.memory.indices import PublicIndices

_RANK_HASHER = hashlib.blake2b(digest_size=7)


class Field(NamedTuple):
    """How the registry keeps one field of a registration. Each has its own time, and the newest value wins."""

    read: Callable[["Registry", int], Any]
    write: Callable[["Registry", int, Any, float], None]  # Takes the value, or None to erase it, and its time.
    accepts: Callable[["Registry", Any], bool] = lambda registry, value: True


class Registry:
    """Gives each id a slot, which is its place in every array, and a public index.

    An id that goes leaves a hole. Another id takes that slot only after `free`.
    """

    def __init__(self, erasure_key: bytes) -> None:
        self.ids: list[str | None] = []
        self.index: dict[str, int] = {}  # each id's slot
        self.public = PublicIndices()
        self.vacated: list[int] = []  # holes that rows and tables may still point at
        self._free: list[int] = []
        # A hash of the id. It breaks ties, so that no result depends on which id arrived first.
        self.rank: Longs = np.zeros(0, np.int64)
        self.titles: list[str | None] = []
        self.packed_attributes: list[bytes | None] = []
        self.n_packed_bytes = 0
        self.attributes = AttributeIndex()
        self.registered: Bools = np.zeros(0, np.bool_)
        self.hidden: Bools = np.zeros(0, np.bool_)
        self.merged_away: Bools = np.zeros(0, np.bool_)  # whether the id now stands for another user
        self.available_until: Doubles = np.zeros(0)
        self.earliest_end = np.inf  # Nothing has expired before this time, so lists need not look.
        self.embeddings = Embeddings()
        # By slot and name: the time of the update that set or removed an attribute since they were last sent whole.
        self.updated_at: dict[int, dict[str, float]] = {}
        # By field and slot: the time of the value that is held, or `NEVER`.
        self.set_at: dict[str, Doubles] = {name: np.zeros(0) for name in FIELDS}
        # When the attributes last differed from those before them. The attribute index orders entities by it.
        self.described_at: Doubles = np.zeros(0)
        self.former_names = FormerNames()
        self.marks = ErasureMarks(erasure_key, self.ids)
        self.erased_until: Doubles = np.zeros(0)  # NaN until an event is old enough for it to matter
        self.unsaved: Bools = np.zeros(0, np.bool_)
        self._rewritten: set[int] = set()
        self._unindexed: dict[int, tuple[Attributes, float]] = {}
        self._replaced: dict[int, Attributes] = {}  # what the index still holds of those

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def n_free(self) -> int:
        return len(self._free)

    def slot_of(self, index: int) -> int:
        """The slot of the id that has this public index, or -1."""
        slot = self.public.slot_of(index)
        return slot if slot >= 0 and self.ids[slot] is not None else -1

    def slots_of(self, indices: Indices) -> Indices:
        """The same for many."""
        slots = self.public.slots_of(indices)
        (found,) = (slots >= 0).nonzero()
        slots[found[self.rank[slots[found]] == 0]] = -1
        return slots

    def id_of(self, idx: int) -> str:
        entity_id = self.ids[idx]
        assert entity_id is not None, "an erased entity has nothing left that could point at it"
        return entity_id

    def ids_from(self, first_index: int) -> dict[int, str]:
        """The ids by their public indices, from that one on."""
        indices, slots = self.public.lookup
        is_wanted = (indices >= first_index) & (slots >= 0)
        ids = zip(indices[is_wanted].tolist(), map(self.ids.__getitem__, slots[is_wanted].tolist()), strict=True)
        return {index: entity_id for index, entity_id in ids if entity_id is not None}

    def find(self, ids: Sequence[str]) -> Indices:
        """Each id's slot, or -1."""
        return np.fromiter(map(self.index.get, ids, repeat(-1)), np.int32, len(ids))

    def find_or_add(self, ids: Sequence[str], times: Doubles) -> Indices:
        """Each event's slot, or -1 if an erasure blocks it. A blocked id is not kept."""
        found = self.find(ids)
        if self.marks.times and times.min(initial=np.inf) <= self.marks.latest:
            return self._find_or_add_unblocked(ids, times, found)
        (missing,) = (found < 0).nonzero()
        if len(missing):
            found[missing] = self._add_missing([ids[k] for k in missing.tolist()])
        return found

    def add(self, ids: Sequence[str | None], indices: Indices | None = None) -> Indices:
        """Give new ids a slot each, and the next public indices or stored ones. None makes a hole."""
        reused = [self._free.pop() for _ in range(min(len(ids), len(self._free)))]
        n_appended = len(ids) - len(reused)
        first, size = len(self.ids), len(self.ids) + n_appended
        slots = [*reused, *range(first, size)]
        taken = np.array(slots, np.int32)
        self.public.give(taken, indices)  # It can refuse, so it comes before any id is entered.
        if size > len(self.rank):
            self.rank = grown(self.rank, size)
            self.registered = grown(self.registered, size)
            self.hidden = grown(self.hidden, size)
            self.merged_away = grown(self.merged_away, size)
            self.available_until = grown(self.available_until, size, np.inf)
            self.unsaved = grown(self.unsaved, size)
            self.set_at = {name: grown(times, size, NEVER) for name, times in self.set_at.items()}
            self.described_at = grown(self.described_at, size)
            self.erased_until = grown(self.erased_until, size, np.nan)
            self.attributes.hold_entities(len(self.rank))
            self.embeddings.hold_items(len(self.rank))
        for slot, entity_id in zip(reused, ids, strict=False):
            self.ids[slot] = entity_id
        self.marks.note_renamed(reused)
        self.ids += ids[len(reused) :]
        self.titles += [None] * n_appended
        self.packed_attributes += [None] * n_appended
        self._enter({entity_id: slot for slot, entity_id in zip(slots, ids, strict=True) if entity_id is not None})
        return taken

    def name(self, idx: int, entity_id: str) -> None:
        """Give a hole its id."""
        self.ids[idx] = entity_id
        self._enter({entity_id: idx})

    def holes(self) -> Bools:
        """By slot: whether it has no id."""
        holes = np.ones(len(self.ids), np.bool_)
        holes[np.fromiter(self.index.values(), np.int32)] = False
        return holes

    def has_had_attribute(self, name: str) -> bool:
        return self.attributes.name_number(name) is not None or name in self.former_names

    def attributes_of(self, idx: int) -> Attributes:
        packed = self.packed_attributes[idx]
        attributes: Attributes = {} if packed is None else msgspec.msgpack.decode(packed)
        return attributes

    def update_of(self, entity_id: str) -> Update:
        """One update with the effect of all that stand. A removed attribute is None."""
        idx = self.index.get(entity_id, -1)
        attributes = self.attributes_of(idx) if idx in self.updated_at else {}
        return {name: attributes.get(name) for name in self.updated_at.get(idx, ())}

    def register(self, idx: int, change: Registration) -> bool:
        """Take each field that is not older than the one held. False if none was. Follow with `index_attributes`."""
        taken = False
        for name, field in FIELDS.items():
            value = getattr(change, name)
            if value is not None and change.time >= self.set_at[name][idx] and field.accepts(self, value):
                field.write(self, idx, value, change.time)
                self.set_at[name][idx] = change.time
                taken = True
        if change.update:
            taken |= _write_update(self, idx, change.update, change.time)
        if taken:
            self.registered[idx] = self.unsaved[idx] = True
            self._rewritten.add(idx)
        return taken

    def registrations(self, idx: int) -> list[Registration]:
        """Changes that restore this entity's fields, each with its own time."""
        by_time: dict[float, dict[str, Any]] = {}
        for name, field in FIELDS.items():
            if (time := self.set_at[name].item(idx)) > NEVER:
                by_time.setdefault(time, {})[name] = field.read(self, idx)
        if idx in self.updated_at:
            for name, value in sorted(self.update_of(self.id_of(idx)).items()):
                by_time.setdefault(self.updated_at[idx][name], {}).setdefault("update", {})[name] = value
        return [Registration.of(self.id_of(idx), time, **fields) for time, fields in by_time.items()]

    def describe(self, idx: int, attributes: Attributes, time: float) -> None:
        """Have the next `index_attributes` enter these attributes, as of `time`, in place of those held."""
        if old := self.attributes_of(idx):
            self.former_names.note_change(old, attributes)
        self._replaced.setdefault(idx, old)
        self._unindexed[idx] = attributes, time
        self.described_at[idx] = time

    def index_attributes(self) -> dict[int, Attributes]:
        """Bring the attribute index up to date. Returns the former attributes of those whose attributes changed."""
        self.attributes.replace(self._unindexed, self.rank)
        replaced = self._replaced
        self._unindexed, self._replaced = {}, {}
        return replaced

    def take_rewritten(self) -> set[int]:
        """The slots whose fields have been set or erased since the last call."""
        rewritten, self._rewritten = self._rewritten, set()
        return rewritten

    def erase_fields(self, idx: int) -> None:
        """Drop every field that the entity's marks cover."""
        until = self.erased_until[idx] = self.marks.erased_until(self.id_of(idx))
        if self.described_at[idx] <= until < (newer := self._oldest_held(idx)):
            self.describe(idx, self.attributes_of(idx), newer)
        for name, field in FIELDS.items():
            if NEVER < self.set_at[name][idx] <= until:
                field.write(self, idx, None, until)
                self.set_at[name][idx] = NEVER
        if any(time <= until for time in self.updated_at.get(idx, {}).values()):
            _write_attributes(self, idx, None, until)
        self.registered[idx] = idx in self.updated_at or any(times[idx] > NEVER for times in self.set_at.values())
        self.unsaved[idx] = True
        self._rewritten.add(idx)

    def drop_fields(self, idx: int) -> None:
        """Drop every field, whatever its time. Follow with `index_attributes`."""
        for name, field in FIELDS.items():
            field.write(self, idx, None, np.inf)
            self.set_at[name][idx] = NEVER
        self.registered[idx] = False

    def first_described(self, idx: int) -> float | None:
        """When the attributes were first sent, if they have been sent again since."""
        is_resent = self.packed_attributes[idx] and self.described_at[idx] < self._oldest_held(idx)
        return self.described_at.item(idx) if is_resent else None

    def restore(self, idx: int, registrations: Sequence[Registration], first_described: float | None) -> None:
        """Take what `registrations` and `first_described` gave. Follow with `index_attributes`."""
        for change in registrations:
            self.register(idx, change)
        if first_described is not None:
            self.describe(idx, self.attributes_of(idx), first_described)

    def forget(self, idx: int) -> None:
        del self.index[self.id_of(idx)]
        self.ids[idx] = None
        self.rank[idx] = 0  # This is how arrays tell a hole.
        self.vacated.append(idx)

    def free(self, slots: Indices) -> None:
        """Let other ids take these holes. Requires: they have no fields, and nothing points at them."""
        self.public.give_up(slots)
        self.erased_until[slots] = np.nan
        self.described_at[slots] = 0
        self.unsaved[slots] = False
        self._free += slots.tolist()

    def _oldest_held(self, idx: int) -> float:
        """When the attributes were last sent whole or, failing that, the time of the oldest update that stands."""
        sent_whole_at: float = self.set_at["attributes"].item(idx)
        return sent_whole_at if sent_whole_at > NEVER else min(self.updated_at.get(idx, {}).values(), default=NEVER)

    def _enter(self, index_of: dict[str, int]) -> None:
        self.index.update(index_of)
        indices = np.fromiter(index_of.values(), np.int64, len(index_of))
        self.rank[indices] = list(map(int.from_bytes, map(digest, repeat(_RANK_HASHER), index_of)))
        self.unsaved[indices] = True

    def _add_missing(self, ids: list[str]) -> Indices:
        self.add(list(dict.fromkeys(ids)))
        return self.find(ids)

    def _find_or_add_unblocked(self, ids: Sequence[str], times: Doubles, found: Indices) -> Indices:
        """Do as `find_or_add` does, for events that an erasure may block. A kept id is hashed only once."""
        until = np.full(len(ids), np.nan)
        until[found >= 0] = self.erased_until[found[found >= 0]]
        in_doubt = np.flatnonzero(np.isnan(until) & (times <= self.marks.latest))
        doubtful_ids = [ids[k] for k in in_doubt.tolist()]
        erased_until = {entity_id: self.marks.erased_until(entity_id) for entity_id in set(doubtful_ids)}
        until[in_doubt] = [erased_until[entity_id] for entity_id in doubtful_ids]
        blocked = times <= until
        missing = np.flatnonzero((found < 0) & ~blocked)
        found[missing] = self._add_missing([ids[k] for k in missing.tolist()])
        kept = in_doubt[found[in_doubt] >= 0]
        self.erased_until[found[kept]] = until[kept]
        found[blocked] = -1
        return found


def _read_attributes(registry: Registry, idx: int) -> Attributes:
    """Those that were sent whole, and that no update has changed since."""
    updated = registry.updated_at.get(idx, ())
    return {name: value for name, value in registry.attributes_of(idx).items() if name not in updated}


def _write_attributes(registry: Registry, idx: int, attributes: Attributes | None, time: float) -> None:
    """Replace or erase the attributes, apart from those that a later update has changed."""
    if later := {name: at for name, at in registry.updated_at.pop(idx, {}).items() if at > time}:
        registry.updated_at[idx] = later
        described_at = min(later.values()) if attributes is None else time
        attributes = _joined(attributes or {}, registry.attributes_of(idx), later)
        _hold_attributes(registry, idx, attributes, described_at)
        return
    packed = None if attributes is None else msgspec.msgpack.encode(attributes)
    if packed != registry.packed_attributes[idx] or registry.set_at["attributes"][idx] == NEVER:
        registry.describe(idx, attributes or {}, time)
        _keep_packed(registry, idx, packed)


def _write_update(registry: Registry, idx: int, update: Update, time: float) -> bool:
    """Take each name of the update that is not older than what is held of it. False if none was."""
    updated_at, sent_whole_at = registry.updated_at.get(idx, {}), registry.set_at["attributes"].item(idx)
    if newest := {name: value for name, value in update.items() if time >= updated_at.get(name, sent_whole_at)}:
        registry.updated_at[idx] = updated_at | dict.fromkeys(newest, time)
        held = registry.attributes_of(idx)
        # A new price does not make an item new, so it keeps its place in the index.
        described_at = registry.described_at.item(idx)
        if sent_whole_at == NEVER:
            described_at = min(described_at, time) if updated_at else time
        _hold_attributes(registry, idx, _joined(held, {**held, **newest}, registry.updated_at[idx]), described_at)
    return bool(newest)


def _joined(whole: Attributes, updated: Mapping[str, Any], updated_names: Collection[str]) -> Attributes:
    """The updated attributes follow the others by name, so that their order does not depend on that of arrival."""
    untouched = {name: value for name, value in whole.items() if name not in updated_names}
    return untouched | {name: updated[name] for name in sorted(updated_names) if updated.get(name) is not None}


def _hold_attributes(registry: Registry, idx: int, attributes: Attributes, described_at: float) -> None:
    registry.describe(idx, attributes, described_at)
    _keep_packed(registry, idx, msgspec.msgpack.encode(attributes))


def _keep_packed(registry: Registry, idx: int, packed: bytes | None) -> None:
    registry.n_packed_bytes += len(packed or b"") - len(registry.packed_attributes[idx] or b"")
    registry.packed_attributes[idx] = packed


def _write_title(registry: Registry, idx: int, title: str | None, time: float) -> None:
    registry.titles[idx] = title


def _write_available(registry: Registry, idx: int, available: bool | None, time: float) -> None:
    registry.hidden[idx] = available is False


def _write_available_until(registry: Registry, idx: int, end: float | None, time: float) -> None:
    registry.available_until[idx] = np.inf if end is None else end
    registry.earliest_end = min(registry.earliest_end, registry.available_until.item(idx))


def _write_embedding(registry: Registry, idx: int, packed: bytes | None, time: float) -> None:
    registry.embeddings.replace(idx, packed or b"")


# The keys are the names of a registration's fields.
FIELDS = {
    "attributes": Field(_read_attributes, _write_attributes),
    "title": Field(lambda registry, idx: registry.titles[idx], _write_title),
    "available": Field(lambda registry, idx: not registry.hidden[idx], _write_available),
    "available_until": Field(lambda registry, idx: registry.available_until.item(idx), _write_available_until),
    "embedding": Field(
        lambda registry, idx: registry.embeddings.packed(idx),
        _write_embedding,
        accepts=lambda registry, packed: registry.embeddings.accepts(packed),
    ),
}
