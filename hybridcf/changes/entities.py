"""Registrations and erasures of users and of items, and merges of users."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Self

from hybridcf.changes.activity import kept_in
from hybridcf.changes.base import Effect, EventBatch, EventType
from hybridcf.messages.connectors import id_in_key
from hybridcf.messages.events import (
    EntityChange,
    Erasure,
    ItemEvent,
    Merge,
    Registration,
    RestoredMark,
    Rules,
    Side,
    UserEvent,
    read_change,
)
from hybridcf.messages.values import event_time

if TYPE_CHECKING:
    from hybridcf.state.state import State

_CHANGES_PER_STEP = 100


class EntityBatch(EventBatch, tag=1):
    side: Side
    changes: list[EntityChange]

    @property
    def n_events(self) -> int:
        return len(self.changes)

    def users_named(self) -> list[str]:
        if self.side == "item":
            return []
        ids = [change.id for change in self.changes if not isinstance(change, RestoredMark)]
        return ids + [change.visitor for change in self.changes if isinstance(change, Merge)]

    def apply_to(self, state: "State") -> Effect:
        from hybridcf.state.entities import apply_changes

        erased = apply_changes(state, self.side, self.changes, list(kept_in(state).values()))
        has_merges = any(isinstance(change, Merge) for change in self.changes)
        return Effect(erased=(self.side, erased) if len(erased) else None, moved_events=has_merges)

    def steps(self) -> list[Self]:
        starts = range(0, len(self.changes), _CHANGES_PER_STEP)
        return [type(self)(self.side, self.changes[start : start + _CHANGES_PER_STEP]) for start in starts]


class Entities(NamedTuple):
    # An item whose fields were set at different times has one registration for each time.
    registrations: Iterator[Registration]
    erasure_marks: list[RestoredMark]
    merges: list[Merge]  # of users only; a merge of an id into itself ends the one before


def _export(side: Side, state: "State") -> Entities:
    registry = state.registry(side)
    (registered,) = registry.registered.nonzero()
    merges, stand_ins = state.merges.exported() if side == "user" else ([], {})
    marks = {mark: registry.marks.times[mark] for mark in registry.marks.times} | {
        registry.marks.mark_of(user_id): until
        for user_id, until in stand_ins.items()
        if registry.marks.erased_until(user_id) < until
    }
    return Entities(
        (registration for idx in registered.tolist() for registration in registry.registrations(idx)),
        [RestoredMark(mark, time) for mark, time in marks.items()],
        merges,
    )


def _min_format_of(change: EntityChange) -> int:
    """Workers of stored format 1 know only these three types, and stop at a journal entry with any other."""
    return 1 if type(change) in (Registration, Erasure, RestoredMark) else 2


def _event_type(side: Side, message_type: type[UserEvent | ItemEvent], description: str) -> EventType[Entities]:
    def read(value: bytes, packed: bool, received: float, now: float, rules: Rules) -> EntityChange:
        return rules.admit(side, read_change(side, value, packed, received, now))

    def read_tombstone(key: bytes | None, received: float, now: float, rules: Rules) -> Erasure:
        return Erasure(id_in_key(key, f"{side}_id", partial(rules.is_known, side)), event_time(None, received, now))

    return EventType(
        topic=f"{side}s",
        description=description,
        keyed_by=side,
        is_activity=False,
        message_type=message_type,
        read=read,
        read_tombstone=read_tombstone,
        collect=partial(EntityBatch, side),
        batch_type=EntityBatch,
        kept=lambda state: {},
        export=partial(_export, side),
        min_format_of=_min_format_of,
    )


USERS = _event_type("user", UserEvent, "Registrations, merges and erasures. A tombstone erases too.")
ITEMS = _event_type("item", ItemEvent, "The catalogue. A tombstone erases an item.")
