"""A sleeper's record. Users whom merges link share one, and all but the first of them have a pointer to it."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from hybridcf.kernels.compile import Bools, Indices
from hybridcf.messages.events import ExtendedRegistration, Registration
from hybridcf.state.interactions import Interactions
from hybridcf.state.kept.logs import PackedInteractions, unpacked
from hybridcf.state.memory.sleepers import MASKED_UNTIL
from hybridcf.state.merges import Link
from hybridcf.state.registry import Registry
from hybridcf.state.state import State

_CHECKSUM_BYTES = 4


class Member(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    id: str
    is_present: bool
    parts: dict[str, PackedInteractions]
    registrations: list[Registration | ExtendedRegistration] = []
    first_described: float | None = None
    links: list[Link] = []  # Each user is a place in the record, or `NOBODY`.


Contents = list[Member] | str  # The text is the id of the first member.


class Part(NamedTuple):
    """What several members have of one part of the users' events."""

    members: Indices  # by entry: a place among the members
    entries: Interactions  # of items that still exist
    with_gone_items: Indices  # the places of the members whose records have others too


_decode = msgspec.msgpack.Decoder(Contents).decode
_encode = msgspec.msgpack.Encoder().encode


def pack(contents: Contents) -> bytes:
    body = _encode(contents)
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES, "little") + body


def is_whole(record: bytes) -> bool:
    checksum, body = record[:_CHECKSUM_BYTES], record[_CHECKSUM_BYTES:]
    return bool(body) and zlib.crc32(body) == int.from_bytes(checksum, "little")


def unpack(record: bytes) -> Contents:
    """Requires: the record `is_whole`."""
    contents: Contents = _decode(record[_CHECKSUM_BYTES:])
    return contents


def members_of(record: bytes) -> list[Member]:
    """A pointer has none."""
    contents = unpack(record)
    return [] if isinstance(contents, str) else contents


def parts_of(state: State, members: Sequence[Member]) -> dict[str, Part]:
    by_name: dict[str, dict[int, PackedInteractions]] = {}
    for place, member in enumerate(members):
        for name, packed in member.parts.items():
            by_name.setdefault(name, {})[place] = packed
    return {name: _part(state.items, *unpacked(by_member)) for name, by_member in by_name.items()}


def _part(items: Registry, members: Indices, entries: Interactions) -> Part:
    slots = entries["item"] = items.slots_of(entries["item"])
    exists = slots >= 0
    return Part(members[exists], entries.compress(exists), members[~exists])


def is_erased(state: State, entries: Interactions, column: str = MASKED_UNTIL) -> Bools:
    """Which entries are no later than their item's time in this column."""
    erased: Bools = entries["time"] <= state.sleepers.column(column)[entries["item"]]
    return erased


def is_outdated(state: State, entries: Interactions) -> Bools:
    """Which entries have been erased or forgotten since their record was made."""
    return is_erased(state, entries) | state.is_forgotten(entries)
