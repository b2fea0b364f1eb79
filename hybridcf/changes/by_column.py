"""Checks the decoded fields of many events at once, so that a common value costs no call in Python."""

from array import array
from contextlib import suppress
from itertools import repeat
from typing import Any

from hybridcf.messages.values import MILLISECONDS_FROM, SHORT_ID_CHARACTERS, event_time, id_text


def event_times(timestamps: list[Any], received: list[float], now: float) -> "array[float]":
    if timestamps[0] is None and timestamps.count(None) == len(timestamps) and max(received) <= now:
        return array("d", received)
    with suppress(TypeError):  # Some timestamp is not a number.
        own = array("d", timestamps)
        # Past Unix seconds are their own event time.
        if min(timestamps) >= 0 and max(timestamps) <= min(min(received), now, MILLISECONDS_FROM - 1):
            return own
    return array("d", map(event_time, timestamps, received, repeat(now)))


def id_texts(ids: list[Any], field: str) -> list[str]:
    """Decoded ids as text. The decoder has checked their length, which in ASCII is also their size in bytes."""
    with suppress(TypeError):  # Some id is a number.
        if "".join(ids).isascii():
            return ids
    texts = list(map(str, ids))
    return texts if max(map(len, texts)) <= SHORT_ID_CHARACTERS else [id_text(text, field) for text in texts]
