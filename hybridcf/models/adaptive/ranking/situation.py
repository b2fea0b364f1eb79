"""What is known of an asker before any item is looked at."""

import numpy as np

from hybridcf.kernels.compile import Doubles, Indices, Kinds, kernel
from hybridcf.models.adaptive.places import numbered
from hybridcf.models.asker import Asker
from hybridcf.state.event_kinds import CART, PURCHASE
from hybridcf.state.interactions import VISIT_SECONDS
from hybridcf.state.state import State

# Each of these applies by a degree from 0 to 1, and a signal has a gene for each. With it is the end of their words.
CONTEXTS = {
    "always": "",
    "in_session": ", in the middle of a visit",
    "same_day": ", within a day of the last visit",
    "short_history": ", for a user with a short history",
}
# Only the network reads the others.
FACT = numbered(
    (
        *CONTEXTS,
        "same_hour",
        "history_length",
        "visit_length",
        "time_away",
        "time_on_last",
        "last_was_cart",
        "last_was_purchase",
        "last_popularity",
        "usual_popularity",
    )
)
N_FACTS = len(FACT)
_SESSION_SECONDS, _HOUR_SECONDS, _DAY_SECONDS, _SHORT_HISTORY = 120.0, 3600.0, 86_400.0, 5.0
_LONGEST_VISIT, _HABIT_DEPTH = 200, 10
# The network has seen no longer absence or history in most windows, and must not be led to extrapolate.
_LONGEST_ABSENCE, _LONGEST_HISTORY = 90 * _DAY_SECONDS, 2000


def situation_of(asker: Asker, state: State) -> Doubles:
    """The asker's facts, by `FACT`."""
    items, _, times, kinds = asker.steps
    return _facts(items, times, kinds, asker.now, state.kinds.table.like, state.timeline.item_counts)


@kernel
def _facts(items: Indices, times: Doubles, kinds: Kinds, now: float, like: Kinds, popularity: Indices) -> Doubles:
    """Counts and seconds are given as logarithms."""
    facts, away = np.zeros(N_FACTS), abs(now - times[-1]) if len(times) else np.inf
    facts[FACT.always] = 1
    facts[FACT.in_session] = 1 / (1 + away / _SESSION_SECONDS)
    facts[FACT.same_hour] = 1 / (1 + away / _HOUR_SECONDS)
    facts[FACT.same_day] = 1 / (1 + away / _DAY_SECONDS)
    facts[FACT.short_history] = 1 / (1 + len(times) / _SHORT_HISTORY)
    if len(times):
        visit_length, later = 0, now
        while visit_length < min(len(times), _LONGEST_VISIT) and later - times[-1 - visit_length] <= VISIT_SECONDS:
            later = times[-1 - visit_length]
            visit_length += 1
        facts[FACT.history_length] = np.log1p(min(len(times), _LONGEST_HISTORY))
        facts[FACT.visit_length] = np.log1p(visit_length)
        facts[FACT.time_away] = np.log1p(min(away, _LONGEST_ABSENCE) / 60)
        facts[FACT.time_on_last] = np.log1p(min(times[-1] - times[-min(len(times), 2)], _LONGEST_ABSENCE) / 10)
        facts[FACT.last_was_cart] = like[kinds[-1]] == CART
        facts[FACT.last_was_purchase] = like[kinds[-1]] == PURCHASE
        facts[FACT.last_popularity] = np.log1p(popularity[items[-1]])
        for item in items[-_HABIT_DEPTH:]:
            facts[FACT.usual_popularity] += np.log1p(popularity[item]) / min(len(items), _HABIT_DEPTH)
    return facts
