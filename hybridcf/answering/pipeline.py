"""The stages that lead from a request to a page of a list, whatever the kind of request and the model.

A ranked list is the ranker's shortlist, and then tiers of the most popular of the rest, each sorted by score. The rules
then deal it out over pages. Neither depends on the page that is asked for, so pages never overlap or skip.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from hybridcf.answering import eligibility
from hybridcf.answering.diversity import DIVERSIFIED, diverse_order, without_near_copies
from hybridcf.answering.rankers.base import TIER
from hybridcf.answering.rules.arranging import LOOK_AHEAD, NO_PINS, RULES, Paging, Pins, arranged, caps_of, take_pins
from hybridcf.answering.rules.boosts import Boosted, BoostTables
from hybridcf.answering.rules.exploring import exploration
from hybridcf.kernels.compile import Bools, Doubles, Indices, Longs, kernel
from hybridcf.kernels.top_k import best_of
from hybridcf.messages.limits import MAX_LIST_LENGTH
from hybridcf.messages.requests import Request
from hybridcf.models.base import Ranker
from hybridcf.similarity.rows import SimilarityRows
from hybridcf.state.state import State

_THIN_SHORTLIST = 100
_NO_SCORES: Doubles = np.zeros(0)
_NO_ENTITIES: Indices = np.zeros(0, np.int32)


class Entries(NamedTuple):
    """A part of a list."""

    entities: Indices
    scores: Doubles
    moves: dict[str, Doubles]  # by cause: how far each score was moved from the ranker's
    placed_by: list[str | None] | None = None  # the rule that gave each its place, if any did


@dataclass(slots=True)
class Listing:
    """One list in the making. Each stage fills in or changes the ranker and the fields from `allowed` on."""

    state: State
    rows: SimilarityRows
    boost_tables: BoostTables
    require_catalogue: bool
    request: Request
    now: float
    ranker: Ranker
    left_out: Indices  # such as what the user has seen
    only: Indices | None = None  # If given, nothing else is listed.
    # If given, near-copies of these items, and of those higher up in the list, give way to others.
    unlike: Indices | None = None
    allowed: Bools = field(init=False)  # by slot
    pins: Pins = NO_PINS
    entities: Indices = field(init=False)  # the candidates
    scores: Doubles = field(init=False)  # of the first entities, or of all from the stage `score` on

    @property
    def avoids_near_copies(self) -> bool:
        """A request that has its own `candidates` or `diversity` is taken at its word."""
        if self.unlike is None or self.request.candidates is not None or self.request.diversity:
            return False
        return not self.state.text.texts().is_empty

    def most_popular(self, allowed: Bools, count: int) -> Indices:
        if isinstance(self.ranker, Boosted):
            return self.ranker.most_popular(allowed, count)
        return self.state.most_active(self.ranker.side, allowed, count)


def eligible(listing: Listing) -> None:
    """Find who or what may be listed, by the catalogue and by `candidates`, `exclude` and `filter`."""
    listing.allowed = eligibility.eligible(
        listing.state, listing.ranker.side, listing.request, listing.require_catalogue, listing.left_out, listing.now
    )
    if listing.only is not None:
        listing.allowed &= eligibility.mask_of(len(listing.allowed), listing.only)
    listing.ranker.narrow(listing.allowed)


def steer(listing: Listing) -> None:
    """Set the pinned items aside, and have every score reflect the boosts."""
    if listing.request.pin:
        listing.pins = take_pins(listing.state, listing.request, listing.allowed)
    if listing.request.boost:
        listing.ranker = Boosted(listing.ranker, listing.state, listing.boost_tables.of(listing.request.boost))


def candidates(listing: Listing) -> None:
    """Choose the few hundred that are worth scoring. A shortlist comes with its scores."""
    allowed, ranker = listing.allowed, listing.ranker
    if listing.request.candidates is not None or np.count_nonzero(allowed) <= TIER:
        listing.entities, listing.scores = allowed.nonzero()[0].astype(np.int32), _NO_SCORES
        return
    listing.entities, listing.scores = ranker.shortlist(allowed)
    n_promising = len(listing.entities)
    if isinstance(ranker, Boosted) and ranker.buries:
        n_promising = int(np.count_nonzero(ranker.factors.take(listing.entities) >= 1))
    if n_promising < _THIN_SHORTLIST:  # So little evidence may all be against them.
        allowed[listing.entities] = False
        others = listing.most_popular(allowed, TIER - n_promising)
        allowed[listing.entities] = True
        listing.entities = np.concatenate([listing.entities, others])


def score(listing: Listing) -> None:
    """Score the candidates that have no score yet."""
    if len(listing.scores) < len(listing.entities):
        missing = listing.ranker.score(listing.entities[len(listing.scores) :])
        listing.scores = np.concatenate([listing.scores, missing])


def keep_backed(listing: Listing) -> None:
    """Without `fill`, drop the candidates that nothing speaks for."""
    if not listing.request.fill and len(listing.entities):
        backed = listing.ranker.has_evidence(listing.entities)
        listing.entities, listing.scores = listing.entities[backed], listing.scores[backed]


STAGES: tuple[Callable[[Listing], None], ...] = (eligible, steer, candidates, score, keep_backed)


def page(listing: Listing) -> Entries:
    """Run the stages, and give the `n` entries from `offset` on. For `rerank` it gives them all."""
    for stage in STAGES:
        stage(listing)
    request = listing.request
    drops_none = request.kind == "rerank"
    first, stop = (0, MAX_LIST_LENGTH) if drops_none else (request.offset, request.offset + request.n)
    if len(listing.pins.items) or request.at_most or request.explore:
        return _by_the_rules(listing, Paging(request.offset, request.n, first, stop, drops_none))
    return _ranked(listing, first, stop)


def _by_the_rules(listing: Listing, paging: Paging) -> Entries:
    """Only as much of the list is ranked as the dealing turns out to need."""
    state, request, stop = listing.state, listing.request, paging.stop
    explored = exploration(state, request, listing.allowed, listing.entities, listing.now)
    caps = caps_of(state, request)
    depth = first_depth = 2 * stop if request.at_most else stop
    while True:
        ranked = _ranked(listing, 0, depth)
        is_whole = len(ranked.entities) < depth
        deal = partial(arranged, ranked.entities, ranked.scores, is_whole, listing.pins, explored, caps, paging)
        dealt = deal(_NO_ENTITIES)
        # If no candidate fits either, it is likely that nothing does, and scoring the rest would be wasted.
        if dealt.needs_more and depth == first_depth and not deal(listing.entities).needs_more:
            dealt = deal(_within_reach(listing, stop))
        if not dealt.needs_more:
            break
        n_candidates = len(listing.entities)
        depth = min(4 * depth, n_candidates) if depth < n_candidates else max(2 * depth, stop + LOOK_AHEAD)
    if not request.explain:
        return Entries(dealt.items, dealt.scores, {})
    # The rank -1 finds the 0 at the end.
    moves = {cause: np.append(move, 0)[dealt.ranks] for cause, move in ranked.moves.items()}
    return Entries(dealt.items, dealt.scores, moves, [RULES[code] for code in dealt.rules.tolist()])


def _within_reach(listing: Listing, stop: int) -> Indices:
    """The candidates, and the tiers from which the pages up to `stop` may be filled. None is scored for this."""
    n_others = stop + LOOK_AHEAD - len(listing.entities)
    if n_others <= 0 or not listing.request.fill:
        return listing.entities
    return np.concatenate([listing.entities, _tiers(listing, n_others)])


def _ranked(listing: Listing, first: int, stop: int) -> Entries:
    """A part of the ranked list, which goes on beyond the candidates if they run out."""
    request, rank = listing.request, listing.state.registry(listing.ranker.side).rank
    if request.diversity or listing.avoids_near_copies:
        best = _best(listing.scores, listing.entities, rank, max(stop, DIVERSIFIED))
        entities, scores, moves = (_diversified if request.diversity else _thinned_out)(listing, *best, stop)[:3]
    else:
        entities, scores = _best(listing.scores, listing.entities, rank, stop)
        moves = {}
    entries = Entries(
        entities[first:stop], scores[first:stop], {cause: move[first:stop] for cause, move in moves.items()}
    )
    if len(entities) >= stop or not request.fill:
        return entries
    more, own_scores, capped = _beyond_candidates(listing, first, stop, scores.min(initial=np.inf), rank)
    moves = {cause: np.concatenate([move, np.zeros(len(more))]) for cause, move in entries.moves.items()}
    moves["beyond_shortlist"] = np.concatenate([np.zeros(len(entries.scores)), capped - own_scores])
    return Entries(np.concatenate([entries.entities, more]), np.concatenate([entries.scores, capped]), moves)


def _diversified(listing: Listing, entities: Indices, scores: Doubles, stop: int) -> Entries:
    """Give up score for variety in the head of the list, as far as `diversity` asks."""
    side = listing.ranker.side
    overlaps, tokens = listing.rows.tables()[side == "item"], listing.state.registry(side).attributes.tokens
    texts = listing.state.text.texts() if side == "item" else None
    order = diverse_order(entities, scores, listing.request.diversity, stop, overlaps, tokens, texts)
    return Entries(entities[order], scores[order], {})


def _thinned_out(listing: Listing, items: Indices, scores: Doubles, stop: int) -> Entries:
    """Lower the scores of near-copies, so that a list is not many of one thing, and its scores still descend."""
    assert listing.unlike is not None
    order, lowered = without_near_copies(items, scores, listing.unlike, stop, listing.state.text.texts())
    return Entries(items[order], lowered, {"near_copy": lowered - scores[order]})


def _beyond_candidates(
    listing: Listing, first: int, stop: int, lowest: float, rank: Longs
) -> tuple[Indices, Doubles, Doubles]:
    """The wanted part of the tiers: entities, their scores, and those capped so that the list keeps its order."""
    first, stop = max(first - len(listing.entities), 0), stop - len(listing.entities)
    start_of_tier = first - first % TIER
    rest = _tiers(listing, stop)[start_of_tier:]
    scores = listing.ranker.score(rest) if len(rest) else _NO_SCORES
    order = np.lexsort((rank[rest], -scores, np.arange(len(rest)) // TIER))
    capped = np.minimum(np.minimum.accumulate(scores[order]), lowest)
    wanted = slice(first - start_of_tier, stop - start_of_tier)
    return rest[order][wanted], scores[order][wanted], capped[wanted]


def _tiers(listing: Listing, count: int) -> Indices:
    """The most popular of those that are no candidates: `count` of them, and the rest of the last one's tier."""
    listing.allowed[listing.entities] = False
    return listing.most_popular(listing.allowed, count + -count % TIER)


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
