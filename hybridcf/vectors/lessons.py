"""The events that vectors learn from, and those that are kept back to judge them."""

from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Bools, Doubles, Indices
from hybridcf.messages.values import liked_from
from hybridcf.state.event_index import EventIndex, IndexedEvents
from hybridcf.state.event_kinds import RATING
from hybridcf.state.state import State

MAX_EVENTS = 3_000_000  # Only the latest are read.
MAX_EVENTS_A_USER = 1000  # No account teaches more than this.
_ONE_RESERVED_IN = 127


class Lessons(NamedTuple):
    """Events that speak for their items, one user after another and oldest first."""

    users: Indices
    items: Indices
    times: Doubles
    is_wanted: Bools  # A lukewarm rating is part of a history, and is not foretold.
    is_reserved: Bools  # No set ever learns from it, so any two can be compared on it.
    # The users and items of these events and of the others, since a film that was disliked was chosen all the same.
    choices: tuple[Indices, Indices]
    n_events: int  # of every kind and age
    n_asleep: Indices  # by item: the events that are no longer at hand
    oldest_first: Indices  # all items, in an order that no restart changes

    @classmethod
    def of(cls, state: State, timeline: EventIndex, before: float = np.inf) -> "Lessons":
        since = timeline.by_user.time_of_latest(MAX_EVENTS) if timeline.size > MAX_EVENTS else -np.inf
        events = IndexedEvents(*timeline.by_user.entries_since(since))
        n_events = timeline.size - int(np.count_nonzero(events.times >= before))
        events = events.take((events.times < before) & ~timeline.floods[events.users])
        steps_from_end = np.searchsorted(events.users, events.users, "right") - np.arange(len(events.users))
        # An undated import is one tie, which the time alone does not cut.
        events = events.take(np.flatnonzero(steps_from_end <= MAX_EVENTS_A_USER)[-MAX_EVENTS:])
        is_rating, is_against = events.kinds == RATING, state.kinds.table.is_against[events.kinds]
        choices = events.users[~is_against], events.items[~is_against]
        events = events.take(np.where(is_rating, events.values > sum(state.taste_range) / 2, ~is_against))
        is_wanted = (events.kinds != RATING) | (events.values >= liked_from(state.taste_range))
        # A user's rank and an item's index are the same on every worker, and after a sleep or a restart.
        pairs = state.users.rank[events.users] + state.items.public.of_slot[events.items]
        is_reserved = pairs % _ONE_RESERVED_IN == 0
        n_asleep = timeline.all_counts("item") - timeline.counts("item")
        columns = events.users, events.items, events.times, is_wanted, is_reserved
        return cls(*columns, choices, n_events, n_asleep, state.items.public.slots_in_order)
