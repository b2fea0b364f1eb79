"""Finds items by the words of their titles, in steps that hold no request up."""

import unicodedata

import numpy as np

from hybridcf.state.state import State
from worker.runtime.pacing import Pacer

_TITLES_PER_STEP = 500
_ACCENTS = dict.fromkeys(range(0x300, 0x370))  # Unicode's combining diacritical marks, for `str.translate` to drop


async def search_items(state: State, query: str, count: int, pacer: Pacer) -> tuple[list[int], int]:
    """The item with exactly this id, then the most active of those whose title or id holds every word; and how many."""
    items, words = state.items, _plain(query).split()
    found = np.ones(len(items), np.bool_)
    for start in range(0, len(found) if words else 0, _TITLES_PER_STEP):
        part = slice(start, min(start + _TITLES_PER_STEP, len(found)))
        texts = (
            _plain(f"{title or ''} {item_id}")
            for title, item_id in zip(items.titles[part], items.ids[part], strict=True)
        )
        found[part] = [all(word in text for word in words) for text in texts]
        await pacer.pause()
    matches = np.flatnonzero(found & state.present("item")[: len(found)])
    activity = state.timeline.counts("item")[matches].astype(np.float64)
    activity[matches == items.index.get(query.strip(), -1)] = np.inf
    best = np.flatnonzero(activity >= np.partition(activity, -count)[-count]) if len(matches) > count else slice(None)
    order = np.lexsort((items.public.of_slot[matches[best]], -activity[best]))
    return matches[best][order[:count]].tolist(), len(matches)


def _plain(text: str) -> str:
    """The text without case and accents.

    >>> _plain("Crème BRÛLÉE")
    'creme brulee'
    """
    return text.lower() if text.isascii() else unicodedata.normalize("NFKD", text).casefold().translate(_ACCENTS)
