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
    places = []
    for part in parts_of(state, members).values():
        places += part.with_gone_items.tolist() + part.members[is_outdated(state, part.entries)].tolist()
    return {first_ids[place] for place in places}


def marked(marks: Collection[bytes], records: Iterable[bytes]) -> set[str]:
    """Those with a member whom one of these erasure marks stands for."""
    keys = {mark[:KEY_BYTES] for mark in marks}
    pairs = zip(*_with_first_ids(records), strict=True)
    return {first_id for first_id, member in pairs if any(mark_under(key, member.id) in marks for key in keys)}


class Participants:
    """Those with a member who was shown a placement's list, or has sent its `tracking`."""

    def __init__(self, state: State) -> None:
        self.n_bytes = 0  # that all who were chosen would take if they woke
        self._state = state

    def __call__(self, records: Iterable[bytes]) -> set[str]:
        groups = [group for group in map(members_of, records) if any(map(self._takes_part, group))]
        self.n_bytes += woken_bytes(self._state, [member for group in groups for member in group])
        return {group[0].id for group in groups}

    def _takes_part(self, member: Member) -> bool:
        return "tracked" in member.parts or any(self._state.experiments.exposures_of(member.id))


def _with_first_ids(records: Iterable[bytes]) -> tuple[list[str], list[Member]]:
    groups = list(map(members_of, records))
    return [group[0].id for group in groups for _ in group], [member for group in groups for member in group]
