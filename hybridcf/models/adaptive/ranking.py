"""The ranking head: gathers evidence for one subject, and scores items by a weighted sum of signals."""

from typing import ClassVar

import numpy as np

from hybridcf.kernel import Bools, Doubles, Floats, Indices
from hybridcf.messages.rounds import Weights
from hybridcf.messages.values import liked_from
from hybridcf.models.adaptive import content, neighbourhoods, paths, tally
from hybridcf.models.adaptive.influences import influences
from hybridcf.models.adaptive.signals import N_SIGNALS, SIGNALS, signal_table, weighted_sum
from hybridcf.models.base import Explanation, Subject
from hybridcf.similarity.likeness import most_alike
from hybridcf.similarity.rows import SimilarityRows
from hybridcf.state.growth import grown
from hybridcf.state.state import State

CONTEXTS = ("", ".in_session", ".same_day", ".short_history")
HISTORY_READ = 100  # the latest ratings of the subject; no signal looks further back
_SEGMENT_BELOW, _SEGMENT_SIZE = 20, 100  # ratings of the subject; people
_SESSION_SECONDS, _DAY_SECONDS, _SHORT_HISTORY = 120.0, 86_400.0, 5.0

# Every gene, as (context, signal). One whose sign is fixed does not vary with the context.
GENE_PLACES = [(c, s) for c in range(len(CONTEXTS)) for s, signal in enumerate(SIGNALS) if c == 0 or not signal.sign]
GENE_NAMES = [f"rank.{SIGNALS[s].name}{CONTEXTS[c]}" for c, s in GENE_PLACES]
_FLAT_PLACES = np.array([c * N_SIGNALS + s for c, s in GENE_PLACES])


def gene_matrix(genes: Doubles) -> Doubles:
    """Genes in the order of GENE_NAMES, as [context, signal]."""
    matrix = np.zeros(len(CONTEXTS) * N_SIGNALS)
    matrix[_FLAT_PLACES] = genes
    return matrix.reshape(len(CONTEXTS), N_SIGNALS)


def genes_of(matrix: Doubles) -> Doubles:
    return matrix.take(_FLAT_PLACES)


def context_of(subject: Subject, now: float) -> Doubles:
    """How much each of CONTEXTS applies, from 0 to 1."""
    n_ratings = len(subject.times)
    away = abs(now - subject.times.item(-1)) if n_ratings else np.inf
    return np.array(
        [1 / (1 + x) for x in (0, away / _SESSION_SECONDS, away / _DAY_SECONDS, n_ratings / _SHORT_HISTORY)]
    )


class RankingHead:
    """score = sum over signals and contexts of gene[context, signal] * how much the context applies * signal"""

    DEFAULTS: ClassVar[Weights] = {
        name: 0.0 if c else SIGNALS[s].default for name, (c, s) in zip(GENE_NAMES, GENE_PLACES, strict=True)
    }

    def __init__(self, state: State, rows: SimilarityRows) -> None:
        self._state, self._rows = state, rows
        self._tally = tally.tally_for(0)
        self._paths = paths.PathScratch(np.zeros(0, np.int32), np.zeros(0, np.float32))
        self.set_weights(self.DEFAULTS)

    def set_weights(self, weights: Weights) -> None:
        self._genes = gene_matrix(np.array([weights[name] for name in GENE_NAMES]))

    def scored(self, subject: Subject, now: float, among: Bools | Indices) -> tuple[Indices, Doubles]:
        items, table = self.signals(subject, now, among)
        return items, weighted_sum(table, context_of(subject, now) @ self._genes)

    def explain(self, subject: Subject, items: Indices, now: float) -> list[Explanation]:
        parts = self.signals(subject, now, items)[1] * (context_of(subject, now) @ self._genes)[:, None]
        by_source = influences(self._state, self._rows, subject, self._taste(subject)[0], items, parts)
        names = [signal.name for signal in SIGNALS]
        return [
            Explanation(dict(zip(names, own_parts, strict=True)), own_sources)
            for own_parts, own_sources in zip(parts.T.tolist(), by_source, strict=True)
        ]

    def signals(self, subject: Subject, now: float, among: Bools | Indices) -> tuple[Indices, Floats]:
        """Items and their [signal, item] table: for the items given, or for the best candidates under a mask."""
        state, n_items = self._state, len(self._state.items)
        by_item, tokens = state.ratings.by_item.lists, state.items.attributes.tokens
        trend, span = state.ratings.trend.counts(n_items), state.taste_span
        latest_times, mean = state.ratings.trend.times, state.mean_rating
        rated, (taste, mood) = subject.items[-HISTORY_READ:], self._taste(subject)
        if n_items >= len(self._tally.touched):
            self._tally = tally.tally_for(n_items, self._tally)
        try:
            if len(rated):
                self._add_history(subject, rated, taste, now, latest_times.item(-1) if len(latest_times) else now)
            if len(rated) < _SEGMENT_BELOW and len(subject.attributes.tokens):
                self._add_segment(subject)
            (preferred, new_items), chosen = content.profile_and_new_items(rated, taste, tokens, by_item.length), among
            if among.dtype == np.bool_:
                chosen = tally.candidates(
                    self._tally, trend.leaders, new_items, trend.counts, among.view(np.bool_), mood
                )
            items = chosen.view(np.int32)
            matches = content.attribute_matches(items, rated, taste, preferred, tokens)
            return items, signal_table(
                self._tally,
                items,
                matches,
                trend.counts,
                latest_times,
                by_item,
                rated,
                mood,
                mean,
                span,
                liked_from(state.taste_range),
            )
        finally:
            tally.clear(self._tally)

    def _taste(self, subject: Subject) -> tuple[Floats, float]:
        return neighbourhoods.taste_of(subject.values[-HISTORY_READ:], *self._state.taste_range)

    def _add_history(self, subject: Subject, rated: Indices, taste: Floats, now: float, clock: float) -> None:
        state, evidence, times = self._state, self._tally, subject.times[-HISTORY_READ:]
        by_user, by_item = state.ratings.by_user.lists, state.ratings.by_item.lists
        similar_users, corated, sequences = self._rows.tables()
        if len(state.users) > len(self._paths.slot_of_user) or len(state.items) > len(self._paths.weight_of_item):
            self._paths = paths.PathScratch(
                grown(self._paths.slot_of_user, len(state.users)), grown(self._paths.weight_of_item, len(state.items))
            )
        fellows = paths.find_fellows(subject.user, rated, by_item, state.users.rank, self._paths.slot_of_user)
        paths.add_paths(evidence, *fellows, rated, taste, times, by_user, self._paths.weight_of_item)
        neighbourhoods.add_sequences(evidence, sequences, rated, taste, times, now)
        neighbourhoods.add_corated(evidence, corated, rated, taste)
        # A newcomer's row may not be built yet, and is cheap to make.
        if subject.user >= 0 and (length := similar_users.length.item(subject.user)):
            peers = similar_users.other[subject.user, :length], similar_users.strength[subject.user, :length]
        else:
            peers = self._rows.peers_of(subject.user, subject.items, subject.values)
        span = state.taste_span
        neighbourhoods.add_peers(evidence, *peers, by_user, state.mean_rating, span, clock)

    def _add_segment(self, subject: Subject) -> None:
        state = self._state
        usable = state.n_ratings_of("user") > 0
        if subject.user >= 0:
            usable[subject.user] = False
        members = most_alike(subject.attributes, usable, state.users.attributes.tokens, state.users.rank, _SEGMENT_SIZE)
        neighbourhoods.add_segment(self._tally, *members, state.ratings.by_user.lists, *state.taste_range)
