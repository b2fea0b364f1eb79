"""`hybridcf weights`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from hybridcf.errors import HybridcfError
from worker.cli.display import when
from worker.cli.frame import app, command, with_settings
from worker.cli.tune import REDIS_SETTINGS, AsJson, describe, outcome_of, print_json
from worker.settings import Settings

if TYPE_CHECKING:
    from worker.store import Store
    from worker.store.weights import StoredRound, StoredWeights

Model = Annotated[str, typer.Argument(help="adaptive, threshold or preference.")]

weights = typer.Typer(rich_markup_mode=None)
app.add_typer(weights, name="weights")


def history(
    context: typer.Context,
    settings: Settings,
    last: Annotated[int, typer.Option(min=1, help="How many rounds and versions to show.")] = 12,
    as_json: AsJson = False,
) -> None:
    """Show the live weights and the history of tuning rounds; or roll back, pin and unpin."""
    if context.invoked_subcommand is not None:
        # Otherwise `weights --namespace a pin` would quietly act on the default namespace.
        for name in REDIS_SETTINGS:
            if (source := context.get_parameter_source(name)) is not None and source.name == "COMMANDLINE":
                raise HybridcfError(f"Put --{name} after `{context.invoked_subcommand}`.")
        return
    from hybridcf.messages.requests import MODEL_NAMES
    from worker.store.weights import round_history, weight_history, weights_of
    from worker.tuning.commands import with_store

    async def read(store: "Store") -> dict[str, list[Any]]:
        return {
            "live": [await weights_of(store, model) for model in MODEL_NAMES],
            "versions": await weight_history(store, last),
            "rounds": await round_history(store, last),
        }

    found = with_store(settings, read)
    if as_json:
        return print_json(found)
    _print_section("Live", [_summary(live) for live in found["live"]])
    _print_section("Versions, newest first", [f"{when(old.time)}  {_origin(old)}" for old in found["versions"]])
    _print_section("Rounds, newest first", _round_lines(found["rounds"]))


weights.callback(invoke_without_command=True)(with_settings(history, REDIS_SETTINGS))


@command("rollback", REDIS_SETTINGS, parent=weights)
def rollback(
    settings: Settings,
    model: Model = "adaptive",
    to: Annotated[int | None, typer.Option(min=0, help="A version; 0 is the defaults. Default: the previous.")] = None,
    pin: Annotated[bool, typer.Option(help="Keep the next tuning round from undoing it.")] = True,
) -> None:
    """Make earlier weights live again, as a new version, and pin them."""
    from worker.tuning.commands import roll_back, with_store

    print(_summary(with_store(settings, lambda store: roll_back(store, _checked(model), to, pin))))


@command("pin", REDIS_SETTINGS, parent=weights)
def pin(settings: Settings, model: Model = "adaptive") -> None:
    """Keep tuning from changing a model's weights."""
    _set_pinned(settings, model, True)


@command("unpin", REDIS_SETTINGS, parent=weights)
def unpin(settings: Settings, model: Model = "adaptive") -> None:
    """Let tuning change a model's weights again."""
    _set_pinned(settings, model, False)


def _set_pinned(settings: Settings, model: str, pinned: bool) -> None:
    from worker.tuning.commands import set_pinned, with_store

    print(_summary(with_store(settings, lambda store: set_pinned(store, _checked(model), pinned))))


def _checked(model: str) -> str:
    from hybridcf.messages.requests import MODEL_NAMES

    if model not in MODEL_NAMES:
        raise HybridcfError(f"There is no model {model!r}. Choose one of {', '.join(MODEL_NAMES)}.")
    return model


def _round_lines(rounds: list["StoredRound"]) -> list[str]:
    """Only each model's newest judged round has its figures, because they take many lines. `--json` has all."""
    newest = {each.round.model: each for each in reversed(rounds) if each.round.metrics.new}
    return [f"{when(each.time)}  {describe(each) if each in newest.values() else outcome_of(each)}" for each in rounds]


def _origin(stored: "StoredWeights") -> str:
    origins = {
        "default": "the defaults",
        "tuned": "tuned",
        "rollback": f"a roll-back to version {stored.restores}",
        "topic": "restored from the weights topic",
        "import": "imported",
    }
    return f"{stored.model}: version {stored.version}, {origins[stored.origin]}"


def _summary(live: "StoredWeights") -> str:
    return _origin(live) + (f"; pinned until `hybridcf weights unpin {live.model}`" if live.pinned else "")


def _print_section(title: str, lines: list[str]) -> None:
    print(f"{title}:")
    for line in lines or ["none yet"]:
        print("  " + line.replace("\n", "\n  "))
