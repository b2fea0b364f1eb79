"""Whole columns of text as ids and as numbers."""

import re
import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hybridcf.files.options import ReadOptions
from hybridcf.files.table import Batch, Texts, mask, matches, rewrite
from hybridcf.messages.limits import MAX_ID_BYTES

_NUMBER = r"-?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?"
# What databases and spreadsheets write where there is no value.
NO_VALUE = ("NULL", "\\N", "#N/A", "#REF!")
# What they and data frames make of a column of ids.
_NO_ID = "|".join(map(re.escape, (*NO_VALUE, "null", "None", "nan", "NaN", "N/A")))
_TOTALS = "(?i:(?:grand |sub)?totals?:?)"
_WITH_FRACTION = r"(\d+)[.,]0+"
_ROUNDED = r"\d(?:[.,]\d+)?[eE]\+\d+"
_AS_FORMULA = '="([^"]*)"'


def plain_spaces(text: str) -> str:
    """Text copied from a web page has no-break spaces, which no filter would match."""
    return text.replace("\xa0", " ").replace("\u202f", " ")


def plain_digits(text: str) -> str:
    """A number typed in another script, or set in type, as ASCII."""
    if text.isascii():
        return text
    digits = "".join(str(unicodedata.decimal(character, character)) for character in plain_spaces(text))
    return digits.translate({0x2212: "-", 0x2019: "'", 0xFF0E: "."})


def cast_whole(texts: Texts, arrow_type: pa.DataType) -> Any | None:
    """None unless every cell is of that type. A few are tried first, because Arrow is slow to fail on many."""
    try:
        texts[:32].cast(arrow_type)
        return texts.cast(arrow_type)
    except pa.ArrowInvalid:
        return None


def read_numbers(texts: Texts) -> NDArray[np.float64]:
    """NaN where a cell is no finite number. A comma is a decimal mark: ratings and times have no thousands."""
    if (numbers := cast_whole(texts, pa.float64())) is None:
        texts = rewrite(texts, ~mask(pc.string_is_ascii(texts)), plain_digits)
        texts = pc.replace_substring(pc.utf8_ltrim(texts, "+"), ",", ".")
        numbers = pc.if_else(matches(texts, _NUMBER), texts, "nan").cast(pa.float64())
    values = numbers.to_numpy()
    return np.where(np.isfinite(values), values, np.nan)


def read_ids(batch: Batch, name: str, options: ReadOptions) -> Texts:
    ids = batch.text(name)
    column = batch.columns.get(name)
    if isinstance(column, list) and not set(map(type, column)) <= {str, int}:
        is_whole = matches(ids, r"-?\d+")
        is_id = np.array([type(value) is str for value in column]) | is_whole
        batch.reject(~is_id, name, "is neither text nor a whole number")
    elif not isinstance(column, list | None) and not _holds_ids(column.type):
        batch.reject(~matches(ids, r"-?\d+"), name, "is neither text nor a whole number")
    elif batch.table.cells == "text" and options.ids != "text":
        ids = _undo_spreadsheet_habits(batch, name, ids, options)
    sizes = pc.binary_length(ids).to_numpy()
    batch.reject((sizes == 0) | (sizes > MAX_ID_BYTES), name, f"is longer than {MAX_ID_BYTES} bytes")
    return ids


def _holds_ids(arrow_type: pa.DataType) -> bool:
    return not (pa.types.is_floating(arrow_type) or pa.types.is_boolean(arrow_type) or pa.types.is_nested(arrow_type))


def _undo_spreadsheet_habits(batch: Batch, name: str, ids: Texts, options: ReadOptions) -> Texts:
    if not matches(pc.unique(ids), "|".join((_NO_ID, _TOTALS, _WITH_FRACTION, _ROUNDED, _AS_FORMULA))).any():
        return ids
    batch.reject(matches(ids, _NO_ID), name, "stands for a missing id (--ids text keeps it)")
    batch.reject(matches(ids, _TOTALS), name, "marks a row of totals (--ids text keeps it)")
    batch.stop_at(
        matches(ids, _ROUNDED),
        name,
        "looks like a long id that a spreadsheet has rounded. Export it again with the column as text, "
        "or pass --ids text if it is really spelt so.",
    )
    if options.ids is None:
        batch.stop_at(
            matches(ids, _WITH_FRACTION),
            name,
            "looks like a whole number that was saved with a fraction. Pass --ids numbers to drop the fraction, "
            "or --ids text to keep it.",
        )
    return pc.replace_substring_regex(ids, f"^(?:{_WITH_FRACTION}|{_AS_FORMULA})$", r"\1\2")
