"""Plain versions of the ranking head's tricks, and inputs for its kernels. `benchmarks.tricks` times them."""

import functools
from collections import namedtuple
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numba
import numpy as np
from numba import literal_unroll

from hybridcf.models.adaptive.ranking.genes import strengths_in
from hybridcf.models.adaptive.ranking.head import RankingHead
from hybridcf.models.adaptive.ranking.query import People, Question, World
from hybridcf.models.adaptive.ranking.tally import Tally
from hybridcf.models.asker import asker_of
from hybridcf.similarity.rows import SimilarityRows
from hybridcf.state.state import State
from hybridcf.state.trend import WINDOWS

N_INPUTS = 100

_UNMARKED = {kind: namedtuple(kind.__name__, kind._fields) for kind in (World, Tally, Question, People)}

Arguments = Iterator[tuple[Any, ...]]


@numba.njit
def add_lane_by_lane(table: Any, row: int, column: int, terms: Any) -> None:
    for term in literal_unroll(terms):
        factor, lanes = term
        for lane in range(len(lanes)):
            table[row, np.uint32(column + lane)] += np.float32(factor) * lanes[lane]


@numba.njit
def take_one_by_one(flags: Any, size: int) -> Any:
    places = np.flatnonzero(flags[:size]).astype(np.int32)
    flags[:size] = 0
    return places


@numba.njit
def library_log1p(values: Any) -> None:
    for k in range(len(values)):
        values[k] = np.copysign(np.log1p(abs(values[k])), values[k])


@numba.njit
def by_value(record: Any) -> Any:
    return record


@numba.njit
def shared_one_by_one(first: Any, second: Any) -> int:
    length = 0
    while length < min(len(first), len(second)) and first[length] == second[length]:
        length += 1
    return length


@functools.cache
def _head_with_rows(state: State) -> RankingHead:
    rows = SimilarityRows(state)
    rows.refresh(*(np.arange(len(registry), dtype=np.int32) for registry in (state.users, state.items)), -1.0)
    return RankingHead(state, rows)


def lists(state: State, rng: np.random.Generator) -> Arguments:
    """What `gather` gets for a user's list, caught on its way there."""
    head, strengths = _head_with_rows(state), strengths_in({}, state.kinds)
    allowed, now = np.ones(len(state.items), np.bool_), state.timeline.trend.counts(len(state.items)).times[-1]
    for user in rng.choice(np.flatnonzero(state.n_ratings_of("user")), N_INPUTS).tolist():
        caught = []
        with mock.patch(f"{RankingHead.__module__}.gather", lambda *arguments, into=caught: into.append(arguments)):
            head.signals(asker_of(state, user, float(now)), allowed, strengths)
        yield from caught


def lists_with_counting(state: State, rng: np.random.Generator) -> Arguments:
    """The same, in named tuples that are not marked as `borrowed`."""
    for *records, among in lists(state, rng):
        yield *(_UNMARKED[type(record)](*record) for record in records), among


def trend_steps(state: State, rng: np.random.Generator) -> Arguments:
    """The trend's longest window, before and after one more event."""
    size = len(state.items)
    items = rng.integers(size, size=WINDOWS[-1] + N_INPUTS, dtype=np.int32)
    for first in range(N_INPUTS):
        before, now = (items[start : start + WINDOWS[-1]].copy() for start in (first, first + 1))
        counts = np.stack([np.bincount(before[-window:], minlength=size) for window in WINDOWS], 1, dtype=np.int32)
        yield before, now, counts, np.zeros(size, np.bool_), np.zeros(0, np.int32)
