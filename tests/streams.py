"""Awkward event streams, and a plain rebuild of what they should leave behind."""

from collections import Counter

from hypothesis import strategies as st

from hybridcf import Recommender
from hybridcf.persistence.records import SLEEPERS, TABLES, Records
from hybridcf.similarity.table import row_of

USERS, ITEMS = [f"u{k}" for k in range(6)], [f"i{k}" for k in range(7)]
_users, _items = st.sampled_from(USERS), st.sampled_from(ITEMS)
_times = st.integers(0, 12).map(lambda step: 1000.0 + 100 * step)
_ratings = st.tuples(_users, _items, st.sampled_from([None, 1, 2.5, 3, 4, 5, 5]), _times)
_item_attributes = st.fixed_dictionaries(
    {}, optional={"genre": st.lists(st.sampled_from("abc"), unique=True), "year": st.integers(1990, 1992)}
)
_batches = st.tuples(st.just("rate"), st.lists(_ratings, min_size=1, max_size=12))
streams = st.lists(
    st.one_of(
        _batches,
        _batches.map(tuple),
        _batches.map(list),
        st.tuples(st.just("user"), _users, st.fixed_dictionaries({"age": st.integers(20, 23)}), _times),
        st.tuples(st.just("item"), _items, _item_attributes, _times),
        st.tuples(st.just("erase_user"), _users, _times) | st.tuples(st.just("erase_item"), _items, _times),
    ),
    min_size=3,
    max_size=20,
)


def play(engine, step):
    match step:
        case "rate", batch:
            engine.rate_many(*map(list, zip(*batch, strict=True)))
        case "user", user, attributes, time:
            engine.register_user(user, attributes, time)
        case "item", item, attributes, time:
            engine.register_item(item, attributes, timestamp=time)
        case verb, subject, time:
            getattr(engine, verb)(subject, time)


class Survivors:
    """The events of a stream that still stand."""

    def __init__(self, stream):
        pairs, registered, erased = {}, {}, {}
        for kind, *details in stream:
            if kind == "rate":
                for user, item, rating, time in details[0]:
                    held = pairs.get((user, item), (None, -1))
                    if time >= held[1] and (rating, time) != held:
                        pairs.pop((user, item), None)
                        pairs[user, item] = rating, time
            elif kind in ("user", "item"):
                if details[2] >= registered.get(details[0], (None, -1))[1]:
                    registered[details[0]] = details[1:]
            else:
                erased[details[0]] = max(details[1], erased.get(details[0], -1))
        standing = [
            (user, item, rating, time)
            for (user, item), (rating, time) in pairs.items()
            if rating is not None and time > max(erased.get(user, -1), erased.get(item, -1))
        ]
        self.ratings = sorted(standing, key=lambda rating: rating[3])
        self.registered = {name: held for name, held in registered.items() if held[1] > erased.get(name, -1)}
        self.users = {rating[0] for rating in standing} | (self.registered.keys() & set(USERS))
        self.items = {rating[1] for rating in standing} | (self.registered.keys() & set(ITEMS))

    def attributes(self, name):
        return self.registered.get(name, ({},))[0]

    def timeline(self, user):
        return [rating[1:] for rating in self.ratings if rating[0] == user]

    def preferred(self, user):
        newest_first = {}
        for item, _, _ in reversed(self.timeline(user)):
            for name, value in self.attributes(item).items():
                for entry in value if isinstance(value, list) else [value]:
                    newest_first.setdefault(name, []).append(entry)
        return {name: max(values, key=Counter(values).get) for name, values in newest_first.items()}

    def rebuilt(self):
        engine = Recommender()
        for name, (attributes, time) in sorted(self.registered.items(), reverse=True):
            play(engine, ("user" if name in USERS else "item", name, attributes, time))
        if self.ratings:
            play(engine, ("rate", self.ratings))
        return engine


class Saved:
    """An engine's records, kept the way that a store keeps them: only what has changed is written."""

    def __init__(self, engine):
        self._records, self.tables = Records(engine), {table: {} for table in (*TABLES, SLEEPERS)}

    def save(self):
        for table, field in self._records.take_changed():
            self.tables[table].pop(field, None)
            if (value := self._records.dump(table, field)) is not None:
                self.tables[table][field] = value
        return self

    def loaded(self, **options):
        engine = Recommender(**options)
        Records(engine).load(self.tables)
        return engine


def rows_by_id(engine):
    """Every row that is not empty, as {(kind, id): [(neighbour's id, component, component)]}."""
    users, items = engine.state.users.ids, engine.state.items.ids
    return {
        (kind, ids[row]): [(ids[other], *both.tolist()) for other, both in zip(*row_of(table, row), strict=True)]
        for kind, ids, table in zip(
            ("users", "corated", "sequence"), (users, items, items), engine.rows.tables(), strict=True
        )
        for row, length in enumerate(table.length.tolist())
        if length
    }


def lists_of(engine, users, **options):
    return [engine.recommend(user, timestamp=3000, **options) for user in users]
