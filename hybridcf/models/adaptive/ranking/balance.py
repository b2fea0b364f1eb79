"""Weighs the next event against the following days, and both against lists that are the same for everyone.

The likelihood of the next event rewards whatever the crowd is doing this minute. What a site needs has no gradient, so
the genetic algorithm searches a few directions from the fitted genes for the highest

    merit = next nDCG + later nDCG - SAMENESS_COST * log(max(sameness, LITTLE_SAMENESS))
            - COMMONEST_COST * max(the share of lists with the commonest item, FEW_LISTS)

in which no dislike attracts its lookalikes. In a shop, halving the sameness costs next to nothing. Where the crowd
really follows a few items, as with news, it costs much, and the lists stay alike.
"""

from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Bools, Doubles, Floats, Indices, Longs, kernel
from hybridcf.models.adaptive.ranking.cases import AT_PRESENT, DISLIKED, LATER, LIKED, Case
from hybridcf.models.adaptive.ranking.formula import Formula
from hybridcf.models.adaptive.ranking.genes import NEW, gene_matrix, genes_of
from hybridcf.models.adaptive.ranking.network import Network
from hybridcf.models.adaptive.ranking.signals import ROW, SIGNALS
from hybridcf.models.adaptive.ranking.situation import CONTEXTS, FACT
from hybridcf.tuning.genetic import evolve

LIST_LENGTH = 10
SAMENESS_COST = 0.015
LITTLE_SAMENESS = 0.15  # Below this, nobody would notice less sameness.
COMMONEST_COST, FEW_LISTS = 0.02, 0.5  # Lists that differ can still all hold one item.
MOST_ATTRACTION = 0.2  # A dislike may bring this share of the lookalikes that a like brings.
REGULAR_FROM = 3  # events; sameness is measured among those who have so many
_FEW_LOOKALIKES = 3  # in a list
_MOST_NEXT_CASES = 4000
_STEP_COST = 0.0025  # It keeps the search from following noise.
_GAINS = 1 / np.log2(np.arange(LIST_LENGTH) + 2)

_UNSEEN_ROWS = np.array([not signal.of_seen for signal in SIGNALS])
_BURSTS = np.isin(ROW._fields, ["trending_burst", "trending_now", "just_chosen", "pace", "age", "age_habit"])
_FASHIONS = np.isin(ROW._fields, ["trending_liked", "trending_long", "popularity", "popularity_squared", "quality"])


class Figures(NamedTuple):
    """A figure is NaN where there was no case for it."""

    ndcg: float
    later_ndcg: float
    sameness: float  # the share of places that two users' lists have in common
    n_listed: int  # the different items in those lists
    attraction: float  # the lookalikes that a dislike brings, as a share of those that a like brings
    commonest: float = np.nan  # the share of lists that hold the commonest item

    @property
    def merit(self) -> float:
        for_sameness = SAMENESS_COST * np.log(np.maximum(self.sameness, LITTLE_SAMENESS))
        for_commonest = COMMONEST_COST * np.maximum(self.commonest, FEW_LISTS)
        return float(np.nansum([self.ndcg, self.later_ndcg, -for_sameness, -for_commonest]))

    @property
    def dislikes_attract(self) -> bool:
        return self.attraction > MOST_ATTRACTION


class Trial:
    """Cases that are kept whole, so that any weights can be tried on their lists."""

    def __init__(self) -> None:
        # These are most of a round's memory, so each keeps only its rows that are not all zero, and in 16 bits.
        self._tables: list[tuple[Bools, np.ndarray]] = []
        self._situations: list[Doubles] = []
        self._items: list[Indices] = []
        self._is_right: list[Bools] = []  # by candidate; for a like or a dislike, whether it is a lookalike
        self._cases: list[tuple[str, int, int, bool]] = []  # question, place, right items, whether of a regular

    def add(self, case: Case, table: Floats) -> None:
        question, place = case.prompt.question, case.prompt.place
        is_right = table[ROW.corated] > 0 if question in (LIKED, DISLIKED) else np.isin(case.items, case.prompt.targets)
        is_kept = _UNSEEN_ROWS & table.any(axis=1)
        self._tables.append((is_kept[_UNSEEN_ROWS], table[is_kept].astype(np.float16)))
        self._situations.append(case.situation)
        self._items.append(case.items)
        self._is_right.append(is_right)
        self._cases.append((question, place, len(case.prompt.targets), len(case.asker.steps.items) >= REGULAR_FROM))

    def judge(self, *formulas: Formula) -> "Judge":
        """The formulas after the first are directions, in which steps may be added to it."""
        weights = np.array([formula.matrix for formula in formulas], np.float32)[:, :, _UNSEEN_ROWS]
        networks = {
            k: network._replace(of_signals=network.of_signals.compress(_UNSEEN_ROWS, axis=1))
            for k, (_, network) in enumerate(formulas)
            if len(network.outputs)
        }
        starts = np.cumsum([0, *map(len, self._items)])
        scores = np.empty((len(formulas), starts[-1]), np.float32)
        by_case = np.split(scores, starts[1:-1], axis=1)
        for own, situation, (is_kept, halves) in zip(by_case, self._situations, self._tables, strict=True):
            table = np.zeros((len(is_kept), own.shape[1]), np.float32)
            table[is_kept] = halves
            own[:] = situation[: len(CONTEXTS)].astype(np.float32) @ weights @ table
            for k, network in networks.items():
                own[k] += network.scores(table, situation)
        cases = np.array(self._cases, [("question", "O"), ("place", "i8"), ("n_right", "i8"), ("is_regular", "?")])
        return Judge(scores, starts, np.concatenate(self._items), np.concatenate(self._is_right), cases)


class Judge:
    """Gives the figures of a formula, after any steps in the directions that it was made for."""

    def __init__(self, scores: Floats, starts: Longs, items: Indices, is_right: Bools, cases: np.ndarray) -> None:
        self._scores, self._starts = scores, starts
        # The place -1 stands for the end of a list that is short.
        self._items, self._is_right = np.append(items, -1), np.append(is_right, False)
        self._of = {question: cases["question"] == question for question in (NEW, LATER, LIKED, DISLIKED, AT_PRESENT)}
        self._ideal = np.cumsum(_GAINS)[cases["n_right"].clip(1, LIST_LENGTH) - 1]
        regulars = self._of[LATER] & cases["is_regular"]
        self._mailings = [regulars & (cases["place"] == place) for place in np.unique(cases["place"][regulars])]

    def figures(self, *steps: float) -> Figures:
        top = _tops(np.array([1, *steps], np.float32) @ self._scores, self._starts)
        hits = self._is_right[top]
        gains = hits @ _GAINS / self._ideal
        ndcg, later = (gains[self._of[name]].mean() if self._of[name].any() else np.nan for name in (NEW, LATER))
        n_shared = n_pairs = n_with_commonest = n_mailed = 0
        for mailing in self._mailings:
            counts, n_lists = np.bincount(self._items[top[mailing]].ravel() + 1)[1:], int(mailing.sum())
            n_shared += int(counts @ (counts - 1))
            n_pairs += n_lists * (n_lists - 1)
            n_with_commonest += int(counts.max(initial=0))
            n_mailed += n_lists
        n_listed = np.count_nonzero(np.bincount(self._items[top[self._of[LATER]]].ravel() + 1, minlength=1)[1:])
        liked, disliked = (hits[self._of[name]].sum() for name in (LIKED, DISLIKED))
        sameness = n_shared / (LIST_LENGTH * n_pairs) if n_pairs else np.nan
        # Where even a like brings few lookalikes, a few that are merely trending must not pass for attraction.
        attraction = disliked / max(liked, _FEW_LOOKALIKES * self._of[LIKED].sum()) if liked else np.nan
        commonest = n_with_commonest / n_mailed if n_pairs else np.nan
        if len(at_present := self._items[top[self._of[AT_PRESENT]]]):
            commonest = np.fmax(commonest, np.bincount(at_present.ravel() + 1)[1:].max(initial=0) / len(at_present))
        return Figures(float(ndcg), float(later), float(sameness), int(n_listed), attraction, commonest)


def keeps(n_next_cases: int) -> int:
    """One in this many cases of the next event goes into a trial."""
    return n_next_cases // _MOST_NEXT_CASES + 1


def balance(
    trial: Trial, network: Network, for_next: Doubles, for_both: Doubles, rng: np.random.Generator, deadline: float
) -> tuple[Doubles, Network]:
    """The genes and the network of highest merit, given genes fitted to the next event alone and to both questions."""
    start = gene_matrix(for_next)
    towards_both = gene_matrix(for_both) - start
    directions = [towards_both]
    for crowd in (_BURSTS, _FASHIONS):
        less_when_away = np.zeros_like(start)
        when_away = (start[FACT.always] + start[FACT.short_history] / 2) * crowd
        less_when_away[FACT.always], less_when_away[FACT.same_day] = -when_away, when_away
        directions += [-start * crowd, less_when_away]
    # On some sites, those who come back after long want what most people have wanted.
    classics_when_away = np.zeros_like(start)
    classics_when_away[FACT.always, ROW.trending_long], classics_when_away[FACT.same_day, ROW.trending_long] = 1.5, -1.5
    directions.append(classics_when_away)
    stronger_dislikes = np.zeros_like(start)
    stronger_dislikes[FACT.always, ROW.disliked_source] = -4.0
    directions.append(stronger_dislikes)
    less_network_when_away = Formula(np.zeros_like(start), network.scaled(present=0, away=-1))
    judge = trial.judge(Formula(start, network), *map(Formula, directions), less_network_when_away)
    # Unless the cases speak clearly for something else, the search stays at the genes that fit both questions.
    usual = np.array([*(direction is towards_both for direction in directions), False], float)

    def loss(steps: Doubles) -> float:
        figures = judge.figures(*steps)
        excess = figures.attraction - MOST_ATTRACTION / 3  # The rest is a margin for the held-out cases.
        return -figures.merit + _STEP_COST * float(np.square(steps - usual).sum()) + (1 + excess if excess > 0 else 0)

    none, whole = np.zeros(len(usual)), np.ones(len(usual))
    found = evolve(
        lambda population: np.array(list(map(loss, population))),
        none,
        whole,
        rng,
        seeds=[none, usual, np.maximum(usual, 0.25)],
        population=14,
        generations=20,
        deadline=deadline,
    )
    # A direction that the cases say nothing about would otherwise keep whatever step it had drifted to.
    best = found.best
    for is_this_one in np.eye(len(usual), dtype=bool):
        best = min(np.where(is_this_one, usual, best), best, key=loss)
    *of_genes, of_network = best
    return genes_of(start + np.tensordot(of_genes, directions, 1)), network.scaled(present=1, away=1 - of_network)


@kernel
def _tops(scores: Floats, starts: Longs) -> Longs:
    """For each run of scores, the places of its highest ones, best first, and then -1 if it has too few."""
    tops = np.full((len(starts) - 1, LIST_LENGTH), -1, np.int64)
    best = np.empty(LIST_LENGTH, np.float32)
    for case in range(len(tops)):
        best[:] = -np.inf
        for place in range(starts[case], starts[case + 1]):
            rank = LIST_LENGTH - 1
            if scores[place] > best[rank]:
                while rank and scores[place] > best[rank - 1]:
                    best[rank], tops[case, rank] = best[rank - 1], tops[case, rank - 1]
                    rank -= 1
                best[rank], tops[case, rank] = scores[place], place
    return tops
