"""Answers each kind of request from the state."""

from typing import Any

import numpy as np

from hybridcf.answering.eligibility import eligible
from hybridcf.answering.rankers import Audience, ForGroup, ForSubject, Similar
from hybridcf.answering.selection import Ranker, select
from hybridcf.errors import InvalidEventError, RequestError
from hybridcf.kernel import Bools
from hybridcf.messages.answers import Answer, Because, Influence, Prediction, Profile, ScoredItem, ScoredUser, Status
from hybridcf.messages.events import Side
from hybridcf.messages.requests import Request
from hybridcf.messages.values import Id, check_rating, clean_attributes
from hybridcf.models.base import Explanation, Model, Subject, subject_of
from hybridcf.similarity.rows import SimilarityRows
from hybridcf.state.state import State

_INFLUENCES_NAMED = 3
_VISITOR_SECONDS_APART = 30.0


def as_sent(rating: float) -> float:
    """Ratings are held as float32. This takes away the digits that the conversion adds."""
    return float(f"{rating:.7g}")


class Answerer:
    def __init__(self, state: State, rows: SimilarityRows, require_catalogue: bool) -> None:
        self._state, self._rows, self._require_catalogue = state, rows, require_catalogue

    def answer(self, request: Request, model: Model, now: float) -> Answer[Any]:
        match request.kind:
            case "recommend":
                return self._recommend(request, model, now)
            case "predict":
                return self._predict(request, model, now)
            case "similar_items":
                return self._similar(request, "item", request.item_id)
            case "similar_users":
                return self._similar(request, "user", request.user_id)
            case "audience":
                return self._audience(request)
            case "profile":
                return Answer(profile=self.profile(str(request.user_id)))
            case "status":
                return Answer(status=self.status())

    def profile(self, user_id: str) -> Profile:
        state, user = self._state, self._find("user", user_id)
        lists, attributes = state.ratings.by_user.lists, state.items.attributes
        n_ratings = lists.length.item(user)
        tokens = state.preferred(np.array([user], np.int32))[0].tolist()
        preferred = {
            attributes.names[name]: attributes.values[token] for name, token in enumerate(tokens) if token >= 0
        }
        mean = as_sent(lists.total.item(user) / n_ratings) if n_ratings else None
        return Profile(state.users.attributes_of(user), n_ratings, mean, dict(sorted(preferred.items())))

    def status(self) -> Status:
        state = self._state
        n_users, n_items = (int(np.count_nonzero(state.present(side))) for side in ("user", "item"))
        n_uncatalogued = n_items - int(np.count_nonzero(state.items.registered))
        n_ratings, n_stale = state.ratings.n_ratings, self._rows.n_stale
        return Status(n_users, n_items, n_ratings, n_stale, n_uncatalogued, state.n_outdated, state.rating_range)

    def _recommend(self, request: Request, model: Model, now: float) -> Answer[Any]:
        state = self._state
        if request.history is not None:
            subjects = [self._visitor(request, now)]
        else:
            user_ids = sorted({str(user_id) for user_id in request.user_ids or [str(request.user_id)]})
            subjects = [subject_of(state, state.users.index.get(user_id, -1)) for user_id in user_ids]
        allowed = self._eligible("item", request)
        for subject in subjects:
            allowed[subject.items] = False
        # In a large group, those with the most ratings speak for all, so that the work has a cap.
        voices = sorted(subjects, key=lambda subject: -len(subject.items))[: model.GROUP_VOICES]
        members = [ForSubject(model, subject, now) for subject in voices]
        items = self._list(members[0] if len(members) == 1 else ForGroup(members), allowed, request, subjects[0])
        return Answer(items=items, source=_source(subjects))

    def _predict(self, request: Request, model: Model, now: float) -> Answer[Any]:
        state, item_ids = self._state, [str(item_id) for item_id in request.item_ids or ()]
        subject = subject_of(state, state.users.index.get(str(request.user_id), -1))
        ratings = model.predict(subject, state.items.find(item_ids), now).tolist() if item_ids else []
        return Answer(items=list(map(Prediction, item_ids, map(as_sent, ratings))), source=_source([subject]))

    def _similar(self, request: Request, side: Side, entity_id: Id | None) -> Answer[Any]:
        idx = self._find(side, str(entity_id))
        ranker, allowed = Similar(self._state, self._rows, side, idx), self._eligible(side, request)
        if side == "user":
            allowed &= self._state.sharing_an_item(idx)
        allowed[idx] = False
        source = "personal" if self._state.n_ratings_of(side)[idx] else "cold_start"
        return Answer(items=self._list(ranker, allowed, request), source=source)

    def _audience(self, request: Request) -> Answer[Any]:
        item = self._find("item", str(request.item_id))
        allowed, raters = self._eligible("user", request), self._state.ratings.by_item.row(item)[0]
        allowed[raters] = False
        source = "personal" if len(raters) else "cold_start"
        return Answer(items=self._list(Audience(self._state, self._rows, item), allowed, request), source=source)

    def _find(self, side: Side, entity_id: str) -> int:
        if (idx := self._state.find(side, entity_id)) < 0:
            raise RequestError("not_found", f"there is no {side} {entity_id!r}")
        return idx

    def _eligible(self, side: Side, request: Request) -> Bools:
        return eligible(self._state, side, request, self._require_catalogue)

    def _visitor(self, request: Request, now: float) -> Subject:
        latest: dict[int, float] = {}
        for past in request.history or ():
            try:
                check_rating(past.rating, self._state.rating_range)
            except InvalidEventError as error:
                raise RequestError("invalid", f"in history, {error}") from None
            if (item := self._state.find("item", str(past.item_id))) >= 0:
                latest.pop(item, None)
                latest[item] = past.rating
        times = now - _VISITOR_SECONDS_APART * np.arange(len(latest), 0, -1)
        attributes = self._state.users.attributes.describe(clean_attributes(request.attributes or {}))
        return Subject(-1, np.fromiter(latest, np.int32), np.fromiter(latest.values(), np.float32), times, attributes)

    def _list(self, ranker: Ranker, allowed: Bools, request: Request, subject: Subject | None = None) -> list[Any]:
        registry = self._state.registry(ranker.side)
        rows = self._rows.tables()[ranker.side == "item"]
        entities, scores, lowered = select(self._state, rows, ranker, allowed, request)
        pairs = zip(entities.tolist(), scores.round(6).tolist(), strict=True)
        entries: list[Any]
        if ranker.side == "item":
            entries = [ScoredItem(registry.id_of(idx), score, registry.titles[idx]) for idx, score in pairs]
        else:
            entries = [ScoredUser(registry.id_of(idx), score) for idx, score in pairs]
        if request.explain and entries:
            for entry, explanation, by in zip(entries, ranker.explain(entities), lowered.tolist(), strict=True):
                explanation.signals["beyond_shortlist"] = by
                entry.because = self._because(explanation, subject)
        return entries

    def _because(self, explanation: Explanation, subject: Subject | None) -> Because:
        signals = {name: round(part, 6) for name, part in explanation.signals.items() if round(part, 6)}
        because = Because([], dict(sorted(signals.items(), key=lambda signal: -signal[1])))
        total = sum(map(abs, explanation.influences.values()))
        if subject is not None and total:
            strongest = sorted(explanation.influences.items(), key=lambda influence: -abs(influence[1]))
            for place, weight in strongest[:_INFLUENCES_NAMED]:
                item, items = subject.items.item(place), self._state.items
                rating = as_sent(subject.values.item(place))
                because.items.append(Influence(items.id_of(item), items.titles[item], rating, round(weight / total, 4)))
        return because


def _source(subjects: list[Subject]) -> str:
    return "personal" if any(len(subject.items) for subject in subjects) else "cold_start"
