"""Which column holds what, and so what kind of file it is."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from hybridcf.files.options import Kind, ReadOptions
from hybridcf.files.report import FileError
from hybridcf.files.table import Table

_USER_WORDS = "user customer client member reviewer visitor account buyer shopper person reader"
_ITEM_WORDS = "item product movie film book article track song game video anime recipe content business listing"


def _id_names(words: str) -> set[str]:
    return {word + ending for word in words.split() for ending in ("id", "number", "no", "key", "code", "uuid")}


# Names are compared without case, spaces and punctuation. An earlier set of a role wins over a later one.
_KNOWN: dict[str, list[set[str]]] = {
    "user": [{"userid"}, _id_names(_USER_WORDS) | {"uid"}, set(_USER_WORDS.split()), {"username"}],
    "item": [
        {"itemid"},
        _id_names(_ITEM_WORDS) | {"iid", "parentasin"},
        {"sku", "asin", "isbn"},
        set(_ITEM_WORDS.split()),
    ],
    "rating": [
        {"rating"},
        {"ratings", "stars", "starrating", "score", "overall", "ratingvalue", "reviewscore", "reviewrating"}
        | {f"{word}rating" for word in ("user", "item", "product", "movie", "book")},
    ],
    "time": [
        {"timestamp"},
        {"unixreviewtime", "unixtime", "datetime", "ratedat", "ratedon", "ratingdate", "reviewdate", "daterated"},
        {"updatedat"},
        {"time", "date", "ts", "createdat", "created", "eventtime", "orderdate"},
    ],
    "title": [{"title"}, {word + end for word in _ITEM_WORDS.split() for end in ("title", "name")}, {"name"}],
    "changed": [{"timestamp"}],
    "available": [{"available"}, {"isavailable"}],
    "attributes": [{"attributes"}],
    "deleted": [{"deleted"}, {"isdeleted"}],
    "id": [{"id"}],
}
# A record far down a JSON file may be the first to have one of an event's optional fields.
_EVENT_FIELDS = {"time": "timestamp", "changed": "timestamp"} | {
    role: role for role in ("title", "available", "attributes", "deleted")
}


@dataclass(frozen=True)
class Columns:
    """The name of the column in each role, if the file has one."""

    kind: Kind
    user: str | None = None
    item: str | None = None
    rating: str | None = None
    time: str | None = None
    title: str | None = None
    available: str | None = None
    attributes: str | None = None
    deleted: str | None = None


def column_name(cell: str) -> str:
    """A header cell as the name of a column, and so of an attribute.

    >>> column_name(" Release Year ")
    'release_year'
    """
    return "_".join(unicodedata.normalize("NFC", cell).replace("\ufeff", "").lower().split())


def key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def is_among(name: str, names: Sequence[str]) -> bool:
    return key(name) in map(key, names)


def flagged_columns(options: ReadOptions) -> dict[str, str]:
    """The column that the user named for each role."""
    names = {role: getattr(options, f"{role}_column") for role in ("user", "item", "rating", "time", "title")}
    return {role: name for role, name in names.items() if name}


def _candidates(role: str, names: Sequence[str], options: ReadOptions) -> list[str]:
    flagged = flagged_columns(options)
    own = flagged.get("time" if role == "changed" else role)
    if own and (found := [name for name in names if key(name) == key(own)]):
        return found
    free = [name for name in names if not is_among(name, [*flagged.values(), *options.ignore])]
    return next(filter(None, ([name for name in free if key(name) in known] for known in _KNOWN[role])), [])


def is_rating_name(name: str, options: ReadOptions) -> bool:
    return bool(_candidates("rating", [name], options))


def header_score(names: Sequence[str], options: ReadOptions) -> int:
    """How much a line looks like a header: 0 without an id column, or else the number of roles that it fills."""
    if not any(_candidates(role, names, options) for role in ("user", "item", "id")):
        return 0
    return sum(bool(_candidates(role, names, options)) for role in _KNOWN)


def find_columns(table: Table, options: ReadOptions) -> Columns:
    def has(role: str) -> bool:
        return bool(_candidates(role, table.names, options))

    def the(*roles: str) -> str | None:
        found = next(filter(None, (_candidates(role, table.names, options) for role in roles)), [])
        if len(found) > 1:
            flag = f"--{roles[0]}-column" if hasattr(options, f"{roles[0]}_column") else "--ignore"
            raise FileError(f"{table.file}: {' or '.join(found)} could be the {roles[0]} column. Choose with {flag}.")
        return found[0] if found else _EVENT_FIELDS.get(roles[0]) if table.cells == "json" else None

    def needed(*roles: str, advice: str = "") -> str:
        if name := the(*roles):
            return name
        raise FileError(
            f"{table.file} has no known {roles[0]} column among {', '.join(table.names)}. "
            f"Name it with --{roles[0]}-column{advice}."
        )

    kind = options.kind or _kind(table, {role for role in _KNOWN if has(role)})
    if kind == "ratings":
        advice = "" if options.kind else ", or pass --kind users or --kind items if these are not ratings"
        user, item = needed("user", advice=advice), needed("item", advice=advice)
        if options.rating is not None and not has("rating"):
            return Columns(kind, user, item, None, the("time"))
        advice = ", give every row one rating with --rating 5" + advice
        return Columns(kind, user, item, needed("rating", advice=advice), the("time"))
    shared = {"time": the("changed"), "attributes": the("attributes"), "deleted": the("deleted")}
    role = "user" if kind == "users" else "item"
    # Beside `id`, a column such as `product` or `customer` is a name, and `sku` is a second way to tell items apart.
    is_named_id = any(key(name).endswith("id") for name in _candidates(role, table.names, options))
    if (
        has("id")
        and has(role)
        and not is_named_id
        and not is_among(flagged_columns(options).get(role, ""), table.names)
    ):
        raise FileError(f"{table.file}: id or {the(role)} could be the {role} column. Choose with --{role}-column.")
    if kind == "users":
        return Columns(kind, user=needed("user", "id"), **shared)
    return Columns(kind, item=needed("item", "id"), title=the("title"), available=the("available"), **shared)


def _kind(table: Table, roles: set[str]) -> Kind:
    file = PurePath(table.file).name.lower()
    # A rating beside one id is more often a file of ratings whose other id is unknown, than an average.
    if {"user", "item"} <= roles or ("rating" in roles and ("title" not in roles or "user" in roles)):
        return "ratings"
    if "rating" in roles and re.search("rating|review", file):
        return "ratings"
    if "user" in roles or "item" in roles:
        return "users" if "user" in roles else "items"
    is_users, is_items = (any(word in file for word in words.split()) for words in (_USER_WORDS, _ITEM_WORDS))
    if is_users != is_items:
        return "users" if is_users else "items"
    if "id" not in roles:
        return "ratings"
    if is_among("title", table.names) or "catalog" in file:
        return "items"
    raise FileError(f"{table.file}: id could be a user's or an item's. Pass --kind users or --kind items.")
