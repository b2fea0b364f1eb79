"""Whom a list is for, and what they ask."""

from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Bools, Doubles, Floats, Indices, Kinds, kernel
from hybridcf.state.event_kinds import RATING, SKIP
from hybridcf.state.fields.attributes import Description
from hybridcf.state.state import State


class Steps(NamedTuple):
    """Someone's timeline, oldest first. It holds known items only."""

    items: Indices
    values: Floats
    times: Doubles
    kinds: Kinds


class Impressions(NamedTuple):
    items: Indices
    times: Doubles


class Subject(NamedTuple):
    """Someone as the models of ratings see them. The ratings are oldest first, and of known items only."""

    user: int  # -1 if not stored
    items: Indices
    values: Floats
    times: Doubles
    attributes: Description


NO_STEPS = Steps(np.zeros(0, np.int32), np.zeros(0, np.float32), np.zeros(0), np.zeros(0, np.uint8))
NO_IMPRESSIONS = Impressions(NO_STEPS.items, NO_STEPS.times)


class Asker(NamedTuple):
    """A user or an anonymous visitor, at one moment. Valid until the state changes."""

    user: int  # -1 if not stored
    steps: Steps
    impressions: Impressions
    attributes: Description
    now: float
    lists_seen: bool = False  # whether their own items compete
    goal: str | None = None  # the name of the event to rank for
    has_unstored_ratings: bool = False

    def as_subject(self) -> Subject:
        items, values, times, kinds = self.steps
        if kinds.any():
            items, values, times = (column[kinds == RATING] for column in (items, values, times))
        return Subject(-1 if self.has_unstored_ratings else self.user, items, values, times, self.attributes)

    def seen(self, state: State) -> Indices:
        """What they have rated or shown interest in. An item may come more than once."""
        return self.steps.items[~state.kinds.table.is_against[self.steps.kinds]]

    def left_out(self, state: State) -> Indices:
        """What they have disliked or hidden and, unless those items compete, what they have seen."""
        table = state.kinds.table
        return _left_out(self.steps.items, self.steps.kinds, table.like, table.is_against, self.lists_seen)


@kernel
def _left_out(items: Indices, kinds: Kinds, like: Kinds, is_against: Bools, lists_seen: bool) -> Indices:
    """The items of the steps that keep an item out of a list. A skip never does."""
    found, count = np.empty(len(items), np.int32), 0
    for k, kind in enumerate(kinds):
        found[count] = items[k]
        count += like[kind] != SKIP and (is_against[kind] or not lists_seen)
    return found[:count]


def asker_of(state: State, user: int, now: float, lists_seen: bool = False, goal: str | None = None) -> Asker:
    """A stored user, or for -1 someone of whom nothing is known."""
    if user < 0:
        return Asker(-1, NO_STEPS, NO_IMPRESSIONS, state.users.attributes.describe({}), now, lists_seen, goal)
    by_user, impressions = state.timeline.by_user, NO_IMPRESSIONS
    if state.impressions.size:
        shown = state.owned(state.impressions, user)
        impressions = Impressions(shown["item"].copy(), shown["time"].copy())
    steps = Steps(*by_user.row(user), by_user.kinds(user))
    return Asker(user, steps, impressions, state.users.attributes.description_of(user), now, lists_seen, goal)


def subject_of(state: State, user: int) -> Subject:
    """The ratings that came under a stored user's own id, or for -1 none. Valid until the state changes."""
    if user < 0:
        return Subject(-1, NO_STEPS.items, NO_STEPS.values, NO_STEPS.times, state.users.attributes.describe({}))
    return Subject(user, *state.ratings.by_user.row(user), state.users.attributes.description_of(user))


def rater_of(state: State, user: int) -> Subject:
    """As `subject_of`, with the ratings of the visitors who were merged into the user."""
    if user in state.merges.links:
        user = state.merges.owner_of(user)
    return asker_of(state, user, 0.0).as_subject() if state.merges.involves(user) else subject_of(state, user)
