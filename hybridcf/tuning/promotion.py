"""Whether new weights beat the live ones by more than noise."""

import numpy as np

from hybridcf.kernels.compile import Doubles, Indices

CONFIDENCE = 0.99
# A user's cases share their errors. Long runs still count as several, or a few heavy users would be all the evidence.
_CASES_A_CLUSTER = 25


def wins(new_losses: Doubles, live_losses: Doubles, users: Indices) -> bool:
    """A one-sided paired t-test on held-out cases, with errors clustered by user.

    >>> users, live = np.arange(40, dtype=np.int32), np.ones(40)
    >>> wins(live - np.resize([0.3, -0.1], 40), live, users), wins(live - np.resize([0.3, -0.28], 40), live, users)
    (True, False)
    """
    from scipy.special import stdtrit  # Serving need not load it.

    gains = (live_losses - new_losses)[np.argsort(users, kind="stable")]
    _, firsts, counts = np.unique(np.sort(users), return_index=True, return_counts=True)
    starts = np.flatnonzero((np.arange(len(users)) - np.repeat(firsts, counts)) % _CASES_A_CLUSTER == 0)
    if len(starts) < 2 or not gains.mean() > 1e-9:
        return False
    deviations = np.add.reduceat(gains - gains.mean(), starts)
    error = np.sqrt(np.square(deviations).sum() * len(starts) / (len(starts) - 1)) / len(gains)
    return bool(gains.mean() > stdtrit(len(starts) - 1, CONFIDENCE) * error)
