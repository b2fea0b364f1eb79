"""The errors that hold up or stop a worker or a command because of what Redis is, or what it holds."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from redis import RedisError

from hybridcf.errors import HybridcfError

_REPAIR = "Stop the workers and run `hybridcf repair` to set it aside, or restore Redis from a backup."


class StoreError(HybridcfError):
    """Redis is away, or holds something that this worker must not touch."""


class SnapshotGoneError(RedisError):
    """The compaction that was being read has been retired, or a shard has lost it."""


class InterruptedReadError(RedisError):
    """What has been read of a hash so far cannot be continued."""


class ShardsApartError(RedisError):
    """The shards of a cluster hold no compaction in common. It passes if the one that lost its data gets it back."""


class DamageError(StoreError):
    """A stored value cannot be read. `key` is the full key, and `field` a hash's field or an entry's position."""

    def __init__(self, key: str, field: bytes | str, reason: str, advice: str = _REPAIR) -> None:
        self.key = key
        self.field = field
        self.finding = f"the key {key}, field {as_text(field)}: {reason.rstrip('.')}"
        super().__init__(f"Redis holds damaged data in {self.finding}. {advice}")


@contextmanager
def damage_named(key: str, field: bytes | str, advice: str = _REPAIR) -> Iterator[None]:
    """Raises a failure to decode one stored value as a `DamageError`."""
    try:
        yield
    except (msgspec.DecodeError, ValueError) as error:
        raise DamageError(key, field, str(error), advice) from None


def as_text(stored: bytes | str) -> str:
    return stored if isinstance(stored, str) else stored.decode(errors="backslashreplace")
