"""Learn the older events, tune once, then stream the rest and ask just before a sample of them."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

import numpy as np

from hybridcf.dataset import Dataset
from hybridcf.errors import HybridcfError
from hybridcf.evaluation.baselines import BASELINES, Baselines
from hybridcf.evaluation.intervals import coverage_estimate, mean_estimate, sameness_estimate
from hybridcf.evaluation.questions import ESTABLISHED_FROM, Places, Questions
from hybridcf.evaluation.results import GROUPS, Evaluation, Group, Scores
from hybridcf.evaluation.stream import Answers, Step, Stream, steps_of
from hybridcf.evaluation.systems import System, model_systems
from hybridcf.messages.values import liked_from

LEARNT_FIRST = 0.8
LIST_LENGTH = 10
MIN_EVENTS = 50

OnProgress = Callable[[str, int, int | None], object]  # a stage, the steps done, and the steps in all if known

_GAINS = [1 / math.log2(2 + rank) for rank in range(LIST_LENGTH)]
_NO_PLACES: Places = np.zeros(0, np.intp)


class EvaluationError(HybridcfError):
    """The data cannot be evaluated."""


def evaluate(
    data: Dataset,
    systems: Sequence[System] | None = None,
    *,
    n_cases: int = 3000,
    seed: int = 0,
    n_processes: int | None = 1,
    on_progress: OnProgress = lambda *_: None,
) -> Evaluation:
    """Measure `systems`, which have learnt no event yet: by default our models and the baselines.

    Every system gets the same cases: `n_cases` predictions, and `n_cases` lists for each question.
    Forked copies of the systems may share the cases out, with the same result: `n_processes`, or with None one a core.
    """
    data = _standing(data.in_time_order(seed))
    if len(data) < MIN_EVENTS:
        what = "ratings" if data.events is None else "events"
        raise EvaluationError(f"A replay needs at least {MIN_EVENTS} {what}, and the files hold {len(data)}.")
    systems = [*model_systems(data, seed=seed), Baselines()] if systems is None else systems
    start = int(LEARNT_FIRST * len(data))
    questions = Questions(data, start, n_cases, seed)
    steps = steps_of(questions, start)
    replay = _Replay(data, questions, [name for system in systems for name in system.names])
    with ExitStack() as running:
        streams: list[Iterator[Answers]] = []
        # The first system is usually the slowest to tune. It goes last, while children replay the others.
        for system in reversed(systems):
            on_progress("Learning", 0, None)
            system.learn(data.take(slice(start)))
            on_progress("Tuning", 0, None)
            system.tune()
            stream = Stream(data, system, questions, start, LIST_LENGTH)
            streams.insert(0, running.enter_context(stream.answers(n_processes)))
        for n_done, (step, *by_system) in enumerate(zip(steps, *streams, strict=True)):
            on_progress("Replaying", n_done, len(steps))
            for answers in by_system:
                replay.note(step, answers)
    n_ratings = int(data.is_rating().sum())
    return Evaluation(
        name=data.name,
        n_ratings=n_ratings,
        n_learnt_first=start,
        dated=bool(data.times[0] < data.times[-1]),
        rating_range=data.rating_range,
        liked_from=liked_from(data.rating_range),
        list_length=LIST_LENGTH,
        established_from=ESTABLISHED_FROM,
        seed=seed,
        groups={group: replay.score("next", questions.listed[group], questions.predicted[group]) for group in GROUPS},
        n_interactions=len(data) - n_ratings,
        questions={
            name: replay.score(name, np.array(list(question.right), np.intp))
            for name, question in questions.lists.items()
            if name != "next" and question.right and replay.lists[name]
        },
    )


def _standing(data: Dataset) -> Dataset:
    """Without withdrawals, and without the ratings that they took back."""
    is_rating = data.is_rating()
    withdrawals = np.flatnonzero(is_rating & np.isnan(data.ratings))
    last_withdrawal = {(data.user_ids[k], data.item_ids[k]): k for k in withdrawals}
    if not last_withdrawal:
        return data
    pairs = zip(data.user_ids, data.item_ids, strict=True)
    return data.take(~is_rating | np.array([k > last_withdrawal.get(pair, -1) for k, pair in enumerate(pairs)]))


class _Replay:
    """Keeps the answers by the name that gave them, and by the place of the event that they are judged by."""

    def __init__(self, data: Dataset, questions: Questions, names: Sequence[str]) -> None:
        self._data = data
        self._questions = questions
        self.lists: dict[str, dict[str, dict[int, Sequence[str]]]] = {
            name: defaultdict(dict) for name in questions.lists
        }
        self.lists["next"] |= {name: {} for name in names}
        self._errors: dict[str, dict[int, float]] = defaultdict(dict)

    def note(self, step: Step, answers: Answers) -> None:
        for name, answer in answers.items():
            if isinstance(answer, float):
                self._errors[name][step.place] = answer - float(self._data.ratings[step.place])
            else:
                self.lists[step.question][name][step.place] = answer

    def score(self, question_name: str, listed: Places, predicted: Places = _NO_PLACES) -> Group:
        question, users = self._questions.lists[question_name], self._questions.users
        lists = {name: [own[place] for place in listed] for name, own in self.lists[question_name].items()}
        right = [question.right[place] for place in listed]
        gains = {name: np.array(list(map(_ndcg, own, right))) for name, own in lists.items()}
        baselines = [name for name in BASELINES if name in lists and len(listed)]
        baseline = max(baselines, key=lambda name: float(gains[name].sum()), default=None)
        scores = {}
        for name, own in lists.items():
            guessed = np.array([place for place in predicted if place in self._errors[name]], np.intp)
            errors = np.array([self._errors[name][place] for place in guessed])
            scores[name] = Scores(
                ndcg=mean_estimate(gains[name], users[listed], (0, 1)),
                hit_rate=mean_estimate(np.sign(gains[name]), users[listed], (0, 1)),
                coverage=coverage_estimate(own, users[listed], self._questions.n_items),
                mae=mean_estimate(np.abs(errors), users[guessed], (0, math.inf)),
                rmse=mean_estimate(errors**2, users[guessed], (0, math.inf), then=np.sqrt),
                sameness=sameness_estimate(own, LIST_LENGTH) if question.is_asked_at_start else None,
            )
            if baseline and name not in BASELINES:
                scores[name].ndcg_over_baseline = mean_estimate(gains[name] - gains[baseline], users[listed], (-1, 1))
        return Group(len(listed), len(predicted), len(np.union1d(users[listed], users[predicted])), baseline, scores)


def _ndcg(items: Sequence[str], right: set[str]) -> float:
    """The gains of the right items in the list, as a share of those of the best list that there could be."""
    return sum(_GAINS[items.index(item)] for item in sorted(right.intersection(items))) / sum(_GAINS[: len(right)])
