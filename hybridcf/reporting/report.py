"""Each variant's totals, and its rates by user beside the baseline's."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hybridcf.kernels.compile import Bools, Doubles, Indices, Kinds, Longs
from hybridcf.placements.experiments import Experiment
from hybridcf.placements.exposures import ENTRY_FIELDS
from hybridcf.placements.figures import RATES, Estimate, ExperimentFigures, Rate, VariantFigures, Verdict
from hybridcf.reporting import intervals
from hybridcf.reporting.credit import Credits, credits_in, owners_of
from hybridcf.state.event_kinds import PURCHASE
from hybridcf.state.state import State

BASELINE = "control"  # If no variant has this name, the first one is the baseline.
_N_KINDS = 256


class Participants(NamedTuple):
    """Those who were shown a list of one experiment. A user and the visitors merged into them are one.

    Each counts for the variant that they were shown first. Any later choice would depend on what they have done.
    """

    owners: Indices  # ascending; an id that has sent nothing gets a number beyond those of the users
    variants: Kinds
    since: Doubles
    has_switched: Bools


class Outcomes(NamedTuple):
    """What some users have done in one experiment."""

    variants: Kinds  # by participant, as are the next two
    has_switched: Bools
    by_rate: dict[str, Doubles]
    n_events: Longs  # [variant, kind], of those that are credited to it
    values: Doubles  # the same, without purchases
    purchase_values: Doubles  # by variant


class Tally(NamedTuple):
    """One slice of the users. Slices add up, so that no more sleepers than one has are ever awake for a report."""

    id_hashes: NDArray[np.uint64]
    by_experiment: dict[int, Outcomes]


def tally_of(state: State, user_ids: Iterable[str], earlier: Sequence[Tally]) -> Tally:
    """Those of these users who are in memory and in no earlier slice. Requires: merges link none to any other."""
    return _Slice(state, user_ids, earlier).tally(with_silent=False)


def experiment_figures(state: State, earlier: Sequence[Tally] = ()) -> list[ExperimentFigures]:
    """The figures of the earlier slices together with everyone else."""
    if not state.experiments.kept:
        return []
    tallies = [*earlier, _Slice(state, state.users.index, earlier).tally(with_silent=True)]
    figures = []
    for each in state.experiments.kept:
        parts = [tally.by_experiment[each.number] for tally in tallies if each.number in tally.by_experiment]
        variants = _variants(state, each, _joined(parts))
        figures.append(ExperimentFigures(each.name, each.first_version, each.last_version, not each.ended, variants))
    return figures


def _joined(parts: Sequence[Outcomes]) -> Outcomes:
    return Outcomes(
        np.concatenate([part.variants for part in parts]),
        np.concatenate([part.has_switched for part in parts]),
        {rate: np.concatenate([part.by_rate[rate] for part in parts]) for rate in parts[0].by_rate},
        np.sum([part.n_events for part in parts], axis=0),
        np.sum([part.values for part in parts], axis=0),
        np.sum([part.purchase_values for part in parts], axis=0),
    )


def _variants(state: State, experiment: Experiment, outcomes: Outcomes) -> dict[str, VariantFigures]:
    def by_event(by_kind: np.ndarray) -> dict[str, Any]:
        return {state.kinds.names[kind].name: by_kind.item(kind) for kind in np.flatnonzero(by_kind)}

    names = list(experiment.tokens)
    shown = [name for name, variant in experiment.placement.variants.items() if variant.share]
    baseline = BASELINE if BASELINE in shown else shown[0]
    in_baseline = outcomes.variants == names.index(baseline)
    # All of an experiment's comparisons share one chance of a false alarm.
    alpha = intervals.ALPHA / (len(RATES) * max(1, len(shown) - 1))
    figures = {}
    for name, variant in experiment.placement.variants.items():
        place = names.index(name)
        in_variant = outcomes.variants == place
        # Workers hold their users in different orders, and a sum of floats depends on its order.
        rates = {
            rate: _rate(rate, np.sort(own[in_variant]), None if name == baseline else np.sort(own[in_baseline]), alpha)
            for rate, own in outcomes.by_rate.items()
        }
        figures[name] = VariantFigures(
            share=variant.share,
            started=experiment.started,
            ended=experiment.ended,
            users=int(in_variant.sum()),
            switched=int(outcomes.has_switched[in_variant].sum()),
            lists=state.experiments.n_lists[experiment.tokens[name]],
            events=by_event(outcomes.n_events[place]),
            value=round(outcomes.purchase_values.item(place), 6),
            values=by_event(outcomes.values[place].round(6)),
            rates=rates,
            verdict=_overall({rate.verdict for rate in rates.values()}),
        )
    return figures


class _Slice:
    def __init__(self, state: State, user_ids: Iterable[str], earlier: Sequence[Tally]) -> None:
        self._state = state
        self._counted = np.concatenate([np.zeros(0, np.uint64), *(tally.id_hashes for tally in earlier)])
        present = list(filter(state.users.index.__contains__, user_ids))
        hashes = np.frombuffer(b"".join(map(state.experiments.hash_id, present)), "<u8")
        order = hashes.argsort()
        order = order[~np.isin(hashes[order], self._counted)]
        self._id_hashes = hashes[order]
        self._users_by_hash = state.users.find(present)[order]
        self._credits = credits_in(state, np.sort(self._users_by_hash))
        self._purchases = self._credits.take(self._is_purchase(self._credits))

    def tally(self, with_silent: bool) -> Tally:
        """The silent are those who were shown a list, and whom no slice has because they have sent nothing."""
        experiments = self._state.experiments.kept
        return Tally(self._id_hashes, {each.number: self._of_experiment(each, with_silent) for each in experiments})

    def _of_experiment(self, experiment: Experiment, with_silent: bool) -> Outcomes:
        tokens = list(experiment.tokens.values())
        credits = self._credits.take(np.isin(self._credits.tokens, tokens))
        people = self._participants(experiment, with_silent)
        n_events, values, purchase_values = [], [], []
        for own in (credits.take(credits.tokens == token) for token in tokens):
            is_purchase = self._is_purchase(own)
            n_events.append(np.bincount(own.kinds, minlength=_N_KINDS))
            values.append(np.bincount(own.kinds, own.values * ~is_purchase, _N_KINDS))
            purchase_values.append(math.fsum(own.values[is_purchase]))
        by_rate = self._outcomes(people, credits, experiment.ended or math.inf)
        totals = np.array(n_events, np.int64), np.array(values, np.float64), np.array(purchase_values)
        return Outcomes(people.variants, people.has_switched, by_rate, *totals)

    def _participants(self, experiment: Experiment, with_silent: bool) -> Participants:
        buckets = self._state.experiments.exposures[experiment.number].buckets
        entries = np.frombuffer(b"".join(buckets[number] for number in sorted(buckets)), ENTRY_FIELDS)
        hashes = entries["id_hash"]
        entries = entries[~np.isin(hashes, self._counted) if with_silent else np.isin(hashes, self._id_hashes)]
        owners = len(self._state.users) + np.arange(len(entries), dtype=np.int32)
        is_known = np.isin(entries["id_hash"], self._id_hashes)
        senders = self._users_by_hash[self._id_hashes.searchsorted(entries["id_hash"][is_known])]
        owners[is_known] = owners_of(self._state, senders, entries["time"][is_known])
        order = np.lexsort((entries["id_hash"], entries["time"], owners))
        entries = entries[order]
        people, firsts, person = np.unique(owners[order], return_index=True, return_inverse=True)
        variants = entries["variant"][firsts]
        n_others = np.bincount(person, entries["variant"] != variants[person], len(people))
        return Participants(people, variants, entries["time"][firsts], n_others > 0)

    def _outcomes(self, people: Participants, credits: Credits, until: float) -> dict[str, Doubles]:
        """By rate: each participant's number."""

        def summed(events: Credits, numbers: Doubles | None = None) -> Doubles:
            counts = np.isin(events.owners, people.owners)
            places = people.owners.searchsorted(events.owners[counts])
            return np.bincount(places, None if numbers is None else numbers[counts], len(people.owners)).astype(float)

        table = self._state.kinds.table
        wanted = credits.take(~table.is_against[credits.kinds] & ~table.takes_back[credits.kinds])
        is_first_of_item = (np.diff(wanted.owners, prepend=-1) != 0) | (np.diff(wanted.items, prepend=-1) != 0)
        n_items = summed(wanted.take(is_first_of_item))
        bought = credits.take(self._is_purchase(credits) & ~credits.is_refunded)
        anywhere = self._purchases.take(np.isin(self._purchases.owners, people.owners))
        since = people.since[people.owners.searchsorted(anywhere.owners)]
        anywhere = anywhere.take((since <= anywhere.times) & (anywhere.times < until))
        return {
            "click_rate": np.sign(n_items),
            "clicks_per_user": n_items,
            "purchase_rate": np.sign(summed(bought)),
            "value_per_user": summed(bought, bought.values),
            "total_value_per_user": summed(anywhere, anywhere.values),
        }

    def _is_purchase(self, credits: Credits) -> Bools:
        is_purchase: Bools = self._state.kinds.table.like[credits.kinds] == PURCHASE
        return is_purchase


def _rate(name: str, outcomes: Doubles, baseline: Doubles | None, alpha: float) -> Rate:
    own = intervals.share_of(outcomes) if RATES[name].is_share else intervals.mean_of(outcomes)
    if baseline is None:
        return Rate(own.value, own.low, own.high)
    difference = intervals.difference_of(outcomes, baseline, alpha)
    return Rate(own.value, own.low, own.high, difference, _verdict(difference))


def _verdict(difference: Estimate) -> Verdict:
    if difference.low is not None and difference.low > 0:
        return "better"
    return "worse" if difference.high is not None and difference.high < 0 else "too_early"


def _overall(verdicts: set[Verdict]) -> Verdict:
    decided = verdicts - {"too_early"}
    return "mixed" if len(decided) > 1 else next(iter(decided), "too_early")
