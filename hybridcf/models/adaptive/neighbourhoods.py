"""Evidence from the similarity rows of the subject and of their latest items, and from people like them."""

import numpy as np

from hybridcf.kernel import Doubles, Floats, Indices, as_long, kernel
from hybridcf.models.adaptive import tally as column
from hybridcf.models.adaptive.tally import Tally, touch
from hybridcf.similarity.builders import SESSION_SECONDS
from hybridcf.similarity.table import Neighbours
from hybridcf.state.lists import Lists

SEQUENCE_DEPTH, CORATED_DEPTH = 30, 60  # how many of the subject's latest ratings are read
PEER_DEPTH = 60  # and of each other person's
DECAY = np.float32(0.92)  # for each place further back
_ACTIVE_SECONDS = 3 * 86_400.0


@kernel
def taste_of(values: Floats, low: float, high: float) -> tuple[Floats, float]:
    """Ratings as -1 (disliked) to 1 (liked), around a point between the scale's middle and the rater's own mean.

    Also returns the rater's mood: the mean of those, the latest counting most.
    """
    total = 0.0
    for value in values:
        total += value
    middle = (low + high) / 2
    neutral = middle + 0.5 * (total - middle * len(values)) / (len(values) + 3)
    taste, mood, weight = np.empty(len(values), np.float32), 0.0, 1e-9
    for k in range(len(values)):
        taste[k] = min(1.0, max(-1.0, (values[k] - neutral) / (0.3 * (high - low))))
        mood, weight = float(DECAY * mood + taste[k]), float(DECAY * weight + 1)
    return taste, mood / weight


@kernel
def add_sequences(tally: Tally, rows: Neighbours, items: Indices, taste: Floats, times: Doubles, now: float) -> None:
    """Items that others rated close to the subject's latest ones."""
    sums, touched, n_touched, mass = tally.sums, tally.touched, as_long(tally.n_touched[0]), tally.mass
    others, strengths, recent = rows.other, rows.strength, np.float32(1)
    for place in range(len(items) - 1, max(len(items) - SEQUENCE_DEPTH, 0) - 1, -1):
        source, liked = np.uint32(items[place]), recent * max(taste[place], np.float32(0))
        session = np.float32(SESSION_SECONDS / (SESSION_SECONDS + abs(now - times[place])))
        total_after, total_before = np.float32(0), np.float32(0)
        for k in range(rows.length[source]):
            item, after, before = np.uint32(others[source, k]), strengths[source, k, 0], strengths[source, k, 1]
            n_touched = touch(sums, touched, n_touched, item)
            sums[item, column.AFTER] += recent * after
            sums[item, column.BEFORE] += recent * before
            sums[item, column.NEAR_SESSION] += session * (after + before)
            sums[item, column.NEAR_LIKED] += liked * (after + before)
            total_after += after
            total_before += before
        mass[column.AFTER] += recent * total_after
        mass[column.BEFORE] += recent * total_before
        mass[column.NEAR_SESSION] += session * (total_after + total_before)
        recent *= DECAY
    mass[column.NEAR_LIKED] = mass[column.AFTER] + mass[column.BEFORE]
    tally.n_touched[0] = n_touched


@kernel
def add_corated(tally: Tally, rows: Neighbours, items: Indices, taste: Floats) -> None:
    """Items that the same people rated, and whether they rated them alike."""
    sums, touched, n_touched, mass = tally.sums, tally.touched, as_long(tally.n_touched[0]), tally.mass
    others, strengths = rows.other, rows.strength
    for place in range(len(items) - 1, max(len(items) - CORATED_DEPTH, 0) - 1, -1):
        source, liking, total = np.uint32(items[place]), taste[place], np.float32(0)
        for k in range(rows.length[source]):
            item, overlap = np.uint32(others[source, k]), strengths[source, k, 0]
            n_touched = touch(sums, touched, n_touched, item)
            sums[item, column.CORATED] += overlap
            sums[item, column.AGREEMENT] += liking * overlap * strengths[source, k, 1]
            sums[item, column.CORATED_TASTE] += liking * overlap
            total += overlap
        mass[column.CORATED] += total
    tally.n_touched[0] = n_touched


@kernel
def add_peers(
    tally: Tally, peers: Indices, strengths: Floats, by_user: Lists, mean: float, span: float, clock: float
) -> None:
    """What similar users have rated, how lately, and what those who agree with the subject thought of it."""
    sums, touched, n_touched, mass = tally.sums, tally.touched, as_long(tally.n_touched[0]), tally.mass
    others, values, times = by_user.other, by_user.value, by_user.time
    for k, peer in enumerate(peers):
        stop = by_user.start[peer] + by_user.length[peer]
        first = max(by_user.start[peer], stop - PEER_DEPTH)
        weight, total_active = strengths[k, 0] * strengths[k, 0], np.float32(0)
        agreeing = np.float32(4 * weight * strengths[k, 1] / span)
        for place in range(np.uint64(first), np.uint64(stop)):
            item = np.uint32(others[place])
            active = weight / np.float32(1 + abs(clock - times[place]) * (1 / _ACTIVE_SECONDS))
            n_touched = touch(sums, touched, n_touched, item)
            sums[item, column.PEERS] += weight
            sums[item, column.PEERS_ACTIVE] += active
            sums[item, column.PEERS_TASTE] += agreeing * (values[place] - np.float32(mean))
            total_active += active
        mass[column.PEERS] += weight * (stop - first)
        mass[column.PEERS_ACTIVE] += total_active
    tally.n_touched[0] = n_touched


@kernel
def add_segment(tally: Tally, members: Indices, likeness: Floats, by_user: Lists, low: float, high: float) -> None:
    """What people with similar attributes have liked, less what they have disliked."""
    sums, touched, n_touched, total = tally.sums, tally.touched, as_long(tally.n_touched[0]), np.float32(0)
    others, values, middle = by_user.other, by_user.value, np.float32((low + high) / 2)
    for k, member in enumerate(members):
        stop = by_user.start[member] + by_user.length[member]
        for place in range(np.uint64(max(by_user.start[member], stop - PEER_DEPTH)), np.uint64(stop)):
            item, weight = np.uint32(others[place]), likeness[k] * likeness[k] * (values[place] - middle)
            n_touched = touch(sums, touched, n_touched, item)
            sums[item, column.SEGMENT] += weight
            total += abs(weight)
    tally.mass[column.SEGMENT] = total
    tally.n_touched[0] = n_touched
