"""The files of one import, each with its format, its kind and its columns worked out."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from hybridcf.files import activity, catalogue, exported, registrations
from hybridcf.files.delimited import open_delimited
from hybridcf.files.events import Checked
from hybridcf.files.movielens import MovieLensFile, open_movielens
from hybridcf.files.options import ReadOptions
from hybridcf.files.registrations import nested_attributes
from hybridcf.files.report import FileError, Remedy, Report
from hybridcf.files.roles import (
    EVENT_NAMES,
    ITEM_WORDS,
    USER_WORDS,
    Input,
    Roles,
    flagged_columns,
    is_among,
    roles_among,
)
from hybridcf.files.rows import DataFile
from hybridcf.files.sources import EXPORT_MANIFEST, JSON_SUFFIXES, PARQUET_SUFFIXES, Source, find_sources, suffix
from hybridcf.files.structured import JsonFile, ParquetFile

Paths = str | Path | Iterable[str | Path]


class FileKind(NamedTuple):
    """A kind of file is a module with these two functions. `check` reads all such files, and counts rows as it goes."""

    find_roles: Callable[[DataFile, ReadOptions], Roles]
    check: Callable[[list[Input], Report, Callable[[int], object]], Checked]


# They are sent in this order, so that the first lists have their titles.
KINDS = {
    "erasures": FileKind(lambda file, options: {}, exported.check_marks),
    "users": FileKind(partial(registrations.find_roles, "user"), partial(catalogue.check, "user")),
    "items": FileKind(partial(registrations.find_roles, "item"), partial(catalogue.check, "item")),
    "activity": FileKind(activity.find_roles, activity.check),
}
_READ_AS = {
    "ratings": "activity",
    "interactions": "activity",
    "merges": "users",
    "embeddings": "items",
    "updates": "items",
}


class Files:
    """Reads the headers at once, and the rows when asked."""

    def __init__(self, paths: Paths, options: ReadOptions, report: Report) -> None:
        self.paths = [Path(paths)] if isinstance(paths, str | Path) else list(map(Path, paths))
        self.options = options
        self.manifest: exported.Manifest | None = None
        self._files: list[tuple[str, DataFile, Roles]] = []
        for source in find_sources(self.paths, report):
            if manifest := exported.manifest_of(source):
                self.manifest = manifest
            file = exported.ExportedFile(source, manifest) if manifest else _open(source, options, report)
            kind = _kind_of(file, options)
            kind = _READ_AS.get(kind, kind)
            self._files.append((kind, file, KINDS[kind].find_roles(file, ReadOptions() if manifest else options)))
        self._check_named_columns()

    def inputs(self, kind: str) -> list[Input]:
        of_export = replace(self.options, dates="unix", rating=None, event=None, update=False)
        return [
            Input(file, roles, of_export if file.cells == "exported" else self.options)
            for own_kind, file, roles in self._files
            if own_kind == kind
        ]

    def check(self, report: Report, on_progress: Callable[[int], object]) -> list[Checked]:
        """Reads everything once before any record is made, so that an ambiguous file sends nothing."""
        if self.manifest and (lacking := dict(self.manifest.events.items() - self.options.events.items())):
            problem = f"The export holds events that are not declared here as they were: {', '.join(sorted(lacking))}."
            raise FileError(problem, Remedy("events", {**self.options.events, **self.manifest.events}))
        return [kind.check(self.inputs(name), report, on_progress) for name, kind in KINDS.items()]

    def _check_named_columns(self) -> None:
        named = {name: Remedy(f"{role}_column") for role, name in flagged_columns(self.options).items()}
        for option in ("text", "lists", "ignore"):
            named |= dict.fromkeys(getattr(self.options, option), Remedy(option, ("NAME",)))
        names = list(dict.fromkeys(name for _, file, _ in self._files for name in file.names))
        for name, remedy in named.items():
            if not is_among(name, chain(names, _attribute_names(self.inputs("users") + self.inputs("items")))):
                raise FileError(f"No column is named {name}. The files have {', '.join(names)}.", remedy)


def _attribute_names(inputs: list[Input]) -> Iterator[str]:
    """Yields the names that no header shows too: fields far down a JSON file, and fields of `attributes` objects."""
    for file, roles, _ in inputs:
        for rows in file.batches(Report()):
            yield from set(rows.columns).union(*filter(None, nested_attributes(rows, roles["attributes"])))


def _open(source: Source, options: ReadOptions, report: Report) -> DataFile:
    if source.is_dir() or suffix(source) in PARQUET_SUFFIXES:
        return ParquetFile(source)
    if suffix(source) in JSON_SUFFIXES:
        return JsonFile(source, options)
    if not options.columns and (movielens := open_movielens(source, options)):
        return movielens
    file = open_delimited(source, options, report)
    if exported.TIME_COLUMN in file.names:
        raise FileError(
            f"{source} comes from an export, and needs its own name and {EXPORT_MANIFEST} beside it. "
            "Copy the whole folder or, if that export was interrupted, export again."
        )
    return MovieLensFile(file) if sorted(file.names) == ["genres", "movieid", "title"] else file


def _kind_of(file: DataFile, options: ReadOptions) -> str:
    name = Path(file.path).name.lower()
    if file.cells == "exported":
        return name.removesuffix(".csv")
    if options.kind:
        return options.kind
    roles = roles_among(file.names, options)
    if "item" in roles and roles & {"user", "visitor"}:
        return "activity"
    is_users, is_items = (any(word in name for word in words.split()) for words in (USER_WORDS, ITEM_WORDS))
    is_catalogue = is_users or is_items or "catalog" in name or "title" in roles
    if "event" in roles and not is_catalogue and any(is_among(each, file.names) for each in EVENT_NAMES):
        return "activity"
    # A rating beside one id is more often a file of ratings whose other id is unknown, than an average.
    if "rating" in roles and ("title" not in roles or "user" in roles or re.search("rating|review", name)):
        return "activity"
    if "user" in roles or "item" in roles:
        return "users" if "user" in roles else "items"
    if is_users != is_items:
        return "users" if is_users else "items"
    if "id" in roles and not is_among("title", file.names) and "catalog" not in name:
        raise FileError(f"{file.path} may list users or items.", Remedy("kind", "users"), Remedy("kind", "items"))
    return "items" if "id" in roles else "activity"
