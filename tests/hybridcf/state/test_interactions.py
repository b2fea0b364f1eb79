"""Interactions, merges and erasures in any order follow a plain reading of the rules, and survive a restart."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hybridcf import Recommender
from hybridcf.errors import InvalidEventError, RequestError
from hybridcf.messages.limits import IMPRESSIONS_KEPT
from hybridcf.state.interactions import RETRY_DEPTH
from hybridcf.state.merges import MAX_VISITORS
from tests.streams import Saved

USERS, ITEMS = "uvwx", "ABC"
EVENTS = ["view", "view", "cart", "purchase", "purchase", "refund", "remove_from_cart", "hide", "impression"]
users, items, times = st.sampled_from(USERS), st.sampled_from(ITEMS), st.integers(1, 12)
interactions = st.tuples(st.just("track"), users, items, st.sampled_from(EVENTS), times)
ratings = st.tuples(st.just("rate"), users, items, st.sampled_from([1, 5, None]), times)
merges = st.tuples(st.just("merge_user"), users, users, times)
erasures = st.tuples(st.just("erase_user"), users, times) | st.tuples(st.just("erase_item"), items, times)
quick = settings(max_examples=150, deadline=None, derandomize=True)


def engine_after(calls):
    engine = Recommender()
    for verb, *arguments in calls:
        getattr(engine, verb)(*arguments)
    return engine


def timelines(engine, side="user"):
    """By id: (time, the other's id, event or rating), in the index's own order."""
    state = engine.state
    table, others = state.timeline.table(side), state.registry("item" if side == "user" else "user")
    return {
        entity_id: [
            (time, others.ids[other], state.kinds.names[kind].name if kind else value)
            for other, value, time, kind in zip(*table.row(idx), table.kinds(idx), strict=True)
        ]
        for entity_id, idx in state.registry(side).index.items()
        if table.lists.length[idx]
    }


def events_of(engine, user):
    try:
        return [(entry.item_id, entry.event, entry.timestamp) for entry in engine.user_data(user).interactions]
    except RequestError:
        return []


def standing(log):
    """One user's (time, item, event), read from the oldest on."""
    kept = []
    for time, item, event in sorted(log, key=lambda entry: (entry[0], entry[2] in ("refund", "remove_from_cart"))):
        undone = {"refund": "purchase", "remove_from_cart": "cart"}.get(event)
        if undone is None:
            kept.append([time, item, event, True])
        elif found := [entry for entry in kept if entry[1:] == [item, undone, True]]:
            found[-1][3] = False
    refunded = {}
    for entry in reversed(kept):
        if entry[2] == "purchase":
            refunded[entry[1]] = not entry[3]
        entry[3] &= not (entry[2] == "cart" and refunded.get(entry[1], False))
    return [tuple(entry[:3]) for entry in kept if entry[3]]


@quick
@given(st.lists(interactions, max_size=40), st.sampled_from([1, 5, 40]))
def test_the_timeline_is_the_log_without_what_was_taken_back(calls, batch_size):
    engine = Recommender()
    for start in range(0, len(calls), batch_size):
        engine.track_many(*list(map(list, zip(*calls[start : start + batch_size], strict=True)))[1:])
    logged = [call for call in dict.fromkeys(calls) if call[3] != "impression"]
    assert engine.status().n_interactions == len(logged)
    for user in USERS:
        own = [(time, item, event) for _, sender, item, event, time in logged if sender == user]
        assert events_of(engine, user) == [(item, event, time) for time, item, event in sorted(own, key=lambda e: e[0])]
        assert timelines(engine).get(user, []) == standing(own)


@quick
@given(st.lists(interactions | merges, max_size=25, unique_by=lambda call: (call[1], call[-1])), st.randoms())
def test_events_and_merges_in_any_order_and_twice_give_the_same_owners(calls, dice):
    engine, shuffled = engine_after(calls), engine_after(dice.sample(calls * 2, 2 * len(calls)))
    assert timelines(engine) == timelines(shuffled)
    assert sum(len(events_of(engine, user)) for user in USERS) == engine.status().n_interactions


@quick
@given(st.lists(interactions | interactions | ratings | merges | erasures, max_size=40))
def test_a_restart_at_any_point_gives_the_same_timelines_and_answers(calls):
    engine = Recommender()
    saved = Saved(engine)
    for verb, *arguments in calls:
        getattr(engine, verb)(*arguments)
        saved.save()
    loaded = saved.loaded()
    for side in ("user", "item"):
        assert timelines(loaded, side) == timelines(engine, side)
    assert loaded.status() == engine.status()
    for user in USERS:
        assert events_of(loaded, user) == events_of(engine, user)
        assert loaded.recommend(user, seen="include", timestamp=20) == engine.recommend(
            user, seen="include", timestamp=20
        )


@quick
@given(st.lists(interactions | ratings | merges, max_size=25), users)
def test_erasing_a_user_leaves_nothing_of_theirs_and_a_replay_brings_nothing_back(calls, user):
    engine = engine_after(calls)
    others = {other: events_of(engine, other) for other in USERS if other != user}
    is_linked_onward = any(call[0] == "merge_user" and call[2] == user for call in calls)
    engine.erase_user(user, 13)
    after = timelines(engine)
    assert (user in after, events_of(engine, user)) == (False, [])
    assert is_linked_onward or others == {other: events_of(engine, other) for other in others}
    for verb, *arguments in calls:
        getattr(engine, verb)(*arguments)
    assert {who: sorted(own, key=repr) for who, own in timelines(engine).items()}.keys() <= after.keys()
    assert events_of(engine, user) == []


def test_a_shared_computer_gives_each_user_their_own_time():
    engine = engine_after([("merge_user", "ann", "kiosk", 10), ("merge_user", "bob", "kiosk", 20)])
    engine.track_many(["kiosk"] * 3, ["A", "B", "C"], "view", [5, 15, 25])
    assert [[item for item, *_ in events_of(engine, user)] for user in ("ann", "bob", "kiosk")] == [
        ["A", "B"],
        ["C"],
        [],
    ]
    assert (engine.user_data("ann").merged, engine.user_data("kiosk").merged_into) == (["kiosk"], "bob")
    engine.erase_user("bob", 30)
    engine.track_many(["kiosk"] * 2, ["C", "D"], "view", [25, 35])
    assert [[item for item, *_ in events_of(engine, user)] for user in ("ann", "bob", "kiosk")] == [
        ["A", "B"],
        [],
        ["D"],
    ]


def test_a_merge_that_is_dated_before_an_erasure_and_arrives_after_it_erases_the_visitor():
    engine = engine_after(
        [("track", "cookie", "A", "view", 1), ("erase_user", "me", 10), ("merge_user", "me", "cookie", 5)]
    )
    assert (engine.status().n_interactions, list(engine.state.users.index)) == (0, [])
    engine.track("cookie", "B", "view", 11)
    assert (events_of(engine, "cookie"), events_of(engine, "me")) == ([("B", "view", 11)], [])


OSLO = ("register_user", "cookie", {"city": "Oslo"}, 11)
LOG_IN, LOG_OUT = ("merge_user", "ann", "cookie", 10), ("merge_user", "cookie", "cookie", 20)
AS_BOB = ("merge_user", "bob", "cookie", 20)


@pytest.mark.parametrize(
    "calls",
    [
        [LOG_OUT, ("erase_user", "ann", 30)],
        [LOG_OUT, ("merge_user", "ann", "cookie", 25), ("erase_user", "ann", 30)],
        [AS_BOB, ("erase_user", "bob", 30), ("erase_user", "ann", 40)],
        [AS_BOB, ("erase_user", "ann", 30), ("erase_user", "bob", 40)],
        [AS_BOB, ("erase_user", "bob", 30), ("erase_user", "ann", 15)],
    ],
)
def test_a_visitor_who_was_only_erased_users_goes_with_them(calls):
    engine = engine_after([OSLO, ("track", "cookie", "A", "view", 1), LOG_IN, *calls, OSLO])
    assert list(engine.state.users.index) == []


def test_on_a_shared_computer_the_attributes_go_with_the_user_whose_they_were():
    engine = engine_after([OSLO, LOG_IN, AS_BOB])
    assert [engine.user_data(user).merged_attributes for user in ("ann", "bob")] == [{"cookie": {"city": "Oslo"}}, {}]
    assert engine_after([OSLO, LOG_IN, AS_BOB, ("erase_user", "bob", 30)]).user_data("cookie").attributes == OSLO[2]
    saved = Saved(engine).save()
    engine.erase_user("ann", 30)
    assert saved.save().loaded().user_data("cookie").attributes == {}
    engine.register_user(*OSLO[1:])
    assert engine.user_data("cookie").attributes == {}


def test_a_late_merge_into_a_shared_computer_erases_what_an_erased_user_did():
    calls = [LOG_IN, AS_BOB, ("erase_user", "bob", 30), ("track", "tab", "A", "view", 25)]
    assert engine_after([*calls, ("merge_user", "cookie", "tab", 1)]).status().n_interactions == 0


def test_a_merged_visitor_with_attributes_is_no_user_until_they_log_out():
    engine = engine_after([OSLO, ("rate", "cookie", "A", 5, 1), ("rate", "bob", "B", 5, 1), LOG_IN])
    for each in (engine, Saved(engine).save().loaded()):
        audience = each.ask({"kind": "audience", "item_id": "A", "explain": True})
        assert ([entry.user_id for entry in audience.items], each.status().n_users) == (["bob"], 2)
        assert audience.descriptions.keys() == audience.items[0].because.signals.keys()
        assert each.profile("cookie") == each.profile("ann")
    engine.merge_user(*LOG_OUT[1:])
    assert (engine.status().n_users, engine.profile("cookie").attributes) == (3, OSLO[2])


def test_a_user_takes_only_so_many_visitors():
    engine = engine_after([("merge_user", "guest", f"c{k}", 1) for k in range(MAX_VISITORS + 1)])
    engine.merge_user("guest", "c0", 2)
    engine.track(f"c{MAX_VISITORS}", "A", "view", 3)
    assert (engine.user_data("guest").n_merged, engine.status().n_outdated) == (MAX_VISITORS, 1)
    assert events_of(engine, f"c{MAX_VISITORS}") == [("A", "view", 3)]


def test_a_merge_into_a_full_user_still_ends_the_login_before_it():
    engine = engine_after([("merge_user", "guest", f"c{k}", 1) for k in range(MAX_VISITORS)])
    engine.merge_user("ann", "shared", 2)
    engine.track("shared", "A", "view", 3)
    engine.merge_user("guest", "shared", 4)
    engine.track("shared", "B", "view", 5)
    assert (events_of(engine, "ann"), engine.status().n_outdated) == ([("A", "view", 3)], 1)


def test_erasing_a_visitor_takes_only_what_came_under_their_id():
    engine = engine_after(
        [("track", "cookie", "A", "view", 1), ("track", "me", "B", "view", 2), ("rate", "cookie", "C", 5, 3)]
    )
    engine.merge_user("me", "cookie", 4)
    assert (engine.profile("me").n_ratings, engine.status().n_users, engine.recommend("cookie")) == (1, 1, [])
    engine.erase_user("cookie", 5)
    assert timelines(engine) == {"me": [(2, "B", "view")]}


def test_a_circle_of_merges_has_one_owner():
    calls = [("merge_user", "a", "b", 1), ("merge_user", "b", "c", 2), ("merge_user", "c", "a", 3)]
    engine = engine_after([*calls, *(("track", user, user.upper(), "view", 9) for user in "abc")])
    assert {user: len(own) for user, own in timelines(engine).items()} == {"a": 3}


def test_event_ids_tell_repeats_from_retries_and_the_later_value_stands():
    engine = Recommender()
    for time, value, event_id in [(1, 1, "x"), (1, 2, "y"), (9000, 3, "x"), (5, 4, None), (5, 59.9, None)]:
        engine.track("me", "A", "purchase", time, value, event_id=event_id)
    engine.track("me", "B", "purchase", 1, event_id="x")
    found = [(entry.item_id, entry.timestamp, entry.value) for entry in engine.user_data("me").interactions]
    assert found == [("A", 1, 3), ("A", 1, 2), ("B", 1, None), ("A", 5, 59.9)]


@pytest.mark.parametrize("n_batches", [1, 2, 3, 7])
@pytest.mark.parametrize(("apart", "n_kept"), [(RETRY_DEPTH, 1), (RETRY_DEPTH + 1, 2)])
def test_an_event_id_counts_for_as_many_entries_however_they_are_batched(apart, n_kept, n_batches):
    engine, times = Recommender(), np.arange(2 * RETRY_DEPTH)
    event_ids = np.where(times == 200 + apart, 200, times)
    for part in np.array_split(times, n_batches):
        engine.track_many(["me"] * len(part), ["A"] * len(part), "view", part, event_ids=event_ids[part])
    assert engine.status().n_interactions == len(times) - 2 + n_kept


def test_only_the_latest_impressions_are_kept_and_none_counts():
    engine, times = Recommender(), np.random.default_rng(0).permutation(1000)
    for part in np.split(times, 10):
        engine.track_many(["me"] * 100, part, "impression", part)
    data = engine.user_data("me")
    assert [entry.timestamp for entry in data.impressions] == list(range(1000 - IMPRESSIONS_KEPT, 1000))
    assert (data.n_interactions, engine.status().n_interactions, engine.status().n_items) == (0, 0, 0)


def test_declared_events_and_other_spellings_are_stored_by_name():
    engine = Recommender(events={"thumbs_down": "dislike"})
    engine.track_many(["me"] * 3, list("ABC"), ["Product Viewed", "add_to_cart", "thumbs_down"], [1, 2, 3])
    for loaded in (engine, Saved(engine).save().loaded()):
        assert [event for _, event, _ in events_of(loaded, "me")] == ["view", "cart", "thumbs_down"]
        assert {entry.item_id for entry in loaded.recommend("me", seen="include")} == {"A", "B"}


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"events": ["view", "unsubscribed"]}, "unsubscribed"),
        ({"events": ["view", None]}, r"events\[1\]"),
        ({"values": [1, math.inf]}, r"values\[1\]"),
        ({"values": [1, "2"]}, "str"),
        ({"values": [1]}, "differ in length"),
        ({"event_ids": ["a", ""]}, r"event_ids\[1\]"),
    ],
)
def test_one_bad_interaction_refuses_them_all(columns, words):
    engine = Recommender()
    with pytest.raises(InvalidEventError, match=words):
        engine.track_many(["me", "me"], ["A", "B"], **{"events": "view"} | columns)
    assert engine.status().n_interactions == 0
