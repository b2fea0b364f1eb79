"""Which of some sleepers' records a task needs. Each function returns the ids of their first members."""

from collections.abc import Collection, Iterable

from hybridcf.messages.events import KEY_BYTES
from hybridcf.sleep.budget import woken_bytes
from hybridcf.sleep.records import Member, is_outdated, members_of, parts_of
from hybridcf.state.erasures import mark_under
from hybridcf.state.state import State


def outdated(state: State, records: Iterable[bytes]) -> set[str]:
    """Those that hold events of an erased item, or forgotten ones."""
    first_ids, members = _with_first_ids(records)
    parts = parts_of(members).values()
    return {first_ids[place] for part in parts for place in part.members[is_outdated(state, part.entries)].tolist()}


def marked(marks: Collection[bytes], records: Iterable[bytes]) -> set[str]:
    """Those with a member whom one of these erasure marks stands for."""
    keys = {mark[:KEY_BYTES] for mark in marks}
    pairs = zip(*_with_first_ids(records), strict=True)
    return {first_id for first_id, member in pairs if any(mark_under(key, member.id) in marks for key in keys)}


class Participants:
    """Those with a member who was shown a placement's list, or has sent its `tracking`.

    Once they could not all wake within `most_bytes`, it chooses no more, and only goes on measuring.
    """

    def __init__(self, state: State, most_bytes: int) -> None:
        self.n_bytes = 0
        self._state = state
        self._most_bytes = most_bytes

    @property
    def fit(self) -> bool:
        return self.n_bytes <= self._most_bytes

    def __call__(self, records: Iterable[bytes]) -> set[str]:
        chosen = set()
        members = []
        for record in records:
            group = members_of(record)
            if any(map(self._takes_part, group)):
                chosen.add(group[0].id)
                members += group
                self.n_bytes += len(record)
        self.n_bytes += woken_bytes(self._state, members)
        return chosen if self.fit else set()

    def _takes_part(self, member: Member) -> bool:
        return "tracked" in member.parts or any(self._state.experiments.exposures_of(member.id))


def _with_first_ids(records: Iterable[bytes]) -> tuple[list[str], list[Member]]:
    groups = list(map(members_of, records))
    return [group[0].id for group in groups for _ in group], [member for group in groups for member in group]
