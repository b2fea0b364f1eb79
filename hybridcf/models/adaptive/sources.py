"""Where the ranking head's evidence comes from: kernels that add it to the items that it points at.

Each source adds to its own columns of one table with a row for each item, and notes how much it added in all.
"""

from typing import NamedTuple

import numpy as np

from hybridcf.kernel import Doubles, Floats, Indices, kernel
from hybridcf.similarity.table import Neighbours
from hybridcf.state.lists import Lists

(
    TOUCHED,
    NEXT_TO_LAST,
    BEFORE_LAST,
    NEAR_RECENT,
    NEAR_SESSION,
    NEAR_DISLIKED,
    CORATED_RECENT,
    CORATED_ALL,
    AGREEMENT,
    PEERS_ALL,
    PEERS_RECENT,
    PEERS_TASTE,
    SEGMENT,
) = range(13)
N_COLUMNS = 16  # one cache line an item

SEQUENCE_DEPTH, CORATED_DEPTH, PEER_DEPTH = 30, 100, 100  # how many of the latest ratings each source reads
FAST_DECAY, SLOW_DECAY = 0.6, 0.92
SESSION_SECONDS = 600.0


class Tally(NamedTuple):
    """Evidence for one request."""

    sums: Floats  # [item, column], zero between requests
    touched: Indices  # the items that have any
    n_touched: Indices  # one number
    mass: Doubles  # by column


@kernel
def taste_of(values: Floats, low: float, high: float) -> Floats:
    """Ratings as -1 (disliked) to 1 (liked), around a point between the rater's own mean and the scale's."""
    total = 0.0
    for value in values:
        total += value
    neutral = 0.5 * total / max(len(values), 1) + 0.5 * (low + 0.5 * (high - low))
    taste = np.empty(len(values), np.float32)
    for k in range(len(values)):
        taste[k] = min(1.0, max(-1.0, (values[k] - neutral) / (0.3 * (high - low))))
    return taste


@kernel
def touch(tally: Tally, items: Indices) -> None:
    sums, touched, n = tally.sums, tally.touched, tally.n_touched[0]
    for item in items:
        touched[np.uint32(n)] = item
        n += np.int32(sums[np.uint32(item), TOUCHED] == 0)
        sums[np.uint32(item), TOUCHED] = 1
    tally.n_touched[0] = n


@kernel
def add_sequences(tally: Tally, rows: Neighbours, items: Indices, taste: Floats, times: Doubles, now: float) -> None:
    """Items that others rated close to the subject's latest ones."""
    sums, touched, n, mass = tally.sums, tally.touched, tally.n_touched[0], tally.mass
    fast, slow = np.float32(1), np.float32(1)
    for place in range(len(items) - 1, max(len(items) - SEQUENCE_DEPTH, 0) - 1, -1):
        source = items[place]
        session = np.float32(SESSION_SECONDS / (SESSION_SECONDS + abs(now - times[place])))
        disliked = slow * max(-taste[place], np.float32(0))
        others, strengths = rows.other[source], rows.strength[source]
        total_after, total_before = np.float32(0), np.float32(0)
        for k in range(rows.length[source]):
            item, after, before = np.uint32(others[k]), strengths[k, 0], strengths[k, 1]
            touched[np.uint32(n)] = item
            n += np.int32(sums[item, TOUCHED] == 0)
            sums[item, TOUCHED] = 1
            sums[item, NEXT_TO_LAST] += fast * after
            sums[item, BEFORE_LAST] += fast * before
            sums[item, NEAR_RECENT] += slow * (after + before)
            sums[item, NEAR_SESSION] += session * (after + before)
            sums[item, NEAR_DISLIKED] += disliked * (after + before)
            total_after += after
            total_before += before
        mass[NEXT_TO_LAST] += fast * total_after
        mass[BEFORE_LAST] += fast * total_before
        mass[NEAR_RECENT] += slow * (total_after + total_before)
        mass[NEAR_SESSION] += session * (total_after + total_before)
        fast *= np.float32(FAST_DECAY)
        slow *= np.float32(SLOW_DECAY)
    mass[NEAR_DISLIKED] = mass[NEAR_RECENT]
    tally.n_touched[0] = n


@kernel
def add_corated(tally: Tally, rows: Neighbours, items: Indices, taste: Floats) -> None:
    """Items that the same people rated, and whether they rated them alike."""
    sums, touched, n, mass = tally.sums, tally.touched, tally.n_touched[0], tally.mass
    recent = np.float32(1)
    for place in range(len(items) - 1, max(len(items) - CORATED_DEPTH, 0) - 1, -1):
        source = items[place]
        others, strengths, liking = rows.other[source], rows.strength[source], taste[place]
        total = np.float32(0)
        for k in range(rows.length[source]):
            item, overlap = np.uint32(others[k]), strengths[k, 0]
            touched[np.uint32(n)] = item
            n += np.int32(sums[item, TOUCHED] == 0)
            sums[item, TOUCHED] = 1
            sums[item, CORATED_RECENT] += recent * overlap
            sums[item, CORATED_ALL] += overlap
            sums[item, AGREEMENT] += liking * overlap * strengths[k, 1]
            total += overlap
        mass[CORATED_RECENT] += recent * total
        mass[CORATED_ALL] += total
        recent *= np.float32(0.8)
    mass[AGREEMENT] = mass[CORATED_ALL]
    tally.n_touched[0] = n


@kernel
def add_peers(tally: Tally, peers: Indices, strengths: Floats, by_user: Lists, neutral: float, unit: float) -> None:
    """What similar users have rated, and what they thought of it."""
    sums, touched, n, mass = tally.sums, tally.touched, tally.n_touched[0], tally.mass
    for k, peer in enumerate(peers):
        stop = by_user.start[peer] + by_user.length[peer]
        first = max(by_user.start[peer], stop - PEER_DEPTH)
        items, values = by_user.other[first:stop], by_user.value[first:stop]
        weight = strengths[k, 0] * strengths[k, 0]
        agreeing = np.float32(weight * strengths[k, 1] / unit)
        recent = weight
        for place in range(len(items) - 1, -1, -1):
            item = np.uint32(items[place])
            touched[np.uint32(n)] = item
            n += np.int32(sums[item, TOUCHED] == 0)
            sums[item, TOUCHED] = 1
            sums[item, PEERS_ALL] += weight
            sums[item, PEERS_RECENT] += recent
            sums[item, PEERS_TASTE] += agreeing * (values[place] - np.float32(neutral))
            recent *= np.float32(0.95)
        mass[PEERS_ALL] += weight * len(items)
        mass[PEERS_RECENT] += (weight - recent) / 0.05
    mass[PEERS_TASTE] = mass[PEERS_ALL]
    tally.n_touched[0] = n


@kernel
def add_segment(tally: Tally, members: Indices, likeness: Floats, by_user: Lists, liked_from: float) -> None:
    """What people with similar attributes have liked."""
    sums, touched, n, mass = tally.sums, tally.touched, tally.n_touched[0], tally.mass
    for k, member in enumerate(members):
        stop = by_user.start[member] + by_user.length[member]
        for place in range(max(by_user.start[member], stop - PEER_DEPTH), stop):
            if by_user.value[place] >= liked_from:
                item = np.uint32(by_user.other[place])
                touched[np.uint32(n)] = item
                n += np.int32(sums[item, TOUCHED] == 0)
                sums[item, TOUCHED] = 1
                sums[item, SEGMENT] += likeness[k]
                mass[SEGMENT] += likeness[k]
    tally.n_touched[0] = n


@kernel
def clear(tally: Tally) -> None:
    sums = tally.sums
    for item in tally.touched[: tally.n_touched[0]]:
        for column in range(N_COLUMNS):
            sums[np.uint32(item), column] = 0
    tally.n_touched[0] = 0
    tally.mass[:] = 0
