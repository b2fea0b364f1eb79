"""What a report says. It names no user."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import msgspec

Verdict = Literal["baseline", "too_early", "better", "worse", "mixed"]
VERDICTS: dict[Verdict, str] = {
    "baseline": "the baseline",
    "too_early": "too early to tell",
    "better": "better",
    "worse": "worse",
    "mixed": "better in some rates and worse in others",
}


class RateKind(NamedTuple):
    words: str
    is_share: bool


RATES = {
    "click_rate": RateKind("Users who clicked", is_share=True),
    "clicks_per_user": RateKind("Items clicked per user", is_share=False),
    "purchase_rate": RateKind("Users who bought", is_share=True),
    "value_per_user": RateKind("Value per user", is_share=False),
    "total_value_per_user": RateKind("Value per user, whole shop", is_share=False),
}


class Estimate(msgspec.Struct):
    """The bounds are None while too few users have done anything, and the value too while there is no user."""

    value: float | None = None
    low: float | None = None
    high: float | None = None


class Rate(Estimate):
    difference: Estimate | None = None  # from the baseline's rate
    verdict: Verdict = "baseline"


class VariantFigures(msgspec.Struct):
    share: float
    started: float
    ended: float | None
    users: int  # who were shown this variant first
    switched: int  # those of them who, after a merge, were also shown another
    lists: int
    events: dict[str, int]
    value: float  # of the purchases, less refunds
    values: dict[str, float]  # of the other events, by name
    rates: dict[str, Rate]
    verdict: Verdict


class ExperimentFigures(msgspec.Struct):
    placement: str
    first_version: int
    last_version: int
    is_live: bool
    variants: dict[str, VariantFigures]


Report = dict[str, dict[str, VariantFigures]]


def by_placement(experiments: Iterable[ExperimentFigures], version: int | None = None) -> Report:
    """The experiments that are live, or that were under an earlier version of the placements."""
    return {
        each.placement: each.variants
        for each in experiments
        if (each.is_live if version is None else each.first_version <= version <= each.last_version)
    }
