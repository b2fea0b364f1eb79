"""The flags and the messages of the commands that read users' files."""

import functools
import inspect
import shlex
import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from hybridcf.errors import HybridcfError, InvalidEventError
from worker.cli.display import printable
from worker.cli.frame import Command, with_flags
from worker.settings import variable

if TYPE_CHECKING:
    from hybridcf.files import ReadOptions, Remedy, Report


def _flag(help: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


def _read_options(
    *,
    kind: Annotated[Literal["ratings", "interactions", "users", "items"] | None, _flag("What the files hold.")] = None,
    user_column: Annotated[str | None, _flag("The column of user ids.", "NAME")] = None,
    item_column: Annotated[str | None, _flag("The column of item ids.", "NAME")] = None,
    rating_column: Annotated[str | None, _flag("The column of ratings.", "NAME")] = None,
    event_column: Annotated[str | None, _flag("The column of events, such as view and purchase.", "NAME")] = None,
    value_column: Annotated[str | None, _flag("The column of the events' values.", "NAME")] = None,
    time_column: Annotated[str | None, _flag("The column of dates.", "NAME")] = None,
    title_column: Annotated[str | None, _flag("The column of titles.", "NAME")] = None,
    columns: Annotated[str | None, _flag("The columns of a file without a header.", "A,B,C")] = None,
    ignore: Annotated[list[str] | None, _flag("A column to leave out. Repeatable.", "NAME")] = None,
    text: Annotated[list[str] | None, _flag("An attribute to keep as text. Repeatable.", "NAME")] = None,
    lists: Annotated[
        list[str] | None, _flag("An attribute to split into a list. Repeatable.", "NAME", "--list")
    ] = None,
    list_separator: Annotated[str | None, _flag("What lists are split on.", "TEXT")] = None,
    rating: Annotated[float | None, _flag("The rating of every row, in a file of purchases or likes.")] = None,
    event: Annotated[str | None, _flag("The event of every row, in a log that has no such column.", "NAME")] = None,
    update: Annotated[bool, _flag("Change only the items' attributes that the files name.", None, "--update")] = False,
    encoding: Annotated[str | None, _flag("The text's encoding, if not UTF-8.", "NAME")] = None,
    separator: Annotated[str | None, _flag("What separates cells, if not , ; | or a tab.", "TEXT")] = None,
    no_quotes: Annotated[bool, _flag('Read " as an ordinary character.', None, "--no-quotes")] = False,
    escapes: Annotated[Literal["backslash", "none"] | None, _flag("Whether a backslash escapes a quote.")] = None,
    decimal: Annotated[Literal["point", "comma"] | None, _flag("The decimal mark of attributes.")] = None,
    ids: Annotated[Literal["text", "numbers"] | None, _flag("Whether the id 12.0 stays so, or is 12.")] = None,
    dates: Annotated[Literal["dmy", "mdy", "ymd", "unix", "excel"] | None, _flag("How dates are written.")] = None,
    timezone: Annotated[str | None, _flag("The zone of times that name none, such as Europe/Paris.", "ZONE")] = None,
    as_of: Annotated[str | None, _flag("The time of undated rows: now, Unix time or RFC 3339.", "TIME")] = None,
    skip_off_scale: Annotated[bool, _flag("Reject ratings off the scale and go on.", None, "--skip-off-scale")] = False,
    skip_unknown_events: Annotated[
        bool, _flag("Reject the rows of unknown events and go on.", None, "--skip-unknown-events")
    ] = False,
) -> "ReadOptions":
    given = dict(locals())
    from hybridcf.files import ReadOptions

    given |= {name: tuple(given[name] or ()) for name in ("ignore", "text", "lists")}
    given |= {
        "columns": tuple(columns.split(",")) if columns else (),
        "separator": separator and separator.replace("\\t", "\t"),
        "list_separator": list_separator and list_separator.replace("\\n", "\n"),
        "quotes": not given.pop("no_quotes"),
        "as_of": _moment(as_of or "now") if as_of or update else 0.0,
    }
    return ReadOptions(**given)


def _moment(text: str) -> float:
    from hybridcf.messages.values import event_time

    now = time.time()
    if len(text) == 10 and text[4] == "-":
        text += "T00:00:00Z"
    try:
        moment = None if text == "now" else float(text) if text.replace(".", "", 1).isdecimal() else text
        return event_time(moment, now, now)
    except InvalidEventError:
        raise HybridcfError("--as-of must be now, or a past time such as 2024-05-01 or 2024-05-01T12:00:00Z.") from None


def with_read_options(function: Command) -> Command:
    """Replace a parameter `options` by the flags that say how files are read, and name those flags in errors."""
    flagged = with_flags(function, "options", inspect.signature(_read_options).parameters.values(), _read_options)

    @functools.wraps(flagged)
    def call(**arguments: Any) -> None:
        from hybridcf.files import FileError

        try:
            flagged(**arguments)
        except FileError as error:
            raise HybridcfError(with_advice(error.problem, error.remedies)) from None

    return call


def with_advice(problem: str, remedies: Sequence["Remedy"]) -> str:
    """A problem, and the flags that settle it."""
    from hybridcf.files.report import advice

    return problem.removesuffix(".") + "." + advice(remedies, _as_flag) if remedies else problem


def _as_flag(remedy: "Remedy") -> str:
    if remedy.option == "scale":
        return f"{variable('rating_min')} and {variable('rating_max')} (a running system takes them from its workers)"
    if isinstance(remedy.value, dict):
        declared = shlex.quote(printable(",".join(f"{name}={like}" for name, like in remedy.value.items())))
        return f"{variable(remedy.option)}={declared} (a running system takes it from its workers)"
    flag = {"lists": "--list", "quotes": "--no-quotes"}.get(remedy.option, "--" + remedy.option.replace("_", "-"))
    if isinstance(remedy.value, bool):
        return flag
    value = ",".join(remedy.value) if isinstance(remedy.value, tuple) else str(remedy.value)
    return f"{flag} {shlex.quote(printable(value))}"


def print_report(report: "Report") -> None:
    """How the files were read, and the first rejected rows."""
    lines = [*report.notes, *(with_advice(f"Rejected {row}", row.remedies) for row in sorted(report.examples))]
    if n_more := report.n_rejected - len(report.examples):
        lines.append(f"Rejected {n_more:,} more. To list them all: hybridcf import --dry-run --rejects FILE")
    for line in lines:
        print(printable(line), file=sys.stderr)
