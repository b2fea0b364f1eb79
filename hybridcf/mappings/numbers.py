"""Keeps long integers exact. JSONata has only doubles, which would round a 64-bit id into someone else's."""

import re

LARGEST_EXACT = 2**53 - 1

# In a text's outline every digit is 0, and all that can stand before an integer's digits is a colon.
_OUTLINE = bytes.maketrans(b"123456789[,- \t\r\n", b"000000000:::::::")
_LARGEST_DIGITS = str(LARGEST_EXACT).encode()
_MINUS = ord("-")
_LONG_NUMBER = b":" + b"0" * len(_LARGEST_DIGITS)
_LONG_INTEGER = re.compile(_LONG_NUMBER + rb"0*(?![0.eE])")


def exact_json(text: bytes) -> bytes:
    """JSON in which the integers that a double cannot hold are strings.

    >>> exact_json(b'{"id": 9007199254740993, "n": 2}')
    b'{"id": "9007199254740993", "n": 2}'
    """
    text = b" " + text  # The whole text may be one number.
    if _LONG_NUMBER not in (outline := text.translate(_OUTLINE)):
        return text[1:]
    # Without the escaped ones, an odd number of quotes before a place means that it is inside a string.
    if b"\\" in outline:
        outline = outline.replace(b"\\\\", b"..").replace(b'\\"', b"..")
    parts = []
    copied_to = counted_to = n_quotes = 0
    for found in _LONG_INTEGER.finditer(outline):
        before, end = found.span()
        if end - before == len(_LONG_NUMBER) and text[before + 1 : end] <= _LARGEST_DIGITS:
            continue  # Times in microseconds are such numbers.
        n_quotes += outline.count(b'"', counted_to, before)
        counted_to = before
        start = before if text[before] == _MINUS else before + 1
        if n_quotes % 2 == 0 and text[start - 1] not in b"eE":
            parts += [text[copied_to:start], text[start:end]]
            copied_to = end
    return b'"'.join([*parts, text[copied_to:]])[1:]
