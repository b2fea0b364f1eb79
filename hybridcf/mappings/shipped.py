"""The mappings that come with hybridcf, and the options of each. Their expressions are the files beside this one."""

from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

import msgspec

from hybridcf.mappings.mapping import MAX_EXPRESSION_CHARACTERS, Mapping, MappingError

_TIMED_FROM = 8192  # None of these expressions can take long over a record of fewer characters.


class Options(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """What a shipped mapping finds in `$options`."""


class Segment(Options, frozen=True):
    item_id: str = "product_id"
    events: tuple[str, ...] = ()
    attributes: tuple[str, ...] = ()


class Ga4(Options, frozen=True):
    events: tuple[str, ...] = ()
    merge_on: tuple[str, ...] = ("login", "sign_up", "session_start", "purchase")
    erase_on: tuple[str, ...] = ()


class Snowplow(Options, frozen=True):
    events: tuple[str, ...] = ()
    merge_on: tuple[str, ...] = ("login", "sign_up", "add_to_cart", "transaction")
    erase_on: tuple[str, ...] = ()
    tracking: str = ""


class Debezium(Options, frozen=True):
    """Most of these name a column of the table. An empty one names none."""

    rows: Literal["items", "users", "ratings", "interactions"]
    user_id: str = ""
    item_id: str = ""
    attributes: tuple[str, ...] = ()
    title: str = ""
    available: str = ""
    keep_deleted: bool = False
    rating: str = "rating"
    timestamp: str = ""
    event: str = ""
    event_column: str = "event"
    event_on_delete: str = ""
    value: str = ""
    event_id: str = "id"
    tracking: str = ""

    def __post_init__(self) -> None:
        if self.rows == "items" and not (self.title or self.attributes or self.available):
            raise ValueError("name the columns to take, in title, attributes or available")


SHIPPED: dict[str, type[Options]] = {"segment": Segment, "ga4": Ga4, "snowplow": Snowplow, "debezium": Debezium}


def find_mapping(name: str, options: dict[str, Any], folder: Path) -> Mapping:
    """A shipped mapping, or a file's. Options that a shipped one does not take are a `msgspec.ValidationError`."""
    if name in SHIPPED:
        expression = files(__package__).joinpath(f"{name}.jsonata").read_text("utf-8")
        return Mapping(expression, msgspec.structs.asdict(msgspec.convert(options, SHIPPED[name])), _TIMED_FROM)
    if not name.endswith(".jsonata"):
        raise MappingError(f"{name!r} is none of {', '.join(SHIPPED)}, and no .jsonata file")
    try:
        with (folder / name).open(encoding="utf-8-sig") as file:
            return Mapping(file.read(MAX_EXPRESSION_CHARACTERS + 1), options)
    except (OSError, ValueError) as error:
        raise MappingError(f"{folder / name} cannot be read: {getattr(error, 'strerror', 'it is not UTF-8')}") from None
