"""The table of the events that users have many of. Records and erasures cover all that it lists."""

from typing import TYPE_CHECKING, Any

from hybridcf.changes.base import EventType
from hybridcf.changes.interactions import INTERACTIONS
from hybridcf.changes.ratings import RATINGS

if TYPE_CHECKING:
    from hybridcf.state.kept.base import Kept
    from hybridcf.state.state import State

ACTIVITY_TYPES: tuple[EventType[Any], ...] = (RATINGS, INTERACTIONS)


def kept_in(state: "State") -> "dict[str, Kept[Any]]":
    """Every part of the users' events, by its field in a user's record."""
    return {name: part for event_type in ACTIVITY_TYPES for name, part in event_type.kept(state).items()}
