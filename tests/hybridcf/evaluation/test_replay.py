import math

import numpy as np
import pytest

from hybridcf.evaluation import Baselines, EvaluationError, Models, evaluate, presentation
from hybridcf.evaluation.intervals import coverage_estimate, mean_estimate, sameness_estimate
from hybridcf.files import Dataset
from hybridcf.generated import generate


def dataset(rows):
    users, items, ratings, times = zip(*rows, strict=True)
    return Dataset("test", np.array(users, object), np.array(items, object), np.float32(ratings), np.float64(times))


class Scripted:
    """Always lists a, b and c and predicts 4, and notes what it had learnt when it was asked."""

    names = ("scripted",)

    def __init__(self):
        self.times, self.asked, self.tuned_at = [], [], []

    def learn(self, data):
        self.times += data.times.tolist()

    def tune(self):
        self.tuned_at.append(len(self.times))

    def recommend(self, name, user_id, n, now):
        self.asked.append((now, self.times[-1]))
        return ["a", "b", "c"]

    def predict(self, name, user_id, item_id, now):
        self.asked.append((now, self.times[-1]))
        return 4.0


HISTORY = [(f"u{k % 2}", f"old{k}", 3, k) for k in range(40)]
# u0 and u1 are established, and each n is new. Three ratings are liked (3.75 or more) and first of their pair:
# a at rank 1 gains 1, c at rank 3 gains 1/log2(4) = 0.5, and z is in no list.
LATEST = [("u0", "a", 5, 40), ("n1", "c", 4, 41), ("u1", "z", 5, 42), ("u0", "a", 5, 43)]
LATEST += [(f"n{k}", "b", 2, 42 + k) for k in range(2, 8)]


def test_a_worked_example():
    result = evaluate(dataset((HISTORY + LATEST)[::-1]), [Scripted()])
    everyone, new, established = (result.scores("scripted", group) for group in ("all", "new", "established"))
    assert [scores.ndcg.value for scores in (everyone, new, established)] == [0.5, 0.5, 0.5]
    assert [scores.hit_rate.value for scores in (everyone, new, established)] == pytest.approx([2 / 3, 1, 0.5])
    assert everyone.coverage.value == 3 / 44
    # The errors are 1, 0 and 1, then 2 six times.
    assert (everyone.mae.value, everyone.rmse.value) == pytest.approx((14 / 9, math.sqrt(26 / 9)))
    assert (established.mae.value, new.mae.value) == pytest.approx((1, 12 / 7))
    assert new.ndcg.low is None


def test_processes_that_share_the_cases_give_the_same_result():
    data = generate(n_users=100, n_items=150, n_ratings=5000)
    alone, shared = (
        evaluate(data, [Models(data, tuned=False), Baselines()], n_cases=900, n_processes=n) for n in (1, 2)
    )
    assert alone.groups["all"].n_predictions > 800, "with fewer steps, nothing would be forked"
    assert shared == alone


def test_one_list_is_judged_by_all_that_is_newly_wanted_later():
    history = [(f"u{k % 2}", f"old{k}", 5, k) for k in range(40)]
    latest = [("u0", "b", 5, 40), ("u0", "z", 5, 41), ("u0", "old0", 5, 42), ("u1", "a", 4, 43), ("u1", "c", 1, 44)]
    result = evaluate(dataset(history + latest + [("stranger", f"n{k}", 5, 45) for k in range(5)]), [Scripted()])
    later, second = result.scores("scripted", "later"), 1 / math.log2(3)
    assert later.ndcg.value == pytest.approx((second / (1 + second) + 1) / 2)
    assert (later.sameness.value, later.coverage.value) == (0.3, 3 / 49)
    assert (list(result.questions), result.questions["later"].n_lists) == (["later"], 2)


def log(rows):
    users, items, events, times = (np.array(column, object) for column in zip(*rows, strict=True))
    return Dataset("test", users, items, np.full(len(rows), np.nan, np.float32), times.astype(float), events=events)


PAST = [("u", item, "view", 0) for item in "xxxxx"] + [("u", item, "purchase", k) for k, item in enumerate("yyz", 1)]
PAST += [("u", "w", "view", 9)] + [(f"other{k}", "hit", "view", 10) for k in range(31)]
# u comes back for y, and a newcomer buys something. Only a click makes an item seen, and not the list that showed it.
VISIT = [("u", "b", "impression", 5000), ("u", "y", "view", 5001), ("u", "y", "purchase", 5002)]
VISIT += [("u", item, "impression", 5003) for item in "bcde"] + [("u", "b", "click", 5003)]
VISIT += [("newcomer", "y", "purchase", 5004), ("u", "y", "refund", 5005)]


def test_a_log_is_judged_on_new_items_repeats_and_purchases():
    scripted = Scripted()
    result = evaluate(log(PAST + VISIT), [scripted, Baselines()])
    assert (result.n_ratings, result.n_interactions) == (0, 50)
    assert {name: group.n_lists for name, group in result.questions.items()} == {"again": 4, "buy": 1, "later": 1}
    assert result.scores("scripted").ndcg.value == pytest.approx(1 / math.log2(3) / 2)
    # The lists for the visit start y, z and z, y.
    assert [result.scores(name, "buy").ndcg.value for name in ("frequent", "recent")] == [1, 1 / math.log2(3)]
    assert list(result.questions["buy"].scores) == ["popular", "trending", "recent", "frequent"]
    assert (5003, 5002) in scripted.asked
    assert (5003, 5003) not in scripted.asked


def test_a_rating_after_a_view_is_predicted_but_is_no_new_item():
    data = log(PAST + [("u", item, None, 20) for item in "xa"] + [("u", "x", "view", 30 + k) for k in range(8)])
    data.ratings[data.is_rating()] = 5
    result = evaluate(data, [Scripted(), Baselines()])
    assert (result.groups["all"].n_lists, result.groups["all"].n_predictions) == (1, 2)
    assert (result.scores("scripted").ndcg.value, result.scores("scripted").mae.value) == (1, 1)
    assert "2 ratings and 48 interactions" in presentation.heading(result)


def test_own_items_come_before_trending_ones():
    baselines = Baselines()
    baselines.learn(log(PAST))
    assert baselines.recommend_any("recent", "u", 10, 20, None) == ["w", "z", "y", "x", "hit"]
    assert baselines.recommend_any("frequent", "u", 10, 20, None) == ["x", "y", "w", "z", "hit"]


def test_the_published_models_are_left_out_without_ratings():
    models = Models(log(PAST))
    assert (models.names, models.left_out) == (["adaptive"], ["threshold", "preference"])


def test_sameness_is_the_mean_over_pairs_of_users():
    assert sameness_estimate([["a", "b"], ["b", "a"], ["a", "c"]], 2).value == pytest.approx((1 + 0.5 + 0.5) / 3)


def test_a_system_knows_every_earlier_rating_and_no_later_one():
    system = Scripted()
    evaluate(dataset((HISTORY + LATEST)[::-1]), [system])
    assert system.tuned_at == [40]
    assert {now - latest for now, latest in system.asked} == {1}


def test_withdrawn_ratings_are_left_out():
    taken_back = [("w", "x", 5, 0.5), ("w", "x", math.nan, 60)]
    assert evaluate(dataset(HISTORY + LATEST + taken_back), [Scripted()]).n_ratings == 50


def test_too_few_ratings_get_a_message():
    with pytest.raises(EvaluationError, match="at least 50 ratings, and the files hold 40"):
        evaluate(dataset(HISTORY))


def test_undated_ratings_of_which_none_is_liked_still_give_a_table_and_a_plot(tmp_path):
    result = evaluate(dataset([(f"u{k}", "i", 1, 0) for k in range(60)]), [Baselines()])
    assert "no dates" in presentation.heading(result)
    assert presentation.rows(result, result.groups["all"])[1][:5] == ["popular", "-", "-", "-", "0.000 [0.000, 0.000]"]
    presentation.save_plot(result, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_popular_counts_everything_and_trending_forgets():
    baselines = Baselines()
    counts = {"old": 6000, "recent": 3000, "rare": 1}
    baselines.learn(dataset([(f"u{k}", item, 4, 6000 - n) for item, n in counts.items() for k in range(n)]))
    assert baselines.recommend("popular", "nobody", 2, 0) == ["old", "recent"]
    assert baselines.recommend("trending", "nobody", 2, 0) == ["recent", "old"]
    assert baselines.recommend("popular", "u4000", 10, 0) == ["recent", "rare"]


def test_the_same_seed_gives_the_same_figures():
    data = generate(100, 100, 2000)
    first, again, other = (evaluate(data, [Baselines()], n_cases=50, seed=seed).groups for seed in (1, 1, 2))
    assert first == again != other


def test_intervals_hold_the_truth_95_times_in_100_although_a_users_cases_are_alike():
    rng = np.random.default_rng(0)
    n_covered = 0
    for _ in range(400):
        users = np.repeat(np.arange(60), rng.integers(1, 30, 60))
        estimate = mean_estimate(rng.normal(size=60)[users] + rng.normal(size=len(users)), users, (-9, 9))
        n_covered += estimate.low < 0 < estimate.high
    assert 368 <= n_covered <= 392


def test_no_hit_at_all_is_not_certainty():
    assert mean_estimate(np.zeros(100), np.arange(100), (0, 1)).high == 0.03


def test_coverage_is_surer_when_no_one_user_decides_it():
    users = np.arange(4)
    shared = coverage_estimate([["a", "b"]] * 4, users, 100)
    uneven = coverage_estimate([["a", "b"], ["a"], ["a"], ["a"]], users, 100)
    assert (shared.low, shared.value, shared.high) == (0.02, 0.02, 0.02)
    assert uneven.low < uneven.value == 0.02 < uneven.high
