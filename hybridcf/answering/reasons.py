"""From what a model says produced its scores to the `because` of each entry."""

import numpy as np

from hybridcf.answering.pipeline import Entries
from hybridcf.messages.answers import Because, Influence
from hybridcf.messages.values import as_sent
from hybridcf.models.asker import Steps
from hybridcf.models.base import Explanation
from hybridcf.state.event_kinds import RATING
from hybridcf.state.state import State

_INFLUENCES_NAMED = 3


def reasons(explanation: Explanation, entries: Entries, state: State) -> list[Because]:
    """The ranker's explanation of the entries, with whatever moved or placed them afterwards."""
    signals = explanation.signals | entries.moves
    names, parts = list(signals), np.array(list(signals.values())).T.round(6)
    found = [
        Because([], {names[signal]: own[signal] for signal in order if own[signal]})
        for own, order in zip(parts.tolist(), (-parts).argsort(kind="stable").tolist(), strict=True)
    ]
    for k, rule in enumerate(entries.placed_by or ()):
        if rule is not None:  # It is named even if it has left the score as it was.
            found[k].placed_by = rule
            found[k].signals = {rule: round(entries.scores.item(k) - parts[k].sum().item(), 6), **found[k].signals}
    if (influences := explanation.influences) is not None:
        sizes = np.abs(influences)
        totals, strongest = sizes.sum(axis=1).tolist(), (-sizes).argsort(kind="stable")[:, :_INFLUENCES_NAMED].tolist()
        for k, because in enumerate(found):
            for back in strongest[k]:
                if weight := influences.item(k, back):
                    because.items.append(_influence(state, explanation.steps, back, round(weight / totals[k], 4)))
    return found


def _influence(state: State, steps: Steps, back: int, share: float) -> Influence:
    item, value, kind = steps.items.item(-1 - back), steps.values.item(-1 - back), steps.kinds.item(-1 - back)
    rating, event = (as_sent(value), None) if kind == RATING else (None, state.kinds.names[kind].name)
    return Influence(state.items.id_of(item), state.items.titles[item], rating, share, event)
