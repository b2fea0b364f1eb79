import multiprocessing
import os
import sys
import threading

import pytest

from hybridcf.answering.in_parallel import in_parallel
from hybridcf.errors import RequestError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it forks only on Linux")


def is_done_here(n_parts=8):
    return [pid == os.getpid() for pid in in_parallel(lambda _: os.getpid(), range(n_parts), threading.RLock(), 2)]


def test_children_take_all_but_the_first_part_unless_the_job_is_small():
    assert is_done_here(8) == [True] + [False] * 7
    assert is_done_here(7) == [True] * 7
    assert not multiprocessing.active_children()


def test_children_go_on_while_the_caller_does_not_read_and_stop_when_it_leaves():
    done = multiprocessing.get_context("fork").SimpleQueue()
    results = in_parallel(done.put, range(8), threading.RLock(), 2)
    next(results)
    assert sorted(done.get() for _ in range(8)) == list(range(8))
    results.close()
    assert not multiprocessing.active_children()


def test_a_pools_worker_does_it_all_itself():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(is_done_here) == [True] * 8


def test_a_childs_error_reaches_the_caller():
    def work(part):
        if part == 5:
            raise RequestError("invalid", "the sixth")

    with pytest.raises(RequestError, match="the sixth"):
        list(in_parallel(work, range(8), threading.RLock(), 2))
    assert not multiprocessing.active_children()
