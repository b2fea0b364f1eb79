import numpy as np
import pytest

from hybridcf.state.lists import ListTable, time_order
from hybridcf.state.lookups import firsts_at


def test_rows_stay_sorted_and_whole_while_they_move_and_gaps_are_closed():
    rng, table, expected = np.random.default_rng(0), ListTable(40), {}
    rank, next_other = rng.permutation(30_000), 0
    for _ in range(150):
        size = rng.integers(1, 200)
        rows = (40 * rng.random(size) ** 3).astype(np.int32)
        others = np.arange(next_other, next_other := next_other + size, dtype=np.int32)
        values, times = rng.integers(1, 6, size).astype(np.float32), rng.integers(0, 50, size).astype(np.float64)
        table.insert(rows, others, values, times, rank)
        expected |= dict(zip(others.tolist(), zip(rows, values, times, strict=True), strict=True))
        gone = rng.choice(list(expected), min(len(expected), 30), replace=False).astype(np.int32)
        gone_rows, _, gone_times = map(np.array, zip(*(expected.pop(other) for other in gone.tolist()), strict=True))
        table.remove(gone_rows, gone, gone_times)
    for row in range(40):
        own = sorted((time, rank[other], other, value) for other, (at, value, time) in expected.items() if at == row)
        assert list(zip(*table.row(row), strict=True)) == [(other, value, time) for time, _, other, value in own]
        assert table.lists.total[row] == sum(entry[3] for entry in own)
    assert len(table.lists.other) < 3 * len(expected)


@pytest.mark.parametrize("n_times", [1, 30, 100, 10_000])
def test_ties_of_any_length_are_ordered_by_rank_and_then_by_arrival(n_times):
    rng = np.random.default_rng(0)
    times, others = rng.integers(n_times, size=1000).astype(np.float64), rng.integers(9, size=1000, dtype=np.int32)
    rank = rng.permutation(9)
    assert time_order(times, others, rank).tolist() == sorted(range(1000), key=lambda k: (times[k], rank[others[k]]))


def test_searches_that_step_together_find_what_numpy_does():
    rng, values = np.random.default_rng(0), [-1e10, -1.5, -0.0, 0.0, 5e-324, 1, 2, 1e10]
    runs = [np.sort(rng.choice(values, size)) for size in rng.integers(1, 70, 300)]
    sizes, moments = np.array(list(map(len, runs))), rng.choice([*values, -2e10, 1.5, 2e10], len(runs))
    starts = np.cumsum(sizes) - sizes
    places = starts.copy()
    firsts_at(np.concatenate(runs), places, sizes, moments)
    assert (places - starts).tolist() == list(map(np.searchsorted, runs, moments))
