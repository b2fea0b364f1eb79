"""`hybridcf dev`: everything on this machine, until it is told to stop."""

import contextlib
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hybridcf.errors import HybridcfError
from worker.cli.frame import ALL_SETTINGS, command, stop_on_signals
from worker.settings import Settings, variable

if TYPE_CHECKING:
    from worker.local import LocalStack

WORKER_SETTINGS = tuple(name for name in ALL_SETTINGS if not name.startswith(("kafka", "redis")))
KAFKA_PORT = 9092
REDIS_PORT = 6379


@command("dev", WORKER_SETTINGS)
def dev(
    settings: Settings,
    folder: Annotated[Path, typer.Option("--dir", help="Where the data and logs are kept.")] = Path(".hybridcf"),
    kafka_port: Annotated[int, typer.Option(min=1, max=65535, help="Kafka's port.")] = KAFKA_PORT,
    redis_port: Annotated[int, typer.Option(min=1, max=65535, help="Redis's port.")] = REDIS_PORT,
    workers: Annotated[int, typer.Option(min=0, help="How many workers to run, on consecutive HTTP ports.")] = 1,
) -> None:
    """Run a local Kafka, Redis and workers until Ctrl-C."""
    from worker.local.stack import Compiler, LocalStack
    from worker.sources.file import read_sources

    read_sources(settings, to_ingest=True)  # A worker would say what is wrong with it only in its log.
    stop_on_signals()
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as cleanup:
        compiler = cleanup.enter_context(Compiler()) if workers else None
        stack = cleanup.enter_context(LocalStack(folder, kafka_port, redis_port))
        if compiler is not None:
            print("Kafka and Redis are up. Starting the workers, which is slow the first time only.", flush=True)
            compiler.wait_for_serving()
        stack.start_workers(settings, workers)
        stay_up(stack, settings)


def stay_up(stack: "LocalStack", settings: Settings) -> None:
    """Say where everything is, then watch over it until a signal arrives."""
    lines = [f"Kafka      {stack.kafka.address}", f"Redis      {stack.redis.url}"]
    lines += [f"Dashboard  {worker.url}/" for worker in stack.workers]
    lines.append(f"Logs       {stack.folder}/*/server.log")
    connected, defaults = stack.connect(settings), Settings()
    exports = [
        f"{variable(name)}={shlex.quote(str(getattr(connected, name)))}"
        for name in ("kafka", "redis", "namespace", "rating_min", "rating_max")
        if getattr(connected, name) != getattr(defaults, name)
    ]
    if exports:
        lines.append(f"To use it from another terminal: export {' '.join(exports)}")
    print(*lines, "Ready. Ctrl-C stops all of it.", sep="\n", flush=True)
    # The others go on, so that one can be killed to see what the rest do.
    for death in stack.deaths():
        print(death, file=sys.stderr)
    raise HybridcfError("Every server has stopped. See their logs, and start again.")
