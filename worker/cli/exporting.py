"""`hybridcf export`: the state in Redis, as files that `import` restores."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hybridcf.changes.entities import ITEMS, USERS
from hybridcf.changes.interactions import INTERACTIONS
from hybridcf.changes.ratings import RATINGS
from hybridcf.errors import HybridcfError
from hybridcf.messages.encoding import encode
from hybridcf.placements.figures import by_placement
from worker.cli.display import progress_bars
from worker.cli.frame import command
from worker.settings import Settings

if TYPE_CHECKING:
    from hybridcf.engine import Engine
    from hybridcf.files.exported import Manifest


@command("export", ("namespace", "redis"))
def export(
    settings: Settings, folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")]
) -> None:
    """Write all ratings, interactions, users, items, erasures and tuned weights to files that `import` restores.

    The placements and their report are written too; apply those with `hybridcf placements apply`.
    Reads one consistent moment from Redis, and needs neither Kafka nor a worker.
    """
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise HybridcfError(f"{folder} is not an empty folder, and nothing is ever overwritten. Name a new one.")
    from worker.replica.loading import load_engine

    with progress_bars() as bars:
        task = bars.add_task("Reading Redis", total=None)
        engine = load_engine(settings)
        bars.update(task, description="Writing")
        folder.mkdir(parents=True, exist_ok=True)
        try:
            manifest = export_engine(engine, folder)
        except OSError as error:
            raise HybridcfError(f"The export in {folder} is incomplete: {error.strerror}. Export again.") from None
    for name, n_rows in manifest.rows.items():
        print(f"{n_rows:>11,}  {folder / name}")


def export_engine(engine: "Engine", folder: Path) -> "Manifest":
    from hybridcf.files.exported import write_export

    weights = {model: engine.weights(model) for model in engine.model_names}
    entities = {event_type.keyed_by: engine.export(event_type) for event_type in (USERS, ITEMS)}
    if engine.state.experiments.live:
        apart = folder / "experiments"  # `import` would take the report for data if it lay beside the rest.
        apart.mkdir()
        (apart / "placements.toml").write_text(engine.state.experiments.text, encoding="utf-8")
        (apart / "report.json").write_bytes(encode(by_placement(engine.experiment_figures())))
    return write_export(
        folder,
        engine.rating_range,
        engine.export(RATINGS),
        entities["user"].registrations,
        entities["item"].registrations,
        [(side, mark) for side in entities for mark in entities[side].erasure_marks],
        {model: live.values for model, live in weights.items() if live.version},
        engine.export(INTERACTIONS),
        entities["user"].merges,
    )
