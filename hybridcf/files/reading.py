"""The files of one import, each with its format and its columns worked out."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from hybridcf.files import exported
from hybridcf.files.catalogue import Catalogue
from hybridcf.files.columns import Columns, find_columns, flagged_columns, is_among
from hybridcf.files.delimited import open_delimited
from hybridcf.files.layouts import adapted, add_year, open_layout
from hybridcf.files.options import Kind, ReadOptions
from hybridcf.files.ratings import Ratings, read_ratings
from hybridcf.files.report import FileError, Report
from hybridcf.files.sources import EXPORT_MANIFEST, JSON_SUFFIXES, PARQUET_SUFFIXES, Source, find_sources, suffix
from hybridcf.files.structured import open_json, open_parquet
from hybridcf.files.table import Table
from hybridcf.messages.events import RestoredMark, Side

Paths = str | Path | Iterable[str | Path]


def as_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | Path) else [Path(path) for path in paths]


class Files:
    """Reads the headers at once, and the rows when asked. Ratings stream; users and items are joined in memory."""

    def __init__(self, paths: Paths, options: ReadOptions, report: Report) -> None:
        self.options = options
        self.marks: list[tuple[Side, RestoredMark]] = []
        self.manifest: exported.Manifest | None = None
        self._tables: list[tuple[Table, Columns]] = []
        for source in find_sources(as_paths(paths), report):
            if manifest := exported.manifest_of(source):
                self.manifest = manifest
            table = exported.open_exported(source, manifest) if manifest else _open(source, options, report)
            if manifest and source.name == exported.ERASURES:
                self.marks += exported.read_marks(table, report)
            else:
                self._tables.append((table, find_columns(table, ReadOptions() if manifest else options)))
        self._check_flags()

    def _check_flags(self) -> None:
        names = [name for table, _ in self._tables for name in table.names]
        flags = [(f"--{role}-column", name) for role, name in flagged_columns(self.options).items()]
        for flag, given in (("--text", self.options.text), ("--list", self.options.lists)):
            flags += [(flag, name) for name in given]
        flags += [("--ignore", name) for name in self.options.ignore]
        for flag, name in flags:
            if not is_among(name, [*names, "genre", "year"]):
                raise FileError(f"{flag} {name} names no column. The files have {', '.join(dict.fromkeys(names))}.")

    def catalogue(self, kind: Kind, report: Report) -> Catalogue:
        catalogue = Catalogue()
        for table, columns in self._tables:
            if columns.kind == kind:
                catalogue.read(table, columns, self._options_for(table), report)
        return catalogue

    def ratings(self, report: Report) -> Iterator[Ratings]:
        for table, columns in self._tables:
            if columns.kind == "ratings":
                yield from read_ratings(table, columns, self._options_for(table), report)

    def _options_for(self, table: Table) -> ReadOptions:
        return replace(self.options, dates="unix") if table.cells == "exported" else self.options


def _open(source: Source, options: ReadOptions, report: Report) -> Table:
    if suffix(source) in PARQUET_SUFFIXES:
        return open_parquet(source)
    if suffix(source) in JSON_SUFFIXES:
        return open_json(source, options)
    if not options.columns and (table := open_layout(source, options)):
        return table
    table = open_delimited(source, options, report)
    if exported.TIME_COLUMN in table.names:
        raise FileError(
            f"{source} comes from an export, and needs its own name and {EXPORT_MANIFEST} beside it. "
            "Copy the whole folder or, if that export was interrupted, export again."
        )
    return adapted(table, add_year) if sorted(table.names) == ["genres", "movieid", "title"] else table
