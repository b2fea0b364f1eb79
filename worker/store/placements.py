"""The versions of the placements file, and the latest report. The live placements themselves go through the journal."""

import contextlib
import secrets
import time

import msgspec

from hybridcf.changes import Placements
from hybridcf.placements.definitions import PlacementsFile
from hybridcf.placements.figures import ExperimentFigures
from worker.store.entries import Entry
from worker.store.errors import StoreError, as_text
from worker.store.journal import Store, Swap

N_VERSIONS_KEPT = 100
PLACEMENTS_FORMAT = 2


class Version(msgspec.Struct):
    version: int
    time: float
    text: str
    restores: int | None = None  # the version that a roll-back brought back


class StoredReport(msgspec.Struct):
    time: float = 0.0
    experiments: list[ExperimentFigures] = []


async def versions(store: Store) -> list[Version]:
    """Newest first. No answer depends on them, so a damaged one is passed over."""
    readable = []
    for text in await store.redis.hvals(store.keys.placement_history):
        with contextlib.suppress(msgspec.DecodeError, UnicodeError):
            readable.append(msgspec.json.decode(text, type=Version))
    return sorted(readable, key=lambda each: -each.version)


async def replace_placements(store: Store, file: PlacementsFile, restores: int | None = None) -> Version:
    """Stores the file as the next version, and hands it to the workers in the same step.

    The same text again keeps its version. It still goes to the workers, in case a repair has taken it from them.
    """
    if store.format < PLACEMENTS_FORMAT:
        raise StoreError("Placements need every worker to run this release. Upgrade them all, and try again.")
    key, text = store.keys.placement_history, file.toml.text
    if (kept := await versions(store)) and kept[0].text == text:
        new, swaps = kept[0], []
    else:
        numbers = [int(field) for field in await store.redis.hkeys(key) if field.isdigit()]
        new = Version(max(numbers, default=0) + 1, time.time(), text, restores)
        swaps = [Swap(str(new.version), "", as_text(msgspec.json.encode(new)))]
    change = Placements(text, file.placements, new.version, time.time(), secrets.randbits(63))
    if await store.append(Entry([change]), key=key, swaps=swaps, needs_format=PLACEMENTS_FORMAT) is None:
        raise StoreError("The placements were changed at the same moment. Look at them and try again.")
    await store.redis.hdel(key, str(new.version - N_VERSIONS_KEPT))
    return new


async def order_report(store: Store) -> int:
    return int(await store.redis.hincrby(store.keys.report, "ordered"))


async def report_orders(store: Store) -> tuple[int, int]:
    """The latest order for a report, and the latest that was served."""
    ordered, served = await store.redis.hmget(store.keys.report, "ordered", "served")
    return int(ordered or 0), int(served or 0)


async def write_report(store: Store, report: StoredReport, order: int) -> None:
    await store.redis.hset(store.keys.report, mapping={"figures": msgspec.json.encode(report), "served": order})


async def read_report(store: Store) -> StoredReport:
    """A damaged one counts as empty, because the leader soon writes another."""
    try:
        return msgspec.json.decode(await store.redis.hget(store.keys.report, "figures") or b"{}", type=StoredReport)
    except (msgspec.DecodeError, UnicodeError):
        return StoredReport()
