"""`hybridcf map`: what a mapping makes of sample records."""

import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hybridcf.errors import HybridcfError, InvalidEventError
from worker.cli.display import printable
from worker.cli.frame import KAFKA_SETTINGS, SCALE_SETTINGS, command
from worker.cli.mapping.names import MAPPING_HELP, Named, find_named
from worker.settings import Settings, variable

if TYPE_CHECKING:
    from hybridcf.mappings.mapping import Event
    from worker.sources.file import Source

# Where each record is, and its events or the reason why it has none.
Outcomes = AsyncIterator[tuple[str, "list[Event] | InvalidEventError"]]


@command("map", (*KAFKA_SETTINGS, *SCALE_SETTINGS, "events", "sources", "schema_registry"))
def map_samples(
    settings: Settings,
    name: Annotated[str, typer.Argument(metavar="MAPPING", help=MAPPING_HELP)],
    paths: Annotated[list[Path] | None, typer.Argument(metavar="[PATH]", help="Files of sample records.")] = None,
    n_records: Annotated[int, typer.Option("-n", min=1, help="How many records to take from a topic.")] = 20,
    show: Annotated[bool, typer.Option("--show", help="Print the expression, to start your own from.")] = False,
) -> None:
    """Print the events that a mapping makes of sample records, and send nothing.

    Without files, the samples are the latest records of the source's topic. The status is 1 if any is rejected.
    """
    import asyncio

    named = find_named(name, settings)
    if show:
        return typer.echo(str(named.mapping).encode())
    if paths:
        outcomes = _of_files(named, paths)
    elif named.source is not None:
        outcomes = _of_topic(named.source, settings, n_records)
    else:
        raise HybridcfError(f"Give files of sample records, or the name of a source in {variable('sources')}.")
    asyncio.run(_print(outcomes, settings))


async def _of_files(named: Named, paths: list[Path]) -> Outcomes:
    from hybridcf.files import ReadOptions, Report

    for record in named.files(paths, ReadOptions(), Report()).records():
        place = f"{record.file}, {record.unit} {record.number}"
        try:
            yield place, named.mapping.events(record.json)
        except InvalidEventError as error:
            yield place, error


async def _of_topic(source: "Source", settings: Settings, n_records: int) -> Outcomes:
    from worker.sources.errors import UnknownSchemaError
    from worker.sources.formats import RecordMapper
    from worker.sources.samples import latest_records

    if source.needs_registry and not settings.schema_registry:
        raise HybridcfError(f"Set {variable('schema_registry')} to the URL of the registry of {source.topic}.")
    mapper = RecordMapper(source, settings)
    for record in latest_records(source, settings, n_records):
        place = f"{source.topic} [{record.partition()}] offset {record.offset()}"
        try:
            yield place, await mapper.events(record)
        except InvalidEventError as error:
            yield place, error
        except UnknownSchemaError as error:
            yield place, InvalidEventError(str(error))


async def _print(outcomes: Outcomes, settings: Settings) -> None:
    """Each event is a line of JSON on standard output, and everything else goes to standard error."""
    from hybridcf.files.report import counted
    from hybridcf.messages.events import Rules

    rules = Rules(settings.rating_range, event_names=settings.event_names)
    n_records = n_events = n_rejected = 0
    async for place, events in outcomes:
        n_records += 1
        try:
            if isinstance(events, InvalidEventError):
                raise events
            for event in events:
                event.read(time.time(), time.time(), rules)
        except InvalidEventError as error:
            n_rejected += 1
            print(printable(f"Rejected {place}: {error}"), file=sys.stderr)
            continue
        n_events += len(events)
        for event in events:
            # As bytes, because JSON is UTF-8 whatever the locale is.
            typer.echo(b'{"%s":[%s]}' % (event.type.topic.encode(), event.value))
        if not events:
            print(printable(f"No event from {place}"), file=sys.stderr)
    print(f"{counted(n_records, 'record')}, {counted(n_events, 'event')}, {n_rejected:,} rejected", file=sys.stderr)
    if n_rejected:
        raise typer.Exit(1)
