"""Names for the places of an array."""

from collections import namedtuple
from collections.abc import Iterable
from typing import Any


def numbered(names: Iterable[str]) -> Any:
    """Each name's place as an attribute, which a kernel reads as a constant."""
    names = list(names)
    return namedtuple("Places", names)(*range(len(names)))
