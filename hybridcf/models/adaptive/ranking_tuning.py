"""Fits the ranking head to the likelihood of each liked item among the candidates of its moment."""

import numpy as np

from hybridcf.messages.rounds import Metrics, Weights
from hybridcf.messages.values import liked_from
from hybridcf.models.adaptive.head import HeadResult
from hybridcf.models.adaptive.ranking import RankingHead
from hybridcf.models.base import subject_of
from hybridcf.similarity.rows import SimilarityRows
from hybridcf.tuning.genetic import evolve
from hybridcf.tuning.promotion import wins
from hybridcf.tuning.window import TuningWindow


def tune_ranking(window: TuningWindow, live: Weights, rng: np.random.Generator, deadline: float) -> HeadResult:
    past = window.before()
    rows = SimilarityRows(past)
    head = RankingHead(past, rows)
    cases, kept = [], []
    for place in window.replay(past, window.sample(1500, rng, window.cases.values >= liked_from(past.rating_range))):
        subject = subject_of(past, int(window.cases.users[place]))
        rows.refresh(window.cases.users[place : place + 1], subject.items[-100:], 0.2)
        allowed = past.present("item")
        allowed[subject.items] = False
        items, signals = head.signal_rows(subject, window.cases.times.item(place), allowed)
        found = items == window.cases.items[place]
        if found.any():
            cases.append(signals[rng.integers(len(items), size=40)] - signals[found])
            kept.append(place)
    genes = np.array([live[name] for name in RankingHead.DEFAULTS])
    fit = np.array(kept) < window.n_fit
    if fit.all() or not fit.any():
        return HeadResult(dict(zip(RankingHead.DEFAULTS, genes.tolist(), strict=True)), False, Metrics(), [])
    fitted, held = np.array(cases)[fit], np.array(cases)[~fit]

    def losses(differences: np.ndarray, population: np.ndarray) -> np.ndarray:
        return np.asarray(np.log1p(7 * np.exp(differences @ population.T.astype(np.float32)).sum(axis=1)), np.float64)

    bound = np.full(len(genes), 3.0)
    found_genes = evolve(
        lambda genes: losses(fitted, genes).mean(axis=0), -bound, bound, rng, seeds=[genes], deadline=deadline
    )
    new, old = losses(held, np.array([found_genes.best, genes])).T
    return HeadResult(
        dict(zip(RankingHead.DEFAULTS, found_genes.best.tolist(), strict=True)),
        wins(new, old, window.cases.users[kept][~fit]),
        Metrics({"rank_loss": float(new.mean())}, {"rank_loss": float(old.mean())}),
        found_genes.curve,
    )
