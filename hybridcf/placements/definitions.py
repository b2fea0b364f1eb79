"""What a placements file says, and its checks."""

import math
import re
from pathlib import Path
from typing import Annotated, Any

import msgspec

from hybridcf.errors import RequestError
from hybridcf.messages.kinds import ITEM_LIST_KINDS
from hybridcf.messages.limits import MAX_PLACEMENT_CHARACTERS
from hybridcf.messages.requests import OPTIONS, applies_to, check_request
from hybridcf.toml_file import TomlError, TomlFile, read_toml

MAX_PLACEMENTS = 100
MAX_VARIANTS = 16
ONLY_VARIANT = "default"  # of a placement that names none

_NAME = re.compile(rf"[\w.-]{{1,{MAX_PLACEMENT_CHARACTERS}}}")
_STORABLE = [
    "kind",
    *(name for name, option in OPTIONS.items() if option.is_flag and option.kinds & ITEM_LIST_KINDS),
]
_STORABLE.remove("placement")
_SHARE_TOLERANCE = 0.011  # Three shares of 0.33 will do.

Options = dict[str, Any]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Variant(msgspec.Struct):
    share: Share
    options: Options  # its own


class Placement(msgspec.Struct):
    options: Options  # those that the variants have in common
    variants: Annotated[dict[str, Variant], msgspec.Meta(min_length=1, max_length=MAX_VARIANTS)]

    def options_of(self, variant: str) -> Options:
        return self.options | self.variants[variant].options

    def contrast(self) -> dict[str, tuple[float, Options]]:
        """Each variant's share, and its value of every option in which the variants may differ."""
        varied = {name for variant in self.variants.values() for name in variant.options}
        return {
            name: (variant.share, {option: self.options_of(name).get(option) for option in varied})
            for name, variant in self.variants.items()
        }


class PlacementsFile:
    """A checked file. Each error is a `TomlError` that names the line.

    >>> file = PlacementsFile.of_text("shop.toml", "[home]\\nn = 4\\n[home.variants.long]\\nshare = 1\\nn = 8")
    >>> file.placements["home"].options_of("long")
    {'n': 8}
    """

    def __init__(self, toml: TomlFile[dict[str, Any]]) -> None:
        self.toml = toml
        if len(names := list(toml.content)) > MAX_PLACEMENTS:
            raise toml.error([names[MAX_PLACEMENTS]], f"the limit is {MAX_PLACEMENTS} placements")
        self.placements = {name: self._placement(name, table) for name, table in toml.content.items()}

    @classmethod
    def read(cls, path: Path) -> "PlacementsFile":
        toml = read_toml(path, dict[str, Any])
        if not toml.text.strip():  # A failed download or export leaves such a file.
            raise TomlError(f"{path}: the file is empty. To remove all placements, apply a file with only a comment")
        return cls(toml)

    @classmethod
    def of_text(cls, name: str, text: str) -> "PlacementsFile":
        return cls(TomlFile(name, text, dict[str, Any]))

    def stored_options(self) -> list[tuple[list[str], Any]]:
        """The keys that lead to each option, and its value."""
        tables = []
        for name, placement in self.placements.items():
            tables.append(([name], placement.options))
            tables += [([name, "variants", variant], own.options) for variant, own in placement.variants.items()]
        return [([*keys, option], value) for keys, options in tables for option, value in options.items()]

    def _placement(self, name: str, table: Any) -> Placement:
        options = self._named_table([name], table)
        keys = [name, "variants"]
        tables = options.pop("variants", {ONLY_VARIANT: {"share": 1}})
        if not isinstance(tables, dict) or not 1 <= len(tables) <= MAX_VARIANTS:
            raise self.toml.error(keys, f"give 1 to {MAX_VARIANTS} tables, such as [{name}.variants.control]")
        variants = {variant: self._variant([*keys, variant], own) for variant, own in tables.items()}
        if abs((total := math.fsum(variant.share for variant in variants.values())) - 1) > _SHARE_TOLERANCE:
            raise self.toml.error([*keys, list(variants)[-1], "share"], f"the shares add up to {total:g}, not 1")
        placement = Placement(self._options([name], options), variants)
        for variant in variants:
            self._check_together(name, placement, variant)
        return placement

    def _check_together(self, name: str, placement: Placement, variant: str) -> None:
        """Options that are each sound may still be of no use to the kind, or rule each other out."""
        is_alone, options = list(placement.variants) == [ONLY_VARIANT], placement.options_of(variant)
        keys, own = (
            ([name], options) if is_alone else ([name, "variants", variant], placement.variants[variant].options)
        )
        kind = options.get("kind", "recommend")
        for option in own:
            if "kind" in own and not applies_to(option, kind):
                raise self.toml.error([*keys, option], f"{option} does not apply to {kind}")
        asked = {"user_id": "anyone", "item_ids": ["anything"]} | options
        try:
            check_request({field: value for field, value in asked.items() if applies_to(field, kind)})
        except RequestError as error:
            raise self.toml.error(keys, error.message) from None

    def _variant(self, keys: list[str], table: Any) -> Variant:
        options = self._named_table(keys, table)
        try:
            share = msgspec.convert(options.pop("share", None), Share)
        except msgspec.ValidationError:
            raise self.toml.error([*keys, "share"], "a variant needs a share from 0 to 1, such as 0.5") from None
        return Variant(share, self._options(keys, options))

    def _named_table(self, keys: list[str], table: Any) -> Options:
        if not isinstance(table, dict):
            raise self.toml.error(keys, "an option must stand under the name of its placement or variant, in [ ]")
        if not _NAME.fullmatch(keys[-1]):
            raise self.toml.error(keys, f"a name has 1 to {MAX_PLACEMENT_CHARACTERS} letters, digits, _, - and .")
        return dict(table)

    def _options(self, keys: list[str], table: Options) -> Options:
        options: Options = msgspec.to_builtins(table)  # TOML's dates become text, as in a request.
        for name, value in options.items():
            if name not in _STORABLE:
                raise self.toml.error([*keys, name], f"there is no such option. Choose from {', '.join(_STORABLE)}")
            if name == "kind" and value not in sorted(ITEM_LIST_KINDS):
                raise self.toml.error([*keys, name], f"kind must be one of {', '.join(sorted(ITEM_LIST_KINDS))}")
            try:
                check_request({"placement": keys[0], name: value})
                msgspec.msgpack.encode(value)
            except RequestError as error:
                raise self.toml.error([*keys, name], error.message) from None
            except OverflowError:
                raise self.toml.error([*keys, name], "a number has over 64 bits; put an id in quotes") from None
        return options
