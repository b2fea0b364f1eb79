"""Ratings and their withdrawals."""

import math
from array import array
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Self

from hybridcf.changes.base import Effect, EventBatch, EventType
from hybridcf.changes.by_column import event_times, id_texts
from hybridcf.errors import InvalidEventError
from hybridcf.messages.encoding import Decoder
from hybridcf.messages.events import RatingEvent, Rules, read_rating
from hybridcf.messages.values import check_rating

if TYPE_CHECKING:
    from numpy import float32, float64, object_
    from numpy.typing import NDArray

    from hybridcf.state.kept.base import Kept
    from hybridcf.state.state import State


class RatingBatch(EventBatch, tag=0):
    user_ids: list[str]
    item_ids: list[str]
    values: bytearray  # float32; NaN withdraws
    times: bytearray  # float64, Unix seconds

    @classmethod
    def of(cls, ratings: Iterable[tuple[str, str, float, float]]) -> Self:
        """Join one or more of (user id, item id, rating, time)."""
        user_ids, item_ids, values, times = zip(*ratings, strict=True)
        return cls(list(user_ids), list(item_ids), bytearray(array("f", values)), bytearray(array("d", times)))

    @property
    def n_events(self) -> int:
        return len(self.user_ids)

    def users_named(self) -> list[str]:
        return self.user_ids

    def apply_to(self, state: "State") -> Effect:
        import numpy as np

        taken = state.rate(
            self.user_ids, self.item_ids, np.frombuffer(self.values, np.float32), np.frombuffer(self.times, np.float64)
        )
        return Effect(active=(taken.users, taken.items))


def _kept(state: "State") -> "dict[str, Kept[Any]]":
    from hybridcf.state.kept.ratings import KeptRatings, KeptWithdrawals

    return {"ratings": KeptRatings(state), "withdrawals": KeptWithdrawals(state)}


class RatingColumns(NamedTuple):
    user_ids: "NDArray[object_]"
    item_ids: "NDArray[object_]"
    values: "NDArray[float32]"  # NaN for a withdrawal
    times: "NDArray[float64]"


def _export(state: "State") -> RatingColumns:
    """Give the ratings, then the withdrawals. Each user's stand in the order that restores ties in time."""
    import numpy as np

    from hybridcf.state.event_index import IndexedEvents

    tables = state.ratings.by_user, state.ratings.withdrawn
    rated, withdrawn = (IndexedEvents(*table.entries_since(-np.inf)) for table in tables)
    withdrawn.values[:] = np.nan
    return RatingColumns(
        np.array(state.users.ids, object)[np.concatenate([rated.users, withdrawn.users])],
        np.array(state.items.ids, object)[np.concatenate([rated.items, withdrawn.items])],
        np.concatenate([rated.values, withdrawn.values]),
        np.concatenate([rated.times, withdrawn.times]),
    )


_DECODER = Decoder(RatingEvent)


def _read_many(values: list[bytes], received: list[float], now: float, rules: Rules) -> RatingBatch:
    events = _DECODER.decode_many(values)
    ratings = [event.rating for event in events]
    for rating in set(ratings):
        if rating is not None:
            check_rating(rating, rules.rating_range)
    return RatingBatch(
        id_texts([event.user_id for event in events], "user_id"),
        id_texts([event.item_id for event in events], "item_id"),
        bytearray(array("f", [math.nan if rating is None else rating for rating in ratings])),
        bytearray(event_times([event.timestamp for event in events], received, now)),
    )


def _refuse_tombstone(*_: object) -> NoReturn:
    reason = 'a tombstone means nothing on this topic; withdraw a rating with "rating": null'
    raise InvalidEventError(reason, "tombstone")


RATINGS = EventType(
    topic="ratings",
    description="Ratings, changed ratings and withdrawals.",
    keyed_by="user",
    is_activity=True,
    message_type=RatingEvent,
    read=read_rating,
    read_tombstone=_refuse_tombstone,
    collect=RatingBatch.of,
    read_many=_read_many,
    batch_type=RatingBatch,
    kept=_kept,
    export=_export,
)
