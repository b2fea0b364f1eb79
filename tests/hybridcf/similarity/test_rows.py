"""Rows against dense NumPy versions of their formulas."""

import numpy as np
import pytest
from hypothesis import given, settings

from hybridcf import Recommender
from hybridcf.changes import RatingBatch, Sleep
from hybridcf.engine import Engine
from hybridcf.kernels.top_k import best_in_any_order, best_positive
from hybridcf.similarity.rows import ALL, row_key
from hybridcf.similarity.table import BYTES_A_NEIGHBOUR, NeighbourRow, Table, put_row, row_of
from tests.streams import ITEMS, USERS, Survivors, play, rows_by_id, streams


def overlap_rows(matrix, names):
    """`matrix` has a row for each of `names`, and NaN where there is no rating."""
    rated = ~np.isnan(matrix)
    centred = np.where(rated, matrix - np.nansum(matrix, axis=0) / np.maximum(rated.sum(axis=0), 1), 0)
    rows = {}
    for a, b in zip(*np.nonzero(rated @ rated.T & ~np.eye(len(names), dtype=bool)), strict=True):
        both = rated[a] & rated[b]
        x, y, n = centred[a, both], centred[b, both], both.sum()
        spread = np.linalg.norm(x) * np.linalg.norm(y)
        pearson = x @ y / spread if spread > 1e-6 else 0
        rows[names[a], names[b]] = n / np.sqrt(rated[a].sum() * rated[b].sum()), pearson * n / (n + 5)
    return rows


def sequence_rows(survivors):
    rows, raters = {}, [rating[1] for rating in survivors.ratings]
    for timeline in map(survivors.timeline, USERS):
        for place, (item, _, time) in enumerate(timeline):
            for other_place, (other, _, other_time) in enumerate(timeline):
                if other != item:
                    weight = (0.25 + 0.75 * 600 / (600 + abs(other_time - time))) / (1 + abs(other_place - place) / 2)
                    after = 0.5 + 0.5 * np.sign(other_time - time)
                    share = weight * np.array([after, 1 - after]) / raters.count(item)
                    rows[item, other] = rows.get((item, other), 0) + share
    return rows


@settings(derandomize=True, deadline=None, max_examples=80, database=None)
@given(streams)
def test_refreshed_rows_match_the_formulas(stream):
    engine, survivors = Recommender(), Survivors(stream)
    for step in stream:
        play(engine, step)
    engine.refresh()
    matrix = np.full((len(USERS), len(ITEMS)), np.nan)
    for user, item, rating, _ in survivors.ratings:
        matrix[USERS.index(user), ITEMS.index(item)] = rating
    references = {
        "users": overlap_rows(matrix, USERS),
        "corated": overlap_rows(matrix.T, ITEMS),
        "sequence": sequence_rows(survivors),
    }
    expected = {(kind, *pair): parts for kind, rows in references.items() for pair, parts in rows.items()}
    found = {(*key, other): parts for key, row in rows_by_id(engine).items() for other, *parts in row}
    assert found.keys() == expected.keys()
    for key, parts in found.items():
        assert parts == pytest.approx(list(expected[key]), abs=1e-5)


def test_rows_go_stale_through_their_own_events_and_the_most_changed_is_due_first():
    engine = Engine()

    def rate(users, item):
        engine.state.rate(users, [item] * len(users), np.full(len(users), 4), np.ones(len(users)))

    rate([f"u{k}" for k in range(100)], "hit")
    old = engine.rows.build(engine.rows.due(0), 60)
    assert engine.rows.n_stale == 101
    assert [engine.rows.install(old) for _ in range(2)] == [True, False]
    assert engine.rows.n_stale == 0
    rate(["new"], "hit")
    new, hit = row_key("user", engine.state.users.index["new"]), row_key("item", engine.state.items.index["hit"])
    assert (engine.rows.due(0).tolist(), engine.rows.due(0.1).tolist()) == ([new, hit], [new])
    engine.rows.install(engine.rows.build([new, hit], 60))
    engine.rows.install(old)
    assert engine.rows.n_stale == 0


def test_workers_share_out_the_due_rows_and_each_takes_its_most_changed():
    engine, users = Engine(), [f"u{k}" for k in range(30) for _ in range(k + 1)]
    ones = np.ones(len(users))
    engine.state.rate(users, [f"i{k % 40}" for k in range(len(users))], ones, ones)
    engine.rows.install(engine.rows.build(engine.rows.keys(), 60))
    engine.state.rate([f"u{k}" for k in range(30)], ["new"] * 30, ones[:30], ones[:30])
    everything, keys = engine.rows.due(0).tolist(), engine.rows.keys().tolist()
    for place in range(3):
        own = {row_key(side, idx) for side in ("user", "item") for idx in range(place, 50, 3)}
        assert engine.rows.due(0, 4, (place, 3)).tolist() == [key for key in everything if key in own][:4]
        assert engine.rows.keys((place, 3)).tolist() == [key for key in keys if key in own]


def test_a_visitor_keeps_no_row_and_a_rare_item_a_short_one_whose_room_is_used_again():
    engine = Recommender()

    def n_bytes_taken():
        return [
            BYTES_A_NEIGHBOUR * table.blocks.used.item() for rows in engine.rows.sides.values() for table in rows.tables
        ]

    def visit(name):
        for visitor in ("ann", "bob"):
            engine.track_many([visitor + name] * 2, ["tea", name], "view", [1, 2])

    visit("jam")
    assert n_bytes_taken() == [0, 2 * 60, 2 * 120]
    assert engine.recommend(history=[{"item_id": "tea", "event": "view"}])[0].item_id == "jam"
    engine.erase_item("jam")
    visit("honey")
    assert n_bytes_taken() == [0, 2 * 60, 2 * 120]


def test_rows_that_grow_shrink_and_go_never_share_a_place():
    rng, table, expected = np.random.default_rng(0), Table.empty(50).grown(1), {}
    for row, length in zip(rng.integers(60, size=3000).tolist(), rng.choice([0, 2, 9, 50], 3000).tolist(), strict=True):
        new = expected[row] = NeighbourRow(rng.integers(99, size=length, dtype=np.int32), rng.random((length, 2), "f4"))
        put_row(table, row, new, length)
    for row, new in expected.items():
        assert all(map(np.array_equal, row_of(table.grown(500).rows, row), new))
    assert table.blocks.used <= len(table.rows.other)


def test_an_items_rows_keep_the_sleepers_part_and_take_in_new_events():
    def rows_after(asleep):
        engine = Engine()
        for users, other, time in ((early, "jam", 0), (["late"], "honey", 100)):
            engine.apply(RatingBatch.of((u, i, 4, time + k) for u in users for k, i in enumerate(["tea", other])))
            for _ in range(2):  # A sweep that finds no new event changes nothing.
                engine.apply(engine.build_rows(engine.row_keys(ALL), 60))
            engine.apply(Sleep(asleep))
        return {(*key, other): parts[0] for key, row in rows_by_id(engine).items() for other, *parts in row}

    early = ["ann", "bob", "cat"]
    with_all, with_one = rows_after([]), rows_after(early)
    for key in (("sequence", "tea", "jam"), ("sequence", "tea", "honey"), ("corated", "tea", "honey")):
        assert with_one[key] == pytest.approx(with_all[key])
    assert with_one["corated", "tea", "jam"] == pytest.approx(with_all["corated", "tea", "jam"], rel=0.15)


@pytest.mark.parametrize("distinct", [1, 3, 1000])
@pytest.mark.parametrize("k", [1, 50, 2000])
def test_the_best_are_those_of_a_full_sort(distinct, k):
    rng = np.random.default_rng(0)
    scores = rng.choice(np.exp(10 * rng.standard_normal(distinct)), 700).astype(np.float32)
    entities, rank = rng.permutation(700).astype(np.int32), rng.permutation(700)
    expected = np.lexsort((rank[entities], -scores))[:k].tolist()
    assert best_positive(scores, entities, rank, k).tolist() == expected
    assert sorted(best_in_any_order(scores, entities, rank, k)) == sorted(expected)
