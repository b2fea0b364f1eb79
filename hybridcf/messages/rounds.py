"""What tuning produces."""

from typing import Literal

import msgspec

DEFAULT_BUDGET_S = 120.0  # of processor time, for one model's search for weights

Weights = dict[str, float]
VectorRole = Literal["served", "lagging"]


class WeightSet(msgspec.Struct, frozen=True):
    """A model's live weights by name. Version 0 is the untuned default."""

    version: int
    values: Weights


class Window(msgspec.Struct):
    first_timestamp: float
    last_timestamp: float
    n_cases: int


class Metrics(msgspec.Struct):
    """Figures by name on the held-out slice, for the new weights and for those that were live."""

    new: dict[str, float] = {}
    replaced: dict[str, float] = {}


class Round(msgspec.Struct):
    """One model's tuning round. Only a promoted round's `weights` go live; `personal` ones do in any case."""

    model: str
    outcome: Literal["promoted", "kept", "skipped"]
    reason: str
    weights: Weights = {}
    window: Window | None = None
    metrics: Metrics = msgspec.field(default_factory=Metrics)
    convergence: dict[str, list[float]] = {}  # by search: the best loss of each generation
    seconds: float = 0.0
    personal: dict[str, Weights | None] = {}  # by user id; None returns the user to the shared weights


class VectorPart(msgspec.Struct, array_like=True):
    """A piece of a set of learnt vectors. One with an empty body drops the set that has the role."""

    role: VectorRole
    stamp: int = 0  # the same in all parts of one set
    index: int = 0
    body: bytes = b""


class WeightsMessage(msgspec.Struct):
    """A shared weight set that went live."""

    model: str
    version: int
    weights: Weights
    window: Window | None
    metrics: Metrics
