"""Answers and progress, as a terminal shows them."""

import json
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from hybridcf.messages.answers import Because, ScoredItem, StoredInteraction, StoredRating

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

_SIGNALS_SHOWN = 3


def printable(text: str) -> str:
    """Users' text with its control characters spelt out, so that a title cannot steer the terminal.

    >>> print(printable("Léon\\x1b[2J"))
    Léon\\x1b[2J
    """
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%SZ", time.gmtime(seconds))


def table(rows: Sequence[Sequence[str]]) -> str:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def item_rows(
    items: Sequence[ScoredItem], first_rank: int = 1, descriptions: Mapping[str, str] | None = None
) -> list[list[str]]:
    rows = [["#", "Item", "Score", "Title"]]
    for rank, item in enumerate(items, first_rank):
        rows.append([str(rank), item.item_id, f"{item.score:.3f}", item.title or ""])
        if item.because is not None:
            rows += [["", "", "", f"  {line}"] for line in _reasons(item.because, descriptions or {})]
    return rows


def _reasons(because: Because, descriptions: Mapping[str, str]) -> list[str]:
    """The user's items that speak for an entry, and then the signals that moved its score most."""
    own = [
        f"{each.title or each.item_id} ({each.event or f'rated {each.rating:g}'})"
        for each in because.items
        if each.share > 0
    ]
    strongest = sorted(because.signals.items(), key=lambda signal: (signal[0] != because.placed_by, -abs(signal[1])))
    strongest = strongest[:_SIGNALS_SHOWN]
    signals = [f"{part:+.2f} {descriptions.get(name, name)}" for name, part in strongest]
    return [f"because of {', '.join(own)}", *signals] if own else signals


def field_rows(fields: Mapping[str, Any]) -> list[list[str]]:
    """Each field of an answer beside its value, as JSON."""
    return [[name, json.dumps(value, ensure_ascii=False)] for name, value in fields.items()]


def event_rows(events: Sequence[StoredRating | StoredInteraction]) -> list[list[str]]:
    """Ratings and interactions together, oldest first."""
    rows = [["Time (UTC)", "Item", "Event", "Value"]]
    for event in sorted(events, key=lambda event: event.timestamp):
        if isinstance(event, StoredInteraction):
            name, value = event.event, event.value
        else:
            name, value = "withdrawal" if event.rating is None else "rating", event.rating
        moment = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(event.timestamp))
        rows.append([moment, event.item_id, name, "" if value is None else f"{value:.15g}"])
    return rows


def progress_bars(console: "Console | None" = None) -> "Progress":
    """Shown on a terminal only, and gone when they are done."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = console or Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
