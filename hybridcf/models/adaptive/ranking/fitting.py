"""Fits one question's genes to the likelihood of each right item among the candidates of its moment."""

import time
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hybridcf.kernels.compile import Doubles, Floats, Longs, kernel, vector_kernel
from hybridcf.models.adaptive.ranking.cases import Case
from hybridcf.models.adaptive.ranking.formula import Formula
from hybridcf.models.adaptive.ranking.genes import GENES, UNTUNED, gene_matrix, genes_of
from hybridcf.models.adaptive.ranking.network import Network
from hybridcf.models.adaptive.ranking.signals import SIGNALS
from hybridcf.tuning.genetic import evolve

# A case keeps its right item, its strongest rivals under the live weights, and a sample that stands for the rest.
_SLOTS, _STRONG_RIVALS = 32, 12
VALUE_STEP = 1 / 512  # Signals are kept in 16 bits, which halves the memory of a round.
_LARGEST_WEIGHT, _STEP = 4.0, 0.25
_LARGEST_LEAD = 30  # Its odds still fit in 32 bits.
_POPULATION, _GENERATIONS, _POLISH_STEPS = 16, 12, 150

_SIGNS = np.array([gene.signal.sign for gene in GENES])
_LEAST = UNTUNED * [gene.signal.keeps for gene in GENES]
_LOWER, _UPPER = np.where(_SIGNS > 0, _LEAST, -_LARGEST_WEIGHT), np.where(_SIGNS < 0, _LEAST, _LARGEST_WEIGHT)
# A Gaussian prior: a signal that the window says little about, such as a newcomer's segment, stays where it starts.
_PRIOR_PRECISION = np.array([3.0 if gene.is_plain else 10.0 for gene in GENES])


class Fitting(NamedTuple):
    """The first slot of each case holds its right item."""

    values: NDArray[np.int16]  # [case, signal in use, slot], in VALUE_STEP
    stands_for: Floats  # [case, slot]: how many candidates
    situations: Doubles  # [case, FACT]
    rows: Longs  # the row of each signal in use

    def beside(self, network: Network) -> "Fitting":
        """The cases as genes see them that add to this network: each rival stands for as many as it has the odds of."""
        if not len(network.outputs):
            return self
        own = network._replace(of_signals=network.of_signals.take(self.rows, axis=1) * np.float32(VALUE_STEP))
        cases = zip(self.values, self.situations, strict=True)
        scores = np.array([own.scores(values.astype(np.float32), situation) for values, situation in cases])
        odds = np.exp((scores - scores[:, :1]).clip(-_LARGEST_LEAD, _LARGEST_LEAD))
        return self._replace(stands_for=(self.stands_for * odds).astype(np.float32))


class Rivals:
    """Collects a `Fitting` from cases, of which it takes at most `size` right items."""

    def __init__(self, size: int, live: Formula, lists_seen: bool, rng: np.random.Generator) -> None:
        self._rows = np.flatnonzero([lists_seen or not signal.of_seen for signal in SIGNALS])
        self._values = np.zeros((size, len(self._rows), _SLOTS), np.int16)
        self._stands_for = np.zeros((size, _SLOTS), np.float32)
        self._situations: list[Doubles] = []
        self._questions: list[str] = []
        self._live, self._rng = live, rng

    def add(self, case: Case) -> None:
        if targets := [target for target in case.targets if target >= 0]:
            by_score = np.argsort(-self._live.scores(case.table, case.situation))
            table = case.table[self._rows]
            for target in targets:
                k, rivals = len(self._situations), by_score[by_score != target]
                _keep_rivals(table, target, rivals, self._rng.random(), self._values[k], self._stands_for[k])
                self._situations.append(case.situation)
                self._questions.append(case.prompt.question)

    def fitting(self, leaving_out: str = "") -> Fitting:
        """The cases of every question but one, with the signals that any case has."""
        kept = np.flatnonzero([question != leaving_out for question in self._questions])
        in_use = np.flatnonzero(self._values[: len(self._questions)].any(axis=(0, 2)))
        values = self._values[np.ix_(kept, in_use)]
        return Fitting(values, self._stands_for[kept], np.array(self._situations)[kept], self._rows[in_use])


def search(
    fitting: Fitting, live: Doubles, prior: Doubles, rng: np.random.Generator, deadline: float
) -> tuple[Doubles, list[float]]:
    """The genetic algorithm, then a gradient polish of its best. The curve's last point is the polished loss."""

    def losses(population: Doubles) -> Doubles:
        return np.array([_objective(genes, fitting, prior, False)[0] for genes in population])

    # With this many genes, a search of the whole range would breed nothing as good as its seeds.
    lower = np.maximum(np.minimum(live, prior) - _STEP, _LOWER)
    upper = np.minimum(np.maximum(live, prior) + _STEP, _UPPER)
    found = evolve(
        losses,
        lower,
        upper,
        rng,
        seeds=[live, prior],
        population=_POPULATION,
        generations=_GENERATIONS,
        deadline=deadline,
    )
    best, loss = polish(fitting, found.best, prior, deadline)
    return best, [*found.curve, loss]


def polish(fitting: Fitting, genes: Doubles, prior: Doubles, deadline: float) -> tuple[Doubles, float]:
    from scipy.optimize import Bounds, minimize  # slow to import, and serving does not need it

    def stop_when_late(intermediate_result: object) -> None:
        if time.thread_time() > deadline:
            raise StopIteration

    options = {"maxiter": _POLISH_STEPS, "maxcor": 30, "ftol": 1e-7}
    bounds = Bounds(_LOWER, _UPPER)
    found = minimize(
        _objective,
        genes,
        (fitting, prior, True),
        "L-BFGS-B",
        jac=True,
        bounds=bounds,
        callback=stop_when_late,
        options=options,
    )
    return found.x, float(found.fun)


def _objective(genes: Doubles, fitting: Fitting, prior: Doubles, with_slope: bool) -> tuple[float, Doubles]:
    """The mean loss with the prior's pull, and its gradient."""
    loss, slope = rank_loss(fitting, gene_matrix(genes), with_slope)
    pull, n_cases = _PRIOR_PRECISION * (genes - prior), len(fitting.values)
    return (loss + 0.5 * float(pull @ (genes - prior))) / n_cases, (genes_of(slope) + pull) / n_cases


@kernel
def _keep_rivals(
    table: Floats, target: int, rivals: Longs, phase: float, values: NDArray[np.int16], stands_for: Floats
) -> None:
    """Write the signals of the right item, of the first `rivals`, and of an even sample of the rest.

    The sample starts at `phase` of a step.
    """
    stride = max(1.0, (len(rivals) - _STRONG_RIVALS) / (_SLOTS - 1 - _STRONG_RIVALS))
    for slot in range(min(_SLOTS, 1 + len(rivals))):
        if slot <= _STRONG_RIVALS:
            item, stands_for[slot] = rivals[slot - 1] if slot else target, 1
        else:
            place = _STRONG_RIVALS + int((slot - 1 - _STRONG_RIVALS + phase) * stride)
            item, stands_for[slot] = rivals[min(place, len(rivals) - 1)], stride
        for signal in range(len(table)):
            values[signal, slot] = min(max(round(table[signal, item] / VALUE_STEP), -32_000), 32_000)


@vector_kernel
def rank_loss(fitting: Fitting, genes: Doubles, with_slope: bool) -> tuple[float, Doubles]:
    """The sum over cases of -log(the right item's softmax share), and its gradient."""
    values, stands_for, situations, rows = fitting
    loss, slope, odds = 0.0, np.zeros(genes.shape), np.empty(_SLOTS, np.float32)
    for case in range(len(values)):
        odds[:] = 0
        for signal, row in enumerate(rows):
            weight = 0.0
            for context in range(len(genes)):
                weight += situations[case, context] * genes[context, row] * VALUE_STEP
            for slot in range(_SLOTS):
                odds[slot] += np.float32(weight) * np.float32(values[case, signal, slot])
        top = odds[0]
        for slot in range(_SLOTS):
            top = max(top, odds[slot] if stands_for[case, slot] else top)
        loss += top - odds[0]
        total = 0.0
        for slot in range(_SLOTS):
            odds[slot] = stands_for[case, slot] * np.exp(min(odds[slot] - top, np.float32(0)))
            total += odds[slot]
        loss += np.log(total)
        for signal in range(len(rows) if with_slope else 0):
            expected = np.float32(0)
            for slot in range(_SLOTS):
                expected += odds[slot] * np.float32(values[case, signal, slot])
            lead = (expected / total - values[case, signal, 0]) * VALUE_STEP
            for context in range(len(genes)):
                slope[context, rows[signal]] += situations[case, context] * lead
    return loss, slope
