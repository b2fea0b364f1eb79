"""Answers each kind of request from the state. The method for a kind has the kind's name."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from hybridcf.answering import stored
from hybridcf.answering.askers import asker_in
from hybridcf.answering.eligibility import known
from hybridcf.answering.pipeline import Listing, page
from hybridcf.answering.rankers.audience import Audience
from hybridcf.answering.rankers.base import Mean
from hybridcf.answering.rankers.similar import SimilarItems, SimilarUsers
from hybridcf.answering.rankers.together import Together
from hybridcf.answering.rankers.trending import Trending
from hybridcf.answering.reasons import reasons
from hybridcf.answering.rules.boosts import BoostTables
from hybridcf.errors import RequestError
from hybridcf.kernels.compile import Doubles, Indices, kernel
from hybridcf.messages.answers import Answer, Because, Prediction, ScoredItem, ScoredUser
from hybridcf.messages.event_names import EventNames
from hybridcf.messages.requests import Request
from hybridcf.messages.values import Id, as_sent
from hybridcf.models.asker import NO_STEPS, Asker, rater_of
from hybridcf.models.base import Model, Ranker
from hybridcf.similarity.rows import SimilarityRows
from hybridcf.sleep.people import People
from hybridcf.state.state import State

MOST_ANCHORS = 20  # Of the `item_ids` that others are to be like or to go with, only the last so many are followed.


class Answerer:
    def __init__(self, state: State, rows: SimilarityRows, names: EventNames, require_catalogue: bool) -> None:
        self._state, self._rows, self._names, self._require_catalogue = state, rows, names, require_catalogue
        self._awake = People(state)
        self._records: Mapping[str, bytes] = {}
        self._boosts = BoostTables(state)

    def answer(self, request: Request, model: Model, now: float, records: Mapping[str, bytes]) -> Answer[Any]:
        """`records` has that of each user whom the request names and who is asleep."""
        self._records = records
        answer: Answer[Any] = getattr(self, request.kind)(request, model, now)
        self._records = {}
        return answer

    def recommend(self, request: Request, model: Model, now: float) -> Answer[Any]:
        if request.user_ids:
            user_ids = sorted(set(map(str, request.user_ids)))
            askers = [self._asker(request, user_id, now) for user_id in user_ids]
            # In a large group, those with the most events speak for all, so that the work has a cap.
            voices = sorted(askers, key=lambda asker: -len(asker.steps.items))[: model.GROUP_VOICES]
            ranker = _mean_of([model.ranker(asker) for asker in voices])
        else:
            askers = [self._asker(request, request.user_id, now)]
            ranker = model.ranker(askers[0])
        source = self._source(askers, model.READS_INTERACTIONS)
        unlike = None if source == "personal" else NO_STEPS.items
        return Answer(items=self._list_for(askers, request, ranker, unlike), source=source)

    def rerank(self, request: Request, model: Model, now: float) -> Answer[Any]:
        """Those that can be listed come first, then the unknown ones, and last the hidden and the unavailable."""
        state, asker = self._state, self._asker(request, request.user_id, now)
        whole = msgspec.structs.replace(request, candidates=request.item_ids)
        entries = self._list_for([asker], whole, model.ranker(asker))
        listed, lowest = {entry.item_id for entry in entries}, min((entry.score for entry in entries), default=0.0)
        rest = {
            item_id: state.find("item", item_id)
            for item_id in map(str, request.item_ids or ())
            if item_id not in listed
        }
        for item_id, item in sorted(rest.items(), key=lambda pair: pair[1] >= 0):
            because = Because([], {"beyond_shortlist": lowest}) if request.explain else None
            entries.append(ScoredItem(item_id, lowest, state.items.titles[item] if item >= 0 else None, because))
        return Answer(items=entries[_page(request)], source=self._source([asker], model.READS_INTERACTIONS))

    def trending(self, request: Request, model: Model, now: float) -> Answer[Any]:
        asker = self._asker(request, request.user_id, now)
        return Answer(items=self._list_for([asker], request, Trending(self._state)), source="trending")

    def together(self, request: Request, model: Model, now: float) -> Answer[Any]:
        items = known(self._state.items, request.item_ids or [])
        anchors = list(dict.fromkeys(items.tolist()))[-MOST_ANCHORS:]
        left_out = self._with_hidden(items, request, now)
        entries = self._list(request, now, Together(self._state, anchors), left_out, unlike=np.array(anchors, np.int32))
        return Answer(items=entries, source=self._source_of_items(items))

    def similar_items(self, request: Request, model: Model, now: float) -> Answer[Any]:
        state = self._state
        if request.item_ids is None:
            items = [stored.find(state, "item", request.item_id)]
        elif not (items := [item for item_id in request.item_ids if (item := state.find("item", str(item_id))) >= 0]):
            raise RequestError("not_found", "none of item_ids is a known item")
        ranker = _mean_of(
            [SimilarItems(state, self._rows, item) for item in list(dict.fromkeys(items))[-MOST_ANCHORS:]]
        )
        given = np.array(items, np.int32)
        entries = self._list(request, now, ranker, self._with_hidden(given, request, now))
        return Answer(items=entries, source=self._source_of_items(given))

    def similar_users(self, request: Request, model: Model, now: float) -> Answer[Any]:
        people = self._people(request.user_id)
        asker = people.asker(stored.find_user(people, request.user_id), now, False, None)
        themself = np.array([asker.user] if asker.user >= 0 else [], np.int32)
        users = self._list(request, now, SimilarUsers(self._state, self._rows, asker), themself)
        return Answer(items=users, source=_personal_if(len(asker.steps.items)))

    def audience(self, request: Request, model: Model, now: float) -> Answer[Any]:
        item = stored.find(self._state, "item", request.item_id)
        own_users = self._state.timeline.by_item.row(item).others
        users = self._list(request, now, Audience(self._state, self._rows, item), own_users)
        return Answer(items=users, source=_personal_if(len(own_users)))

    def predict(self, request: Request, model: Model, now: float) -> Answer[Any]:
        state, item_ids = self._state, [str(item_id) for item_id in request.item_ids or ()]
        if (people := self._people(request.user_id)) is self._awake:
            subject = rater_of(state, state.users.index.get(str(request.user_id), -1))
        else:
            subject = people.asker(people.owner_of(str(request.user_id)), now, False, None).as_subject()
        ratings = model.predict(subject, state.items.find(item_ids), now).tolist() if item_ids else []
        source = "personal"
        if not len(subject.items):
            source = self._source([self._asker(request, request.user_id, now)], reads_interactions=False)
        return Answer(items=list(map(Prediction, item_ids, map(as_sent, ratings))), source=source)

    def profile(self, request: Request, model: Model, now: float) -> Answer[Any]:
        return Answer(profile=stored.profile(self._people(request.user_id), request.user_id))

    def user_data(self, request: Request, model: Model, now: float) -> Answer[Any]:
        return Answer(user_data=stored.user_data(self._people(request.user_id), request.user_id, _page(request)))

    def item(self, request: Request, model: Model, now: float) -> Answer[Any]:
        return Answer(item=stored.item_data(self._state, request.item_id))

    def status(self, request: Request, model: Model, now: float) -> Answer[Any]:
        return Answer(status=stored.status(self._state, self._rows.n_stale, self._names.declared))

    def _people(self, user_id: Id | None) -> People:
        return self._awake.with_record(None if user_id is None else self._records.get(str(user_id)))

    def _asker(self, request: Request, user_id: Id | None, now: float) -> Asker:
        return asker_in(self._people(user_id), self._names, request, user_id, now)

    def _source(self, askers: list[Asker], reads_interactions: bool) -> str:
        has_steps = any(len(asker.steps.items) for asker in askers)
        if reads_interactions or any(len(asker.as_subject().items) for asker in askers):
            return _personal_if(has_steps)
        only_interactions = self._state.interactions.size and not self._state.ratings.size
        return "no_ratings" if has_steps or only_interactions else "cold_start"

    def _with_hidden(self, items: Indices, request: Request, now: float) -> Indices:
        """The items, and those that the request's user has hidden or disliked, if it names one."""
        if request.user_id is None:
            return items
        asker = self._asker(request, request.user_id, now)._replace(lists_seen=True)
        return np.append(items, asker.left_out(self._state))

    def _source_of_items(self, items: Indices) -> str:
        return _personal_if(self._state.timeline.all_counts("item")[items].any())

    def _list_for(
        self, askers: list[Asker], request: Request, ranker: Ranker, unlike: Indices | None = None
    ) -> list[Any]:
        left_out = np.concatenate([asker.left_out(self._state) for asker in askers])
        only = np.concatenate([asker.seen(self._state) for asker in askers]) if request.seen == "only" else None
        return self._list(request, askers[0].now, ranker, left_out, only, unlike)

    def _list(
        self,
        request: Request,
        now: float,
        ranker: Ranker,
        left_out: Indices,
        only: Indices | None = None,
        unlike: Indices | None = None,
    ) -> list[Any]:
        registry = self._state.registry(ranker.side)
        listing = Listing(
            self._state, self._rows, self._boosts, self._require_catalogue, request, now, ranker, left_out, only, unlike
        )
        entries = page(listing)
        places = entries.entities.tolist()
        columns: list[Any] = [map(registry.ids.__getitem__, places), _rounded(entries.scores).tolist()]
        if ranker.side == "item":
            columns.append(map(registry.titles.__getitem__, places))
        if request.explain and places:
            columns.append(reasons(listing.ranker.explain(entries.entities), entries, self._state))
        return list(map(ScoredItem if ranker.side == "item" else ScoredUser, *columns))


def _mean_of(rankers: list[Ranker]) -> Ranker:
    return rankers[0] if len(rankers) == 1 else Mean(rankers)


def _page(request: Request) -> slice:
    return slice(request.offset, request.offset + request.n)


def _personal_if(has_events: object) -> str:
    return "personal" if has_events else "cold_start"


@kernel
def _rounded(scores: Doubles) -> Doubles:
    """Round to six decimals. NumPy's own function takes several times as long to call."""
    return np.rint(scores * 1e6) / 1e6
