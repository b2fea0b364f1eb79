"""From a query to the table of its signals, in one kernel, because each call from Python costs microseconds."""

from collections.abc import Callable
from functools import reduce
from importlib import import_module
from typing import Any, cast

import numba
import numpy as np

from hybridcf.kernels.compile import (
    Bools,
    Floats,
    Indices,
    kernel,
    vector_kernel,
    with_fixed_types,
)
from hybridcf.kernels.flags import take_flagged, with_others
from hybridcf.kernels.intrinsics import prefetch_ahead
from hybridcf.kernels.logarithm import signed_log1p
from hybridcf.kernels.references import by_reference
from hybridcf.kernels.top_k import roughly_best
from hybridcf.models.adaptive.ranking import sources
from hybridcf.models.adaptive.ranking.query import People, Query, Question, Sheet, World, history_of
from hybridcf.models.adaptive.ranking.signals import COLUMN, N_COLUMNS, N_SIGNALS, NONE, SHARE, SIGNALS, SOURCES
from hybridcf.models.adaptive.ranking.tally import Tally, clear, share_scale
from hybridcf.state.trend import WINDOWS

N_CANDIDATES = 250
N_OWN_CANDIDATES = 150  # There are up to this many more where the asker's own items compete.

# What an item's share of each trend window is worth when candidates are chosen.
_TREND_MERIT = np.array([0.05, 0.5, 1, 1], np.float32) / np.array(WINDOWS, np.float32)
_LEAST_MERIT = np.float32(1e-8)

_SHARES = tuple((row, getattr(COLUMN, signal.name)) for row, signal in enumerate(SIGNALS) if signal.transform is SHARE)
# The first row and the end of each run of rows that get a logarithm.
_LOGGED = tuple(map(tuple, np.flatnonzero(np.diff([0, *(s.transform is not NONE for s in SIGNALS), 0])).reshape(-1, 2)))

Step = Callable[[Query, Any], None]


def _of_every_source(step: str) -> Step:
    """One kernel that runs this step of each source that has it, in the registry's order."""

    def joined(first: Step, second: Step) -> Step:
        def both(query: Query, work: Any) -> None:
            first(query, work)
            second(query, work)

        return cast(Step, numba.njit(inline="always")(both))

    modules = [import_module(f"{sources.__name__}.{name}") for name in SOURCES]
    steps: list[Step] = [getattr(module, step) for module in modules if hasattr(module, step)]
    return reduce(joined, steps)


_collect, _measure, _derive = map(_of_every_source, ("collect", "measure", "derive"))


@with_fixed_types
@kernel
def gather(
    world: World, tally: Tally, question: Question, people: People, among: tuple[Bools, Floats, Indices]
) -> tuple[Indices, Floats]:
    """Candidates and their [signal, candidate] table.

    `among` is a mask under which the best candidates are sought, each item's factor in that search, and the items that
    are candidates in any case. Each may be empty.
    """
    allowed, factors, items = among
    _, steps, impressions, now, lists_seen, strengths = question
    world, tally = by_reference(world), by_reference(tally)
    history = history_of(world, question, tally.slot_of_item)
    query = by_reference(Query(world, history, people, steps, impressions, now, lists_seen, strengths, allowed))
    _collect(query, tally)
    touched = take_flagged(tally.has_evidence, world.n_items)
    count = N_CANDIDATES + (min(len(steps.items), N_OWN_CANDIDATES) if lists_seen else 0)
    if len(allowed):
        best = _candidates(tally, touched, world.trend.counts, allowed, factors, count)
        items = with_others(best, items, world.n_items)
    sheet = Sheet(items, np.zeros((N_SIGNALS, len(items)), np.float32), tally)
    slot_of_item = tally.slot_of_item
    for k, item in enumerate(items):
        slot_of_item[item] = k + 1
    _measure(query, sheet)
    _transform(sheet)
    _derive(query, sheet)
    for item in items:
        slot_of_item[item] = 0
    clear(tally, touched)
    return items, sheet.table


@vector_kernel
def _candidates(tally: Tally, touched: Indices, counts: Indices, allowed: Bools, factors: Floats, size: int) -> Indices:
    """About `size` of the `touched` items: the allowed ones with the most evidence and trend."""
    sums, worth = tally.sums, tally.merit
    worth[COLUMN.head_start] = 1
    merits = np.empty(len(touched), np.float32)
    eligible, count = np.empty(len(touched), np.int32), np.uint64(0)
    for place in range(len(touched)):
        item = np.uint32(touched[place])
        prefetch_ahead(counts, len(WINDOWS), touched, place)
        prefetch_ahead(sums, N_COLUMNS, touched, place)
        merit = _LEAST_MERIT
        for column in range(N_COLUMNS):
            merit += worth[column] * sums[item, column]
        for window in range(len(WINDOWS)):
            merit += _TREND_MERIT[window] * np.float32(counts[item, window])
        if len(factors):
            merit *= factors[item]
        merits[count], eligible[count] = max(merit, np.float32(0)), item
        count += np.uint64(allowed[item])
    chosen = roughly_best(merits[: np.int64(count)], size)
    for place in range(len(chosen)):
        chosen[place] = eligible[chosen[place]]
    return chosen


@kernel
def _transform(sheet: Sheet) -> None:
    """Copy the shares of evidence from the tally, and take the logarithms that the registry asks for."""
    items, table, tally = sheet
    sums = tally.sums
    for row, column in _SHARES:
        scale = share_scale(tally, column)
        for k in range(len(items) if scale else 0):
            table[row, k] = scale * sums[np.uint32(items[k]), column]
    for first, stop in _LOGGED:
        signed_log1p(table[first:stop].ravel())
