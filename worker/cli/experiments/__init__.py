"""The commands `placements` and `report`."""

from worker.cli.experiments import placements, report

__all__ = ["placements", "report"]
