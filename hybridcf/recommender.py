"""The recommender in process: no Kafka and no Redis."""

import os
import secrets
import time
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from pathlib import Path
from typing import Any, Self, cast

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from hybridcf.answering.in_parallel import in_parallel
from hybridcf.changes import Change, EntityBatch, InteractionBatch, PersonalWeights, RatingBatch, SharedWeights
from hybridcf.changes.base import Effect
from hybridcf.changes.interactions import hash_event_id
from hybridcf.changes.placements import Placements, ShownLists
from hybridcf.engine import Engine
from hybridcf.errors import InvalidEventError, RequestError
from hybridcf.messages import columns, frames
from hybridcf.messages.answers import Answer, EntryList, ItemData, ScoredItem, ScoredUser, UserData
from hybridcf.messages.events import ExtendedRegistration, ItemEvent, RestoredMark, Side, UserEvent, check_change
from hybridcf.messages.requests import Request, check_request
from hybridcf.messages.rounds import Weights
from hybridcf.messages.values import Id, as_sent, event_time, id_text
from hybridcf.persistence import saved_file
from hybridcf.persistence.records import Records
from hybridcf.placements.definitions import PlacementsFile
from hybridcf.placements.figures import Report, by_placement
from hybridcf.placements.tracking import token_of
from hybridcf.warm_up import PARTS, warm_up

When = float | str | datetime | None

_USERS_A_PART = 500
_MAX_PROCESSES = 256


class Recommender(Engine):
    """Learns from each event at once. An event without a timestamp happens now. Threads may share one.

    >>> engine = Recommender(rating_range=(0, 5))
    >>> engine.rate_many(["ann", "ann", "bob"], ["Heat", "Ronin", "Heat"], [5, 5, 4])
    >>> [entry.item_id for entry in engine.recommend("bob")]
    ['Ronin']
    """

    def register_user(self, user_id: Id, attributes: Mapping[str, Any], timestamp: When = None) -> None:
        """The attributes replace any earlier ones."""
        self._change("user", UserEvent, timestamp, user_id=user_id, attributes=attributes)

    def register_item(
        self,
        item_id: Id,
        attributes: Mapping[str, Any] | None = None,
        title: str | None = None,
        available: bool | None = None,
        timestamp: When = None,
        *,
        embedding: ArrayLike | None = None,
        update: Mapping[str, Any] | None = None,
        available_until: When | date = None,
    ) -> None:
        """A field that is None stays as it was. `update` sets some attributes, or removes them with None.

        All embeddings have one length, and an empty one removes the item's.
        """
        if not isinstance(available, bool | np.bool_ | None):
            raise InvalidEventError("available must be true or false")
        self._change(
            "item",
            ItemEvent,
            timestamp,
            item_id=item_id,
            attributes=attributes,
            title=title,
            available=columns.plain(available),
            embedding=columns.embedding(embedding),
            update=update,
            available_until=columns.end(available_until),
        )

    def register_users(self, frame: Any) -> None:
        """A row for each user: `user_id`, perhaps `timestamp`, and attributes. If one is bad, none is taken."""
        self.apply(EntityBatch("user", frames.changes("user", frame)))

    def register_items(self, frame: Any, *, update: bool = False) -> None:
        """As `register_users`, with `item_id` and an item's fields. With `update`, the other attributes stay."""
        self.apply(EntityBatch("item", frames.changes("item", frame, update)))

    def erase_user(self, user_id: Id, timestamp: When = None) -> None:
        """Erase the registration and every rating up to that time, whether they come before or after this call."""
        self._change("user", UserEvent, timestamp, user_id=user_id, deleted=True)

    def erase_item(self, item_id: Id, timestamp: When = None) -> None:
        self._change("item", ItemEvent, timestamp, item_id=item_id, deleted=True)

    def rate(self, user_id: Id, item_id: Id, rating: float | None, timestamp: When = None) -> None:
        """A rating of None withdraws the rating."""
        now = time.time()
        user, item = columns.one_id(user_id, "user_id"), columns.one_id(item_id, "item_id")
        value = np.nan if rating is None else columns.rating(rating, self.rating_range)
        moment = now if timestamp is None else event_time(columns.timestamp(timestamp), now, now)
        self.apply(RatingBatch.of([(user, item, value, moment)]))

    def rate_many(
        self, user_ids: ArrayLike, item_ids: ArrayLike, ratings: Any, timestamps: ArrayLike | None = None
    ) -> None:
        """Ratings as lists or arrays, in any order. If one is bad, none is taken."""
        users, items = columns.ids(user_ids, "user_ids"), columns.ids(item_ids, "item_ids")
        values = np.array(columns.ratings(ratings, self.rating_range), np.float32)
        times = self._event_times(timestamps, len(users), time.time())
        columns.check_lengths(users, items, values, times)
        self.apply(RatingBatch(users, items, bytearray(values.data), bytearray(times.data)))

    def apply(self, change: Change) -> bool:
        """Make a checked change, such as another engine's erasure marks. It is held to the rules of ingest."""
        with self._lock:
            if isinstance(change, EntityBatch) and any(
                isinstance(each, RestoredMark | ExtendedRegistration) for each in change.changes
            ):
                rules = self.rules()
                for each in change.changes:
                    rules.admit(change.side, each)
            return super().apply(change)

    def track(
        self,
        user_id: Id,
        item_id: Id,
        event: str,
        timestamp: When = None,
        value: float | None = None,
        tracking: str | None = None,
        event_id: Id | None = None,
    ) -> None:
        """One interaction, such as a view or a purchase."""
        now = time.time()
        user, item = columns.one_id(user_id, "user_id"), columns.one_id(item_id, "item_id")
        moment = now if timestamp is None else event_time(columns.timestamp(timestamp), now, now)
        columns.tracking(tracking)
        name, hashed = self.event_names.find(event), hash_event_id(event_id)
        self.apply(InteractionBatch.of([(user, item, name, moment, columns.value(value), hashed, token_of(tracking))]))

    def track_many(
        self,
        user_ids: ArrayLike,
        item_ids: ArrayLike,
        events: Any,
        timestamps: ArrayLike | None = None,
        values: Any = None,
        event_ids: Any = None,
    ) -> None:
        """Interactions as columns, in any order. `events` may be one name for all. If one is bad, none is taken."""
        users, items = columns.ids(user_ids, "user_ids"), columns.ids(item_ids, "item_ids")
        names = columns.events(events, len(users), self.event_names.find)
        now = time.time()
        times = self._event_times(timestamps, len(users), now)
        numbers = np.array(() if values is None else columns.values(values), np.float64)
        hashes = np.array(() if event_ids is None else [*map(hash_event_id, columns.event_ids(event_ids))], np.uint64)
        given = [column for column, sent in ((numbers, values), (hashes, event_ids)) if sent is not None]
        columns.check_lengths(users, items, names, times, *given)
        if (is_undated := times == now).any():  # Those rows share one time, so ids keep equal ones apart.
            hashes = np.zeros(len(users), np.uint64) if event_ids is None else hashes
            lacks_id = is_undated & (hashes == 0)
            hashes[lacks_id] = np.random.default_rng().integers(1, 2**64, lacks_id.sum(), np.uint64)
        if users:
            packed = (bytearray(column.data) for column in (times, numbers, hashes))
            self.apply(InteractionBatch(users, items, *InteractionBatch.coded(names), *packed))

    def merge_user(self, user_id: Id, visitor_id: Id, timestamp: When = None) -> None:
        """The visitor's past and later events are the user's."""
        self._change(
            "user", UserEvent, timestamp, user_id=user_id, merge=id_text(columns.plain(visitor_id), "visitor_id")
        )

    def set_weights(self, model: str, version: int, values: Weights) -> None:
        self.apply(SharedWeights(model, int(version), {name: float(value) for name, value in values.items()}))

    def set_personal_weights(self, by_user: Mapping[str, Weights | None]) -> None:
        """None returns a user to the shared weights. Unknown users are passed over."""
        self.apply(PersonalWeights(dict(by_user)))

    def ask(self, request: Mapping[str, Any]) -> Answer[Any]:
        """The whole answer to a request as it would be sent over Kafka. An error is raised as `RequestError`."""
        checked = check_request(request)
        if checked.placement is None:
            return self.answer(checked, time.time())
        answer = self._reply(checked, request, time.time(), shown := ShownLists({}, []))
        self.apply(shown)
        return answer

    def recommend(self, user_id: Id | None = None, n: int | None = None, **options: Any) -> EntryList[ScoredItem]:
        """For a user, a group (`user_ids=`) or a visitor (`history=`). Options are a request's fields."""
        return self._entries(user_id=user_id, n=n, **options)

    def recommend_many(
        self, user_ids: ArrayLike, n: int | None = None, *, processes: int | None = None, **options: Any
    ) -> frames.ListColumns:
        """Each user's list, as columns that pandas and polars take as they are. All are for the same moment.

        On Linux, thousands of users are shared out among forked `processes`: by default one a core, up to 8.
        """
        try:
            given = columns.plain(columns.entries(user_ids, "user_ids"))
            users = columns.ids(given, "user_ids")
        except InvalidEventError as error:
            raise RequestError("invalid", str(error)) from None
        if processes is not None and not (isinstance(processes, int) and 1 <= processes <= _MAX_PROCESSES):
            raise RequestError("invalid", f"processes must be between 1 and {_MAX_PROCESSES}")
        fields = _plain({"user_id": "anyone", "n": n, **options})
        request, now = check_request(fields), time.time()

        def lists_of(part: slice) -> tuple[frames.ListColumns, ShownLists]:
            shown = ShownLists({}, [])
            answers = (
                self._reply(msgspec.structs.replace(request, user_id=user), fields | {"user_id": user}, now, shown)
                for user in users[part]
            )
            return frames.list_columns(given[part], map(EntryList.of, answers)), shown

        parts = [slice(start, start + _USERS_A_PART) for start in range(0, len(users), _USERS_A_PART)]
        table: Any = frames.list_columns([], [])
        for own, shown in in_parallel(lists_of, parts, self._lock, processes):
            self.apply(shown)
            for name, column in own.items():
                table.setdefault(name, []).extend(column)
        return cast(frames.ListColumns, table)

    def predict(self, user_id: Id, item_id: Id, timestamp: When = None, model: str | None = "adaptive") -> float:
        # Building and checking a whole request would take a third of the time.
        try:
            user, item = id_text(columns.plain(user_id), "user_id"), id_text(columns.plain(item_id), "item_id")
            now = time.time() if timestamp is None else columns.timestamp(timestamp)
        except InvalidEventError as error:
            raise RequestError("invalid", str(error)) from None
        return as_sent(self.predict_rating(user, item, now, "adaptive" if model is None else model))

    def predict_pairs(
        self, user_ids: ArrayLike, item_ids: ArrayLike, timestamps: ArrayLike | None = None, model: str = "adaptive"
    ) -> NDArray[np.float64]:
        """`predict` for each pair. It is much faster when users or items repeat."""
        users, items = columns.ids(user_ids, "user_ids"), columns.ids(item_ids, "item_ids")
        now = time.time()
        if timestamps is None:
            times = np.full(len(users), now)
        else:
            times = np.asarray(columns.timestamps(timestamps, now, of_events=False), np.float64)
        columns.check_lengths(users, items, times)
        return self.predict_ratings(users, items, times, model)

    def predict_many(self, user_id: Id, item_ids: Sequence[Id], **options: Any) -> list[float]:
        """One user's ratings of these items."""
        return [entry.rating for entry in self._entries(kind="predict", user_id=user_id, item_ids=item_ids, **options)]

    def similar_items(self, item_id: Id | None = None, n: int | None = None, **options: Any) -> EntryList[ScoredItem]:
        """For one item, or for several (`item_ids=`)."""
        return self._entries(kind="similar_items", item_id=item_id, n=n, **options)

    def together(self, item_ids: Sequence[Id], n: int | None = None, **options: Any) -> EntryList[ScoredItem]:
        """What goes into the same basket or visit as these items."""
        return self._entries(kind="together", item_ids=item_ids, n=n, **options)

    def rerank(self, user_id: Id | None, item_ids: Sequence[Id], **options: Any) -> EntryList[ScoredItem]:
        """Every one of the items, best first, for a user or for a visitor (`history=`)."""
        return self._entries(kind="rerank", user_id=user_id, item_ids=item_ids, **options)

    def trending(self, user_id: Id | None = None, n: int | None = None, **options: Any) -> EntryList[ScoredItem]:
        return self._entries(kind="trending", user_id=user_id, n=n, **options)

    def user_data(self, user_id: Id, **options: Any) -> UserData:
        """All that is kept of a user, paged by `n` and `offset`."""
        return cast(UserData, self.ask(columns.plain({"kind": "user_data", "user_id": user_id, **options})).user_data)

    def item(self, item_id: Id) -> ItemData:
        return cast(ItemData, self.ask({"kind": "item", "item_id": columns.plain(item_id)}).item)

    def similar_users(self, user_id: Id, n: int | None = None, **options: Any) -> list[ScoredUser]:
        return self._entries(kind="similar_users", user_id=user_id, n=n, **options)

    def audience(self, item_id: Id, n: int | None = None, **options: Any) -> list[ScoredUser]:
        """Who has had no event with the item, and would like it most."""
        return self._entries(kind="audience", item_id=item_id, n=n, **options)

    def apply_placements(self, path: str | os.PathLike[str]) -> None:
        """Replace all placements by those of a TOML file."""
        file = PlacementsFile.read(Path(path))
        with self._lock:
            version = 1 + max((each.last_version for each in self.state.experiments.kept), default=0)
            self.apply(Placements(file.toml.text, file.placements, version, time.time(), secrets.randbits(63)))

    def report(self, version: int | None = None) -> Report:
        """The figures by placement and variant, of the live experiments or of those of an earlier version."""
        return by_placement(self.experiment_figures(), version)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole engine to one file, which only its owner can read. A failure leaves the earlier file."""
        arguments = saved_file.Arguments(
            rating_range=self.rating_range,
            seed=int(self._seed),
            require_catalogue=bool(self._require_catalogue),
            tune_window=int(self._tune_window),
            erasure_key=self._erasure_key,
            events=self.event_names.declared,
        )
        with self._lock:
            setup = saved_file.Setup(arguments, list(self._given_weights.values()))
            saved_file.write(Path(path), setup, Records(self).dump_all())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The engine that `save` wrote. Loading runs no code from the file."""
        setup, tables = saved_file.read(Path(path))
        engine = cls(**msgspec.structs.asdict(setup.arguments))
        Records(engine).load(tables)
        for weights in setup.weights:
            engine.apply(weights)
        return engine

    def warm_up(self) -> None:
        """Load every kernel, or compile it if this is the first run since the install."""
        for part in PARTS:
            warm_up(part)

    def _event_times(self, timestamps: ArrayLike | None, size: int, now: float) -> NDArray[np.float64]:
        return np.full(size, now) if timestamps is None else np.minimum(columns.timestamps(timestamps, now), now)

    def _entries(self, **fields: Any) -> EntryList[Any]:
        return EntryList.of(self.ask(_plain(fields)))

    def _reply(self, request: Request, fields: Mapping[str, Any], now: float, shown: ShownLists) -> Answer[Any]:
        """A placement's list is noted in `shown`, which the caller applies."""
        if request.placement is None:
            return self.answer(request, now)
        placed = self.place(request, fields, now)
        answer = self.answer(placed.request, now)
        placed.label(answer)
        shown.note(placed)
        return answer

    def _change(self, side: Side, kind: type[UserEvent | ItemEvent], timestamp: Any, **fields: Any) -> None:
        now = time.time()
        timestamp = None if timestamp is None else columns.timestamp(timestamp)
        change = check_change(kind(timestamp=timestamp, **fields), now, now)
        self.apply(EntityBatch(side, [change]))

    def _update_rows(self, effect: Effect) -> None:
        """Rebuild at once the rows that a worker would refresh in the background."""
        super()._update_rows(effect)
        if effect.erased or effect.moved_events:
            self._refresh_rows(only_stale=True)
        if effect.active:
            self.rows.refresh(*effect.active)


def _plain(fields: dict[str, Any]) -> dict[str, Any]:
    try:
        return cast("dict[str, Any]", columns.plain(fields))
    except RecursionError:
        raise RequestError("invalid", "the request is nested too deeply") from None
