"""Gathers the signals for one asker, and scores items by them."""

import numpy as np

from hybridcf.kernels.compile import Bools, Doubles, Floats, Indices
from hybridcf.messages.values import liked_from
from hybridcf.models.adaptive.ranking.explain import influences
from hybridcf.models.adaptive.ranking.formula import Formula
from hybridcf.models.adaptive.ranking.gathering import gather
from hybridcf.models.adaptive.ranking.query import History, People, Question, Rhythms, World, history_of
from hybridcf.models.adaptive.ranking.signals import PERSONAL, ROW
from hybridcf.models.adaptive.ranking.situation import situation_of
from hybridcf.models.adaptive.ranking.tally import empty_tally
from hybridcf.models.asker import Asker, Steps
from hybridcf.models.base import NO_FAVOUR, Explanation, Favour, Ranker
from hybridcf.similarity.likeness import most_alike
from hybridcf.similarity.rows import SimilarityRows
from hybridcf.similarity.table import row_of
from hybridcf.state.growth import grown
from hybridcf.state.state import State
from hybridcf.state.vectors import NO_VECTORS

SEGMENT_BELOW = 20  # An asker with fewer events has a segment.
SEGMENT_SIZE = 100
_NO_ITEMS, _NO_MASK = np.zeros(0, np.int32), np.zeros(0, np.bool_)
_NO_SEGMENT = _NO_ITEMS, np.zeros(0, np.float32)
_PERSONAL_ROWS = [getattr(ROW, name) for name in PERSONAL]


class RankingHead:
    """It holds no weights: each call takes those that it needs."""

    def __init__(self, state: State, rows: SimilarityRows) -> None:
        self._state, self._rows = state, rows
        self._tally = empty_tally(0, 0)
        self._rhythms = Rhythms(np.zeros(0, np.int64), np.zeros(0, np.float32), np.zeros(0, np.float32))
        self._moves = 0, 0

    def signals(
        self,
        asker: Asker,
        among: Bools | Indices,
        strengths: Floats,
        with_vectors: bool = True,
        favour: Favour = NO_FAVOUR,
    ) -> tuple[Indices, Floats]:
        """Items and their [signal, item] table: for the items given, or for the best candidates under a mask."""
        world, people = self.world(with_vectors), People(*self._peers(asker), *self._segment(asker))
        choice = (among, favour.factors, favour.items) if among.dtype == np.bool_ else (_NO_MASK, favour.factors, among)
        try:
            return gather(world, self._tally, _question(asker, strengths), people, choice)  # type: ignore[arg-type]
        except BaseException:
            self._tally = empty_tally(0, 0)  # Evidence that was left in it would spoil the next answer.
            raise

    def situation(self, asker: Asker) -> Doubles:
        return situation_of(asker, self._state)

    def history(self, asker: Asker, strengths: Floats) -> History:
        return history_of(self.world(), _question(asker, strengths), self._tally.slot_of_item)

    def world(self, with_vectors: bool = True) -> World:
        state, index = self._state, self._state.timeline
        n_users, n_items = len(state.users.ids), len(state.items.ids)
        if n_users > len(self._tally.slot_of_user) or n_items > len(self._tally.slot_of_item):
            self._tally = empty_tally(n_users * 3 // 2, n_items * 3 // 2)
            self._rhythms = Rhythms(*(grown(array, n_items * 3 // 2, -1) for array in self._rhythms))  # type: ignore[arg-type]
        # The counts of changes do not show that buyers have slept or woken, or that a slot has gone to another item.
        if (moves := (index.n_moves, state.items.public.n_given_up)) != self._moves:
            self._moves = moves
            self._rhythms.counted_at[:] = -1
        _, corated, sequences = self._rows.tables()
        low, high = state.taste_range
        return World(
            index.by_user.lists,
            index.by_item.lists,
            corated,
            sequences,
            state.items.attributes.tokens,
            state.text.texts(),
            state.users.rank,
            index.floods,
            index.trend.counts(n_items),
            state.kinds.table,
            index.item_changes,
            index.item_counts,
            index.item_totals,
            self._rhythms,
            state.vectors if with_vectors else NO_VECTORS,
            n_items,
            state.mean_value,
            low,
            high,
            liked_from((low, high)),
        )

    def _peers(self, asker: Asker) -> tuple[Indices, Floats]:
        similar_users = self._rows.tables()[0]
        if asker.user >= 0 and similar_users.length.item(asker.user):
            return row_of(similar_users, asker.user)
        # A visitor keeps no row, and a newcomer's may not be built yet. Both are cheap to make.
        return self._rows.peers_of(asker.user, asker.steps.items, asker.steps.values)

    def _segment(self, asker: Asker) -> tuple[Indices, Floats]:
        if len(asker.steps.items) >= SEGMENT_BELOW or not len(asker.attributes.tokens):
            return _NO_SEGMENT
        users = self._state.users
        usable = self._state.timeline.counts("user") > 0
        if asker.user >= 0:
            usable[asker.user] = False
        return most_alike(asker.attributes, usable, users.attributes.tokens, users.rank, SEGMENT_SIZE)


class BySignals(Ranker):
    """Vectors that the weights ignore add no candidates either, and `with_vectors` says so."""

    def __init__(
        self, head: RankingHead, asker: Asker, formula: Formula, strengths: Floats, with_vectors: bool
    ) -> None:
        self._head, self._asker, self._formula, self._strengths = head, asker, formula, strengths
        self._situation, self._with_vectors = head.situation(asker), with_vectors

    def shortlist(self, allowed: Bools, favour: Favour = NO_FAVOUR) -> tuple[Indices, Doubles]:
        items, table = self._head.signals(self._asker, allowed, self._strengths, self._with_vectors, favour)
        return items, self._formula.scores(table, self._situation)

    def score(self, entities: Indices) -> Doubles:
        return self._formula.scores(self._table(entities), self._situation)

    def explain(self, entities: Indices) -> Explanation:
        parts = self._formula.parts(self._table(entities), self._situation)
        history = self._head.history(self._asker, self._strengths)
        own = Steps(*(column[history.places] for column in self._asker.steps))  # type: ignore[arg-type]
        by_step = influences(self._head.world(), history, entities, parts)
        return Explanation(dict(zip(ROW._fields, parts, strict=True)), by_step, own)

    def has_evidence(self, entities: Indices) -> Bools:
        table = self._table(entities)
        found: Bools = (table[_PERSONAL_ROWS] > 0).any(axis=0) & (table[ROW.disliked_source] == 0)
        return found

    def _table(self, items: Indices) -> Floats:
        return self._head.signals(self._asker, items, self._strengths, self._with_vectors)[1]


def _question(asker: Asker, strengths: Floats) -> Question:
    return Question(asker.user, asker.steps, asker.impressions, asker.now, asker.lists_seen, strengths)
