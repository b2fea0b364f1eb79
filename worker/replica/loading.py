"""Builds the local state from Redis alone: the compacted records, then the journal after them."""

import asyncio
import logging
from collections.abc import Mapping

from hybridcf.changes import SharedWeights, Wake
from hybridcf.engine import Engine
from hybridcf.persistence.records import ITEM_IDS, SLEEPERS, TABLES, DamagedRecordError
from hybridcf.sleep.records import is_whole
from worker.replica.local_state import DivergedError, LocalState
from worker.runtime.memory import release_freed
from worker.runtime.pacing import Pacer
from worker.settings import Settings, variable
from worker.store import DamageError, Head, Store, StoreError, explained, number
from worker.store.compaction import tend
from worker.store.errors import SnapshotGoneError
from worker.store.journal import Stored
from worker.store.keys import N_BUCKETS
from worker.store.snapshot import Snapshot
from worker.store.weights import live_weights

log = logging.getLogger(__name__)

_TRIES_FROM_ONE_START = 3
_WOKEN_AT_ONCE = 200_000


async def load(store: Store, pacer: Pacer) -> LocalState | None:
    """A local state that is at least as new as Redis was at the call, or None if the namespace is empty."""
    failed_from: list[str] = []
    while True:
        async with store.reading():
            if (head := await store.head()) is None:
                return None
            # A compaction or a failover can spoil one try. Only a gap in the journal spoils each from the same start.
            if failed_from.count(head.compacted) == _TRIES_FROM_ONE_START:
                raise DamageError(store.keys.journal, head.compacted, "an entry after it is missing")
            try:
                return await _load(store, head, pacer)
            except DamagedRecordError as error:
                raise DamageError(store.keys.holding(error.table, error.field), error.field, error.reason) from None
            except SnapshotGoneError:
                await tend(store)
            except DivergedError:
                failed_from.append(head.compacted)
                log.info("Redis changed while it was being read. Reading it again.")
        await asyncio.sleep(0.1)


async def _read_records(store: Store, head: Head) -> LocalState:
    snapshot = Snapshot(store, head)
    tables = {name: await snapshot.table(name) for name in (*TABLES, ITEM_IDS)}
    # In format 1 a compaction keeps no former values.
    if (latest := await store.head()) is None or (head.generation == 0 and latest.compacted != head.compacted):
        raise DivergedError
    return await asyncio.to_thread(LocalState, store.settings, head, tables)


async def _load(store: Store, head: Head, pacer: Pacer) -> LocalState:
    building = asyncio.create_task(_read_records(store, head))
    # The journal is collected meanwhile, so that no trim can overtake a long load.
    collected: list[Stored] = []
    try:
        while not (await asyncio.wait([building], timeout=0.5))[0]:
            while found := await store.read(collected[-1].position if collected else head.compacted):
                collected += found
    finally:
        building.cancel()
    local = building.result()
    await asyncio.to_thread(release_freed)
    while collected or number(local.position) < number(head.last):
        found, collected = collected or await store.read(local.position), []
        if not found:
            raise DivergedError
        for stored in found:
            await local.apply(stored, pacer)
            await pacer.pause()
    for model, live in (await live_weights(store)).items():
        local.take_newer_weights(SharedWeights(model, live.version, live.weights))
    return local


def checked_sleepers(store: Store, fields: Mapping[bytes, bytes]) -> dict[str, bytes]:
    """Records of the table of sleepers, by id. Raises `DamageError` for one that is not whole."""
    for field, record in fields.items():
        if not is_whole(record):
            raise DamageError(store.keys.holding(SLEEPERS, field), field, "its checksum is wrong")
    return {field.decode(): record for field, record in fields.items()}


async def _wake_everyone(store: Store, local: LocalState) -> None:
    if local.engine.state.sleepers.census is None:
        return
    unstored, snapshot = local.engine.state.unstored.sleeper_records(), Snapshot(store, local.loaded_from)
    records = [record for record in unstored.values() if record]
    for bucket in range(N_BUCKETS):
        stored = checked_sleepers(store, await snapshot.bucket(SLEEPERS, bucket))
        records += [record for user_id, record in stored.items() if user_id not in unstored]
    # Each wake moves the later entries of its items' lists, so few large ones are quicker than many small ones.
    while records:
        local.engine.apply(Wake(records[-_WOKEN_AT_ONCE:]))
        del records[-_WOKEN_AT_ONCE:]


def load_engine(settings: Settings) -> Engine:
    """All that the namespace holds at this moment, with everyone awake. It needs no Kafka and no worker."""

    async def read() -> LocalState | None:
        async with Store(settings) as store, store.reading():
            if (local := await load(store, Pacer())) is not None:
                await _wake_everyone(store, local)
            return local

    with explained(settings):
        local = asyncio.run(read())
    if local is None:
        raise StoreError(
            f"Redis holds nothing in the namespace {settings.namespace}. "
            f"Check {variable('redis')} and {variable('namespace')}."
        )
    return local.engine
