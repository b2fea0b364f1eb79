"""Public indices. A slot in memory is used again, and differs between workers. An index is one id's for good."""

from collections.abc import Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from hybridcf.errors import HybridcfError
from hybridcf.kernels.compile import Indices, kernel
from hybridcf.state.growth import grown

MOST_INDICES = 2**31 - 1


class Lookup(NamedTuple):
    indices: Indices  # ascending
    slots: Indices  # -1 where the index has been given up


class PublicIndices:
    """Records, rows and the journal name users and items by these, and only memory by slots."""

    def __init__(self) -> None:
        self.of_slot: Indices = np.zeros(0, np.int32)  # A slot that is given up keeps its index until it is taken.
        self.n_given = 0
        self.n_given_up = 0
        self._listed = self.lookup = Lookup(self.of_slot, self.of_slot)
        self._n_struck = 0
        self._in_order: Indices | None = None

    @property
    def slots_in_order(self) -> Indices:
        """The slots that have an index, in the order in which their ids came, on which all workers agree."""
        if self._in_order is None:
            slots = self.lookup.slots
            self._in_order = slots[slots >= 0] if self._n_struck else slots
        return self._in_order

    def give(self, slots: Indices, indices: Indices | None = None) -> None:
        """Give these slots the next indices, or stored ones that ascend from the latest."""
        if indices is None:
            if self.n_given + len(slots) > MOST_INDICES:
                raise HybridcfError(
                    f"All {MOST_INDICES:,} indices have been given out. Export the data, and import it into a new "
                    "namespace."
                )
            indices = np.arange(self.n_given, self.n_given + len(slots), dtype=np.int32)
        self.n_given = int(indices.max(initial=self.n_given - 1)) + 1
        self.of_slot = grown(self.of_slot, int(slots.max(initial=-1)) + 1)
        self.of_slot[slots] = indices
        start, stop = len(self.lookup.indices), len(self.lookup.indices) + len(slots)
        listed = self._listed = Lookup(grown(self._listed.indices, stop), grown(self._listed.slots, stop))
        listed.indices[start:stop], listed.slots[start:stop] = indices, slots
        self.lookup = Lookup(listed.indices[:stop], listed.slots[:stop])
        self._in_order = None

    def give_up(self, slots: Indices) -> None:
        indices, listed_slots = self.lookup
        listed_slots[indices.searchsorted(self.of_slot[slots])] = -1
        self.n_given_up += len(slots)
        self._n_struck += len(slots)
        self._in_order = None
        if 2 * self._n_struck > len(indices):
            self._listed = self.lookup = Lookup(indices[listed_slots >= 0], listed_slots[listed_slots >= 0])
            self._n_struck = 0

    def slot_of(self, index: int) -> int:
        """The slot that has this index, or -1. A call of the kernel would take longer than the search."""
        indices, slots = self.lookup
        if not (len(indices) and 0 <= index <= indices.item(-1)):
            return -1
        if index < len(indices) and indices.item(index) == index:
            return slots.item(index)
        place = indices.searchsorted(np.int32(index))
        return slots.item(place) if indices.item(place) == index else -1

    def slots_of(self, indices: Indices) -> Indices:
        """The slot that has each index, or -1."""
        return _slots_of(self.lookup, np.array(indices, np.int32))  # The copy spares the kernel a second compilation.


class IdsByIndex(Sequence[str | None]):
    """The id of every index that was ever given out, or None for one that has gone."""

    def __init__(self, indices: PublicIndices, ids: Sequence[str | None]) -> None:
        self._indices = indices
        self._ids = ids

    def __len__(self) -> int:
        return self._indices.n_given

    @overload
    def __getitem__(self, index: int) -> str | None: ...

    @overload
    def __getitem__(self, index: slice) -> list[str | None]: ...

    def __getitem__(self, index: int | slice) -> Any:
        chosen = range(len(self))[index]
        return self._id_at(chosen) if isinstance(chosen, int) else list(map(self._id_at, chosen))

    def _id_at(self, index: int) -> str | None:
        slot = self._indices.slot_of(index)
        return None if slot < 0 else self._ids[slot]


@kernel
def slot_of(lookup: Lookup, index: int) -> int:
    """The slot that has this index, or -1."""
    indices, slots = lookup
    if index < len(indices) and indices[index] == index:  # This holds until an index is given up.
        return int(slots[index])
    low, size = 0, len(indices)
    while size > 1:
        half = size >> 1
        low += half * (indices[low + half] <= index)
        size -= half
    return int(slots[low]) if size and indices[low] == index else -1


@kernel
def _slots_of(lookup: Lookup, indices: Indices) -> Indices:
    """Turn each index into its slot, or -1, in place."""
    for k, index in enumerate(indices):
        indices[k] = slot_of(lookup, index) if index >= 0 else -1
    return indices
