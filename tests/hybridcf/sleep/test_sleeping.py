"""An engine whose users sleep and wake keeps all that one does in which nobody sleeps."""

import gc
import random
import weakref

import msgspec
import pytest

from hybridcf import Recommender
from hybridcf.changes import EntityBatch, Forget, RatingBatch, Sleep
from hybridcf.changes.entities import USERS as USER_EVENTS
from hybridcf.changes.interactions import INTERACTIONS
from hybridcf.changes.ratings import RATINGS
from hybridcf.engine import Engine
from hybridcf.errors import HybridcfError, RequestError
from hybridcf.messages.answers import UserData
from hybridcf.messages.events import Erasure, RestoredMark
from hybridcf.messages.requests import Request
from hybridcf.similarity.rows import ALL
from hybridcf.similarity.table import row_of
from hybridcf.sleep.budget import least_recent
from hybridcf.sleep.moving import LARGEST_GROUP
from hybridcf.sleep.people import Fetched, NotFetchedError
from hybridcf.state.memory.indices import MOST_INDICES
from tests.sleeping import Sleepy
from tests.streams import rows_by_id

USERS, ITEMS = [f"u{k}" for k in range(9)], [f"i{k}" for k in range(6)]
EVENTS = ["view", "view", "cart", "purchase", "refund", "remove_from_cart", "hide", "impression"]
KEY, NOW = b"k" * 16, 9000


def random_step(rng, clock, only_ratings):
    """The name of a verb, and its arguments. Times mostly rise, and often tie."""
    user, other = rng.sample(USERS, 2)
    item, time = rng.choice(ITEMS), 1000 + 10 * rng.choice([clock, clock, rng.randint(0, clock)])
    value, event_id = rng.choice([None, 1.5, 20]), rng.choice([None, None, "a", "b"])
    steps = {
        ("rate", user, item, rng.choice([None, 1, 3.5, 5]), time): 8,
        ("register_user", user, (("age", rng.randint(20, 22)),), time): 2,
        ("register_item", item, (("genre", rng.choice("ab")),), None, None, time): 1,
        ("erase_user", user, time): 1,
        ("erase_item", item, time): 1,
    }
    if not only_ratings:
        steps["track", user, item, rng.choice(EVENTS), time, value, None, event_id] = 16
        steps["merge_user", user, other, time] = 1.5
        steps["forget", time - 100] = 0.7
    return rng.choices(list(steps), list(steps.values()))[0]


def play(engine, verb, *arguments):
    if verb == "forget":
        engine.apply(Forget(*arguments, USERS))
    else:
        getattr(engine, verb)(*(dict(each) if isinstance(each, tuple) else each for each in arguments))


def play_on_both(rng, clock, seed, plain, sleepy):
    """One random step, after which some users sleep. Returns its verb."""
    verb, *arguments = random_step(rng, clock, only_ratings=clock < 15 * (seed % 4))
    play(plain, verb, *arguments)
    play(sleepy, verb, *arguments)
    sleepy.sleep(rng.sample(USERS, rng.choice([0, 1, 3, 9])))
    return verb


def asked(engine, **fields):
    try:
        return msgspec.to_builtins(engine.ask({"timestamp": NOW, **fields}))
    except RequestError as error:
        return error.code


def own_data(engine):
    """A user of whom nothing is left is not found, or is empty until a purge wakes them."""
    nothing = msgspec.to_builtins(UserData())
    data = [asked(engine, kind="user_data", user_id=user) for user in USERS]
    found = [nothing if each == "not_found" else each["user_data"] for each in data]
    return found, [asked(engine, kind="profile", user_id=user) for user in USERS]


def counts(engine):
    status = msgspec.structs.replace(engine.status(), stale_rows=0, n_asleep=0)
    size = len(engine.state.items)
    by_item = {
        (item_id, name): (index.item_counts[:size][slot], index.item_totals[:size][slot])
        for name, index in (("ratings", engine.state.ratings), ("timeline", engine.state.timeline))
        for item_id, slot in engine.state.items.index.items()
    }
    return status, by_item, [asked(engine, kind="item", item_id=item) for item in ITEMS]


def listed(engine, user):
    return sorted(entry.item_id for entry in engine.recommend(user, 99, timestamp=NOW))


def exported(engine):
    def by_user(columns):
        return sorted((tuple(map(str, row)) for row in zip(*columns, strict=True)), key=lambda row: row[0])

    users = engine.export(USER_EVENTS)
    entities = sorted(map(repr, [*users.registrations, *users.merges])), sorted(map(repr, users.erasure_marks))
    return by_user(engine.export(RATINGS)), by_user(engine.export(INTERACTIONS)[:-1]), entities


@pytest.mark.parametrize("seed", range(24))
def test_everything_is_as_if_nobody_had_slept(seed):
    rng = random.Random(seed)
    plain, sleepy, id_of_index = Recommender(erasure_key=KEY), Sleepy(erasure_key=KEY), {}
    for clock in range(90):
        verb = play_on_both(rng, clock, seed, plain, sleepy)
        if rng.random() < 0.3:
            sleepy.compact()
        if rng.random() < 0.1:
            running, sleepy = sleepy, sleepy.restarted()
            assert rows_by_id(sleepy) == rows_by_id(running)
        if clock % 3 == 0 or verb in ("erase_item", "erase_user", "forget"):
            assert own_data(sleepy) == own_data(plain)
            sleepy.purge()
            assert counts(sleepy) == counts(plain)
            assert listed(sleepy, user := rng.choice(USERS)) == listed(plain, user)
        for index, user in enumerate(sleepy.ids("user")):
            assert user is None or id_of_index.setdefault(index, user) == user
    assert len(sleepy.state.users) <= len(USERS) < len(id_of_index)
    sleepy.wake(USERS)
    assert sleepy.stored_sleepers() == {}
    assert not any(sleepy.state.sleepers.totals.values())
    assert exported(sleepy) == exported(plain)
    assert sleepy.state.users.index.keys() == plain.state.users.index.keys()
    plain.refresh()
    sleepy.refresh()
    assert rows_by_id(sleepy) == rows_by_id(plain)
    assert [sleepy.recommend(user, timestamp=NOW) for user in USERS] == [
        plain.recommend(user, timestamp=NOW) for user in USERS
    ]


@pytest.mark.parametrize("seed", range(100, 106))
def test_nothing_is_lost_or_comes_back_while_purges_are_put_off(seed):
    rng = random.Random(seed)
    plain, sleepy = Recommender(erasure_key=KEY), Sleepy(erasure_key=KEY)
    for clock in range(90):
        play_on_both(rng, clock, seed, plain, sleepy)
        if rng.random() < 0.05:
            sleepy = sleepy.restarted()
        if clock % 15 == 14:
            assert own_data(sleepy) == own_data(plain)
    sleepy.purge()
    assert counts(sleepy) == counts(plain)
    sleepy.wake(USERS)
    assert exported(sleepy) == exported(plain)
    assert not any(sleepy.state.sleepers.totals.values())


@pytest.fixture
def shop():
    """Those who buy tea go on to cups, and those who buy nails to hammers. Later users are more recent."""
    engine = Sleepy()
    for k in range(40):
        items = ["tea", "cup"] if k % 2 else ["nail", "hammer"]
        engine.track_many([f"u{k}"] * 2, items, "purchase", [1000 + 10 * k, 1001 + 10 * k])
    engine.track_many(["ann", "ann", "bob"], ["tea", "nail", "nail"], ["view", "hide", "view"], [900, 901, 902])
    return engine


def test_a_sleeper_gets_a_personal_answer_of_every_kind_and_stays_asleep(shop):
    shop.register_user("ann", {"age": 30}, 900)
    awake = {user: shop.recommend(user, timestamp=NOW)[0].item_id for user in ("ann", "bob")}
    shop.sleep(["ann", "bob"])
    shop.compact()
    for user, first in awake.items():
        answer = shop.ask({"user_id": user, "timestamp": NOW, "explain": True})
        assert (answer.source, answer.items[0].item_id, answer.n_asleep) == ("personal", first, None)
    assert awake == {"ann": "cup", "bob": "hammer"}
    assert {entry.item_id for entry in shop.recommend(user_ids=["ann", "bob"])} == {"cup", "hammer"}
    assert shop.rerank("ann", ["nail", "cup"])[-1].item_id == "nail"
    similar = shop.ask({"kind": "similar_users", "user_id": "bob"})
    assert similar.n_asleep == 2
    assert {int(entry.user_id[1:]) % 2 for entry in similar.items} == {0}
    assert shop.status().n_asleep == 2


def test_a_sleeper_is_predicted_for_from_their_own_ratings():
    engine = Sleepy()
    engine.rate_many(["ann", "ann", "bob", "bob", "cy", "cy"], ["a", "b"] * 3, [1, 1, 5, 5, 1, 5], range(6))
    engine.rate("cy", "c", 3, 7)
    engine.sleep(["ann", "bob"])
    assert engine.predict_many("ann", ["c"]) < engine.predict_many("nobody", ["c"]) < engine.predict_many("bob", ["c"])


def test_no_guess_is_made_about_one_who_may_be_asleep(shop):
    shop.sleep(["ann"])
    too_old = Fetched({"ann": None}, shop.state.unstored.stored_until)
    shop.compact()
    for fetched in (Fetched(), too_old):
        with pytest.raises(NotFetchedError):
            Recommender.answer(shop, Request(user_id="ann"), NOW, fetched=fetched)


def test_an_erased_item_leaves_the_counts_at_once_and_the_records_with_the_purge(shop):
    shop.sleep([f"u{k}" for k in range(40)])
    before = shop.stored_sleepers()
    shop.erase_item("cup")
    assert (shop.status().n_interactions, shop.status().n_items) == (63, 3)
    assert [entry.item_id for entry in shop.user_data("u1").interactions] == ["tea"]
    shop.purge()
    assert shop.stored_sleepers() == {user: record for user, record in before.items() if int(user[1:]) % 2 == 0}


def test_a_sleeper_has_one_record_and_leaves_the_items_rows_as_they_were(shop):
    shop.refresh()
    of_items = {key: row for key, row in rows_by_id(shop).items() if key[0] != "users"}
    shop.compact().sleep(list(shop.state.users.index))
    shop.apply(shop.build_rows([2 * item + 1 for item in range(4)], 9))
    assert rows_by_id(shop) == of_items
    tables = shop.compact().saved.tables
    assert (len(tables["sleepers"]), tables["users"], tables["user-rows"]) == (42, {}, {})


def test_sleepers_still_show_where_a_path_leads(shop):
    shop.refresh()
    shop.sleep([f"u{k}" for k in range(40)])
    first, *_ = shop.recommend(history=[{"item_id": "tea", "event": "view"}], explain=True, timestamp=NOW)
    assert first.item_id == "cup"
    assert first.because.signals["path_next"] > 0


def rows_of_tea(engine):
    """Its co-rated items and its sequence items, each with the first of its strengths, after a sweep."""
    engine.apply(engine.build_rows(engine.row_keys(ALL), 60))
    items = engine.state.items
    rows = (row_of(table, items.index["tea"]) for table in engine.rows.tables()[1:])
    return [{items.id_of(other): strength[0] for other, strength in zip(*row, strict=True)} for row in rows]


def with_tea_and_jam(n_users):
    """An `Engine`, which like a worker's builds rows only when it is told to."""
    engine, users = Engine(), [f"u{k}" for k in range(n_users)]
    engine.apply(RatingBatch.of((user, item, 4, 10 + k) for user in users for k, item in enumerate(["tea", "jam"])))
    return engine, users


def test_a_few_who_are_awake_do_not_make_a_rare_pair_strong():
    (engine, users), (all_awake, _) = with_tea_and_jam(199), with_tea_and_jam(199)
    engine.apply(Sleep(users))
    for each in (engine, all_awake):
        each.apply(RatingBatch.of([("late", "tea", 4, 100), ("late", "rare", 4, 101)]))
    for found, expected in zip(rows_of_tea(engine), rows_of_tea(all_awake), strict=True):
        assert found["rare"] == pytest.approx(expected["rare"], rel=0.02)


@pytest.mark.parametrize("is_imported", [False, True])
def test_a_pair_that_only_an_erased_user_had_leaves_a_blended_row(is_imported):
    engine, users = with_tea_and_jam(10)
    engine.apply(RatingBatch.of([("ann", "tea", 4, 100), ("ann", "secret", 4, 101), ("bob", "secret", 4, 101)]))
    assert all("secret" in row for row in rows_of_tea(engine))
    engine.apply(Sleep(users[:1]))
    mark = RestoredMark(engine.state.users.marks.mark_of("ann"), 200)
    engine.apply(EntityBatch("user", [mark if is_imported else Erasure("ann", 200)]))
    assert [list(row) for row in rows_of_tea(engine)] == [["jam"], ["jam"]]


def test_the_least_recent_go_first_and_the_latest_events_stay(shop):
    shop.merge_user("u39", "u0", 2000)
    assert least_recent(shop.state, 10**9, 0, most=4) == ["ann", "bob", "u1", "u2"]
    assert least_recent(shop.state, 1, 0, most=99) == ["ann"]
    before = shop.footprint()
    shop.sleep(least_recent(shop.state, 10**9, 6, most=99))
    assert set(shop.state.users.index) == {"u0", "u38", "u39"}
    assert shop.footprint().users < before.users / 5


def test_a_group_that_is_too_large_for_a_record_stays_awake():
    engine = Sleepy()
    for k in range(LARGEST_GROUP):
        engine.merge_user("ann", f"cookie{k}", 1000)
    engine.sleep(["ann", "cookie3"])
    assert least_recent(engine.state, 10**9, 0, most=9) == []
    assert engine.stored_sleepers() == {}


def test_slots_of_erased_visitors_are_used_again():
    engine = Recommender()
    for k in range(50):
        engine.track(f"visitor{k}", "tea", "view", 1000 + k)
        engine.erase_user(f"visitor{k}", 1000 + k)
    assert (len(engine.state.users), len(engine.ids("user"))) == (1, 50)


def test_forgetting_keeps_ratings_and_what_hides_an_item_and_blocks_late_events():
    engine = Recommender()
    engine.rate("ann", "a", 4, 100)
    engine.track_many(
        ["ann"] * 4 + ["bob"], list("bcdeb"), ["view", "hide", "dislike", "cart", "view"], [100] * 3 + [300, 100]
    )
    engine.apply(Forget(200, ["ann", "bob"]))
    engine.track_many(["ann", "bob", "cy"], list("bbf"), ["view", "purchase", "hide"], [100, 199, 100])
    data = engine.user_data("ann")
    assert (data.n_ratings, [entry.event for entry in data.interactions]) == (1, ["hide", "dislike", "cart"])
    assert set(engine.state.users.index) == {"ann", "cy"}


def test_a_new_leader_stores_its_census_even_if_that_is_the_one_it_loaded(shop):
    shop.sleep(["ann"])
    follower = shop.restarted().compact()
    for engine in (shop, follower):
        engine.sleep(["bob"])
    follower.saved.tables = shop.compact().saved.tables
    follower.wake(["ann"])
    assert follower.restarted().status().n_asleep == 1


@pytest.mark.parametrize("shared", ["account", "computer"])
def test_the_search_for_a_group_ends_with_the_first_id_too_many(shared):
    engine = Recommender()
    for k in range(30):
        user, visitor = (shared, f"id{k}") if shared == "account" else (f"id{k}", shared)
        engine.merge_user(user, visitor, 1000 + k)
    state = engine.state
    assert [len(state.merges.group_of(state.users.index["id7"], most)) for most in (5, 31)] == [6, 31]


def test_nothing_is_fetched_once_all_sleepers_have_woken(shop):
    shop.sleep(["ann"])
    shop.wake(["ann"])
    assert Recommender.answer(shop.compact(), Request(user_id="new"), NOW, fetched=Fetched()).items


def test_the_last_index_is_stored_with_its_row_and_one_more_is_refused():
    engine = Sleepy()
    engine.state.users.public.n_given = MOST_INDICES - 2
    engine.rate_many(["ann"] * 3 + ["bob"] * 3, list("abcabc"), [1, 3, 5, 1, 3, 5], range(6))
    engine.refresh()
    loaded = engine.restarted()
    assert ("users", "bob") in rows_by_id(loaded)
    assert rows_by_id(loaded) == rows_by_id(engine)
    with pytest.raises(HybridcfError, match="indices have been given out"):
        loaded.rate("cy", "a", 3, 7)
    assert loaded.restarted().status().n_users == 2


def test_a_used_state_is_freed_without_the_collector():
    """A worker freezes its first engine, so one with a reference cycle would outlive its replacement."""
    rng, plain, sleepy = random.Random(0), Recommender(erasure_key=KEY), Sleepy(erasure_key=KEY)
    for clock in range(90):
        play_on_both(rng, clock, 0, plain, sleepy)
        listed(sleepy, rng.choice(USERS))
    own_data(sleepy)
    state = weakref.ref(sleepy.state)
    gc.disable()
    try:
        del sleepy
        assert state() is None
    finally:
        gc.enable()
