"""Deals a ranked list out over pages, by `pin`, `explore` and `at_most`.

Each place goes to the item that is pinned there, or else to an explored one if that is due, or else to the best ranked
one that is still waiting and fits the page. The dealing always starts at the first place, so the pages agree.
"""

from typing import NamedTuple

import numpy as np

from hybridcf.answering.eligibility import require_attribute
from hybridcf.answering.rules.exploring import Exploration
from hybridcf.kernels.compile import Bools, Doubles, Floats, Indices, Kinds, Longs, kernel, with_fixed_types
from hybridcf.kernels.references import by_reference
from hybridcf.messages.requests import Request
from hybridcf.state.state import State

LOOK_AHEAD = 1000  # A page is filled from the items that are ranked up to so many places past its end.
# Which rule placed an entry, by its code.
RULES = (None, "pin", "explore", "at_most")
_RANKED, _PINNED, _EXPLORED, _HELD_BACK = range(len(RULES))
_NO_ITEMS: Indices = np.zeros(0, np.int32)


class Pins(NamedTuple):
    items: Indices
    places: Indices  # from 0, ascending


class Caps(NamedTuple):
    """`at_most`, with the parts of the attribute index that it needs."""

    most: Indices  # by name: how many items on a page may share a value, or 0 for any number; empty for no caps
    start: Longs  # by item: where its tokens are
    length: Indices
    tokens: Indices
    name: Indices  # by token
    on_page: Floats  # by token: how many items on the present page have it; all 0 between pages


class Paging(NamedTuple):
    """Pages of `size` begin at `offset`, and at each multiple of `size` before and after it."""

    offset: int
    size: int
    first: int  # The entries are wanted from this place, up to `stop`.
    stop: int
    drops_none: bool  # Where nothing fits, the page's counts start again, in place of its being left short.


class Arranged(NamedTuple):
    items: Indices
    scores: Doubles
    rules: Kinds  # the code of the rule that placed each
    ranks: Indices  # the place of each in the ranked list, or -1
    needs_more: bool  # The ranked list was too short to tell, and the other fields mean nothing.


NO_PINS = Pins(_NO_ITEMS, _NO_ITEMS)


def take_pins(state: State, request: Request, allowed: Bools) -> Pins:
    """The pins of allowed items. Those are taken out of `allowed`, so that they come nowhere else."""
    if not request.pin:
        return NO_PINS
    items, places = [], []
    for item_id in sorted(request.pin, key=request.pin.__getitem__):
        if (item := state.items.index.get(str(item_id), -1)) >= 0 and allowed[item]:
            allowed[item] = False
            items.append(item)
            places.append(request.pin[item_id] - 1)
    return Pins(np.array(items, np.int32), np.array(places, np.int32))


def caps_of(state: State, request: Request) -> Caps:
    attributes = state.items.attributes
    most = np.zeros(len(attributes.names), np.int32) if request.at_most else _NO_ITEMS
    for name, count in (request.at_most or {}).items():
        if (number := attributes.name_number(name)) is not None:
            most[number] = count
        else:
            require_attribute(state, "item", name, "at_most")
    tokens = attributes.tokens
    own = tokens.of_entity
    return Caps(most, own.start, own.length, own.other, tokens.name, tokens.scratch)


@with_fixed_types
@kernel
def arranged(
    ranked: Indices,
    scores: Doubles,
    is_whole: bool,
    pins: Pins,
    exploration: Exploration,
    caps: Caps,
    paging: Paging,
    unranked: Indices,
) -> Arranged:
    """Deal out the start of a ranked list, or all of it if it `is_whole`.

    `unranked` is empty, or holds all that could follow within reach. If none of them fits, their order is not needed.
    """
    caps = by_reference(caps)
    dealt = np.full(paging.stop, -1, np.int32)  # by place: the item, or -1 where nothing fits
    rules, ranks = np.zeros(paging.stop, np.uint8), np.full(paging.stop, -1, np.int32)
    is_dealt = np.zeros(len(caps.start), np.bool_)
    next_pin = n_explored = first_waiting = 0
    start, end = 0, paging.offset % paging.size or paging.size
    needs_more = False
    while start < paging.stop and not needs_more:
        pinned_here = pins.items[next_pin : np.searchsorted(pins.places, end)]
        for item in pinned_here:
            _count(caps, item)
        rank, reach = first_waiting, min(end + LOOK_AHEAD, len(ranked))
        is_settled = is_whole or reach == end + LOOK_AHEAD  # whether nothing past `reach` can come onto this page
        for place in range(start, min(end, paging.stop)):
            while first_waiting < len(ranked) and is_dealt[ranked[first_waiting]]:
                first_waiting += 1
            has_ended = is_whole and first_waiting == len(ranked)
            if next_pin < len(pins.items) and (has_ended or pins.places[next_pin] == place):
                dealt[place], rules[place] = pins.items[next_pin], _PINNED
                next_pin += 1
                continue
            if has_ended:
                break
            if n_explored + 1 <= (place + 1) * exploration.share + exploration.head_start:
                dealt[place] = _next_explored(exploration, is_dealt, caps)
            if dealt[place] >= 0:
                rules[place] = _EXPLORED
                n_explored += 1
            else:
                while rank < reach and (is_dealt[ranked[rank]] or not _fits(caps, ranked[rank])):
                    rank += 1
                if rank == reach and paging.drops_none and is_whole:
                    _forget(caps, pinned_here, dealt[start:place])
                    rank = first_waiting
                if rank == reach:
                    is_settled = is_settled or _wait_in_vain(unranked, is_dealt, caps)
                    needs_more |= not is_settled
                    continue
                dealt[place], ranks[place] = ranked[rank], rank
            is_dealt[dealt[place]] = True
            _count(caps, dealt[place])
        _forget(caps, pinned_here, dealt[start:end])
        start, end = end, end + paging.size
    return _entries(dealt, rules, ranks, scores, paging.first, needs_more)


@kernel
def _entries(dealt: Indices, rules: Kinds, ranks: Indices, scores: Doubles, first: int, needs_more: bool) -> Arranged:
    """The filled places from `first` on. What a rule has placed scores no more than the entry before it."""
    shown, count = np.empty(len(dealt)), 0
    score, furthest = scores[0] if len(scores) else 0.0, -1
    for place in range(len(dealt)):
        rule, rank = rules[place], ranks[place]
        if rank > furthest:
            score, furthest = scores[rank], rank
        elif rank >= 0:
            score, rule = min(score, scores[rank]), np.uint8(_HELD_BACK)
        if place >= first and dealt[place] >= 0:
            dealt[count], shown[count], rules[count], ranks[count] = dealt[place], score, rule, rank
            count += 1
    return Arranged(dealt[:count], shown[:count], rules[:count], ranks[:count], needs_more)


@kernel
def _next_explored(exploration: Exploration, is_dealt: Bools, caps: Caps) -> int:
    """The item with the lowest turn among those that are waiting and fit the page, or -1."""
    best, lowest = -1, np.inf
    for k, item in enumerate(exploration.items):
        if exploration.turns[k] < lowest and not is_dealt[item] and _fits(caps, item):
            best, lowest = item, exploration.turns[k]
    return best


@kernel
def _wait_in_vain(items: Indices, is_dealt: Bools, caps: Caps) -> bool:
    """Whether some of the items are waiting, and none of those fits the page."""
    is_any_waiting = False
    for item in items:
        if not is_dealt[item]:
            if _fits(caps, item):
                return False
            is_any_waiting = True
    return is_any_waiting


@kernel
def _capped_tokens(caps: Caps, item: int) -> Indices:
    """The item's tokens, or none if there are no caps or it is -1."""
    if item < 0 or not len(caps.most):
        return caps.tokens[:0]
    return caps.tokens[caps.start[item] : caps.start[item] + caps.length[item]]


@kernel
def _fits(caps: Caps, item: int) -> bool:
    for token in _capped_tokens(caps, item):  # noqa: SIM110
        if 0 < caps.most[caps.name[token]] <= caps.on_page[token]:
            return False
    return True


@kernel
def _count(caps: Caps, item: int) -> None:
    for token in _capped_tokens(caps, item):
        caps.on_page[token] += 1


@kernel
def _forget(caps: Caps, pinned: Indices, dealt: Indices) -> None:
    """Set the page's counts back to 0."""
    for items in (pinned, dealt):
        for item in items:
            for token in _capped_tokens(caps, item):
                caps.on_page[token] = 0
