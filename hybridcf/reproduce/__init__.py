"""The experiments of the two papers, on the code that serves their models."""

from collections.abc import Callable

import numpy as np

from hybridcf.files import Dataset
from hybridcf.reproduce import fong, zhu
from hybridcf.reproduce.folds import split_into_folds
from hybridcf.reproduce.report import Table

__all__ = ["Table", "reproduce"]


def reproduce(data: Dataset, seed: int = 0, on_progress: Callable[[str, int, int], None] | None = None) -> list[Table]:
    """`on_progress` receives what is being done, the steps so far and their total."""
    zhu_rng, fong_rng, folds_rng = np.random.default_rng(seed).spawn(3)
    folds, n_done = split_into_folds(data, folds_rng), 0

    def step(stage: str) -> None:
        nonlocal n_done
        if on_progress:
            on_progress(stage, n_done, zhu.N_STEPS + fong.N_STEPS)
        n_done += 1

    return [*zhu.experiments(folds, zhu_rng, step), *fong.experiments(folds[0], fong_rng, step)]
