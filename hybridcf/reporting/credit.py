"""Which list each interaction is credited to."""

from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Bools, Doubles, Indices, Kinds, Longs
from hybridcf.messages.event_names import BUILT_IN
from hybridcf.placements.tracking import NO_TOKEN
from hybridcf.state.event_kinds import PURCHASE
from hybridcf.state.interactions import Interactions
from hybridcf.state.state import State

CREDIT_DAYS = 7
_CLICK = BUILT_IN["click"].code
_REFUNDS = [BUILT_IN["cancel"].code, BUILT_IN["refund"].code]
_USERS_AT_ONCE = 50_000
_ROUNDING = 1e-9


class Credits(NamedTuple):
    """Every purchase, and every interaction with an item that its user was led to. One user's of one item adjoin."""

    owners: Indices
    items: Indices
    kinds: Kinds
    times: Doubles
    values: Doubles  # 0 for none; a purchase's is what refunds have left of it
    tokens: Longs  # of the list that it is credited to, or `NO_TOKEN`
    is_refunded: Bools  # wholly

    def take(self, which: Bools) -> "Credits":
        return Credits(*[column[which] for column in self])  # type: ignore[arg-type]


def credits_in(state: State, users: Indices) -> Credits:
    """An interaction goes to the list of its own `tracking` or, without one, to that of the latest with the item.

    That one must be at most `CREDIT_DAYS` older. A click without `tracking` was on another list, and goes to none.
    """
    senders, marks = state.tracked.rows(users)
    is_known = np.isin(marks["value"], list(state.experiments.n_lists))
    marks = marks[is_known]
    marked_owners = owners_of(state, senders[is_known], marks["time"])
    event_owners, events = _relevant(state, users, np.unique(_pairs(marked_owners, marks["item"])))

    owners = np.append(marked_owners, event_owners)
    rows = np.concatenate([marks, events])
    is_event = np.arange(len(rows)) >= len(marks)
    like = state.kinds.table.like
    # At equal times the weaker event comes first, as a click does before a purchase, and a mark before its own event.
    order = np.lexsort((is_event, like[rows["kind"]], rows["time"], _pairs(owners, rows["item"])))
    owners, rows, is_event = owners[order], rows[order], is_event[order]
    pairs = _pairs(owners, rows["item"])

    latest = np.maximum.accumulate(np.where(is_event, 0, np.arange(len(rows))))
    window = np.where(like[rows["kind"]] == _CLICK, 0, CREDIT_DAYS * 86_400)
    follows = ~is_event[latest] & (pairs[latest] == pairs) & (rows["time"] - rows["time"][latest] <= window)
    tokens = np.where(follows, rows["value"][latest], NO_TOKEN).astype(np.int64)
    values, is_refunded = np.nan_to_num(rows["value"]), np.zeros(len(rows), np.bool_)
    credits = Credits(owners, rows["item"], rows["kind"], rows["time"], values, tokens, is_refunded).take(is_event)
    _settle_refunds(credits, like[credits.kinds])
    return credits


def owners_of(state: State, senders: Indices, times: Doubles) -> Indices:
    """Whose each event is, given the id that it came under and its time."""
    owners = senders.copy()
    merged = np.flatnonzero(np.isin(senders, list(state.merges.links)))
    owners[merged] = list(map(state.merges.owner_of, senders[merged].tolist(), times[merged].tolist()))
    return owners


def _pairs(owners: Indices, items: Indices) -> Longs:
    """One number for each user and item."""
    return owners.astype(np.int64) * 2**31 + items


def _relevant(state: State, everyone: Indices, marked_pairs: Longs) -> tuple[Indices, Interactions]:
    """The purchases, the refunds and the interactions of these pairs, and whose each is. It copies a part at a time."""
    found_owners, found = [], []
    for users in np.array_split(everyone, 1 + len(everyone) // _USERS_AT_ONCE):
        senders, held = state.interactions.rows(users)
        owners = owners_of(state, senders, held["time"])
        is_relevant = np.isin(state.kinds.table.like[held["kind"]], [PURCHASE, *_REFUNDS])
        is_relevant |= np.isin(_pairs(owners, held["item"]), marked_pairs)
        found_owners.append(owners[is_relevant])
        found.append(held[is_relevant])
    return np.concatenate(found_owners), np.concatenate(found)


def _settle_refunds(credits: Credits, likes: Kinds) -> None:
    """Credit each refund to the list of the latest purchase before it, and take its value, or else all, off that."""
    pairs, is_refund = _pairs(credits.owners, credits.items), np.isin(likes, _REFUNDS)
    standing: dict[int, list[int]] = {}  # by pair: the places of its purchases
    for place in np.flatnonzero((is_refund | (likes == PURCHASE)) & np.isin(pairs, pairs[is_refund])).tolist():
        purchases = standing.setdefault(pairs.item(place), [])
        if not is_refund[place]:
            purchases.append(place)
        elif not purchases:
            credits.tokens[place] = NO_TOKEN
        else:
            credits.tokens[place] = credits.tokens[purchases[-1]]
            credits.values[place] = _take_back(credits, purchases, abs(credits.values[place]))


def _take_back(credits: Credits, purchases: list[int], amount: float) -> float:
    """Take the amount, or for 0 the latest purchase's, off the purchases from the latest on. Returns what was taken."""
    left = amount = amount or credits.values[purchases[-1]]
    while purchases:
        if credits.values[purchases[-1]] <= _ROUNDING:  # Without a value, it counts as what was refunded.
            credits.is_refunded[purchases.pop()] = True
            break
        taken = min(left, credits.values[purchases[-1]])
        credits.values[purchases[-1]] -= taken
        left -= taken
        if credits.values[purchases[-1]] <= _ROUNDING:
            credits.is_refunded[purchases.pop()] = True
        if left <= _ROUNDING:
            break
    return float(amount - left)
