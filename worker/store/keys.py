"""The name of every Redis key. docs/redis.md says what each one holds."""

import zlib

from worker.settings import Settings

# On a cluster, each table of records is spread over this many parts, which have a hash tag each.
N_PARTS = 64
# These tables outgrow a worker, so each is cut into hashes that are small enough to be read whole.
BUCKETED = ("sleepers",)
N_BUCKETS = 16 * N_PARTS


def bucket_of(field: bytes) -> int:
    return zlib.crc32(field) % N_BUCKETS


class Keys:
    def __init__(self, settings: Settings) -> None:
        namespace = settings.namespace
        if settings.redis_kind == "cluster":
            self.prefix = f"{namespace}:{{{namespace}}}:"
            self.part_prefixes = [f"{namespace}:{{part{part}}}:" for part in range(N_PARTS)]
        else:
            self.prefix = f"{namespace}:"
            self.part_prefixes = [self.prefix]
        self.n_parts = len(self.part_prefixes)
        self.head = self.named("head")
        self.journal = self.named("journal")
        self.offsets = self.named("offsets")
        self.weights = self.named("weights")
        self.weight_history = self.named("weight-history")
        self.rounds = self.named("rounds")
        self.tuning = self.named("tuning")
        self.placement_history = self.named("placement-history")
        self.report = self.named("report")
        self.workers = self.named("workers")
        self.loads = self.named("loads")
        self.lease = self.named("lease")
        self.reading = self.named("reading")
        self.readers = self.named("readers")

    def named(self, name: str) -> str:
        """A key that lies beside the head, so that one script can change both."""
        return self.prefix + name

    def place(self, table: str, field: bytes) -> tuple[int, str]:
        """The part that holds a record, and the name of its hash there."""
        if table in BUCKETED:
            return self.place_of_bucket(table, bucket_of(field))
        return zlib.crc32(field) % self.n_parts, table

    def place_of_bucket(self, table: str, bucket: int) -> tuple[int, str]:
        return bucket % self.n_parts, f"{table}:{bucket}"

    def holding(self, table: str, field: bytes) -> str:
        """The full key of the hash that holds a record."""
        part, name = self.place(table, field)
        return self.part_prefixes[part] + name
