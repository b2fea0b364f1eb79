"""The users from whom someone's neighbours are chosen, and how each differs from them in every feature."""

from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Bools, Doubles, Floats, Indices, Longs, kernel
from hybridcf.models.asker import Subject
from hybridcf.models.preference.features import (
    CREDIT,
    OF_GENRE,
    PREFERRED,
    RATING,
    USER,
    Features,
    FeatureSet,
    select_features,
)
from hybridcf.models.shared.attribute_summary import first_number
from hybridcf.models.shared.co_ratings import (
    DEVIATION,
    MAX_LIST,
    Centring,
    OverlapCache,
    Overlaps,
    compare_users,
    pearson,
)
from hybridcf.state.fields.attributes import Description, Tokens
from hybridcf.state.growth import grown
from hybridcf.state.lists import Lists
from hybridcf.state.profiles import find_preferred
from hybridcf.state.state import State
from hybridcf.state.trend import RECENT

MAX_POOL = MAX_LIST
_SOURCE_ITEMS = 100


class Pool(NamedTuple):
    users: Indices
    differences: Floats  # [feature, user]: squared, from 0 to 1
    is_stranger: Bools  # shares no rated item with the subject
    pearsons: Floats
    is_own: Bools  # by feature: whether it needs no shared item
    mean: float  # the subject's mean rating


class Pools:
    """Builds pools, and keeps other users' preferred values until their ratings or the catalogue change."""

    def __init__(self, state: State, feature_set: FeatureSet) -> None:
        self.state = state
        self._feature_set = feature_set
        self._overlaps = OverlapCache()
        self._selected_at = (-1, -1)
        self._preferred_for: tuple[object, ...] = ()
        self._preferred: Indices = np.zeros((0, 0), np.int32)  # [user, feature]
        self._preferred_at: Longs = np.zeros(0, np.int64)  # 1 + the count of the user's changes
        self._names: list[str] = []

    @property
    def names(self) -> list[str]:
        """Of the genes, in the order of the features."""
        self._select()
        return self._names

    def of(self, subject: Subject) -> Pool:
        self._select()
        state, of_items = self.state, self.state.items.attributes
        if (valid_for := (of_items.version, self._names, state.users.public.n_given_up)) != self._preferred_for:
            self._preferred_for = valid_for
            self._preferred = np.zeros((0, len(self._names)), np.int32)
            self._preferred_at = np.zeros(0, np.int64)
        self._preferred = grown(self._preferred, len(state.users))
        self._preferred_at = grown(self._preferred_at, len(state.users))
        users, by_user = self._candidates(subject), state.ratings.by_user.lists
        features, changes = self._features, state.ratings.user_changes
        own = _preferred_by_feature(subject.items, of_items.tokens, features)
        outdated = users[self._preferred_at[users] != changes[users] + 1]
        if len(outdated):
            self._preferred_at[outdated] = changes[outdated] + 1
            _update_preferred(self._preferred, outdated, by_user, of_items.tokens, features)

        low, high = state.seen_range
        centring = Centring(float(state.mean_rating), (high - low) or 1.0)
        mean = float(subject.values.mean(dtype=np.float64)) if len(subject.values) else centring.mean
        overlaps = self._overlaps.evidence(state, subject, centring).overlaps
        compare_users(overlaps, by_user, users, (mean - centring.mean) / centring.unit, centring)

        differences = np.empty((len(self._names), len(users)), np.float32)
        _differ_in_attributes(differences, features, subject.attributes, users, state.users.attributes.tokens)
        _differ_in_preferred(differences, features, own, self._preferred, users, of_items.tokens.number)
        history = subject.items[-MAX_LIST:]
        is_stranger, pearsons = _differ_in_ratings(differences, features, own, history, overlaps, of_items.tokens)
        is_own = (features.kind == USER) | (features.kind == PREFERRED)
        return Pool(users, differences, is_stranger, pearsons, is_own, mean)

    def _select(self) -> None:
        versions = self.state.users.attributes.version, self.state.items.attributes.version
        if versions != self._selected_at:
            self._names, self._features = select_features(self.state, self._feature_set)
            self._selected_at = versions

    def _candidates(self, subject: Subject) -> Indices:
        """Everyone else with a rating or, if they are too many, those who last rated the subject's latest items."""
        state = self.state
        is_free = state.n_ratings_of("user") > 0
        if subject.user >= 0:
            is_free[subject.user] = False
        if np.count_nonzero(is_free) <= MAX_POOL:
            return np.flatnonzero(is_free).astype(np.int32)
        by_item = state.ratings.by_item.lists
        users = _latest_raters(by_item, subject.items[-_SOURCE_ITEMS:], is_free, MAX_POOL)
        if len(users) < MAX_POOL:
            counts, trending, _ = state.ratings.trend.counts(len(state.items))
            trending = trending[np.lexsort((state.items.rank[trending], counts[trending, RECENT]))][-_SOURCE_ITEMS:]
            users = np.concatenate((users, _latest_raters(by_item, trending, is_free, MAX_POOL - len(users))))
        return users


@kernel
def _latest_raters(by_item: Lists, items: Indices, is_free: Bools, count: int) -> Indices:
    """Up to `count` free users: each item's latest rater, then each one's second latest, and so on.

    It clears `is_free` for those that it takes.
    """
    users, found = np.empty(count, np.int32), 0
    for depth in range(1, MAX_LIST + 1):
        for k in range(len(items) - 1, -1, -1):
            length = by_item.length[items[k]]
            if depth <= length and is_free[by_item.other[by_item.start[items[k]] + length - depth]]:
                users[found] = by_item.other[by_item.start[items[k]] + length - depth]
                is_free[users[found]] = False
                found += 1
                if found == count:
                    return users
    return users[:found]


@kernel
def _preferred_by_feature(rated: Indices, tokens: Tokens, features: Features) -> Indices:
    """For each feature that needs one, the preferred token of someone who rated these items; otherwise -1."""
    by_name, by_feature = np.empty(len(tokens.spread), np.int32), np.empty(len(features.kind), np.int32)
    find_preferred(rated[-MAX_LIST:], tokens, by_name)
    for feature, kind in enumerate(features.kind):
        by_feature[feature] = by_name[features.key[feature]] if kind in (PREFERRED, CREDIT) else -1
    return by_feature


@kernel
def _update_preferred(preferred: Indices, users: Indices, by_user: Lists, tokens: Tokens, features: Features) -> None:
    """Write these users' preferred tokens into `preferred[user, feature]`."""
    for user in users:
        rated = by_user.other[by_user.start[user] : by_user.start[user] + by_user.length[user]]
        for feature, token in enumerate(_preferred_by_feature(rated, tokens, features)):
            preferred[user, feature] = token


@kernel
def _squared_gap(first: float, second: float, span: float) -> float:
    """The squared difference of two values that are not the same one: 1, unless both are numbers."""
    gap = ((first - second) / span) ** 2
    return gap if gap < 1 else 1.0


@kernel
def _differ_in_attributes(
    differences: Floats, features: Features, own: Description, users: Indices, tokens: Tokens
) -> None:
    """Fill the rows of `differences` that compare the users' own attributes: the nearest of their values counts."""
    start, length, held = tokens.of_entity.start, tokens.of_entity.length, tokens.of_entity.other
    is_own = tokens.scratch
    for token in own.tokens:
        if token >= 0:
            is_own[token] = 1
    for feature, name in enumerate(features.key):
        if features.kind[feature] == USER:
            mine = first_number(own.names, own.numbers, name)
            for k, user in enumerate(users):
                least = 1.0
                for token in held[start[user] : start[user] + length[user]]:
                    if tokens.name[token] == name:
                        gap = 0 if is_own[token] else _squared_gap(mine, tokens.number[token], features.span[feature])
                        least = min(least, gap)
                differences[feature, k] = least
    for token in own.tokens:
        if token >= 0:
            is_own[token] = 0


@kernel
def _differ_in_preferred(
    differences: Floats, features: Features, own: Indices, preferred: Indices, users: Indices, numbers: Doubles
) -> None:
    """Fill the rows of `differences` that compare the subject's `own` preferred tokens with the users'."""
    for feature, mine in enumerate(own):
        if features.kind[feature] == PREFERRED:
            for k, user in enumerate(users):
                theirs = preferred[user, feature]
                if mine < 0 or theirs < 0:
                    differences[feature, k] = 1
                else:
                    gap = _squared_gap(numbers[mine], numbers[theirs], features.span[feature])
                    differences[feature, k] = 0 if mine == theirs else gap


@kernel
def _differ_in_ratings(
    differences: Floats, features: Features, own: Indices, history: Indices, overlaps: Overlaps, tokens: Tokens
) -> tuple[Bools, Floats]:
    """Fill the rows of `differences` that compare ratings. Returns, by user, if they share none, and their Pearson.

    A difference is the mean over shared items of the squared gap, counted on the items that its feature is about.
    """
    rows, first, slots = overlaps.rows[: differences.shape[1]], overlaps.first_shared, overlaps.shared_slot
    start, length, held = tokens.of_entity.start, tokens.of_entity.length, tokens.of_entity.other
    theirs, sums, is_about = overlaps.shared_deviation, overlaps.item_sums, np.empty(len(history), np.float32)
    for feature, kind in enumerate(features.kind):
        if kind in (USER, PREFERRED):
            continue
        wanted = features.key[feature] if kind == OF_GENRE else own[feature]
        for slot, item in enumerate(history):
            is_about[slot] = kind == RATING
            for token in held[start[item] : start[item] + (0 if kind == RATING else length[item])]:
                is_about[slot] += token == wanted
        for k, row in enumerate(rows):
            total = 0.0
            for shared in range(np.uint64(first[row]), np.uint64(first[row + 1])):
                gap = sums[slots[shared], DEVIATION] - theirs[shared]
                total += is_about[slots[shared]] * gap * gap
            differences[feature, k] = total / max(first[row + 1] - first[row], 1)
    is_stranger, pearsons = np.empty(len(rows), np.bool_), np.empty(len(rows), np.float32)
    for k, row in enumerate(rows):
        is_stranger[k], pearsons[k] = first[row + 1] == first[row], pearson(overlaps.user_sums, row)
    return is_stranger, pearsons
