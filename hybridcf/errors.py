"""Errors meant for users. Each message is one line that says what to change."""


class HybridcfError(Exception):
    """The base of every error that is the user's to fix."""


class InvalidEventError(HybridcfError, ValueError):
    """An event, or a value in a message, that cannot be accepted. The message is the reason."""


class RequestError(HybridcfError):
    """A request that is answered with an error code."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message
