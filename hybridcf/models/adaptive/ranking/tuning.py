"""A round of the ranking head: each question is fitted on the older cases, and judged alone on the held-out ones."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Floats
from hybridcf.messages.rounds import Metrics, Weights
from hybridcf.models.adaptive.head_result import HeadResult
from hybridcf.models.adaptive.ranking import genes
from hybridcf.models.adaptive.ranking.balance import Figures, Trial, balance, keeps
from hybridcf.models.adaptive.ranking.cases import (
    DISLIKED,
    LATER,
    LIKED,
    MOST_TARGETS,
    Case,
    Prompt,
    Replay,
    draw_prompts,
    lists_at_present,
)
from hybridcf.models.adaptive.ranking.fitting import Rivals, polish, search
from hybridcf.models.adaptive.ranking.formula import Formula
from hybridcf.models.adaptive.ranking.genes import AGAIN, NEW, STRENGTH, gene_matrix, genes_in
from hybridcf.models.adaptive.ranking.learning import learn
from hybridcf.models.adaptive.ranking.strengths import StrengthSearch
from hybridcf.tuning.promotion import wins
from hybridcf.tuning.window import TuningWindow

MIN_FITTED, MIN_HELD_OUT = 50, 20
_LEAST_GAIN = 0.005  # in the mean loss; a smaller one is not worth a new version
_MERIT_NOISE = 0.003
_CLEARLY_LESS_SAME = 0.1
_OF_NEW_ITEMS = NEW, LATER, LIKED, DISLIKED  # The genes of NEW answer all of these.


class Verdict(NamedTuple):
    """How one set of weights did on one right item."""

    loss: float  # NaN if the item was no candidate
    gain: float  # nDCG@10


class Contender(NamedTuple):
    """A whole set of weights, in the form that the head takes."""

    formulas: dict[str, Formula]  # by question
    strengths: Floats


def tune_ranking(
    window: TuningWindow, live: Weights, rng: np.random.Generator, deadline: float
) -> dict[str, HeadResult]:
    """The result of each question that had enough cases. The strengths stand or fall with the first, NEW."""
    kinds, started = window.live.kinds, time.thread_time()
    prompts, replay = draw_prompts(window, rng), Replay(window)
    fitted = [prompt for prompt in prompts if prompt.place < window.n_fit]
    new, curves = _fit(window, replay, fitted, live, rng, started + 0.75 * (deadline - started))
    challenger, holder = (
        Contender({name: Formula.of(weights, name, kinds) for name in curves}, genes.strengths_in(weights, kinds))
        for weights in (genes.replaced(live, new), live)
    )
    held_out = [prompt for prompt in prompts[len(fitted) :] if _genes_for(prompt.question) in curves]
    results = {}
    for question, (won, metrics) in _compare(window, replay, held_out, challenger, holder, deadline).items():
        starts = (f"{question}.", STRENGTH) if question == NEW else f"{question}."
        own = {name: value for name, value in new.items() if name.startswith(starts)}
        results[question] = HeadResult(own, won, metrics, curves[question])
    return results


def _fit(
    window: TuningWindow,
    replay: Replay,
    prompts: list[Prompt],
    live: Weights,
    rng: np.random.Generator,
    deadline: float,
) -> tuple[Weights, dict[str, list[float]]]:
    """New weights, and the curve of each question that they are for."""
    kinds, started = window.live.kinds, time.thread_time()
    sizes = Counter(prompt.question for prompt in prompts for _ in prompt.targets[:MOST_TARGETS])
    sizes[NEW] += sizes.pop(LATER, 0)
    # Each question starts from the one before it, so they are fitted in this order.
    questions = sorted(sizes, key=lambda question: (question != NEW, question != AGAIN, question))
    formulas = {name: Formula.of(live, name, kinds) for name in questions}
    live_strengths = genes.strengths_in(live, kinds)
    rivals = {name: Rivals(sizes[name], formulas[name], name != NEW, rng) for name in questions}
    strength_search, trial = StrengthSearch(window.cases.kinds, live_strengths, formulas[NEW]), Trial()
    stride = keeps(sum(prompt.question == NEW for prompt in prompts))
    # Short of time, the search gets the oldest cases only; none of the held-out slice ever reaches it.
    cases = _until((started + 2 * deadline) / 3, replay.cases(prompts, live_strengths))
    for case in chain(cases, replay.likes_and_dislikes(live_strengths)):
        question = case.prompt.question
        rivals[_genes_for(question)].add(case)
        if question == NEW:
            strength_search.add(case, replay.head)
        if question in _OF_NEW_ITEMS and (question != NEW or rng.integers(stride) == 0):
            trial.add(case, case.table)
    for case in () if window.is_random else _until(deadline, lists_at_present(window, live_strengths)):
        trial.add(case, case.table)

    new: Weights = {}
    curves = {}
    for question in questions:
        own = rivals.pop(question)
        if len((of_next := own.fitting(leaving_out=LATER)).values) < MIN_FITTED:
            continue
        prior = genes.starting_genes(live | new, question, kinds)
        best, curves[question] = search(of_next, genes_in(live, question, kinds), prior, rng, deadline)
        network = learn(of_next, gene_matrix(best), rng, deadline)
        if len(network.outputs):
            best, loss = polish(of_next.beside(network), best, prior, deadline)
            curves[question].append(loss)
        if question == NEW:
            for_both, _ = polish(own.fitting().beside(network), best, prior, deadline)
            del own, of_next  # The round's memory peaks in the next step.
            best, network = balance(trial, network, best, for_both, rng, deadline)
        new |= genes.named(question, best if question == NEW else genes.with_dislikes_of(prior, best))
        new |= network.named(question)
    if (strengths := strength_search.best(rng, deadline)) is not live_strengths:
        names = genes.untuned_strengths(kinds)
        new |= {name: strengths.item(kinds.codes[name.removeprefix(STRENGTH)]) for name in names}
    return new, curves


def _compare(
    window: TuningWindow, replay: Replay, prompts: list[Prompt], new: Contender, live: Contender, deadline: float
) -> dict[str, tuple[bool, Metrics]]:
    """For each question of the contenders: whether the new weights won on these prompts, and the figures of both."""
    verdicts: defaultdict[str, list[tuple[Verdict, Verdict]]] = defaultdict(list)
    users: defaultdict[str, list[int]] = defaultdict(list)
    new_trial, live_trial = Trial(), Trial()
    has_other_strengths = not np.array_equal(new.strengths, live.strengths)
    probes = replay.likes_and_dislikes(live.strengths) if NEW in new.formulas else ()
    for case in chain(_until(deadline, replay.cases(prompts, live.strengths)), probes):
        question = _genes_for(case.prompt.question)
        table = replay.head.signals(case.asker, case.items, new.strengths)[1] if has_other_strengths else case.table
        pairs = zip(
            judge(case, table, new.formulas[question]), judge(case, case.table, live.formulas[question]), strict=True
        )
        verdicts[question] += pairs
        users[question] += [case.asker.user] * len(case.targets)
        if question == NEW:
            new_trial.add(case, table)
            live_trial.add(case, case.table)
    results = {question: _by_loss(question, verdicts[question], users[question]) for question in new.formulas}
    if results.get(NEW, (False, Metrics()))[1].new:
        has_less_loss, metrics = results[NEW]
        ours, theirs = (
            trial.judge(own.formulas[NEW]).figures() for trial, own in ((new_trial, new), (live_trial, live))
        )
        n_items = int(np.count_nonzero(window.live.present("item")))
        metrics = Metrics(metrics.new | _named(ours, n_items), metrics.replaced | _named(theirs, n_items))
        results[NEW] = len(verdicts[NEW]) >= MIN_HELD_OUT and goes_live(ours, theirs, has_less_loss), metrics
    return results


def goes_live(new: Figures, live: Figures, has_less_loss: bool) -> bool:
    """Whether new genes of NEW replace the live ones. A lower loss is not enough if it makes the lists worse."""
    if new.dislikes_attract and not new.attraction <= live.attraction:
        return False
    gain = new.merit - live.merit
    mends_a_fault = (
        live.dislikes_attract and not new.dislikes_attract
    ) or new.sameness < live.sameness - _CLEARLY_LESS_SAME
    return gain > -_MERIT_NOISE and (has_less_loss or mends_a_fault)


def judge(case: Case, table: Floats, formula: Formula) -> list[Verdict]:
    """A verdict for each of the case's right items."""
    scores, verdicts = formula.scores(table, case.situation), []
    for target in case.targets:
        if target < 0:
            verdicts.append(Verdict(np.nan, 0.0))
            continue
        leads = scores - scores[target]
        above = np.count_nonzero(leads > 0) + (np.count_nonzero(leads == 0) - 1) / 2
        verdicts.append(Verdict(np.logaddexp.reduce(leads), (above < 10) / np.log2(above + 2)))
    return verdicts


def _by_loss(question: str, verdicts: list[tuple[Verdict, Verdict]], users: list[int]) -> tuple[bool, Metrics]:
    """Whether the new weights have the lower loss, and the figures of both. A pair is the new verdict and the live."""
    losses, gains = np.reshape(verdicts, (-1, 2, len(Verdict._fields))).T
    ranked = ~np.isnan(losses[0])
    if not ranked.any():
        return False, Metrics()
    prefix = "" if question == NEW else f"{question}_"
    new, live = (
        {f"{prefix}ndcg": float(gain.mean()), f"{prefix}rank_loss": float(loss[ranked].mean())}
        for loss, gain in zip(losses, gains, strict=True)
    )
    new_losses, live_losses = losses[:, ranked]
    is_enough = ranked.sum() >= MIN_HELD_OUT and new_losses.mean() < live_losses.mean() - _LEAST_GAIN
    return bool(is_enough and wins(new_losses, live_losses, np.array(users, np.int32)[ranked])), Metrics(new, live)


def _named(figures: Figures, n_items: int) -> dict[str, float]:
    named = {"ndcg": figures.ndcg, "later_ndcg": figures.later_ndcg, "sameness": figures.sameness}
    named["coverage"] = figures.n_listed / n_items or math.nan
    return {name: value for name, value in named.items() if not math.isnan(value)}


def _genes_for(question: str) -> str:
    return NEW if question in _OF_NEW_ITEMS else question


def _until(deadline: float, cases: Iterable[Case]) -> Iterator[Case]:
    for case in cases:
        yield case
        if time.thread_time() > deadline:
            return
