"""The cases that the ranking head is fitted to and judged on, and what it would have seen at each one's moment."""

from collections.abc import Iterable, Iterator
from itertools import cycle
from typing import NamedTuple

import numpy as np

from hybridcf.kernels.compile import Bools, Doubles, Floats, Indices, Longs
from hybridcf.messages.values import liked_from
from hybridcf.models.adaptive.ranking.genes import AGAIN, GOAL, NEW
from hybridcf.models.adaptive.ranking.head import RankingHead
from hybridcf.models.adaptive.ranking.sources import corated
from hybridcf.models.asker import Asker, Impressions, Steps, asker_of
from hybridcf.similarity.rows import SimilarityRows
from hybridcf.state.event_kinds import RATING
from hybridcf.state.interactions import VISIT_SECONDS
from hybridcf.tuning.window import TuningWindow

N_NEW, N_AGAIN, N_FOR_GOALS = 18_000, 12_000, 10_000
MAX_GOALS, MIN_GOAL_EVENTS = 6, 300
# Three more questions are put to the genes of NEW: one list for the following days, and a stranger's first verdict.
LATER, LIKED, DISLIKED = "later", "liked", "disliked"
AT_PRESENT = "at_present"  # A list as it would be sent now. It has no right items, and only shows what lists share.
MOST_TARGETS = 10  # Of a prompt's right items, only so many are fitted.
_MAILINGS_FITTED, _MAILINGS_HELD_OUT, _USERS_A_MAILING = 12, 4, 200
_PROBED_ITEMS = 60
_MOST_SHARE, _LEAST_CAP = 0.01, 100  # One user gives at most this share of the cases, or this many.
_ROW_SHARE = 0.1
_ABSENCES = 0, 3600, 7 * 86_400, 365 * 86_400  # seconds


class Prompt(NamedTuple):
    """A list that is asked for just before one event of the window, and the items that would have been right."""

    place: int
    question: str
    user: int
    targets: list[int]


class Case(NamedTuple):
    prompt: Prompt
    asker: Asker  # valid until the next case
    situation: Doubles
    items: Indices
    table: Floats  # [signal, candidate]
    targets: list[int]  # each of the first right items' place among the candidates, or -1


def draw_prompts(window: TuningWindow, rng: np.random.Generator) -> list[Prompt]:
    """A sample for each question that the window has events for, in order of place."""
    state, events = window.live, window.cases
    table = state.kinds.table
    is_rating = events.kinds == RATING
    wanted = np.where(is_rating, events.values >= liked_from(state.taste_range), ~table.is_against[events.kinds])
    wanted &= ~state.timeline.floods[events.users]
    is_new = wanted if is_rating.all() else wanted & _is_first(window)
    prompts = _mailings(window, is_new, rng)
    wanted = wanted & _within_share(window, wanted, rng)
    prompts += _just_before(window, NEW, window.sample(N_NEW, rng, wanted & is_new))
    if is_rating.all():
        return sorted(prompts)
    prompts += _just_before(window, AGAIN, window.sample(N_AGAIN, rng, wanted))
    counts = np.bincount(events.kinds[wanted & ~is_rating])
    # A goal that is nearly every event asks what `again` does, unless a whole basket is to be foretold.
    goals = [
        kind
        for kind, count in enumerate(counts)
        if count >= MIN_GOAL_EVENTS and (count < 0.9 * wanted.sum() or table.in_basket[kind])
    ]
    goals = sorted(goals, key=lambda kind: (-table.value[kind], state.kinds.names[kind]))[:MAX_GOALS]
    visits = _visit_starts(window)
    for kind in goals:
        question, count = GOAL + state.kinds.names[kind].name, N_FOR_GOALS // len(goals)
        prompts += _just_before(window, question, window.sample(count // 3, rng, wanted & (events.kinds == kind)))
        prompts += _as_visits_start(
            window, question, np.flatnonzero(wanted & (events.kinds == kind)), visits, count // 2, rng
        )
    return sorted(prompts)


def _just_before(window: TuningWindow, question: str, places: Longs) -> list[Prompt]:
    users, items = window.cases.users, window.cases.items
    return [Prompt(place, question, users.item(place), [items.item(place)]) for place in places.tolist()]


def _within_share(window: TuningWindow, wanted: Bools, rng: np.random.Generator) -> Bools:
    """A draw of the events in which no user has so many that they could steer the weights."""
    users = window.cases.users
    cap = max(_LEAST_CAP, _MOST_SHARE * np.count_nonzero(wanted))
    kept: Bools = rng.random(len(users)) * np.bincount(users, wanted)[users] <= cap
    return kept


def _mailings(window: TuningWindow, is_new: Bools, rng: np.random.Generator) -> list[Prompt]:
    """At a few moments, a list for known users, with all that they go on to want in that part of the window."""
    events, by_user, prompts = window.cases, window.live.timeline.by_user.lists, []
    for first, stop, count in ((0, window.n_fit, _MAILINGS_FITTED), (window.n_fit, len(window), _MAILINGS_HELD_OUT)):
        for place in np.linspace(first, (first + 2 * stop) // 3, 1 if window.is_random else count, False, dtype=int):
            later = rng.permutation(place + np.flatnonzero(is_new[place:stop]))
            is_known = window.is_random | (by_user.time[by_user.start[events.users[later]]] < events.times[place])
            targets: dict[int, list[int]] = {}
            for user, item in zip(
                events.users[later[is_known]].tolist(), events.items[later[is_known]].tolist(), strict=True
            ):
                targets.setdefault(user, []).append(item)
            size = _USERS_A_MAILING * (count if window.is_random else 1)
            prompts += [
                Prompt(int(place), LATER, user, targets[user])
                for user in rng.permutation(list(targets))[:size].tolist()
            ]
    return prompts


def _as_visits_start(
    window: TuningWindow, question: str, places: Longs, visits: Longs, count: int, rng: np.random.Generator
) -> list[Prompt]:
    """Prompts at the start of up to `count` visits with any of these places, and not across `n_fit`."""
    targets: dict[int, list[int]] = {}
    for place in rng.permutation(places[(visits[places] < window.n_fit) == (places < window.n_fit)]).tolist():
        targets.setdefault(visits.item(place), []).append(window.cases.items.item(place))
    chosen = rng.permutation(list(targets))[:count].tolist()
    return [Prompt(start, question, window.cases.users.item(start), targets[start]) for start in chosen]


def _visit_starts(window: TuningWindow) -> Longs:
    """For each event, the place of the first one of its visit."""
    users, times = window.cases.users, window.cases.times
    order = np.argsort(users, kind="stable")
    begins = (
        (np.diff(users[order], prepend=-1) != 0) | (np.diff(times[order], prepend=0) > VISIT_SECONDS) | window.is_random
    )
    starts = np.empty(len(users), np.int64)
    starts[order] = order[begins][np.cumsum(begins) - 1]
    return starts


def _is_first(window: TuningWindow) -> Bools:
    """For each event, whether it is the first that its user has with its item."""
    events, n_items = window.cases, np.int64(len(window.live.items))
    history = window.live.timeline.by_user.entries(np.unique(events.users))
    pairs, firsts = np.unique(history.rows * n_items + history.others, return_index=True)
    own_pairs, places = np.unique(events.users * n_items + events.items, return_index=True)
    is_first = np.zeros(len(events.users), np.bool_)
    is_first[places] = events.times[places] == history.times[firsts[np.searchsorted(pairs, own_pairs)]]
    return is_first


def lists_at_present(window: TuningWindow, strengths: Floats) -> Iterator[Case]:
    """Lists after the window's last event, for an even sample of all users. A burst may be under way just now."""
    users = np.flatnonzero(window.live.timeline.counts("user"))
    chosen = users[np.argsort(window.live.users.rank[users])[:_USERS_A_MAILING]].tolist()
    last = len(window) - 1
    return Replay(window, last).cases([Prompt(last, AT_PRESENT, user, []) for user in chosen], strengths)


class Replay:
    """What the head would have seen just before each event. Only the rows that a case reads are built."""

    def __init__(self, window: TuningWindow, first_place: int = 0) -> None:
        self._window, self._past = window, window.before(first_place)
        self._rows = SimilarityRows(self._past)
        self.head = RankingHead(self._past, self._rows)

    def cases(self, prompts: Iterable[Prompt], strengths: Floats) -> Iterator[Case]:
        """The prompts' places ascend, from one call to the next too."""
        past, times = self._past, self._window.cases.times
        # Without an order in time, the weights must hold however long the asker has been away.
        for prompt, absence in zip(prompts, cycle(_ABSENCES if self._window.is_random else [0])):
            self._window.advance(past, prompt.place)
            asker = asker_of(
                past, prompt.user, times.item(prompt.place) + absence, prompt.question not in (NEW, LATER, AT_PRESENT)
            )
            shown = asker.impressions
            if len(shown.times):
                earlier = shown.times < asker.now
                asker = asker._replace(impressions=Impressions(shown.items[earlier], shown.times[earlier]))
            yield self._case(prompt, asker, strengths)

    def likes_and_dislikes(self, strengths: Floats) -> Iterator[Case]:
        """Strangers who have just given one of the most popular items the top rating, or a low one."""
        past = self._past
        now = float(self._window.cases.times.max())
        for item in past.most_active("item", past.present("item"), _PROBED_ITEMS):
            for question, rating in zip((DISLIKED, LIKED), past.taste_range, strict=True):
                # The lowest rating that people really give is often a fifth of the way up.
                value = np.array([0.8 * rating + 0.2 * past.taste_range[1]], np.float32)
                steps = Steps(np.array([item]), value, np.array([now - 30]), np.full(1, RATING, np.uint8))
                yield self._case(Prompt(0, question, -1, []), asker_of(past, -1, now)._replace(steps=steps), strengths)

    def _case(self, prompt: Prompt, asker: Asker, strengths: Floats) -> Case:
        own_row = np.array([asker.user] if asker.user >= 0 else [], np.int32)
        self._rows.refresh(own_row, asker.steps.items[-corated.DEPTH :], _ROW_SHARE)
        allowed = self._past.present("item")
        allowed[asker.left_out(self._past)] = False
        items, table = self.head.signals(asker, allowed, strengths)
        targets = [next(iter((items == target).nonzero()[0].tolist()), -1) for target in prompt.targets[:MOST_TARGETS]]
        return Case(prompt, asker, self.head.situation(asker), items, table, targets)
