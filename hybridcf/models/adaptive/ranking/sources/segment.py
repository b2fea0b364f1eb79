"""Evidence from people with attributes like the subject's, which serves those who have done little yet."""

import numpy as np

from hybridcf.kernels.compile import as_long, kernel
from hybridcf.models.adaptive.ranking.query import Query
from hybridcf.models.adaptive.ranking.signals import COLUMN
from hybridcf.models.adaptive.ranking.tally import Tally, nominate
from hybridcf.similarity.table import ROWS_AHEAD
from hybridcf.state.lookups import latest_runs, prefetch_entries

DEPTH = 60  # This many of each one's latest items are read.
_MERIT = 1.5


@kernel
def collect(query: Query, tally: Tally) -> None:
    """Add what the segment has liked, less what it has disliked, weighted by the square of each member's likeness."""
    members, likeness = query.people.segment, query.people.segment_likeness
    sums, has_evidence, by_user = tally.sums, tally.has_evidence, query.world.by_user
    others, values, kinds, is_against = by_user.other, by_user.value, by_user.kind, query.world.kinds.is_against
    middle = np.float32((query.world.low + query.world.high) / 2)
    total = np.float32(0)
    firsts, stops = latest_runs(by_user, members, as_long(DEPTH))
    for k in range(len(members)):
        ahead = min(k + ROWS_AHEAD, len(members) - 1)
        prefetch_entries(by_user, firsts[ahead], stops[ahead])
        for place in range(firsts[k], stops[k]):
            item = np.uint32(others[place])
            weight = likeness[k] * likeness[k] * (values[place] - middle)
            # On a scale that ends at the highest rating, even a hide can stand above the middle.
            weight = -abs(weight) if is_against[kinds[place]] else weight
            sums[item, COLUMN.segment] += weight
            has_evidence[item] = 1
            total += abs(weight)
    tally.mass[COLUMN.segment] = total
    nominate(tally, COLUMN.segment, _MERIT)
