"""The state, the similarity rows and the models, behind the calls that the worker and `Recommender` make."""

import functools
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from operator import methodcaller
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from hybridcf.answering import stored
from hybridcf.answering.answerer import Answerer
from hybridcf.answering.signal_words import described
from hybridcf.changes import BuiltRows, Change, EntityBatch, EventBatch, LearntVectors, PersonalWeights, SharedWeights
from hybridcf.changes.base import Contents, Effect, EventType
from hybridcf.changes.memory import Forget, Purged, Sleep, Wake
from hybridcf.changes.placements import Placements, ShownLists
from hybridcf.errors import HybridcfError, RequestError
from hybridcf.messages.answers import Answer, Profile, Status
from hybridcf.messages.event_names import EventNames
from hybridcf.messages.events import KEY_BYTES, Rules, Side
from hybridcf.messages.requests import Request, check_request
from hybridcf.messages.rounds import DEFAULT_BUDGET_S, Round, VectorPart, Weights, WeightSet
from hybridcf.messages.values import unix_seconds
from hybridcf.models import MODELS
from hybridcf.models.asker import rater_of
from hybridcf.models.base import Model
from hybridcf.placements.figures import ExperimentFigures
from hybridcf.placements.placing import Placed, with_options
from hybridcf.reporting.report import experiment_figures
from hybridcf.similarity.rows import DUE_SHARE, Part, SimilarityRows
from hybridcf.sleep import moving
from hybridcf.sleep.budget import Footprint, footprint
from hybridcf.sleep.people import Fetched, People, records_of
from hybridcf.state.growth import Enlargement, grown
from hybridcf.state.memory.indices import IdsByIndex
from hybridcf.state.state import State
from hybridcf.tuning.window import DEFAULT_SIZE, MIN_CASES, Split, TuningWindow
from hybridcf.vectors.store import VectorStore
from hybridcf.vectors.training import train

RowKeys = NDArray[np.int64]

_WEIGHTED_KINDS = {"recommend", "rerank", "predict"}


class Engine:
    """Takes input that is already checked, and never reads the clock for an event or a request.

    Every change comes in through `apply`. Each call that reads or changes the state holds the one lock throughout.
    """

    model_names = tuple(MODELS)

    def __init__(
        self,
        rating_range: tuple[float, float] = (0, 5),
        seed: int = 0,
        *,
        require_catalogue: bool = False,
        tune_window: int | None = None,
        erasure_key: bytes | None = None,
        events: Mapping[str, str] | EventNames | None = None,
    ) -> None:
        low, high = map(float, rating_range)
        if not -1e30 < low < high < 1e30:
            raise HybridcfError(f"rating_range must be (lowest, highest), not {rating_range}")
        if erasure_key is not None and len(erasure_key) != KEY_BYTES:
            raise HybridcfError(f"erasure_key must be {KEY_BYTES} bytes")
        self.rating_range = low, high
        self.event_names = events if isinstance(events, EventNames) else EventNames(events)
        self._erasure_key = erasure_key or secrets.token_bytes(KEY_BYTES)
        self.state = State(self.rating_range, self._erasure_key)
        self.rows = SimilarityRows(self.state)
        self.vectors = VectorStore(self.state)
        self.models = {name: model(self.state, self.rows) for name, model in MODELS.items()}
        self._versions = dict.fromkeys(MODELS, 0)
        self._given_weights: dict[str, SharedWeights] = {}  # by model, without the defaults that fill them up
        self._seed = seed
        self._require_catalogue = require_catalogue
        self._tune_window = tune_window or DEFAULT_SIZE
        self._answerer = Answerer(self.state, self.rows, self.event_names, require_catalogue)
        self._awake = People(self.state)
        self._profiles_taken = np.zeros(0, np.int64)
        # The descriptions of a model's weights change, but those of its signals do not.
        self._signal_words = {name: functools.cache(model.descriptions) for name, model in self.models.items()}
        self._lock = threading.RLock()

    def apply(self, change: Change) -> bool:
        """Make a change. Returns False only for rows that reflect no new event of their own user or item."""
        with self._lock:
            match change:
                case EventBatch():
                    self._update_rows(change.apply_to(self.state))
                    self._free_slots(are_in_rows=False)
                case BuiltRows(built):
                    return self.rows.install(built)
                case SharedWeights():
                    self._set_shared_weights(change)
                case PersonalWeights():
                    self._set_personal_weights(change)
                case LearntVectors(part):
                    self.vectors.take(part)
                case Sleep(user_ids, is_last):
                    moving.fall_asleep(self.state, user_ids)
                    if is_last:
                        self._free_slots()
                case Wake(records):
                    self._update_rows(moving.wake(self.state, records))
                    self._free_slots()
                case Forget(before, user_ids):
                    moving.forget(self.state, before, user_ids)
                    self._free_slots()
                case Purged(n_purges):
                    if census := self.state.sleepers.census:
                        census.n_purges_done = max(census.n_purges_done, n_purges)
                case Placements() | ShownLists():
                    change.apply_to(self.state)
                case _:
                    raise TypeError(f"{type(change).__name__} is no change that an engine knows")
        return True

    def enlargements(self, batch: EventBatch) -> list[Enlargement[Any]]:
        """The large copies, and the hashing of ids, that applying this batch would otherwise have to wait for."""
        with self._lock:
            state = self.state
            full = [Enlargement(table, methodcaller("repack")) for table in state.arrays_to_repack()]
            hashing = state.preparations(batch.side, batch.changes) if isinstance(batch, EntityBatch) else []
            return [*full, *hashing, *self.rows.enlargements(batch.n_events)]

    def export(self, event_type: EventType[Contents]) -> Contents:
        """What the state holds of one type of event, in a form that restores it. Read it before the next change."""
        with self._lock:
            return event_type.export(self.state)

    def answer(
        self, request: Request, now: float, weights: WeightSet | None = None, fetched: Fetched | None = None
    ) -> Answer[Any]:
        """Answer with these weights for the request's model, or with the live ones.

        Raises `RequestError`. The request's own timestamp comes before `now`. With `fetched`, a user who is not in
        memory is looked for among the sleepers, which can raise `NotFetchedError`.
        """
        moment = now if request.timestamp is None else unix_seconds(request.timestamp)
        with self._lock:
            model = self._model(request.model)
            records = self.records_for(request, fetched)
            answer = self._answerer.answer(
                request, model.using(weights.values) if weights else model, float(moment), records
            )
            if (census := self.state.sleepers.census) and _sees_only_the_awake(request, model):
                answer.n_asleep = census.n_present or None
            if request.kind in _WEIGHTED_KINDS:
                answer.model = request.model
                answer.weights_version = weights.version if weights else self._versions[request.model]
            if request.explain:
                of_model = self._signal_words[request.model]() if request.kind in _WEIGHTED_KINDS else {}
                answer.descriptions = described(answer.items or (), of_model)
        answer.request_id = None if request.request_id is None else str(request.request_id)
        return answer

    def place(self, request: Request, fields: Mapping[str, Any], now: float, fetched: Fetched | None = None) -> Placed:
        """What a request that names a placement asks, for its user's variant. `fields` are those that it came with."""
        with self._lock:
            state = self.state
            experiment = state.experiments.find(str(request.placement))
            user_id = None if request.user_id is None else str(request.user_id)
            if user_id is not None:
                user_id = self._awake.with_record(self.records_for(request, fetched).get(user_id)).owner_id(user_id)
            variant = experiment.variant_for(user_id)
            token = experiment.tokens[variant]
            is_new = user_id is not None and state.experiments.awaits(token, user_id)
        plain = check_request(with_options(fields, experiment.placement.options_of(variant)))
        moment = now if request.timestamp is None else min(now, unix_seconds(request.timestamp))
        return Placed(plain, variant, token, user_id if is_new else None, moment)

    def records_for(self, request: Request, fetched: Fetched | None) -> Mapping[str, bytes]:
        """The records of the sleepers whom the request names. Raises `NotFetchedError` if that takes more."""
        if fetched is None or self.state.sleepers.census is None:
            return {}
        user_ids = [*(request.user_ids or ()), *([] if request.user_id is None else [request.user_id])]
        return records_of(self.state, map(str, user_ids), fetched)

    def footprint(self) -> Footprint:
        with self._lock:
            return footprint(self.state, self.rows)

    def users_older_than(self, before: float, most: int) -> list[str]:
        """Some of those in memory who have interactions to forget, given that time."""
        with self._lock:
            return moving.users_older_than(self.state, before, most)

    def experiment_figures(self) -> list[ExperimentFigures]:
        """It reads every interaction, so a worker calls it in a child."""
        with self._lock:
            return experiment_figures(self.state)

    def predict_rating(self, user_id: str, item_id: str, now: float, model: str) -> float:
        with self._lock:
            subject = rater_of(self.state, self.state.users.index.get(user_id, -1))
            items = np.array([self.state.items.index.get(item_id, -1)], np.int32)
            return self._model(model).predict(subject, items, now).item()

    def predict_ratings(
        self, user_ids: Sequence[str], item_ids: Sequence[str], times: NDArray[np.float64], model: str
    ) -> NDArray[np.float64]:
        with self._lock:
            users, items = self.state.users.find(user_ids), self.state.items.find(item_ids)
            return self._model(model).predict_many(users, items, times)

    def profile(self, user_id: Any) -> Profile:
        """Raises `RequestError` for an unknown user."""
        with self._lock:
            return stored.profile(self._awake, user_id)

    def own_profile(self, user_id: str) -> Profile:
        """What is stored under this id. Raises `RequestError` for a merged visitor who has nothing of their own."""
        with self._lock:
            return stored.own_profile(self._awake, user_id)

    def status(self) -> Status:
        with self._lock:
            return stored.status(self.state, self.rows.n_stale, self.event_names.declared)

    def ids(self, side: Side) -> Sequence[str | None]:
        """The id at each public index, or None where one has gone. The sequence follows later changes."""
        registry = self.state.registry(side)
        return IdsByIndex(registry.public, registry.ids)

    def ids_from(self, side: Side, first_index: int) -> dict[int, str]:
        """The ids in memory by their public indices, from that one on."""
        return self.state.registry(side).ids_from(first_index)

    def knows(self, side: Side, entity_id: str) -> bool:
        with self._lock:
            return entity_id in self.state.registry(side).index

    def rules(self) -> Rules:
        """What the next events are checked against."""
        with self._lock:
            mark_keys = {side: set(self.state.registry(side).marks.keys) for side in get_args(Side)}
            items = self.state.items
            return Rules(
                self.rating_range, self.knows, mark_keys, self.event_names, items.embeddings.length, items.update_of
            )

    def has_rated(self, user_id: str, item_id: str) -> bool:
        with self._lock:
            return self.state.has_rated(user_id, item_id)

    def has_seen(self, user_id: str, item_id: str) -> bool:
        """Whether the item is in the user's timeline, which keeps it out of their lists of new items."""
        with self._lock:
            user, item = self.state.merges.owner_by_id(user_id), self.state.items.index.get(item_id, -1)
            return user >= 0 and item in self.state.timeline.by_user.row(user).others

    def take_changed_profiles(self) -> NDArray[np.int32]:
        """The public indices of the users whose profile may have changed since the last call."""
        with self._lock:
            changes = self.state.profile_changes()
            changed = np.flatnonzero(changes != grown(self._profiles_taken, len(changes))[: len(changes)])
            self._profiles_taken = changes
            return self.state.users.public.of_slot[changed]

    @property
    def n_stale_rows(self) -> int:
        with self._lock:
            return self.rows.n_stale

    def row_keys(self, part: Part) -> RowKeys:
        """The keys of all similarity rows in this part."""
        with self._lock:
            return self.rows.keys(part)

    def due_rows(self, share: float, limit: int, part: Part) -> RowKeys:
        """The keys of the stale rows whose waiting events are at least `share` of their ratings, most changed first."""
        with self._lock:
            return self.rows.due(share, limit, part)

    def build_rows(self, keys: Iterable[int], seconds: float) -> BuiltRows:
        """Fresh rows for as many of the first keys as take about `seconds`, at least one. Changes nothing."""
        with self._lock:
            return BuiltRows(self.rows.build(keys, seconds))

    def refresh(self) -> None:
        """Bring every similarity row up to date. Never required: rows follow the events by themselves."""
        with self._lock:
            self._refresh_rows(only_stale=False)

    def weights(self, model: str = "adaptive") -> WeightSet:
        with self._lock:
            live = self._model(model)
            return WeightSet(self._versions[model], live.default_weights() | live.weights)

    def default_weights(self, model: str) -> Weights:
        with self._lock:
            return self._model(model).default_weights()

    def descriptions(self, model: str) -> dict[str, str]:
        """Plain words for the names of a model's weights and signals."""
        with self._lock:
            return self._model(model).descriptions()

    def run_round(
        self,
        model: str,
        split: Split = "auto",
        budget_s: float = DEFAULT_BUDGET_S,
        seed: int | None = None,
        take_vectors: Callable[[list[VectorPart]], object] | None = None,
    ) -> Round:
        """Search for better weights on the sliding window, and change nothing.

        With `take_vectors`, a model that reads vectors first trains them, within a budget of their own, and hands over
        the parts of those that are to go live.
        """
        seed = self._seed if seed is None else seed
        rng = np.random.default_rng(seed)
        # Serving does without SciPy. It brings a BLAS of its own, which the limit below reaches only if it is loaded.
        import_module("scipy.optimize")
        # The matrices are small. More threads would spin while they wait for each other, on cores that serving needs.
        with self._lock, threadpool_limits(1):
            started = time.monotonic()
            tuned = self._model(model)
            window = TuningWindow.of(self.state, self._tune_window, split, rng, tuned.READS_INTERACTIONS)
            if len(window) < MIN_CASES:
                what = "events" if tuned.READS_INTERACTIONS else "ratings"
                reason = f"the window holds {len(window)} {what}, and tuning needs {MIN_CASES}"
                outcome = Round(model, "skipped", reason)
            else:
                if take_vectors and tuned.READS_VECTORS:
                    lagging, parts = train(window, self.vectors, np.random.default_rng(seed))
                    window = replace(window, vectors=lagging)
                    take_vectors(parts)
                outcome = tuned.tune(window, rng, time.thread_time() + budget_s)
                outcome.window = outcome.window or window.summary()
        outcome.seconds = time.monotonic() - started
        return outcome

    def tune(
        self, split: Split = "auto", models: Sequence[str] | None = None, budget_s: float = DEFAULT_BUDGET_S
    ) -> dict[str, Round]:
        """Run a round of each model, within `budget_s` each, and put the weights that win live.

        `split="random"` suits data that was split at random. Undated ratings get it by themselves.
        """
        if split not in get_args(Split):
            raise HybridcfError(f"split must be one of {', '.join(get_args(Split))}")
        models = [models] if isinstance(models, str) else models
        with self._lock:
            parts: list[VectorPart] = []
            rounds = {
                model: self.run_round(model, split, budget_s, take_vectors=parts.extend)
                for model in models or self.model_names
            }
            for part in parts:
                self.apply(LearntVectors(part))
            for model, outcome in rounds.items():
                if outcome.outcome == "promoted":
                    self.apply(SharedWeights(model, self._versions[model] + 1, outcome.weights))
                self.apply(PersonalWeights(outcome.personal))
        return rounds

    def _update_rows(self, effect: Effect) -> None:
        """Take whatever was erased out of the rows and the vectors. Fresh ones come later, as changes of their own."""
        if effect.erased:
            side, erased = effect.erased
            self.rows.erase(side, erased)
            if side == "item":
                self.vectors.erase(erased)

    def _free_slots(self, are_in_rows: bool = True) -> None:
        """An erasure has taken its users or items out of all rows already, which spares a second pass."""
        if self.state.items.vacated:
            self.rows.sides["item"].clear(self.state.free_slots("item"))
        if self.state.users.vacated:
            slots = self.state.free_slots("user")
            if are_in_rows:
                self.rows.vacate(slots)
            else:
                self.rows.sides["user"].clear(slots)
            self._profiles_taken[slots[slots < len(self._profiles_taken)]] = 0

    def _refresh_rows(self, only_stale: bool) -> None:
        users, items = (np.arange(len(registry), dtype=np.int32) for registry in (self.state.users, self.state.items))
        self.rows.refresh(users, items, DUE_SHARE if only_stale else -1.0)

    def _set_shared_weights(self, change: SharedWeights) -> None:
        if not np.isfinite(list(change.values.values())).all():
            raise HybridcfError("weights must be finite numbers")
        self._model(change.model).set_weights(change.values)
        self._versions[change.model] = change.version
        self._given_weights[change.model] = change

    def _set_personal_weights(self, change: PersonalWeights) -> None:
        for user_id, weights in change.by_user.items():
            if (user := self.state.find("user", user_id)) >= 0:
                self.state.users.unsaved[user] = True
                if weights:
                    self.state.personal_weights[user] = weights
                else:
                    self.state.personal_weights.pop(user, None)

    def _model(self, name: str) -> Model:
        if not isinstance(name, str) or name not in self.models:
            raise RequestError("invalid", f"model must be one of {', '.join(self.models)}")
        return self.models[name]


def _sees_only_the_awake(request: Request, model: Model) -> bool:
    if request.kind in _WEIGHTED_KINDS:
        return request.kind == "predict" or not model.READS_INTERACTIONS
    return request.kind in ("similar_users", "audience")
