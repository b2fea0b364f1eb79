"""Filters whose values are of another type than the catalogue's, or whose attribute has gone."""

from datetime import UTC, date, datetime

import pytest

from hybridcf import Recommender
from hybridcf.errors import RequestError
from hybridcf.state.fields.former_names import MAX_NAMES
from tests.streams import Saved


def catalogue(**values):
    engine = Recommender()
    for item, value in values.items():
        engine.register_item(item, {"x": value})
    return engine


def passing(engine, name="x", **condition):
    return {entry.item_id for entry in engine.recommend("nobody", n=100, filter={name: condition})}


@pytest.mark.parametrize(
    ("one", "other"),
    [(3, "3"), (3, "3.0"), (19.9, "19.90"), (-2.0, "-2"), (2**62 + 1, str(2**62 + 1)), (True, "true"), (False, "FALSE"),
     (True, 1), (False, "0")],
)  # fmt: skip
def test_a_value_matches_in_another_type_both_ways(one, other):
    for held, asked in ((one, other), (other, one)):
        engine = catalogue(same=held, seven=7, text="seven")
        assert passing(engine, any=[asked]) == passing(engine, all=[asked]) == {"same"}
        assert passing(engine, none=[asked]) == {"seven", "text"}


@pytest.mark.parametrize(
    ("held", "asked"),
    [("007", 7), (7, "007"), ("1.10", "1.1"), ("3", 3.4), (2, True), (str(2**62), 2**62 + 1), (1, "\ud800"),
     (1, float("nan")), (1, float("inf")), (1, "1e999"), (1, 10**400)],
)  # fmt: skip
def test_different_values_stay_different(held, asked):
    assert passing(catalogue(other=held), any=[asked]) == set()


def test_a_range_takes_numbers_that_are_held_as_text():
    engine = catalogue(low="9.50", number=12, text="15", padded="020", high="1e3", word="nan", flag=True)
    assert passing(engine, min=10, max=20) == {"number", "text", "padded"}
    assert passing(engine, max=10) == {"low"}


def test_all_needs_every_value_and_counts_none_twice():
    engine = catalogue(both=[1, "b"], twice=[1, "1"], other=["b"])
    assert passing(engine, all=["1", 1, "b"] * 300) == {"both"}
    assert passing(engine, all=[1, "absent"]) == set()


@pytest.mark.parametrize("replacement", [None, {}, {"secret-name": []}])
def test_a_filter_outlives_the_last_holder_of_its_attribute_and_a_restart(replacement):
    engine = catalogue(stays=1)
    engine.register_item("goes", {"secret-name": True})
    saved = Saved(engine).save()
    engine.erase_item("goes") if replacement is None else engine.register_item("goes", replacement, available=False)
    for each in (engine, saved.save().loaded()):
        assert passing(each, "secret-name", none=[True]) == {"stays"}
        for condition in ({"any": [True]}, {"all": []}, {"min": 0}):
            assert passing(each, "secret-name", **condition) == set()
        with pytest.raises(RequestError, match="secret-nmae"):
            passing(each, "secret-nmae", none=[True])
    assert "secret" not in repr(saved.tables["meta"])


def test_names_that_have_gone_take_bounded_room_and_leave_the_rest_intact():
    engine = catalogue(stays=5)
    engine.rate("ann", "stays", 5)
    for batch in range(20):
        engine.register_item("churn", {f"name-{batch}-{k}": k for k in range(250)})
    engine.register_item("churn", {"x": 6, "y": "new"})
    attributes = engine.state.items.attributes
    assert sorted(attributes.names) == ["x", "y"]
    assert len(attributes.tokens.spread) == 2
    assert len(Saved(engine).save().tables["meta"][b"state"]) < 8 * MAX_NAMES + 200
    assert (passing(engine, max=5), passing(engine, "y", any=["new"])) == ({"stays"}, {"churn"})
    assert engine.profile("ann").preferred == {"x": 5}
    assert passing(engine, "name-19-0", none=[0]) == {"stays", "churn"}
    with pytest.raises(RequestError):
        passing(engine, "name-0-0", none=[0])


def test_a_range_of_dates_takes_whole_days_and_any_zone():
    engine = catalogue(
        before="2024-04-30T23:59:59Z",
        zoned="2024-04-30T23:00:00-02:00",
        day="2024-05-01",
        unzoned="2024-05-02 23:30:00",
        listed=["1999-01-01", "2024-05-02"],
        after="2024-05-03",
        number=1714600000,
        no_date="2024-05-32",
    )
    assert passing(engine, min="2024-05-01", max="2024-05-02") == {"zoned", "day", "unzoned", "listed"}
    assert passing(engine, min=date(2024, 5, 3)) == {"after"}
    assert passing(engine, max=datetime(2024, 5, 1, tzinfo=UTC)) == {"before", "day", "listed"}
    assert passing(engine, min=0) == {"number"}


@pytest.mark.parametrize(
    "bounds", [{"min": "May"}, {"max": "2024-13-01"}, {"min": 1, "max": "2024-05-01"}, {"min": "5"}]
)
def test_bounds_are_numbers_or_dates(bounds):
    with pytest.raises(RequestError, match="min and max of filter 'x' must be numbers, or else dates"):
        passing(catalogue(one=1), **bounds)
