"""Columns of dates, in the spellings that exports use, as Unix seconds."""

import re
import time
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hybridcf.files.cells import cast_whole, read_numbers
from hybridcf.files.options import ReadOptions
from hybridcf.files.table import Batch, Mask, Texts, mask, matches
from hybridcf.messages.limits import MAX_SECONDS_AHEAD
from hybridcf.messages.values import MILLISECONDS_FROM

Seconds = NDArray[np.float64]

_DAY_S = 86_400
_UNIX_EPOCH = date(1970, 1, 1)
_UNIX_EPOCH_IN_EXCEL = 25_569
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NO_DATE = r"(?i)|null|none|na[nt]?|n/a|\\N"

_DATE_AND_TIME = (
    r"(?i)^(?P<day>.*?)(?:(?:T|,? +)(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"[ \x{a0}\x{202f}]?(?P<half>[AP]M)? ?(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?[-+]\d\d(?::?\d\d)?)?)?$"
)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d{1,2})[-/.](\d{1,2})", re.ASCII)
_YEAR_LAST = re.compile(r"(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d\d)", re.ASCII)
_NAMED_MONTH = re.compile(
    r"(?:[a-z]+, )?(?:(\d{1,2})\.?[- ]([a-z]{3,9})|([a-z]{3,9})\.? (\d{1,2}))\.?,?[- ](\d{4}|\d\d)", re.ASCII
)


class DateReader:
    """Reads one file's column. Once a date has shown whether the day comes first, that holds for the rest."""

    def __init__(self, name: str | None, options: ReadOptions) -> None:
        self._name, self._options = name, options
        self._order = options.dates if options.dates in ("dmy", "mdy", "ymd") else None
        self._is_first_batch = True
        self.n_undated = 0

    def read(self, batch: Batch) -> Seconds:
        """Rejects the rows whose date is unreadable or in the future. Those without one get `as_of`."""
        name = self._name
        if name is None:
            self.n_undated += int(batch.ok.sum())
            return np.full(len(batch), self._options.as_of)
        column = batch.columns.get(name)
        if isinstance(column, pa.TimestampArray) and column.type.tz and not column.null_count:
            return self._checked(batch, name, _unix_seconds(column))
        texts = batch.text(name)
        if (moments := cast_whole(texts, pa.timestamp("us", "UTC"))) is not None:
            return self._checked(batch, name, _unix_seconds(moments))
        seconds = self._from_numbers(batch, name, read_numbers(texts))
        if np.isnan(seconds).any():
            is_undated = matches(texts, _NO_DATE)
            self.n_undated += int((is_undated & batch.ok).sum())
            seconds[is_undated] = self._options.as_of
        if (is_text := np.isnan(seconds)).any():
            seconds = np.where(is_text, self._from_text(batch, name, texts, is_text), seconds)
        return self._checked(batch, name, seconds)

    def _checked(self, batch: Batch, name: str, seconds: Seconds) -> Seconds:
        batch.reject(~(seconds > -MILLISECONDS_FROM), name, "is not a date")
        batch.reject(seconds > time.time() + MAX_SECONDS_AHEAD, name, "is in the future")
        return seconds

    def _from_numbers(self, batch: Batch, name: str, numbers: Seconds) -> Seconds:
        is_number = ~np.isnan(numbers)
        if self._options.dates == "excel":
            local = np.round((np.where(np.abs(numbers) < 1e6, numbers, np.nan) - _UNIX_EPOCH_IN_EXCEL) * _DAY_S)
            return self._from_local(batch, name, local, is_number & (numbers != np.floor(numbers)))
        if self._options.dates == "ymd":
            return np.full(len(numbers), np.nan)
        if self._options.dates != "unix" and self._is_first_batch:
            present = numbers[is_number]
            self._is_first_batch = not len(present)
            if np.all((present > 20_000) & (present < 80_000)):
                problem = "may count days, as spreadsheets do, or seconds. Pass --dates excel or --dates unix."
                batch.stop_at(is_number, name, problem)
            if np.all((present > 19_000_000) & (present < 21_000_000)):
                problem = "may be a year, month and day, or Unix seconds. Pass --dates ymd or --dates unix."
                batch.stop_at(is_number, name, problem)
        # Seconds, milliseconds, microseconds or nanoseconds: only one of them gives a date between 1973 and 5138.
        thousands = np.searchsorted(MILLISECONDS_FROM * np.array([1, 1e3, 1e6]), numbers, side="right")
        seconds: Seconds = numbers / np.array([1, 1e3, 1e6, 1e9])[thousands]
        return seconds

    def _from_text(self, batch: Batch, name: str, texts: Texts, rows: Mask) -> Seconds:
        parts = pc.extract_regex(texts, _DATE_AND_TIME)
        day, hour, minute, second, half, zone = (part.fill_null("") for part in parts.flatten())
        days = day.dictionary_encode()
        day_starts = self._day_starts(batch, name, days.dictionary.to_pylist(), days.indices.to_numpy())

        has_time = mask(pc.not_equal(hour, ""))
        hours, minutes, seconds = (read_numbers(pc.utf8_lpad(part, 1, "0")) for part in (hour, minute, second))
        has_half = mask(pc.not_equal(half, ""))
        is_valid = (hours < np.where(has_half, 13, 24)) & (minutes < 60) & (seconds < 61)
        hours = np.where(has_half, hours % 12 + 12 * mask(pc.starts_with(half, "p", ignore_case=True)), hours)
        local = np.where(is_valid & rows, day_starts + 3600 * hours + 60 * minutes + seconds, np.nan)

        zones = zone.dictionary_encode()
        offsets = np.array([_offset_s(text) for text in zones.dictionary.to_pylist()])[zones.indices.to_numpy()]
        is_local = np.isnan(offsets)
        zoneless = self._from_local(batch, name, np.where(is_local, local, np.nan), has_time)
        return np.where(is_local, zoneless, local - offsets)

    def _day_starts(self, batch: Batch, name: str, distinct: list[str], indices: NDArray[np.int32]) -> Seconds:
        def starts(order: str | None) -> Seconds:
            return np.array([_day_start(text, order) for text in distinct])[indices]

        if self._options.dates in ("dmy", "mdy", "ymd"):
            return starts(self._order)
        day_first, month_first = starts("dmy"), starts("mdy")
        shows = {
            "dmy": np.isnan(month_first) & ~np.isnan(day_first),
            "mdy": np.isnan(day_first) & ~np.isnan(month_first),
        }
        advice = "Pass --dates dmy or --dates mdy."
        # 23-11-14 could start with the year, too.
        is_short = np.array([re.fullmatch(r"\d\d-\d\d-\d\d", text) is not None for text in distinct])[indices]
        batch.stop_at(is_short, name, "may start with the day, the month or the year. Pass --dates dmy, mdy or ymd.")
        if self._order is None and (shown := shows["dmy"] | shows["mdy"]).any():
            self._order = "dmy" if shows["dmy"][shown.argmax()] else "mdy"
        if self._order is None:
            batch.stop_at(np.abs(day_first - month_first) > 0, name, f"may start with the day or the month. {advice}")
            return day_first
        problem = f"has its day and month the other way round from an earlier date. {advice}"
        batch.stop_at(shows["mdy" if self._order == "dmy" else "dmy"], name, problem)
        return day_first if self._order == "dmy" else month_first

    def _from_local(self, batch: Batch, name: str, local: Seconds, has_time: Mask) -> Seconds:
        """A bare date is midnight in UTC unless the zone is given. A time of day needs its zone."""
        if self._options.timezone is None:
            problem = "has no time zone. Pass the one that it is in, such as --timezone UTC or --timezone Europe/Paris."
            batch.stop_at(has_time & ~np.isnan(local), name, problem)
            return local
        whole = np.floor(np.nan_to_num(local)).astype(np.int64)
        zoned = pc.assume_timezone(
            pa.array(whole, pa.timestamp("s")), self._options.timezone, ambiguous="earliest", nonexistent="latest"
        )
        seconds: Seconds = local + (zoned.cast(pa.int64()).to_numpy() - whole)
        return seconds


def _unix_seconds(moments: pa.TimestampArray) -> Seconds:
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[moments.type.unit]
    whole, fraction = np.divmod(moments.cast(pa.int64()).to_numpy(), per_second)
    seconds: Seconds = whole + fraction / per_second
    return seconds


def _day_start(text: str, order: str | None) -> float:
    """The seconds from 1970 to that day's midnight, or NaN."""
    if found := _YEAR_FIRST.fullmatch(text) or (order == "ymd" and re.fullmatch(r"(\d{4})(\d\d)(\d\d)", text)):
        year, month, day = found.groups()
    elif found := _YEAR_LAST.fullmatch(text):
        fields = dict(zip(order or "dmy", found.groups(), strict=True))
        year, month, day = fields["y"], fields["m"], fields["d"]
    elif (found := _NAMED_MONTH.fullmatch(text.lower())) and (word := (found[2] or found[3])[:3]) in _MONTHS:
        year, month, day = found[5], str(_MONTHS.index(word) + 1), found[1] or found[4]
    else:
        return np.nan
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
    try:
        return (date(century + int(year), int(month), int(day)) - _UNIX_EPOCH).days * float(_DAY_S)
    except ValueError:
        return np.nan


def _offset_s(zone: str) -> float:
    if not zone:
        return np.nan
    digits = re.sub(r"\D", "", zone).ljust(4, "0")
    return (-1.0 if "-" in zone else 1.0) * (3600 * int(digits[:2]) + 60 * int(digits[2:]))
