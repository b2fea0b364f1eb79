"""How registrations, merges and erasures change the state."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import dropwhile, groupby
from typing import Any

import numpy as np

from hybridcf.kernels.compile import Bools, Indices
from hybridcf.messages.events import EntityChange, Erasure, Merge, Registration, RestoredMark, Side
from hybridcf.state.kept.base import Kept
from hybridcf.state.memory.sleepers import ENTRIES, LATEST, MASKED_UNTIL, UNCOUNTED_UNTIL, Census
from hybridcf.state.merges import NOBODY, Link, nobodys_until
from hybridcf.state.registry import Registry
from hybridcf.state.state import State

Parts = Sequence[Kept[Any]]  # all that hold users' events


def apply_changes(state: State, side: Side, changes: Sequence[EntityChange], kept: Parts) -> Indices:
    """Apply the changes in order. Returns the indices that were erased, wholly or in part."""
    registry = state.registry(side)
    erased: list[int] = []
    for kind, group in groupby(changes, type):
        run: list[Any] = list(group)
        if issubclass(kind, Registration):
            _register(state, registry, run)
        elif kind is Merge:
            erased += _merge(state, run, kept)
        elif marked := _add_marks(registry, run):
            erased += _erase_users(state, marked, {}, kept) if side == "user" else erase_items(state, marked, kept)
    if side == "user":  # An experiment also counts ids that have never sent an event.
        _erase_exposures(state, [change.id for change in changes if isinstance(change, Erasure)])
    state.index_attributes(side)
    return np.array(erased, np.int32)


def _register(state: State, registry: Registry, changes: list[Registration]) -> None:
    times = np.array([change.time for change in changes])
    found = registry.find_or_add([change.id for change in changes], times)
    if registry is state.users:
        found[state.is_of_erased_owner(found, times)] = -1
    state.hold_entities()
    for idx, change in zip(found.tolist(), changes, strict=True):
        state.n_outdated += idx < 0 or not registry.register(idx, change)


def _merge(state: State, merges: list[Merge], kept: Parts) -> list[int]:
    """Returns the visitors who were erased, because the user whom they were merged into had been."""
    state.separate_timeline()
    users = state.users
    erased: list[int] = []
    owners: set[int] = set()
    for merge in merges:
        if merge.attributes is not None:
            _register(state, users, [Registration(merge.id, merge.time, merge.attributes)])
        time = np.array([merge.time])
        has_room = state.merges.has_room(merge.id, merge.visitor)
        is_linked = users.index.get(merge.visitor) in state.merges.links
        if not (has_room or is_linked) or (visitor := users.find_or_add([merge.visitor], time).item()) < 0:
            state.n_outdated += 1
            continue
        # Without room it counts as a log-out, or what follows would go to whoever had logged in before.
        user = users.find_or_add([merge.id], time).item() if has_room else visitor
        state.n_outdated += not has_room
        state.hold_entities()
        links = {visitor: state.merges.with_link(visitor, Link(merge.time, user))}
        if user == NOBODY:
            is_erased_too = _end_links(state, links, visitor, NOBODY, users.marks.erased_until(merge.id))
            erased += _erase_users(state, [visitor] if is_erased_too else [], links, kept)
        elif any(share.owner == NOBODY for share in state.merges.sent_by(user)):
            erased += _erase_users(state, [], links, kept)
        else:
            owners.update(state.merges.replace(links).owners)
    rebuild_timelines(state, owners)
    return erased


def _add_marks(registry: Registry, changes: list[Erasure | RestoredMark]) -> list[int]:
    """Returns the known entities that the marks stand for."""
    marks, ids, restored = registry.marks, [], []
    for change in changes:
        if isinstance(change, Erasure):
            marks.add(marks.mark_of(change.id), change.time)
            ids.append(change.id)
        elif marks.add(change.mark, change.time):
            restored.append(change.mark)
    return sorted(set(registry.find(ids + marks.marked_ids(restored)).tolist()) - {-1})


def _end_links(state: State, links: dict[int, list[Link]], visitor: int, user: int, until: float) -> bool:
    """Cut a visitor's `links` to an erased user. If they were nobody else, mark them as erased and return True."""
    own = links[visitor] = state.merges.ended(
        visitor, links.get(visitor, state.merges.links.get(visitor, [])), user, until
    )
    marks, end = state.users.marks, nobodys_until(visitor, own)
    # A mark would also cut the links that lead to a visitor who has logged out, and is a user in their own right.
    is_a_user = end < until and bool(state.merges.visitors_of(visitor))
    return not is_a_user and marks.add(marks.mark_of(state.users.id_of(visitor)), end)


def _erase_users(state: State, marked: list[int], links: dict[int, list[Link]], kept: Parts) -> list[int]:
    """Erase users who have their marks, and what was merged into them. `links` are new ones that are yet to be set."""
    users, merges = state.users, state.merges
    erased = list(marked)
    for user in erased:  # The list grows as visitors turn out to be erased too.
        users.erase_fields(user)
        until = users.erased_until.item(user)
        state.personal_weights.pop(user, None)
        erased += [each for each in merges.visitors_of(user) if _end_links(state, links, each, user, until)]
        if own := links.get(user, merges.links.get(user)):
            links[user] = list(dropwhile(lambda link: link.time <= until or link.user == user, own))  # noqa: B023
    if state.timeline.n_asleep:
        affected = {share.owner for user in erased for share in merges.sent_by(user)} - {NOBODY}
        state.erased_histories += [np.unique(state.timeline.by_user.row(owner).others) for owner in affected]
    moved = merges.replace(links)
    senders = np.array(sorted({*erased, *moved.senders}), np.int32)
    # A visitor's attributes are those of the user whom the visitor stood for when they were sent.
    described = senders[users.registered[senders]]
    for sender in described[state.is_of_erased_owner(described, users.set_at["attributes"][described])].tolist():
        users.drop_fields(sender)
    state.index_attributes("user")

    def is_covered(senders: Indices, times: Any) -> Bools:
        covered: Bools = (times <= users.erased_until[senders]) | state.is_of_erased_owner(senders, times)
        return covered

    for part in kept:
        part.erase_users(senders, is_covered)
    if state.timeline is not state.ratings:
        owners = {share.owner for sender in senders.tolist() for share in merges.sent_by(sender)}
        rebuild_timelines(state, owners.union(moved.owners) - {NOBODY})
    _erase_exposures(state, map(users.id_of, senders.tolist()))
    users.unsaved[senders] = True
    erased = sorted(set(erased))
    state.note_changed_profiles(erased)
    forget_empty(state, erased, kept)
    return erased


def forget_empty(state: State, users: Iterable[int], kept: Parts) -> None:
    """Drop the ids of those who have nothing left."""
    for user in users:
        if not (
            state.users.registered[user] or state.merges.involves(user) or any(part.has_any(user) for part in kept)
        ):
            state.users.forget(user)


def _erase_exposures(state: State, user_ids: Iterable[str]) -> None:
    for user_id in user_ids if state.experiments.kept else ():
        state.experiments.erase(user_id, partial(state.was_erased, user_id))


def erase_items(state: State, marked: list[int], kept: Parts) -> list[int]:
    """Erase items that have their marks."""
    items = state.items
    for item in marked:
        items.erase_fields(item)
    state.index_attributes("item")
    erased = np.array(marked, np.int32)
    if state.timeline is not state.ratings:
        state.timeline.erase_items(erased)
    still_named = [part.erase_items(erased) for part in kept]
    if state.sleepers.census is not None:
        still_named.append(_erase_from_sleepers(state, state.sleepers.census, erased))
    is_kept = state.present("item")
    is_kept[np.concatenate(still_named)] = True
    for item in erased[~is_kept[erased]].tolist():
        items.forget(item)
    return marked


def _erase_from_sleepers(state: State, census: Census, erased: Indices) -> Indices:
    """Mask these items in the sleepers' records. Returns those that some sleeper has had since the erasure.

    What such an item loses is known only to the records, so its counts follow as the purge wakes their users.
    """
    sleepers = state.sleepers
    held = erased[sleepers.column(ENTRIES)[erased] > 0]
    until = state.items.erased_until[held]
    census.n_purges_due += bool((until > sleepers.column(MASKED_UNTIL)[held]).any())
    sleepers.column(MASKED_UNTIL)[held] = until
    is_whole = sleepers.column(LATEST)[held] <= until
    sleepers.column(UNCOUNTED_UNTIL)[held[is_whole]] = until[is_whole]
    state.count_asleep(held[is_whole], -1)
    sleepers.uncount(held[is_whole])
    return held[~is_whole]


def rebuild_timelines(state: State, owners: Iterable[int]) -> None:
    # Models keep what they know of a user's ratings by this, and those may have changed hands.
    state.ratings.version += 1
    users = np.array(sorted(owners), np.int32)
    state.builder.update(state.timeline, users, np.full(len(users), -np.inf))
