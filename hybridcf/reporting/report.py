"""Each variant's totals, and its rates by user beside the baseline's."""

import math
from typing import Any, NamedTuple

import numpy as np

from hybridcf.kernels.compile import Bools, Doubles, Indices, Kinds
from hybridcf.placements.experiments import Experiment
from hybridcf.placements.exposures import ENTRY_FIELDS
from hybridcf.placements.figures import RATES, Estimate, ExperimentFigures, Rate, VariantFigures, Verdict
from hybridcf.reporting import intervals
from hybridcf.reporting.credit import Credits, credits_in, owners_of
from hybridcf.state.event_kinds import PURCHASE
from hybridcf.state.state import State

BASELINE = "control"  # If no variant has this name, the first one is the baseline.


class Participants(NamedTuple):
    """Those who were shown a list of one experiment. A user and the visitors merged into them are one.

    Each counts for the variant that they were shown first. Any later choice would depend on what they have done.
    """

    owners: Indices  # ascending; an id that has sent nothing gets a number beyond those of the users
    variants: Kinds
    since: Doubles
    has_switched: Bools


def experiment_figures(state: State) -> list[ExperimentFigures]:
    if not state.experiments.kept:
        return []
    reporter = _Reporter(state)
    return [
        ExperimentFigures(each.name, each.first_version, each.last_version, not each.ended, reporter.variants(each))
        for each in state.experiments.kept
    ]


class _Reporter:
    def __init__(self, state: State) -> None:
        self._state = state
        self._credits = credits_in(state)
        self._purchases = self._credits.take(self._is_purchase(self._credits))
        hashes = np.frombuffer(b"".join(map(state.experiments.hash_id, state.users.index)), "<u8")
        order = hashes.argsort()
        self._id_hashes = hashes[order]
        self._users_by_hash = np.fromiter(state.users.index.values(), np.int32)[order]

    def variants(self, experiment: Experiment) -> dict[str, VariantFigures]:
        names = list(experiment.tokens)
        credits = self._credits.take(np.isin(self._credits.tokens, list(experiment.tokens.values())))
        people = self._participants(experiment)
        outcomes = self._outcomes(people, credits, experiment.ended or math.inf)
        shown = [name for name, variant in experiment.placement.variants.items() if variant.share]
        baseline = BASELINE if BASELINE in shown else shown[0]
        in_baseline = people.variants == names.index(baseline)
        # All of an experiment's comparisons share one chance of a false alarm.
        alpha = intervals.ALPHA / (len(RATES) * max(1, len(shown) - 1))
        figures = {}
        for name, variant in experiment.placement.variants.items():
            token, in_variant = experiment.tokens[name], people.variants == names.index(name)
            # Workers hold their users in different orders, and a sum of floats depends on its order.
            rates = {
                rate: _rate(
                    rate, np.sort(own[in_variant]), None if name == baseline else np.sort(own[in_baseline]), alpha
                )
                for rate, own in outcomes.items()
            }
            own_credits = credits.take(credits.tokens == token)
            is_purchase = self._is_purchase(own_credits)
            figures[name] = VariantFigures(
                share=variant.share,
                started=experiment.started,
                ended=experiment.ended,
                users=int(in_variant.sum()),
                switched=int(people.has_switched[in_variant].sum()),
                lists=self._state.experiments.n_lists[token],
                events=self._by_event(np.bincount(own_credits.kinds)),
                value=round(math.fsum(own_credits.values[is_purchase]), 6),
                values=self._by_event(np.bincount(own_credits.kinds, own_credits.values * ~is_purchase).round(6)),
                rates=rates,
                verdict=_overall({rate.verdict for rate in rates.values()}),
            )
        return figures

    def _participants(self, experiment: Experiment) -> Participants:
        buckets = self._state.experiments.exposures[experiment.number].buckets
        entries = np.frombuffer(b"".join(buckets[number] for number in sorted(buckets)), ENTRY_FIELDS)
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

    def _by_event(self, by_kind: np.ndarray) -> dict[str, Any]:
        return {self._state.kinds.names[kind].name: by_kind.item(kind) for kind in np.flatnonzero(by_kind)}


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
