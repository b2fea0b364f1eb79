"""The answers that tell what is stored: a profile, a user's data, an item's, and the counts."""

import math
from collections import defaultdict

import numpy as np

from hybridcf.errors import RequestError
from hybridcf.kernels.compile import Longs, kernel
from hybridcf.messages.answers import (
    ItemData,
    Profile,
    ShownVariant,
    Status,
    StoredInteraction,
    StoredRating,
    TrackedEvent,
    UserData,
)
from hybridcf.messages.events import Side
from hybridcf.messages.values import as_sent
from hybridcf.placements.tracking import tracking_of
from hybridcf.sleep.people import People
from hybridcf.state.event_kinds import RATING
from hybridcf.state.interactions import Interactions
from hybridcf.state.lists import Lists
from hybridcf.state.memory import sleepers as columns
from hybridcf.state.merges import NOBODY
from hybridcf.state.profiles import preferred_values
from hybridcf.state.state import State


def find(state: State, side: Side, entity_id: object) -> int:
    """The index of one that is present. Raises `RequestError` for any other."""
    if (idx := state.find(side, str(entity_id))) < 0:
        raise _not_found(side, entity_id)
    return idx


def find_user(people: People, user_id: object) -> int:
    """As `find`, among these people, for the user whom the id stands for."""
    return _present(people, people.owner_of(str(user_id)), user_id)


def _present(people: People, user: int, user_id: object) -> int:
    if user < 0 or not (people.users.registered[user] or len(people.steps(user).items)):
        raise _not_found("user", user_id)
    return user


def profile(people: People, user_id: object) -> Profile:
    return _profile_of(people, find_user(people, user_id))


def own_profile(people: People, user_id: str) -> Profile:
    """Of this very id, where `profile` gives a merged visitor that of their user."""
    return _profile_of(people, _present(people, people.users.index.get(user_id, -1), user_id))


def _profile_of(people: People, user: int) -> Profile:
    state = people.state
    items, values, _, kinds = people.steps(user)
    if state.timeline is state.ratings and people.users is state.users:
        total = state.ratings.by_user.lists.total.item(user)
    else:
        items, values = items[~state.kinds.table.is_against[kinds]], values[kinds == RATING]
        total = values.sum(dtype=np.float64).item()
    preferred = preferred_values(items, state.items.attributes)
    return Profile(people.users.attributes_of(user), len(values), _mean(total, len(values)), preferred)


def user_data(people: People, user_id: object, page: slice) -> UserData:
    state, users = people.state, people.users
    if (user := users.index.get(str(user_id))) is None:
        if variants := _variants(state, str(user_id)):  # They were shown a list, and have sent nothing.
            return UserData(variants=variants)
        raise _not_found("user", user_id)
    shares, owner = people.merges.owned_by(user), people.merges.owner_of(user)
    ratings, withdrawals = (people.owned(part, user)[["time", "item", "value"]] for part in ("ratings", "withdrawals"))
    interactions, impressions, tracked = (
        people.owned(part, user) for part in ("interactions", "impressions", "tracked")
    )
    of_visitors = [share for share in shares if share.sender != user]
    merged = sorted({users.id_of(share.sender) for share in of_visitors})
    return UserData(
        attributes=users.attributes_of(user),
        ratings=[
            StoredRating(state.items.id_of(item), as_sent(value), time) for time, item, value in ratings[page].tolist()
        ],
        n_ratings=len(ratings),
        interactions=_listed(state, interactions[page]),
        n_interactions=len(interactions),
        impressions=_listed(state, impressions[page]),
        n_impressions=len(impressions),
        withdrawals=[StoredRating(state.items.id_of(item), None, time) for time, item, _ in withdrawals[page].tolist()],
        n_withdrawals=len(withdrawals),
        merged=merged[page],
        n_merged=len(merged),
        merged_attributes={
            users.id_of(sender): users.attributes_of(sender)
            for _, sender, start, stop in of_visitors
            if users.registered[sender] and start <= users.set_at["attributes"][sender] < stop
        },
        merged_into=None if owner in (user, NOBODY) else users.id_of(owner),
        weights=people.weights(user),
        tracked=[
            TrackedEvent(mark.item_id, mark.event, mark.timestamp, tracking_of(int(mark.value or 0)))
            for mark in _listed(state, tracked[page])
        ],
        n_tracked=len(tracked),
        variants=[
            shown
            for share in shares
            for shown in _variants(state, users.id_of(share.sender))
            if share.start <= shown.timestamp < share.stop
        ],
    )


def item_data(state: State, item_id: object) -> ItemData:
    item, items = find(state, "item", item_id), state.items
    n_users, counts, rating_total = _activity(state.timeline.by_item.lists, item, len(state.users))
    if asleep := defaultdict(float, state.sleepers.of_item(item)):
        n_users += int(asleep[columns.USERS])
        counts += [int(asleep[columns.of_kind(kind)]) for kind in range(len(counts))]
        rating_total += asleep[columns.TIMELINE_RATING_TOTAL]
    n_ratings, counts[RATING] = counts.item(RATING), 0
    return ItemData(
        item_id=items.id_of(item),
        title=items.titles[item],
        attributes=items.attributes_of(item),
        available=not items.hidden[item],
        available_until=end if (end := items.available_until.item(item)) < math.inf else None,
        registered=items.registered.item(item),
        n_users=n_users,
        n_ratings=n_ratings,
        mean_rating=_mean(rating_total, n_ratings),
        n_interactions=int(counts.sum()),
        events=dict(sorted((state.kinds.names[kind].name, counts.item(kind)) for kind in np.flatnonzero(counts))),
    )


def status(state: State, n_stale_rows: int, declared_events: dict[str, str]) -> Status:
    n_users, n_items = (int(np.count_nonzero(state.present(side))) for side in ("user", "item"))
    census, asleep = state.sleepers.census or columns.Census(), state.sleepers.totals
    return Status(
        n_users=n_users + census.n_present,
        n_asleep=census.n_present,
        n_items=n_items,
        n_ratings=state.ratings.size + int(asleep["ratings"]),
        stale_rows=n_stale_rows,
        n_uncatalogued=n_items - int(np.count_nonzero(state.items.registered)),
        n_outdated=state.n_outdated,
        rating_range=state.rating_range,
        n_interactions=state.interactions.size + int(asleep["interactions"]),
        events=dict(declared_events),
        embedding_length=state.items.embeddings.length,
    )


def _listed(state: State, interactions: Interactions) -> list[StoredInteraction]:
    return [
        StoredInteraction(
            state.items.id_of(item), state.kinds.names[kind].name, time, None if math.isnan(value) else value
        )
        for item, kind, time, value in interactions[["item", "kind", "time", "value"]].tolist()
    ]


def _variants(state: State, user_id: str) -> list[ShownVariant]:
    return [
        ShownVariant(experiment.name, list(experiment.tokens)[exposure.variant], exposure.time)
        for experiment, exposure in state.experiments.exposures_of(user_id)
    ]


def _mean(total: float, n_ratings: int) -> float | None:
    return as_sent(total / n_ratings) if n_ratings else None


@kernel
def _activity(by_item: Lists, item: int, n_users: int) -> tuple[int, Longs, float]:
    """How many users an item has, how many events of each kind, and the sum of its ratings. It is one pass."""
    is_met, counts = np.zeros(n_users, np.bool_), np.zeros(np.iinfo(np.uint8).max + 1, np.int64)
    n_met, rating_total = 0, 0.0
    for place in range(np.uint64(by_item.start[item]), np.uint64(by_item.start[item] + by_item.length[item])):
        user, kind = np.uint32(by_item.other[place]), by_item.kind[place]
        n_met += not is_met[user]
        is_met[user] = True
        counts[kind] += 1
        rating_total += by_item.value[place] * (kind == RATING)
    return n_met, counts, rating_total


def _not_found(side: Side, entity_id: object) -> RequestError:
    return RequestError("not_found", f"there is no {side} {str(entity_id)!r}")
