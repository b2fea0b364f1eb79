"""Signals from what everyone has chosen lately.

They count people, and ask more of new accounts. Their windows are measured in events and not in seconds, or else one
live event would outshine all imported ones.
"""

import numpy as np

from hybridcf.kernels.compile import Doubles, Floats, Longs, kernel
from hybridcf.kernels.intrinsics import prefetch
from hybridcf.models.adaptive.ranking.query import Query, Sheet
from hybridcf.models.adaptive.ranking.signals import ROW
from hybridcf.models.adaptive.ranking.tally import Tally
from hybridcf.state.lists import Lists
from hybridcf.state.lookups import firsts_at
from hybridcf.state.trend import BURST, LONG, NOW, RECENT, WINDOWS

PACE_EVENTS, PACE_DAMPING = 8, 256
IDLE_DAMPING = 16
MANY_PEOPLE = 12
# An item's trend counts in full once people vouch for it. One who has been around for this long does so alone.
KNOWN_AFTER_SECONDS = 6 * 3600
# A new account has one part in VOUCHERS, and one more for each of its events, up to NEW_VOUCHES_AT_MOST.
VOUCHERS, NEW_VOUCHES_AT_MOST = 40, 20


@kernel
def collect(query: Query, tally: Tally) -> None:
    """Let the trending items compete to be candidates without any other evidence."""
    for item in query.world.trend.leaders:
        tally.has_evidence[item] = 1


@kernel
def measure(query: Query, sheet: Sheet) -> None:
    """Write each item's people in each window, how few events its latest few took, and how few came since."""
    items, table, tally = sheet
    world = query.world
    by_item, counts = world.by_item, world.trend.counts
    start, length, users, values = by_item.start, by_item.length, by_item.other, by_item.value
    paced_from, latest = np.empty(len(items), np.int64), np.empty(len(items), np.int64)
    for k in range(len(items)):
        item = np.uint32(items[k])
        stop = start[item] + length[item]
        paced_from[k] = stop - PACE_EVENTS if counts[item, LONG] >= PACE_EVENTS else -1
        latest[k] = stop - 1 if counts[item, LONG] else -1
        prefetch(by_item.time, paced_from[k])
        prefetch(values, stop - 1)
        prefetch(users, stop - 1)
    taken = events_since(world.trend.times, by_item, paced_from)
    idle = events_since(world.trend.times, by_item, latest)
    is_met, liked_from, times = tally.slot_of_user, world.liked_from, by_item.time
    user_start, user_length, user_times = world.by_user.start, world.by_user.length, world.by_user.time
    traffic = min(len(world.trend.times) / WINDOWS[RECENT], 1) ** 2  # On a young site, every account is new.
    for k in range(len(items)):
        item = np.uint32(items[k])
        stop = start[item] + length[item]
        n_read = max(counts[item, RECENT], min(counts[item, LONG], PACE_EVENTS))
        n_in_burst, n_now, n_recent = counts[item, BURST], counts[item, NOW], counts[item, RECENT]
        n_people = in_burst = now = n_liked = 0
        for back in range(n_read):
            place = np.uint64(stop - 1 - back)
            user = np.uint32(users[place])
            is_new = 1 - is_met[user]
            is_met[user] = 1
            n_people += is_new
            in_burst += is_new * (back < n_in_burst)
            now += is_new * (back < n_now)
            n_liked += is_new * (back < n_recent) * (values[place] >= liked_from)
        vouching = 0.0
        for back in range(n_read):
            place = np.uint64(stop - 1 - back)
            user = np.uint32(users[place])
            if vouching < 1 and is_met[user]:
                is_known = user_times[np.uint64(user_start[user])] < times[place] - KNOWN_AFTER_SECONDS
                vouching += 1 if is_known else min(1 + user_length[user], NEW_VOUCHES_AT_MOST) / VOUCHERS
            is_met[user] = 0
        credence = min(vouching, 1) ** 2
        # Older events are not read. If a few people repeat the latest ones, those are taken to be theirs too.
        of_people = credence * min(max(2 * n_people / max(n_read, 1), n_people / MANY_PEOPLE), 1) ** 2
        table[ROW.trending_burst, k] = credence * in_burst
        table[ROW.trending_now, k] = credence * now
        table[ROW.trending_liked, k] = credence * n_liked
        table[ROW.trending_long, k] = of_people * counts[item, LONG] / 2
        table[ROW.just_chosen, k] = credence * credence * WINDOWS[LONG] / (idle[k] + IDLE_DAMPING)
        table[ROW.pace, k] = (
            of_people * WINDOWS[LONG] * min(counts[item, LONG], PACE_EVENTS) / (taken[k] + PACE_DAMPING)
        )
        table[ROW.unvouched, k] = traffic * (1 - credence) * np.log(n_read / 2) if credence < 1 and n_read > 2 else 0


@kernel
def events_since(latest_times: Doubles, by_item: Lists, places: Longs) -> Floats:
    """How many of the `latest_times` came from each of these places of `by_item` on. The place -1 is before all."""
    since = np.full(len(places), len(latest_times), np.float32)
    moments = np.empty(len(places) + 1)
    recent, count = np.empty(len(places) + 1, np.uint32), np.uint64(0)
    for k in range(len(places) if len(latest_times) else 0):
        moments[count], recent[count] = by_item.time[np.uint64(max(places[k], 0))], k
        count += np.uint64((places[k] >= 0) & (moments[count] > latest_times[0]))
    found = np.zeros(np.int64(count), np.int64)
    firsts_at(latest_times, found, np.full(len(found), len(latest_times)), moments)
    for k in range(len(found)):
        since[recent[k]] -= found[k]
    return since
