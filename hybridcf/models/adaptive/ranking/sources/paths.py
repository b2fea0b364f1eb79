"""Evidence from people who once took the subject's present path: they chose the same latest items in one stretch.

It reads the timelines, so it is never stale. Only for people who sleep does a similarity row stand in.
"""

from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Doubles, Floats, Indices, Longs, as_long, kernel, vector_kernel
from hybridcf.kernels.intrinsics import add_to_row, prefetch_ahead, prefetch_run
from hybridcf.kernels.top_k import best_in_any_order
from hybridcf.models.adaptive.ranking.query import History, Query, World
from hybridcf.models.adaptive.ranking.signals import COLUMN
from hybridcf.models.adaptive.ranking.tally import Tally, lanes, nominate, trust
from hybridcf.similarity.builders import SESSION_SECONDS
from hybridcf.state.lists import Lists
from hybridcf.state.lookups import places_of

ANCHORS = 3  # A predecessor has one of this many latest items of the subject: their anchor.
LINKS = 6  # This many latest items say which predecessors look best.
REACH = 1000  # This many of the latest users of each are read.
N_PREDECESSORS = 100
STRETCH = 24  # This many places on each side of the anchor are read in a predecessor's timeline.
DEPTH = 30  # This many latest items of the subject are looked for in that stretch.
DECAY, ANCHOR_DECAY = 0.87, 0.6
BACKWARDS = 0.4  # An item from before the anchor counts this much.
_MERIT = 3.0
_ROW_TO_STRETCH = 2.0  # A row discounts a pair for the time between them, and a stretch does not.

_GAPS = np.arange(-STRETCH, STRETCH + 1)
_DIRECTION = np.where(np.arange(STRETCH + 1)[:, None] < -_GAPS, BACKWARDS, 1)
# [how many places before the anchor have its very time, STRETCH + the gap from the anchor]
_NEARNESS = (_DIRECTION / (1 + abs(_GAPS) / 2)).astype(np.float32)


class Predecessors(NamedTuple):
    users: Indices
    anchors: Indices  # how far back in the subject's history each one's anchor is
    times: Doubles  # when they chose it


@kernel
def collect(query: Query, tally: Tally) -> None:
    """Add the items that the predecessors chose around their anchors."""
    world, history = query.world, query.history
    if len(history.items):
        found = find_predecessors(history, world.by_item, world.user_rank, tally.slot_of_user)
        _add_stretches(tally, found, history, world.by_user)
        _add_sleepers(tally, history, world, N_PREDECESSORS - len(found.users))
        nominate(tally, COLUMN.path_next, _MERIT * trust(history.mood))


@kernel
def find_predecessors(history: History, by_item: Lists, rank: Longs, slot_of_user: Indices) -> Predecessors:
    """The users who chose most of the subject's latest items, and closest together in time."""
    items, others, times = history.items, by_item.other, by_item.time
    size = min(len(items), ANCHORS) * REACH + 2  # Slot 0 stands for nobody.
    met = Predecessors(np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size))
    users, anchors, anchored_at = met
    promise, count = np.empty(size, np.float32), np.uint32(1)
    places_again, slots_again = np.empty(REACH + 1, np.uint64), np.empty(REACH + 1, np.uint32)
    for back in range(min(len(items), LINKS)):
        item = items[len(items) - 1 - back]
        weight = np.float32(DECAY**back)
        stop = by_item.start[item] + by_item.length[item]
        n_again = np.uint32(0)
        # Every user is written down, and the counts step over those who belong: a branch would be mispredicted.
        for place in range(np.uint64(max(by_item.start[item], stop - REACH)), np.uint64(stop)):
            prefetch_ahead(slot_of_user, 1, others, as_long(place))
            user = np.uint32(others[place])
            slot = np.uint32(slot_of_user[user])
            places_again[n_again], slots_again[n_again] = place, slot
            n_again = np.uint32(n_again + np.uint32(slot != 0))
            if back < ANCHORS:
                users[count], anchors[count], anchored_at[count] = user, back, times[place]
                # Among equals, the later user wins.
                promise[count] = weight * np.float32(1 - 1e-4 * (stop - np.int64(place)))
                slot_of_user[user] = slot if slot else count
                count = np.uint32(count + np.uint32(slot == 0))
        for k in range(n_again):
            apart = np.float32(abs(times[places_again[k]] - anchored_at[slots_again[k]]))
            promise[slots_again[k]] += weight / (np.float32(1) + apart * np.float32(1 / SESSION_SECONDS))
    if history.user >= 0:
        promise[slot_of_user[history.user]] = 0
    for other in users[1:count]:
        slot_of_user[other] = 0
    best = best_in_any_order(promise[1:count], users[1:count], rank, as_long(N_PREDECESSORS))
    found = Predecessors(np.empty(len(best), np.int32), np.empty(len(best), np.int32), np.empty(len(best)))
    kept = 0
    for k in best:
        found.users[kept], found.anchors[kept], found.times[kept] = users[k + 1], anchors[k + 1], anchored_at[k + 1]
        kept += users[k + 1] != history.user
    return Predecessors(found.users[:kept], found.anchors[:kept], found.times[:kept])


@kernel
def _add_stretches(tally: Tally, found: Predecessors, history: History, by_user: Lists) -> None:
    """Add each predecessor's stretch, weighted by the cube of how much of the subject's path lies in it."""
    sums, has_evidence, weight_of_item, others = tally.sums, tally.has_evidence, tally.weight_of_item, by_user.other
    path, recency = history.items[-DEPTH:], 1.0
    for back in range(len(path)):
        weight_of_item[path[-1 - back]] = recency * _weight_on_path(history, back)
        recency *= DECAY
    anchor_items = np.empty(len(found.users), np.int32)
    for k, back in enumerate(found.anchors):
        anchor_items[k] = path[-1 - back]
    anchor_places, tie_places = places_of(by_user, found.users, anchor_items, found.times)
    for anchor in anchor_places:
        prefetch_run(others, anchor - STRETCH, anchor + STRETCH + 1)
    for k, user in enumerate(found.users):
        anchor, back = anchor_places[k], found.anchors[k]
        if anchor < 0:
            continue
        first = max(by_user.start[user], anchor - STRETCH)
        stop = min(by_user.start[user] + by_user.length[user], anchor + STRETCH + 1)
        nearness = _NEARNESS[min(anchor - tie_places[k], STRETCH), first - anchor + STRETCH :]
        shared, elsewhere = _overlap(others[first:stop], nearness, weight_of_item)
        weight = np.float32(shared * shared * shared * ANCHOR_DECAY**back)
        liking = weight * history.taste[-1 - back]
        onward = lanes(COLUMN.path_next, ((COLUMN.path_next, weight), (COLUMN.path_taste, liking)))
        around = lanes(COLUMN.path_next, ((COLUMN.path_around, weight),))
        for step in range(np.uint64(stop - first)):
            item = np.uint32(others[np.uint64(first) + step])
            add_to_row(sums, item, COLUMN.path_next, ((nearness[step], onward), (1, around)))
            has_evidence[item] = 1
        tally.mass[COLUMN.path_next] += weight * elsewhere
        tally.mass[COLUMN.path_around] += weight * np.float32(stop - first)
    for own in path:
        weight_of_item[own] = 0


@kernel
def _add_sleepers(tally: Tally, history: History, world: World, n_lacking: int) -> None:
    """Where predecessors are few, add the sleepers who had an anchor, as people who shared only that item."""
    rows = world.sequences
    for back in range(min(len(history.items), ANCHORS) if n_lacking > 0 else 0):
        anchor = history.items[-1 - back]
        n_asleep = min(world.item_counts[anchor] - world.by_item.length[anchor], n_lacking)
        weight = _ROW_TO_STRETCH * n_asleep * (DECAY**back * _weight_on_path(history, back)) ** 3 * ANCHOR_DECAY**back
        for at in range(rows.start[anchor], rows.start[anchor] + (rows.length[anchor] if n_asleep else 0)):
            item, onward = rows.other[at], weight * (rows.strength[at, 0] + BACKWARDS * rows.strength[at, 1])
            tally.sums[item, COLUMN.path_next] += onward
            tally.sums[item, COLUMN.path_taste] += onward * history.taste[-1 - back]
            tally.mass[COLUMN.path_next] += onward
            tally.has_evidence[item] = 1


@kernel
def _weight_on_path(history: History, back: int) -> float:
    """What one of the latest items weighs apart from its place: more if it is of the same session as the last."""
    same_session = SESSION_SECONDS / (SESSION_SECONDS + history.times[-1] - history.times[-1 - back])
    return float((0.4 + 0.6 * same_session) * history.weights[-1 - back])


@vector_kernel
def _overlap(stretch: Indices, nearness: Floats, weight_of_item: Floats) -> tuple[np.float32, np.float32]:
    """The weight of the subject's path that is in a stretch, and the nearness of the rest of the stretch."""
    shared, elsewhere = np.float32(0), np.float32(0)
    for step in range(len(stretch)):
        on_path = weight_of_item[np.uint32(stretch[step])]
        shared += on_path
        elsewhere += nearness[step] * np.float32(on_path == 0)
    return shared, elsewhere
