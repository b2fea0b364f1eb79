"""Gives a column of text its type: numbers, yes and no, lists or text. A column has one type throughout."""

import math
import re
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import msgspec

from hybridcf.files.cells import NO_VALUE, plain_digits, plain_spaces
from hybridcf.files.columns import is_among, key
from hybridcf.files.options import ReadOptions
from hybridcf.files.table import Table

Stop = Callable[[str, str], NoReturn]  # takes a cell, and what is ambiguous about it

BOOLEANS = {"true": True, "false": False, "yes": True, "no": False}

_LIST_NAMES = ("genre", "genres", "tag", "tags", "categories", "keywords", "labels", "cast", "actors", "authors")
_CODE_NAME = re.compile(r"(.*_)?id|.*(code|zip|sku|ean|upc|gtin|isbn\d*|phone|tel|imdbid|tmdbid)")
_NO_NUMBER = re.compile(r"n/?a|nan|null|none|-+|[-+]?inf(inity)?|\\n|#(n/a|div/0!|value!|ref!|name\?|num!|null!)")
_NOTHING = {"", "(no genres listed)", *NO_VALUE}
_CURRENCY = re.compile(r"^[$€£¥₹] ?| ?[$€£¥₹]$")


def _number_pattern(mark: str, thousands: str) -> re.Pattern[str]:
    whole = rf"0|[1-9]\d*|[1-9]\d{{0,2}}(?:[{thousands} ']\d{{3}})+"
    return re.compile(rf"[-+]?(?:(?:{whole})(?:[{mark}]\d+)?|[{mark}]\d+)(?:[eE][-+]?\d{{1,3}})?", re.ASCII)


_PATTERNS = {"point": _number_pattern(".", ","), "comma": _number_pattern(",", ".")}


def typed_cells(name: str, cells: Iterable[str], options: ReadOptions, table: Table, stop: Stop) -> dict[str, Any]:
    """The value of each distinct cell. A cell that means "nothing" has no entry."""
    distinct = [cell for cell in dict.fromkeys(cells) if cell not in _NOTHING]
    as_text: dict[str, Any] = {cell: plain_spaces(cell) for cell in distinct}
    if is_among(name, options.text):
        return as_text
    if is_among(name, options.lists):
        return {cell: _split(cell, options.list_separator) for cell in distinct}
    if all(cell[0] == "[" for cell in distinct) and (lists := _json_lists(distinct)):
        return lists
    if key(name) in _LIST_NAMES:
        return {cell: _split(cell, options.list_separator) for cell in distinct}
    if _CODE_NAME.fullmatch(name):
        return as_text
    if all(cell.lower() in BOOLEANS for cell in distinct) and distinct != ["NO"]:  # alone, that is Norway
        return {cell: BOOLEANS[cell.lower()] for cell in distinct}
    return _numbers(name, distinct, options, table, stop) or as_text


def _split(cell: str, separator: str) -> list[str]:
    return [part.strip() for part in plain_spaces(cell).split(separator) if part.strip()]


def _json_lists(cells: list[str]) -> dict[str, Any] | None:
    try:
        return {cell: msgspec.json.decode(cell, type=list[str | int | float | bool]) for cell in cells}
    except msgspec.DecodeError:
        return None


def _numbers(name: str, cells: list[str], options: ReadOptions, table: Table, stop: Stop) -> dict[str, Any] | None:
    """None if the column is text."""
    bare = {cell: _CURRENCY.sub("", plain_digits(cell)) for cell in cells if not _NO_NUMBER.fullmatch(cell.lower())}
    if any(re.fullmatch(r"0\d+|\d{16,}", text) for text in bare.values()):  # codes, whose every digit counts
        return None
    readings = {
        mark: {cell: number for cell, text in bare.items() if (number := _number(text, mark)) is not None}
        for mark in ([options.decimal] if options.decimal else _PATTERNS)
    }
    best = max(readings.values(), key=len)
    if 2 * len(best) < len(bare) or not best:
        return None
    if odd := next((cell for cell in bare if cell not in best), None):
        stop(odd, f"is not a number like the rest of its column. Mend it, or pass --text {name} or --ignore {name}.")
    complete = [reading for reading in readings.values() if len(reading) == len(bare)]
    differing = next((cell for cell in bare if complete[0][cell] != complete[-1][cell]), None)
    if differing and (table.may_have_decimal_commas or any("," in cell for cell in bare)):
        stop(differing, "may have a decimal mark or a thousands mark. Pass --decimal point or --decimal comma.")
    return complete[0]


def _number(text: str, mark: str) -> int | float | None:
    if not _PATTERNS[mark].fullmatch(text):
        return None
    number = float(re.sub("[, ']" if mark == "point" else "[. ']", "", text).replace(",", "."))
    if not math.isfinite(number):
        return None
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
