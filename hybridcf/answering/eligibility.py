"""Which users or items a request may list."""

import numpy as np

from hybridcf.errors import RequestError
from hybridcf.kernel import Bools, Indices
from hybridcf.messages.events import Side
from hybridcf.messages.requests import Condition, Request
from hybridcf.messages.values import Id, Scalar
from hybridcf.state.attributes import AttributeIndex
from hybridcf.state.registry import Registry
from hybridcf.state.state import State


def eligible(state: State, side: Side, request: Request, require_catalogue: bool) -> Bools:
    """By index. The mask is the caller's to change."""
    registry = state.registry(side)
    size = len(registry)
    allowed = registry.registered[:size].copy() if side == "item" and require_catalogue else state.present(side)
    np.greater(allowed, registry.hidden[:size], out=allowed)
    if request.candidates is not None:
        allowed &= _mask(size, known(registry, request.candidates))
    if request.exclude:
        allowed[known(registry, request.exclude)] = False
    for name, condition in (request.filter or {}).items():
        if condition is not None:
            if (name_number := registry.attributes.name_number(name)) is None:
                raise RequestError("invalid", f"no {side} has the attribute {name!r} that the filter names")
            _apply(allowed, registry.attributes, name_number, condition)
    return allowed


def known(registry: Registry, ids: list[Id]) -> Indices:
    found = registry.find([str(entity_id) for entity_id in ids])
    return found[found >= 0]


def _mask(size: int, chosen: Indices) -> Bools:
    mask = np.zeros(size, np.bool_)
    mask[chosen] = True
    return mask


def _apply(allowed: Bools, attributes: AttributeIndex, name_number: int, condition: Condition) -> None:
    def holders(values: list[Scalar]) -> Indices:
        tokens = (attributes.token(attributes.names[name_number], value) for value in values)
        return attributes.holders(np.array([token for token in tokens if token is not None], np.int32))

    if condition.any is not None:
        allowed &= _mask(len(allowed), holders(condition.any))
    if condition.none:
        allowed[holders(condition.none)] = False
    if condition.all == []:
        allowed &= _mask(len(allowed), attributes.holders(attributes.tokens_named(name_number)))
    for value in condition.all or ():
        allowed &= _mask(len(allowed), holders([value]))
    if condition.min is not None or condition.max is not None:
        tokens = attributes.tokens_named(name_number)
        numbers = attributes.tokens.number[tokens]
        low = -np.inf if condition.min is None else condition.min
        high = np.inf if condition.max is None else condition.max
        allowed &= _mask(len(allowed), attributes.holders(tokens[(numbers >= low) & (numbers <= high)]))
