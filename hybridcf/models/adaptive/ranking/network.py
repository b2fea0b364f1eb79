"""A small hidden layer, for what no weighted sum can say: that one signal matters only beside another.

    a unit's rest  = of_situation[unit] @ the asker's facts
    a unit's input = its rest + of_signals[unit] @ the item's signals
    its output     = same_hour * outputs[unit, PRESENT] + (1 - same_hour) * outputs[unit, AWAY]
    score          = sum over units of its output * (max(its input, 0) - max(its rest, 0))

So an item without any signal scores 0. A signal whose sign is fixed is no input, or the layer could turn it round.
What it learns from the middle of a visit would spoil a list for the days ahead, so an absence has outputs of its own.
"""

from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Doubles, Floats, kernel
from hybridcf.messages.rounds import Weights
from hybridcf.models.adaptive.ranking.signals import N_SIGNALS, ROW, SIGNALS
from hybridcf.models.adaptive.ranking.situation import FACT, N_FACTS

N_UNITS = 16
IS_INPUT = np.array([not signal.sign for signal in SIGNALS])
_OUTPUTS = "output", "output_away"
PRESENT, AWAY = range(len(_OUTPUTS))
_UNIT = ".unit"
_DECIMALS = 4  # Stored weights are text, and more digits would change no list.


class Network(NamedTuple):
    of_signals: Floats  # [unit, ROW]
    of_situation: Floats  # [unit, FACT]
    outputs: Floats  # [unit, PRESENT or AWAY]

    def scores(self, table: Floats, situation: Doubles) -> Doubles:
        return _scores(table, situation, *self)

    def parts(self, table: Floats, situation: Doubles) -> Doubles:
        """The scores as [signal, item]. A unit's output is shared among the signals as its input is (DeepLIFT)."""
        rests = (self.of_situation @ situation)[:, None]
        added = self.of_signals.astype(np.float64) @ table
        passed = np.maximum(rests + added, 0) - np.maximum(rests, 0)
        gains = np.divide(passed, added, out=np.zeros_like(added), where=added != 0)
        parts: Doubles = table * ((self.of_signals.T * (self.outputs @ presence(situation))) @ gains)
        return parts

    def scaled(self, present: float, away: float) -> "Network":
        return self._replace(outputs=self.outputs * np.array([present, away], np.float32))

    def named(self, question: str) -> Weights:
        """The weights that are not 0, as `QUESTION.unit3.SIGNAL`, `QUESTION.unit3.FACT` and `QUESTION.unit3.output`."""
        if not len(self.outputs):
            return {}
        values = np.column_stack(self).astype(np.float64).round(_DECIMALS).ravel().tolist()
        return {name: value for name, value in zip(_names(question), values, strict=True) if value}


def presence(situations: Doubles) -> Doubles:
    """How far the asker is PRESENT and how far AWAY, along the last axis."""
    same_hour = situations[..., FACT.same_hour]
    return np.stack([same_hour, 1 - same_hour], axis=-1)


def empty_network(n_units: int) -> Network:
    return Network(*(np.zeros((n_units, *shape), np.float32) for shape in ([N_SIGNALS], [N_FACTS], [len(_OUTPUTS)])))


NO_NETWORK = empty_network(0)


def network_in(weights: Weights, question: str) -> Network:
    """The inverse of `Network.named`."""
    values = np.array([weights.get(name, 0) for name in _names(question)], np.float32).reshape(N_UNITS, -1)
    of_signals, of_situation, outputs = np.split(values, [N_SIGNALS, N_SIGNALS + N_FACTS], axis=1)
    return Network(of_signals * IS_INPUT, of_situation.copy(), outputs.copy()) if outputs.any() else NO_NETWORK


def is_of_network(name: str) -> bool:
    """Whether a weight is a network's, and so means nothing to a reader.

    >>> is_of_network("rank.unit3.pace"), is_of_network("goal.unit_sold.pace")
    (True, False)
    """
    _, unit, number = name.rpartition(".")[0].rpartition(_UNIT)
    return bool(unit) and number.isdigit()


def _names(question: str) -> list[str]:
    inputs = (*ROW._fields, *FACT._fields, *_OUTPUTS)
    return [f"{question}{_UNIT}{unit}.{name}" for unit in range(N_UNITS) for name in inputs]


@kernel
def _scores(table: Floats, situation: Doubles, of_signals: Floats, of_situation: Floats, outputs: Floats) -> Doubles:
    """Summed row by row, so that items with equal signals get exactly equal scores."""
    scores, inputs = np.zeros(table.shape[1]), np.empty(table.shape[1], np.float32)
    same_hour = np.float32(situation[FACT.same_hour])
    for unit in range(len(outputs)):
        rest = np.float32(0)
        for fact in range(N_FACTS):
            rest += of_situation[unit, fact] * np.float32(situation[fact])
        inputs[:] = rest
        for row in range(len(table)):
            weight = of_signals[unit, row]
            for k in range(len(inputs) if weight else 0):
                inputs[k] += weight * table[row, k]
        output = same_hour * outputs[unit, PRESENT] + (np.float32(1) - same_hour) * outputs[unit, AWAY]
        at_rest = max(rest, np.float32(0))
        for k in range(len(inputs)):
            scores[k] += output * (max(inputs[k], np.float32(0)) - at_rest)
    return scores
