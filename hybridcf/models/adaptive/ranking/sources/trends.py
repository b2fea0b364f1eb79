"""Signals from what everyone has chosen lately.

They count people, and ask more of new accounts. Their windows are measured in events and not in seconds, or else one
live event would outshine all imported ones.
"""

from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Doubles, Floats, Indices, Longs, kernel
from hybridcf.kernels.intrinsics import prefetch
from hybridcf.models.adaptive.ranking.query import Query, Sheet, World
from hybridcf.models.adaptive.ranking.signals import ROW
from hybridcf.models.adaptive.ranking.tally import Tally
from hybridcf.state.lists import Lists
from hybridcf.state.trend import BURST, LONG, NOW, RECENT, WINDOWS

PACE_EVENTS, PACE_DAMPING = 8, 256
IDLE_DAMPING = 16
MANY_PEOPLE = 12
# An item's trend counts in full once people vouch for it. One who has been around for this long does so alone.
KNOWN_AFTER_SECONDS = 6 * 3600
# A new account has one part in VOUCHERS, and one more for each of its events, up to NEW_VOUCHES_AT_MOST.
VOUCHERS, NEW_VOUCHES_AT_MOST = 40, 20
_MOST_STEPPED_OVER = 2000  # events of an item


class _Crowds(NamedTuple):
    """Who is behind each candidate's latest events."""

    n_read: Floats  # events
    n_people: Floats
    vouching: Floats
    in_burst: Floats  # people, as in the next two
    now: Floats
    liked: Floats  # in the RECENT window
    latest: Longs  # the place of its last event in the trend, or -1
    paced_from: Longs  # the same for the PACE_EVENTS-th last


@kernel
def collect(query: Query, tally: Tally) -> None:
    """Let the trending items compete to be candidates without any other evidence."""
    for item in query.world.trend.leaders:
        tally.has_evidence[item] = 1


@kernel
def measure(query: Query, sheet: Sheet) -> None:
    """Write each item's people in each window, how few events its latest few took, and how few came since."""
    items, table, tally = sheet
    world, size = query.world, len(items)
    counts, times = world.trend.counts, world.trend.times
    crowds = _crowds(world, items, tally.slot_of_user)
    taken, idle = (
        events_since(times, world.by_item, crowds.paced_from),
        events_since(times, world.by_item, crowds.latest),
    )
    traffic = min(len(times) / WINDOWS[RECENT], 1) ** 2  # On a young site, every account is new.
    for k in range(size):
        n_long, n_read, n_people = counts[np.uint32(items[k]), LONG], crowds.n_read[k], crowds.n_people[k]
        credence = min(crowds.vouching[k], 1) ** 2
        # Older events are not read. If a few people repeat the latest ones, those are taken to be theirs too.
        of_people = credence * min(max(2 * n_people / max(n_read, 1), n_people / MANY_PEOPLE), 1) ** 2
        table[ROW.trending_burst, k] = credence * crowds.in_burst[k]
        table[ROW.trending_now, k] = credence * crowds.now[k]
        table[ROW.trending_liked, k] = credence * crowds.liked[k]
        table[ROW.trending_long, k] = of_people * n_long / 2
        table[ROW.just_chosen, k] = credence * credence * WINDOWS[LONG] / (idle[k] + IDLE_DAMPING)
        table[ROW.pace, k] = of_people * WINDOWS[LONG] * min(n_long, PACE_EVENTS) / (taken[k] + PACE_DAMPING)
        table[ROW.unvouched, k] = traffic * (1 - credence) * np.log(n_read / 2) if credence < 1 and n_read > 2 else 0


@kernel
def _crowds(world: World, items: Indices, is_met: Indices) -> _Crowds:
    """Read each item's latest events, and step over those of accounts that flood, as the trend's counts do."""
    by_item, by_user, counts, floods = world.by_item, world.by_user, world.trend.counts, world.floods
    start, length, users, values, times = by_item.start, by_item.length, by_item.other, by_item.value, by_item.time
    size, liked_from, kinds, is_against = len(items), world.liked_from, by_item.kind, world.kinds.is_against
    numbers, places = np.empty((6, size), np.float32), np.empty((2, size), np.int64)
    crowds = _Crowds(numbers[0], numbers[1], numbers[2], numbers[3], numbers[4], numbers[5], places[0], places[1])
    _prefetch_latest(world, items, is_met)
    met, n_met = np.empty(WINDOWS[RECENT] + size * PACE_EVENTS + 1, np.uint32), np.uint64(0)
    for k in range(size):
        item = np.uint32(items[k])
        n_in_burst, n_now, n_recent = counts[item, BURST], counts[item, NOW], counts[item, RECENT]
        n_wanted = max(n_recent, min(counts[item, LONG], PACE_EVENTS))
        stop = start[item] + length[item]
        first, place = max(start[item], stop - n_wanted - _MOST_STEPPED_OVER), stop
        n_read = n_people = in_burst = now = n_liked = 0
        vouching, latest, paced_from = 0.0, -1, -1
        while n_read < n_wanted and place > first:
            place -= 1
            user = np.uint32(users[np.uint64(place)])
            if floods[user]:
                continue
            is_new = is_met[user] != k + 1
            met[n_met] = user
            n_met += np.uint64(is_met[user] == 0)
            is_met[user] = k + 1
            n_people += is_new
            in_burst += is_new & (n_read < n_in_burst)
            now += is_new & (n_read < n_now)
            is_liked = (values[np.uint64(place)] >= liked_from) & (not is_against[kinds[np.uint64(place)]])
            n_liked += is_new & (n_read < n_recent) & is_liked
            if vouching < 1 and is_new:
                is_known = by_user.time[np.uint64(by_user.start[user])] < times[np.uint64(place)] - KNOWN_AFTER_SECONDS
                vouching += 1 if is_known else min(1 + by_user.length[user], NEW_VOUCHES_AT_MOST) / VOUCHERS
            n_read += 1
            latest, paced_from = max(latest, place), place if n_read == PACE_EVENTS else paced_from
        if n_read < n_wanted:  # A flood has buried the rest, each of which is taken for someone new who liked it.
            in_burst, now = in_burst + max(n_in_burst - n_read, 0), now + max(n_now - n_read, 0)
            n_liked, n_people = n_liked + max(n_recent - n_read, 0), n_people + n_wanted - n_read
            vouching, n_read = vouching + 2 * (n_wanted - n_read) / VOUCHERS, n_wanted
        crowds.n_read[k], crowds.n_people[k], crowds.vouching[k] = n_read, n_people, vouching
        crowds.latest[k], crowds.paced_from[k] = latest, paced_from
        crowds.in_burst[k], crowds.now[k], crowds.liked[k] = in_burst, now, n_liked
    for user in met[: np.int64(n_met)]:
        is_met[user] = 0
    return crowds


@kernel
def _prefetch_latest(world: World, items: Indices, is_met: Indices) -> None:
    """Start loading the items' latest events, and then what `_crowds` reads of their users."""
    by_item, by_user, counts = world.by_item, world.by_user, world.trend.counts
    stops = np.empty(len(items), np.int64)
    for k, item in enumerate(items):
        stop = stops[k] = by_item.start[np.uint32(item)] + by_item.length[np.uint32(item)]
        prefetch(by_item.other, stop - 1)
        prefetch(by_item.value, stop - 1)
        prefetch(by_item.time, stop - 1)
        prefetch(by_item.kind, stop - 1)
    for k, item in enumerate(items):
        n_latest = min(counts[np.uint32(item), LONG], by_item.length[np.uint32(item)], PACE_EVENTS)
        for place in range(np.uint64(stops[k] - n_latest), np.uint64(stops[k])):
            prefetch(is_met, by_item.other[place])
            prefetch(world.floods, by_item.other[place])
    for k, item in enumerate(items):
        if by_item.length[np.uint32(item)]:
            prefetch(by_user.time, by_user.start[np.uint32(by_item.other[stops[k] - 1])])


@kernel
def events_since(latest_times: Doubles, by_item: Lists, places: Longs) -> Floats:
    """How many of the `latest_times` came from each of these places of `by_item` on. The place -1 is before all.

    The binary searches take each step together, so that they use SIMD.
    """
    since = np.full(len(places), len(latest_times), np.float32)
    moments, sought, count = np.empty(len(places) + 1), np.empty(len(places) + 1, np.uint32), 0
    for k in range(len(places) if len(latest_times) else 0):
        moments[np.uint64(count)], sought[np.uint64(count)] = by_item.time[np.uint64(max(places[k], 0))], k
        count += places[k] >= 0
    n_before, size = np.zeros(count, np.uint32), len(latest_times)
    while size:
        step = np.uint32(max(size // 2, 1))
        for k in range(count):
            is_before = latest_times[np.uint32(n_before[k] + step - np.uint32(1))] < moments[k]
            n_before[k] += step * np.uint32(is_before)
        size -= int(step)
    for k in range(count):
        since[sought[k]] -= n_before[k]
    return since
