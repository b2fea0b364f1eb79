"""Which events are sampled, and how they are scored."""

import math

import pytest

from hybridcf import Recommender
from hybridcf.changes import InteractionBatch, RatingBatch
from worker.monitoring import live_quality
from worker.monitoring.live_quality import LiveQuality

T = 1.7e9


@pytest.fixture
def engine(monkeypatch):
    monkeypatch.setattr(live_quality, "SAMPLES_PER_S", math.inf)
    monkeypatch.setattr(live_quality, "MOST_SHARE_OF_TIME", math.inf)
    monkeypatch.setattr(live_quality, "N_SAMPLES_NEEDED", 1)
    engine = Recommender(events={"half": "play"})
    for user in range(5):
        engine.track_many([user] * 2, ["cup", "tea"], "view", [T, T + 1])
    for user in range(10, 30):
        engine.track_many([user] * 12, [f"hit{k}" for k in range(12)], "view", [T + 2] * 12)
    engine.track("ann", "cup", "view", T + 3)
    engine.merge_user("ann", "cookie", T)
    return engine


def figures_of(engine, *events):
    quality = LiveQuality(engine.rating_range)
    for user, item, event in events:
        if isinstance(event, str):
            batch = InteractionBatch.of([(user, item, engine.event_names.find(event), T + 4, math.nan, 0, 0)])
        else:
            batch = RatingBatch.of([(user, item, event, T + 4)])
        quality.observe(engine, batch)
    return quality.figures()


def test_interest_in_a_new_item_judges_the_lists_and_gives_no_rating_error(engine):
    figures = figures_of(engine, ("ann", "tea", "purchase"), ("ann", "unheard of", "half"))
    assert (figures.n_wanted, figures.hit_rate, figures.trending_hit_rate) == (2, 0.5, 0)
    assert (figures.n_rated, figures.mae, figures.rmse) == (0, None, None)


def test_repeats_and_events_that_show_no_interest_are_not_sampled(engine):
    unwanted = [("ann", "tea", event) for event in ("impression", "skip", "hide", "refund")]
    assert figures_of(engine, *unwanted, ("ann", "cup", "purchase"), ("cookie", "cup", "view")).n_wanted == 0


def test_a_rating_of_a_viewed_item_judges_the_prediction_alone(engine):
    figures = figures_of(engine, ("ann", "cup", 5.0))
    assert (figures.n_rated, figures.n_wanted) == (1, 0)


def test_no_sample_is_taken_while_the_last_one_has_used_up_the_share_of_time(engine, monkeypatch):
    events = [("ann", "tea", "purchase"), ("ann", "hit1", "view")]
    assert figures_of(engine, *events).n_wanted == 2
    monkeypatch.setattr(live_quality, "MOST_SHARE_OF_TIME", 1e-12)
    assert figures_of(engine, *events).n_wanted == 1
