"""`hybridcf compile`: pay for numba's compiling at install time, not at a worker's start."""

import os

from worker.cli.frame import command


@command("compile")
def compile_kernels() -> None:
    """Compile the kernels now, so that no later start has to."""
    from hybridcf.warm_up import LATER, SERVING
    from worker.runtime import kernels

    kernels.load(SERVING)
    # `dev` and `demo` start their workers at this line.
    print(
        "The kernels for events and lists are compiled. Those for tuning and the published models follow.", flush=True
    )
    os.nice(kernels.NICENESS_FOR_LATER)
    kernels.load(reversed(LATER))
