"""Reads a TOML file into a msgspec type, with errors that name the line."""

import re
import tomllib
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from hybridcf.errors import HybridcfError

MAX_TOML_BYTES = 256 * 1024

Content = TypeVar("Content")
Keys = Sequence[str | int]

_ANY_KEY = "..."


class TomlError(HybridcfError):
    """A TOML file that cannot be used."""


class TomlFile(Generic[Content]):
    """A TOML text, and its `content` as the given type. `name` stands for it in messages.

    >>> file = TomlFile("shop.toml", "[home]\\nn = 0\\n", dict[str, dict[str, int]])
    >>> print(file.error(["home", "n"], "a list needs an item"))
    shop.toml, line 2: home.n: a list needs an item
    """

    def __init__(self, name: str, text: str, content_type: type[Content]) -> None:
        self.name = name
        self.text = text
        self._content_type = content_type
        try:
            self.tables = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise self._syntax_error(str(error)) from None
        except (RecursionError, ValueError):
            raise TomlError(f"{name}: a value is too long or nested too deeply") from None
        try:
            self.content = msgspec.convert(self.tables, content_type)
        except msgspec.ValidationError as error:
            raise self.type_error(str(error)) from None

    def error(self, keys: Keys, problem: str) -> TomlError:
        """An error at the line that sets a key. For a key that is not there, the line is that of its table."""
        present = list(keys)
        while not _has(self.tables, present):
            present.pop()
        where = f"{'.'.join(map(str, keys))}: " if keys else ""
        return TomlError(f"{self.name}, line {self._line_of(present)}: {where}{problem}")

    def _line_of(self, keys: Keys) -> int:
        """tomllib keeps no positions, so this finds the first statement after which the key is there."""
        statements = self._statements()
        index = bisect_left(
            range(len(statements)), True, key=lambda last: _has(tomllib.loads("".join(statements[: last + 1])), keys)
        )
        return 1 + "".join(statements[:index]).count("\n")

    def _statements(self) -> list[str]:
        """The text's lines, with those of one value joined. An unfinished value is left out."""
        statements = []
        pending = ""
        for line in self.text.split("\n"):
            could_end = not pending or any(closer in line for closer in ("]", "'''", '"""'))
            pending += line + "\n"
            if could_end:
                with suppress(tomllib.TOMLDecodeError):
                    tomllib.loads(pending)
                    statements.append(pending)
                    pending = ""
        return statements

    def _syntax_error(self, message: str) -> TomlError:
        problem, _, place = message.rpartition(" (at ")
        stated = re.match(r"line (\d+)", place)
        # At the end of the document, the fault is in the statement that was never closed.
        line = stated[1] if stated else 1 + "".join(self._statements()).count("\n")
        return TomlError(f"{self.name}, line {line}: this is not TOML: {problem}")

    def type_error(self, message: str, within: Keys = ()) -> TomlError:
        """The error for msgspec's message about the table at these keys."""
        problem, _, path = message.partition(" - at `")
        keys = list(within)
        for field, index in re.findall(r"\.(\w+)|\[(\d+|\.\.\.)\]", path):
            if index == _ANY_KEY:
                keys.append(self._key_at_fault(keys, message))
            else:
                keys.append(field or int(index))
        if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem):
            return self.error([*keys, unknown[1]], "there is no such key")
        return self.error(keys, problem)

    def _key_at_fault(self, keys: Keys, message: str) -> str:
        """msgspec does not say which entry of a dict is bad, so this tries each of them alone."""
        table = _value_at(self.tables, keys)
        entries = dict(table)
        try:
            for key, value in entries.items():
                table.clear()
                table[key] = value
                try:
                    msgspec.convert(self.tables, self._content_type)
                except msgspec.ValidationError as error:
                    if str(error) == message:
                        return str(key)
            return _ANY_KEY
        finally:
            table.clear()
            table.update(entries)


def read_toml(path: Path, content_type: type[Content]) -> TomlFile[Content]:
    try:
        with path.open("rb") as file:
            stored = file.read(MAX_TOML_BYTES + 1)
    except OSError as error:
        raise TomlError(f"{path} cannot be read: {error.strerror}") from None
    if len(stored) > MAX_TOML_BYTES:
        raise TomlError(f"{path} is over the limit of {MAX_TOML_BYTES:,} bytes")
    try:
        text = stored.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = 1 + error.object[: error.start].count(b"\n")
        raise TomlError(f"{path}, line {line}: the text is not UTF-8. Save the file as UTF-8.") from None
    return TomlFile(str(path), text.replace("\r\n", "\n"), content_type)


def _value_at(value: Any, keys: Keys) -> Any:
    for key in keys:
        value = value[key]
    return value


def _has(tables: dict[str, Any], keys: Keys) -> bool:
    try:
        _value_at(tables, keys)
    except (LookupError, TypeError):
        return False
    return True
