"""Marks that were loaded act as those that were added."""

import random

from hybridcf.messages.events import MARK_BYTES
from hybridcf.state.erasures import NEVER, MarkTimes


def test_it_holds_what_a_dictionary_would_even_where_marks_have_zero_bytes():
    rng = random.Random(0)
    marks = [bytes(rng.choices([0, 1, 255], k=3)).center(MARK_BYTES, b"\0") for _ in range(40)]
    marks += [bytes([byte]) * MARK_BYTES for byte in (0, 32, 255)] + [bytes(MARK_BYTES - 1) + b" "]
    for n_loaded in (0, 1, 20):
        expected = {mark: rng.random() for mark in rng.sample(marks, n_loaded)}
        times = MarkTimes(expected)
        for mark in rng.choices(marks, k=100):
            assert [times[each] for each in marks] == [expected.get(each, NEVER) for each in marks]
            assert (sorted(times), len(times)) == (sorted(expected), len(expected))
            times[mark] = expected[mark] = rng.random()


def test_a_loaded_mark_takes_only_its_own_bytes_and_its_time():
    assert MarkTimes({bytes(MARK_BYTES): 1.0}).n_bytes == 40
