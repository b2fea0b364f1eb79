"""Replays a data set through the default model twice: with all events in memory, and with a quarter of them.

python -m benchmarks.sleep_quality [--rounds N] [--cases N] [DATA ...]

The tuning rounds are spread evenly over the events that are learnt first, as a worker's would be over time.
"""

import argparse
from typing import Any

import numpy as np

from benchmarks.measuring import data_argument
from hybridcf import Recommender
from hybridcf.changes import Change, EventBatch, Sleep, Wake
from hybridcf.changes.base import Effect
from hybridcf.engine import Engine
from hybridcf.evaluation import Models, evaluate
from hybridcf.evaluation.replay import LEARNT_FIRST
from hybridcf.files import Dataset
from hybridcf.messages.answers import Answer
from hybridcf.messages.requests import Request
from hybridcf.similarity.rows import ALL, DUE_SHARE
from hybridcf.sleep.budget import least_recent
from hybridcf.sleep.people import Fetched, records_of

N_PARTS = 100  # The events that are learnt first come in this many parts, as a stream would bring them.
_EVERYONE = 10**12


class Budgeted(Recommender):
    """It refreshes rows and puts users to sleep as a worker does. No record is stored, so all are at hand."""

    n_kept = _EVERYONE  # events

    def apply(self, change: Change) -> bool:
        if not isinstance(change, EventBatch):
            return super().apply(change)
        named = change.users_named()
        super().apply(Wake(list(records_of(self.state, named, _nobody_stored(named)).values())))
        return super().apply(change)

    def settle(self) -> None:
        self.apply(self.build_rows(self.due_rows(DUE_SHARE, _EVERYONE, ALL), np.inf))
        if self.state.timeline.size > 1.02 * self.n_kept:
            self.apply(Sleep(least_recent(self.state, _EVERYONE, self.n_kept, _EVERYONE)))

    def answer(self, request: Request, now: float, *_: Any, **__: Any) -> Answer[Any]:
        return super().answer(request, now, fetched=_nobody_stored([str(request.user_id)]))

    def _update_rows(self, effect: Effect) -> None:
        Engine._update_rows(self, effect)


def _nobody_stored(user_ids: Any) -> Fetched:
    return Fetched(dict.fromkeys(user_ids), 0)


class BudgetedModels(Models):
    engine: Budgeted
    engine_type = Budgeted

    def __init__(self, data: Dataset, share: float, n_rounds: int) -> None:
        super().__init__(data, ["adaptive"], tuned=n_rounds > 0)
        self.engine.n_kept = int(share * len(data))
        self._part_size = len(data) // N_PARTS
        # The replay itself asks for the last round.
        self._rounds_due = [LEARNT_FIRST * len(data) * k / n_rounds for k in range(1, n_rounds)]

    def learn(self, data: Dataset) -> None:
        for start in range(0, len(data), self._part_size):
            super().learn(data.take(slice(start, start + self._part_size)))
            self.engine.settle()
            if self._rounds_due and start + self._part_size >= self._rounds_due[0]:
                del self._rounds_due[0]
                self.tune()

    def predict(self, name: str, user_id: str, item_id: str, now: float) -> None:
        """Only lists are compared."""


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--cases", type=int, default=3000)
    options, others = parser.parse_known_args(arguments)
    data = data_argument(__doc__, others)
    whole, quarter = (
        evaluate(data, [BudgetedModels(data, share, options.rounds)], n_cases=options.cases) for share in (1, 0.25)
    )
    groups = [{"next": results.groups["all"]} | results.questions for results in (whole, quarter)]
    for name in groups[0]:
        with_all, with_quarter = (each[name].scores["adaptive"].ndcg for each in groups)
        if with_all and with_quarter:
            figures = f"{with_all.value:.4f} with all, {with_quarter.value:.4f} with a quarter"
            print(f"{name:8} nDCG {figures}: {with_quarter.value / with_all.value - 1:+.1%}")


if __name__ == "__main__":
    main()
