"""What the stored records hold. A user's events are packed by the parts in `hybridcf.state.kept`."""

import functools
import math
from typing import Annotated, Any, cast

import msgspec
from msgspec import UNSET, Meta, UnsetType

from hybridcf.messages.event_names import BUILT_IN, EventName
from hybridcf.messages.events import ExtendedRegistration, Registration
from hybridcf.messages.rounds import Weights
from hybridcf.state.memory.sleepers import Census
from hybridcf.state.merges import Link

Count = Annotated[int, Meta(ge=0, le=2**62)]
IndexCount = Annotated[int, Meta(ge=0, lt=2**31)]


class EntityRecord(msgspec.Struct, omit_defaults=True):
    """A user or an item. The fields of type `Any` only keep their place in the stored order: see `user_record`."""

    id: Annotated[str, Meta(min_length=1)]
    changes: Count = 0
    registrations: list[Registration | ExtendedRegistration] = []
    ratings: Any = None
    withdrawals: Any = None
    weights: Weights | None = None
    described_at: float | None = None  # when the attributes were first sent, if they have been sent again since
    interactions: Any = None
    impressions: Any = None
    merges: list[Link] = []
    asleep: dict[str, float] = {}  # of an item: its part of each column of `Sleepers`

    def __post_init__(self) -> None:
        if self.registrations or self.weights or self.merges or self.asleep:
            numbers = [change.time for change in self.registrations] + [link.time for link in self.merges]
            numbers += self.asleep.values()
            numbers += [self.described_at or 0, *(self.weights or {}).values()]
            if not all(map(math.isfinite, numbers)):
                raise ValueError("a time or a weight is not a finite number")


@functools.cache
def user_record(*parts: tuple[str, Any]) -> type[EntityRecord]:
    """A record with a field for each part of a user's events, given its name and its packed type."""
    fields = [(name, packed_type | None, None) for name, packed_type in parts]
    return cast(type[EntityRecord], msgspec.defstruct("UserRecord", fields, bases=(EntityRecord,)))


class MetaRecord(msgspec.Struct):
    n_user_indices: IndexCount = 0
    n_item_indices: IndexCount = 0
    n_outdated: Count = 0
    former_user_attributes: bytes | UnsetType = UNSET  # see `FormerNames`
    former_item_attributes: bytes | UnsetType = UNSET
    # The declared events that have arrived, in the order of their codes. It is set once the timeline is separate.
    declared_events: list[EventName] | UnsetType = UNSET
    sleepers: Census | msgspec.UnsetType = msgspec.UNSET
    forgotten_before: float | msgspec.UnsetType = msgspec.UNSET

    def __post_init__(self) -> None:
        if any(event.like not in BUILT_IN for event in self.declared_events or ()):
            raise ValueError("a declared event is like no built-in one")
