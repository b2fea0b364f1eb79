"""Which of the subject's ratings stand behind an item's signals."""

import numpy as np

from hybridcf.kernel import Doubles, Floats, Indices
from hybridcf.models.adaptive import content, neighbourhoods, signals
from hybridcf.models.adaptive import tally as column
from hybridcf.models.base import Subject
from hybridcf.similarity.likeness import likeness
from hybridcf.similarity.rows import SimilarityRows
from hybridcf.similarity.table import Neighbours
from hybridcf.state.state import State


def influences(
    state: State, rows: SimilarityRows, subject: Subject, taste: Floats, items: Indices, parts: Doubles
) -> list[dict[int, float]]:
    """Share each signal's part of the score, `parts[signal, item]`, among the rated items that linked to the item.

    Returns, for each item, the sum by place in the subject's ratings.
    """
    sources = subject.items[::-1][: neighbourhoods.CORATED_DEPTH]
    liking = taste[::-1][: len(sources), None]
    back = np.arange(len(sources))[:, None]
    recent = neighbourhoods.DECAY**back
    _, corated, sequences = rows.tables()
    overlap, agreement = _links(corated, sources, items, len(state.items))
    near = _links(sequences, sources, items, len(state.items)).sum(axis=0) * (back < neighbourhoods.SEQUENCE_DEPTH)
    alike, attributes = np.zeros_like(overlap), state.items.attributes
    for k, source in enumerate(sources[: content.TASTE_DEPTH].tolist()):
        alike[k] = likeness(attributes.description_of(source), items, attributes.tokens)
    shares = {
        (column.PATH_NEXT, column.PATH_AROUND, column.AFTER, column.BEFORE, column.NEAR_SESSION): recent * near,
        (column.NEAR_LIKED,): recent * near * np.maximum(liking, 0),
        (column.CORATED,): overlap,
        (signals.AGREEMENT,): liking * overlap * agreement,
        (signals.DISLIKED_SOURCE,): np.maximum(-liking * (near + overlap * (1 + agreement)), 0),
        (signals.ATTRIBUTES_RECENT,): alike * (back < content.RECENT_DEPTH),
        (signals.ATTRIBUTES_TASTE, signals.NEW_ITEM_MATCH): alike * liking,
    }
    by_source = np.zeros(overlap.shape)
    for group, links in shares.items():
        net_sign = np.sign(links.sum(axis=0))
        by_source += parts[list(group)].sum(axis=0) * net_sign * links / (np.abs(links).sum(axis=0) + 1e-30)
    last = len(subject.items) - 1
    return [{last - k: weight for k, weight in enumerate(own) if weight} for own in by_source.T.tolist()]


def _links(table: Neighbours, sources: Indices, items: Indices, n_items: int) -> Floats:
    """[component, source, item]: what each source's row holds for each item."""
    place_of_item = np.full(n_items, len(items))
    place_of_item[items] = np.arange(len(items))
    held = np.arange(table.other.shape[1]) < table.length[sources, None]
    links = np.zeros((len(sources), len(items) + 1, 2), np.float32)
    links[np.nonzero(held)[0], place_of_item[table.other[sources][held]]] = table.strength[sources][held]
    return links[:, :-1].transpose(2, 0, 1)
