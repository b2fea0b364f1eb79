"""`explore`: which items few have been shown, and which places they get."""

import zlib
from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Bools, Doubles, Indices, Longs, kernel
from hybridcf.messages.requests import Request
from hybridcf.state.state import State

N_NEWEST, N_DRAWN = 128, 256  # A list explores among the items that came last, and among these many of the others.
_SECONDS_A_DRAW = 3600  # The draw stays the same for so long, so that the pages of a list agree.
_PRIME = 2_654_435_761  # It is larger than any catalogue, so steps of this length come to every item once.
_HASH_BITS = 32


class Exploration(NamedTuple):
    """By the place p, counted from 1, floor(p * share + head_start) of the places have gone to exploring."""

    items: Indices
    turns: Doubles  # for each item; the lowest goes first
    share: float
    head_start: float


NO_EXPLORATION = Exploration(np.zeros(0, np.int32), np.zeros(0), 0.0, 0.0)


def exploration(state: State, request: Request, allowed: Bools, candidates: Indices, now: float) -> Exploration:
    """The draw for this request. It differs by who or what is asked about, and by the hour."""
    if not request.explore:
        return NO_EXPLORATION
    first_step = request.history[0].item_id if request.history else None
    ids = request.user_id, request.item_id, first_step, *(request.user_ids or ()), *(request.item_ids or ())
    seed = zlib.crc32(f"{now // _SECONDS_A_DRAW} {' '.join(map(str, ids))}".encode())
    # A draw would search the whole catalogue for the few that are to be reranked, and end with all of them.
    is_all = request.kind == "rerank" and len(candidates) <= N_NEWEST + N_DRAWN
    items = candidates if is_all else _drawn(state.items.public.slots_in_order, allowed, seed)
    turns = _turns(items, state.timeline.all_counts("item"), state.impressions.n_by_item, state.items.rank, seed)
    # A share that is less than one place of a page goes to some lists and not to others, and never to the first place.
    return Exploration(items, turns, request.explore, (1 - request.explore) * seed / 2**_HASH_BITS)


@kernel
def _drawn(oldest_first: Indices, allowed: Bools, seed: int) -> Indices:
    """The newest allowed items, and some of the others."""
    items, count = np.empty(N_NEWEST + N_DRAWN, np.int32), 0
    n_older = len(oldest_first)
    while n_older and count < N_NEWEST:
        n_older -= 1
        items[count] = oldest_first[n_older]
        count += allowed[items[count]]
    if n_older:
        place, step = seed % n_older, _PRIME % n_older
        for _ in range(n_older):
            items[count] = oldest_first[place]
            count += allowed[items[count]]
            if count == len(items):
                break
            place += step if place + step < n_older else step - n_older
    return items[:count]


@kernel
def _turns(items: Indices, n_events: Indices, n_impressions: Indices, rank: Longs, seed: int) -> Doubles:
    """The least exposed come first, by chance within a factor of 2."""
    turns = np.empty(len(items))
    for k, item in enumerate(items):
        turns[k] = np.floor(np.log2(1.0 + n_events[item] + n_impressions[item])) + _chance(rank[item], seed)
    return turns


@kernel
def _chance(rank: int, seed: int) -> float:
    """A number from 0 to 1 that depends on an item's hash and the seed alone."""
    mixed = np.uint64(rank ^ seed) * np.uint64(_PRIME)
    mixed = (mixed ^ (mixed >> np.uint64(_HASH_BITS))) * np.uint64(0x9E3779B97F4A7C15)
    return float(mixed >> np.uint64(_HASH_BITS)) / 2.0**_HASH_BITS
