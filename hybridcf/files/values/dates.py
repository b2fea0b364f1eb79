"""Columns of dates, in the spellings that exports use, as Unix seconds."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hybridcf.files.options import ReadOptions
from hybridcf.files.report import Remedy
from hybridcf.files.rows import Mask, Rows, Texts, mask, matches
from hybridcf.files.values.cells import cast_whole, read_numbers
from hybridcf.messages.dates import REST_OF_DAY_S
from hybridcf.messages.limits import MAX_SECONDS_AHEAD
from hybridcf.messages.values import MILLISECONDS_FROM

Seconds = NDArray[np.float64]

_DAY_S = 86_400
_UNIX_EPOCH_IN_EXCEL = 25_569
_NO_DATE = r"(?i)|null|none|na[nt]?|n/a|\\N"
_DATE_AND_TIME = (
    r"(?i)^(?:[a-z]+, )?(?P<day>.*?)(?:(?:T|,? +)(?P<hour>\d{1,2}):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:[.,]\d+)?))?[ \x{a0}\x{202f}]?(?P<half>[AP]M)? ?"
    r"(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?[-+]\d\d(?::?\d\d)?)?)?$"
)
_PLAIN_FORMATS = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%d %b %y", "%b %d %y")
_FORMATS_BY_ORDER = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d", "%Y%m%d")}


class DateReader:
    """Reads one file's column. Once a date has shown whether the day comes first, that holds for the rest."""

    def __init__(self, name: str | None, options: ReadOptions) -> None:
        self._name = name or ""
        self._options = options
        self._shown_order: str | None = None
        self.n_undated = 0

    def read(self, rows: Rows) -> Seconds:
        """Rejects the rows whose date is unreadable or in the future. Those without one get `as_of`."""
        column = rows.columns.get(self._name)
        if column is None:
            self.n_undated += int(rows.ok.sum())
            return np.full(len(rows), self._options.as_of)
        is_zoned = isinstance(column, pa.TimestampArray) and column.type.tz and not column.null_count
        moments = cast_whole(column if is_zoned else rows.text(self._name), pa.timestamp("us", "UTC"))
        seconds: Seconds = self._from_cells(rows) if moments is None else moments.cast(pa.int64()).to_numpy() / 1e6
        rows.reject(~(seconds > -MILLISECONDS_FROM), self._name, "is not a date")
        rows.reject(seconds > time.time() + MAX_SECONDS_AHEAD, self._name, "is in the future")
        return seconds

    def read_ends(self, rows: Rows) -> list[float | None]:
        """Times that may lie ahead, in which a day means its end. Rejects the rows whose date is unreadable."""
        if self._name not in rows.columns:
            return [None] * len(rows)
        texts, seconds = rows.text(self._name), self._from_cells(rows)
        is_undated = matches(texts, _NO_DATE)
        rows.reject(~(seconds > -MILLISECONDS_FROM), self._name, "is not a date")
        numbers = read_numbers(texts)
        counts_days = self._options.dates in ("excel", "ymd")
        is_day = (np.isnan(numbers) & ~matches(texts, ".*:.*")) | (counts_days & matches(texts, r"\d{1,8}(\.0*)?"))
        ends = np.where(seconds < MILLISECONDS_FROM, seconds + REST_OF_DAY_S * is_day, np.inf)
        return [None if is_gap else end for is_gap, end in zip(is_undated, ends.tolist(), strict=True)]

    def _from_cells(self, rows: Rows) -> Seconds:
        texts = rows.text(self._name)
        seconds = self._from_numbers(rows, read_numbers(texts))
        if np.isnan(seconds).any():
            is_undated = matches(texts, _NO_DATE)
            self.n_undated += int((is_undated & rows.ok).sum())
            seconds[is_undated] = self._options.as_of
        if (is_text := np.isnan(seconds)).any():
            seconds = np.where(is_text, self._from_text(rows, pc.if_else(is_text, texts, "")), seconds)
        return seconds

    def _from_numbers(self, rows: Rows, numbers: Seconds) -> Seconds:
        is_number = ~np.isnan(numbers)
        if self._options.dates == "excel":
            local = np.round((np.where(np.abs(numbers) < 1e6, numbers, np.nan) - _UNIX_EPOCH_IN_EXCEL) * _DAY_S)
            return self._from_local(rows, local, is_number & (numbers != np.floor(numbers)))
        if self._options.dates == "ymd":
            return np.full(len(numbers), np.nan)
        if self._options.dates != "unix" and is_number.any():
            if np.nanmin(numbers) > 20_000 and np.nanmax(numbers) < 80_000:
                self._stop_at(rows, is_number, "may count days, as spreadsheets do, or seconds.", "excel", "unix")
            # The digits of a day may go on with those of the hour and minute, and of the second.
            if any(np.nanmin(numbers) > 19e6 * more and np.nanmax(numbers) < 21e6 * more for more in (1, 1e4, 1e6)):
                self._stop_at(rows, is_number, "may begin with a year, month and day, or be Unix time.", "ymd", "unix")
        # Seconds, milliseconds, microseconds or nanoseconds: only one of them gives a date between 1973 and 5138.
        thousands = np.searchsorted(MILLISECONDS_FROM * np.array([1, 1e3, 1e6]), numbers, side="right")
        seconds: Seconds = numbers / np.array([1, 1e3, 1e6, 1e9])[thousands]
        return seconds

    def _from_text(self, rows: Rows, texts: Texts) -> Seconds:
        if self._options.dates == "ymd":
            texts = pc.replace_substring_regex(texts, r"^(\d{8})(\d\d)(\d\d)$", r"\1 \2:\3")
            texts = pc.replace_substring_regex(texts, r"^(\d{8})(\d\d)(\d\d)(\d\d)$", r"\1 \2:\3:\4")
        parts = pc.extract_regex(texts, _DATE_AND_TIME)
        day, hour, minute, second, half, zone = (part.fill_null("") for part in parts.flatten())
        hours, minutes, seconds = (read_numbers(pc.utf8_lpad(part, 1, "0")) for part in (hour, minute, second))
        has_half = mask(pc.not_equal(half, ""))
        is_valid = (hours < np.where(has_half, 13, 24)) & (minutes < 60) & (seconds < 61)
        hours = np.where(has_half, hours % 12 + 12 * mask(pc.starts_with(half, "p", ignore_case=True)), hours)
        local = np.where(is_valid, self._midnights(rows, day) + 3600 * hours + 60 * minutes + seconds, np.nan)
        offsets = _for_each(zone, _offset_s)
        zoneless = self._from_local(rows, np.where(np.isnan(offsets), local, np.nan), mask(pc.not_equal(hour, "")))
        return np.where(np.isnan(offsets), zoneless, local - offsets)

    def _midnights(self, rows: Rows, days: Texts) -> Seconds:
        if self._options.dates in _FORMATS_BY_ORDER:
            return _for_each(days, partial(_midnight, self._options.dates))
        problem = "may start with the day, the month or the year."
        self._stop_at(rows, matches(days, r"\d\d-\d\d-\d\d"), problem, *_FORMATS_BY_ORDER)
        readings = {order: _for_each(days, partial(_midnight, order)) for order in ("dmy", "mdy")}
        shows_order = np.isnan(readings["dmy"]) != np.isnan(readings["mdy"])
        if self._shown_order is None and shows_order.any():
            self._shown_order = "mdy" if np.isnan(readings["dmy"][shows_order.argmax()]) else "dmy"
        if self._shown_order is None:
            differs = np.abs(readings["dmy"] - readings["mdy"]) > 0
            self._stop_at(rows, differs, "may start with the day or the month.", *readings)
        midnights = readings[self._shown_order or "dmy"]
        problem = "has its day and month the other way round from an earlier date."
        self._stop_at(rows, shows_order & np.isnan(midnights), problem, *readings)
        return midnights

    def _from_local(self, rows: Rows, local: Seconds, has_time: Mask) -> Seconds:
        """A bare date is midnight in UTC unless the zone is given. A time of day needs its zone."""
        if self._options.timezone is None:
            zones = Remedy("timezone", "UTC"), Remedy("timezone", "Europe/Paris", "or whichever it is in")
            rows.stop_at(has_time & ~np.isnan(local), self._name, "has no time zone.", *zones)
            return local
        whole = np.floor(np.nan_to_num(local)).astype(np.int64)
        moments = pa.array(whole, pa.timestamp("s"))
        zoned = pc.assume_timezone(moments, self._options.timezone, ambiguous="earliest", nonexistent="latest")
        return local + (np.asarray(zoned.cast(pa.int64()), np.float64) - whole)

    def _stop_at(self, rows: Rows, ambiguous: Mask, problem: str, *choices: str) -> None:
        rows.stop_at(ambiguous, self._name, problem, *(Remedy("dates", choice) for choice in choices))


def _for_each(texts: Texts, read: Callable[[str], float]) -> Seconds:
    """Reads each distinct text once."""
    distinct = texts.dictionary_encode()
    return np.array(list(map(read, distinct.dictionary.to_pylist())))[np.asarray(distinct.indices, np.intp)]


def _midnight(order: str, day: str) -> float:
    """The seconds from 1970 to the start of that day, or NaN."""
    words = [word[:3] if word.isalpha() else word for word in re.split(r"[-/., ]+", day)]
    if len(words) == 3 or re.fullmatch(r"\d{8}", day):
        for spelling in (*_FORMATS_BY_ORDER[order], *_PLAIN_FORMATS):
            with suppress(ValueError):
                return datetime.strptime(" ".join(words), spelling).replace(tzinfo=UTC).timestamp()
    return np.nan


def _offset_s(zone: str) -> float:
    digits = re.sub(r"\D", "", zone).ljust(4, "0")
    return (-1.0 if "-" in zone else 1.0) * (3600 * int(digits[:2]) + 60 * int(digits[2:])) if zone else np.nan
