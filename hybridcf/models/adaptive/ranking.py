"""The ranking head: gathers evidence for one subject, and scores items by a weighted sum of signals."""

import numpy as np

from hybridcf.kernel import Bools, Doubles, Floats, Indices
from hybridcf.messages.rounds import Weights
from hybridcf.messages.values import liked_from
from hybridcf.models.adaptive import signals, sources
from hybridcf.models.base import Explanation, Subject
from hybridcf.similarity.likeness import most_alike
from hybridcf.similarity.rows import SimilarityRows
from hybridcf.state.growth import grown
from hybridcf.state.state import State


class RankingHead:
    DEFAULTS: Weights = {f"rank.{name}": weight for name, weight in signals.SIGNALS.items()}  # noqa: RUF012

    def __init__(self, state: State, rows: SimilarityRows) -> None:
        self._state, self._rows = state, rows
        self._tally = sources.Tally(
            np.zeros((0, sources.N_COLUMNS), np.float32),
            np.zeros(0, np.int32),
            np.zeros(1, np.int32),
            np.zeros(sources.N_COLUMNS),
        )
        self.set_weights(self.DEFAULTS)

    def set_weights(self, weights: Weights) -> None:
        self._genes = np.array([weights[name] for name in self.DEFAULTS])

    def scores(self, rows: Floats) -> Doubles:
        scores: Doubles = np.einsum("ij,j->i", rows, self._genes)
        return scores

    def explain(self, subject: Subject, items: Indices, now: float) -> list[Explanation]:
        parts = self.signal_rows(subject, now, items=items)[1] * self._genes
        return [Explanation(dict(zip(signals.SIGNALS, row, strict=True)), {}) for row in parts.tolist()]

    def signal_rows(
        self, subject: Subject, now: float, allowed: Bools | None = None, items: Indices | None = None
    ) -> tuple[Indices, Floats]:
        state, index = self._state, self._state.ratings
        n_items = len(state.items)
        if n_items >= len(self._tally.touched):
            sums, touched = grown(self._tally.sums, n_items + 1), grown(self._tally.touched, n_items + 1)
            self._tally = self._tally._replace(sums=sums, touched=touched)
        tally, trend, tokens = self._tally, index.trend.counts(n_items), state.items.attributes.tokens
        similar_users, corated, sequences = self._rows.tables()
        low, high = state.rating_range
        taste = sources.taste_of(subject.values, low, high)
        sources.add_sequences(tally, sequences, subject.items, taste, subject.times, now)
        sources.add_corated(tally, corated, subject.items, taste)
        if subject.user >= 0:
            length = similar_users.length[subject.user]
            peers = similar_users.other[subject.user, :length], similar_users.strength[subject.user, :length]
        else:
            peers = self._rows.peers_of(subject.items, subject.values)
        sources.add_peers(tally, *peers, index.by_user.lists, state.mean_rating, (high - low) / 4)
        if len(subject.items) < 10 and len(subject.attributes.tokens):
            usable = state.n_ratings_of("user") > 0
            others = np.flatnonzero(usable)[-500:].astype(np.int32)
            members = most_alike(
                subject.attributes, others, usable, state.users.attributes.tokens, state.users.rank, 50
            )
            sources.add_segment(tally, *members, index.by_user.lists, liked_from(state.rating_range))
        if allowed is not None:
            alike = signals.touch_alike(tally, subject.items, taste, tokens)
            sources.touch(tally, np.concatenate([trend.leaders, alike]))
            items = signals.candidates(tally, trend.counts, allowed, alike)
        assert items is not None
        rows = signals.signal_rows(
            tally,
            items,
            trend.counts,
            index.by_item.lists,
            tokens,
            subject.items,
            taste,
            n_items,
            state.mean_rating,
            high - low,
        )
        sources.clear(tally)
        return items, rows
