"""From a request that names a placement to a plain one."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from hybridcf.messages.answers import Answer
from hybridcf.messages.requests import Request, applies_to
from hybridcf.placements.definitions import Options
from hybridcf.placements.tracking import tracking_of


class Placed(NamedTuple):
    request: Request  # with the variant's options, and no placement
    variant: str
    token: int
    newcomer: str | None  # the user's id, if the experiment has yet to count them
    time: float

    def label(self, answer: Answer[Any]) -> None:
        answer.variant = self.variant
        answer.tracking = tracking_of(self.token)


def with_options(own: Mapping[str, Any], stored: Options) -> dict[str, Any]:
    """A request's own fields, then the stored options, without those that do not apply to the resulting kind.

    >>> with_options({"placement": "cart", "user_id": "u1", "item_id": "i7", "n": 3}, {"kind": "together", "n": 8})
    {'kind': 'together', 'n': 3, 'user_id': 'u1', 'item_ids': ['i7']}
    """
    fields = stored | {name: value for name, value in own.items() if value is not None and name != "placement"}
    kind = fields.get("kind", "recommend")
    if not fields.keys() & {"user_id", "user_ids"}:
        fields.setdefault("history", [])
    # A product's page sends one id, whether a variant lists what is like it or what goes with it.
    if kind == "together" and "item_id" in fields:
        fields.setdefault("item_ids", [fields["item_id"]])
    return {name: value for name, value in fields.items() if applies_to(name, kind)}
