"""`hybridcf worker`."""

from worker.cli.frame import command
from worker.settings import Settings


@command("worker")
def worker(settings: Settings) -> None:
    """Run one worker. Run more for more capacity."""
    from worker.app import run

    run(settings)
