"""Searches for the strength of each kind of event.

A strength changes the signals themselves. So a case is gathered once more for each kind in its history, with that
strength doubled, and the scores are taken to move in a straight line from there.
"""

from functools import partial

import numpy as np

from hybridcf.kernels.compile import Doubles, Floats
from hybridcf.models.adaptive.ranking.cases import Case
from hybridcf.models.adaptive.ranking.formula import Formula
from hybridcf.models.adaptive.ranking.genes import STRONGEST, WEAKEST
from hybridcf.models.adaptive.ranking.head import RankingHead
from hybridcf.models.adaptive.ranking.query import HISTORY_READ
from hybridcf.state.event_kinds import RATING
from hybridcf.tuning.genetic import evolve

MOST_CASES, _LEAST_CASES = 1500, 50
_RIVALS = 100
_MOST_KINDS = 8
_SHARPNESSES = np.geomspace(0.05, 2, 24).tolist()
_PRIOR_PRECISION = 2.0  # for each doubling or halving


class StrengthSearch:
    """A round moves each strength by a factor of two at most."""

    def __init__(self, kinds: np.ndarray, live: Floats, formula: Formula) -> None:
        """`kinds` are those of the window's events, and `formula` the live one of the cases' question."""
        counts = np.bincount(kinds)
        self._kinds = [kind for kind in np.argsort(-counts, kind="stable").tolist() if counts[kind] and kind != RATING]
        del self._kinds[_MOST_KINDS:]
        self._live, self._formula = live, formula
        self._leads: list[Doubles] = []  # [1 + kind, rival]: the rivals' leads, and what each doubling adds to them

    def add(self, case: Case, head: RankingHead) -> None:
        own_kinds = set(case.asker.steps.kinds[-HISTORY_READ:].tolist())
        if len(self._leads) == MOST_CASES or len(own_kinds) < 2 or case.targets[0] < 0:
            return
        scores = self._formula.scores(case.table, case.situation)
        rivals = np.argsort(-scores)[: _RIVALS + 1]
        chosen = np.append(case.targets[0], rivals[rivals != case.targets[0]][:_RIVALS])
        moved = np.zeros((1 + len(self._kinds), len(chosen)))
        moved[0] = scores[chosen]
        for row, kind in enumerate(self._kinds, 1):
            if kind in own_kinds:
                doubled = self._live.copy()
                doubled[kind] *= 2
                _, table = head.signals(case.asker, case.items[chosen], doubled)
                moved[row] = self._formula.scores(table, case.situation) - moved[0]
        leads = np.zeros((len(moved), 1 + _RIVALS))
        leads[0] = -np.inf
        leads[:, : len(chosen)] = moved - moved[:, :1]
        self._leads.append(leads)

    def best(self, rng: np.random.Generator, deadline: float) -> Floats:
        """The strengths by kind. With too few cases that have several kinds, they are the live ones."""
        from scipy.special import logsumexp  # Serving need not load it.

        if len(self._leads) < _LEAST_CASES:
            return self._live
        leads = np.array(self._leads, np.float32)

        def fit(steps: Doubles, sharpness: float) -> float:
            return float(logsumexp(sharpness * (leads[:, 0] + steps.astype(np.float32) @ leads[:, 1:]), axis=1).sum())

        reach = np.ones(len(self._kinds))
        # Where the live scores are too sure of themselves, an event that only adds noise would seem to help.
        sharpness = min(_SHARPNESSES, key=partial(fit, 0 * reach))

        def losses(population: Doubles) -> Doubles:
            fits = [fit(steps, sharpness) for steps in population]
            total: Doubles = fits + _PRIOR_PRECISION / 2 * np.square(population).sum(axis=1)
            return total

        found = evolve(losses, -reach, reach, rng, seeds=[0 * reach], population=12, generations=10, deadline=deadline)
        strengths = self._live.copy()
        strengths[self._kinds] *= 2**found.best
        return strengths.clip(WEAKEST, STRONGEST)
