"""Files of another system's records, which a mapping turns into events."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import fields
from itertools import chain, count, islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from hybridcf.errors import InvalidEventError
from hybridcf.files.events import Checked, Records
from hybridcf.files.options import ReadOptions
from hybridcf.files.report import FileError, Rejection, Remedy, Report, counted
from hybridcf.files.sources import PARQUET_SUFFIXES, Source, find_sources, open_text, suffix
from hybridcf.files.structured import ParquetFile
from hybridcf.mappings.mapping import Event, Mapping, as_json
from hybridcf.messages.columns import ANY_SCALE
from hybridcf.messages.event_names import EventNames
from hybridcf.messages.events import Rules

# Undated events lie this far apart, so that they keep their order and their repeats.
_TICK_S = 1e-6
_RECORDS_IN_STEP = 10_000
_OPTIONS_THAT_APPLY = (
    "encoding",
    "as_of",
    "scale",
    "events",
    "embedding_length",
    "skip_off_scale",
    "skip_unknown_events",
)
_SKIPPED_BY = {"off_scale": "skip_off_scale", "unknown_event": "skip_unknown_events"}


class FileRecord(NamedTuple):
    file: str
    unit: str
    number: int
    json: bytes

    def rejection(self, reason: object) -> Rejection:
        return Rejection(self.file, self.unit, self.number, str(reason))


class MappedFiles:
    """It is used as `Files` is. With `as_text`, each line is a record of text, as it always is in a TSV file."""

    manifest = None

    def __init__(
        self, paths: list[Path], mapping: Mapping, options: ReadOptions, report: Report, as_text: bool = False
    ) -> None:
        for field in fields(options):
            if field.name not in _OPTIONS_THAT_APPLY and getattr(options, field.name) != field.default:
                raise FileError(f"A mapping says how to read the records, so leave out the option {field.name}.")
        self.options = options
        self._sources = find_sources(paths, report)
        self._mapping = mapping
        self._as_text = as_text

    def records(self) -> Iterator[FileRecord]:
        for source in self._sources:
            if source.is_dir() or suffix(source) in PARQUET_SUFFIXES:
                yield from _parquet_records(source)
            elif suffix(source) == ".csv":
                raise FileError(f"{source}: a mapping reads JSON, Parquet or lines of TSV. Import CSV without one.")
            else:
                yield from _text_records(source, self.options.codec, self._as_text or suffix(source) == ".tsv")

    def check(self, report: Report, on_progress: Callable[[int], object]) -> list[Checked]:
        """Maps everything once before any record is made, so that the wrong scale or event names send nothing."""
        counts: Counter[str] = Counter()
        undated = count()
        n_mapped = n_skipped = 0
        for n_mapped, events in enumerate(self._events(report, undated), 1):
            counts.update(event.type.topic for event in events)
            n_skipped += not events
            if n_mapped % _RECORDS_IN_STEP == 0:
                on_progress(n_mapped)
        report.notes.append(f"Mapped {counted(n_mapped, 'record')}, of which {n_skipped:,} gave no event.")
        if (n_undated := next(undated)) and not self.options.as_of:
            report.notes.append(
                f"{counted(n_undated, 'event')} without a date: kept as the oldest data, which changes nothing newer."
            )
        return [Checked(dict(counts), self._records_to_send)]

    def _records_to_send(self) -> Iterator[Records]:
        all_events = chain.from_iterable(self._events(Report(), count()))
        while events := list(islice(all_events, _RECORDS_IN_STEP)):
            by_topic = defaultdict(list)
            for event in events:
                by_topic[event.type.topic].append(event)
            for topic, own in by_topic.items():
                yield Records(topic, list(map(_key_of, own)), [event.value for event in own])

    def _events(self, report: Report, undated: Iterator[int]) -> Iterator[list[Event]]:
        """The checked events of each good record."""
        options = self.options
        names = EventNames(options.events, declared_in="the workers' events setting")
        rules = Rules(options.scale or ANY_SCALE, event_names=names, embedding_length=options.embedding_length)
        now = time.time()
        for record in self.records():
            try:
                events = [_dated(event, options.as_of, undated) for event in self._mapping.events(record.json)]
                for event in events:
                    event.read(now, now, rules)
            except InvalidEventError as error:
                if (skip := _SKIPPED_BY.get(error.code)) and not getattr(options, skip):
                    raise FileError(f"{record.rejection(error)}.", Remedy(skip, True)) from None
                report.reject(record.rejection(error))
            else:
                yield events


def _dated(event: Event, as_of: float, undated: Iterator[int]) -> Event:
    """The event with a time of its own. Dated by its arrival, it would count again in a second import."""
    sent = msgspec.json.decode(event.value)
    if not isinstance(sent, dict) or sent.get("timestamp") is not None:
        return event
    if sent.get("deleted") and not as_of:
        raise InvalidEventError(
            "this erasure has no time, so it would erase nothing: give the file's date with --as-of"
        )
    return Event(event.type, as_json(sent | {"timestamp": as_of + next(undated) * _TICK_S}))


def _key_of(event: Event) -> str:
    sent = msgspec.json.decode(event.value)
    return str(sent.get("erasure_mark") or sent[f"{event.type.keyed_by}_id"])


def _parquet_records(source: Source) -> Iterator[FileRecord]:
    for rows in ParquetFile(source).batches(Report()):
        columns = [rows.values(name) for name in rows.columns]
        for path, number, *cells in zip(rows.paths, rows.numbers.tolist(), *columns, strict=True):
            yield FileRecord(path, "row", number, as_json(dict(zip(rows.columns, cells, strict=True))))


def _text_records(source: Source, codec: str, as_text: bool) -> Iterator[FileRecord]:
    with open_text(source, codec) as text:
        start = text.read(4096).lstrip()
        text.seek(0)
        if not as_text and (start.startswith("[") or start.partition("\n")[0].strip() == "{"):
            for number, record in enumerate(_documents(source, text.read()), 1):
                yield FileRecord(str(source), "record", number, record)
            return
        for number, line in enumerate(text, 1):
            if line.strip():
                record = as_json(line.removesuffix("\n")) if as_text else line.encode()
                yield FileRecord(str(source), "line", number, record)


def _documents(source: Source, text: str) -> list[bytes]:
    """The records of a JSON array, or of objects that each take several lines."""
    try:
        decode = msgspec.json.Decoder(list[msgspec.Raw]).decode
        records: Any = decode(text) if text.lstrip()[0] == "[" else msgspec.json.Decoder(msgspec.Raw).decode_lines(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise FileError(f"{source} is neither a JSON array nor JSON objects: {error}.") from None
    return list(map(bytes, records))
