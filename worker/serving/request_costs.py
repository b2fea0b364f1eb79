"""Tells which requests are too slow for the event loop, where one answer holds up all the others."""

from collections.abc import Hashable
from itertools import compress
from operator import attrgetter
from typing import NamedTuple

from hybridcf.messages.kinds import KINDS
from hybridcf.messages.requests import CHOICES, OPTIONS, Request

# About twice what a fork costs the loop.
COSTLY_FROM_S = 0.01
MAX_SHAPES = 10_000
_SMOOTHING = 0.2
_SIZED = [(name, option.size, option.large_from) for name, option in OPTIONS.items() if option.size is not None]
_choices_of = attrgetter(*CHOICES)
_sized_values_of = attrgetter(*(name for name, *_ in _SIZED))


class Shape(NamedTuple):
    """A request's choices, such as its kind and model, and the size of each option to within a factor of two."""

    key: Hashable
    is_large: bool


def shape_of(request: Request) -> Shape:
    key, kind = _choices_of(request), KINDS[request.kind]
    is_large = kind.is_large
    for name, size_of, large_from in compress(_SIZED, _sized_values_of(request)):
        # A kind's own default of `n` means all there is, so it says nothing of the size.
        if not (name == "n" and request.n == kind.default_n):
            size = size_of(getattr(request, name))
            key += name, size.bit_length()
            is_large |= size >= large_from
    return Shape(key, is_large)


class RequestCosts:
    """Learns how much CPU each shape of request takes on this data."""

    def __init__(self) -> None:
        self._seconds: dict[Hashable, float] = {}

    def is_costly(self, shape: Shape) -> bool:
        """A large shape counts as costly until it has been timed."""
        seconds = self._seconds.get(shape.key)
        return shape.is_large if seconds is None else seconds > COSTLY_FROM_S

    def note(self, shape: Shape, seconds: float) -> None:
        known = self._seconds.pop(shape.key, seconds if shape.is_large else 0.0)
        if len(self._seconds) >= MAX_SHAPES:
            del self._seconds[next(iter(self._seconds))]  # This one has gone unused for longest.
        self._seconds[shape.key] = known + _SMOOTHING * (seconds - known)
