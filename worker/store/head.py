"""The head: the one small hash that describes a namespace's stored state."""

import json
import secrets
from collections.abc import Iterable, Mapping
from typing import Annotated

import msgspec

from hybridcf.messages.events import Side
from worker.settings import Settings, variable
from worker.store.errors import StoreError, as_text, damage_named

# This release reads every format from 1 to this one, and creates namespaces in this one.
NEWEST_FORMAT = 2

Position = Annotated[str, msgspec.Meta(pattern=r"^\d+-\d+$")]
Count = Annotated[int, msgspec.Meta(ge=0)]

_ADVICE = "The head cannot be set aside. Correct that field, or restore Redis from a backup."
_NAMES_IN_FORMAT_1 = {"compacted": "folded", "compacted_offsets": "folded_offsets"}


class Head(msgspec.Struct, frozen=True):
    format: Annotated[int, msgspec.Meta(ge=1)]
    rating_min: float
    rating_max: float
    erasure_key: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{32}$")]
    # Journal positions, in rising order. The records reflect `compacted`; the journal starts after `trimmed`.
    trimmed: Position
    compacted: Position
    last: Position
    # The Kafka offsets that the records reflect. They are stored as JSON.
    compacted_offsets: dict[str, int] = {}
    # How many indices the records cover.
    n_user_ids: Count = 0
    n_item_ids: Count = 0
    # The generation of the parts that holds those records.
    generation: Count = 0
    # So many of the latest indices of users are not yet in the directories of ids, and have no profile.
    n_unlisted_users: Count = 0

    @classmethod
    def new(cls, settings: Settings) -> "Head":
        start = f"0-{new_token()}"
        return cls(NEWEST_FORMAT, *settings.rating_range, secrets.token_hex(16), start, start, start)

    @classmethod
    def parse(cls, key: str, fields: Mapping[bytes, bytes]) -> "Head | None":
        """Returns None for an empty hash. `key` is only for the message about a damaged one."""
        if not fields:
            return None
        text = {as_text(name): as_text(value) for name, value in fields.items()}
        if text.get("format", "").isdecimal():
            require_readable(int(text["format"]))
        values = {}
        for field in msgspec.structs.fields(cls):
            name = _NAMES_IN_FORMAT_1.get(field.name, field.name) if text.get("format") == "1" else field.name
            with damage_named(key, name, _ADVICE):
                if name in text:
                    value = json.loads(text[name]) if field.name == "compacted_offsets" else text[name]
                    values[field.name] = msgspec.convert(value, field.type, strict=False)
                elif field.required:
                    raise ValueError("it is missing")
        return cls(**values)

    def stored(self, names: Iterable[str] | None = None) -> list[object]:
        """Field, value, field, value... as the hash holds them: all of them, or those named."""
        values = msgspec.structs.asdict(self) | {"compacted_offsets": json.dumps(self.compacted_offsets)}
        return [piece for name in names or values for piece in (name, values[name])]

    @property
    def rating_range(self) -> tuple[float, float]:
        return self.rating_min, self.rating_max

    @property
    def n_indices(self) -> dict[Side, int]:
        return {"user": self.n_user_ids, "item": self.n_item_ids}

    def check_scale(self, settings: Settings) -> None:
        if self.rating_range != settings.rating_range:
            raise StoreError(
                f"The stored ratings are on a scale of {self.rating_min:g} to {self.rating_max:g}, not "
                f"{settings.rating_min:g} to {settings.rating_max:g}. Set {variable('rating_min')} and "
                f"{variable('rating_max')} to match, or choose another {variable('namespace')}."
            )


def require_readable(stored_format: int) -> None:
    if stored_format > NEWEST_FORMAT:
        raise StoreError(
            f"Redis holds this namespace in format {stored_format}, and this release reads formats 1 to "
            f"{NEWEST_FORMAT}. Nothing was changed. Upgrade hybridcf, or choose another {variable('namespace')}."
        )


def new_token() -> int:
    return secrets.randbits(62) + 1


def number(position: str) -> int:
    """How many entries the journal had received at this position."""
    return int(position.partition("-")[0])
