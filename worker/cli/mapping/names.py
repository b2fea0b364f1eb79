"""Finds the mapping that a name on the command line stands for."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hybridcf.errors import HybridcfError
from worker.settings import Settings, variable

if TYPE_CHECKING:
    from hybridcf.files import ReadOptions, Report
    from hybridcf.files.mapped import MappedFiles
    from hybridcf.mappings.mapping import Mapping
    from worker.sources.file import Source

MAPPING_HELP = "A source's name, a .jsonata file, or segment, ga4 or snowplow."


class Named(NamedTuple):
    mapping: "Mapping"
    source: "Source | None" = None

    def files(self, paths: list[Path], options: "ReadOptions", report: "Report") -> "MappedFiles":
        from hybridcf.files.mapped import MappedFiles

        as_text = self.source is not None and self.source.format == "text"
        return MappedFiles(paths, self.mapping, options, report, as_text)


def find_named(name: str, settings: Settings) -> Named:
    """A source comes before a shipped mapping of the same name, because it may give that one options."""
    import msgspec

    from hybridcf.mappings.mapping import MappingError
    from hybridcf.mappings.shipped import find_mapping
    from worker.sources.file import read_sources

    sources = read_sources(settings)
    if name in sources:
        return Named(sources[name].mapping, sources[name])
    try:
        return Named(find_mapping(name, {}, Path()))
    except MappingError as error:
        known = f" The sources are {', '.join(sources)}." if sources else ""
        raise HybridcfError(f"Cannot use the mapping: {error}.{known}") from None
    except msgspec.ValidationError:
        raise HybridcfError(f"{name} needs options. Give the name of a source in {variable('sources')}.") from None
