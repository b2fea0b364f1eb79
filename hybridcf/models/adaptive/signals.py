"""The ranking head's signals: from the evidence gathered for one request to a row of numbers for each item."""

import numpy as np

from hybridcf.kernel import Bools, Floats, Indices, kernel
from hybridcf.models.adaptive import sources
from hybridcf.models.adaptive.sources import Tally
from hybridcf.similarity.best import roughly_best
from hybridcf.similarity.likeness import blend, latest_holders, likeness
from hybridcf.state.attributes import Tokens
from hybridcf.state.lists import Lists
from hybridcf.state.trend import WINDOWS

# Untuned weights, in the order of a row's columns.
SIGNALS = {
    "next_to_last": 0.3,
    "before_last": 0.1,
    "near_recent": 0.3,
    "near_session": 0.1,
    "near_disliked": -0.2,
    "corated_recent": 0.1,
    "corated_all": 0.2,
    "agreement": 0.6,
    "peers_all": 0.2,
    "peers_recent": 0.1,
    "peers_taste": 0.3,
    "segment": 0.7,
    "trending_now": 0.2,
    "trending": 0.3,
    "trending_long": 0.3,
    "popularity": -0.1,
    "quality": 1.0,
    "attributes_recent": 0.3,
    "attributes_taste": 0.3,
}
N_SIGNALS = len(SIGNALS)
N_CANDIDATES = 300
_N_GATHERED = sources.SEGMENT
_SCALE = 1000.0


@kernel
def touch_alike(tally: Tally, items: Indices, taste: Floats, tokens: Tokens) -> Indices:
    wanted = blend(items[-3:], taste[-3:], tokens)
    return latest_holders(wanted.tokens[:8], tokens, 10)


@kernel
def candidates(tally: Tally, counts: Indices, allowed: Bools, extra: Indices) -> Indices:
    sums, touched = tally.sums, tally.touched[: tally.n_touched[0]]
    scale = np.zeros(sources.N_COLUMNS, np.float32)
    for column in range(1, sources.N_COLUMNS):
        if tally.mass[column] > 0 and column not in (sources.NEAR_DISLIKED, sources.AGREEMENT, sources.PEERS_TASTE):
            scale[column] = 1 / tally.mass[column]
    for item in extra:
        sums[item, sources.TOUCHED] = 1e3
    scale[sources.TOUCHED] = 1e-5
    merits, eligible, count = np.empty(len(touched), np.float32), np.empty(len(touched), np.int32), 0
    for item in touched:
        merit = np.float32(0)
        for column in range(sources.N_COLUMNS):
            merit += scale[column] * sums[item, column]
        for window, size in enumerate(WINDOWS):
            merit += np.float32(1 / size) * counts[item, window]
        merits[count], eligible[count] = merit, item
        count += allowed[item]
    places = roughly_best(merits[:count], N_CANDIDATES)
    for k in range(len(places)):
        places[k] = eligible[places[k]]
    return places


@kernel
def signal_rows(
    tally: Tally,
    chosen: Indices,
    counts: Indices,
    by_item: Lists,
    tokens: Tokens,
    items: Indices,
    taste: Floats,
    n_items: int,
    mean: float,
    span: float,
) -> Floats:
    rows = np.zeros((len(chosen), N_SIGNALS), np.float32)
    for k, item in enumerate(chosen):
        for column in range(1, _N_GATHERED + 1):
            if tally.mass[column] > 0:
                share = _SCALE * tally.sums[item, column] / tally.mass[column]
                rows[k, column - 1] = np.sign(share) * np.log1p(abs(share))
        for window, size in enumerate(WINDOWS):
            rows[k, _N_GATHERED + window] = np.log1p(_SCALE * counts[item, window] / (size + 1000))
        rows[k, _N_GATHERED + 3] = np.log1p(by_item.length[item])
        rows[k, _N_GATHERED + 4] = (
            4 * (by_item.total[item] - mean * by_item.length[item]) / (by_item.length[item] + 5) / span
        )
    latest, weights = items[-5:], np.empty(min(5, len(items)), np.float32)
    for k in range(len(latest)):
        weights[k] = 0.6 * 0.8 ** (len(latest) - 1 - k)
    recent = likeness(blend(latest, weights, tokens), chosen, tokens, n_items)
    liked = likeness(blend(items[-30:], taste[-30:], tokens), chosen, tokens, n_items)
    for k in range(len(chosen)):
        rows[k, _N_GATHERED + 5] = np.log1p(4 * recent[k])
        rows[k, _N_GATHERED + 6] = np.sign(liked[k]) * np.log1p(4 * abs(liked[k]))
    return rows
