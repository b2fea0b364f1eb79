"""Seeded experiments that someone looks at every day. Users differ widely, come back, and place a few huge orders."""

import math

import numpy as np
import pytest

from hybridcf.changes import InteractionBatch, Placements, ShownLists
from hybridcf.engine import Engine
from hybridcf.placements.definitions import PlacementsFile
from hybridcf.placements.figures import by_placement
from hybridcf.reporting import intervals

T, DAY = 1_700_000_000, 86_400


def daily_values(rng, n_users, n_days):
    """By day and user: what they spent. It is NaN before their first visit."""
    visits = rng.random((n_days, n_users)) < rng.beta(0.6, 4, n_users)
    spent = visits * (rng.random((n_days, n_users)) < 0.1) * rng.lognormal(3, 1.3, (n_days, n_users))
    return np.where(visits.cumsum(axis=0) > 0, spent.cumsum(axis=0), np.nan)


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_daily_looks_raise_fewer_false_alarms_than_alpha_where_a_plain_interval_raises_many(share):
    rng = np.random.default_rng(0)
    n_runs, n_alarms, n_plain_alarms = 200, 0, 0
    for run in range(n_runs):
        if run % 20 == 0:
            values = daily_values(rng, 3000, 30)
        is_chosen = rng.random(values.shape[1]) < share
        looks = [(day[is_chosen & ~np.isnan(day)], day[~is_chosen & ~np.isnan(day)]) for day in values]
        found = [intervals.difference_of(*look, intervals.ALPHA) for look in looks]
        n_alarms += any(each.low is not None and not each.low <= 0 <= each.high for each in found)
        n_plain_alarms += any(
            abs(one.mean() - other.mean()) > 1.96 * math.sqrt(one.var() / len(one) + other.var() / len(other))
            for one, other in looks
        )
    print(f"false alarms: {n_alarms} of {n_runs}; with a plain interval: {n_plain_alarms}")
    assert n_alarms <= intervals.ALPHA * n_runs < n_plain_alarms / 3


def test_a_variants_own_interval_holds_the_true_share_on_every_day():
    rng = np.random.default_rng(1)
    runs = (rng.random((200, 3000)) < 0.03).astype(float)
    looks = [[intervals.share_of(run[:n]) for n in range(100, 3001, 100)] for run in runs]
    assert sum(any(not each.low <= 0.03 <= each.high for each in run) for run in looks) <= intervals.ALPHA * len(runs)


def test_through_the_engine_identical_variants_stay_undecided_and_a_planted_lift_is_found():
    rng = np.random.default_rng(2)
    lifts = {f"same{k}": 1.0 for k in range(20)} | {"lifted": 1.6, "lowered": 0.5}
    text = "".join(f"[{name}.variants.control]\nshare = 0.7\n[{name}.variants.new]\nshare = 0.3\n" for name in lifts)
    engine = Engine(erasure_key=bytes(16))
    engine.apply(Placements(text, PlacementsFile.of_text("test", text).placements, 1, T, seed=0))
    click, purchase = map(engine.event_names.find, ("click", "purchase"))
    keenness = rng.beta(2, 8, 2500)
    verdicts = {name: [] for name in lifts}
    for day in range(6):
        now, newcomers, events = T + day * DAY, [], []
        for user in np.flatnonzero(rng.random(len(keenness)) < 0.25).tolist():
            for name, lift in lifts.items():
                experiment = engine.state.experiments.live[name]
                variant = experiment.variant_for(f"u{user}")
                newcomers.append((experiment.tokens[variant], f"u{user}", now))
                if rng.random() < keenness[user] * (lift if variant == "new" else 1):
                    item = f"{name}-{rng.integers(20)}"
                    events.append((f"u{user}", item, click, now + 1, math.nan, 0, experiment.tokens[variant]))
                    if rng.random() < 0.3:
                        events.append((f"u{user}", item, purchase, now + 600, rng.lognormal(3, 1), 0, 0))
        engine.apply(ShownLists({}, newcomers))
        engine.apply(InteractionBatch.of(events))
        report = by_placement(engine.experiment_figures())
        for name in lifts:
            verdicts[name].append(report[name]["new"].verdict)
    assert (verdicts.pop("lifted")[-1], verdicts.pop("lowered")[-1]) == ("better", "worse")
    assert sum(set(daily) != {"too_early"} for daily in verdicts.values()) <= intervals.ALPHA * len(verdicts)
    control, new = (report["lifted"][name].rates["clicks_per_user"] for name in ("control", "new"))
    assert new.difference.low < 0.6 * control.value < new.difference.high
