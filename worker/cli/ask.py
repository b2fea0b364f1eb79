"""`hybridcf recommend`, `status` and the other questions to the running system."""

import sys
from collections.abc import Callable
from typing import Annotated, Any

import msgspec
import typer

from hybridcf.client.questions import read_answer, require_success
from hybridcf.messages.answers import Answer
from worker.cli.connection import connect
from worker.cli.display import event_rows, field_rows, item_rows, printable, table
from worker.cli.frame import KAFKA_SETTINGS, command
from worker.cli.request_flags import with_options_of
from worker.settings import Settings

User = Annotated[str, typer.Argument(help="The user's id.")]
Items = Annotated[list[str], typer.Argument(help="The items' ids.")]
Options = dict[str, Any]
AsJson = Annotated[bool, typer.Option("--json", help="Print the answer as it was sent.")]
Timeout = Annotated[float, typer.Option(min=0.1, max=3600, help="Seconds to wait for the answer.")]

LOAD_DATA = "Load some with: hybridcf import PATH"
_NARROWING_OPTIONS = {"filter", "exclude", "candidates", "offset", "seen", "fill"}


@command("recommend", KAFKA_SETTINGS)
@with_options_of("recommend")
def recommend(
    settings: Settings,
    user: Annotated[str | None, typer.Argument(help="The user's id. A visitor has only --history.")] = None,
    as_json: AsJson = False,
    timeout_s: Timeout = 10.0,
    *,
    options: Options,
) -> None:
    """List the best items for a user."""
    if user is None and options["history"] is None:
        raise typer.BadParameter("Give a user's id, or --history.")
    _list(settings, {"user_id": user, **options}, timeout_s, as_json)


@command("rerank", KAFKA_SETTINGS)
@with_options_of("rerank")
def rerank(
    settings: Settings,
    user: User,
    items: Items,
    as_json: AsJson = False,
    timeout_s: Timeout = 10.0,
    *,
    options: Options,
) -> None:
    """Put items in the best order for a user."""
    _list(settings, {"kind": "rerank", "user_id": user, "item_ids": items, **options}, timeout_s, as_json)


@command("trending", KAFKA_SETTINGS)
@with_options_of("trending")
def trending(
    settings: Settings,
    user: Annotated[str | None, typer.Argument(help="A user whose own items are left out.")] = None,
    as_json: AsJson = False,
    timeout_s: Timeout = 10.0,
    *,
    options: Options,
) -> None:
    """List what is popular now."""
    _list(settings, {"kind": "trending", "user_id": user, **options}, timeout_s, as_json)


@command("together", KAFKA_SETTINGS)
@with_options_of("together")
def together(
    settings: Settings, items: Items, as_json: AsJson = False, timeout_s: Timeout = 10.0, *, options: Options
) -> None:
    """List what goes into the same basket or visit as some items."""
    _list(settings, {"kind": "together", "item_ids": items, **options}, timeout_s, as_json)


@command("similar", KAFKA_SETTINGS)
@with_options_of("similar_items")
def similar(
    settings: Settings, items: Items, as_json: AsJson = False, timeout_s: Timeout = 10.0, *, options: Options
) -> None:
    """List the items that are most like some items."""
    _list(settings, {"kind": "similar_items", "item_ids": items, **options}, timeout_s, as_json)


@command("predict", KAFKA_SETTINGS)
@with_options_of("predict")
def predict(
    settings: Settings,
    user: User,
    items: Items,
    as_json: AsJson = False,
    timeout_s: Timeout = 10.0,
    *,
    options: Options,
) -> None:
    """Predict a user's ratings of items."""

    def show(answer: Answer[Any]) -> None:
        print(table([["Item", "Rating"], *([each.item_id, f"{each.rating:.2f}"] for each in answer.items or ())]))
        if answer.source != "personal":
            print(f"User {printable(user)} has no ratings yet, so these are cold-start guesses.", file=sys.stderr)

    request = {"kind": "predict", "user_id": user, "item_ids": items, **options}
    _ask(settings, request, timeout_s, None if as_json else show)


@command("user", KAFKA_SETTINGS)
@with_options_of("user_data")
def user_data(
    settings: Settings, user: User, as_json: AsJson = False, timeout_s: Timeout = 10.0, *, options: Options
) -> None:
    """Show all that is kept of a user."""

    def show(answer: Answer[Any]) -> None:
        assert answer.user_data is not None
        fields = msgspec.structs.asdict(answer.user_data)
        events = [
            each for name in ("ratings", "withdrawals", "interactions", "impressions") for each in fields.pop(name)
        ]
        print(table(field_rows(msgspec.to_builtins(fields))))
        if events:
            print(f"\n{table(event_rows(events))}")

    _ask(settings, {"kind": "user_data", "user_id": user, **options}, timeout_s, None if as_json else show)


@command("item", KAFKA_SETTINGS)
def item_data(
    settings: Settings,
    item: Annotated[str, typer.Argument(help="The item's id.")],
    as_json: AsJson = False,
    timeout_s: Timeout = 10.0,
) -> None:
    """Show what is stored of an item, and its counts."""

    def show(answer: Answer[Any]) -> None:
        print(table(field_rows(msgspec.to_builtins(answer.item))))

    _ask(settings, {"kind": "item", "item_id": item}, timeout_s, None if as_json else show)


@command("status", KAFKA_SETTINGS)
def status(settings: Settings, as_json: AsJson = False, timeout_s: Timeout = 10.0) -> None:
    """Count what is being served."""

    def show(answer: Answer[Any]) -> None:
        counts = answer.status
        assert counts is not None
        figures = {
            "Users": counts.n_users,
            "Items": counts.n_items,
            "Ratings": counts.n_ratings,
            "Interactions": counts.n_interactions,
            "Stale rows": counts.stale_rows,
        }
        print(table([[name, f"{count:,}"] for name, count in figures.items()]))
        if not (counts.n_ratings or counts.n_interactions):
            print(f"There are no ratings or interactions yet. {LOAD_DATA}", file=sys.stderr)

    _ask(settings, {"kind": "status"}, timeout_s, None if as_json else show)


def _list(settings: Settings, request: dict[str, Any], timeout_s: float, as_json: bool) -> None:
    """Ask for a list of items, and print it."""
    given = {name: value for name, value in request.items() if value is not None}

    def show(answer: Answer[Any]) -> None:
        if answer.variant is not None:
            print(f"Variant {printable(answer.variant)}, tracking {answer.tracking}", file=sys.stderr)
        if answer.items:
            print(table(item_rows(answer.items, given.get("offset", 0) + 1, answer.descriptions)))
            if answer.source == "cold_start" and "user_id" in given:
                user = printable(given["user_id"])
                print(f"User {user} has no events yet, so this is a cold-start list.", file=sys.stderr)
        elif answer.source == "personal" or given.keys() & {*_NARROWING_OPTIONS, "item_ids"}:
            print("No eligible item is left. Loosen the options, or add items.", file=sys.stderr)
        else:
            print(f"There are no items to recommend yet. {LOAD_DATA}", file=sys.stderr)

    _ask(settings, given, timeout_s, None if as_json else show)


def _ask(
    settings: Settings, request: dict[str, Any], timeout_s: float, show: Callable[[Answer[Any]], None] | None
) -> None:
    with connect(settings, timeout_s) as client:
        sent = client.ask_json(request)
    if show is None:
        sys.stdout.buffer.write(sent + b"\n")
    answer = require_success(read_answer(request.get("kind", "recommend"), sent))
    if show is not None:
        show(answer)
