"""Dates in attributes and filters, and the time at which an item stops being available."""

import math
import re
from datetime import UTC, datetime
from typing import Any

from hybridcf.errors import InvalidEventError
from hybridcf.messages.values import MILLISECONDS_FROM, unix_seconds

REST_OF_DAY_S = 86_399.999999
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?P<time>[Tt ]\d\d:\d\d.{0,24})?")
_NO_END = "9999-12-31T00:00:00Z"


def date_seconds(text: str, to_end_of_day: bool = False) -> float:
    """An RFC 3339 date, with or without a time, as Unix seconds. Any other text gives NaN. No zone means UTC.

    >>> date_seconds("1970-01-02"), date_seconds("1970-01-01T02:00:00+01:00"), date_seconds("1970-02-30")
    (86400.0, 3600.0, nan)
    """
    if not (spelt := _DATE.fullmatch(text)):
        return math.nan
    try:
        moment = datetime.fromisoformat(text.upper())
    except ValueError:
        return math.nan
    seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return seconds + REST_OF_DAY_S if to_end_of_day and not spelt["time"] else seconds


def end_seconds(available_until: Any) -> float:
    """A time in any spelling, or the end of a day, as Unix seconds. A date too far off for those is infinite.

    >>> end_seconds(1700000000000), end_seconds("1970-01-01"), end_seconds("9999-12-31")
    (1700000000.0, 86399.999999, inf)
    """
    is_day = isinstance(available_until, str) and ":" not in available_until
    try:
        seconds = date_seconds(available_until, to_end_of_day=True) if is_day else unix_seconds(available_until)
    except InvalidEventError:
        seconds = math.nan
    if math.isnan(seconds):
        raise InvalidEventError("available_until must be Unix time, a date, or RFC 3339 with its zone", "timestamp")
    return seconds if seconds < MILLISECONDS_FROM else math.inf


def end_as_sent(seconds: float) -> float | str:
    """A value of `available_until` for which `end_seconds` gives these seconds."""
    return seconds if seconds < MILLISECONDS_FROM else _NO_END
