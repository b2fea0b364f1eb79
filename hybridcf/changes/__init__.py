"""Everything that changes an engine, and the table of event types.

A change is what `Engine.apply` takes and what the journal holds, so its tag and its fields are part of the stored
format. Importing this package loads neither NumPy nor numba.
"""

import functools
import operator
from typing import TYPE_CHECKING, Any

from hybridcf.changes.activity import ACTIVITY_TYPES
from hybridcf.changes.base import Change, EventBatch, EventType
from hybridcf.changes.derived import BuiltRows, LearntVectors, PersonalWeights, SharedWeights
from hybridcf.changes.entities import ITEMS, USERS, EntityBatch
from hybridcf.changes.interactions import InteractionBatch
from hybridcf.changes.memory import Forget, Purged, Sleep, Wake
from hybridcf.changes.placements import Placements, ShownLists
from hybridcf.changes.ratings import RatingBatch

__all__ = [
    "EVENT_TYPES",
    "AnyChange",
    "BuiltRows",
    "Change",
    "EntityBatch",
    "EventBatch",
    "EventType",
    "Forget",
    "InteractionBatch",
    "LearntVectors",
    "PersonalWeights",
    "Placements",
    "Purged",
    "RatingBatch",
    "SharedWeights",
    "ShownLists",
    "Sleep",
    "Wake",
]

# The topics, their schemas, ingest and the journal's decoder all follow from this table.
EVENT_TYPES: tuple[EventType[Any], ...] = (*ACTIVITY_TYPES, USERS, ITEMS)

if TYPE_CHECKING:
    AnyChange = Change
else:  # A decoder needs the union, to tell the changes apart by their tags.
    _BATCH_TYPES = [event_type.batch_type for event_type in EVENT_TYPES]
    AnyChange = functools.reduce(
        operator.or_,
        _BATCH_TYPES,
        BuiltRows
        | SharedWeights
        | PersonalWeights
        | LearntVectors
        | Placements
        | ShownLists
        | Sleep
        | Wake
        | Forget
        | Purged,
    )
