"""Runs kernels once, on a toy engine, so that no event or request waits for the compiler.

They come in parts that do not depend on each other. So a worker can load only some, and two processes can compile them.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hybridcf.changes import EntityBatch, InteractionBatch, RatingBatch, SharedWeights
from hybridcf.changes.memory import Sleep, Wake
from hybridcf.engine import Engine
from hybridcf.messages.embeddings import pack_embedding
from hybridcf.messages.event_names import EventNames
from hybridcf.messages.events import Erasure, Merge, Registration
from hybridcf.messages.requests import check_request
from hybridcf.models.preference.pool import MAX_POOL
from hybridcf.models.threshold.model import K_NEAREST
from hybridcf.persistence.records import TABLES, Records
from hybridcf.similarity.rows import ALL
from hybridcf.vectors.lessons import Lessons
from hybridcf.vectors.training import Budget, renewed
from hybridcf.vectors.vector_set import UNTRAINED

_N_USERS = 30
_N_ITEMS = 400
_N_RATINGS = 700
_NOW = 1e9


def _lists() -> None:
    # One item is the shortest way to the largest kernel. Another process may meanwhile compile those for events.
    bare = Engine()
    bare.apply(EntityBatch("item", [Registration("1", _NOW, {})]))
    _ask(bare, user_id="unknown")
    engine = _full_engine()
    engine.apply(SharedWeights("adaptive", 1, {"rank.unit0.output": 1.0}))  # Untuned weights have no network.
    _ask_for_lists(engine, "adaptive")


def _rules() -> None:
    engine = _full_engine()
    _ask(engine, kind="trending", boost=[{"filter": {}, "by": 2}], pin={"1": 1}, at_most={"genre": 1}, explore=0.5)
    _ask(engine, kind="trending", user_id=1, diversity=0.5)


def _neighbours() -> None:
    engine = _full_engine()
    _ask(engine, kind="similar_items", item_id=1)
    _ask(engine, kind="similar_users", user_id=1, diversity=0.5)
    _ask(engine, kind="together", item_ids=[1])
    _ask(engine, kind="audience", item_id=1)


def _predictions() -> None:
    _full_engine().predict_rating("1", "2", _NOW, "adaptive")


def _records() -> None:
    engine = _full_engine()
    engine.status()
    engine.profile(1)
    _ask(engine, kind="item", item_id=1)
    records, tables = Records(engine), {table: dict[bytes, bytes]() for table in TABLES}
    for table, field in records.take_changed():
        if (value := records.dump(table, field)) is not None:
            tables[table][field] = value
    Records(Engine()).load(tables)
    engine.apply(Sleep(["1", "2"]))
    engine.build_rows(engine.row_keys(ALL)[-1:], 1.0)
    engine.apply(Wake([record for record in engine.state.unstored.sleeper_records().values() if record]))
    engine.state.interactions.oldest_times(engine.state.kinds.table.is_verdict)


def _threshold() -> None:
    engine = _full_engine()
    _ask_for_lists(engine, "threshold")
    engine.apply(SharedWeights("threshold", 1, {K_NEAREST: 5}))
    _ask(engine, user_id=1, n=1, explain=True, model="threshold")


def _preference() -> None:
    engine = _full_engine()
    _ask_for_lists(engine, "preference")
    engine.apply(RatingBatch.of((f"crowd{k}", "1", 4, 1000 + k) for k in range(MAX_POOL + 1)))
    engine.predict_rating("1", "2", _NOW, "preference")


def _tuning() -> None:
    engine = _full_engine()
    lessons = Lessons.of(engine.state, engine.state.timeline)
    renewed(UNTRAINED, lessons, True, Budget(examples=100, seconds=math.inf), np.random.default_rng(0))
    engine.tune()


# What any worker needs before it takes events and requests. The first takes about as long to compile as the others.
SERVING = {
    "lists": _lists,
    "rules": _rules,
    "neighbours": _neighbours,
    "predictions": _predictions,
    "records": _records,
}
PUBLISHED_MODELS = {"threshold": _threshold, "preference": _preference}
LATER = PUBLISHED_MODELS | {"tuning": _tuning}
PARTS: dict[str, Callable[[], None]] = SERVING | LATER


@functools.cache
def warm_up(part: str) -> None:
    PARTS[part]()


def _ask(engine: Engine, **fields: Any) -> None:
    engine.answer(check_request(fields), _NOW)


def _ask_for_lists(engine: Engine, model: str) -> None:
    _ask(engine, user_id=1, explain=True, diversity=0.5, model=model)
    _ask(engine, history=[{"item_id": 1, "rating": 5}], attributes={"age": 30}, model=model)
    _ask(engine, user_id="unknown", model=model)
    _ask(engine, kind="audience", item_id=1, model=model)
    engine.predict_rating("1", "2", _NOW, model)


def _full_engine() -> Engine:
    """The toy engine, with interactions, a merge and similarity rows too."""
    engine = _toy_engine()
    engine.apply(_toy_interactions())
    engine.apply(EntityBatch("user", [Merge("1", _NOW, "visitor")]))
    engine.apply(EntityBatch("item", [Erasure("39", _NOW)]))
    engine.apply(engine.build_rows(engine.due_rows(0.0, 2, ALL), 1.0))
    engine.refresh()
    return engine


def _toy_engine() -> Engine:
    """An engine with registrations, ratings, a withdrawal and an erasure."""
    engine = Engine()
    for k in range(8):
        user = Registration(str(k), _NOW, {"age": 20 + k, "gender": "FM"[k % 2]})
        attributes = {"genre": ["a", "bc"[k % 2]], "year": 2000 + k}
        item = Registration.of(str(k), _NOW, pack_embedding([1, k]), attributes=attributes, title=f"film no{k % 3}")
        engine.apply(EntityBatch("user", [user]))
        engine.apply(EntityBatch("item", [item]))
    rng = np.random.default_rng(0)
    users = rng.integers(_N_USERS, size=_N_RATINGS)
    items = rng.integers(40, size=_N_RATINGS) + 40 * (users % 2)
    values = rng.integers(3, 6, _N_RATINGS).tolist()
    engine.apply(RatingBatch.of(zip(map(str, users), map(str, items), values, range(_N_RATINGS), strict=True)))
    engine.apply(RatingBatch.of((str(100 + k % 20), str(k), 4, 0) for k in range(_N_ITEMS)))
    for rating in (1, math.nan):
        engine.apply(RatingBatch.of([("0", "0", rating, _NOW)]))
    engine.apply(EntityBatch("user", [Erasure(str(_N_USERS - 1), _NOW)]))
    return engine


def _toy_interactions() -> InteractionBatch:
    names = EventNames()
    events = [names.find(name) for name in ("impression", "view", "cart", "purchase")]
    return InteractionBatch.of((str(k % 5), str(k % 7), events[k % len(events)], k, math.nan, 0, 0) for k in range(40))
