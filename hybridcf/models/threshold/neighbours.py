"""Each case's possible neighbours in flat arrays, and predictions from them: equations 1, 4, 5 and 8 to 10."""

from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Doubles, Floats, Indices, Longs, kernel, vector_kernel, with_fixed_types
from hybridcf.kernels.fast_math import kth_smallest, single
from hybridcf.models.asker import Subject
from hybridcf.models.shared.attribute_summary import summarise
from hybridcf.models.shared.cases import ITEM_SIDE, USER_SIDE, append_side, bounds_of_part, empty_bounds, side_bounds
from hybridcf.models.shared.co_ratings import (
    DEVIATION,
    MAX_LIST,
    Centring,
    Evidence,
    OverlapCache,
    bias_of_ratings,
    compare_both_sides,
    pearson,
)
from hybridcf.models.threshold.codes import code_similarities, coded, item_codes, user_codes
from hybridcf.state.fields.attributes import description_in
from hybridcf.state.state import State

# The paper's w1 to w5: the share of Pearson and the threshold, each by side, and then the share of the user side.
PEARSON_GENES, THRESHOLD_GENES, USER_SIDE_GENE = slice(0, 2), slice(2, 4), 4
_NEVER = -1.0  # a similarity below every threshold


class ThresholdCases(NamedTuple):
    """What is known of each neighbour of each case. No gene changes it."""

    bounds: Longs  # read with `side_bounds`
    pearson: Floats
    attribute_similarity: Floats
    deviation: Floats
    means: Doubles  # [case, side]

    @classmethod
    def empty(cls, n_cases: int, n_neighbours: int) -> "ThresholdCases":
        pearsons, alike, deviations = np.empty((3, n_neighbours), np.float32)
        return cls(empty_bounds(n_cases), pearsons, alike, deviations, np.empty((n_cases, 2)))

    def part(self, start: int, stop: int) -> "ThresholdCases":
        return self._replace(bounds=bounds_of_part(self.bounds, start, stop), means=self.means[start:stop])


class ThresholdCaseWriter:
    """Fills `ThresholdCases` from a state."""

    def __init__(self) -> None:
        self._overlaps = OverlapCache()
        self._codes = np.zeros((0, 2)), np.zeros((0, 2))
        self._coded_at: tuple[object, ...] = ()

    def write(self, cases: ThresholdCases, state: State, subject: Subject, items: Indices) -> None:
        """Write one case for each item. The item side is in the order of the history."""
        of_users, of_items = state.users.attributes, state.items.attributes
        if self._coded_at != (versions := (of_users, of_users.version, of_items, of_items.version)):
            self._codes, self._coded_at = (user_codes(summarise(of_users)), item_codes(summarise(of_items))), versions
        low, high = state.seen_range
        centring = Centring(float(state.mean_rating), (high - low) or 1.0)
        _write_cases(cases, self._overlaps.evidence(state, subject, centring), subject, items, *self._codes)

    def of(self, state: State, subject: Subject, items: Indices) -> ThresholdCases:
        cases = ThresholdCases.empty(len(items), len(items) * (min(len(subject.items), MAX_LIST) + MAX_LIST))
        self.write(cases, state, subject, items)
        return cases


@with_fixed_types
@kernel
def _write_cases(
    cases: ThresholdCases, evidence: Evidence, subject: Subject, items: Indices, of_users: Doubles, of_items: Doubles
) -> None:
    """Write the subject's case for each item. `of_users` and `of_items` are the tables of attribute codes."""
    bounds, pearsons, alike, deviations, means = cases
    overlaps, centring, unit = evidence.overlaps, evidence.centring, evidence.centring.unit
    user_tokens, item_tokens = evidence.user_tokens, evidence.item_tokens
    own_bias = bias_of_ratings(subject.values, centring)
    history = subject.items[-MAX_LIST:]
    coded_history = coded(history, item_tokens, of_items)
    for case, item in enumerate(items):
        target = compare_both_sides(evidence, subject.user, own_bias, item, MAX_LIST)
        means[case, USER_SIDE] = centring.mean + unit * own_bias
        means[case, ITEM_SIDE] = centring.mean + unit * target.bias

        # With no ratings there is no Pearson, so attribute similarity takes its place and is all that counts.
        start = append_side(bounds, case, USER_SIDE, len(target.raters))
        coded_raters = coded(target.raters, user_tokens, of_users)
        code_similarities(subject.attributes, coded_raters, user_tokens, of_users, alike[start:])
        for at, row in enumerate(overlaps.rows[: len(target.raters)], start):
            pearsons[at] = pearson(overlaps.user_sums, row) if len(history) else alike[at]
            deviations[at] = unit * overlaps.user_sums[row, DEVIATION]

        start = append_side(bounds, case, ITEM_SIDE, len(history))
        code_similarities(description_in(item_tokens, item), coded_history, item_tokens, of_items, alike[start:])
        for at, slot in enumerate(range(len(history)), start):
            pearsons[at] = pearson(overlaps.item_sums, slot) if target.n_ratings else alike[at]
            deviations[at] = unit * overlaps.item_sums[slot, DEVIATION]
            if history[slot] == item:
                pearsons[at] = alike[at] = _NEVER


@vector_kernel
def similarity(pearson: float, attribute_similarity: float, weight: float) -> float:
    """weight * Pearson + (1 - weight) * attribute similarity, in a form that is exact where the two are equal."""
    return attribute_similarity + weight * (pearson - attribute_similarity)


@vector_kernel
def cut_for_nearest(pearsons: Floats, alike: Floats, weight: float, k_nearest: int) -> float:
    """The threshold that admits the k most similar, and those tied with the last. A negative one never counts."""
    if len(pearsons) <= k_nearest:
        return 0.0
    similarities = np.empty(len(pearsons), np.float32)
    for k in range(len(pearsons)):
        found = similarity(pearsons[k], alike[k], single(weight))
        similarities[k] = found if found > 0 else 0
    return kth_smallest(similarities, len(pearsons) - k_nearest + 1)


@vector_kernel
def predict_sides(cases: ThresholdCases, weights: Floats, thresholds: Floats, k_nearest: int) -> Floats:
    """[side, case, chromosome]: the side's mean plus the similarity-weighted mean deviation of its neighbours.

    Neighbours are those at or above the threshold or, if `k_nearest` is not 0, that many of the most similar.
    `weights` and `thresholds` are by side and chromosome.
    """
    bounds, pearsons, alike, deviations, means = cases
    predictions = np.empty((2, len(means), weights.shape[1]), np.float32)
    for case, side in np.ndindex(means.shape):
        start, stop = side_bounds(bounds, case, side)
        for chromosome in range(weights.shape[1]):
            weight, threshold = weights[side, chromosome], thresholds[side, chromosome]
            if k_nearest:
                threshold = single(cut_for_nearest(pearsons[start:stop], alike[start:stop], weight, k_nearest))
            mass = weighted = single(0)
            for at in range(np.uint64(start), np.uint64(stop)):
                found = similarity(pearsons[at], alike[at], weight)
                found = found if found >= threshold else single(0)
                mass += found
                weighted += found * deviations[at]
            predictions[side, case, chromosome] = means[case, side] + (weighted / mass if mass > 0 else 0)
    return predictions


def predict_cases(cases: ThresholdCases, genes: Doubles, k_nearest: int, limits: tuple[float, float]) -> Floats:
    """[case, chromosome]: w5 * user side + (1 - w5) * item side, within `limits`. `genes` has w1 to w5 a row."""
    by_gene = np.ascontiguousarray(genes.T, np.float32)
    user_side, item_side = predict_sides(cases, by_gene[PEARSON_GENES], by_gene[THRESHOLD_GENES], k_nearest)
    low, high = limits
    mixed: Floats = np.minimum(np.maximum(item_side + by_gene[USER_SIDE_GENE] * (user_side - item_side), low), high)
    return mixed
