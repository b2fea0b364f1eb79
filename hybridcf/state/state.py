"""The state, and how ratings and interactions change it."""

import copy
from collections.abc import Sequence
from functools import partial
from itertools import compress

import numpy as np

from hybridcf.kernels.compile import Bools, Doubles, Floats, Indices, Longs
from hybridcf.kernels.top_k import best_positive
from hybridcf.messages.events import EntityChange, RestoredMark, Side
from hybridcf.messages.limits import IMPRESSIONS_KEPT
from hybridcf.messages.rounds import Weights
from hybridcf.messages.values import liked_from
from hybridcf.placements.experiments import Experiments
from hybridcf.placements.tracking import NO_TOKEN
from hybridcf.state.erasures import NEVER, ErasureMarks
from hybridcf.state.event_index import EventIndex, IndexedEvents
from hybridcf.state.event_kinds import IMPRESSION, EventKinds
from hybridcf.state.growth import Enlargement, grown
from hybridcf.state.interactions import ImpressionLog, InteractionLog, Interactions
from hybridcf.state.lists import ListTable
from hybridcf.state.lookups import flag_entries
from hybridcf.state.memory.sleepers import RATING_TOTAL, TIMELINE, TIMELINE_TOTAL, Sleepers
from hybridcf.state.memory.unstored import Unstored
from hybridcf.state.merges import NOBODY, Merges
from hybridcf.state.profiles import shown_in_profiles
from hybridcf.state.ratings import RatingIndex
from hybridcf.state.registry import Registry
from hybridcf.state.text_index import TextIndex
from hybridcf.state.timeline import TimelineBuilder
from hybridcf.state.vectors import NO_VECTORS

_ENOUGH_TO_SHOW_THE_SCALE = 30
_ALL = slice(None)


class State:
    """Takes events that are already checked. The same calls in the same order give the same state and indices."""

    def __init__(self, rating_range: tuple[float, float], erasure_key: bytes) -> None:
        self.rating_range = rating_range
        self.users, self.items = Registry(erasure_key), Registry(erasure_key)
        self.text = TextIndex(self.items)
        self.ratings = RatingIndex(self.users, self.items)
        self.kinds = EventKinds(rating_range)
        self.interactions = InteractionLog()
        self.impressions = ImpressionLog(IMPRESSIONS_KEPT)
        # Each interaction that came with a `tracking` is here again, with that token as its value.
        self.tracked = InteractionLog()
        self._logs = {"interactions": self.interactions, "impressions": self.impressions, "tracked": self.tracked}
        self.experiments = Experiments(erasure_key)
        self.merges = Merges(self.users)
        # Lists read the timeline. Until an interaction or a merge arrives it is the rating index, which saves a copy.
        self.timeline: EventIndex = self.ratings
        self.builder = TimelineBuilder(self.ratings, self.interactions, self.merges, self.kinds)
        self.personal_weights: dict[int, Weights] = {}  # of the preference model, by user
        self.vectors = NO_VECTORS
        self.n_outdated = 0
        self.unstored = Unstored()
        self.sleepers = Sleepers()
        self.erased_histories: list[Indices] = []  # the items of erased users, whose pairs blended rows still hold
        self.forgotten_before = NEVER  # Earlier interactions are dropped, unless they keep an item out of lists.
        self._n_held = 0, 0
        self._attribute_changes: Longs = np.zeros(0, np.int64)  # by user: their own and their items'

    @property
    def mean_rating(self) -> float:
        return self.ratings.mean if self.ratings.n_ratings else sum(self.rating_range) / 2

    @property
    def mean_value(self) -> float:
        """The mean in the timeline, where each interaction stands for a point of the scale."""
        return self.timeline.mean if self.timeline.size else sum(self.rating_range) / 2

    @property
    def seen_range(self) -> tuple[float, float]:
        """The lowest and highest standing rating, or the scale if there is none."""
        return self.ratings.seen_range if self.ratings.n_ratings else self.rating_range

    @property
    def taste_range(self) -> tuple[float, float]:
        """The scale. If many ratings never reach its liked part, as purchases sent as 1 do, it ends at the highest."""
        low, high = self.rating_range
        if self.ratings.n_ratings >= _ENOUGH_TO_SHOW_THE_SCALE and low < self.seen_range[1] < liked_from((low, high)):
            high = self.seen_range[1]
        return low, high

    def registry(self, side: Side) -> Registry:
        return self.users if side == "user" else self.items

    def log(self, name: str) -> InteractionLog:
        """The log of this name. One that no model reads is made when it is first asked for."""
        if name not in self._logs:
            self._logs[name] = InteractionLog()
            self._logs[name].hold_rows(len(self.users.rank))
        return self._logs[name]

    def n_ratings_of(self, side: Side) -> Indices:
        return self.ratings.counts(side)

    def most_active(self, side: Side, allowed: Bools, count: int, index: EventIndex | None = None) -> Indices:
        """Up to `count` allowed users or items, by their number of events in `index`, or else in the timeline."""
        entities = np.flatnonzero(allowed).astype(np.int32)
        popularity = (index or self.timeline).all_counts(side)[entities].astype(np.float32)
        return entities[best_positive(popularity, entities, self.registry(side).rank, count)]

    def present(self, side: Side) -> Bools:
        """By slot: whether it is in the timeline, or is registered and stands for nobody else."""
        registry = self.registry(side)
        is_registered = registry.registered[: len(registry)] & ~registry.merged_away[: len(registry)]
        return is_registered | (self.timeline.all_counts(side) > 0)

    def find(self, side: Side, entity_id: str) -> int:
        """The slot of one that is present, or -1."""
        registry = self.registry(side)
        idx = registry.index.get(entity_id, -1)
        return idx if idx >= 0 and (registry.registered[idx] or self.timeline.all_counts(side)[idx]) else -1

    def owned(self, log: InteractionLog, owner: int) -> Interactions:
        """The entries of a log that are this user's, under whichever id they came, oldest first."""
        return self.merges.owned(log.row, owner)

    def has_rated(self, user_id: str, item_id: str) -> bool:
        user = self.users.index.get(user_id)
        return user is not None and self.items.index.get(item_id, -1) in self.ratings.by_user.row(user).others

    def sharing_an_item(self, items: Indices) -> Bools:
        """By user: whether their timeline has any of these items."""
        sharing = np.zeros(len(self.users), np.bool_)
        flag_entries(self.timeline.by_item.lists, np.unique(items), sharing)
        return sharing

    def profile_changes(self) -> Longs:
        """By user: a count that rises whenever their profile may have changed."""
        return self.timeline.user_changes[: len(self.users)] + self._attribute_changes[: len(self.users)]

    def rate(self, user_ids: Sequence[str], item_ids: Sequence[str], values: Floats, times: Doubles) -> IndexedEvents:
        """Apply ratings, NaN being a withdrawal. Returns events whose users and items may need fresh rows."""
        # A copy of a read-only or strided array spares every kernel a second compilation.
        values, times = np.array(values, np.float32), np.array(times, np.float64)
        users, items, admitted = self._admit(user_ids, item_ids, times)
        events = IndexedEvents.of_ratings(users, items, values, times)
        if admitted is not _ALL:
            events = events.take(admitted)
        n_outdated, replaced = self.ratings.apply(events)
        self.n_outdated += n_outdated
        if self.timeline is self.ratings:
            return events
        return self.builder.follow(
            self.timeline, np.append(events.users, replaced.users), np.append(events.times, replaced.times)
        )

    def track(
        self, user_ids: Sequence[str], item_ids: Sequence[str], new: Interactions, tokens: Doubles | None = None
    ) -> IndexedEvents:
        """Apply interactions, and fill in their items. Returns what the timeline gained."""
        self.separate_timeline()
        if self.forgotten_before > NEVER and (is_old := self.is_forgotten(new)).any():
            self.n_outdated += int(np.count_nonzero(is_old))
            user_ids, item_ids = (list(compress(ids, ~is_old)) for ids in (user_ids, item_ids))
            new, tokens = new[~is_old], None if tokens is None else tokens[~is_old]
        users, new["item"], admitted = self._admit(user_ids, item_ids, new["time"])
        users, new = users[admitted], new[admitted]
        self.users.unsaved[users] = True
        if tokens is not None:
            self._note_tracking(users, new, tokens[admitted])
        if (is_shown := self.kinds.table.like[new["kind"]] == IMPRESSION).any():
            self.impressions.show(users[is_shown], new[is_shown])
            users, new = users[~is_shown], new[~is_shown]
        return self.builder.extend(self.timeline, *self.interactions.add(users, new))

    def is_forgotten(self, interactions: Interactions) -> Bools:
        is_old: Bools = (interactions["time"] < self.forgotten_before) & ~self.kinds.table.is_verdict[
            interactions["kind"]
        ]
        return is_old

    def separate_timeline(self) -> None:
        """Give the timeline arrays of its own, if it is still the rating index."""
        if self.timeline is self.ratings:
            self.timeline = self.ratings.copied(self.users, self.items)

    def preparations(self, side: Side, changes: Sequence[EntityChange]) -> list[Enlargement[ErasureMarks]]:
        """The hashing of ids that imported marks among these changes would otherwise have to wait for."""
        marks = self.registry(side).marks
        keys = marks.unhashed_keys(change.mark for change in changes if isinstance(change, RestoredMark))
        return [Enlargement(marks, partial(ErasureMarks.hash_ids, keys=keys))] if keys else []

    def index_attributes(self, side: Side) -> None:
        """Bring the indices of attributes and of text up to date, and note whose profiles that may have changed."""
        replaced = self.registry(side).index_attributes()
        rewritten = self.registry(side).take_rewritten()
        if side == "user":
            self.note_changed_profiles(list(replaced))
            return
        self.text.follow(rewritten)
        n_events = self.timeline.counts("item")
        for item, old in replaced.items():
            if n_events[item] and shown_in_profiles(old) != shown_in_profiles(self.items.attributes_of(item)):
                self._attribute_changes[self.timeline.by_item.row(item).others] += 1

    def note_changed_profiles(self, users: list[int]) -> None:
        self._attribute_changes[users] += 1

    def hold_entities(self) -> None:
        if (sizes := (len(self.users.rank), len(self.items.rank))) != self._n_held:
            self._n_held = sizes
            self.ratings.hold_entities()
            self.timeline.hold_entities()
            for log in self._logs.values():
                log.hold_rows(len(self.users.rank))
            self.impressions.hold_items(len(self.items.rank))
            self.sleepers.hold_items(len(self.items.rank))
            self._attribute_changes = grown(self._attribute_changes, len(self.users.rank))

    def count_asleep(self, items: Indices, sign: int) -> None:
        """Add all that sleepers have of these distinct items to the indices' counts (sign 1), or take it off (-1)."""
        # Where the two indices are one, the columns agree.
        columns = {self.ratings: ("ratings", RATING_TOTAL), self.timeline: (TIMELINE, TIMELINE_TOTAL)}
        for index, names in columns.items():
            index.count_asleep(items, *(sign * self.sleepers.column(name)[items] for name in names))

    def free_slots(self, side: Side) -> Indices:
        """Let new ids take the slots of those that have gone. The caller clears what else it holds of these slots."""
        registry = self.registry(side)
        slots, registry.vacated = np.array(registry.vacated, np.int32), []
        self.unstored.note_gone(side, registry.public.of_slot[slots])
        registry.free(slots)
        self.ratings.clear(side, slots)
        self.timeline.clear(side, slots)
        if side == "user":
            self._attribute_changes[slots] = 0
        else:
            self.sleepers.clear(slots)
        return slots

    def arrays_to_repack(self) -> list[ListTable | InteractionLog]:
        """The tables that will soon be full."""
        indices = dict.fromkeys([self.ratings, self.timeline])
        tables: list[ListTable | InteractionLog] = [self.ratings.withdrawn, *self._logs.values()]
        tables += [table for index in indices for table in (index.by_user, index.by_item)]
        tables += [*self.users.attributes.tables, *self.items.attributes.tables, *self.text.tables()]
        return [table for table in tables if table.is_nearly_full]

    def detached(self) -> "State":
        """A shallow copy for tuning, in which changes to an index mark nothing here as unsaved."""
        other = copy.copy(self)
        other.users, other.items = copy.copy(self.users), copy.copy(self.items)
        other.users.unsaved, other.items.unsaved = self.users.unsaved.copy(), self.items.unsaved.copy()
        return other

    def _note_tracking(self, users: Indices, new: Interactions, tokens: Doubles) -> None:
        """An impression earns a list nothing, and what takes an event back goes where that event went."""
        table = self.kinds.table
        counts = (tokens != NO_TOKEN) & (table.like[new["kind"]] != IMPRESSION) & ~table.takes_back[new["kind"]]
        if counts.any():
            marks = new[counts]
            marks["value"] = tokens[counts]
            self.tracked.add(users[counts], marks)

    def _admit(
        self, user_ids: Sequence[str], item_ids: Sequence[str], times: Doubles
    ) -> tuple[Indices, Indices, Bools | slice]:
        """The indices of the events' users and items, and which of the events no erasure blocks."""
        users, items = self.users.find_or_add(user_ids, times), self.items.find_or_add(item_ids, times)
        self.hold_entities()
        if not (self.users.marks.times or self.items.marks.times):
            return users, items, _ALL
        admitted = (users >= 0) & (items >= 0) & ~self.is_of_erased_owner(users, times)
        self.n_outdated += int(np.count_nonzero(~admitted))
        return users, items, admitted

    def was_erased(self, user_id: str, time: float) -> bool:
        """Whether an erasure covers what happened under this id at that time."""
        if time > self.users.marks.latest:
            return False
        sender = self.users.index.get(user_id)
        is_nobody = sender is not None and self.merges.owner_of(sender, time) == NOBODY
        return is_nobody or time <= self.users.marks.erased_until(user_id)

    def is_of_erased_owner(self, senders: Indices, times: Doubles) -> Bools:
        """Which events came under a visitor's id while that stood for a user who has been erased."""
        flags = np.zeros(len(senders), np.bool_)
        if self.merges.links:
            early = np.flatnonzero(times <= self.users.marks.latest)
            owners = map(self.merges.owner_of, senders[early].tolist(), times[early].tolist())
            flags[early] = np.fromiter(owners, np.int32, len(early)) == NOBODY
        return flags
