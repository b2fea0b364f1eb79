"""Attributes of any name, as tokens: one for each distinct (name, value)."""

import math
import re
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hybridcf.kernels.compile import Bools, Doubles, Floats, Indices, Longs, kernel
from hybridcf.messages.dates import date_seconds
from hybridcf.messages.values import Attributes, Scalar
from hybridcf.state.growth import grown
from hybridcf.state.lists import Lists, ListTable
from hybridcf.state.lookups import flag_entries

LONG_TEXT = 100  # characters; longer text describes one item, and is no taste to show in a profile
_SPREAD_SAMPLE = 512
_SPARE_NAMES = 32  # names that nothing has are dropped once they outnumber both this and those in use
_LARGEST_NUMBER = 1e30  # larger numbers count as this, so that sums stay finite
_NUMERAL = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")


class Tokens(NamedTuple):
    """What kernels read. Token and name numbers differ between workers, so no result may depend on their order."""

    of_entity: Lists  # other: token, in the order sent; value: 1/sqrt(the entity's number of values under that name)
    holders: Lists  # a row for each token; other: entity, oldest registration first
    carriers: Lists  # the same, with a row for each name
    name: Indices  # by token
    number: Doubles  # by token; NaN for text and booleans
    spread: Doubles  # by name: how far its numbers typically lie from their median
    n_described: int  # entities with any attribute
    scratch: Floats  # by token; a kernel leaves it zero


class Description(NamedTuple):
    """One entity's attribute values."""

    tokens: Indices  # -1 for a value that nothing stored has
    weights: Floats
    names: Indices
    numbers: Doubles


def _columns(rows: Sequence[tuple[float, ...]], kinds: str) -> list[NDArray[Any]]:
    table = np.array(rows, kinds)
    return [table[field].copy() for field in table.dtype.names or ()]


_NO_DESCRIPTION = Description(*_columns([], "i4,f4,i4,f8"))


# The entries of one attribute of one entity, each as ((entity, name, time), token).
_Run = tuple[tuple[tuple[int, int, float], int], ...]


def _missing_from(others: list[_Run], runs: list[_Run]) -> Bools:
    """For each entry of the runs: whether its run is none of the others."""
    known = set(others)
    return np.array([run not in known for run in runs], np.bool_).repeat(list(map(len, runs)))


def _canonical(value: Scalar) -> tuple[bool, Scalar]:
    """1 and 1.0 are one value, and true is another."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        return False, int(value)
    return isinstance(value, bool), value


class AttributeIndex:
    """Entities' tokens and tokens' entities. A token that nobody holds any more is forgotten."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.values: list[Scalar] = []  # by token
        self.is_long_text: Bools = np.zeros(0, np.bool_)  # by token
        self.version = 0
        self._name_numbers: dict[str, int] = {}
        self._token_numbers: dict[tuple[str, bool, Scalar], int] = {}
        self._free_tokens: list[int] = []
        self._of_entity, self._holders = ListTable(), ListTable()
        self._carriers = ListTable()  # a row for each name; an entry for each of its values that an entity holds
        self._name: Indices = np.zeros(0, np.int32)
        self._number: Doubles = np.zeros(0)
        self._magnitude: Doubles = np.zeros(0)  # by token: what a filter's `min` and `max` are compared with
        self._date: Doubles = np.zeros(0)  # the same, where they are dates
        self._spread: Doubles = np.zeros(0)
        self._n_described = 0
        self._scratch: Floats = np.zeros(0, np.float32)
        self.tokens = self._current_tokens()

    @property
    def tables(self) -> tuple[ListTable, ...]:
        return self._of_entity, self._holders, self._carriers

    def hold_entities(self, n_entities: int) -> None:
        self._of_entity.hold_rows(n_entities)
        self.tokens = self._current_tokens()

    def name_number(self, name: str) -> int | None:
        """None if nothing has this attribute."""
        number = self._name_numbers.get(name)
        return number if number is not None and self._carriers.lists.length[number] else None

    def token(self, name: str, value: Scalar) -> int | None:
        return self._token_numbers.get((name, *_canonical(value)))

    def tokens_named(self, name_number: int) -> Indices:
        held = self._holders.lists.length[: len(self.values)] > 0
        return np.flatnonzero(held & (self._name[: len(self.values)] == name_number)).astype(np.int32)

    def tokens_between(self, name_number: int, low: float, high: float, are_dates: bool) -> Indices:
        """The name's tokens from `low` to `high`: either dates, or numbers and text that spells one."""
        tokens = self.tokens_named(name_number)
        values = (self._date if are_dates else self._magnitude)[tokens]
        return tokens[(values >= low) & (values <= high)]

    def tokens_of(self, entities: Indices) -> Indices:
        return self._of_entity.entries(entities).others

    def holders_of(self, token: int) -> Indices:
        return self._holders.row(token).others

    def holding(self, tokens: Indices, n_entities: int) -> Bools:
        """By entity: whether it holds any of the tokens."""
        flags = np.zeros(n_entities, np.bool_)
        flag_entries(self._holders.lists, tokens, flags)
        return flags

    def description_of(self, entity: int) -> Description:
        tokens, weights, _ = self._of_entity.row(entity)
        return Description(tokens, weights, self._name.take(tokens), self._number.take(tokens))

    def describe(self, attributes: Attributes) -> Description:
        """Attributes that are not stored. Those of an unknown name are left out."""
        if not attributes:
            return _NO_DESCRIPTION
        entries = [
            (-1 if (token := self.token(name, value)) is None else token, len(values) ** -0.5, known, _as_number(value))
            for name, values in distinct_values(attributes)
            if (known := self.name_number(name)) is not None
            for value in values
        ]
        return Description(*_columns(entries, "i4,f4,i4,f8"))

    def replace(self, changes: dict[int, tuple[Attributes, float]], rank: Longs) -> None:
        """Give each entity its new attributes, registered at the given time."""
        if not changes:
            return
        changed = np.fromiter(changes, np.int32)
        self._n_described -= int(np.count_nonzero(self._of_entity.lists.length[changed]))
        old_entities, old_tokens, _, old_times, _ = self._of_entity.entries(changed)
        entries = [
            (entity, self._intern(name, value), len(values) ** -0.5, time)
            for entity, (attributes, time) in changes.items()
            for name, values in distinct_values(attributes)
            for value in values
        ]
        entities, tokens, weights, times = _columns(entries, "i4,i4,f4,f8")
        self._of_entity.remove(old_entities, old_tokens, old_times)
        self._of_entity.insert(entities, tokens, weights, times)

        # The other two tables have rows as long as the catalogue, so an attribute that stays as it was is left there.
        if len(old_tokens):
            old_runs, runs = self._runs(old_entities, old_tokens, old_times), self._runs(entities, tokens, times)
            goes, comes = _missing_from(runs, old_runs), _missing_from(old_runs, runs)
            old_entities, old_tokens, old_times = old_entities[goes], old_tokens[goes], old_times[goes]
            entities, tokens, weights, times = entities[comes], tokens[comes], weights[comes], times[comes]
        old_names, names = self._name[old_tokens], self._name[tokens]
        self._holders.hold_rows(len(self.values))
        self._carriers.hold_rows(len(self.names))
        self._spread = grown(self._spread, len(self.names))
        self._holders.remove(old_tokens, old_entities, old_times)
        self._holders.insert(tokens, entities, weights, times, rank)
        self._carriers.remove(old_names, old_entities, old_times)
        self._carriers.insert(names, entities, self._number[tokens].astype(np.float32), times, rank)

        for name in {*old_names.tolist(), *names.tolist()}:
            self._spread[name] = _spread_of(self._carriers.row(name).values[-_SPREAD_SAMPLE:])
        for token in set(old_tokens[self._holders.lists.length[old_tokens] == 0].tolist()):
            del self._token_numbers[(self.names[self._name[token]], *_canonical(self.values[token]))]
            self.values[token] = ""
            self._free_tokens.append(token)
        self._n_described += int(np.count_nonzero(self._of_entity.lists.length[changed]))
        self._drop_unused_names()
        self.version += 1
        self.tokens = self._current_tokens()

    def _runs(self, entities: Indices, tokens: Indices, times: Doubles) -> list[_Run]:
        attributes = zip(entities.tolist(), self._name[tokens].tolist(), times.tolist(), strict=True)
        by_attribute = groupby(zip(attributes, tokens.tolist(), strict=True), key=itemgetter(0))
        return [tuple(run) for _, run in by_attribute]

    def _drop_unused_names(self) -> None:
        """Number the names in use afresh, because every profile and list works through an array of all names."""
        used = np.flatnonzero(self._carriers.lists.length).astype(np.int32)
        if len(self.names) - len(used) > max(len(used), _SPARE_NAMES):
            new_numbers = np.zeros(len(self.names), np.int32)
            new_numbers[used] = np.arange(len(used))
            self.names = [self.names[name] for name in used.tolist()]
            self._name_numbers = {name: number for number, name in enumerate(self.names)}
            self._name = new_numbers[self._name]
            self._spread = self._spread[used]
            self._carriers.keep_rows(used)

    def _current_tokens(self) -> Tokens:
        self._scratch = grown(self._scratch, len(self.values))
        return Tokens(
            self._of_entity.lists,
            self._holders.lists,
            self._carriers.lists,
            self._name,
            self._number,
            self._spread,
            self._n_described,
            self._scratch,
        )

    def _intern(self, name: str, value: Scalar) -> int:
        name_number = self._name_numbers.setdefault(name, len(self.names))
        if name_number == len(self.names):
            self.names.append(name)
        is_flag, value = _canonical(value)
        if (token := self._token_numbers.get((name, is_flag, value))) is None:
            token = self._token_numbers[name, is_flag, value] = self._free_token()
            self.values[token] = value
            self.is_long_text[token] = is_long_text(value)
            self._name[token] = name_number
            self._number[token] = _as_number(value)
            self._magnitude[token] = _as_magnitude(value)
            self._date[token] = date_seconds(value) if isinstance(value, str) else math.nan
        return token

    def _free_token(self) -> int:
        if self._free_tokens:
            return self._free_tokens.pop()
        self.values.append("")
        if (size := len(self.values)) > len(self._name):
            self.is_long_text = grown(self.is_long_text, size)
            self._name = grown(self._name, size)
            self._number = grown(self._number, size)
            self._magnitude = grown(self._magnitude, size)
            self._date = grown(self._date, size)
        return size - 1


@kernel
def description_in(tokens: Tokens, entity: int) -> Description:
    """An entity's attribute values, for use in kernels. Entity -1, an unknown one, has none."""
    start, size = (tokens.of_entity.start[entity], tokens.of_entity.length[entity]) if entity >= 0 else (0, 0)
    held: Indices = tokens.of_entity.other[start : start + size]
    names, numbers = np.empty(size, np.int32), np.empty(size)
    for k in range(size):
        names[k], numbers[k] = tokens.name[held[k]], tokens.number[held[k]]
    return Description(held, tokens.of_entity.value[start : start + size], names, numbers)


def is_long_text(value: Scalar) -> bool:
    return isinstance(value, str) and len(value) > LONG_TEXT


def distinct_values(attributes: Attributes) -> list[tuple[str, list[Scalar]]]:
    return [
        (name, list({_canonical(entry): entry for entry in value}.values()) if isinstance(value, list) else [value])
        for name, value in attributes.items()
    ]


def _as_number(value: Scalar) -> float:
    return math.nan if isinstance(value, str | bool) else max(-_LARGEST_NUMBER, min(float(value), _LARGEST_NUMBER))


def _as_magnitude(value: Scalar) -> float:
    """The number that a value is or spells, or NaN."""
    if isinstance(value, bool) or (isinstance(value, str) and not _NUMERAL.fullmatch(value)):
        return math.nan
    return float(value)


def _spread_of(numbers: Floats) -> float:
    """The median distance from the median, which a stray huge number does not move, or else the mean distance."""
    known = np.sort(numbers[~np.isnan(numbers)])
    if not len(known):
        return 1.0
    distances = np.sort(np.abs(known - known[len(known) // 2]))
    return float(distances[len(known) // 2] or distances.mean() or 1.0)
