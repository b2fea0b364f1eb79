"""Keeps long integers exact. JSONata has only doubles, which would round a 64-bit id into someone else's."""

import re
from typing import Any

import msgspec

LARGEST_EXACT = 2**53 - 1

# With every byte that can stand before a number's digits made the same, the search starts at few places.
_BEFORE_NUMBERS = bytes.maketrans(b"[,- \t\r\n", b":::::::")
_LONG_INTEGER = re.compile(rb":(?:9\d{15}|\d{17})")


def exact_json(text: bytes) -> bytes:
    """JSON in which the integers that a double cannot hold are strings.

    >>> exact_json(b'{"id": 9007199254740993, "n": 2}')
    b'{"id":"9007199254740993","n":2}'
    """
    if _LONG_INTEGER.search(b":" + text.translate(_BEFORE_NUMBERS)) is None:
        return text
    return msgspec.json.encode(_exact(msgspec.json.decode(text)))


def _exact(value: Any) -> Any:
    if type(value) is dict:
        return {name: _exact(entry) for name, entry in value.items()}
    if type(value) is list:
        return [_exact(entry) for entry in value]
    return str(value) if type(value) is int and abs(value) > LARGEST_EXACT else value
