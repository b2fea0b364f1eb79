"""`hybridcf demo`: the whole loop on this machine, with a commentary."""

import contextlib
import dataclasses
import shlex
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hybridcf.errors import HybridcfError
from worker.cli.dev import KAFKA_PORT, REDIS_PORT, WORKER_SETTINGS, stay_up
from worker.cli.display import printable
from worker.cli.file_options import print_report, with_read_options
from worker.cli.frame import command, stop_on_signals
from worker.settings import Settings

if TYPE_CHECKING:
    from hybridcf.files import Dataset, ReadOptions

TUNE_BUDGET_S = 8.0  # Someone is watching.


def _port_option(name: str, usual: int) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        min=1, max=65535, help=f"{name}'s port, if not {usual} or a free one."
    )
    return option


@command("demo", WORKER_SETTINGS)
@with_read_options
def demo(
    settings: Settings,
    options: "ReadOptions",
    paths: Annotated[list[Path] | None, typer.Argument(metavar="[PATH]", help="Whatever `import` reads.")] = None,
    shop: Annotated[
        bool, typer.Option("--shop", help="Show a generated shop, with views, carts and purchases.")
    ] = False,
    then_exit: Annotated[bool, typer.Option("--exit", help="Stop everything at the end.")] = False,
    kafka_port: Annotated[int | None, _port_option("Kafka", KAFKA_PORT)] = None,
    redis_port: Annotated[int | None, _port_option("Redis", REDIS_PORT)] = None,
) -> None:
    """Start everything, stream data through Kafka, and show lists, a new event and a tuning round.

    Without PATH it uses generated film ratings. It stays up until Ctrl-C, and keeps nothing.
    """
    from worker.local import LocalStack, free_port
    from worker.local.stack import Compiler

    if shop and paths:
        raise HybridcfError("--shop shows generated data. For your own event log, give only its path.")
    stop_on_signals()
    with contextlib.ExitStack() as cleanup:
        # The compiler takes longest, so it starts before the slow imports.
        compiler = cleanup.enter_context(Compiler())
        from worker.cli.demo.shopping import ShopTour
        from worker.cli.demo.walkthrough import RatingTour, stage

        data, settings = _load(paths, shop, options, settings)
        tour = ShopTour if data.is_interest().sum() > _n_ratings(data) else RatingTour
        if settings.http_port == Settings.http_port:
            settings = dataclasses.replace(settings, http_port=free_port(settings.http_port))
        if settings.tune_budget_s == Settings.tune_budget_s:
            settings = dataclasses.replace(settings, tune_budget_s=TUNE_BUDGET_S)
        folder = cleanup.enter_context(_scratch_folder())
        stack = LocalStack(folder, kafka_port or free_port(KAFKA_PORT), redis_port or free_port(REDIS_PORT))
        with stage("Starting Apache Kafka and Redis"):
            cleanup.enter_context(stack)
        with stage("Compiling the kernels (the first time only)"):
            compiler.wait_for_serving()
        with stage("Starting a worker"):
            stack.start_workers(settings)
        user_id = tour(stack.connect(settings), data, generated=not paths).run(before_tuning=compiler.wait_for_all)
        if not (paths or shop):
            print("\nFor a site with views, carts and purchases in place of ratings: hybridcf demo --shop")
        if not then_exit:
            print(f"\nTry the dashboard, or in another terminal: {_suggestion(user_id)}\n")
            with contextlib.suppress(KeyboardInterrupt):
                stay_up(stack, settings)


def _load(
    paths: list[Path] | None, shop: bool, options: "ReadOptions", settings: Settings
) -> tuple["Dataset", Settings]:
    """The data, and settings whose scale holds its ratings and that declare its events."""
    from hybridcf.files import Report, load_dataset
    from hybridcf.generated import generate, generate_shop

    if paths:
        if settings.rating_range != Settings().rating_range:
            options = dataclasses.replace(options, scale=settings.rating_range)
        data = load_dataset(
            paths, dataclasses.replace(options, events=settings.event_names.declared), report := Report()
        )
        print_report(report)
    else:
        data = generate_shop(until=int(time.time())) if shop else generate()
    if not (_n_ratings(data) or data.is_interest().any()):
        raise HybridcfError("The demo needs ratings, or events such as views, and those files hold none.")
    settings = dataclasses.replace(settings, events=",".join(map("=".join, data.declared.items())))
    low, high = data.rating_range
    if low < settings.rating_min or high > settings.rating_max:
        settings = dataclasses.replace(settings, rating_min=low, rating_max=high)
    return data, settings


def _n_ratings(data: "Dataset") -> int:
    return int((data.ratings == data.ratings).sum())  # NaN is a withdrawal or an interaction.


@contextlib.contextmanager
def _scratch_folder() -> Iterator[Path]:
    """Removed afterwards. After an error the logs stay, since it may point to them, but not the servers' data."""
    folder = Path(tempfile.mkdtemp(prefix="hybridcf-demo-"))
    try:
        yield folder
    except KeyboardInterrupt:
        shutil.rmtree(folder)
        raise
    except BaseException:
        for path in folder.rglob("*"):
            if path.is_file() and path.name != "server.log":
                path.unlink()
        raise
    shutil.rmtree(folder)


def _suggestion(user_id: str) -> str:
    # With its folder, which `make demo` puts on the PATH of this terminal only.
    program = shutil.which("hybridcf") or "hybridcf"
    return printable(shlex.join([program, "recommend", user_id, "--explain"]))
