"""The sources file: each of the user's own topics, with its format and its mapping."""

import re
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from hybridcf.mappings.mapping import Mapping, MappingError
from hybridcf.mappings.shipped import SHIPPED, find_mapping
from hybridcf.toml_file import TomlFile, read_toml
from worker.kafka.cluster import TOPIC_NAME
from worker.kafka.topics import reply_prefix, topics
from worker.settings import Settings, variable

MAX_SOURCES = 32

Format = Literal["json", "msgpack", "text", "avro", "json-schema"]
REGISTRY_FORMATS = ("avro", "json-schema")

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Source(NamedTuple):
    name: str
    topic: str
    format: Format
    key_format: Format
    mapping: Mapping

    @property
    def needs_registry(self) -> bool:
        return self.format in REGISTRY_FORMATS or (self.mapping.reads_key and self.key_format in REGISTRY_FORMATS)


class _Table(msgspec.Struct, forbid_unknown_fields=True):
    topic: str
    format: Format = "json"
    key_format: Format | None = None
    mapping: str | None = None
    expression: str | None = None
    options: dict[str, Any] = {}


_File = TomlFile[dict[str, _Table]]


def read_sources(settings: Settings, *, to_ingest: bool = False) -> dict[str, Source]:
    """The sources of these settings, by name. Any fault in the file is a `TomlError` that names its line."""
    if not settings.sources:
        return {}
    file = read_toml(Path(settings.sources), dict[str, _Table])
    if len(file.content) > MAX_SOURCES:
        raise file.error([list(file.content)[MAX_SOURCES]], f"a file may have {MAX_SOURCES} sources")
    sources = {name: _source(file, name, settings) for name in file.content}
    for source in sources.values():
        if to_ingest and source.needs_registry and not settings.schema_registry:
            raise file.error([source.name, "format"], f"set {variable('schema_registry')} to the registry's URL")
    return sources


def _source(file: _File, name: str, settings: Settings) -> Source:
    table = file.content[name]
    if not _NAME.fullmatch(name):
        raise file.error([name], "a source's name must be up to 64 letters, digits, '-' and '_'")
    if not TOPIC_NAME.fullmatch(table.topic) or table.topic in (".", ".."):
        raise file.error([name, "topic"], "give one topic's name, of letters, digits, '.', '-' and '_'")
    if table.topic in (own.name for own in topics(settings)) or table.topic.startswith(reply_prefix(settings)):
        raise file.error([name, "topic"], "this is one of the worker's own topics")
    return Source(name, table.topic, table.format, table.key_format or table.format, _mapping(file, name))


def _mapping(file: _File, name: str) -> Mapping:
    table = file.content[name]
    if (table.mapping is None) == (table.expression is None):
        raise file.error([name], f"give either a `mapping` ({', '.join(SHIPPED)} or a file) or an `expression`")
    try:
        if table.mapping is None:
            return Mapping(table.expression or "", table.options)
        return find_mapping(table.mapping, table.options, Path(file.name).parent)
    except MappingError as error:
        raise file.error([name, "expression" if table.mapping is None else "mapping"], str(error)) from None
    except msgspec.ValidationError as error:
        raise file.type_error(str(error), [name, "options"]) from None
