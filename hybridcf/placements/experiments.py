"""The experiments that are running or have ended, and which variant a user gets."""

import hashlib
import math
from collections.abc import Callable, Iterator
from typing import Annotated

import msgspec

from hybridcf.errors import RequestError
from hybridcf.placements.definitions import MAX_PLACEMENTS, Placement
from hybridcf.placements.exposures import ID_HASH_BYTES, Exposure, Exposures
from hybridcf.placements.tracking import TOKEN_BYTES

ENDED_KEPT_DAYS = 90
MAX_ENDED = MAX_PLACEMENTS

Token = Annotated[int, msgspec.Meta(gt=0, lt=256**TOKEN_BYTES)]


class Experiment(msgspec.Struct):
    """One placement, for as long as its variants and their shares stay the same. It may have a single variant."""

    name: str
    placement: Placement
    tokens: dict[str, Token]  # by variant, in the order that exposures count them by
    started: float
    first_version: int  # of the placements
    last_version: int
    ended: float | None = None

    def __post_init__(self) -> None:
        if self.tokens.keys() != self.placement.variants.keys():
            raise ValueError("an experiment's variants differ from its placement's")

    @property
    def number(self) -> int:
        """What tells it from every other experiment."""
        return min(self.tokens.values())

    def variant_for(self, user_id: str | None) -> str:
        """The variants race, each at the speed of its share, and chance is a hash of the names and the id.

        So every worker agrees, placements are independent, and a changed share moves no more users than it must
        (weighted rendezvous hashing). Without a user, the largest share wins.
        """
        shares = {name: variant.share for name, variant in self.placement.variants.items() if variant.share}
        if user_id is None or len(shares) == 1:
            return max(shares, key=shares.__getitem__)

        def finish(variant: str) -> float:
            chance = (_hashed(self.name, variant, user_id) + 1) / 256**TOKEN_BYTES
            return -math.log(chance) / shares[variant]

        return min(shares, key=finish)


class Experiments:
    """The same calls in the same order give the same experiments and tokens, on every worker."""

    def __init__(self, key: bytes) -> None:
        self.text = ""  # of the file that is live
        self.kept: list[Experiment] = []
        self.live: dict[str, Experiment] = {}  # by placement
        self.n_lists: dict[int, int] = {}  # by token
        self.exposures: dict[int, Exposures] = {}  # by the experiment's number
        self._places: dict[int, tuple[Exposures, int]] = {}  # by token: its experiment's exposures, and its place there
        self._hasher = hashlib.blake2b(key=key, digest_size=ID_HASH_BYTES, person=b"exposures")

    def find(self, name: str) -> Experiment:
        if name not in self.live:
            raise RequestError("invalid", f"there is no placement {name!r}; add it with `hybridcf placements apply`")
        return self.live[name]

    def define(self, text: str, placements: dict[str, Placement], version: int, time: float, seed: int) -> None:
        """Replace the placements. One whose variants still differ in the same way keeps its experiment."""
        live = []
        for name, placement in placements.items():
            if (old := self.live.get(name)) is not None and old.placement.contrast() == placement.contrast():
                live.append(msgspec.structs.replace(old, placement=placement, last_version=version))
            else:
                tokens = {variant: _hashed(name, variant, str(seed)) or 1 for variant in placement.variants}
                live.append(Experiment(name, placement, tokens, time, version, version))
        going_on = {experiment.number for experiment in live}
        ended = [
            msgspec.structs.replace(old, ended=old.ended or time)
            for old in self.kept
            if old.number not in going_on and time - (old.ended or time) < ENDED_KEPT_DAYS * 86_400
        ]
        self.keep(text, ended[-MAX_ENDED:] + live)

    def keep(self, text: str, experiments: list[Experiment]) -> None:
        """Hold these experiments, with what has been counted of them, and forget any other."""
        self.text = text
        self.kept = experiments
        self.live = {each.name: each for each in experiments if each.ended is None}
        self.exposures = {each.number: self.exposures.get(each.number) or Exposures() for each in experiments}
        self._places = {
            token: (self.exposures[each.number], place)
            for each in experiments
            for place, token in enumerate(each.tokens.values())
        }
        self.n_lists = {token: self.n_lists.get(token, 0) for token in self._places}

    def hash_id(self, user_id: str) -> bytes:
        hasher = self._hasher.copy()
        hasher.update(user_id.encode())
        return hasher.digest()

    def awaits(self, token: int, user_id: str) -> bool:
        """Whether the token's experiment lacks this id, and has room for it."""
        exposures, _ = self._places[token]
        return not exposures.is_full and exposures.get(self.hash_id(user_id)) is None

    def count_lists(self, token: int, n_lists: int) -> None:
        if token in self.n_lists:
            self.n_lists[token] += n_lists

    def expose(self, token: int, user_id: str, time: float) -> None:
        if token in self._places:
            exposures, place = self._places[token]
            exposures.add(self.hash_id(user_id), Exposure(time, place))

    def exposures_of(self, user_id: str) -> Iterator[tuple[Experiment, Exposure]]:
        id_hash = self.hash_id(user_id)
        return ((each, found) for each in self.kept if (found := self.exposures[each.number].get(id_hash)))

    def erase(self, user_id: str, is_covered: Callable[[float], object]) -> None:
        """Forget those of an id's exposures for whose time `is_covered` holds."""
        id_hash = self.hash_id(user_id)
        for exposures in self.exposures.values():
            exposures.remove(id_hash, is_covered)


def _hashed(*parts: str) -> int:
    return int.from_bytes(hashlib.blake2b("/".join(parts).encode(), digest_size=TOKEN_BYTES).digest())
