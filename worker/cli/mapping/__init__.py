"""The `map` command, and how a name on the command line leads to a mapping."""

from worker.cli.mapping import command

__all__ = ["command"]
