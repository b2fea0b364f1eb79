"""How users fall asleep and wake, and how old interactions are forgotten."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from hybridcf.changes.activity import kept_in
from hybridcf.changes.base import Effect
from hybridcf.kernels.compile import Indices
from hybridcf.sleep.records import Member, is_erased, members_of, pack, parts_of
from hybridcf.state.entities import erase_items, forget_empty, rebuild_timelines
from hybridcf.state.erasures import NEVER
from hybridcf.state.event_index import IndexedEvents
from hybridcf.state.event_kinds import RATING
from hybridcf.state.interactions import Interactions
from hybridcf.state.kept.base import Kept
from hybridcf.state.kept.logs import packed_by_user
from hybridcf.state.memory import sleepers as columns
from hybridcf.state.memory.sleepers import Census
from hybridcf.state.merges import NOBODY, Link
from hybridcf.state.state import State

LARGEST_GROUP = 256  # ids. More that merges link, as a public computer's may, stay awake.

Held = Mapping[str, tuple[Indices, Interactions]]  # by part: whose each entry is, and the entries


def fall_asleep(state: State, user_ids: Sequence[str]) -> None:
    """Turn these users into records, which wait in `state.unstored`. Their slots are left to be freed."""
    users, kept = state.users, kept_in(state)
    if not (groups := _groups(state, user_ids)):
        return
    slots = np.array([user for group in groups for user in group], np.int32)
    held = {name: part.entries(slots) for name, part in kept.items() if part.lengths[slots].any()}
    is_present = (users.registered[slots] & ~users.merged_away[slots]) | (state.timeline.counts("user")[slots] > 0)
    state.unstored.note_sleepers(_records(state, groups, held, set(slots[is_present].tolist())))
    _count(state, slots, held, int(is_present.sum()), 1)
    _release(state, slots, held)


def _release(state: State, slots: Indices, held: Held) -> None:
    users, kept = state.users, kept_in(state)
    if state.timeline is not state.ratings:
        state.timeline.release(slots)
    for name in held:
        kept[name].release(slots)
    state.merges.replace({user: [] for user in slots.tolist() if user in state.merges.links})
    for user in slots[users.registered[slots]].tolist():
        users.drop_fields(user)
    state.index_attributes("user")
    for user in slots.tolist():
        state.personal_weights.pop(user, None)
        users.forget(user)


def wake(state: State, records: Iterable[bytes]) -> Effect:
    """Bring back the users of these records, without what has been erased or forgotten meanwhile."""
    awake = state.users.index
    by_id = {group[0].id: group for group in map(members_of, records) if group and group[0].id not in awake}
    if not (members := [member for group in by_id.values() for member in group]):
        return Effect()
    slots, held = _readmit(state, list(by_id.values()))
    state.unstored.note_sleepers({member.id: None for member in members})
    _count(state, slots, held, sum(member.is_present for member in members), -1)
    return _catch_up(state, held, list(kept_in(state).values()))


def count_again(state: State, groups: Sequence[list[Member]]) -> None:
    """Add to the sleepers' counts exactly what these would take off by waking. The state is for nothing else."""
    slots, held = _readmit(state, groups)
    _count(state, slots, held, sum(member.is_present for group in groups for member in group), 1)
    _release(state, slots, held)
    state.free_slots("user")


def _readmit(state: State, groups: Sequence[list[Member]]) -> tuple[Indices, Held]:
    users, kept = state.users, kept_in(state)
    members = [member for group in groups for member in group]
    slots = users.add([member.id for member in members])
    state.hold_entities()
    for user, member in zip(slots.tolist(), members, strict=True):
        users.restore(user, member.registrations, member.first_described)
    state.index_attributes("user")

    links, parts = _links(state, groups), parts_of(state, members)
    if links or any(kept[name].needs_own_timeline for name in parts):
        state.separate_timeline()
    held = {}
    for name, (places, entries, _) in parts.items():
        is_counted = ~is_erased(state, entries, columns.UNCOUNTED_UNTIL)
        held[name] = slots[places[is_counted]], entries[is_counted]
        kept[name].readmit(*held[name])
    state.merges.replace(links)
    if state.timeline is not state.ratings:
        state.timeline.readmit(state.builder.whole(np.sort(slots)))
    return slots, held


def forget(state: State, before: float, user_ids: Sequence[str]) -> None:
    if before > state.forgotten_before:
        state.forgotten_before = before
        if (census := state.sleepers.census) and census.n_ids:
            census.n_purges_due += 1
    found = state.users.find(user_ids)
    _forget(state, np.unique(found[found >= 0]), list(kept_in(state).values()))


def users_older_than(state: State, before: float, most: int) -> list[str]:
    found = np.concatenate([part.users_older_than(before) for part in kept_in(state).values()])
    return list(map(state.users.id_of, np.unique(found)[:most].tolist()))


def _forget(state: State, users: Indices, kept: Sequence[Kept[Any]]) -> None:
    if len(users):
        for part in kept:
            part.forget(users)
        owners = {share.owner for user in users.tolist() for share in state.merges.sent_by(user)}
        rebuild_timelines(state, owners - {NOBODY})
        state.users.unsaved[users] = True
        forget_empty(state, users.tolist(), kept)
        for user in state.users.vacated:
            state.personal_weights.pop(user, None)


def _catch_up(state: State, held: Held, kept: Sequence[Kept[Any]]) -> Effect:
    """Erase and forget what users who have just woken slept through, and that was still counted."""
    expired, erased = set(), set()
    for senders, entries in held.values():
        is_masked = is_erased(state, entries)
        erased.update(entries["item"][is_masked].tolist())
        expired.update(senders[state.is_forgotten(entries)].tolist())
    if erased:
        erase_items(state, sorted(erased), kept)
    _forget(state, np.array(sorted(expired), np.int32), kept)
    gone = [item for item in sorted(erased) if state.items.ids[item] is None]
    return Effect(erased=("item", np.array(gone, np.int32)) if gone else None)


def _groups(state: State, user_ids: Sequence[str]) -> list[list[int]]:
    """Each starts with one who is nobody's visitor, if it has any, because requests name those."""
    merges, taken, groups = state.merges, set[int](), []
    for user in state.users.find(user_ids).tolist():
        if user < 0 or user in taken:
            continue
        group = merges.group_of(user, LARGEST_GROUP) if merges.involves(user) else {user}
        if len(group) <= LARGEST_GROUP:
            taken |= group
            groups.append(sorted(group, key=lambda each: (each in merges.links, state.users.id_of(each))))
    return groups


def _records(state: State, groups: list[list[int]], held: Held, present: set[int]) -> dict[str, bytes]:
    users, packed = state.users, {name: packed_by_user(*part, state.items.public) for name, part in held.items()}

    def member_of(user: int, group: list[int]) -> Member:
        parts = {name: by_user[user] for name, by_user in packed.items() if user in by_user}
        member = Member(users.id_of(user), user in present, parts)
        if users.registered[user]:
            member.registrations, member.first_described = users.registrations(user), users.first_described(user)
        if links := state.merges.links.get(user):
            member.links = [Link(time, NOBODY if other == NOBODY else group.index(other)) for time, other in links]
        return member

    records = {}
    for group in groups:
        first, *others = members = [member_of(user, group) for user in group]
        records[first.id] = pack(members)
        for other in others:
            records[other.id] = pack(first.id)
    return records


def _links(state: State, groups: Iterable[list[Member]]) -> dict[int, list[Link]]:
    slot_of = state.users.index
    return {
        slot_of[member.id]: [
            Link(time, NOBODY if place == NOBODY else slot_of[group[place].id]) for time, place in member.links
        ]
        for group in groups
        for member in group
        if member.links
    }


def _count(state: State, slots: Indices, held: Held, n_present: int, sign: int) -> None:
    """Count users who are in memory as falling asleep (sign 1), or as having woken (-1)."""
    sleepers = state.sleepers
    census = sleepers.census = sleepers.census or Census()
    census.n_ids += sign * len(slots)
    census.n_present += sign * n_present

    events = IndexedEvents(*state.timeline.by_user.entries(slots))
    values, is_rating = sign * events.values.astype(np.float64), events.kinds == RATING
    sleepers.count(columns.TIMELINE, events.items, sign)
    sleepers.count(columns.TIMELINE_TOTAL, events.items, values)
    sleepers.count(columns.TIMELINE_RATING_TOTAL, events.items[is_rating], values[is_rating])
    for kind in np.flatnonzero(np.bincount(events.kinds)).tolist():
        sleepers.count(columns.of_kind(kind), events.items[events.kinds == kind], sign)
    n_items = len(state.items)
    pairs = np.sort(events.users.astype(np.int64) * n_items + events.items)
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]  # This is several times as quick as `np.unique`.
    sleepers.count(columns.USERS, (pairs % n_items).astype(np.int32), sign)

    for name, (_, entries) in held.items():
        items, latest = entries["item"].copy(), sleepers.column(columns.LATEST)
        sleepers.count(name, items, sign)
        sleepers.count(columns.ENTRIES, items, sign)
        if name == "ratings":
            sleepers.count(columns.RATING_TOTAL, items, sign * entries["value"])
        if sign > 0:
            np.maximum.at(latest, items, entries["time"].copy())
        latest[items[sleepers.column(columns.ENTRIES)[items] == 0]] = NEVER
        state.items.unsaved[items] = True
