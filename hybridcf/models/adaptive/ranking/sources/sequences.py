"""Evidence from the items that others chose close to the subject's latest ones."""

import numpy as np

from hybridcf.kernels.compile import kernel
from hybridcf.kernels.intrinsics import add_to_row
from hybridcf.models.adaptive.ranking.query import DECAY, Query, Sheet
from hybridcf.models.adaptive.ranking.signals import COLUMN, ROW
from hybridcf.models.adaptive.ranking.tally import Tally, lanes, nominate, trust
from hybridcf.similarity.builders import SESSION_SECONDS
from hybridcf.similarity.table import ROWS_AHEAD, prefetch_row

DEPTH = 30  # This many of the subject's latest items are read.
_EVEN_STRENGTH = 200  # A strength in a row counts from about one part in this many.


@kernel
def collect(query: Query, tally: Tally) -> None:
    """Add the sequence row of each of the latest items, the very latest counting most."""
    rows, history = query.world.sequences, query.history
    sums, has_evidence, mass = tally.sums, tally.has_evidence, tally.mass
    others, strengths, items = rows.other, rows.strength, history.items
    decayed = np.float32(1)
    for place in range(len(items) - 1, max(len(items) - DEPTH, 0) - 1, -1):
        prefetch_row(rows, items[max(place - ROWS_AHEAD, 0)])
        own, recency = np.uint32(items[place]), decayed * history.weights[place]
        session = np.float32(SESSION_SECONDS / (SESSION_SECONDS + abs(query.now - history.times[place])))
        session *= history.weights[place]
        near = (
            (COLUMN.near_in_session, session),
            (COLUMN.near_liked, recency * max(history.taste[place], np.float32(0))),
        )
        of_after = lanes(COLUMN.rated_after, ((COLUMN.rated_after, recency), *near))
        of_before = lanes(COLUMN.rated_after, ((COLUMN.rated_before, recency), *near))
        total_after, total_before = np.float32(0), np.float32(0)
        for at in range(np.uint64(rows.start[own]), np.uint64(rows.start[own] + rows.length[own])):
            item = np.uint32(others[at])
            after, before = strengths[at, 0], strengths[at, 1]
            add_to_row(sums, item, COLUMN.rated_after, ((after, of_after), (before, of_before)))
            has_evidence[item] = 1
            total_after += after
            total_before += before
        mass[COLUMN.rated_after] += recency * total_after
        mass[COLUMN.rated_before] += recency * total_before
        mass[COLUMN.near_in_session] += session * (total_after + total_before)
        decayed *= DECAY
    mass[COLUMN.near_liked] = mass[COLUMN.rated_after] + mass[COLUMN.rated_before]
    nominate(tally, COLUMN.rated_after, trust(history.mood))
    nominate(tally, COLUMN.near_in_session, trust(history.mood))


@kernel
def measure(query: Query, sheet: Sheet) -> None:
    """Write `near_last`, from the row of the very last item alone."""
    rows, (_, table, tally) = query.world.sequences, sheet
    for last in query.history.items[-1:]:
        for at in range(rows.start[last], rows.start[last] + rows.length[last]):
            slot = tally.slot_of_item[rows.other[at]]
            if slot:
                after = rows.strength[at, 0]
                table[ROW.near_last, slot - 1] = _EVEN_STRENGTH * after
