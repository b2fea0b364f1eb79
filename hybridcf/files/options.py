"""What a user can say about their files. Each field is the flag of the same name."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal
from zoneinfo import ZoneInfo

from hybridcf.files.report import FileError, Remedy

Kind = Literal["ratings", "interactions", "users", "items"]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """None leaves a choice to the file, where the file settles it."""

    kind: Kind | None = None
    user_column: str | None = None
    item_column: str | None = None
    rating_column: str | None = None
    event_column: str | None = None
    value_column: str | None = None
    time_column: str | None = None
    title_column: str | None = None
    columns: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    lists: tuple[str, ...] = ()
    list_separator: str | None = None
    rating: float | None = None
    event: str | None = None
    update: bool = False

    encoding: str | None = None
    separator: str | None = None
    quotes: bool = True
    escapes: Literal["backslash", "none"] | None = None
    decimal: Literal["point", "comma"] | None = None
    ids: Literal["text", "numbers"] | None = None
    dates: Literal["dmy", "mdy", "ymd", "unix", "excel"] | None = None
    timezone: str | None = None
    as_of: float = 0.0

    scale: tuple[float, float] | None = None
    skip_off_scale: bool = False
    events: Mapping[str, str] = field(default_factory=dict, hash=False)  # each declared event, and what it is like
    skip_unknown_events: bool = False
    embedding_length: int | None = None  # that of the embeddings which a running system holds

    def __post_init__(self) -> None:
        try:
            "".encode(self.codec)
        except LookupError:
            raise FileError(f"The encoding {self.encoding} is not known.", Remedy("encoding", "cp1252")) from None
        try:
            ZoneInfo(self.timezone or "UTC")
        except (LookupError, ValueError, OSError):
            raise FileError(f"The zone {self.timezone} is not known.", Remedy("timezone", "Europe/Paris")) from None
        if self.event and self.rating is not None:
            raise FileError("Give every row one event or one rating, not both.")
        if "" in (self.separator, self.list_separator):
            raise FileError("A separator cannot be empty.")

    @property
    def codec(self) -> str:
        """Python's name for the encoding. Its UTF-8 that allows a byte-order mark has a name of its own."""
        name = codecs.lookup(self.encoding or "utf-8").name
        return "utf-8-sig" if name == "utf-8" else name
