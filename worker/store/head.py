"""The head: the one small hash that describes a namespace's stored state."""

import secrets
from collections.abc import Mapping

import msgspec

from hybridcf.errors import HybridcfError
from worker.settings import Settings, variable

FORMAT = 1


class StoreError(HybridcfError):
    """Redis is away, or holds something that this worker must not touch."""


class Head(msgspec.Struct, frozen=True):
    format: int
    rating_min: float
    rating_max: float
    erasure_key: str  # hexadecimal
    # Journal positions, in rising order. The records reflect `folded`; the journal starts after `trimmed`.
    trimmed: str
    folded: str
    last: str
    folded_offsets: str = "{}"
    # How many indices the directories of ids cover.
    n_user_ids: int = 0
    n_item_ids: int = 0

    @classmethod
    def new(cls, settings: Settings) -> "Head":
        start = f"0-{new_token()}"
        return cls(FORMAT, *settings.rating_range, secrets.token_hex(16), start, start, start)

    @classmethod
    def parse(cls, fields: Mapping[bytes, bytes]) -> "Head | None":
        if not fields:
            return None
        text = as_text(fields)
        if text.get("format") != str(FORMAT):
            raise StoreError(
                f"Redis holds this namespace in format {text.get('format', 'unknown')}, and this release reads format "
                f"{FORMAT}. Nothing was changed. Upgrade hybridcf, or choose another {variable('namespace')}."
            )
        return msgspec.convert(text, cls, strict=False)

    @property
    def rating_range(self) -> tuple[float, float]:
        return self.rating_min, self.rating_max

    def check_scale(self, settings: Settings) -> None:
        if self.rating_range != settings.rating_range:
            raise StoreError(
                f"The stored ratings are on a scale of {self.rating_min:g} to {self.rating_max:g}, not "
                f"{settings.rating_min:g} to {settings.rating_max:g}. Set {variable('rating_min')} and "
                f"{variable('rating_max')} to match, or choose another {variable('namespace')}."
            )


def as_text(fields: Mapping[bytes, bytes]) -> dict[str, str]:
    return {name.decode(): value.decode() for name, value in fields.items()}


def new_token() -> int:
    return secrets.randbits(62) + 1


def number(position: str) -> int:
    """How many entries the journal had received at this position."""
    return int(position.partition("-")[0])
