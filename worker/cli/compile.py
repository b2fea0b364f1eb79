"""`hybridcf compile`: pay for numba's compiling at install time, not at a worker's start."""

from worker.cli.frame import command


@command("compile")
def compile_kernels() -> None:
    """Compile the kernels now, so that no later start has to."""
    from hybridcf import Recommender

    Recommender().warm_up()
