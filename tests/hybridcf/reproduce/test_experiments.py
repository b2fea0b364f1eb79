import itertools

import numpy as np
import pytest

from hybridcf.errors import HybridcfError
from hybridcf.files import load_dataset
from hybridcf.generated import generate
from hybridcf.models.preference.pool import Pools
from hybridcf.models.threshold.model import mean_absolute_errors
from hybridcf.reproduce import fong, zhu
from hybridcf.reproduce.folds import split_into_folds
from tests.hybridcf.models.worlds import errors_on, learnt


def pairs(data):
    return set(zip(data.user_ids, data.item_ids, strict=True))


def test_a_view_after_a_rating_leaves_the_rating_in_the_folds(tmp_path):
    rows = [f"u{k},i,{event}" for k in range(3000) for event in ("rating,4,1e9", "view,,1.1e9")]
    (tmp_path / "log.csv").write_text("\n".join(["user_id,item_id,event,rating,timestamp", *rows]))
    folds = split_into_folds(load_dataset(tmp_path / "log.csv"), np.random.default_rng(0))
    assert sum(len(fold.test) for fold in folds) == 3000


def test_no_test_rating_has_a_twin_in_training():
    data = generate(100, 100, 3000)
    folds = split_into_folds(data.take(np.tile(np.arange(len(data)), 2)), np.random.default_rng(0))
    assert sum(len(fold.test) for fold in folds) == len(data)
    for fold in folds:
        assert pairs(fold.train) == pairs(data) - pairs(fold.test)
    new = folds[0].with_new_users(0.2, np.random.default_rng(0))
    assert len(new.test)
    assert set(new.test.user_ids).isdisjoint(new.train.user_ids)


def test_too_little_data_is_refused():
    with pytest.raises(HybridcfError, match="need 2,000 ratings"):
        split_into_folds(generate(50, 50, 500), np.random.default_rng(0))


def test_the_grid_by_sides_equals_the_plain_grid(monkeypatch):
    monkeypatch.setattr(zhu, "GRID", np.linspace(0, 1, 4, dtype=np.float32))
    exam = zhu.Exam.of(*split_into_folds(generate(100, 100, 3000), np.random.default_rng(0))[0].load())
    every = np.array(list(itertools.product(zhu.GRID, repeat=5)))
    best = mean_absolute_errors(exam.cases, exam.ratings, every, exam.limits).min()
    assert exam.mae(zhu.search_grid(exam)) == pytest.approx(best, abs=1e-6)


@pytest.fixture(scope="module")
def u1(public_data):
    data = load_dataset([public_data / "ml-100k", public_data / "ml-100k-credits.jsonl"])
    return split_into_folds(data, np.random.default_rng(0))[0]


def test_the_first_fold_is_the_published_one(u1, public_data):
    assert pairs(u1.test) == pairs(load_dataset(public_data / "ml-100k" / "u1.test"))


def test_the_feature_sets_have_the_papers_sizes(u1):
    state, _ = fong.with_the_papers_attributes(u1).load()
    assert [len(Pools(state, size).names) for size in fong.FEATURE_SETS] == [7, 12, 22, 29, 37]


def test_the_genetic_algorithm_nears_the_grid_at_a_fraction_of_its_cost(u1):
    rng = np.random.default_rng(0)
    exam = zhu.Exam.for_search(u1.load()[0], rng)
    found = exam.search(rng)
    assert found.loss <= exam.mae(zhu.search_grid(exam)) + 0.002
    assert found.n_evaluations < 0.02 * 11**5


def test_the_served_models_keep_their_accuracy_on_u1(u1):
    engine = learnt(u1.train)
    engine.tune("random", models=["threshold", "preference"])
    for model, most in {"threshold": 0.742, "preference": 0.79, "adaptive": 0.69}.items():
        assert np.abs(errors_on(engine, u1.test, model)).mean() <= most
