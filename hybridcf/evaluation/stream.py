"""Streams the later events through a system, and puts each question at its moment."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from itertools import chain
from typing import NamedTuple

import numpy as np

from hybridcf.answering.in_parallel import in_parallel
from hybridcf.dataset import Dataset
from hybridcf.evaluation.questions import Questions
from hybridcf.evaluation.systems import RepeatingSystem, System

Answers = dict[str, float | list[str]]  # a prediction or a list, by the name that gave it

_RATING = "rating"
_STEPS_IN_PART = 100
_NICENESS = 10


class Step(NamedTuple):
    n_known: int  # the events that are learnt before it
    place: int  # of the event that it is judged by
    question: str


def steps_of(questions: Questions, start: int) -> list[Step]:
    lists = [
        Step(start if question.is_asked_at_start else place, place, name)
        for name, question in questions.lists.items()
        for place in question.right
    ]
    predicted = np.unique(np.concatenate(list(questions.predicted.values())))
    return sorted(lists + [Step(place, place, _RATING) for place in predicted.tolist()])


class Stream:
    """The system has learnt the events before `start`."""

    def __init__(self, data: Dataset, system: System, questions: Questions, start: int, list_length: int) -> None:
        self._data = data
        self._system = system
        self._questions = questions
        self._list_length = list_length
        self._n_learnt = start
        self._n_passed = 0
        self._steps = steps_of(questions, start)

    @contextmanager
    def answers(self, n_processes: int | None) -> Iterator[Iterator[Answers]]:
        """Those of each step, in order. Any children start at once, on the cores that the caller leaves free."""
        starts = range(0, len(self._steps), _STEPS_IN_PART)
        with closing(in_parallel(self._answer_part, starts, nullcontext(), n_processes, _NICENESS)) as parts:
            yield chain(next(parts, ()), chain.from_iterable(parts))

    def _answer_part(self, first: int) -> list[Answers]:
        """A process gets its parts in order. It learns in the same batches through those that others answer."""
        for step in self._steps[self._n_passed : first]:
            self._learn_until(step.n_known)
        self._n_passed = first + _STEPS_IN_PART
        answers = []
        for step in self._steps[first : self._n_passed]:
            self._learn_until(step.n_known)
            ask = self._predictions if step.question == _RATING else self._lists
            answers.append(ask(self._system, step))
        return answers

    def _learn_until(self, n_known: int) -> None:
        if n_known > self._n_learnt:
            self._system.learn(self._data.take(slice(self._n_learnt, n_known)))
            self._n_learnt = n_known

    def _predictions(self, system: System, step: Step) -> Answers:
        case = self._data.user_ids[step.place], self._data.item_ids[step.place], float(self._data.times[step.place])
        guesses = {name: system.predict(name, *case) for name in system.names}
        return {name: float(guess) for name, guess in guesses.items() if guess is not None}

    def _lists(self, system: System, step: Step) -> Answers:
        """A system that lists only new items has none for a question that allows seen ones."""
        question, n = self._questions.lists[step.question], self._list_length
        user_id, now = self._data.user_ids[step.place], float(self._data.times[step.n_known])
        lists = {}
        if not question.allows_seen:
            lists = {name: system.recommend(name, user_id, n, now) for name in system.names}
        elif isinstance(system, RepeatingSystem):
            lists = {name: system.recommend_any(name, user_id, n, now, question.goal) for name in system.any_names}
        return {name: list(items)[:n] for name, items in lists.items()}
