"""After any stream, the state is what a plain rebuild from the surviving events gives."""

import numpy as np
import pytest
from hypothesis import given, settings

from hybridcf import Recommender
from hybridcf.errors import RequestError
from tests.streams import ITEMS, USERS, Saved, Survivors, lists_of, play, rows_by_id, streams

seeded = settings(derandomize=True, deadline=None, max_examples=80, database=None)


@seeded
@given(streams)
def test_counts_and_profiles_are_exact_after_every_event(stream):
    engine = Recommender()
    for done, step in enumerate(stream, 1):
        play(engine, step)
        expected, status = Survivors(stream[:done]), engine.status()
        assert (status.n_users, status.n_items) == (len(expected.users), len(expected.items))
        assert status.n_ratings == len(expected.ratings)
        for user in USERS:
            if user not in expected.users:
                with pytest.raises(RequestError, match="no user"):
                    engine.profile(user)
                continue
            ratings, profile = [rating for _, rating, _ in expected.timeline(user)], engine.profile(user)
            assert profile.n_ratings == len(ratings)
            assert profile.mean_rating == (pytest.approx(np.mean(ratings)) if ratings else None)
            assert (profile.attributes, profile.preferred) == (expected.attributes(user), expected.preferred(user))
        if values := [rating[2] for rating in expected.ratings]:
            assert engine.state.seen_range == (min(values), max(values))
            assert engine.state.mean_rating == pytest.approx(np.mean(values))


@seeded
@given(streams)
def test_after_a_refresh_rows_and_answers_equal_those_of_a_rebuild(stream):
    engine = Recommender()
    for step in stream:
        play(engine, step)
        lists_of(engine, USERS[:1])
    engine.refresh()
    rebuilt = Survivors(stream).rebuilt()
    assert engine.status().stale_rows == 0
    assert rows_by_id(engine) == rows_by_id(rebuilt)
    assert lists_of(engine, USERS) == lists_of(rebuilt, USERS)
    assert engine.predict_many("u0", ITEMS, timestamp=3000) == rebuilt.predict_many("u0", ITEMS, timestamp=3000)


@seeded
@given(streams, streams)
def test_saved_records_restore_an_engine_that_goes_on_in_the_same_way(before, after):
    engine = Recommender(erasure_key=b"k" * 16)
    saved = Saved(engine)
    for step in before:
        play(engine, step)
        saved.save()
    restored = saved.loaded(erasure_key=b"k" * 16)
    for step in [None, *after]:
        if step:
            play(engine, step)
            play(restored, step)
        assert restored.status() == engine.status()
        assert rows_by_id(restored) == rows_by_id(engine)
    assert list(restored.ids("user")) == list(engine.ids("user"))
    assert lists_of(restored, USERS) == lists_of(engine, USERS)


@seeded
@given(streams)
def test_a_profile_never_changes_without_being_reported(stream):
    engine, published = Recommender(), {}
    for step in stream:
        play(engine, step)
        ids = engine.ids("user")
        present = {index for index, user in enumerate(ids) if user and engine.state.find("user", user) >= 0}
        published = {index: profile for index, profile in published.items() if ids[index]}
        for index in engine.take_changed_profiles().tolist():
            published.pop(index, None)
            if index in present:
                published[index] = engine.profile(ids[index])
        assert published == {index: engine.profile(ids[index]) for index in present}
