import numpy as np
import pytest

from benchmarks import tricks
from benchmarks.measuring import generated


@pytest.fixture(scope="module")
def state():
    return tricks.state_with(generated(3000))


@pytest.mark.parametrize("trick", tricks.TRICKS, ids=lambda trick: f"{trick.kernel.__name__}: {trick.name}")
def test_each_trick_is_still_in_its_kernel_and_has_inputs_for_it(trick, state):
    assert tricks.with_plain(trick.kernel, trick.plain) is not trick.kernel or trick.plain_inputs
    arguments = next(trick.inputs(state, np.random.default_rng(0)))
    assert len(arguments) == trick.kernel.py_func.__code__.co_argcount


def test_a_kernel_with_a_plain_stand_in_gives_the_same_result(state):
    trick = next(trick for trick in tricks.TRICKS if "firsts_at" in trick.plain)
    plain = tricks.with_plain(trick.kernel, trick.plain)
    for arguments in trick.inputs(state, np.random.default_rng(0)):
        np.testing.assert_equal(plain(*arguments), trick.kernel(*arguments))
