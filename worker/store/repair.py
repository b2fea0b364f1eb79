"""Moves damaged data to a side key, so that workers can start without it."""

import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import msgspec

from hybridcf.changes import BuiltRows, Purged
from hybridcf.persistence.records import SLEEPERS
from hybridcf.persistence.recount import Recount
from hybridcf.persistence.tables import COPY_FIELD
from hybridcf.sleep.records import is_whole, members_of, pack
from worker.store import entries
from worker.store.compaction import Rewrite, Write, tend
from worker.store.entries import Entry
from worker.store.errors import DamageError, StoreError, as_text, damage_named
from worker.store.head import NEWEST_FORMAT, Head, new_token, number
from worker.store.journal import Store
from worker.store.keys import N_BUCKETS
from worker.store.parts import OvertakenError
from worker.store.snapshot import Snapshot
from worker.store.tuning_orders import Schedule
from worker.store.weights import StoredWeights

# What is set aside holds users' data and erasure cannot look into it, so it is kept no longer than Kafka's events.
KEPT_DAYS = 7
_STAGED_TTL_S = 600

Tables = dict[str, dict[bytes, bytes]]
# It gives the table, the field and the reason of each record that would stop a load.
FindDamage = Callable[[Tables, Head], Iterable[tuple[str, bytes, str]]]

_MISSING = {
    "users": "The events, merges, attributes and personal weights of the user {id} are missing. Publish them again.",
    "sleepers": "The events, merges and attributes of this user, and of those merged with them, are missing. Publish "
    "them again. Counts go on including what was lost.",
    "pointer": "Nothing is missing: it only pointed to the record of a user with whom this one is merged.",
    "census": "No sleeping user is missing: they are counted again from their records.",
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
    "Personal weights from that part come back with the next tuning round. If placements were applied in it, the "
    "workers now have older ones than `hybridcf placements show` prints: apply them again.",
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
    """Nothing that it changes counts until one last step, which fails if a worker has written meanwhile."""

    def __init__(self, store: Store, tables: Sequence[str], find_damage: FindDamage) -> None:
        self.side_key = store.keys.named(f"damaged:{int(time.time())}")
        self.findings: list[Finding] = []
        self._store = store
        self._table_names = tables
        self._find_damage = find_damage
        self._writes: list[Write] = []
        self._deletions: list[tuple[str, bytes]] = []
        self._kept: dict[str, bytes] = {}

    async def run(self, *, dry_run: bool = False) -> None:
        store = self._store
        async with store.reading():
            if not dry_run:
                await tend(store)
            if (head := await store.head()) is None:
                return
            recount = await self._check_records(head)
            await self._check_sleepers(head, recount)
            await self._check_small_hashes()
            intact = await self._check_journal(head)
        self._restore_counts(recount, intact)
        if dry_run or not self.findings:
            return
        try:
            await self._carry_out(await self._in_newest_format(head), intact)
        except OvertakenError:
            raise StoreError("A worker wrote meanwhile, so nothing was changed. Stop it, and try again.") from None
        await tend(store)

    async def _check_records(self, head: Head) -> Recount:
        snapshot = Snapshot(self._store, head)
        tables = {name: await snapshot.table(name) for name in self._table_names}
        emptied: set[tuple[str, bytes]] = set()
        while damaged := list(self._find_damage(tables, head)):
            for table, field, reason in damaged:
                self._writes.append(Write(table, field, None))
                value = tables[table].pop(field)
                if (table, field) not in emptied:
                    emptied.add((table, field))
                    listed_id = await self._keep_index(snapshot, tables, table, field)
                    damage = DamageError(self._store.keys.holding(table, field), field, reason)
                    self._set_aside(damage, value, _MISSING[table].format(id=listed_id))
        emptied_items = [field for table, field in emptied if table == "items" and field in tables[table]]
        return Recount(tables, head.rating_range, head.n_indices, emptied_items)

    async def _keep_index(self, snapshot: Snapshot, tables: Tables, table: str, field: bytes) -> str:
        """Gives a user or an item an empty record, so that its index, others' ratings and a later erasure still work.

        Returns the id, as the message shows it.
        """
        side = {"users": "user", "items": "item"}.get(table)
        listed = (await snapshot.get(f"{side}-ids", [field])).get(field) if side else None
        if not listed:
            return "that it held"
        # One change more than an absent row reflects makes the row stale.
        tables[table][field] = msgspec.msgpack.encode({"id": as_text(listed), "changes": 1})
        self._writes += [Write(table, field, tables[table][field]), Write(f"{side}-rows", field, None)]
        if side == "user":
            self._writes.append(Write("profiles", listed, None))
        return repr(as_text(listed))

    async def _check_sleepers(self, head: Head, recount: Recount) -> None:
        """A record names all its members, so their pointers to it can be written again."""
        snapshot = Snapshot(self._store, head)
        others: dict[bytes, bytes] = {}  # the pointers, and what is damaged
        due: dict[bytes, bytes] = {}  # the pointers that whole records call for
        for bucket in range(N_BUCKETS):
            groups = []
            for field, record in (await snapshot.bucket(SLEEPERS, bucket)).items():
                if is_whole(record) and (group := members_of(record)):
                    groups.append(group)
                    due |= {member.id.encode(): pack(group[0].id) for member in group[1:]}
                else:
                    others[field] = record
            recount.add(groups)
        for field in sorted(others.keys() | due.keys()):
            if (found := others.get(field, b"")) == due.get(field):
                continue
            reason = "it is missing" if field not in others else "its checksum is wrong"
            reason = "the record that it points to is gone" if is_whole(found) else reason
            self._writes.append(Write(SLEEPERS, field, due.get(field)))
            damage = DamageError(self._store.keys.holding(SLEEPERS, field), field, reason)
            self._set_aside(damage, found, _MISSING["pointer" if field in due else SLEEPERS])

    def _restore_counts(self, recount: Recount, intact: list[Entry]) -> None:
        purges = [change.n_purges for entry in intact for change in entry.changes if isinstance(change, Purged)]
        self._writes += [Write(*each) for each in recount.writes(max(purges, default=0))]
        if recount.has_lost_census:
            damage = DamageError(self._store.keys.named("meta"), COPY_FIELD, "the count of sleeping users is gone")
            self.findings.append(Finding(damage.finding, _MISSING["census"]))

    async def _check_small_hashes(self) -> None:
        for name, decode in _DECODERS.items():
            key = self._store.keys.named(name)
            for field, value in (await self._store.table(name)).items():
                try:
                    with damage_named(key, field):
                        decode(field, value)
                except DamageError as damage:
                    self._deletions.append((key, field))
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

    async def _in_newest_format(self, head: Head) -> Head:
        """Only that format has generations. Raising it adds one entry, and any other would be a worker's."""
        if head.format == NEWEST_FORMAT:
            return head
        await self._store.census("repair")
        is_raised = await self._store.raise_format()
        await self._store.leave("repair")
        raised = await self._store.head()
        if (
            not is_raised
            or raised is None
            or (raised.compacted, number(raised.last) - 1) != (head.compacted, number(head.last))
        ):
            raise OvertakenError
        return raised

    async def _carry_out(self, head: Head, intact: list[Entry]) -> None:
        """New positions make any worker that was only frozen reload, and fence whatever it had in hand."""
        redis = self._store.redis
        for place, value in self._kept.items():
            await redis.hset(self.side_key, place, value)
            await redis.expire(self.side_key, KEPT_DAYS * 24 * 3600)
        rewrite = await Rewrite.begin(self._store, head, head.compacted)
        await rewrite.write_all(self._writes)
        start = f"{number(head.compacted)}-{new_token()}"
        staged = self._store.keys.named(f"staged:{rewrite.generation}")
        last = await self._stage_journal(staged, start, intact)
        repaired = msgspec.structs.replace(
            head, trimmed=start, compacted=start, last=last, generation=rewrite.generation
        )
        offsets = dict(head.compacted_offsets)
        for entry in intact:
            offsets |= entry.offsets
        await rewrite.complete(repaired)
        await rewrite.begin_history(repaired, offsets, staged, unless_after=head.last)
        for key, field in self._deletions:
            if key != self._store.keys.offsets:
                await redis.hdel(key, field)

    async def _stage_journal(self, key: str, start: str, intact: list[Entry]) -> str:
        """Returns the last position. Rows are left out, because they may reflect what has been set aside."""
        last = start
        for entry in intact:
            changes = [change for change in entry.changes if not isinstance(change, BuiltRows)]
            position = f"{number(last) + 1}-{new_token()}"
            body = entries.encode(Entry(changes, entry.offsets))
            await self._store.redis.xadd(key, {"after": last, "body": body, "crc32": zlib.crc32(body)}, position)
            await self._store.redis.expire(key, _STAGED_TTL_S)
            last = position
        return last

    def _set_aside(self, damage: DamageError, value: bytes, missing: str) -> None:
        self._kept[f"{damage.key} {as_text(damage.field)}"] = value
        self.findings.append(Finding(damage.finding, missing))
