"""From the fields of a request to whom it asks for."""

from typing import Any

import numpy as np

from hybridcf.errors import InvalidEventError, RequestError
from hybridcf.messages.event_names import EventNames
from hybridcf.messages.requests import Request, Step
from hybridcf.messages.values import Id, check_rating, clean_attributes, unix_seconds
from hybridcf.models.asker import Asker, Impressions, Steps
from hybridcf.sleep.people import People
from hybridcf.state.event_index import IndexedEvents
from hybridcf.state.event_kinds import IMPRESSION, RATING
from hybridcf.state.state import State

_SECONDS_APART = 30.0  # between the steps of a history that have no times


def asker_in(people: People, names: EventNames, request: Request, user_id: Id | None, now: float) -> Asker:
    """The user or the visitor, with the request's `history` as their latest steps."""
    state, user = people.state, -1 if user_id is None else people.owner_of(str(user_id))
    lists_seen = request.seen != "exclude" or request.kind == "rerank"
    asker = people.asker(user, now, lists_seen, None if request.goal is None else _goal(state, names, request.goal))
    if request.attributes:
        asker = asker._replace(attributes=state.users.attributes.describe(clean_attributes(request.attributes)))
    return _with_history(state, names, asker, request.history) if request.history else asker


def _goal(state: State, names: EventNames, goal: str) -> str:
    try:
        code = state.kinds.code_of(names.find(goal))
    except InvalidEventError as error:
        raise RequestError("invalid", f"as a goal, {error}") from None
    if state.kinds.built_in(code).meaning != "interest":
        raise RequestError("invalid", f"goal must be an event that shows interest, and {goal} does not")
    return state.kinds.names[code].name


def _with_history(state: State, names: EventNames, asker: Asker, history: list[Step]) -> Asker:
    try:
        kinds = np.array([_kind_of(state, names, step) for step in history], np.uint8)
    except InvalidEventError as error:
        raise RequestError("invalid", f"in history, {error}") from None
    items = np.array([state.find("item", str(step.item_id)) for step in history], np.int32)
    ratings = np.array([step.rating for step in history], np.float32)
    values = np.where(kinds == RATING, ratings, state.kinds.table.value[kinds])
    times = np.array([np.nan if step.timestamp is None else unix_seconds(step.timestamp) for step in history])
    is_shown = (items >= 0) & (state.kinds.table.like[kinds] == IMPRESSION)
    is_step = (items >= 0) & ~is_shown
    # Each step without a time is a little before the next, and none is before the user's stored ones.
    spaced = asker.now - _SECONDS_APART * np.maximum(np.cumsum(is_step[::-1])[::-1], 1)
    times = np.maximum.accumulate(np.where(np.isnan(times), spaced, times).clip(asker.steps.times.max(initial=-np.inf)))
    new = Steps(items[is_step], values[is_step], times[is_step], kinds[is_step])
    pairs: list[Any] = list(zip(asker.steps, new, strict=True))
    steps = [np.concatenate(pair) for pair in pairs]
    standing = state.builder.standing(
        IndexedEvents(np.zeros(len(new.items) + len(asker.steps.items), np.int32), *steps)
    )
    shown = asker.impressions
    return asker._replace(
        steps=Steps(standing.items, standing.values, standing.times, standing.kinds),
        impressions=Impressions(np.append(shown.items, items[is_shown]), np.append(shown.times, times[is_shown])),
        has_unstored_ratings=bool((kinds[is_step] == RATING).any()),
    )


def _kind_of(state: State, names: EventNames, step: Step) -> int:
    if step.rating is None:
        return state.kinds.code_of(names.find(step.event))
    check_rating(step.rating, state.rating_range)
    return RATING
