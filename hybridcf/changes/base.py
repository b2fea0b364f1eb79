"""What an event type consists of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Self, TypeVar

import msgspec

from hybridcf.messages.events import Rules, Side

if TYPE_CHECKING:
    from numpy import int32
    from numpy.typing import NDArray

    from hybridcf.state.kept.base import Kept
    from hybridcf.state.state import State

Contents = TypeVar("Contents")


class Change(msgspec.Struct, array_like=True, gc=False):
    """A checked change to an engine. Each kind has a tag of its own, by which the journal knows it."""

    def steps(self) -> Sequence[Self]:
        """Split the change into parts that are each quick to apply, so that requests are answered between them."""
        return [self]


class Effect(NamedTuple):
    """The users and items whose similarity rows a batch has outdated."""

    active: "tuple[NDArray[int32], NDArray[int32]] | None" = None  # the user and the item of each event
    erased: "tuple[Side, NDArray[int32]] | None" = None
    moved_events: bool = False  # from one user to another, which may have outdated any row


class EventBatch(Change):
    """Events of one type, in their order of arrival."""

    @property
    def n_events(self) -> int:
        raise NotImplementedError

    def users_named(self) -> Sequence[str]:
        """The ids of the users who must be awake when the batch is applied."""
        raise NotImplementedError

    def apply_to(self, state: "State") -> Effect:
        """Change the state. Only `Engine.apply` calls this."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class EventType(Generic[Contents]):
    """One row of the table: how a kind of event gets from its topic into the state and its records, and out again."""

    topic: str  # without the namespace
    description: str
    keyed_by: Side
    # Activity has many events to a key. Its topic has several partitions, and must not be compacted.
    is_activity: bool
    message_type: type[msgspec.Struct]
    # Checks a record, given its value, whether that is MessagePack, its time, the clock and the rules.
    read: Callable[[bytes, bool, float, float, Rules], Any]
    # Checks a record that has no value, given its key, its time, the clock and the rules.
    read_tombstone: Callable[[bytes | None, float, float, Rules], Any]
    # Joins what the two readers return into a change of `batch_type`.
    collect: Callable[[list[Any]], EventBatch]
    # Does the work of `read` and `collect` for many JSON values at once, which is faster. It raises if any is bad.
    read_many: Callable[[list[bytes], list[float], float, Rules], EventBatch] | None = None
    batch_type: type[EventBatch]
    # Gives the parts that store and erase these events, each by its field in a user's record. Registrations have none,
    # because they are the records themselves.
    kept: "Callable[[State], dict[str, Kept[Any]]]"
    # Gives what the state holds of these events, by id, in a form that restores it.
    export: "Callable[[State], Contents]"
    # The topic is not read until the namespace has this stored format, because older workers cannot apply its batches.
    min_format: int = 1
    # Gives the stored format that one checked event needs, on a topic where only some need a later one.
    min_format_of: Callable[[Any], int] | None = None

    @property
    def message_name(self) -> str:
        return self.topic.removesuffix("s")
