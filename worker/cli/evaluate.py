"""`hybridcf evaluate`: how good the lists and predictions are on a user's own files."""

import dataclasses
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hybridcf.errors import HybridcfError
from worker.cli.display import printable, progress_bars, table
from worker.cli.file_options import print_report, with_read_options
from worker.cli.frame import command
from worker.settings import Settings, variable

if TYPE_CHECKING:
    from hybridcf.evaluation import Evaluation
    from hybridcf.files import ReadOptions

_SCALE_HELP = "One end of the scale. By default the ratings decide."


@command("evaluate", ("events",))
@with_read_options
def evaluate_files(
    settings: Settings,
    options: "ReadOptions",
    paths: Annotated[list[Path], typer.Argument(metavar="PATH", help="Whatever `import` reads.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where evaluation.json and .png go.")] = Path("evaluation"),
    model: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this model. Repeatable.")] = None,
    cases: Annotated[int, typer.Option(min=1, help="How many cases each question gets.")] = 3000,
    seed: Annotated[int, typer.Option(min=0, help="Decides the sample and the tuning.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the tables.")] = False,
    rating_min: Annotated[float | None, typer.Option(envvar=variable("rating_min"), help=_SCALE_HELP)] = None,
    rating_max: Annotated[float | None, typer.Option(envvar=variable("rating_max"), help=_SCALE_HELP)] = None,
) -> None:
    """Replay files in time order, and compare the models with simple baselines. Needs no running system."""
    import msgspec

    from hybridcf.evaluation import Baselines, evaluate, presentation
    from hybridcf.evaluation.systems import left_out, model_systems
    from hybridcf.files import Report, load_dataset
    from hybridcf.messages.requests import MODEL_NAMES

    if unknown := set(model or ()) - set(MODEL_NAMES):
        raise HybridcfError(f"--model must be one of {', '.join(MODEL_NAMES)}, not {unknown.pop()}.")
    if rating_min is not None or rating_max is not None:
        given = Settings(
            rating_min=rating_min or 0, rating_max=Settings.rating_max if rating_max is None else rating_max
        )
        options = dataclasses.replace(options, scale=given.rating_range)
    report = Report()
    data = load_dataset(paths, dataclasses.replace(options, events=settings.event_names.declared), report)
    print_report(report)
    if not (models := model_systems(data, model or (), seed=seed)):
        raise HybridcfError("The files hold no ratings, and only --model adaptive learns from interactions.")
    if unusable := left_out(data, model or ()):
        print(f"Left out {' and '.join(unusable)}: the files hold no ratings to go on.", file=sys.stderr)
    out.mkdir(parents=True, exist_ok=True)
    with progress_bars() as bars:
        task = bars.add_task("Starting", total=None)
        result = evaluate(
            data,
            [*models, Baselines()],
            n_cases=cases,
            seed=seed,
            n_processes=None,
            on_progress=lambda stage, done, total: bars.update(task, description=stage, completed=done, total=total),
        )
    encoded = msgspec.json.format(msgspec.json.encode(result))
    print(encoded.decode() if as_json else _as_text(result), flush=True)
    (out / "evaluation.json").write_bytes(encoded + b"\n")
    if find_spec("matplotlib"):
        presentation.save_plot(result, out / "evaluation.png")
        print(f"\nWrote {out / 'evaluation.json'} and {out / 'evaluation.png'}.", file=sys.stderr)
    else:
        print(f"\nWrote {out / 'evaluation.json'}. For a plot too: pip install matplotlib", file=sys.stderr)


def _as_text(result: "Evaluation") -> str:
    from hybridcf.evaluation import presentation

    lines = [*map(printable, presentation.heading(result).split("\n"))]
    for name, group in (result.groups | result.questions).items():
        predictions = f" and {group.n_predictions:,} predictions" if group.n_predictions else ""
        sizes = f"{group.n_lists:,} lists{predictions} for {group.n_users:,} users"
        lines += ["", f"{presentation.group_title(result, name)}: {sizes if group.n_users else 'no cases'}"]
        if group.n_users:
            lines += filter(None, [table(presentation.rows(result, group)), presentation.verdict(group)])
    if result.n_ratings and not result.groups["all"].n_lists:
        lines += ["", "None of the latest ratings counts as liked, so no list was judged. Is --rating-max right?"]
    return "\n".join(lines)
