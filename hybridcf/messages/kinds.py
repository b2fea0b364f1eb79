"""The kinds of request. The checks, the schemas, the client and the worker's costs all read this table."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from hybridcf.messages.answers import Prediction, ScoredItem, ScoredUser
from hybridcf.messages.limits import MAX_LIST_LENGTH


class Kind(NamedTuple):
    answer: str  # The field of the answer that holds the result.
    entry: Any = None  # The type of each of the answer's `items`.
    needs: tuple[str, ...] = ()
    needs_one_of: tuple[str, ...] = ()
    takes: tuple[str, ...] = ()  # Optional fields, beside the options that name this kind themselves.
    default_n: int | None = None  # in place of the field's own
    is_large: bool = False  # It may be slow whatever its options are.


KINDS = {
    "recommend": Kind("items", ScoredItem, needs_one_of=("user_id", "user_ids", "history"), takes=("attributes",)),
    "predict": Kind("items", Prediction, needs=("item_ids", "user_id")),
    "rerank": Kind(
        "items", ScoredItem, ("item_ids",), ("user_id", "history"), ("attributes",), default_n=MAX_LIST_LENGTH
    ),
    "trending": Kind("items", ScoredItem, takes=("user_id",)),
    "together": Kind("items", ScoredItem, needs=("item_ids",), takes=("user_id",)),
    "similar_items": Kind("items", ScoredItem, needs_one_of=("item_id", "item_ids"), takes=("user_id",)),
    "similar_users": Kind("items", ScoredUser, needs=("user_id",)),
    "audience": Kind("items", ScoredUser, needs=("item_id",), is_large=True),
    "profile": Kind("profile", needs=("user_id",)),
    "user_data": Kind("user_data", needs=("user_id",), default_n=MAX_LIST_LENGTH, is_large=True),
    "item": Kind("item", needs=("item_id",), is_large=True),
    "status": Kind("status"),
}
ALL_KINDS = frozenset(KINDS)
LIST_KINDS = frozenset(name for name, kind in KINDS.items() if kind.entry in (ScoredItem, ScoredUser))
ITEM_LIST_KINDS = frozenset(name for name, kind in KINDS.items() if kind.entry is ScoredItem)
# `rerank` gives back every id, so nothing that chooses among them applies to it.
CHOOSING_KINDS = LIST_KINDS - {"rerank"}
PAGED_KINDS = LIST_KINDS | {"user_data"}

if TYPE_CHECKING:
    KindName = str
else:
    KindName = Literal[*KINDS]
