"""A small hidden layer, for what no weighted sum can say: that one signal matters only beside another.

    a unit's rest  = of_situation[unit] @ the asker's facts
    a unit's input = its rest + of_signals[unit] @ the item's signals
    score          = same_hour * sum over units of outputs[unit] * (max(its input, 0) - max(its rest, 0))

So an item without any signal scores 0. A signal whose sign is fixed is no input, or the layer could turn it round.
The layer learns what comes next, and would spoil a list for the days ahead, so it fades as the asker stays away.
"""

from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Doubles, Floats, kernel
from hybridcf.messages.rounds import Weights
from hybridcf.models.adaptive.ranking.signals import N_SIGNALS, ROW, SIGNALS
from hybridcf.models.adaptive.ranking.situation import FACT, N_FACTS

N_UNITS = 16
IS_INPUT = np.array([not signal.sign for signal in SIGNALS])
_UNIT = ".unit"
_DECIMALS = 4  # Stored weights are text, and more digits would change no list.


class Network(NamedTuple):
    of_signals: Floats  # [unit, ROW]
    of_situation: Floats  # [unit, FACT]
    outputs: Floats  # by unit

    def scores(self, table: Floats, situation: Doubles) -> Doubles:
        return _scores(table, situation, *self)

    def parts(self, table: Floats, situation: Doubles) -> Doubles:
        """The scores as [signal, item]. A unit's output is shared among the signals as its input is (DeepLIFT)."""
        rests = (self.of_situation @ situation)[:, None]
        added = self.of_signals.astype(np.float64) @ table
        passed = np.maximum(rests + added, 0) - np.maximum(rests, 0)
        gains = np.divide(passed, added, out=np.zeros_like(added), where=added != 0)
        parts: Doubles = situation[FACT.same_hour] * table * ((self.of_signals.T * self.outputs) @ gains)
        return parts

    def named(self, question: str) -> Weights:
        """The weights that are not 0, as `QUESTION.unit3.SIGNAL`, `QUESTION.unit3.FACT` and `QUESTION.unit3.output`."""
        if not len(self.outputs):
            return {}
        values = np.column_stack(self).astype(np.float64).round(_DECIMALS).ravel().tolist()
        return {name: value for name, value in zip(_names(question), values, strict=True) if value}


def empty_network(n_units: int) -> Network:
    return Network(*(np.zeros((n_units, *shape), np.float32) for shape in ([N_SIGNALS], [N_FACTS], [])))


NO_NETWORK = empty_network(0)


def network_in(weights: Weights, question: str) -> Network:
    """The inverse of `Network.named`."""
    values = np.array([weights.get(name, 0) for name in _names(question)], np.float32).reshape(N_UNITS, -1)
    of_signals, of_situation, outputs = np.split(values, [N_SIGNALS, N_SIGNALS + N_FACTS], axis=1)
    return Network(of_signals * IS_INPUT, of_situation.copy(), outputs.ravel()) if outputs.any() else NO_NETWORK


def is_of_network(name: str) -> bool:
    """Whether a weight is a network's, and so means nothing to a reader.

    >>> is_of_network("rank.unit3.pace"), is_of_network("goal.unit_sold.pace")
    (True, False)
    """
    _, unit, number = name.rpartition(".")[0].rpartition(_UNIT)
    return bool(unit) and number.isdigit()


def _names(question: str) -> list[str]:
    inputs = (*ROW._fields, *FACT._fields, "output")
    return [f"{question}{_UNIT}{unit}.{name}" for unit in range(N_UNITS) for name in inputs]


@kernel
def _scores(table: Floats, situation: Doubles, of_signals: Floats, of_situation: Floats, outputs: Floats) -> Doubles:
    """Summed row by row, so that items with equal signals get exactly equal scores."""
    scores, inputs = np.zeros(table.shape[1]), np.empty(table.shape[1], np.float32)
    for unit in range(len(outputs)):
        rest = np.float32(0)
        for fact in range(N_FACTS):
            rest += of_situation[unit, fact] * np.float32(situation[fact])
        inputs[:] = rest
        for row in range(len(table)):
            weight = of_signals[unit, row]
            for k in range(len(inputs) if weight else 0):
                inputs[k] += weight * table[row, k]
        output, at_rest = outputs[unit] * np.float32(situation[FACT.same_hour]), max(rest, np.float32(0))
        for k in range(len(inputs)):
            scores[k] += output * (max(inputs[k], np.float32(0)) - at_rest)
    return scores
