"""Signals for the asker's own items, where those compete: how lately and how often they came, and by which event."""

from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Doubles, Floats, Indices, kernel
from hybridcf.models.adaptive.ranking.query import Query, Sheet
from hybridcf.models.adaptive.ranking.signals import COLUMN, ROW
from hybridcf.models.adaptive.ranking.tally import Tally
from hybridcf.state.event_kinds import CART, PURCHASE
from hybridcf.state.interactions import VISIT_SECONDS

DEPTH = 2000  # This many of the asker's latest events are read.
_MERIT = 0.02
_DAY, _MONTH = 86_400.0, 30 * 86_400.0
_BUYERS, _EVENTS_READ = 128, 16_384  # An item's rhythm comes from its latest buyers, within its latest events.


class _Record(NamedTuple):
    """What the asker has done with each candidate. A time is NaN where there was no such event."""

    n_events: Floats
    interest: Floats  # the sum of the events' strengths, the latest counting most
    steps_back: Floats
    last_time: Doubles
    n_visits: Floats
    focus: Floats  # the same, with each visit shared among its events
    visit: Indices  # the earliest one counted so far
    is_browsed: Floats  # whether it has an event that is no cart and no purchase
    is_carted: Floats
    n_purchases: Floats  # in visits of their own
    last_purchase: Doubles
    first_purchase: Doubles
    open_cart: Doubles


@kernel
def collect(query: Query, tally: Tally) -> None:
    """Make candidates of the items that the asker has had most often and most lately."""
    if query.lists_seen:
        items, kinds, strengths = query.steps.items[-DEPTH:], query.steps.kinds[-DEPTH:], query.strengths
        for back in range(len(items)):
            item = items[-1 - back]
            tally.has_evidence[item] = 1
            tally.sums[item, COLUMN.head_start] += _MERIT * strengths[kinds[-1 - back]] / (1 + back / 300)


@kernel
def measure(query: Query, sheet: Sheet) -> None:
    """Write every signal whose name starts with `own_`, those of carts, `due` and `rebought`."""
    if not query.lists_seen or not len(query.steps.items):
        return
    items, table, tally = sheet
    own = _read_steps(query, len(items), tally.slot_of_item)
    range_of_items = np.log(len(query.steps.items) * (1 - query.history.repeat_share) + 1) / 3
    now = query.now
    for k in range(len(items)):
        if not own.n_events[k]:
            continue
        away = abs(now - own.last_time[k])
        table[ROW.own_item, k] = 1
        table[ROW.own_interest, k] = np.log1p(4 * own.interest[k])
        table[ROW.own_last, k] = own.steps_back[k] == 0
        table[ROW.own_steps_back, k] = np.log1p(own.steps_back[k]) / 2
        table[ROW.own_just_now, k] = 1 / (1 + away / 60)
        table[ROW.own_this_visit, k] = 1 / (1 + away / 600)
        table[ROW.own_today, k] = 1 / (1 + away / _DAY)
        table[ROW.own_visits, k] = np.log(own.n_visits[k])
        table[ROW.own_habit, k] = query.history.repeat_share
        table[ROW.own_range, k] = range_of_items
        table[ROW.own_focus, k] = np.log1p(10 * own.focus[k])
        table[ROW.own_browsed, k], table[ROW.own_carted, k] = own.is_browsed[k], own.is_carted[k]
        if not np.isnan(own.open_cart[k]):
            table[ROW.fresh_cart, k] = 1 / (1 + abs(now - own.open_cart[k]) / VISIT_SECONDS)
            table[ROW.open_cart, k] = 1 / (1 + abs(now - own.open_cart[k]) / _MONTH)
        if own.n_purchases[k]:
            since = abs(now - own.last_purchase[k])
            rebought, gap = _rhythm(query, items[k], tally.slot_of_user)
            own_gaps = own.last_purchase[k] - own.first_purchase[k]
            gap = (gap + own_gaps) / own.n_purchases[k]  # The item's usual gap counts as one of the asker's own.
            table[ROW.own_bought, k] = 1
            table[ROW.own_just_bought, k] = 1 / (1 + since / _DAY)
            table[ROW.rebought, k] = rebought
            table[ROW.due, k] = 4 * since * gap / (since + gap) ** 2 * min(1, 4 * rebought + own.n_purchases[k] - 1)


@kernel
def derive(query: Query, sheet: Sheet) -> None:
    """Write `own_corated`, because own items are linked whether or not they are wanted again. They need no vouching."""
    table = sheet.table
    for k in range(len(sheet.items) if query.lists_seen else 0):
        table[ROW.own_corated, k] = table[ROW.own_item, k] * table[ROW.corated, k]
        table[ROW.unvouched, k] *= 1 - table[ROW.own_item, k]


@kernel
def _read_steps(query: Query, size: int, slot_of_item: Indices) -> _Record:
    """The asker's record with each of `size` candidates."""
    items, times, kinds = query.steps.items[-DEPTH:], query.steps.times[-DEPTH:], query.steps.kinds[-DEPTH:]
    like, is_against, strengths = query.world.kinds.like, query.world.kinds.is_against, query.strengths
    own = _Record(
        n_events=np.zeros(size, np.float32),
        interest=np.zeros(size, np.float32),
        steps_back=np.zeros(size, np.float32),
        last_time=np.full(size, np.nan),
        n_visits=np.zeros(size, np.float32),
        focus=np.zeros(size, np.float32),
        visit=np.zeros(size, np.int32),
        is_browsed=np.zeros(size, np.float32),
        is_carted=np.zeros(size, np.float32),
        n_purchases=np.zeros(size, np.float32),
        last_purchase=np.full(size, np.nan),
        first_purchase=np.full(size, np.nan),
        open_cart=np.full(size, np.nan),
    )
    visit = visit_size = 0
    for back in range(len(items)):
        place = len(items) - 1 - back
        time, kind = times[place], like[kinds[place]]
        if back == 0 or times[place + 1] - time > VISIT_SECONDS:
            visit += 1
            visit_size = 1
            while visit_size <= place and times[place - visit_size + 1] - times[place - visit_size] <= VISIT_SECONDS:
                visit_size += 1
        k = slot_of_item[items[place]] - 1
        if k < 0 or is_against[kind]:
            continue
        if not own.n_events[k]:
            own.steps_back[k], own.last_time[k] = back, time
        own.n_events[k] += 1
        own.interest[k] += strengths[kinds[place]] / (1 + abs(query.now - time) / _MONTH)
        own.focus[k] += 1 / (visit_size * (1 + visit * visit / 12))
        if kind == CART:
            own.is_carted[k] = 1
        elif kind != PURCHASE:
            own.is_browsed[k] = 1
        if own.visit[k] != visit:
            own.visit[k] = visit
            own.n_visits[k] += 1
        if kind == PURCHASE and not own.first_purchase[k] - time <= VISIT_SECONDS:
            own.last_purchase[k] = own.last_purchase[k] if own.n_purchases[k] else time
            own.first_purchase[k] = time
            own.n_purchases[k] += 1
        elif kind == CART and np.isnan(own.open_cart[k]) and not own.n_purchases[k]:
            own.open_cart[k] = time
    for k in range(size):
        if own.open_cart[k] <= own.last_purchase[k]:  # A cart and its purchase may have one time, and any order.
            own.open_cart[k] = np.nan
    return own


@kernel
def _rhythm(query: Query, item: int, slot_of_user: Indices) -> tuple[float, float]:
    """The share of the item's latest buyers who had bought it before, and their usual seconds between purchases."""
    world = query.world
    rhythms, by_item, like = world.rhythms, world.by_item, world.kinds.like
    if rhythms.counted_at[item] != world.item_changes[item]:
        buyers, bought_at = np.empty(_BUYERS, np.int32), np.empty(_BUYERS)
        n_buyers = n_repeaters = 0
        log_gaps = np.log(_MONTH)
        stop = by_item.start[item] + by_item.length[item]
        for place in range(stop - 1, max(by_item.start[item], stop - _EVENTS_READ) - 1, -1):
            if like[by_item.kind[place]] == PURCHASE:
                user, time = by_item.other[place], by_item.time[place]
                slot = slot_of_user[user] - 1
                if slot < 0 and n_buyers < _BUYERS:
                    buyers[n_buyers], bought_at[n_buyers] = user, time
                    slot_of_user[user] = n_buyers = n_buyers + 1
                elif slot >= 0 and bought_at[slot] - time > VISIT_SECONDS:
                    log_gaps += np.log(bought_at[slot] - time)
                    bought_at[slot] = -np.inf  # Each buyer counts once.
                    n_repeaters += 1
        for user in buyers[:n_buyers]:
            slot_of_user[user] = 0
        rhythms.counted_at[item] = world.item_changes[item]
        rhythms.rebought[item] = n_repeaters / (n_buyers + 3)
        rhythms.gap[item] = np.exp(log_gaps / (n_repeaters + 1))
    return rhythms.rebought[item], rhythms.gap[item]
