"""Views, carts, purchases and all other interactions."""

import hashlib
import math
import re
from array import array
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Self

import msgspec

from hybridcf.changes.base import Effect, EventBatch, EventType
from hybridcf.changes.by_column import event_times, id_texts
from hybridcf.errors import InvalidEventError
from hybridcf.messages.encoding import Decoder
from hybridcf.messages.event_names import EventName
from hybridcf.messages.events import InteractionEvent, Rules
from hybridcf.messages.values import event_time, id_text
from hybridcf.placements.tracking import token_of

if TYPE_CHECKING:
    from numpy import float64, object_
    from numpy.typing import NDArray

    from hybridcf.state.kept.base import Kept
    from hybridcf.state.state import State

NO_EVENT_ID = 0
_HASHED_ID = re.compile("#[0-9a-f]{16}")

# The user's id, the item's id, the event, the time, the value or NaN, the event id's hash and the tracking's token.
Interaction = tuple[str, str, EventName, float, float, int, int]


def hash_event_id(event_id: object) -> int:
    """Event ids are kept as 64 bits. The text that `event_id_text` gives stands for the same hash."""
    if event_id is None:
        return NO_EVENT_ID
    if (text := id_text(event_id, "event_id"))[0] == "#" and _HASHED_ID.fullmatch(text):
        return int(text[1:], 16)
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def event_id_text(hashed: int) -> str | None:
    return None if hashed == NO_EVENT_ID else f"#{hashed:016x}"


class InteractionBatch(EventBatch, tag=5):
    user_ids: list[str]
    item_ids: list[str]
    names: list[EventName]
    events: bytes  # each interaction's place in `names`
    times: bytearray  # float64, Unix seconds
    values: bytearray  # float64, with NaN for none; empty if none has one
    event_ids: bytearray  # uint64; empty if none has one
    tokens: bytearray = msgspec.field(default_factory=bytearray)  # uint64, of each `tracking`; empty if none has one

    @classmethod
    def of(cls, interactions: Iterable[Interaction]) -> Self:
        """Join one or more."""
        user_ids, item_ids, events, times, values, event_ids, tokens = zip(*interactions, strict=True)
        return cls(
            list(user_ids),
            list(item_ids),
            *cls.coded(events),
            bytearray(array("d", times)),
            bytearray(() if all(map(math.isnan, values)) else array("d", values)),
            bytearray(array("Q", event_ids) if any(event_ids) else ()),
            bytearray(array("Q", tokens) if any(tokens) else ()),
        )

    @staticmethod
    def coded(events: Sequence[EventName]) -> tuple[list[EventName], bytes]:
        """The fields `names` and `events`."""
        places = {name: place for place, name in enumerate(dict.fromkeys(events))}
        return list(places), bytes(map(places.__getitem__, events))

    @property
    def n_events(self) -> int:
        return len(self.user_ids)

    def users_named(self) -> list[str]:
        return self.user_ids

    def apply_to(self, state: "State") -> Effect:
        import numpy as np

        from hybridcf.state.interactions import INTERACTION

        new = np.empty(self.n_events, INTERACTION)
        new["kind"] = np.array([state.kinds.add(name) for name in self.names])[np.frombuffer(self.events, np.uint8)]
        new["time"] = np.frombuffer(self.times, np.float64)
        new["value"] = np.frombuffer(self.values, np.float64) if self.values else np.nan
        new["event_id"] = np.frombuffer(self.event_ids, np.uint64) if self.event_ids else NO_EVENT_ID
        tokens = np.frombuffer(self.tokens, np.uint64).astype(np.float64) if self.tokens else None
        changed = state.track(self.user_ids, self.item_ids, new, tokens)
        return Effect(active=(changed.users, changed.items))


def _kept(state: "State") -> "dict[str, Kept[Any]]":
    from hybridcf.state.kept.logs import KeptLog

    return {name: KeptLog(state, name) for name in ("interactions", "impressions", "tracked")}


class InteractionColumns(NamedTuple):
    """Each under the id that it came with. One user's stand in the order that restores ties in time."""

    user_ids: "NDArray[object_]"
    item_ids: "NDArray[object_]"
    events: "NDArray[object_]"  # names
    times: "NDArray[float64]"
    values: "NDArray[float64]"  # NaN for none
    event_ids: "NDArray[object_]"  # None for none
    declared: dict[str, str]  # for each name that is not built in, the built-in one that it is like


def _export(state: "State") -> InteractionColumns:
    import numpy as np

    everyone = np.arange(len(state.users), dtype=np.int32)
    users, held = state.interactions.rows(everyone)
    shown_to, shown = state.impressions.rows(everyone)
    users, held = np.append(users, shown_to), np.concatenate([held, shown])
    return InteractionColumns(
        np.array(state.users.ids, object)[users],
        np.array(state.items.ids, object)[held["item"]],
        np.array([event.name for event in state.kinds.names], object)[held["kind"]],
        held["time"],
        held["value"],
        np.array(list(map(event_id_text, held["event_id"].tolist())), object),
        dict(state.kinds.declared),
    )


_DECODER = Decoder(InteractionEvent)


def _read(value: bytes, packed: bool, received: float, now: float, rules: Rules) -> Interaction:
    event = _DECODER.decode(value, packed)
    return (
        id_text(event.user_id, "user_id"),
        id_text(event.item_id, "item_id"),
        rules.event_names.find(event.event),
        event_time(event.timestamp, received, now),
        math.nan if event.value is None else event.value,
        hash_event_id(event.event_id),
        token_of(event.tracking),
    )


def _read_many(values: list[bytes], received: list[float], now: float, rules: Rules) -> InteractionBatch:
    events = _DECODER.decode_many(values)
    spellings = [event.event for event in events]
    found = {spelling: rules.event_names.find(spelling) for spelling in dict.fromkeys(spellings)}
    names, places = InteractionBatch.coded(list(found.values()))
    place_of = dict(zip(found, places, strict=True))
    numbers = [event.value for event in events]
    event_ids = [event.event_id for event in events]
    trackings = [event.tracking for event in events]
    return InteractionBatch(
        id_texts([event.user_id for event in events], "user_id"),
        id_texts([event.item_id for event in events], "item_id"),
        names,
        bytes(map(place_of.__getitem__, spellings)),
        bytearray(event_times([event.timestamp for event in events], received, now)),
        bytearray(array("d", [math.nan if each is None else each for each in numbers]) if _has_any(numbers) else ()),
        bytearray(array("Q", map(hash_event_id, event_ids)) if _has_any(event_ids) else ()),
        bytearray(array("Q", map(token_of, trackings)) if _has_any(trackings) else ()),
    )


def _has_any(column: list[Any]) -> bool:
    return column.count(None) < len(column)


def _refuse_tombstone(*_: object) -> NoReturn:
    raise InvalidEventError("a tombstone means nothing on this topic; erase a user on the topic of users", "tombstone")


INTERACTIONS = EventType(
    topic="interactions",
    description="Views, carts, purchases and other interactions. Repeats count.",
    keyed_by="user",
    is_activity=True,
    message_type=InteractionEvent,
    read=_read,
    read_tombstone=_refuse_tombstone,
    collect=InteractionBatch.of,
    read_many=_read_many,
    batch_type=InteractionBatch,
    kept=_kept,
    export=_export,
    min_format=2,
)
