"""The `tracking` of an answer. It is a random number for one variant of one experiment, so it names no user or item."""

import re

TOKEN_BYTES = 6  # A float64 holds such a number exactly, and nobody can guess one.
NO_TOKEN = 0

_TRACKING = re.compile(f"t[0-9a-f]{{{2 * TOKEN_BYTES}}}")


def tracking_of(token: int) -> str:
    return f"t{token:0{2 * TOKEN_BYTES}x}"


def token_of(tracking: str | None) -> int:
    """Text that no answer can have carried gives `NO_TOKEN`, so its event is kept and credited to nothing.

    >>> token_of(tracking_of(77)), token_of("home/control")
    (77, 0)
    """
    return int(tracking[1:], 16) if tracking and _TRACKING.fullmatch(tracking) else NO_TOKEN
