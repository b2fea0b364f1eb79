import pytest

from hybridcf import Recommender
from hybridcf.changes import EntityBatch
from hybridcf.changes.entities import USERS
from hybridcf.changes.ratings import RATINGS
from hybridcf.state import erasures
from tests.streams import Saved, rows_by_id


@pytest.fixture
def engine():
    engine = Recommender()
    engine.register_user("secret-user", {"city": "secret-city"}, 100)
    engine.register_item("secret-item", {"brand": "secret-brand"}, "secret-title", timestamp=100)
    for user in ("secret-user", "a", "b"):
        engine.rate_many([user] * 3, ["secret-item", "x", "y"], [5, 4, 3], [100, 101, 102])
    engine.rate("a", "secret-item", None, 103)
    engine.set_personal_weights({"secret-user": {"rating": 1.0}})
    return engine


def test_nothing_that_was_erased_is_left_in_any_record_or_row(engine):
    saved = Saved(engine).save()
    assert b"secret" in repr(saved.tables).encode()
    engine.erase_user("secret-user", 200)
    engine.erase_item("secret-item", 200)
    engine.rate_many(["secret-user", "b"], ["x", "secret-item"], [5, 5], [150, 200])
    assert "secret" not in repr(saved.save().tables)
    assert {entry[0] for row in rows_by_id(engine).values() for entry in row} == {"a", "b", "x", "y"}
    assert "secret" not in repr((engine.state.users.attributes.values, engine.state.items.attributes.values))
    assert not engine.state.personal_weights
    assert sorted(engine.export(RATINGS).item_ids) == ["x", "x", "y", "y"]


def test_a_later_event_starts_afresh_whichever_arrives_first(engine):
    engine.rate("secret-user", "z", 2, 300)
    engine.erase_user("secret-user", 200)
    engine.rate("secret-user", "w", 4, 201)
    profile = engine.profile("secret-user")
    assert (profile.attributes, profile.n_ratings, profile.mean_rating) == ({}, 2, 3)


def test_a_mark_erases_and_blocks_in_an_engine_with_another_key(engine):
    source = Recommender()
    source.erase_user("secret-user", 200)
    engine.apply(EntityBatch("user", source.export(USERS).erasure_marks))
    engine.rate("secret-user", "z", 2, 199)
    assert "secret-user" not in engine.state.users.index
    assert engine.status().n_users == 2


def test_a_row_built_before_an_erasure_does_not_bring_it_back(engine):
    built = engine.rows.build(engine.rows.keys(), 60)
    engine.erase_user("secret-user", 200)
    engine.erase_item("secret-item", 200)
    engine.rows.install(built)
    assert None not in {name for key, row in rows_by_id(engine).items() for name, *_ in [key[1:], *row]}


def test_erased_ids_leave_no_trace_in_scores(engine):
    for item in ("x", "z", "w"):
        engine.register_item(item, {"brand": "secret-brand", "size": len(item) + (item == "w")})
    before = engine.recommend("b", timestamp=300), engine.predict("b", "z", 300), engine.similar_items("z")
    for k in range(50):
        engine.register_item(k, {"brand": "other"}, timestamp=1)
        engine.erase_item(k)
    assert (engine.recommend("b", timestamp=300), engine.predict("b", "z", 300), engine.similar_items("z")) == before


@pytest.fixture
def hashed(monkeypatch):
    """The ids that are hashed for an erasure mark from now on."""
    ids, digest = [], erasures.digest
    monkeypatch.setattr(erasures, "digest", lambda hasher, text: ids.append(text) or digest(hasher, text))
    return ids


def test_imported_marks_hash_each_id_once_and_that_can_be_done_ahead(hashed):
    source, engine = Recommender(), Recommender()
    for user in range(0, 1200, 100):
        source.erase_user(user, 200)
    marks = source.export(USERS).erasure_marks
    engine.rate_many(range(1000), ["x"] * 1000, [5] * 1000, [100] * 1000)
    hashed.clear()
    for enlargement in engine.enlargements(EntityBatch("user", marks)):
        enlargement.copy()
        enlargement.finish()
    assert (len(hashed), engine.enlargements(EntityBatch("user", marks))) == (1000, [])
    for mark in marks[:-1]:
        engine.apply(EntityBatch("user", [mark]))
    engine.rate(1100, "x", 5, 100)
    engine.apply(EntityBatch("user", marks))
    assert len(hashed) < 1050
    assert set(engine.state.users.index) == {str(user) for user in range(1000) if user % 100}
    assert len(engine.state.users.marks.keys) == 1


def test_an_id_is_hashed_only_for_an_event_from_before_the_latest_erasure(engine, hashed):
    engine.erase_user("secret-user", 200)
    hashed.clear()
    engine.rate_many(["new", "secret-user"], ["x", "x"], [5, 5], [300, 300])
    assert not hashed
    for _ in range(2):
        engine.rate_many(["new", "new", "secret-user"], ["y", "z", "y"], [5, 5, 5], [150, 150, 150])
    assert sorted(hashed) == ["new", "secret-user"]
    assert (engine.profile("new").n_ratings, engine.profile("secret-user").n_ratings) == (3, 1)
