"""The whole engine as tables of bytes, which is how Redis holds it."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain, repeat
from types import SimpleNamespace
from typing import Protocol, get_args

from hybridcf.errors import HybridcfError
from hybridcf.messages.events import KEY_BYTES, Side
from hybridcf.persistence.experiments import ExperimentTable
from hybridcf.persistence.tables import (
    Directory,
    EntityTable,
    Fields,
    MarkTable,
    MetaTable,
    RowTable,
    StoredTable,
    UserTable,
    VectorTable,
)
from hybridcf.similarity.rows import SimilarityRows
from hybridcf.state.state import State
from hybridcf.vectors.store import VectorStore


class Stored(Protocol):
    """The parts of an engine that are stored."""

    state: State
    rows: SimilarityRows
    vectors: VectorStore


# The tables load in this order.
_TABLES: dict[str, Callable[[Stored], StoredTable]] = {
    "meta": lambda engine: MetaTable(engine.state),
    "item-erasures": lambda engine: MarkTable(engine.state, "item"),
    "user-erasures": lambda engine: MarkTable(engine.state, "user"),
    "items": lambda engine: EntityTable(engine.state, "item"),
    "users": lambda engine: UserTable(engine.state),
    "item-rows": lambda engine: RowTable(engine.state, engine.rows, "item"),
    "user-rows": lambda engine: RowTable(engine.state, engine.rows, "user"),
    "vectors": lambda engine: VectorTable(engine.vectors),
    "experiments": lambda engine: ExperimentTable(engine.state.experiments),
}
TABLES = tuple(_TABLES)
# The worker's own table from index to id. With it, an item whose record was removed keeps its ratings.
ITEM_IDS = "item-ids"
# A field is a user's id, and its value is their record. It is written like the others, and read a field at a time.
SLEEPERS = "sleepers"


class DamagedRecordError(HybridcfError):
    """A stored record that cannot be loaded. The reason never quotes the record, which may hold a user's data."""

    def __init__(self, table: str, field: bytes, reason: str) -> None:
        super().__init__(table, field, reason)
        self.table = table
        self.field = field
        self.reason = reason

    def __str__(self) -> str:
        return f"field {self.field.decode(errors='replace')[:80]!r} of the table {self.table} is damaged: {self.reason}"


class Records:
    """Saves an engine a field at a time, and loads it whole."""

    def __init__(self, engine: Stored) -> None:
        self._unstored = engine.state.unstored
        self._tables = {name: table(engine) for name, table in _TABLES.items()}

    def take_changed(self) -> Iterator[tuple[str, bytes]]:
        """Every (table, field) that has changed since the last call. Only the iterating takes time."""
        indices = {side: self._unstored.take_gone(side) for side in get_args(Side)}
        gone = [
            zip(repeat(name), map(b"%d".__mod__, of_side))
            for side, of_side in indices.items()
            for name in (f"{side}s", f"{side}-rows")
        ]
        changed = [zip(repeat(name), table.take_changed()) for name, table in self._tables.items()]
        return chain(*gone, self._unstored_sleepers(), *changed)

    def _unstored_sleepers(self) -> Iterator[tuple[str, bytes]]:
        """These stay in memory until they are known to be stored, so they are listed as they are when iterated."""
        for user_id in self._unstored.sleepers:
            yield SLEEPERS, user_id.encode()

    def dump(self, table: str, field: bytes) -> bytes | None:
        """A field's present value, or None if it is to be deleted."""
        if table == SLEEPERS:
            return self._unstored.sleepers[field.decode()][1]
        return self._tables[table].dump(field)

    def dump_all(self) -> Iterator[tuple[str, bytes, bytes]]:
        """Every (table, field, value). This leaves `take_changed` as it is."""
        for name, table in self._tables.items():
            yield from ((name, field, value) for field in table.fields() if (value := table.dump(field)) is not None)

    def load(
        self,
        tables: Mapping[str, Fields],
        n_indices: Mapping[Side, int] | None = None,
        damaged: list[DamagedRecordError] | None = None,
    ) -> None:
        """Fill an empty engine. A damaged record is raised as an error, or added to `damaged` if that is given.

        `n_indices` says how many indices were given out, for a store that knows it apart from the table `meta`.
        """

        def reject(table: str, field: bytes, reason: str) -> None:
            if damaged is None:
                raise DamagedRecordError(table, field, reason) from None
            damaged.append(DamagedRecordError(table, field, reason))

        directory = Directory(dict(n_indices or {}), tables.get(ITEM_IDS, {}))
        for name, table in self._tables.items():
            table.load(tables.get(name, {}), directory, partial(reject, name))


def damaged_records(
    tables: Mapping[str, Fields], rating_range: tuple[float, float], n_indices: Mapping[Side, int] | None = None
) -> list[DamagedRecordError]:
    """Every record that stops `Records.load` with these arguments. Once they are all removed, the tables load."""
    state = State(rating_range, bytes(KEY_BYTES))
    damaged: list[DamagedRecordError] = []
    Records(SimpleNamespace(state=state, rows=SimilarityRows(state), vectors=VectorStore(state))).load(
        tables, n_indices, damaged
    )
    return list({(error.table, error.field): error for error in damaged}.values())
