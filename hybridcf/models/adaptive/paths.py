"""Evidence from people who once took the subject's present path: they rated the same latest items in one stretch.

It reads the rating index and no similarity row, so it is never stale.
"""

from typing import NamedTuple

import numpy as np

from hybridcf.kernel import Doubles, Floats, Indices, Longs, as_long, kernel
from hybridcf.models.adaptive import tally as column
from hybridcf.models.adaptive.tally import Tally, touch
from hybridcf.similarity.best import best_positive
from hybridcf.similarity.builders import SESSION_SECONDS
from hybridcf.state.lists import Lists, places_of

ANCHORS, LINKS = 3, 6  # a fellow has rated one of the latest ANCHORS items; the latest LINKS say who looks best
REACH = 1000  # latest raters of each
N_FELLOWS = 100
STRETCH = 24  # places on each side of the anchor in a fellow's timeline
_DEPTH = 30  # of the subject's latest items are looked for in that stretch
_DECAY, _ANCHOR_DECAY, _BACKWARDS = 0.87, 0.6, np.float32(0.4)
_BY_GAP = (1 / (1 + np.abs(np.arange(-STRETCH, STRETCH + 1)) / 2)).astype(np.float32)


class PathScratch(NamedTuple):
    """Zero between requests."""

    slot_of_user: Indices
    weight_of_item: Floats


@kernel
def find_fellows(
    user: int, items: Indices, by_item: Lists, rank: Longs, slot_of_user: Indices
) -> tuple[Indices, Indices, Doubles]:
    """The likeliest fellows, judged by times alone. For each, how far back their anchor is, and when they rated it."""
    size = min(len(items), ANCHORS) * REACH + 1  # slot 0 takes the raters who are no fellows
    fellows, anchors = np.empty(size, np.int32), np.empty(size, np.int32)
    anchored_at, promise = np.empty(size), np.empty(size, np.float32)
    anchored_at[0], promise[0], count = 0, 0, 1
    others, times = by_item.other, by_item.time
    for back in range(min(len(items), LINKS)):
        item, weight = items[len(items) - 1 - back], np.float32(_DECAY**back)
        stop = by_item.start[item] + by_item.length[item]
        for place in range(np.uint64(max(by_item.start[item], stop - REACH)), np.uint64(stop)):
            rater = np.uint32(others[place])
            slot = np.uint32(slot_of_user[rater])
            if back < ANCHORS and slot == 0:
                fellows[count], anchors[count], anchored_at[count] = rater, back, times[place]
                # Among equals, the later rater.
                promise[count] = weight * np.float32(1 - 1e-4 * (stop - np.int64(place)))
                slot_of_user[rater] = count
                count += 1
            else:
                apart = np.float32(abs(times[place] - anchored_at[slot]))
                promise[slot] += weight / (np.float32(1) + apart * np.float32(1 / SESSION_SECONDS))
    if user >= 0:
        promise[slot_of_user[user]] = 0
    for fellow in fellows[1:count]:
        slot_of_user[fellow] = 0
    best = best_positive(promise[1:count], fellows[1:count], rank, N_FELLOWS)
    found, found_anchors, found_times = (
        np.empty(len(best), np.int32),
        np.empty(len(best), np.int32),
        np.empty(len(best)),
    )
    count = 0
    for k in best:
        found[count], found_anchors[count], found_times[count] = fellows[k + 1], anchors[k + 1], anchored_at[k + 1]
        count += fellows[k + 1] != user
    return found[:count], found_anchors[:count], found_times[:count]


@kernel
def add_paths(
    tally: Tally,
    fellows: Indices,
    anchors: Indices,
    anchored_at: Doubles,
    items: Indices,
    taste: Floats,
    times: Doubles,
    by_user: Lists,
    weight_of_item: Floats,
) -> None:
    """What each fellow rated around their anchor, weighted by the cube of how much of the subject's path is there."""
    sums, touched, n_touched = tally.sums, tally.touched, as_long(tally.n_touched[0])
    others, rated_at, recent = by_user.other, by_user.time, 1.0
    latest = items[-_DEPTH:]
    for age in range(1, len(latest) + 1):
        same_session = SESSION_SECONDS / (SESSION_SECONDS + times[-1] - times[-age])
        weight_of_item[latest[-age]] = recent * (0.4 + 0.6 * same_session)
        recent *= _DECAY
    anchor_items = np.empty(len(fellows), np.int32)
    for k, back in enumerate(anchors):
        anchor_items[k] = items[-1 - back]
    anchor_places = places_of(by_user, fellows, anchor_items, anchored_at)
    total_next, total_around = np.float32(0), np.float32(0)
    for k, fellow in enumerate(fellows):
        start, stop = by_user.start[fellow], by_user.start[fellow] + by_user.length[fellow]
        anchor = anchor_places[k]
        if anchor < 0:
            continue
        first, last = np.uint64(max(start, anchor - STRETCH)), np.uint64(min(stop, anchor + STRETCH + 1))
        shared = np.float32(0)
        for place in range(first, last):
            shared += weight_of_item[np.uint32(others[place])]
        weight = np.float32(shared * shared * shared * _ANCHOR_DECAY ** anchors[k])
        liking = taste[-1 - anchors[k]]
        for place in range(first, last):
            item = np.uint32(others[place])
            closeness = _BY_GAP[np.uint64(np.int64(place) - anchor + STRETCH)]
            onward = weight * closeness * (np.float32(1) if rated_at[place] >= anchored_at[k] else _BACKWARDS)
            n_touched = touch(sums, touched, n_touched, item)
            sums[item, column.PATH_NEXT] += onward
            sums[item, column.PATH_TASTE] += onward * liking
            sums[item, column.PATH_AROUND] += weight
            total_next += onward * np.float32(weight_of_item[item] == 0)
        total_around += weight * np.float32(last - first)
    for item in latest:
        weight_of_item[item] = 0
    tally.mass[column.PATH_NEXT], tally.mass[column.PATH_AROUND] = total_next, total_around
    tally.n_touched[0] = n_touched
