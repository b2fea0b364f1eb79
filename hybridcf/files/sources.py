"""Finds the data files among files, folders and zips, and opens them."""

import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO, cast

from hybridcf.files.report import FileError, Report

Source = Path | zipfile.Path

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
PARQUET_SUFFIXES = (".parquet", ".pq")
EXPORT_MANIFEST = "hybridcf-export.json"

_DATA_SUFFIXES = (".csv", ".tsv", *JSON_SUFFIXES, *PARQUET_SUFFIXES)
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_DAT_NAMES = ("u.data", "u.user", "u.item", "ratings.dat", "users.dat", "movies.dat")
# The CSV editions of MovieLens ship these beside ratings.csv and movies.csv.
_MOVIELENS_EXTRAS = ("tags.csv", "links.csv", "genome-scores.csv", "genome-tags.csv")


def plain_name(source: Source) -> str:
    """The name that tells a file's format."""
    return source.name.lower().removesuffix(".gz")


def suffix(source: Source) -> str:
    return PurePath(plain_name(source)).suffix


def beside(source: Source, name: str) -> Source:
    return cast(Source, source.parent) / name


def find_sources(paths: Iterable[Path], report: Report) -> list[Source]:
    """Each data file once, in the order given, and by name within a folder."""
    found: dict[str, Source] = {}
    for path in paths:
        with readable(path):
            if not path.exists():
                raise FileError(f"{path} does not exist.")
            if path.is_dir() or suffix(path) == ".zip":
                sources = _in_folder(path if path.is_dir() else zipfile.Path(path), report)
            elif suffix(path) in _WORKBOOK_SUFFIXES:
                raise FileError(f"{path} is a workbook. Save the sheet as CSV UTF-8 and give that file.")
            elif not path.is_file():
                raise FileError(f"{path} is not a file, and it would be read twice. Save the data to a file first.")
            else:
                sources = [path]
        for source in sources:
            found.setdefault(str(source.resolve() if isinstance(source, Path) else source), source)
    return list(found.values())


def _in_folder(folder: Source, report: Report) -> list[Source]:
    entries: list[Source] = [entry for entry in folder.iterdir() if not entry.name.startswith((".", "_", "~$"))]
    entries.sort(key=lambda entry: entry.name)
    folders = [entry for entry in entries if entry.is_dir()]
    is_movielens = {"ratings.csv", "movies.csv"} <= {plain_name(entry) for entry in entries}
    files = [
        entry
        for entry in entries
        if entry.is_file()
        and (suffix(entry) in _DATA_SUFFIXES or plain_name(entry) in _DAT_NAMES)
        and not (is_movielens and plain_name(entry) in _MOVIELENS_EXTRAS)
        and entry.name != EXPORT_MANIFEST
    ]
    if not files and len(folders) == 1:
        return _in_folder(folders[0], report)
    if not files:
        raise FileError(f"{folder} holds no CSV, TSV, JSON Lines, Parquet or MovieLens file. Name the files to read.")
    if others := [entry.name for entry in entries if entry not in files and entry.name != EXPORT_MANIFEST]:
        report.notes.append(f"{folder}: did not read {', '.join(others[:6])}{', ...' if others[6:] else ''}")
    return files


@contextmanager
def readable(source: Source) -> Iterator[None]:
    """Turns the failures of the disk and of the unpackers into a message."""
    try:
        yield
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError) as error:
        raise FileError(f"{source} cannot be read: {getattr(error, 'strerror', None) or error}.") from None


@contextmanager
def open_bytes(source: Source) -> Iterator[IO[bytes]]:
    with readable(source):
        try:
            file = source.open("rb")
        except RuntimeError as error:  # how zipfile reports a password, or a method that it lacks
            raise FileError(f"{source} cannot be unpacked: {error}. Unpack it first.") from None
        with file:
            yield cast(IO[bytes], gzip.open(file)) if source.name.lower().endswith(".gz") else file  # noqa: SIM115


@contextmanager
def open_lines(source: Source, encoding: str) -> Iterator["Lines"]:
    with open_bytes(source) as file, io.TextIOWrapper(file, encoding, errors="surrogateescape") as text:
        yield Lines(text, str(source), encoding)


class Lines:
    """Hands out whole lines and counts them, so that every message can name its line."""

    def __init__(self, text: IO[str], file: str, encoding: str) -> None:
        self._text, self._file, self._encoding = text, file, encoding
        self.n_read = 0

    def read(self, n_characters: int = 0) -> str:
        """That many characters and the rest of their last line. Every line ends in a line feed; "" is the end."""
        line = self.n_read + 1
        try:
            chunk = self._text.read(n_characters) + self._text.readline()
            if not chunk.isascii():
                chunk.encode()
        except UnicodeError as error:
            if isinstance(error, UnicodeEncodeError):
                line += error.object.count("\n", 0, error.start)
            raise FileError(
                f"{self._file}, line {line}: the text is not {self._encoding.upper()}. Name its encoding, such as "
                "--encoding cp1252 (CSV from Excel) or --encoding utf-16 (Excel's Unicode Text)."
            ) from None
        if self.n_read == 0:
            chunk = chunk.removeprefix("\ufeff")
        if chunk and not chunk.endswith("\n"):
            chunk += "\n"
        self.n_read += chunk.count("\n")
        return chunk
