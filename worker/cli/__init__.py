"""The `hybridcf` command. Each module here adds its commands with `frame.command`, and imports little until run."""

import pkgutil
from importlib import import_module

from worker.cli import frame


def load_commands() -> None:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")


def main() -> None:
    load_commands()
    frame.run()
