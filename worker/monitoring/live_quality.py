"""Live quality: a sample of incoming ratings and interactions is scored before the engine learns them."""

import logging
import math
import random
import time
from collections import deque

import msgspec

from hybridcf.changes import EventBatch, InteractionBatch, RatingBatch
from hybridcf.engine import Engine
from hybridcf.messages.event_names import BUILT_IN
from hybridcf.messages.requests import Request
from hybridcf.messages.values import liked_from

log = logging.getLogger(__name__)

N_SAMPLES_KEPT = 2000
# With fewer, a share says more about chance than about the lists.
N_SAMPLES_NEEDED = 50
SAMPLES_PER_S = 20
MOST_SHARE_OF_TIME = 0.02  # On large data a sample takes longer, and so there are fewer.
LIST_LENGTH = 10


class Quality(msgspec.Struct):
    """Over the latest samples. An error is None until there is a sample, and a rate until there are enough."""

    n_rated: int
    mae: float | None
    rmse: float | None
    n_wanted: int  # liked ratings and events of interest, on items that were new to the user
    hit_rate: float | None
    trending_hit_rate: float | None


class LiveQuality:
    def __init__(self, scale: tuple[float, float]) -> None:
        self._liked_from = liked_from(scale)
        self._errors: deque[float] = deque(maxlen=N_SAMPLES_KEPT)
        self._hits: deque[bool] = deque(maxlen=N_SAMPLES_KEPT)
        self._trending_hits: deque[bool] = deque(maxlen=N_SAMPLES_KEPT)
        self._sampled_at = -math.inf
        self._worked_s = 0.0
        self._dice = random.Random(0)

    def observe(self, engine: Engine, batch: EventBatch) -> None:
        """Score one event of a batch that the engine has not applied yet, unless the last sample is too recent."""
        if time.monotonic() - self._sampled_at < max(1 / SAMPLES_PER_S, self._worked_s / MOST_SHARE_OF_TIME):
            return
        started = time.thread_time()
        try:
            if isinstance(batch, RatingBatch):
                self._sample_rating(engine, batch, self._dice.randrange(batch.n_events))
            elif isinstance(batch, InteractionBatch):
                self._sample_interaction(engine, batch, self._dice.randrange(batch.n_events))
        except Exception:
            log.exception("Could not score a sampled event.")  # Measuring must never stop the journal.
        self._worked_s = time.thread_time() - started

    def _sample_rating(self, engine: Engine, batch: RatingBatch, k: int) -> None:
        user_id, item_id = batch.user_ids[k], batch.item_ids[k]
        rating, moment = memoryview(batch.values).cast("f")[k], memoryview(batch.times).cast("d")[k]
        # A replayed or changed rating is no test, because the engine has seen it.
        if math.isnan(rating) or engine.has_rated(user_id, item_id):
            return
        self._sampled_at = time.monotonic()
        predicted = engine.answer(Request(kind="predict", user_id=user_id, item_ids=[item_id]), moment).items or []
        self._errors.append(predicted[0].rating - rating)
        if rating >= self._liked_from:
            self._score_lists(engine, user_id, item_id, moment)

    def _sample_interaction(self, engine: Engine, batch: InteractionBatch, k: int) -> None:
        if BUILT_IN[batch.names[batch.events[k]].like].meaning == "interest":
            self._score_lists(engine, batch.user_ids[k], batch.item_ids[k], memoryview(batch.times).cast("d")[k])

    def _score_lists(self, engine: Engine, user_id: str, wanted_id: str, moment: float) -> None:
        # These lists never hold an item that the user has seen, so a repeat would count as a miss.
        if engine.has_seen(user_id, wanted_id):
            return
        self._sampled_at = time.monotonic()
        for hits, request in (
            (self._hits, Request(user_id=user_id, n=LIST_LENGTH)),
            (self._trending_hits, Request(kind="trending", user_id=user_id, n=LIST_LENGTH)),
        ):
            hits.append(any(entry.item_id == wanted_id for entry in engine.answer(request, moment).items or ()))

    def figures(self) -> Quality:
        squared = _mean([error * error for error in self._errors])
        has_enough = len(self._hits) >= N_SAMPLES_NEEDED
        return Quality(
            n_rated=len(self._errors),
            mae=_mean([abs(error) for error in self._errors]),
            rmse=squared and math.sqrt(squared),
            n_wanted=len(self._hits),
            hit_rate=_mean(list(self._hits)) if has_enough else None,
            trending_hit_rate=_mean(list(self._trending_hits)) if has_enough else None,
        )


def _mean(values: list[float]) -> float | None:
    return sum(values) / len(values) if values else None
