"""What a user can say about their files. Each field is the flag of the same name."""

import codecs
from dataclasses import dataclass
from typing import Literal
from zoneinfo import ZoneInfo

from hybridcf.files.report import FileError

Kind = Literal["ratings", "users", "items"]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """None leaves a choice to the file, where the file settles it."""

    kind: Kind | None = None
    user_column: str | None = None
    item_column: str | None = None
    rating_column: str | None = None
    time_column: str | None = None
    title_column: str | None = None
    columns: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    lists: tuple[str, ...] = ()
    list_separator: str = "|"
    rating: float | None = None

    encoding: str | None = None
    separator: str | None = None
    quotes: bool = True
    decimal: Literal["point", "comma"] | None = None
    ids: Literal["text", "numbers"] | None = None
    dates: Literal["dmy", "mdy", "ymd", "unix", "excel"] | None = None
    timezone: str | None = None
    as_of: float = 0.0

    scale: tuple[float, float] | None = None
    skip_off_scale: bool = False

    def __post_init__(self) -> None:
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError:
            raise FileError(f"--encoding {self.encoding} is not known. Try cp1252, utf-16 or latin-1.") from None
        try:
            ZoneInfo(self.timezone or "UTC")
        except (LookupError, ValueError, OSError):
            raise FileError(f"--timezone {self.timezone} is not known. Use a name such as Europe/Paris.") from None
        if self.separator == "" or not self.list_separator:
            raise FileError("A separator cannot be empty.")
