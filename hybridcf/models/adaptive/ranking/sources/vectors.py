"""Candidates and signals from the learnt item vectors."""

import numpy as np

from hybridcf.kernels.compile import Indices, kernel
from hybridcf.kernels.intrinsics import prefetch_ahead
from hybridcf.models.adaptive.ranking.query import History, Query, Sheet, World
from hybridcf.models.adaptive.ranking.signals import COLUMN, ROW
from hybridcf.models.adaptive.ranking.tally import Tally
from hybridcf.models.asker import Steps
from hybridcf.state.event_kinds import RATING
from hybridcf.vectors.factors import OF_CHOICE, OF_LIKING, RANK, products
from hybridcf.vectors.network import DEPTH, LATER, NEXT, WIDTH, dot, write_queries
from hybridcf.vectors.search import likeliest

_N_CANDIDATES = 60
_MERIT = 0.02
_LIKES_DEPTH = 1000  # This many of the asker's latest events are read for their likes.
_CHANCE = np.float32(0.2)  # This share of choices is taken to owe nothing to the factors.


@kernel
def collect(query: Query, tally: Tally) -> None:
    """Work out the asker's queries, and give a head start to the items that they make likeliest."""
    vectors = query.world.vectors
    if len(vectors.items) == 0:
        return
    history = rows_in(query.history, query.steps, query.world)
    write_queries(vectors.table, vectors.layers, history[:DEPTH], tally.queries)
    if len(history) and len(query.allowed):
        for item in likeliest(vectors, tally.queries, query.allowed, _N_CANDIDATES):
            tally.has_evidence[item] = 1
            tally.sums[item, COLUMN.head_start] += _MERIT


@kernel
def rows_in(history: History, steps: Steps, world: World) -> Indices:
    """The vectors' rows of the latest items that the asker was not against, the latest first."""
    row_of_item, is_against, middle = world.vectors.row_of_item, world.kinds.is_against, (world.low + world.high) / 2
    rows, count = np.empty(len(history.items), np.int32), 0
    for back in range(len(history.items)):
        item, place = history.items[-1 - back], history.places[-1 - back]
        kind = steps.kinds[place]
        is_for = steps.values[place] > middle if kind == RATING else not is_against[kind]
        if is_for and item < len(row_of_item) and row_of_item[item] >= 0:
            rows[count] = row_of_item[item]
            count += 1
    return rows[:count]


@kernel
def _liked_rows(steps: Steps, world: World) -> Indices:
    """The vectors' rows of the distinct items that the asker has liked. Each is judged as `history_of` does it."""
    row_of_item, is_against, is_verdict = world.vectors.row_of_item, world.kinds.is_against, world.kinds.is_verdict
    items, kinds, values = steps.items[-_LIKES_DEPTH:], steps.kinds[-_LIKES_DEPTH:], steps.values[-_LIKES_DEPTH:]
    is_liked = np.zeros(len(world.vectors.items), np.bool_)
    rows, count = np.full(len(items), -1, np.int32), 0
    for place, item in enumerate(items):
        if item < len(row_of_item) and row_of_item[item] >= 0:
            rows[place] = row_of_item[item]
            is_liked[rows[place]] = not is_against[kinds[place]]
    for place, kind in enumerate(kinds):
        if rows[place] >= 0 and is_verdict[kind]:
            is_liked[rows[place]] = kind == RATING and values[place] >= world.liked_from
    for row in rows:
        if row >= 0:
            rows[count] = row
            count += is_liked[row]
            is_liked[row] = False
    return rows[:count]


@kernel
def measure(query: Query, sheet: Sheet) -> None:
    """Write the logarithm of each item's lift: as the next item, as a later one, and by choices. And its appeal."""
    items, table, tally = sheet
    world = query.world
    row_of_item, vectors, queries = world.vectors.row_of_item, world.vectors.table, tally.queries
    if len(vectors) == 0:
        return
    rows = np.empty(len(items), np.int32)
    for k, item in enumerate(items):
        rows[k] = row_of_item[item] if item < len(row_of_item) else -1
    for k in range(len(rows)):
        row = rows[k]
        prefetch_ahead(vectors, WIDTH, rows, k)
        prefetch_ahead(world.vectors.factors, RANK, rows, k)
        if row >= 0:
            table[ROW.learnt_next, k] = dot(queries, NEXT, vectors, row)
            table[ROW.learnt_later, k] = dot(queries, LATER, vectors, row)
    excess_lifts = products(world.vectors.factors, OF_CHOICE, rows_in(query.history, query.steps, world), rows)
    appeals = products(world.vectors.factors, OF_LIKING, _liked_rows(query.steps, world), rows)
    for k in range(len(items)):
        lift = max(np.float32(1) + excess_lifts[k], np.float32(0))
        table[ROW.latent, k] = np.log(_CHANCE + (np.float32(1) - _CHANCE) * lift)
        table[ROW.appeal, k] = max(appeals[k], np.float32(0))
