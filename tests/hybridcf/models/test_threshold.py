import numpy as np
import pytest

from hybridcf import Recommender
from hybridcf.errors import HybridcfError
from hybridcf.generated import generate
from hybridcf.models.threshold.model import GENES
from tests.hybridcf.models.worlds import GENRES, engine_with, errors_on, learnt, random_world


def attribute_similarity(first, second):
    return 0.0 if first is None or second is None else 1 / (1 + np.linalg.norm(np.subtract(first, second)))


def side(ratings, codes, own, other, weight, threshold, k_nearest):
    """Equations 1 to 4 and 9 for the rows of `ratings`. The item side is the same on its transpose."""
    is_rated = ~np.isnan(ratings)
    is_new = not is_rated[own].any()
    mean = np.nanmean(ratings if is_new else ratings[own])
    neighbours = []
    for row in np.flatnonzero(is_rated[:, other]):
        shared = is_rated[own] & is_rated[row]
        x, y = ratings[own, shared] - mean, ratings[row, shared] - np.nanmean(ratings[row])
        pearson = x @ y / np.sqrt((x @ x) * (y @ y)) if x.any() and y.any() else 0
        alike = attribute_similarity(codes[own], codes[row])
        similarity = alike if is_new else weight * pearson + (1 - weight) * alike
        neighbours.append((similarity, ratings[row, other] - np.nanmean(ratings[row])))
    if k_nearest:
        ranked = sorted((similarity for similarity, _ in neighbours), reverse=True)
        threshold = max(ranked[k_nearest - 1] - 1e-9, 0) if len(ranked) > k_nearest else 0
    chosen = np.array([neighbour for neighbour in neighbours if neighbour[0] >= threshold]).reshape(-1, 2)
    return mean + (chosen[:, 0] @ chosen[:, 1] / chosen[:, 0].sum() if chosen[:, 0].sum() else 0)


def reference(world, user, item, genes, k_nearest):
    users = [[np.digitize(each["age"], [17, 40, 60]), each["gender"] == "M"] if each else None for each in world.users]
    items = [[int(genre in each["genre"]) for genre in GENRES] if each else None for each in world.items]
    w1, w2, w3, w4, w5 = genes
    user_side = side(world.ratings, users, user, item, w1, w3, k_nearest)
    item_side = side(world.ratings.T, items, item, user, w2, w4, k_nearest)
    return world.clip(w5 * user_side + (1 - w5) * item_side)


@pytest.mark.parametrize("k_nearest", [0, 3])
@pytest.mark.parametrize("seed", range(4))
def test_predictions_match_the_equations(seed, k_nearest):
    world, genes = random_world(seed), np.random.default_rng(seed).random(5) * [1, 1, 0.6, 0.6, 1]
    world.engine.set_weights("threshold", 1, dict(zip(GENES, genes, strict=True)) | {"k_nearest": k_nearest})
    users, items = world.unrated_pairs()
    expected = [reference(world, user, item, genes, k_nearest) for user, item in zip(users, items, strict=True)]
    assert world.engine.predict_pairs(users, items, model="threshold") == pytest.approx(expected, abs=1e-4)


def test_rounding_on_a_wide_scale_is_not_variance():
    world, wide = random_world(0, n_items=60), Recommender(rating_range=(0, 10_000))
    narrow, places = Recommender(), np.nonzero(world.is_rated)
    for engine, scale in ((narrow, 1), (wide, 2000)):
        engine.rate_many(*places, scale * world.ratings[places])
        engine.set_weights("threshold", 1, {"user_pearson": 1, "user_threshold": 0, "user_side": 1})
    unseen = np.flatnonzero(~world.is_rated[1]).tolist()
    assert narrow.predict_many(1, unseen, model="threshold") == pytest.approx([4] * len(unseen))
    assert wide.predict_many(1, unseen, model="threshold") == pytest.approx([8000] * len(unseen))


@pytest.fixture
def tiny():
    return engine_with(
        {"ann": {"a": 5, "b": 3}, "bob": {"a": 4, "b": 2, "t": 3}, "cat": {"a": 5, "b": 1, "t": 5, "z": 1}},
        {
            "ann": {"age": 20, "gender": "F"},
            "bob": {"age": 45, "gender": "F"},
            "cat": {"age": 39, "gender": "F"},
            "new": {"age": 45, "gender": "M"},
        },
        {"a": {"genre": ["crime"]}, "b": {"genre": ["drama"]}, "t": {"genre": ["crime"]}},
    )


def test_a_worked_example(tiny):
    # Means: ann 4, bob 3, cat 3; a 14/3, b 2, t 4. Every gene is 0.5.
    # User side. Ann deviates (1, -1) on a and b, bob (1, -1) and cat (2, -2): both Pearsons are 1.
    #   Bob is one age band away: 0.5 + 0.5/2 = 0.75. Cat has ann's codes: 1.
    #   On t bob deviates 0 and cat 2: 4 + (0.75 * 0 + 1 * 2) / 1.75 = 36/7.
    # Item side. Over bob and cat, t deviates (-1, 1), a (-2/3, 1/3) and b (0, -1).
    #   a: Pearson 1 / sqrt(2 * 5/9) = 0.949, same genre: 0.974, a neighbour.
    #   b: Pearson -0.707, two flags differ: -0.354 + 0.5 / (1 + sqrt(2)) < 0.5, not one.
    #   Ann rated a 1/3 above its mean: 4 + 1/3 = 13/3.
    assert tiny.predict("ann", "t", model="threshold") == pytest.approx((36 / 7 + 13 / 3) / 2)


def test_a_user_with_no_ratings_gets_neighbours_by_attributes(tiny):
    # The global mean is 29/9. Bob differs in gender alone, 1/2, which is at the threshold; the others are further.
    # Bob rated a 1 above his mean. The item side is a's mean.
    assert tiny.predict("new", "a", model="threshold") == pytest.approx((29 / 9 + 1 + 14 / 3) / 2)
    visitor = tiny.recommend(history=[], attributes={"age": 41, "gender": "M"}, candidates=["a"], model="threshold")
    assert visitor[0].score == pytest.approx((29 / 9 + 1 + 14 / 3) / 2)


def test_other_attributes_are_one_hot_or_scaled():
    engine = engine_with(
        {"ann": {"t": 5, "z": 1}, "bob": {"t": 1, "z": 5}},
        {
            "ann": {"height": 150, "city": "Oslo"},
            "bob": {"height": 200, "city": "Lima"},
            "new": {"height": 175, "city": "Oslo"},
        },
    )
    engine.set_weights("threshold", 1, {"user_threshold": 0, "user_side": 1})
    # Both are half the span of heights away, and bob differs in two flags as well.
    ann, bob = 1 / (1 + 0.5), 1 / (1 + np.sqrt(0.25 + 2))
    assert engine.predict("new", "t", model="threshold") == pytest.approx(3 + (2 * ann - 2 * bob) / (ann + bob))


def test_a_list_is_the_unseen_items_by_predicted_rating():
    world = random_world(5)
    unseen = np.flatnonzero(~world.is_rated[3]).tolist()
    predicted = dict(zip(map(str, unseen), world.engine.predict_many(3, unseen, model="threshold"), strict=True))
    listed = world.engine.recommend(3, n=100, model="threshold")
    assert {entry.item_id: entry.score for entry in listed} == pytest.approx(predicted, abs=1e-5)
    assert [entry.score for entry in listed] == sorted((entry.score for entry in listed), reverse=True)


def test_an_explanation_adds_up_and_names_the_neighbour(tiny):
    [entry] = tiny.recommend("ann", candidates=["t"], explain=True, model="threshold")
    expected = {"user_mean": 2, "similar_users": 4 / 7, "item_mean": 2, "similar_items": 1 / 6}
    assert entry.because.signals == pytest.approx(expected, abs=1e-5)
    assert [influence.item_id for influence in entry.because.items] == ["a"]


@pytest.mark.parametrize("weights", [{"user_side": 1.5}, {"k_nearest": 2.5}, {"k_nearest": -1}])
def test_bad_weights_are_refused(tiny, weights):
    with pytest.raises(HybridcfError):
        tiny.set_weights("threshold", 1, weights)
    assert tiny.weights("threshold").values == dict.fromkeys(GENES, 0.5)


def test_tuning_replaces_poor_genes_and_is_repeatable():
    data = generate(200, 150, 9000)
    engine, later = learnt(data.take(slice(8000))), data.take(slice(8000, None))
    engine.set_weights("threshold", 1, dict.fromkeys(GENES, 1.0))
    before, trial = np.abs(errors_on(engine, later, "threshold")).mean(), engine.run_round("threshold")
    outcome = engine.tune(models=["threshold"])["threshold"]
    assert (outcome.outcome, outcome.weights) == ("promoted", trial.weights)
    assert np.abs(errors_on(engine, later, "threshold")).mean() < before - 0.02
    assert engine.run_round("threshold", budget_s=-1).outcome == "skipped"
