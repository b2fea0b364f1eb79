"""`hybridcf import`: files to events, through Kafka."""

import contextlib
import csv
import json
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hybridcf.errors import HybridcfError
from worker.cli.connection import connect
from worker.cli.display import progress_bars, table
from worker.cli.file_options import print_report, with_advice, with_read_options
from worker.cli.frame import SCALE_SETTINGS, STORE_SETTINGS, command
from worker.cli.mapping.names import MAPPING_HELP, find_named
from worker.cli.sending import dataset_records, send
from worker.settings import Settings

if TYPE_CHECKING:
    from rich.console import Console

    from hybridcf.client import Client
    from hybridcf.files import Dataset, ReadOptions
    from hybridcf.files.report import Rejection

_FIRST_KINDS = ("ratings", "interactions", "users", "items")


@command("import", (*STORE_SETTINGS, *SCALE_SETTINGS, "events", "sources"))
@with_read_options
def import_files(
    settings: Settings,
    options: "ReadOptions",
    paths: Annotated[list[Path], typer.Argument(metavar="PATH", help="Files, folders or zips.")],
    mapping: Annotated[str | None, typer.Option(metavar="NAME", help=MAPPING_HELP)] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check the files. Needs no running system.")] = False,
    rejects: Annotated[Path | None, typer.Option(metavar="FILE", help="List every rejected row in a new file.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the counts as JSON.")] = False,
) -> None:
    """Send files of ratings, interactions, users and items to the running system, and wait until they are served.

    Reads CSV, TSV, JSON Lines, Parquet, MovieLens and what `export` writes. Every row is checked before any is sent.
    With --mapping, the files hold another system's records. It is safe to run twice.
    """
    from hybridcf.files import Report
    from hybridcf.files.reading import Files

    report = Report()
    files = find_named(mapping, settings).files(paths, options, report) if mapping else Files(paths, options, report)
    with contextlib.ExitStack() as cleanup:
        client = None if dry_run else cleanup.enter_context(connect(settings))
        if client:
            status = client.status()
            files.options = replace(
                options, scale=status.rating_range, events=status.events, embedding_length=status.embedding_length
            )
        else:
            files.options = replace(options, scale=settings.rating_range, events=settings.event_names.declared)
        with _listing(rejects) as report.on_rejection, progress_bars() as bars:
            task = bars.add_task("Checking", total=None)
            checked = files.check(report, lambda n: bars.update(task, description=f"Checked {n:,} rows"))
        print_report(report)
        by_kind: Counter[str] = Counter()
        for kind in checked:
            by_kind.update(kind.counts)
        if not by_kind.total() and not files.manifest:
            reason = "every row was rejected" if report.n_rejected else "no rows"
            raise HybridcfError(f"Nothing was imported: {reason}.")
        counts = {"taken": by_kind.total(), "rejected": report.n_rejected, "older": None, "uncatalogued_items": None}
        if client:
            before = client.wait_until_served()
            after = send(client, (records for kind in checked for records in kind.records()), by_kind.total(), settings)
            counts |= {
                "older": max(0, after.n_outdated - before.n_outdated),
                "uncatalogued_items": after.n_uncatalogued,
            }
    print(json.dumps(counts | by_kind) if as_json else _as_table(counts, by_kind), flush=True)
    if files.manifest and files.manifest.weights and not dry_run:
        print(_restore(settings, files.manifest.weights), file=sys.stderr)
    if files.manifest and report.n_rejected:
        raise HybridcfError(f"The export is not whole without the rows that were rejected ({report.n_rejected:,}).")


def _as_table(counts: dict[str, int | None], by_kind: Counter[str]) -> str:
    """Two of the counts come from the workers, so a dry run has neither."""
    kinds = ", ".join(f"{kind} {by_kind[kind]:,}" for kind in dict.fromkeys([*_FIRST_KINDS, *by_kind]) if by_kind[kind])
    rows = [
        ("Rows taken", counts["taken"], f"({kinds})" if kinds else ""),
        ("Rows older than what was stored", counts["older"], ""),
        ("Rows rejected", counts["rejected"], ""),
        ("Rated items missing from the catalogue", counts["uncatalogued_items"], ""),
    ]
    width = len(f"{max(n or 0 for _, n, _ in rows):,}")
    return table([(label, f"{n:>{width},}", note) for label, n, note in rows if n is not None])


def _restore(settings: Settings, weights: dict[str, dict[str, float]]) -> str:
    from worker.tuning.restoring import restore_weights

    try:
        restored = restore_weights(settings, weights)
    except HybridcfError as error:
        advice = "Import again, or let the next tuning round find them."
        raise HybridcfError(f"The tuned weights were not restored. {error} {advice}") from None
    return f"Restored the tuned weights of {', '.join(restored)}." if restored else "This system keeps its own weights."


def run_import(client: "Client", data: "Dataset", console: "Console | None" = None) -> None:
    """Send a data set that is in memory, and wait until it is being served."""
    send(client, dataset_records(data), len(data) + len(data.users) + len(data.items), console=console)


@contextlib.contextmanager
def _listing(path: Path | None) -> Iterator[Callable[["Rejection"], object] | None]:
    from hybridcf.files.exported import escape

    if path is None:
        yield None
        return
    if path.exists():
        raise HybridcfError(f"--rejects {path} exists already. Name a new file.")
    with path.open("x", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["file", "line", "reason"])
        yield lambda row: writer.writerow([escape(row.file), row.number, escape(with_advice(row.reason, row.remedies))])
