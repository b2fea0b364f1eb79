"""How much memory a state takes, and who must sleep to keep that within a budget.

The sizes are those at the peak, with the room that arrays keep to grow and the copies that they make to do so.
docs/memory.md gives their method.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hybridcf.changes.activity import kept_in
from hybridcf.similarity.rows import SIZES, SimilarityRows
from hybridcf.similarity.side_rows import FEW_EVENTS
from hybridcf.similarity.table import BYTES_A_NEIGHBOUR
from hybridcf.sleep.moving import LARGEST_GROUP
from hybridcf.sleep.records import Member, parts_of
from hybridcf.state.registry import Registry
from hybridcf.state.state import State

_USER_BYTES = _ITEM_BYTES = 850  # without similarity rows
_USER_ROW_BYTES = BYTES_A_NEIGHBOUR * SIZES["user"].overlap_width
_TIMELINE_BYTES = 80  # an event, by user and by item
_LINK_BYTES = 1600  # a visitor who is merged
_ATTRIBUTE_BYTES = 150  # one value of one user or item
_TOKEN_BYTES = 350  # one distinct value
_EXPOSURE_BYTES = 40


class Footprint(NamedTuple):
    """In bytes."""

    catalogue: int  # the items, and all else that never sleeps
    users: int  # those who are awake


def footprint(state: State, rows: SimilarityRows) -> Footprint:
    items, sleepers = state.items, state.sleepers
    catalogue = (
        len(items) * (_ITEM_BYTES + 8 * (items.embeddings.length or 0))
        + rows.n_bytes("item")
        + _attribute_bytes(items)
        + _TIMELINE_BYTES * sum(int(table.lists.length.sum()) for table in state.text.tables()) // 2
        + 4 * (state.vectors.table.nbytes + state.vectors.factors.nbytes)  # two sets, and two more on their way
        + sleepers.n_bytes
        + state.users.marks.times.n_bytes
        + items.marks.times.n_bytes
        + _EXPOSURE_BYTES * sum(each.size for each in state.experiments.exposures.values())
    )
    users = (
        len(state.users.index) * _USER_BYTES
        + rows.n_bytes("user")
        + _attribute_bytes(state.users)
        + len(state.merges.links) * _LINK_BYTES
        + sum(part.bytes_an_entry * int(part.lengths.sum()) for part in kept_in(state).values())
        + (0 if state.timeline is state.ratings else _TIMELINE_BYTES * state.timeline.size)
    )
    return Footprint(catalogue, users)


def woken_bytes(state: State, members: Sequence[Member]) -> int:
    """What these sleepers would add to the users' footprint."""
    kept, n_links = kept_in(state), sum(bool(member.links) for member in members)
    n_values = sum(len(each.attributes or ()) for member in members for each in member.registrations)
    parts = parts_of(state, members).items()
    of_events = sum((kept[name].bytes_an_entry + _TIMELINE_BYTES) * len(part.entries) for name, part in parts)
    return (
        len(members) * (_USER_BYTES + _USER_ROW_BYTES) + n_links * _LINK_BYTES + n_values * _ATTRIBUTE_BYTES + of_events
    )


def least_recent(state: State, n_bytes: int, n_events_kept: int, most: int) -> list[str]:
    """The ids whose sleep frees about `n_bytes`, least recent first, but no more than `most`.

    At least `n_events_kept` events stay, so that the trend and tuning have the latest ones.
    """
    n_events = state.timeline.counts("user")
    chosen: list[str] = []
    n_spare = state.timeline.size - n_events_kept
    for group in _groups_by_recency(state, most):
        n_own = sum(map(n_events.item, group))
        if n_bytes <= 0 or len(chosen) == most or n_own > max(n_spare, 0):
            break
        chosen.append(state.users.id_of(group[0]))
        n_spare -= n_own
        n_bytes -= _USER_BYTES * len(group) + _USER_ROW_BYTES * (n_own > FEW_EVENTS) + 2 * _TIMELINE_BYTES * n_own
    return chosen


def _groups_by_recency(state: State, n_at_once: int) -> Iterator[list[int]]:
    """Those whom merges link sleep together, so they take their turn with the most recent of them."""
    size, merges = len(state.users), state.merges
    latest = np.maximum.reduce([part.latest_times()[:size] for part in kept_in(state).values()])
    waiting = np.flatnonzero(state.users.rank[:size])
    while len(waiting):
        n_first = min(n_at_once, len(waiting))
        waiting = waiting[np.argpartition(latest[waiting], n_first - 1)]
        first, waiting = waiting[:n_first], waiting[n_first:]
        for user in first[latest[first].argsort()].tolist():
            if not merges.involves(user):
                yield [user]
            elif len(group := merges.group_of(user, LARGEST_GROUP)) <= LARGEST_GROUP and user == max(
                group, key=lambda each: (latest.item(each), each)
            ):
                yield list(group)


def _attribute_bytes(registry: Registry) -> int:
    attributes = registry.attributes
    n_values, n_tokens = attributes.tokens.of_entity.length.sum(), np.count_nonzero(attributes.tokens.holders.length)
    # The text is held in the attributes, and again as a value.
    return _ATTRIBUTE_BYTES * int(n_values) + _TOKEN_BYTES * int(n_tokens) + 2 * registry.n_packed_bytes
