"""Erasure marks, which keep an erased id's older events out without keeping the id."""

import hashlib
import time
from collections.abc import Iterable, Iterator, KeysView, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hybridcf.kernels.compile import Indices
from hybridcf.messages.events import KEY_BYTES, MARK_BYTES
from hybridcf.messages.limits import MAX_MARK_KEYS

NEVER = -np.inf
_IDS_A_STEP = 256
_BYTES_AN_ADDED_MARK = 200


class _HashedIds(NamedTuple):
    """The first bytes of the hashes of a registry's first ids under one key, in ascending order, and whose they are."""

    prefixes: NDArray[np.uint32]
    indices: Indices
    n_ids: int = 0
    n_renamed: int = 0  # What a slot held before stays listed, and fails the full comparison.


_NONE_HASHED = _HashedIds(np.zeros(0, np.uint32), np.zeros(0, np.int32))


class MarkTimes:
    """By mark: when the erasure was. Marks stay for good, so those that are loaded lie in two sorted arrays.

    As objects they would take four times the memory, and pin the pages that a replaced state has freed around them.
    """

    def __init__(self, loaded: Mapping[bytes, float]) -> None:
        marks = np.array(list(loaded), f"S{MARK_BYTES}")
        order = marks.argsort()
        self._marks, self._times = marks[order], np.fromiter(loaded.values(), np.float64)[order]
        self._added: dict[bytes, float] = {}

    def __len__(self) -> int:
        return len(self._marks) + len(self._added)

    def __iter__(self) -> Iterator[bytes]:
        yield from self._marks.view(f"V{MARK_BYTES}").tolist()  # As strings they would lose their trailing zeros.
        yield from self._added

    def __getitem__(self, mark: bytes) -> float:
        """`NEVER` for a mark that is not held."""
        place = self._place_of(mark)
        return self._added.get(mark, NEVER) if place is None else float(self._times[place])

    def __setitem__(self, mark: bytes, erased_at: float) -> None:
        if (place := self._place_of(mark)) is None:
            self._added[mark] = erased_at
        else:
            self._times[place] = erased_at

    @property
    def n_bytes(self) -> int:
        return self._marks.nbytes + self._times.nbytes + _BYTES_AN_ADDED_MARK * len(self._added)

    def _place_of(self, mark: bytes) -> int | None:
        if not len(self._marks):
            return None
        place = int(self._marks.searchsorted(mark))
        return place if self._marks[place : place + 1].tobytes() == mark else None


class ErasureMarks:
    """The marks of users, or of items. A mark is a key, and then the hash of the erased id under that key.

    Marks that were imported come with keys of their own.
    """

    def __init__(self, own_key: bytes, ids: Sequence[str | None]) -> None:
        self.times = MarkTimes({})
        self.latest = NEVER  # no mark blocks an event after this, so a later one costs no hash
        self.unsaved: set[bytes] = set()
        self._own_key = own_key
        self._ids = ids
        self._hashers: dict[bytes, hashlib.blake2b] = {}  # by key
        self._hashed: dict[bytes, _HashedIds] = {}  # by key
        self._renamed: list[int] = []  # the slots that another id has taken since any were hashed

    @property
    def keys(self) -> KeysView[bytes]:
        """The distinct keys of the marks. Each costs one hash for every id that has an event from before `latest`."""
        return self._hashers.keys()

    def mark_of(self, entity_id: str) -> bytes:
        """Where imported keys fill the limit, one of them serves, so that an export always fits an empty namespace."""
        has_room = self._own_key in self.keys or len(self.keys) < MAX_MARK_KEYS
        key = self._own_key if has_room else min(self.keys)
        return mark_under(key, entity_id)

    def load(self, times: Mapping[bytes, float]) -> None:
        """Take the stored marks. Requires: none is held yet."""
        self.times, self.latest = MarkTimes(times), max(times.values(), default=NEVER)
        self._hashers = {key: _hasher(key) for key in {mark[:KEY_BYTES] for mark in times}}

    def add(self, mark: bytes, erased_at: float) -> bool:
        """Keep the mark, and return whether it is new or later than the one held."""
        if erased_at <= self.times[mark]:
            return False
        self.times[mark] = erased_at
        self.latest = max(self.latest, erased_at)
        self.unsaved.add(mark)
        if (key := mark[:KEY_BYTES]) not in self._hashers:
            self._hashers[key] = _hasher(key)
        return True

    def erased_until(self, entity_id: str) -> float:
        """The time of the id's latest erasure, or `NEVER`."""
        marks = [key + digest(hasher, entity_id) for key, hasher in self._hashers.items()]
        return max([self.times[mark] for mark in marks], default=NEVER)

    def unhashed_keys(self, marks: Iterable[bytes]) -> set[bytes]:
        """Those keys of the marks under which some ids have not been hashed yet."""
        keys = {mark[:KEY_BYTES] for mark in marks}
        hashed = {key: self._hashed.get(key, _NONE_HASHED) for key in keys}
        return {
            key for key, own in hashed.items() if (own.n_ids, own.n_renamed) != (len(self._ids), len(self._renamed))
        }

    def hash_ids(self, keys: Iterable[bytes]) -> None:
        """Hash each id once under each key. It writes to nothing in place, so it suits an `Enlargement`."""
        self._hashed = self._hashed | {key: self._with_new_ids(key) for key in keys}

    def note_renamed(self, slots: list[int]) -> None:
        """Other ids have taken these slots. Once that has happened to many, hashing starts afresh."""
        if self._hashed:
            self._renamed += slots
        if len(self._renamed) > len(self._ids):
            self._hashed, self._renamed = {}, []

    def marked_ids(self, marks: Sequence[bytes]) -> list[str]:
        """The known ids that these marks stand for. Requires: the marks have been added."""
        self.hash_ids(self.unhashed_keys(marks))
        found = []
        for mark in marks:
            key, hashed = mark[:KEY_BYTES], mark[KEY_BYTES:]
            prefixes, indices, *_ = self._hashed.get(key, _NONE_HASHED)
            prefix = _prefixes(hashed)[0]
            for idx in indices[prefixes.searchsorted(prefix) : prefixes.searchsorted(prefix, "right")]:
                if (entity_id := self._ids[idx]) is not None and digest(self._hashers[key], entity_id) == hashed:
                    found.append(entity_id)
        return found

    def _with_new_ids(self, key: bytes) -> _HashedIds:
        old, hasher, digests = self._hashed.get(key, _NONE_HASHED), _hasher(key), bytearray()
        slots = np.append(np.array(self._renamed[old.n_renamed :], np.int32), np.arange(old.n_ids, len(self._ids)))
        for start in range(0, len(slots), _IDS_A_STEP):
            ids = map(self._ids.__getitem__, slots[start : start + _IDS_A_STEP].tolist())
            digests += b"".join([digest(hasher, each or "") for each in ids])
            time.sleep(0)  # Hashing holds the GIL, and this hands it to a thread that has a request to answer.
        prefixes = _prefixes(digests)
        order = prefixes.argsort()
        places = old.prefixes.searchsorted(prefixes[order])
        return _HashedIds(
            np.insert(old.prefixes, places, prefixes[order]),
            np.insert(old.indices, places, slots[order]),
            len(self._ids),
            len(self._renamed),
        )


def mark_under(key: bytes, entity_id: str) -> bytes:
    return key + digest(_hasher(key), entity_id)


def _hasher(key: bytes) -> hashlib.blake2b:
    return hashlib.blake2b(key=key, digest_size=MARK_BYTES - KEY_BYTES)


def digest(hasher: hashlib.blake2b, entity_id: str) -> bytes:
    """An id's hash. Copying a hasher is quicker than making one."""
    hasher = hasher.copy()
    hasher.update(entity_id.encode())
    return hasher.digest()


def _prefixes(digests: bytes | bytearray) -> NDArray[np.uint32]:
    """The first four bytes of each of the digests, which stand one after another."""
    return np.frombuffer(digests, np.uint32)[:: (MARK_BYTES - KEY_BYTES) // 4]
