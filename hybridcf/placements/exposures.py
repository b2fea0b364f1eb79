"""Who has been shown a list of one experiment: the first variant that each id got, and when."""

import struct
from collections.abc import Callable
from typing import NamedTuple

MAX_EXPOSED_IDS = 1_000_000
N_BUCKETS = 1024
ID_HASH_BYTES = 8

# An entry is a keyed hash of the id, the time, and the variant's place in the experiment.
ENTRY = struct.Struct(f"<{ID_HASH_BYTES}sdB")
ENTRY_FIELDS = [("id_hash", "<u8"), ("time", "<f8"), ("variant", "u1")]  # the same, for NumPy


class Exposure(NamedTuple):
    time: float
    variant: int


class Exposures:
    """Entries are packed into buckets by their hash, so an id costs 17 bytes and no object, and is never kept itself.

    A bucket is also what is stored, so a new id rewrites a thousandth of the experiment.
    """

    def __init__(self) -> None:
        self.buckets: dict[int, bytes] = {}
        self.unsaved: set[int] = set()
        self.size = 0

    @property
    def is_full(self) -> bool:
        return self.size >= MAX_EXPOSED_IDS

    def get(self, id_hash: bytes) -> Exposure | None:
        bucket = self.buckets.get(_bucket_of(id_hash), b"")
        if (start := _start_of(id_hash, bucket)) is None:
            return None
        _, time, variant = ENTRY.unpack_from(bucket, start)
        return Exposure(time, variant)

    def add(self, id_hash: bytes, exposure: Exposure) -> None:
        """Of two for one id, the earlier stays."""
        self.remove(id_hash, lambda time: time > exposure.time)
        if not self.is_full and self.get(id_hash) is None:
            number = _bucket_of(id_hash)
            self.replace(number, self.buckets.get(number, b"") + ENTRY.pack(id_hash, *exposure))

    def remove(self, id_hash: bytes, is_covered: Callable[[float], object]) -> None:
        """Take the id out, if it is there and `is_covered` holds for its time."""
        if (held := self.get(id_hash)) is not None and is_covered(held.time):
            number = _bucket_of(id_hash)
            self.replace(number, self.buckets[number].replace(ENTRY.pack(id_hash, *held), b""))

    def replace(self, number: int, bucket: bytes) -> None:
        self.size += (len(bucket) - len(self.buckets.pop(number, b""))) // ENTRY.size
        if bucket:
            self.buckets[number] = bucket
        self.unsaved.add(number)


def _bucket_of(id_hash: bytes) -> int:
    return int.from_bytes(id_hash) % N_BUCKETS


def _start_of(id_hash: bytes, bucket: bytes) -> int | None:
    start = bucket.find(id_hash)
    return start if start >= 0 and start % ENTRY.size == 0 else None
