"""What kernels assume and do not check."""

import numba
import numpy as np
import pytest

from hybridcf.kernels import compile as compiling
from hybridcf.kernels.flags import take_flagged
from hybridcf.messages.requests import MODEL_NAMES
from hybridcf.recommender import Recommender
from hybridcf.warm_up import PARTS


def test_kernels_with_fixed_types_are_given_no_others(monkeypatch):
    monkeypatch.setattr(compiling, "watches_types", True)
    engine, ids = Recommender(rating_range=(1, 5)), np.arange(600)[::2]
    for _ in ("empty", "filled"):
        for model in MODEL_NAMES:
            engine.predict(0, 2, 1, model)
            engine.predict_pairs(ids % 4, ids, ids, model)
            engine.recommend(user_ids=[0, 2, "unknown"], timestamp=1, n=1000, explain=True, model=model)
            engine.recommend(history=[], attributes={"age": 3}, candidates=ids, model=model)
        engine.register_user(0, {"age": 4})
        engine.rate_many(ids % 4, ids, np.full(len(ids), 4), ids)
    for part in PARTS.values():
        part()
    assert [kernel.__name__ for kernel, types in compiling.FIXED_TYPES.items() if types is None] == []


def test_a_watched_kernel_refuses_other_types(monkeypatch):
    monkeypatch.setattr(compiling, "watches_types", True)
    monkeypatch.setattr(compiling, "FIXED_TYPES", {})
    length = compiling.with_fixed_types(numba.njit(lambda values: len(values)))
    assert length(np.zeros(3)) == 3
    with pytest.raises(TypeError, match="other types"):
        length(np.zeros(3, np.int32))


@pytest.mark.parametrize("n_items", [0, 1, 63, 64, 65, 1000])
@pytest.mark.parametrize("share", [0.02, 0.5, 1])
def test_exactly_the_flagged_places_are_taken(n_items, share):
    flags = np.zeros(1024, np.uint8)
    flags[:n_items] = np.random.default_rng(0).random(n_items) < share
    flagged = np.flatnonzero(flags)
    assert take_flagged(flags, n_items).tolist() == flagged.tolist()
    assert not flags.any()
