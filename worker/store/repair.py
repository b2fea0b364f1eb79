"""Moves damaged data to a side key, in one step, so that workers can start without it."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
from redis import WatchError

from hybridcf.changes import BuiltRows
from worker.store import entries
from worker.store.entries import Entry
from worker.store.errors import DamageError, StoreError, as_text, damage_named
from worker.store.head import Head, new_token, number
from worker.store.journal import Store
from worker.store.tuning_orders import Schedule
from worker.store.weights import StoredWeights

# What is set aside holds users' data and erasure cannot look into it, so it is kept no longer than Kafka's events.
KEPT_DAYS = 7

Tables = dict[str, dict[bytes, bytes]]
# It gives the table, the field and the reason of each record that would stop a load.
FindDamage = Callable[[Tables, Head], Iterable[tuple[str, bytes, str]]]

_MISSING = {
    "users": "The events, merges, attributes and personal weights of the user {id} are missing. Publish them again.",
    "items": "The item {id} keeps its events, but is no longer registered or hidden. Publish it again.",
    "user-erasures": "One erased user's late events are no longer blocked.",
    "item-erasures": "One erased item's late events are no longer blocked.",
    "meta": "Without the field state, the count of outdated events starts again, and attribute names that nothing has "
    "any more are forgotten. Only without both fields do stored interactions of declared events lose their names.",
    "experiments": "Some of an experiment's users or lists are no longer counted. If the field is setup, "
    "the placements are gone: apply them again.",
    "weights": "The model's pin is lost. Its weights come back from their topic.",
    "offsets": "Nothing is missing: the offsets are worked out from the journal.",
    "tuning": "An order for a tuning round may be lost.",
    "journal": "The journal now ends before it. Workers read the later events again, as far as Kafka still has them. "
    "Personal weights from that part come back with the next tuning round.",
}
_DECODERS: dict[str, Callable[[bytes, bytes], object]] = {
    "weights": lambda _, value: msgspec.json.decode(value, type=StoredWeights),
    "offsets": lambda field, value: (field.decode(), int(value)),
    "tuning": lambda field, value: msgspec.convert({as_text(field): value.decode()}, Schedule, strict=False),
}


class Finding(NamedTuple):
    damage: str
    missing: str


class Repair:
    """Queues every change in one transaction, which fails if a worker has written to the namespace meanwhile."""

    def __init__(self, store: Store, tables: Sequence[str], find_damage: FindDamage) -> None:
        self.side_key = store.keys.named(f"damaged:{int(time.time())}")
        self.findings: list[Finding] = []
        self._store = store
        self._table_names = tables
        self._find_damage = find_damage
        self._writes: Any = store.redis.pipeline()

    async def run(self, *, dry_run: bool = False) -> None:
        async with self._writes:
            await self._writes.watch(self._store.keys.head)
            self._writes.multi()
            if (head := await self._store.head()) is None:
                return
            await self._check_records(head)
            await self._check_small_hashes()
            intact = await self._check_journal(head)
            if dry_run or not self.findings:
                return
            self._begin_new_history(head, intact)
            self._writes.expire(self.side_key, KEPT_DAYS * 24 * 3600)
            try:
                await self._writes.execute()
            except WatchError:
                raise StoreError("A worker wrote meanwhile, so nothing was changed. Stop it, and try again.") from None

    async def _check_records(self, head: Head) -> None:
        tables = {name: await self._store.table(name) for name in self._table_names}
        emptied: set[tuple[str, bytes]] = set()
        while damaged := list(self._find_damage(tables, head)):
            for table, field, reason in damaged:
                key = self._store.keys.named(table)
                self._writes.hdel(key, field)
                value = tables[table].pop(field)
                if (table, field) not in emptied:
                    emptied.add((table, field))
                    listed_id = await self._keep_index(tables, table, field)
                    self._set_aside(DamageError(key, field, reason), value, _MISSING[table].format(id=listed_id))

    async def _keep_index(self, tables: Tables, table: str, field: bytes) -> str:
        """Gives a user or an item an empty record, so that its index, others' ratings and a later erasure still work.

        Returns the id, as the message shows it.
        """
        keys = self._store.keys
        side = {"users": "user", "items": "item"}.get(table)
        listed = side and await self._store.redis.hget(keys.named(f"{side}-ids"), field)
        if not listed:
            return "that it held"
        # One change more than an absent row reflects makes the row stale.
        tables[table][field] = msgspec.msgpack.encode({"id": as_text(listed), "changes": 1})
        self._writes.hset(keys.named(table), field, tables[table][field])
        self._writes.hdel(keys.named(f"{side}-rows"), field)
        if side == "user":
            self._writes.hdel(keys.profiles, listed)
        return repr(as_text(listed))

    async def _check_small_hashes(self) -> None:
        for name, decode in _DECODERS.items():
            key = self._store.keys.named(name)
            for field, value in (await self._store.table(name)).items():
                try:
                    with damage_named(key, field):
                        decode(field, value)
                except DamageError as damage:
                    self._writes.hdel(key, field)
                    self._set_aside(damage, value, _MISSING[name])

    async def _check_journal(self, head: Head) -> list[Entry]:
        """Returns the entries before the first that is damaged or missing. Later ones build on it, so they go too."""
        key = self._store.keys.journal
        remaining = [stored async for stored in self._store.read_all(head.compacted)]
        intact: list[Entry] = []
        position = head.compacted
        try:
            for stored in remaining:
                if stored.after != position:
                    break
                intact.append(stored.decode())
                position = stored.position
            if position != head.last:
                raise DamageError(key, position, "the entry after it is missing")
        except DamageError as damage:
            dropped = {stored.position: stored.fields for stored in remaining[len(intact) :]}
            self._set_aside(damage, msgspec.msgpack.encode(dropped), _MISSING["journal"])
        return intact

    def _begin_new_history(self, head: Head, intact: list[Entry]) -> None:
        """New positions make any worker that was only frozen reload, and fence whatever it had in hand.

        Rows are left out, because they may reflect what has been set aside.
        """
        keys = self._store.keys
        token = new_token()
        start = last = f"{number(head.compacted)}-{token}"
        offsets = dict(head.compacted_offsets)
        self._writes.unlink(keys.journal, keys.offsets)
        for entry in intact:
            changes = [change for change in entry.changes if not isinstance(change, BuiltRows)]
            position = f"{number(last) + 1}-{token}"
            body = entries.encode(Entry(changes, entry.offsets))
            self._writes.xadd(keys.journal, {"after": last, "body": body}, position)
            offsets |= entry.offsets
            last = position
        if offsets:
            self._writes.hset(keys.offsets, mapping=offsets)
        self._writes.hset(keys.head, mapping={"trimmed": start, "folded": start, "last": last})

    def _set_aside(self, damage: DamageError, value: bytes, missing: str) -> None:
        self._writes.hset(self.side_key, f"{damage.key} {as_text(damage.field)}", value)
        self.findings.append(Finding(damage.finding, missing))
