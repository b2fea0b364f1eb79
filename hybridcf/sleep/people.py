"""What requests read of a user's own data, whether that is in memory or in a record."""

import copy
import functools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from hybridcf.changes.activity import kept_in
from hybridcf.errors import HybridcfError
from hybridcf.messages.events import KEY_BYTES
from hybridcf.messages.rounds import Weights
from hybridcf.models.asker import Asker, Impressions, Steps, asker_of
from hybridcf.sleep.records import Member, is_outdated, members_of, parts_of, unpack
from hybridcf.state.event_index import IndexedEvents
from hybridcf.state.interactions import INTERACTION, Interactions
from hybridcf.state.merges import Merges
from hybridcf.state.registry import Registry
from hybridcf.state.state import State

_NO_ENTRIES: Interactions = np.zeros(0, INTERACTION)
_PARTS_OF_A_TIMELINE = "ratings", "withdrawals", "interactions"


class Fetched(NamedTuple):
    """What the store held of some ids at one journal entry. None stands for one that was not asleep."""

    records: Mapping[str, bytes | None] = {}
    entry_number: int = -1


class NotFetchedError(HybridcfError):
    """These users may be asleep, and only the store can tell."""

    def __init__(self, user_ids: list[str]) -> None:
        super().__init__("some users may be asleep")
        self.user_ids = user_ids


def records_of(state: State, user_ids: Iterable[str], fetched: Fetched) -> dict[str, bytes]:
    """The present record of each of these users who is asleep. Raises `NotFetchedError` if that takes more."""
    if not state.sleepers.has_any:
        return {}
    unstored, awake = state.unstored, state.users.index
    stored = fetched.records if unstored.stored_until <= fetched.entry_number <= unstored.entry_number else {}
    missing = []

    def record_of(user_id: str) -> bytes | None:
        if user_id in unstored.sleepers:
            return unstored.sleepers[user_id][1]
        if user_id not in stored:
            missing.append(user_id)
        return stored.get(user_id)

    found = {}
    for user_id in user_ids:
        record = None if user_id in awake else record_of(user_id)
        if record is not None and isinstance(first_id := unpack(record), str):
            record = record_of(first_id)
        if record is not None:
            found[user_id] = record
    if missing:
        raise NotFetchedError(missing)
    return found


class People:
    """Those who are awake. A `user` is a slot of `users`."""

    def __init__(self, state: State) -> None:
        self.state = state
        self.users: Registry = state.users
        self.merges: Merges = state.merges

    def with_record(self, record: bytes | None) -> "People":
        """The members of a sleeper's record or, without one, these people."""
        return self if record is None else Sleeping(self.state, members_of(record))

    def owner_id(self, user_id: str) -> str:
        """The id of the user whom a visitor has been merged into. Any other id stands for itself."""
        owner = self.owner_of(user_id)
        return user_id if owner < 0 else self.users.id_of(owner)

    def owner_of(self, user_id: str) -> int:
        """The user whom this id now stands for, or -1."""
        return self.merges.owner_by_id(user_id)

    def owned(self, part: str, owner: int) -> Interactions:
        """The entries of one part that are this user's, under whichever id they came, oldest first."""
        return self.merges.owned(functools.partial(self._sent, part), owner)

    def steps(self, user: int) -> Steps:
        by_user = self.state.timeline.by_user
        return Steps(*by_user.row(user), by_user.kinds(user))

    def asker(self, user: int, now: float, lists_seen: bool, goal: str | None) -> Asker:
        return asker_of(self.state, user, now, lists_seen, goal)

    def weights(self, user: int) -> Weights:
        return self.state.personal_weights.get(user, {})

    def _sent(self, part: str, user: int) -> Interactions:
        """A copy of what came under this user's own id."""
        return kept_in(self.state)[part].entries(np.array([user], np.int32))[1]


@functools.cache
def _registry_of_one() -> Registry:
    registry = Registry(bytes(KEY_BYTES))
    registry.add([""])
    return registry


def _registry_of(members: list[Member]) -> Registry:
    """Most sleepers are one id without fields. A new registry would cost more than their list, so they share arrays."""
    first, *others = members
    if not (others or first.registrations or first.links):
        registry = copy.copy(_registry_of_one())
        registry.ids, registry.index = [first.id], {first.id: 0}
        return registry
    registry = Registry(bytes(KEY_BYTES))
    registry.add([member.id for member in members])
    for user, member in enumerate(members):
        registry.restore(user, member.registrations, None)
    return registry


class Sleeping(People):
    """The members of one record, in a registry of their own. Reading them changes nothing."""

    def __init__(self, state: State, members: list[Member]) -> None:
        self.state = state
        self.users = _registry_of(members)
        self.merges = Merges(self.users)
        if links := {user: member.links for user, member in enumerate(members) if member.links}:
            self.merges.replace(links)
        self._parts = parts_of(state, members)

    def steps(self, user: int) -> Steps:
        parts = []
        for share in self.merges.owned_by(user):
            ratings, withdrawals, interactions = (self._sent(part, share.sender) for part in _PARTS_OF_A_TIMELINE)
            withdrawals["value"], interactions["value"] = np.nan, self.state.kinds.table.value[interactions["kind"]]
            for part in (ratings, withdrawals, interactions):
                if len(part):
                    parts.append(part.compress((share.start <= part["time"]) & (part["time"] < share.stop)))
        held = parts[0] if len(parts) == 1 else np.concatenate([_NO_ENTRIES, *parts])
        items, times, kinds = (held[name].copy() for name in ("item", "time", "kind"))
        sent = IndexedEvents(np.zeros_like(items), items, held["value"].astype(np.float32), times, kinds)
        standing = self.state.builder.standing(sent)
        return Steps(standing.items, standing.values, standing.times, standing.kinds)

    def asker(self, user: int, now: float, lists_seen: bool, goal: str | None) -> Asker:
        shown = self.owned("impressions", user)
        impressions = Impressions(shown["item"].copy(), shown["time"].copy())
        attributes = self.state.users.attributes.describe(self.users.attributes_of(user))
        return Asker(-1, self.steps(user), impressions, attributes, now, lists_seen, goal)

    def weights(self, user: int) -> Weights:
        return {}

    def _sent(self, part: str, user: int) -> Interactions:
        if part not in self._parts:
            return _NO_ENTRIES
        members, entries, _ = self._parts[part]
        return entries.compress((members == user) & ~is_outdated(self.state, entries))
