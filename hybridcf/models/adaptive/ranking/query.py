"""What the sources of signals are given."""

from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Bools, Doubles, Floats, Indices, Longs, kernel
from hybridcf.kernels.references import borrowed
from hybridcf.models.adaptive.ranking.tally import Tally
from hybridcf.models.asker import Impressions, Steps
from hybridcf.similarity.table import Neighbours
from hybridcf.state.event_kinds import RATING, SKIP, KindTable
from hybridcf.state.fields.attributes import Tokens
from hybridcf.state.lists import Lists
from hybridcf.state.profiles import find_preferred
from hybridcf.state.trend import TrendCounts
from hybridcf.state.vectors import Vectors
from hybridcf.text.likeness import Texts

HISTORY_READ, STEPS_READ = 100, 400  # A history has so many items at most, from so many of the latest events.
TASTE_DEPTH = 50  # This many of the latest items make up a preference profile.
NEW_BELOW = 5  # An item with fewer events is new.
DECAY = np.float32(0.92)  # Each step back in a history multiplies an item's weight by this.


class Rhythms(NamedTuple):
    """How each item is bought again. It is worked out when it is needed, and kept until the item has new events."""

    counted_at: Longs  # the item's count of changes
    rebought: Floats
    gap: Floats


@borrowed
class World(NamedTuple):
    """The state, as the ranking head reads it."""

    by_user: Lists
    by_item: Lists
    corated: Neighbours
    sequences: Neighbours
    tokens: Tokens  # of items
    texts: Texts
    user_rank: Longs
    floods: Bools  # by user: whether trends leave them out
    trend: TrendCounts
    kinds: KindTable
    item_changes: Longs
    item_counts: Indices  # of events, with those of users who sleep
    item_totals: Doubles  # the sum of their values
    rhythms: Rhythms
    vectors: Vectors
    n_items: int
    mean: float
    low: float  # of the taste range
    high: float
    liked_from: float


@borrowed
class People(NamedTuple):
    """Those whose choices speak for the subject."""

    peers: Indices  # similar users
    peer_strengths: Floats  # [peer, component], as in a similarity row
    segment: Indices  # users with similar attributes
    segment_likeness: Floats


class History(NamedTuple):
    """The asker's latest distinct items, each at the time of its latest event, oldest first."""

    user: int  # -1 if not stored
    items: Indices
    taste: Floats  # from -1 (disliked) to 1 (liked)
    weights: Floats  # the strength of its strongest event
    times: Doubles
    places: Longs  # of the step that stands for it
    has_skips: bool
    repeat_share: float  # of the events read
    mood: float  # the mean taste, the latest items counting most
    preferred: Indices  # by attribute name: the commonest token of the latest items that were not disliked, or -1


@borrowed
class Question(NamedTuple):
    """An `Asker` in the form that kernels take, with the strength of each kind of event."""

    user: int
    steps: Steps
    impressions: Impressions
    now: float
    lists_seen: bool
    strengths: Floats


class Query(NamedTuple):
    world: World
    history: History
    people: People
    steps: Steps
    impressions: Impressions
    now: float
    lists_seen: bool
    strengths: Floats
    allowed: Bools  # by item: whether it may be a candidate; empty if the candidates are given


class Sheet(NamedTuple):
    """The candidates and their signals."""

    items: Indices
    table: Floats  # [ROW, candidate]
    tally: Tally


@kernel
def history_of(world: World, question: Question, slot_of_item: Indices) -> History:
    """Sum up the latest steps by item. An item's rating or dislike gives its taste, or else its latest event does."""
    steps, like, is_verdict = question.steps, world.kinds.like, world.kinds.is_verdict
    items, places = np.empty(HISTORY_READ, np.int32), np.empty(HISTORY_READ, np.int64)
    weights, times = np.zeros(HISTORY_READ, np.float32), np.empty(HISTORY_READ)
    first = HISTORY_READ  # The arrays fill from their end.
    has_skips, n_read = False, 0
    for place in range(len(steps.items) - 1, max(len(steps.items) - STEPS_READ, 0) - 1, -1):
        item, kind = steps.items[place], steps.kinds[place]
        if not slot_of_item[item]:
            if first == 0:
                break
            slot_of_item[item] = first
            first -= 1
            items[first], places[first], times[first] = item, place, steps.times[place]
        slot = slot_of_item[item] - 1
        if is_verdict[kind] and not is_verdict[steps.kinds[places[slot]]]:
            places[slot] = place
        weights[slot] = max(weights[slot], question.strengths[kind])
        has_skips |= like[kind] == SKIP
        n_read += 1
    items, places = items[first:], places[first:]
    for item in items:
        slot_of_item[item] = 0
    taste, mood = _taste(world, steps, places)
    preferred = np.empty(len(world.tokens.spread), np.int32)
    find_preferred(not_disliked(items, taste), world.tokens, preferred)
    repeat_share = (n_read - len(items)) / (n_read + 3)
    return History(
        question.user, items, taste, weights[first:], times[first:], places, has_skips, repeat_share, mood, preferred
    )


@kernel
def _taste(world: World, steps: Steps, places: Longs) -> tuple[Floats, float]:
    """The steps' taste, and the mood. A rating is neutral between the scale's middle and the asker's mean."""
    total, n_ratings = 0.0, 0
    for place in places:
        if steps.kinds[place] == RATING:
            total += steps.values[place]
            n_ratings += 1
    middle = (world.low + world.high) / 2
    neutral = middle + 0.5 * (total - middle * n_ratings) / (n_ratings + 3)
    taste, of_kind, unit = np.empty(len(places), np.float32), world.kinds.taste, 0.3 * (world.high - world.low)
    mood, weight = 0.0, 1e-9
    for k, place in enumerate(places):
        kind = steps.kinds[place]
        taste[k] = min(1.0, max(-1.0, (steps.values[place] - neutral) / unit)) if kind == RATING else of_kind[kind]
        mood = float(DECAY * mood + taste[k])
        weight = float(DECAY * weight + 1)
    return taste, mood / weight


@kernel
def not_disliked(items: Indices, taste: Floats) -> Indices:
    """Those of the latest TASTE_DEPTH items whose taste is not negative."""
    kept, count = np.empty(TASTE_DEPTH, np.int32), 0
    for place in range(max(len(items) - TASTE_DEPTH, 0), len(items)):
        kept[count] = items[place]
        count += taste[place] >= 0
    return kept[:count]
