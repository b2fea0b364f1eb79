"""`boost`, `pin`, `at_most` and `explore`, on every kind of list, against a slow reference."""

import math
import random
from collections import Counter

import numpy as np
import pytest

from hybridcf import Recommender
from hybridcf.answering.rules import arranging
from hybridcf.answering.rules.exploring import exploration
from hybridcf.errors import RequestError
from hybridcf.generated import generate
from hybridcf.messages.limits import IMPRESSIONS_KEPT
from hybridcf.messages.requests import MODEL_NAMES, check_request

NOW = 2e9
N_ITEMS, N_NEW = 700, 40
LISTS = [{"user_id": "u1", "model": model} for model in MODEL_NAMES] + [
    {"user_id": "nobody"},
    {"user_ids": ["u1", "u2"]},
    {"history": [{"item_id": "i1", "event": "view"}], "seen": "include"},
    {"kind": "trending"},
    {"kind": "together", "item_ids": ["i1"]},
    {"kind": "similar_items", "item_id": "i1"},
    {"kind": "similar_items", "item_ids": ["i1", "i2"]},
]
every_list = pytest.mark.parametrize("fields", LISTS, ids=lambda fields: "-".join(map(str, fields.values()))[:40])


@pytest.fixture(scope="module")
def engine():
    data, engine, rng = generate(n_users=100, n_items=N_ITEMS, n_ratings=3000), Recommender(), random.Random(0)
    for k, item in enumerate([*data.items, *(f"new{k}" for k in range(N_NEW))]):
        attributes = {"shelf": k % 4, "tags": rng.sample("abcdefghijkl", rng.randrange(3)), "is_new": k >= N_ITEMS}
        attributes |= {"brand": f"b{int(12 * rng.random() ** 3)}"} if k % 9 else {}
        engine.register_item(item, attributes, f"word{k % 40} thing{k % 7}", available=k % 50 != 7, timestamp=1)
    engine.rate_many(data.user_ids, data.item_ids, data.ratings, data.times)
    engine.track_many(["early"] * N_ITEMS, list(data.items), "view", [1] * N_ITEMS)
    return engine


def entries(engine, fields, **options):
    return engine.ask(fields | {"timestamp": NOW} | options).items


def ids(engine, fields, **options):
    return [entry.item_id for entry in entries(engine, fields, **options)]


def where(attribute, value, by):
    return {"filter": {attribute: {"any": [value]}}, "by": by}


def explored_in_turn(engine, fields, eligible):
    allowed = np.zeros(len(engine.state.items), np.bool_)
    allowed[engine.state.items.find(eligible)] = True
    drawn = exploration(engine.state, check_request(fields), allowed, allowed.nonzero()[0].astype(np.int32), NOW)
    return [engine.state.items.ids[item] for item in drawn.items[drawn.turns.argsort()]], drawn.head_start


def reference_pages(engine, ranked, pins, fields, explored, head_start, n_pages, drops_none=False):
    """Each page as the docs describe it, from the list without these three rules."""

    def capped_values(item):
        attributes = engine.state.items.attributes_of(engine.state.items.index[item])
        held = {name: attributes.get(name, []) for name in fields.get("at_most", ())}
        return [(name, value) for name, own in held.items() for value in (own if isinstance(own, list) else [own])]

    def first_that_fits(items):
        counts = Counter(value for item in counted for value in capped_values(item))
        fitting = (item for item in items if all(counts[v] < fields["at_most"][v[0]] for v in capped_values(item)))
        return next((item for item in fitting if item not in dealt), None)

    n, pages, dealt, n_explored = fields["n"], [], set(), 0
    pinned_at = {place: item for item, place in pins.items()}
    for number in range(n_pages):
        places = range(number * n + 1, number * n + n + 1)
        page, counted = [], [pinned_at[place] for place in places if place in pinned_at]
        for place in places:
            waiting = [item for item in ranked if item not in dealt]
            if place in pinned_at or (pinned_at and not waiting):
                page.append(pinned_at.pop(min(pinned_at)))
                continue
            is_due = waiting and n_explored < math.floor(place * fields.get("explore", 0) + head_start)
            item = first_that_fits(explored) if is_due else None
            n_explored += item is not None
            item = item or first_that_fits(waiting)
            if item is None and waiting and drops_none:
                item, counted = waiting[0], []
            if item is not None:
                page.append(item)
                counted.append(item)
                dealt.add(item)
        pages.append(page)
    return pages


def random_rules(rng, items):
    pinned = rng.sample([*items, "unknown"], 4)
    rules = {
        "boost": [where("brand", f"b{rng.randrange(12)}", rng.choice([0.01, 0.5, 3, 1e4])) for _ in range(2)],
        "pin": dict(zip(pinned, rng.sample(range(1, 40), 4), strict=True)),
        "at_most": {name: rng.randint(1, 3) for name in rng.sample(["brand", "tags", "shelf"], rng.randint(1, 2))},
        "explore": rng.choice([0.07, 0.25, 0.5, 1]),
        "diversity": 0.5,
    }
    return {name: rule for name, rule in rules.items() if rng.random() < 0.6} | {"n": rng.choice([1, 4, 10, 13])}


def without_dealing(rules):
    return {name: rule for name, rule in rules.items() if name not in ("pin", "at_most", "explore")}


@every_list
@pytest.mark.parametrize("seed", range(4))
def test_pages_are_those_of_the_reference(engine, fields, seed):
    rng = random.Random(f"{seed}{fields}")
    items = list(engine.state.items.index)
    narrowing = [{}, {"filter": {"shelf": {"none": [1]}}}, {"candidates": rng.sample(items, 25)}, {"fill": False}][seed]
    fields = fields | narrowing | random_rules(rng, narrowing.get("candidates", items))
    eligible = ids(engine, without_dealing(fields), n=1000, fill=True)
    pins = {item: place for item, place in fields.get("pin", {}).items() if item in eligible}
    ranked = ids(engine, without_dealing(fields), n=1000, exclude=list(pins))
    explored, head_start = explored_in_turn(engine, fields, [item for item in eligible if item not in pins])
    expected = reference_pages(engine, ranked, pins, fields, explored, head_start, n_pages=5)
    pages = [entries(engine, fields, offset=number * fields["n"], explain=number == 1) for number in range(5)]
    assert [[entry.item_id for entry in page] for page in pages] == expected
    scores = [entry.score for page in pages for entry in page]
    assert "diversity" in fields or scores == sorted(scores, reverse=True)
    for entry in pages[1]:
        assert sum(entry.because.signals.values()) == pytest.approx(entry.score, rel=1e-5, abs=1e-3)
        assert (entry.because.placed_by == "pin") == (entry.item_id in pins)
    assert not engine.state.items.attributes.tokens.scratch.any()


@pytest.mark.parametrize("seed", range(12))
def test_rerank_moves_items_and_drops_none(engine, seed):
    rng = random.Random(seed)
    given = rng.sample(list(engine.state.items.index), 30)
    listable = [item for item in given if engine.item(item).available]
    fields = {"kind": "rerank", "user_id": "u1", "item_ids": [*given, "unknown"], "model": MODEL_NAMES[seed % 3]}
    fields |= random_rules(rng, given)
    pins = {item: place for item, place in fields.get("pin", {}).items() if item in listable}
    others = [item for item in listable if item not in pins]
    ranked = ids(engine, without_dealing(fields), n=1000, item_ids=others)
    expected = reference_pages(engine, ranked, pins, fields, *explored_in_turn(engine, fields, others), 31, True)
    listed = [item for offset in range(0, 31, fields["n"]) for item in ids(engine, fields, offset=offset)]
    assert listed[: len(listable)] == [item for page in expected for item in page]
    assert sorted(listed) == sorted(fields["item_ids"])


def test_all_the_pages_hold_every_eligible_item_once(engine):
    rules = {"at_most": {"brand": 9}, "explore": 0.2, "pin": {"i5": 1000, "i6": 2}, "boost": [where("shelf", 1, 0.1)]}
    listed = [item for page in range(40) for item in ids(engine, LISTS[0] | rules, n=100, offset=100 * page)]
    assert sorted(listed) == sorted(ids(engine, LISTS[0], n=1000))


def test_a_page_that_starts_anywhere_keeps_the_cap_and_follows_the_one_before(engine):
    fields = LISTS[0] | {"at_most": {"brand": 1}}
    listed = [ids(engine, fields, n=3), ids(engine, fields, offset=3), ids(engine, fields, offset=13)]
    assert len(set().union(*listed)) == 23
    for page in listed:
        brands = [brand for item in page if (brand := engine.item(item).attributes.get("brand"))]
        assert len(brands) == len(set(brands))


def test_a_page_is_left_short_if_nothing_within_reach_fits():
    engine, n_alike = Recommender(), arranging.LOOK_AHEAD + 400
    engine.register_items([{"item_id": k, "brand": "x"} for k in range(n_alike)] + [{"item_id": "y", "brand": "y"}])
    engine.track_many(range(n_alike), range(n_alike), "view")
    fields = {"kind": "trending", "at_most": {"brand": 2}}
    assert ids(engine, fields) + ids(engine, fields, offset=10) == ids(engine, {"kind": "trending"}, n=4)
    assert ids(engine, fields, exclude=list(range(500)))[2:] == ["y"]


@every_list
def test_a_strong_boost_raises_what_has_no_evidence_and_a_weak_one_buries(engine, fields):
    raised = entries(engine, fields, n=30, boost=[where("is_new", True, 1e9)], explain=True)
    assert all(entry.item_id.startswith("new") and entry.because.signals["boost"] > 0 for entry in raised)
    kept = ids(engine, fields, n=60, boost=[{"filter": {"shelf": {"none": [0]}}, "by": 1e-9}])
    assert {engine.item(item).attributes["shelf"] for item in kept} == {0}
    assert entries(engine, fields, boost=[where("shelf", 1, 1)]) == entries(engine, fields)


def test_boosts_multiply_the_odds_and_each_other(engine):
    fields = LISTS[0] | {"candidates": [f"i{k}" for k in range(100)], "n": 100}
    plain = {entry.item_id: entry.score for entry in entries(engine, fields)}
    for entry in entries(engine, fields, boost=[where("shelf", 1, 3), where("brand", "b0", 0.5)]):
        own = engine.item(entry.item_id).attributes
        factor = (3 if own["shelf"] == 1 else 1) * (0.5 if own.get("brand") == "b0" else 1)
        assert math.exp(entry.score - plain[entry.item_id]) == pytest.approx(factor, rel=1e-4)


def test_a_repeated_boost_follows_the_catalogue():
    engine = Recommender()
    engine.register_items({"item_id": list("abc"), "sale": [False, False, True]})
    engine.track_many(range(6), list("aaabbc"), "view")
    fields = {"kind": "trending", "boost": [{"filter": {"sale": {"none": [False]}}, "by": 1e6}]}
    assert ids(engine, fields, exclude=["c"]) == list("ab")
    assert ids(engine, fields) == list("cab")
    engine.register_item("b", update={"sale": True})
    assert ids(engine, fields) == list("bca")
    engine.track("u", "d", "view")
    assert ids(engine, fields)[-1] == "a"


def test_explanations_name_the_rule_that_placed_an_item(engine):
    plain = ids(engine, LISTS[0])
    answer = engine.ask(LISTS[0] | {"pin": {plain[0]: 1}, "explore": 0.2, "explain": True, "timestamp": NOW})
    assert Counter(entry.because.placed_by for entry in answer.items) == {"pin": 1, "explore": 2, None: 7}
    assert {"pin", "explore"} <= answer.descriptions.keys()
    later = entries(engine, LISTS[0], at_most={"brand": 1}, offset=10, explain=True)[0]
    assert later.item_id in plain
    assert later.because.placed_by == "at_most"


def test_exploring_gives_its_share_to_new_items_and_spreads_them_over_users(engine):
    def new_in(user, share):
        listed = entries(engine, {"user_id": user}, explore=share, explain=True)
        assert listed[0].because.placed_by is None
        return [entry.item_id for entry in listed if entry.because.placed_by == "explore"]

    shown = [new_in(f"u{k}", 0.3) for k in range(100)]
    assert {len(own) for own in shown} == {3}
    counts = Counter(item for own in shown for item in own)
    assert all(item.startswith("new") for item in counts)
    assert len(counts) >= N_NEW - 3
    assert 30 < sum(len(new_in(f"u{k}", 0.05)) for k in range(100)) < 65


def test_impressions_count_as_exposure_for_as_long_as_they_are_kept(tmp_path):
    engine = Recommender()
    engine.register_items({"item_id": list("abcd"), "shelf": [1] * 4})
    for _ in range(2):  # A replay changes nothing.
        engine.track_many(["ann"] * 11, list("aaaaaaabbbc"), "impression", range(11))
    assert ids(engine, {"kind": "trending"}, explore=1) == list("dcba")
    engine.track_many(["ann"] * (IMPRESSIONS_KEPT - 4), ["d"] * (IMPRESSIONS_KEPT - 4), "impression")
    engine.save(tmp_path / "saved")
    for each in (engine, Recommender.load(tmp_path / "saved")):
        assert ids(each, {"kind": "trending"}, explore=1) == list("acbd")
        each.erase_item("b")
        assert each.state.impressions.n_by_item[:4].tolist() == [0, 0, 1, IMPRESSIONS_KEPT - 4]
        each.erase_user("ann")
        assert not each.state.impressions.n_by_item.any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pin": {"a": 2, "b": 2}}, "gives the place 2 to more than one item"),
        ({"pin": {7: 1, "7": 2}}, "names an item twice"),
        ({"pin": {"a": 0}}, r">= 1.*pin"),
        ({"pin": {str(k): k + 1 for k in range(101)}}, r"<= 100.*pin"),
        ({"at_most": {"brnad": 2}}, "no item has the attribute 'brnad' that at_most names"),
        ({"at_most": {"brand": 0}}, r">= 1.*at_most"),
        ({"at_most": {"brand": 1}, "offset": 10_001}, "offset must be at most 10,000"),
        ({"boost": [where("brnad", 1, 2)]}, "no item has the attribute 'brnad'"),
        ({"boost": [where("brand", 1, 0)]}, r"boost\[0\].by"),
        ({"boost": [where("brand", 1, math.nan)]}, r"boost\[0\].by"),
        ({"boost": [{"filter": {"brand": {"min": "x"}}, "by": 2}]}, "min and max of a boost's filter"),
        ({"boost": [{"filter": {"brand": {"any": [0] * 1000}}, "by": 2}] * 11}, "may together have"),
        ({"boost": [{"by": 2}]}, "filter"),
        ({"explore": 1.5}, "explore must be between 0 and 1"),
        ({"kind": "similar_users", "explore": 0.5}, "explore does not apply to similar_users"),
    ],
)
def test_a_bad_rule_gets_a_clear_error(engine, options, message):
    with pytest.raises(RequestError, match=message):
        engine.ask({"user_id": "u1"} | options)
