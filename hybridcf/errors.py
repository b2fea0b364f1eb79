"""Errors meant for users. Each message is one line that says what to change."""

from typing import Literal

# These are the values of a metric's label, so the set stays small and fixed.
RejectCode = Literal[
    "too_large",
    "tombstone",
    "malformed",
    "off_scale",
    "timestamp",
    "missing_field",
    "unknown_event",
    "invalid_field",
    "mapping",
    "schema",
]


class HybridcfError(Exception):
    """The base of every error that is the user's to fix."""


class InvalidEventError(HybridcfError, ValueError):
    """An event, or a value in a message, that cannot be accepted. The message is the reason."""

    def __init__(self, reason: str, code: RejectCode = "invalid_field") -> None:
        super().__init__(reason)
        self.code = code


class RequestError(HybridcfError):
    """A request that is answered with an error code."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message
