"""Which users or items a request may list."""

import functools
from contextlib import suppress
from decimal import Decimal

import msgspec
import numpy as np

from hybridcf.errors import RequestError
from hybridcf.kernels.compile import Bools, Indices, kernel
from hybridcf.messages.events import Side
from hybridcf.messages.requests import Condition, Filter, Request
from hybridcf.messages.values import Id, Scalar
from hybridcf.state.fields.attributes import AttributeIndex
from hybridcf.state.registry import Registry
from hybridcf.state.state import State

_SPELLINGS_OF_FLAGS = {True: ("true", "True", "TRUE"), False: ("false", "False", "FALSE")}
_MOST_DECIMALS = 6


def eligible(
    state: State, side: Side, request: Request, require_catalogue: bool, left_out: Indices, now: float
) -> Bools:
    """By slot. The mask is the caller's to change."""
    registry, counts = state.registry(side), state.timeline.all_counts(side)
    size, must_be_registered = len(counts), side == "item" and require_catalogue
    hidden = registry.hidden if side == "item" else registry.merged_away
    allowed = _listable(counts, registry.registered, hidden, must_be_registered, left_out)
    if now > registry.earliest_end:
        allowed &= registry.available_until[:size] >= now
    if request.candidates is not None:
        allowed &= mask_of(size, known(registry, request.candidates))
    if request.exclude:
        allowed[known(registry, request.exclude)] = False
    if request.filter:
        keep_passing(allowed, state, side, request.filter)
    return allowed


def keep_passing(allowed: Bools, state: State, side: Side, conditions: Filter) -> None:
    """Take out of `allowed` whatever fails the filter."""
    attributes = state.registry(side).attributes
    for name, condition in conditions.items():
        if condition is not None:
            if (name_number := attributes.name_number(name)) is None:
                require_attribute(state, side, name, "the filter")
            _apply(allowed, attributes, name, name_number, condition)


def require_attribute(state: State, side: Side, name: str, named_by: str) -> None:
    """An attribute that nothing has ever had is likely to be misspelt."""
    if not state.registry(side).has_had_attribute(name):
        raise RequestError("invalid", f"no {side} has the attribute {name!r} that {named_by} names")


@kernel
def _listable(counts: Indices, registered: Bools, hidden: Bools, must_be_registered: bool, left_out: Indices) -> Bools:
    """By slot: whether it is present, available and not one of `left_out`."""
    listable = np.empty(len(counts), np.bool_)
    for idx in range(len(counts)):
        listable[idx] = (registered[idx] | ((counts[idx] > 0) & (not must_be_registered))) & (not hidden[idx])
    for idx in left_out:
        listable[np.uint32(idx)] = False
    return listable


def known(registry: Registry, ids: list[Id]) -> Indices:
    found = registry.find([str(entity_id) for entity_id in ids])
    return found[found >= 0]


def mask_of(size: int, chosen: Indices) -> Bools:
    mask = np.zeros(size, np.bool_)
    mask[chosen] = True
    return mask


def _apply(
    allowed: Bools, attributes: AttributeIndex, name: str, name_number: int | None, condition: Condition
) -> None:
    """Take out of `allowed` whatever fails the condition."""

    def holding(tokens: Indices | list[int]) -> Bools:
        return attributes.holding(np.asarray(tokens, np.int32), len(allowed))

    has_range = condition.min is not None or condition.max is not None
    if name_number is None:
        allowed &= condition.any is None and condition.all is None and not has_range
        return
    if condition.any is not None:
        allowed &= holding(_matching(attributes, name, condition.any))
    if condition.none:
        allowed &= ~holding(_matching(attributes, name, condition.none))
    if condition.all == []:
        allowed &= holding(attributes.tokens_named(name_number))
    elif condition.all:
        wanted = {frozenset(_matching(attributes, name, [value])) for value in condition.all}
        allowed &= _holding_all(attributes, wanted, len(allowed))
    if has_range:
        allowed &= holding(attributes.tokens_between(name_number, *condition.bounds(), condition.has_dates))


def _holding_all(attributes: AttributeIndex, wanted: set[frozenset[int]], n_entities: int) -> Bools:
    """By entity: whether it holds a token of every set. Only the holders of those tokens are visited."""
    n_met = np.zeros(n_entities, np.int16)
    for n_before, tokens in enumerate(wanted):
        for holders in map(attributes.holders_of, tokens):
            n_met[holders[n_met[holders] == n_before]] += 1
    holds_all: Bools = n_met == len(wanted)
    return holds_all


def _matching(attributes: AttributeIndex, name: str, values: list[Scalar]) -> list[int]:
    tokens = {attributes.token(name, form) for value in values for form in (value, *_in_other_types(value))}
    return [token for token in tokens if token is not None]


@functools.lru_cache(maxsize=1024, typed=True)
def _in_other_types(value: Scalar) -> list[Scalar]:
    """The value as text, a number or a flag, since a catalogue and a filter often come from different programs.

    >>> _in_other_types("3"), _in_other_types("03"), _in_other_types("false"), "19.90" in _in_other_types(19.9)
    ([3], [], [False, 0], True)
    """
    if isinstance(value, str):
        spelt: list[Scalar] = []
        with suppress(msgspec.DecodeError, UnicodeError):
            spelt.append(msgspec.json.decode(value.lower(), type=bool | int | float))
        return [*spelt, *(other for each in spelt for other in _in_other_types(each) if not isinstance(other, str))]
    exact = Decimal(str(value) if isinstance(value, float) else value)
    texts = (f"{exact:.{decimals}f}" for decimals in range(_MOST_DECIMALS + 1))
    forms: list[Scalar] = [str(value), *(text for text in texts if Decimal(text) == exact)]
    if value in _SPELLINGS_OF_FLAGS:
        forms += [int(value) if isinstance(value, bool) else bool(value), *_SPELLINGS_OF_FLAGS[bool(value)]]
    return forms
