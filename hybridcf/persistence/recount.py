"""Works out from the sleepers' records what damage has taken: the census, and their part in items' counts."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from types import SimpleNamespace

import msgspec

from hybridcf.messages.events import KEY_BYTES, Side
from hybridcf.persistence.formats import EntityRecord, MetaRecord
from hybridcf.persistence.records import Records
from hybridcf.persistence.tables import COPY_FIELD, META_FIELD, Fields
from hybridcf.similarity.rows import SimilarityRows
from hybridcf.sleep.moving import count_again
from hybridcf.sleep.records import Member, parts_of
from hybridcf.state.memory.sleepers import MASKED_UNTIL, UNCOUNTED_UNTIL, Census
from hybridcf.state.state import State
from hybridcf.vectors.store import VectorStore

_TABLES_READ = "meta", "item-erasures", "items"
_GROUPS_AT_ONCE = 5000


class Recount:
    """Requires: the tables load. `emptied_items` are the fields of items that have been given an empty record."""

    def __init__(
        self,
        tables: Mapping[str, Fields],
        rating_range: tuple[float, float],
        n_indices: Mapping[Side, int],
        emptied_items: Collection[bytes],
    ) -> None:
        self._tables = tables
        self._emptied_items = emptied_items
        state = self._state = State(rating_range, bytes(KEY_BYTES))
        records = Records(SimpleNamespace(state=state, rows=SimilarityRows(state), vectors=VectorStore(state)))
        records.load({name: tables[name] for name in _TABLES_READ}, n_indices)
        self._stored_census, state.sleepers.census = state.sleepers.census, Census()
        self._waiting: list[list[Member]] = []
        self._has_sleepers = False
        for item in map(state.items.slot_of, map(int, emptied_items)):
            for name in (MASKED_UNTIL, UNCOUNTED_UNTIL):
                state.sleepers.column(name)[item] = state.items.marks.erased_until(state.items.id_of(item))

    @property
    def has_lost_census(self) -> bool:
        return self._has_sleepers and self._stored_census is None

    def add(self, groups: Sequence[list[Member]]) -> None:
        """Takes the members of some records. Each record must come once."""
        self._has_sleepers |= bool(groups)
        if self._emptied_items or self.has_lost_census:
            self._waiting += groups
        if len(self._waiting) >= _GROUPS_AT_ONCE:
            self._count_waiting()

    def writes(self, n_purges_in_journal: int) -> Iterator[tuple[str, bytes, bytes]]:
        """Each (table, field, value). They make a purge due which none that the journal reports can stand for."""
        is_recounted = self.has_lost_census or (self._has_sleepers and self._emptied_items)
        if not is_recounted and (self._stored_census or not n_purges_in_journal):
            return
        self._count_waiting()
        state = self._state
        for field in self._emptied_items:
            item = msgspec.msgpack.decode(self._tables["items"][field], type=EntityRecord)
            item.asleep = state.sleepers.of_item(state.items.slot_of(int(field)))
            yield "items", field, msgspec.msgpack.encode(item)
        census = self._stored_census or state.sleepers.census or Census()
        census.n_purges_due = max(census.n_purges_due, n_purges_in_journal) + 1
        stored = {COPY_FIELD: msgspec.msgpack.encode(MetaRecord()), **self._tables["meta"]}
        for field in filter(stored.__contains__, (META_FIELD, COPY_FIELD)):
            meta = msgspec.msgpack.decode(stored[field], type=MetaRecord)
            meta.sleepers = census
            if state.timeline is not state.ratings:
                meta.declared_events = state.kinds.declared
            yield "meta", field, msgspec.msgpack.encode(meta)

    def _count_waiting(self) -> None:
        groups, self._waiting = self._waiting, []
        for part in parts_of(self._state, [member for group in groups for member in group]).values():
            self._state.kinds.reserve(int(part.entries["kind"].max(initial=0)))
        if groups:
            count_again(self._state, groups)
