"""A round of training, which renews two sets of vectors.

    lagging    has seen nothing of the tuning window, so the ranking weights are fitted and judged with it
    served     has seen everything, and answers requests

Both give lifts on the same scale, so the weights carry over from one to the other.
"""

import time
from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Doubles, Floats, Indices, Longs
from hybridcf.messages.rounds import VectorPart
from hybridcf.state.vectors import Layers, Vectors
from hybridcf.tuning.window import TuningWindow
from hybridcf.vectors.examples import Timelines
from hybridcf.vectors.factors import factors_of_choice, factors_of_liking
from hybridcf.vectors.judging import loses
from hybridcf.vectors.learner import BATCH, Learner
from hybridcf.vectors.lessons import Lessons
from hybridcf.vectors.network import LAYER_SHAPES, WIDTH
from hybridcf.vectors.parts import in_parts
from hybridcf.vectors.store import VectorStore
from hybridcf.vectors.vector_set import MAX_ITEMS, UNTRAINED, VectorSet, clustered

MIN_EVENTS = 64_000  # With fewer, a round stays quick and goes without vectors.
MIN_NEW_EVENTS = 500
PASSES = 6
# The fewer the examples, the harder vectors are pulled towards zero, so that they are not learnt by heart.
_PRIOR_EXAMPLES, SHRINKAGE_RANGE = 120_000, (0.2, 1.5)
# With fewer events, the first served set starts from nothing, which is cheap and better than going over them twice.
_AFRESH_BELOW = 400_000
_MIN_EVENTS_AN_ITEM = 2
_LEAST_PASS = 150_000  # Older examples fill a pass up to this many, so that they are not forgotten.
_START_OF_VECTORS, _START_OF_LAYERS = 0.1, 0.02  # standard deviations
_SQUARES_KEPT = 0.5  # from one round to the next, so that an old item's vector can still move


class Budget(NamedTuple):
    """For one set. The count fixes the work, and the processor time only stops a slow machine."""

    examples: int
    seconds: float


# The two sets' seconds leave room, within five minutes and one minute, for reading, clustering and judging.
FIRST, LATER = Budget(2_500_000, 130.0), Budget(600_000, 20.0)


class Trained(NamedTuple):
    lagging: Vectors
    parts: list[VectorPart]  # of the sets that are to go live


def train(window: TuningWindow, store: VectorStore, rng: np.random.Generator) -> Trained:
    """Changes nothing. The same state and generator give the same result."""
    state, is_ordered = window.live, not window.is_random
    served, stored = store.live("served"), store.live("lagging")
    if state.timeline.size + state.timeline.n_asleep < MIN_EVENTS and not len(served):
        return Trained(UNTRAINED.vectors, [])
    budget, parts = LATER if len(served) else FIRST, []
    if window.is_random:
        # Any earlier set may have seen these cases.
        lagging = renewed(UNTRAINED, Lessons.of(state, window.before().timeline), is_ordered, budget, rng)
    else:
        start = float(window.cases.times.min())
        unspoilt = stored if stored.seen_before <= start else UNTRAINED
        lagging = renewed(unspoilt, Lessons.of(state, state.timeline, start), is_ordered, budget, rng)
        if lagging is not unspoilt:
            parts += in_parts("lagging", lagging, state.items)
    old = served if len(served) or state.timeline.size < _AFRESH_BELOW else lagging
    new = renewed(old, Lessons.of(state, state.timeline), is_ordered, budget, rng)
    if new is not served and len(new):
        parts += in_parts("served", new, state.items)
    return Trained(lagging.vectors, parts)


def renewed(old: VectorSet, lessons: Lessons, is_ordered: bool, budget: Budget, rng: np.random.Generator) -> VectorSet:
    """A set that has gone on from `old`, or `old` itself if too little is new or the result loses to it."""
    deadline = time.process_time() + budget.seconds
    n_new = max(lessons.n_events - old.n_events, int(np.count_nonzero(lessons.times >= old.seen_before)))
    counts = np.bincount(lessons.items[~lessons.is_reserved], minlength=len(lessons.n_asleep))
    known = old.vectors.items[old.vectors.items >= 0]
    counts[known] += lessons.n_asleep[known]  # What sleepers have taught stays.
    items = lessons.oldest_first[np.argsort(-counts[lessons.oldest_first], kind="stable")[:MAX_ITEMS]]
    items = items[counts[items] >= _MIN_EVENTS_AN_ITEM]
    rows = _row_of_item(items, len(counts))[lessons.items]
    taught = (rows >= 0) & ~lessons.is_reserved
    timelines = Timelines.of(lessons.users[taught], rows[taught], lessons.is_wanted[taught], is_ordered)
    if n_new < MIN_NEW_EVENTS or not len(timelines.examples):
        return old

    popularity = np.bincount(timelines.rows[timelines.examples], minlength=len(items)).astype(np.float32) + 1
    popularity /= popularity.sum()
    table, squares, layers = _start_from(old, items, rng)
    learner = Learner(table, squares, layers, popularity, rng)
    times = lessons.times[taught][timelines.examples]
    plan = _plan(times, min(1.0, n_new / min(lessons.n_events, len(lessons.times))), is_ordered, budget.examples, rng)
    shrinkage = float(np.clip(_PRIOR_EXAMPLES / len(times), *SHRINKAGE_RANGE))
    # A short run over part of the examples would, at the full rate, undo what all the others have taught.
    pace = np.sqrt(len(plan) / (PASSES * len(times))) if len(old) else 1.0
    for done in range(0, len(plan), BATCH):
        if time.process_time() > deadline:
            break
        learner.step(
            *timelines.batch(plan[done : done + BATCH], rng), pace * min(1.0, 2 * (1 - done / len(plan))), shrinkage
        )

    order, clusters = clustered(table, popularity, rng)
    items = items[order]
    row_of_item = _row_of_item(items, len(counts))
    factors = _factors(lessons, row_of_item, len(items), rng)
    vectors = Vectors(row_of_item, items, table[order], factors, np.log(popularity[order]), layers, clusters)
    if len(old) and loses(vectors, old.vectors, lessons, is_ordered, rng):
        return old
    seen_before = max(old.seen_before, float(np.nextafter(lessons.times.max(), np.inf)))
    return VectorSet(vectors, squares[order], old.version + 1, seen_before, lessons.n_events)


def _factors(lessons: Lessons, row_of_item: Indices, n_rows: int, rng: np.random.Generator) -> Floats:
    def with_rows(users: Indices, items: Indices) -> tuple[Indices, Indices]:
        rows = row_of_item[items]
        return users[rows >= 0], rows[rows >= 0]

    choices = with_rows(*lessons.choices)
    likes = with_rows(lessons.users[lessons.is_wanted], lessons.items[lessons.is_wanted])
    return np.hstack([factors_of_choice(*choices, n_rows, rng), factors_of_liking(*likes, n_rows, rng)])


def _start_from(old: VectorSet, items: Indices, rng: np.random.Generator) -> tuple[Floats, Floats, Layers]:
    """Copies of the items' vectors, of their squares and of the layers. What `old` lacks starts at random."""
    table = rng.normal(0, _START_OF_VECTORS, (len(items), WIDTH)).astype(np.float32)
    squares = np.zeros(len(items), np.float32)
    if not len(old):
        return (
            table,
            squares,
            Layers(*(rng.normal(0, _START_OF_LAYERS, shape).astype(np.float32) for shape in LAYER_SHAPES)),
        )
    rows = old.vectors.rows_of(items)
    is_known = rows >= 0
    table[is_known] = old.vectors.table[rows[is_known]]
    squares[is_known] = _SQUARES_KEPT * old.squares[rows[is_known]]
    return table, squares, Layers(*(layer.copy() for layer in old.vectors.layers))


def _plan(times: Doubles, new_share: float, is_ordered: bool, limit: int, rng: np.random.Generator) -> Longs:
    """The examples to learn from, in turn. Each pass has the new ones, and a draw of at least as many older ones."""
    n_new = min(max(1, round(new_share * len(times))), limit)
    size = min(len(times), max(2 * n_new, _LEAST_PASS))
    by_age = np.lexsort((rng.random(len(times)), times))
    passes = []
    for _ in range(min(PASSES, limit // size + 1)):
        order = by_age if is_ordered else rng.permutation(len(times))
        reviewed = rng.choice(order[:-n_new], size - n_new, replace=False)
        passes.append(rng.permutation(np.append(order[-n_new:], reviewed)))
    return np.concatenate(passes)[:limit]


def _row_of_item(items: Indices, n_items: int) -> Indices:
    row_of_item = np.full(n_items, -1, np.int32)
    row_of_item[items] = np.arange(len(items))
    return row_of_item
