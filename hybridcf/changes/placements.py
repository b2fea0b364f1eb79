"""New placements, and the lists that were shown under them. Both need stored format 2."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from hybridcf.changes.base import Change
from hybridcf.placements.definitions import Placement
from hybridcf.placements.placing import Placed

if TYPE_CHECKING:
    from hybridcf.state.state import State

_NEWCOMERS_PER_STEP = 100


class Placements(Change, tag=20):
    """A whole file, which replaces the one before. The tokens of the experiments that it starts come from `seed`."""

    text: str
    placements: dict[str, Placement]
    version: int
    time: float
    seed: int

    def apply_to(self, state: "State") -> None:
        state.experiments.define(self.text, self.placements, self.version, self.time, self.seed)


class ShownLists(Change, tag=21):
    n_lists: dict[int, int]  # by token
    newcomers: list[tuple[int, str, float]]  # the token, the user's id and the time of each one's first list

    def note(self, placed: Placed) -> None:
        self.n_lists[placed.token] = self.n_lists.get(placed.token, 0) + 1
        if placed.newcomer is not None:
            self.newcomers.append((placed.token, placed.newcomer, placed.time))

    def steps(self) -> Sequence[Self]:
        starts = range(0, len(self.newcomers), _NEWCOMERS_PER_STEP)
        parts = [type(self)({}, self.newcomers[start : start + _NEWCOMERS_PER_STEP]) for start in starts]
        return [self] if len(parts) <= 1 else [type(self)(self.n_lists, []), *parts]

    def apply_to(self, state: "State") -> None:
        for token, n_lists in self.n_lists.items():
            state.experiments.count_lists(token, n_lists)
        for token, user_id, time in self.newcomers:
            if not state.was_erased(user_id, time):
                state.experiments.expose(token, user_id, time)
