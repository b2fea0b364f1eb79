"""The verbs that ask, as a request and a way to read its answer. Nothing here touches the network.

A verb's `options` are a request's fields. `after` replaces the client's own writes: with `[]` it waits for nothing.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec

from hybridcf.errors import InvalidEventError, RequestError
from hybridcf.messages import columns, frames
from hybridcf.messages.answers import (
    Answer,
    EntryList,
    Failure,
    ItemData,
    Prediction,
    Profile,
    ScoredItem,
    ScoredUser,
    Status,
    UserData,
)
from hybridcf.messages.columns import plain
from hybridcf.messages.kinds import KINDS
from hybridcf.messages.requests import Request, check_request

Result = TypeVar("Result")

_DECODERS = {name: msgspec.json.Decoder(Answer[kind.entry]) for name, kind in KINDS.items()}  # type: ignore[name-defined]


@dataclass
class Question(Generic[Result]):
    fields: dict[str, Any]  # Only what the caller gave is sent, because the defaults are the worker's to choose.
    request: Request  # the same, checked
    read: Callable[[bytes], Result]


def recommend(
    user_id: str | int | None = None,
    n: int | None = None,
    *,
    user_ids: Iterable[str | int] | None = None,
    history: Iterable[Mapping[str, Any]] | None = None,
    attributes: Mapping[str, Any] | None = None,
    **options: Any,
) -> Question[EntryList[ScoredItem]]:
    """The best items for a user, a group (`user_ids`), or a visitor's `history` of steps, oldest first."""
    return _picking(_items, user_id=user_id, user_ids=user_ids, history=history, attributes=attributes, n=n, **options)


def predict(user_id: str | int, item_id: str | int, **options: Any) -> Question[float]:
    """The rating that the user would give the item."""
    return _picking(
        lambda answer: answer.items[0].rating, kind="predict", user_id=user_id, item_ids=[item_id], **options
    )


def predict_many(user_id: str | int, item_ids: Iterable[str | int], **options: Any) -> Question[list[float]]:
    """The ratings that the user would give the items, in the order asked."""
    return _picking(_ratings, kind="predict", user_id=user_id, item_ids=item_ids, **options)


def rerank(user_id: str | int | None, item_ids: Iterable[str | int], **options: Any) -> Question[EntryList[ScoredItem]]:
    """Every one of the items, best first, for a user or for a visitor (`history`)."""
    return _picking(_items, kind="rerank", user_id=user_id, item_ids=item_ids, **options)


def trending(user_id: str | int | None = None, n: int | None = None, **options: Any) -> Question[EntryList[ScoredItem]]:
    """What is popular now. With a user, what they have seen is left out."""
    return _picking(_items, kind="trending", user_id=user_id, n=n, **options)


def together(item_ids: Iterable[str | int], n: int | None = None, **options: Any) -> Question[EntryList[ScoredItem]]:
    """What goes into the same basket or visit as these items."""
    return _picking(_items, kind="together", item_ids=item_ids, n=n, **options)


def similar_items(
    item_id: str | int | None = None, n: int | None = None, **options: Any
) -> Question[EntryList[ScoredItem]]:
    """The items most like this one, or like several (`item_ids`)."""
    return _picking(_items, kind="similar_items", item_id=item_id, n=n, **options)


def similar_users(user_id: str | int, n: int | None = None, **options: Any) -> Question[list[ScoredUser]]:
    """The users most like this one."""
    return _picking(_items, kind="similar_users", user_id=user_id, n=n, **options)


def audience(item_id: str | int, n: int | None = None, **options: Any) -> Question[list[ScoredUser]]:
    """The users who have had no event with the item, and would like it most."""
    return _picking(_items, kind="audience", item_id=item_id, n=n, **options)


def profile(user_id: str | int, **options: Any) -> Question[Profile]:
    """A user's attributes, rating figures and preferred values."""
    return _picking(lambda answer: answer.profile, kind="profile", user_id=user_id, **options)


def user_data(user_id: str | int, **options: Any) -> Question[UserData]:
    """All that is kept of a user, paged by `n` and `offset`."""
    return _picking(lambda answer: answer.user_data, kind="user_data", user_id=user_id, **options)


def item(item_id: str | int, **options: Any) -> Question[ItemData]:
    """What is stored of an item, and its counts."""
    return _picking(lambda answer: answer.item, kind="item", item_id=item_id, **options)


def status(**options: Any) -> Question[Status]:
    """How many users, items, ratings and interactions are being served."""
    return _picking(lambda answer: answer.status, kind="status", **options)


def ask(fields: Mapping[str, Any]) -> Question[Answer[Any]]:
    """Send a request as it is written on the topic. Returns the whole answer, with its source and weights version."""
    return _picking(lambda answer: answer, **fields)


def ask_json(fields: Mapping[str, Any]) -> Question[bytes]:
    """As `ask`, but returns the answer as the worker sent it, an error included."""
    return Question(*_checked(fields), bytes)


def for_each_user(user_ids: Iterable[str | int], options: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The requests of `recommend_many`. A bad id or option is refused before any of them is sent."""
    try:
        users = plain(columns.entries(user_ids, "user_ids"))
        columns.ids(users, "user_ids")
    except InvalidEventError as error:
        raise RequestError("invalid", str(error)) from None
    shared = recommend("anyone", **options).fields
    return [shared | {"user_id": user_id} for user_id in users]


def as_columns(requests: Iterable[Mapping[str, Any]], answers: Iterable[Answer[Any]]) -> frames.ListColumns:
    """The result of `recommend_many`. Raises the first error among the answers."""
    lists = (_items(require_success(answer)) for answer in answers)
    return frames.list_columns((request["user_id"] for request in requests), lists)


def read_answer(kind: str, sent: bytes) -> Answer[Any]:
    answer: Answer[Any] = _DECODERS[kind].decode(sent)
    return answer


def require_success(answer: Answer[Any]) -> Answer[Any]:
    if answer.error is not None:
        raise RequestError(answer.error.code, answer.error.message)
    return answer


def failed(error: RequestError) -> Answer[Any]:
    return Answer(error=Failure(error.code, error.message))


def _picking(pick: Callable[[Any], Any], /, **fields: Any) -> Question[Any]:
    given, request = _checked(fields)
    return Question(given, request, lambda sent: pick(require_success(read_answer(request.kind, sent))))


def _checked(fields: Mapping[str, Any]) -> tuple[dict[str, Any], Request]:
    for name in ("request_id", "reply_to"):
        if fields.get(name) is not None:
            raise RequestError("invalid", f"the client sets {name} itself")
    try:
        given = msgspec.to_builtins(plain(fields))
        return given, check_request(given)
    except (TypeError, RecursionError) as error:
        raise RequestError("invalid", f"the request holds a value that JSON cannot carry: {error}") from None


def _items(answer: Answer[Any]) -> EntryList[Any]:
    return EntryList.of(answer)


def _ratings(answer: Answer[Prediction]) -> list[float]:
    return [prediction.rating for prediction in _items(answer)]
