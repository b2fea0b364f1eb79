"""`hybridcf recommend`, `predict` and `status`: questions to the running system."""

import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hybridcf.errors import HybridcfError
from worker.cli.connection import connect
from worker.cli.display import item_rows, printable, table
from worker.cli.frame import KAFKA_SETTINGS, command
from worker.settings import Settings

if TYPE_CHECKING:
    from hybridcf.messages.answers import Answer

User = Annotated[str, typer.Argument(help="The user's id.")]
Model = Annotated[str, typer.Option(help="adaptive, threshold or preference.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the answer as it was sent.")]
Timeout = Annotated[float, typer.Option(min=0.1, max=3600, help="Seconds to wait for the answer.")]

LOAD_DATA = "Load some with: hybridcf import PATH"


@command("recommend", KAFKA_SETTINGS)
def recommend(
    settings: Settings,
    user: User,
    n: Annotated[int, typer.Option("-n", "--n", help="How many items.")] = 10,
    offset: Annotated[int, typer.Option(help="How many items to skip.")] = 0,
    conditions: Annotated[str, typer.Option("--filter", help='JSON, such as {"year": {"min": 1990}}.')] = "null",
    exclude: Annotated[list[str] | None, typer.Option(help="An item to leave out. May be repeated.")] = None,
    diversity: Annotated[float, typer.Option(help="0 to 1: trades score for variety.")] = 0.0,
    explain: Annotated[bool, typer.Option("--explain", help="Say why each item is there.")] = False,
    model: Model = "adaptive",
    as_json: AsJson = False,
    timeout_s: Timeout = 10.0,
) -> None:
    """List the best items for a user."""
    try:
        parsed = json.loads(conditions)
    except ValueError as error:
        raise HybridcfError(f"""--filter is not JSON ({error}). Write it as: '{{"year": {{"min": 1990}}}}'""") from None

    def show(answer: "Answer[Any]") -> None:
        if answer.items:
            print(table(item_rows(answer.items, offset + 1)))
            if answer.source == "cold_start":
                print(f"User {printable(user)} has no ratings yet, so this is a cold-start list.", file=sys.stderr)
        elif parsed or exclude or offset or answer.source == "personal":
            print("No eligible item is left for this user. Loosen the options, or add items.", file=sys.stderr)
        else:
            print(f"There are no items to recommend yet. {LOAD_DATA}", file=sys.stderr)

    request = {"user_id": user, "n": n, "offset": offset, "filter": parsed, "exclude": exclude, "model": model}
    _ask(settings, request | {"diversity": diversity, "explain": explain}, timeout_s, None if as_json else show)


@command("predict", KAFKA_SETTINGS)
def predict(
    settings: Settings,
    user: User,
    items: Annotated[list[str], typer.Argument(help="The items' ids.")],
    model: Model = "adaptive",
    as_json: AsJson = False,
    timeout_s: Timeout = 10.0,
) -> None:
    """Predict a user's ratings of items."""

    def show(answer: "Answer[Any]") -> None:
        print(table([["Item", "Rating"], *([each.item_id, f"{each.rating:.2f}"] for each in answer.items or ())]))
        if answer.source == "cold_start":
            print(f"User {printable(user)} has no ratings yet, so these are cold-start guesses.", file=sys.stderr)

    request = {"kind": "predict", "user_id": user, "item_ids": items, "model": model}
    _ask(settings, request, timeout_s, None if as_json else show)


@command("status", KAFKA_SETTINGS)
def status(settings: Settings, as_json: AsJson = False, timeout_s: Timeout = 10.0) -> None:
    """Count what is being served."""

    def show(answer: "Answer[Any]") -> None:
        counts = answer.status
        assert counts is not None
        figures = {"Users": counts.n_users, "Items": counts.n_items, "Ratings": counts.n_ratings}
        print(table([[name, f"{count:,}"] for name, count in (figures | {"Stale rows": counts.stale_rows}).items()]))
        if not counts.n_ratings:
            print(f"There are no ratings yet. {LOAD_DATA}", file=sys.stderr)

    _ask(settings, {"kind": "status"}, timeout_s, None if as_json else show)


def _ask(
    settings: Settings, request: dict[str, Any], timeout_s: float, show: Callable[["Answer[Any]"], None] | None
) -> None:
    from hybridcf.client.questions import read_answer, require_success

    with connect(settings, timeout_s) as client:
        sent = client.ask_json(request)
    if show is None:
        sys.stdout.buffer.write(sent + b"\n")
    answer = require_success(read_answer(request.get("kind", "recommend"), sent))
    if show is not None:
        show(answer)
