"""Signals from an item's popularity, age and quality, and from how those compare with the subject's habits."""

import numpy as np

from hybridcf.kernels.compile import Floats, Indices, kernel
from hybridcf.models.adaptive.ranking.query import Query, Sheet, World
from hybridcf.models.adaptive.ranking.signals import ROW
from hybridcf.models.adaptive.ranking.sources.trends import events_since
from hybridcf.state.lists import Lists
from hybridcf.state.trend import LONG

HABIT_DEPTH, HABIT_DECAY = 10, 0.8
AGE_UNIT = 256  # events
VINTAGE_UNIT = 3600  # seconds


@kernel
def measure(query: Query, sheet: Sheet) -> None:
    """Write `popularity`, `age`, `quality` and `vintage_gap`."""
    items, table, _ = sheet
    world = query.world
    length, total, ages = world.item_counts, world.item_totals, _ages(world, items)
    for k in range(len(items)):
        item = np.uint32(items[k])
        table[ROW.popularity, k] = length[item]
        table[ROW.age, k] = ages[k]
        table[ROW.quality, k] = _quality(total[item], length[item], world.mean, world.high - world.low)
    _write_vintage_gaps(world.by_item, query.history.items, items, table[ROW.vintage_gap])


@kernel
def _write_vintage_gaps(by_item: Lists, own: Indices, items: Indices, gaps: Floats) -> None:
    """How far each item's first event is from that of the last own item, where both have one."""
    start, length, times = by_item.start, by_item.length, by_item.time
    for last in own[-1:]:
        for k in range(len(items) if length[last] else 0):
            item = np.uint32(items[k])
            if length[item]:
                gaps[k] = abs(times[start[item]] - times[start[last]]) / VINTAGE_UNIT


@kernel
def derive(query: Query, sheet: Sheet) -> None:
    """Write `popularity_squared` and, for a subject with a history, `age_habit` and the gaps to their usual items."""
    items, table, _ = sheet
    world, own = query.world, query.history.items[-HABIT_DEPTH:]
    for k in range(len(items)):
        table[ROW.popularity_squared, k] = table[ROW.popularity, k] ** 2 / 10
    if not len(own):
        return
    length, total, ages = world.item_counts, world.item_totals, _ages(world, own)
    usual_age = usual_popularity = usual_quality = weights = 0.0
    for back in range(len(own)):
        item, weight = own[-1 - back], HABIT_DECAY**back
        usual_age += weight * np.log1p(ages[-1 - back])
        usual_quality += weight * _quality(total[item], length[item], world.mean, world.high - world.low)
        usual_popularity += weight * np.log1p(length[item])
        weights += weight
    for k in range(len(items)):
        table[ROW.age_habit, k] = table[ROW.age, k] * (usual_age / weights / 4)
        table[ROW.popularity_gap, k] = abs(table[ROW.popularity, k] - usual_popularity / weights)
        table[ROW.quality_gap, k] = abs(table[ROW.quality, k] - usual_quality / weights)


@kernel
def _quality(total: float, count: int, mean: float, span: float) -> float:
    """An item's damped bias, in quarters of the scale."""
    return 4 * (total - mean * count) / ((count + 5) * span)


@kernel
def _ages(world: World, items: Indices) -> Floats:
    """The events since each item's first, or 0 if it has none. Ages stop at the trend's longest window."""
    start, length, counts = world.by_item.start, world.item_counts, world.trend.counts
    firsts = np.empty(len(items), np.int64)
    for k in range(len(items)):
        item = np.uint32(items[k])
        firsts[k] = start[item] if 0 < length[item] == counts[item, LONG] else -1
    ages = events_since(world.trend.times, world.by_item, firsts)
    for k in range(len(items)):
        ages[k] *= np.float32(length[np.uint32(items[k])] > 0) / AGE_UNIT
    return ages
