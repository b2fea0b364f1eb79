"""Answers, and the entries of their lists."""

from typing import Any, Generic, TypeVar

import msgspec

from hybridcf.messages.values import Attributes, Scalar


class Influence(msgspec.Struct, omit_defaults=True):
    """One of the asker's items, with its `rating` or its `event`, and its share of the evidence (negative: against)."""

    item_id: str
    title: str | None
    rating: float | None
    share: float
    event: str | None = None


class Because(msgspec.Struct, omit_defaults=True):
    """What produced a score: the asker's items that counted most, and each signal's part of it. The parts sum to it."""

    items: list[Influence]
    signals: dict[str, float]
    placed_by: str | None = None  # pin, explore or at_most, if that rule gave the entry its place


class ScoredItem(msgspec.Struct, omit_defaults=True):
    item_id: str
    score: float
    title: str | None
    because: Because | None = None


class ScoredUser(msgspec.Struct, omit_defaults=True):
    user_id: str
    score: float
    because: Because | None = None


class Prediction(msgspec.Struct):
    item_id: str
    rating: float


class Profile(msgspec.Struct):
    """`preferred` maps each item attribute to its most frequent value among the items that the user rated or wanted."""

    attributes: Attributes
    n_ratings: int
    mean_rating: float | None
    preferred: dict[str, Scalar]


class StoredRating(msgspec.Struct):
    item_id: str
    rating: float | None  # None for a withdrawal
    timestamp: float


class StoredInteraction(msgspec.Struct):
    item_id: str
    event: str
    timestamp: float
    value: float | None


class TrackedEvent(msgspec.Struct):
    item_id: str
    event: str
    timestamp: float
    tracking: str


class ShownVariant(msgspec.Struct):
    """The first list that an id got in one experiment."""

    placement: str
    variant: str
    timestamp: float


class UserData(msgspec.Struct):
    """All that is kept of a user. Each list of events is one page of it, oldest first, and has its total beside it."""

    attributes: Attributes = {}
    ratings: list[StoredRating] = []
    n_ratings: int = 0
    interactions: list[StoredInteraction] = []
    n_interactions: int = 0
    impressions: list[StoredInteraction] = []
    n_impressions: int = 0
    withdrawals: list[StoredRating] = []
    n_withdrawals: int = 0
    merged: list[str] = []  # the visitors whose events, or some of them, are this user's
    n_merged: int = 0
    merged_attributes: dict[str, Attributes] = {}  # by visitor: those that were sent while it stood for this user
    merged_into: str | None = None  # the user whom this id now stands for
    weights: dict[str, float] = {}  # their own, of the preference model
    tracked: list[TrackedEvent] = []  # the interactions that came with a `tracking`
    n_tracked: int = 0
    variants: list[ShownVariant] = []


class ItemData(msgspec.Struct):
    """What is stored of an item. `events` counts its interactions by name, without those that were taken back."""

    item_id: str
    title: str | None
    attributes: Attributes
    available: bool
    registered: bool
    n_users: int
    n_ratings: int
    mean_rating: float | None
    n_interactions: int
    events: dict[str, int]
    available_until: float | None = None  # in Unix seconds


class Status(msgspec.Struct):
    """`n_uncatalogued`: items with events that were never registered. `n_outdated`: events that lost to newer ones."""

    n_users: int
    n_items: int
    n_ratings: int
    stale_rows: int
    n_uncatalogued: int
    n_outdated: int
    rating_range: tuple[float, float]
    n_interactions: int = 0  # without impressions
    events: dict[str, str] = {}  # each declared event, and the built-in one that it is like
    embedding_length: int | None = None
    n_asleep: int = 0  # of `n_users`: those who are only in Redis


class Failure(msgspec.Struct):
    """`code` is invalid, not_found, timeout, expired or internal. More may be added."""

    code: str
    message: str


Entry = TypeVar("Entry")


class Answer(msgspec.Struct, Generic[Entry], omit_defaults=True):
    """An answer holds `items`, `profile`, `user_data`, `item`, `status` or `error`."""

    request_id: str | None = None
    items: list[Entry] | None = None
    profile: Profile | None = None
    user_data: UserData | None = None
    item: ItemData | None = None
    status: Status | None = None
    descriptions: dict[str, str] | None = None  # With `explain`, plain words for the signals that are named.
    source: str | None = None
    model: str | None = None
    weights_version: int | None = None
    variant: str | None = None  # With `placement`, the variant whose options were used.
    tracking: str | None = None  # With `placement`, what events copy to be credited to this list.
    n_asleep: int | None = None  # Where an answer draws only on the users in memory, how many others there are.
    error: Failure | None = None


class EntryList(list[Entry]):
    """An answer's `items`, with its `variant` and `tracking`. Both are None without a placement."""

    variant: str | None = None
    tracking: str | None = None

    @staticmethod
    def of(answer: Answer[Any]) -> "EntryList[Any]":
        entries = EntryList(answer.items or ())
        entries.variant = answer.variant
        entries.tracking = answer.tracking
        return entries
