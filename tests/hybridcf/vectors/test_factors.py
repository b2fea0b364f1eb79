"""Latent factors, beside a dense SVD and on choices with a known cause."""

import numpy as np
import pytest

from hybridcf.vectors import factors

N_USERS, N_ITEMS, N_GROUPS = 900, 240, 3
ROWS = np.arange(N_ITEMS, dtype=np.int32)


def choices(loyalty):
    """Each user has about 20 items, which come from their own group with this chance."""
    rng, users = np.random.default_rng(0), np.repeat(np.arange(N_USERS, dtype=np.int32), 20)
    items = rng.integers(N_ITEMS, size=len(users), dtype=np.int32)
    return users, np.where(rng.random(len(users)) < loyalty, items - items % N_GROUPS + users % N_GROUPS, items)


def found(users, items, n_items=N_ITEMS):
    return factors.factors_of_choice(users, items, n_items, np.random.default_rng(1))


def lifts_of(table, history, rows):
    return 1 + factors.products(table, factors.OF_CHOICE, history, rows)


def test_a_history_lifts_its_own_group_and_an_item_without_factors_is_neutral():
    lifts = lifts_of(found(*choices(0.8)), ROWS[:30:N_GROUPS].copy(), np.append(ROWS, np.int32(-1)))
    is_own = ROWS % N_GROUPS == 0
    assert lifts[:-1][is_own].min() > 1 > lifts[:-1][~is_own].max()
    assert lifts[-1] == 1


def test_the_directions_that_stand_out_are_those_of_a_dense_svd():
    users, items = choices(0.8)
    had = np.zeros((N_USERS, N_ITEMS))
    had[users, items] = 1
    of_user, of_item = had.sum(axis=1, keepdims=True), had.sum(axis=0)
    scales = 1 / np.sqrt(of_item + 1 + 0.3 * of_item.mean())
    excess = (had - of_user * of_item / had.sum()) * scales / np.sqrt(of_user + 0.3 * of_user.mean())
    expected = np.linalg.svd(excess)[2][: N_GROUPS - 1].T * scales[:, None] * np.sqrt(had.sum())
    first = found(users, items)[:, : N_GROUPS - 1]
    np.testing.assert_allclose(first @ first.T, expected @ expected.T, atol=0.02)


def test_repeats_count_once():
    users, items = choices(0.8)
    np.testing.assert_array_equal(found(np.tile(users, 2), np.tile(items, 2)), found(users, items))


@pytest.mark.parametrize("n_items", [1, 2, 60])
def test_a_catalogue_that_everyone_has_whole_says_nothing(n_items):
    users, items = np.divmod(np.arange(50 * n_items, dtype=np.int32), n_items)
    rows = ROWS[:n_items]
    np.testing.assert_allclose(lifts_of(found(users, items, n_items), rows[:1], rows), 1, atol=0.05)


def test_the_leading_factors_of_liking_are_those_of_a_dense_svd():
    users, items = choices(0.8)
    liked = np.zeros((N_USERS, N_ITEMS))
    liked[users, items] = 1
    expected = np.linalg.svd(liked)[2][:N_GROUPS].T * np.sqrt(N_ITEMS)
    first = factors.factors_of_liking(users, items, N_ITEMS, np.random.default_rng(1))[:, :N_GROUPS]
    np.testing.assert_allclose(first @ first.T, expected @ expected.T, atol=0.02)


@pytest.mark.parametrize("n_items", [1, 2, 60])
def test_where_everyone_likes_everything_every_item_has_the_average_appeal(n_items):
    users, items = np.divmod(np.arange(50 * n_items, dtype=np.int32), n_items)
    table = factors.factors_of_liking(users, items, n_items, np.random.default_rng(1))
    np.testing.assert_allclose(table @ table.T, 1, atol=0.01)
