"""Log lines, as text or JSON. No call passes an attribute or a secret.

An id appears only where it names a damaged record, or in the message of an unexpected error.
"""

import json
import logging
import sys
from dataclasses import dataclass, field
from datetime import UTC, datetime

from worker.settings import Settings

REPEAT_AFTER_S = 10.0
MAX_LINES_OF_A_KIND = 10
_MAX_KINDS = 1000


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


@dataclass
class _Window:
    """What has become of one kind of warning since it was first let through."""

    began: float
    shown: set[str] = field(default_factory=set)
    n_left_out: int = 0


class RepeatFilter(logging.Filter):
    """Keeps an outage or a bad producer from flooding the log, without hiding that something else has gone wrong.

    Of one kind of warning, each different line is let through once in a while, up to a number of them. How many
    more different ones there were is added to the next line of that kind.
    """

    def __init__(self) -> None:
        super().__init__()
        self._windows: dict[tuple[str, str], _Window] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        kind = record.name, str(record.msg)
        line = record.getMessage()
        window = self._windows.get(kind)
        if window is None or record.created - window.began >= REPEAT_AFTER_S:
            if window is not None and window.n_left_out:
                record.msg = f"{line} ({window.n_left_out} more lines of this kind were left out.)"
                record.args = None
            if len(self._windows) >= _MAX_KINDS:
                self._windows.clear()
            window = self._windows[kind] = _Window(record.created)
        if line in window.shown:
            return False
        if len(window.shown) >= MAX_LINES_OF_A_KIND:
            window.n_left_out += 1
            return False
        window.shown.add(line)
        return True


def configure(settings: Settings) -> None:
    handler = logging.StreamHandler(sys.stderr)
    text = logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s")
    handler.setFormatter(JsonFormatter() if settings.log_format == "json" else text)
    handler.addFilter(RepeatFilter())
    # Libraries stay at warnings whatever the level: below that they log payloads.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("worker").setLevel(settings.log_level.upper())
    # Timers complain whenever one of their runs waits out an outage.
    logging.getLogger("mode.timers").setLevel(logging.ERROR)
    # Its errors quote the request's lines, which can hold the token.
    logging.getLogger("aiohttp.server").setLevel(logging.CRITICAL)
