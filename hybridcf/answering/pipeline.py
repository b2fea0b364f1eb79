"""The stages that lead from a request to a page of a list, whatever the kind of request and the model.

A list is the ranker's shortlist, and then tiers of the most popular of the rest, each sorted by score.
It does not depend on the page that is asked for, so pages never overlap or skip.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from hybridcf.answering import eligibility
from hybridcf.answering.diversity import DIVERSIFIED, diverse_order, without_near_copies
from hybridcf.answering.rankers.base import TIER
from hybridcf.kernels.compile import Bools, Doubles, Indices, Longs, kernel
from hybridcf.kernels.top_k import best_of
from hybridcf.messages.requests import Request
from hybridcf.models.base import Ranker
from hybridcf.similarity.rows import SimilarityRows
from hybridcf.state.state import State

_THIN_SHORTLIST = 100


@dataclass(slots=True)
class Listing:
    """One list in the making. Each stage fills in or changes the fields from `allowed` on."""

    state: State
    rows: SimilarityRows
    require_catalogue: bool
    request: Request
    now: float
    ranker: Ranker
    left_out: Indices  # such as what the user has seen
    only: Indices | None = None  # If given, nothing else is listed.
    # If given, near-copies of these items, and of those higher up in the list, give way to others.
    unlike: Indices | None = None
    allowed: Bools = field(init=False)  # by index
    entities: Indices = field(init=False)
    scores: Doubles = field(init=False)  # of the first entities, or of all from the stage `score` on
    moves: dict[str, Doubles] = field(default_factory=dict)  # by cause: how far each score was moved

    @property
    def stop(self) -> int:
        return self.request.offset + self.request.n

    @property
    def avoids_near_copies(self) -> bool:
        """A request that has its own `candidates` or `diversity` is taken at its word."""
        is_free = self.request.candidates is None and not self.request.diversity
        return self.unlike is not None and is_free and not self.state.text.texts().is_empty

    @property
    def tie_breaks(self) -> Longs:
        return self.state.registry(self.ranker.side).rank


def eligible(listing: Listing) -> None:
    """Find who or what may be listed, by the catalogue and by `candidates`, `exclude` and `filter`."""
    listing.allowed = eligibility.eligible(
        listing.state, listing.ranker.side, listing.request, listing.require_catalogue, listing.left_out, listing.now
    )
    if listing.only is not None:
        listing.allowed &= np.bincount(listing.only, minlength=len(listing.allowed)) > 0
    listing.ranker.narrow(listing.allowed)


def candidates(listing: Listing) -> None:
    """Choose the few hundred that are worth scoring. A shortlist comes with its scores."""
    allowed = listing.allowed
    if listing.request.candidates is not None or np.count_nonzero(allowed) <= TIER:
        listing.entities = np.flatnonzero(allowed).astype(np.int32)
        listing.scores = np.zeros(0)
        return
    listing.entities, listing.scores = listing.ranker.shortlist(allowed)
    if len(listing.entities) < _THIN_SHORTLIST:  # So little evidence may all be against them.
        allowed[listing.entities] = False
        others = listing.state.most_active(listing.ranker.side, allowed, TIER - len(listing.entities))
        allowed[listing.entities] = True
        listing.entities = np.concatenate([listing.entities, others])


def score(listing: Listing) -> None:
    """Score the candidates that have no score yet."""
    if len(listing.scores) < len(listing.entities):
        missing = listing.ranker.score(listing.entities[len(listing.scores) :])
        listing.scores = np.concatenate([listing.scores, missing])


def rules(listing: Listing) -> None:
    """Apply what the request says about scored candidates, and keep the best of them in order."""
    if not listing.request.fill and len(listing.entities):
        backed = listing.ranker.has_evidence(listing.entities)
        listing.entities, listing.scores = listing.entities[backed], listing.scores[backed]
    is_reordered = listing.request.diversity or listing.avoids_near_copies
    count = max(listing.stop, DIVERSIFIED) if is_reordered else listing.stop
    listing.entities, listing.scores = _best(listing.scores, listing.entities, listing.tie_breaks, count)


def diversify(listing: Listing) -> None:
    """Give up score for variety in the head of the list, as far as `diversity` asks."""
    if diversity := listing.request.diversity:
        side = listing.ranker.side
        overlaps, tokens = listing.rows.tables()[side == "item"], listing.state.registry(side).attributes.tokens
        texts = listing.state.text.texts() if side == "item" else None
        order = diverse_order(listing.entities, listing.scores, diversity, listing.stop, overlaps, tokens, texts)
        listing.entities, listing.scores = listing.entities[order], listing.scores[order]


def thin_out(listing: Listing) -> None:
    """Lower the scores of near-copies, so that a list is not many of one thing, and its scores still descend."""
    if listing.avoids_near_copies and listing.unlike is not None:
        texts = listing.state.text.texts()
        order, scores = without_near_copies(listing.entities, listing.scores, listing.unlike, listing.stop, texts)
        listing.moves["near_copy"] = scores - listing.scores[order]
        listing.entities, listing.scores = listing.entities[order], scores


def page(listing: Listing) -> None:
    """Cut out `n` entries from `offset` on, going on beyond the candidates if they run out."""
    offset, stop = listing.request.offset, listing.stop
    entities, scores = listing.entities[offset:stop], listing.scores[offset:stop]
    moves = {cause: move[offset:stop] for cause, move in listing.moves.items()}
    if len(listing.entities) < stop and listing.request.fill:
        more, own_scores, capped = _beyond_candidates(listing)
        moves = {cause: np.concatenate([move, np.zeros(len(more))]) for cause, move in moves.items()}
        moves["beyond_shortlist"] = np.concatenate([np.zeros(len(scores)), capped - own_scores])
        entities, scores = np.concatenate([entities, more]), np.concatenate([scores, capped])
    listing.entities, listing.scores, listing.moves = entities, scores, moves


STAGES: tuple[Callable[[Listing], None], ...] = (eligible, candidates, score, rules, diversify, thin_out, page)


def _beyond_candidates(listing: Listing) -> tuple[Indices, Doubles, Doubles]:
    """The page's part of the tiers: entities, their scores, and those capped so that the list keeps its order."""
    n_candidates = len(listing.entities)
    first, stop = max(listing.request.offset - n_candidates, 0), listing.stop - n_candidates
    start_of_tier, end_of_tier = first - first % TIER, stop + -stop % TIER
    listing.allowed[listing.entities] = False
    rest = listing.state.most_active(listing.ranker.side, listing.allowed, end_of_tier)[start_of_tier:]
    scores = listing.ranker.score(rest) if len(rest) else np.zeros(0)
    order = np.lexsort((listing.tie_breaks[rest], -scores, np.arange(len(rest)) // TIER))
    capped = np.minimum(np.minimum.accumulate(scores[order]), listing.scores.min(initial=np.inf))
    wanted = slice(first - start_of_tier, stop - start_of_tier)
    return rest[order][wanted], scores[order][wanted], capped[wanted]


@kernel
def _best(scores: Doubles, entities: Indices, rank: Longs, count: int) -> tuple[Indices, Doubles]:
    """The `count` entities with the highest scores, best first, and those scores."""
    places = np.empty(len(scores), np.int32)
    for place in range(len(scores)):
        places[place] = place
    best = best_of(places, scores, entities, rank, count)
    found, found_scores = np.empty(len(best), np.int32), np.empty(len(best))
    for k, place in enumerate(best):
        found[k], found_scores[k] = entities[place], scores[place]
    return found, found_scores
