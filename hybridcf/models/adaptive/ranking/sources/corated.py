"""Evidence from the items that the same people chose as the subject's, and whether they rated them alike."""

import numpy as np

from hybridcf.kernels.compile import kernel
from hybridcf.kernels.intrinsics import add_to_row
from hybridcf.models.adaptive.ranking.query import Query
from hybridcf.models.adaptive.ranking.signals import COLUMN
from hybridcf.models.adaptive.ranking.tally import Tally, lanes, nominate, trust
from hybridcf.similarity.table import ROWS_AHEAD, prefetch_row

DEPTH = 60  # This many of the subject's latest items are read.
_MERIT = 1.5


@kernel
def collect(query: Query, tally: Tally) -> None:
    """Add the co-rated row of each of the latest items."""
    rows, history = query.world.corated, query.history
    sums, has_evidence = tally.sums, tally.has_evidence
    others, strengths, items = rows.other, rows.strength, history.items
    for place in range(len(items) - 1, max(len(items) - DEPTH, 0) - 1, -1):
        prefetch_row(rows, items[max(place - ROWS_AHEAD, 0)])
        own, weight = np.uint32(items[place]), history.weights[place]
        taste = weight * history.taste[place]
        of_overlap = lanes(COLUMN.corated, ((COLUMN.corated, weight), (COLUMN.corated_taste, taste)))
        of_agreement = lanes(COLUMN.corated, ((COLUMN.corated_agreement, taste),))
        total = np.float32(0)
        for at in range(np.uint64(rows.start[own]), np.uint64(rows.start[own] + rows.length[own])):
            item = np.uint32(others[at])
            overlap, agreement = strengths[at, 0], strengths[at, 1]
            add_to_row(sums, item, COLUMN.corated, ((overlap, of_overlap), (overlap * agreement, of_agreement)))
            has_evidence[item] = 1
            total += overlap
        tally.mass[COLUMN.corated] += weight * total
    nominate(tally, COLUMN.corated, _MERIT * trust(history.mood))
