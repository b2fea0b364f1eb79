"""Intervals that may be looked at every day: each holds at all times together, not at one time that was fixed before.

They are asymptotic confidence sequences with a normal mixture (Waudby-Smith and others, "Time-uniform central limit
theory and asymptotic confidence sequences"). With n users, the half-width in standard errors is

    sqrt((1 + 1/r) * log((1 + r) / alpha^2)),   r = n / 200

where an interval for one look would have 1.96. An outcome is one number for each user.
"""

import math

import numpy as np

from hybridcf.kernels.compile import Doubles
from hybridcf.placements.figures import Estimate

ALPHA = 0.05
# The normal approximation needs this many users with an outcome other than 0.
MIN_ACTIVE_USERS = 10
_USERS_PER_STEP = 200  # This makes the intervals tightest at a few thousand users, and nearly as tight at a million.


def standard_errors(n_users: float, alpha: float) -> float:
    """The half-width of an interval.

    >>> [round(standard_errors(n, 0.05), 1) for n in (100, 2000, 1_000_000)]
    [4.4, 3.0, 3.8]
    """
    steps = n_users / _USERS_PER_STEP
    return math.sqrt((1 + 1 / steps) * math.log((1 + steps) / alpha**2))


def share_of(outcomes: Doubles) -> Estimate:
    """The share of ones, with Wilson's form of the interval, which also holds near 0 and 1."""
    if not (n := len(outcomes)):
        return Estimate()
    share, pull = float(outcomes.mean()), standard_errors(n, ALPHA) ** 2 / n
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return Estimate(share, max(0.0, min(share, centre - reach)), min(1.0, max(share, centre + reach)))


def mean_of(outcomes: Doubles) -> Estimate:
    if not (n := len(outcomes)):
        return Estimate()
    mean = float(outcomes.mean())
    if np.count_nonzero(outcomes) < MIN_ACTIVE_USERS:
        return Estimate(mean)
    reach = standard_errors(n, ALPHA) * math.sqrt(outcomes.var(ddof=1) / n)
    return Estimate(mean, max(mean - reach, min(0.0, float(outcomes.min()))), mean + reach)


def difference_of(outcomes: Doubles, baseline: Doubles, alpha: float) -> Estimate:
    """The first mean less the second.

    A small variant that has missed the rare large orders also underrates its own variance, and would be called worse.
    So the standard error is the larger of Welch's and the one from all users together.
    """
    if not (len(outcomes) and len(baseline)):
        return Estimate()
    difference = float(outcomes.mean() - baseline.mean())
    everyone = np.append(outcomes, baseline)
    if np.count_nonzero(everyone) / len(everyone) * min(len(outcomes), len(baseline)) < MIN_ACTIVE_USERS:
        return Estimate(difference)
    inverse_size = 1 / len(outcomes) + 1 / len(baseline)
    welch = outcomes.var(ddof=1) / len(outcomes) + baseline.var(ddof=1) / len(baseline)
    reach = standard_errors(4 / inverse_size, alpha) * math.sqrt(max(welch, everyone.var(ddof=1) * inverse_size))
    return Estimate(difference, difference - reach, difference + reach)
