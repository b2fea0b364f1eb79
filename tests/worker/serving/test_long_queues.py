"""A queue that the loop and a child work through from both ends."""

import asyncio
import os
from collections import deque

import pytest

from hybridcf.messages.answers import Answer
from hybridcf.messages.requests import check_request
from hybridcf.placements.placing import Placed
from worker.serving.long_queues import LONG_FROM, SecondCore

PLACED = Placed(check_request({"user_id": "u", "pin": {7: 1}}), "control", 77, "u", 1e9)


def work_through(size, prepare):
    """What each request was finished with. The loop is slow until the child has done a half, or a second has passed."""
    finished = []

    async def run():
        queue = deque(range(size))
        with SecondCore(prepare, lambda *pair: finished.append(pair)).helping_with(queue):
            while queue:
                finished.append((queue.popleft(), "by the loop"))
                await asyncio.sleep(0.02 if len(finished) < min(size // 2, 50) else 0)

    asyncio.run(run())
    assert sorted(number for number, _ in finished) == list(range(size))
    return {number: prepared for number, prepared in finished if prepared != "by the loop"}


def test_each_request_is_finished_once_and_with_its_own_answer():
    def prepare(number):
        return (Answer(source=str(number)), PLACED) if number % 3 else None

    by_child = work_through(LONG_FROM, prepare)
    assert LONG_FROM - 1 in by_child
    assert by_child == {number: prepare(number) for number in by_child}


@pytest.mark.parametrize("fail", [lambda _: os._exit(1), lambda number: number / 0], ids=["dies", "raises"])
def test_the_loop_does_it_all_if_the_child_fails(fail):
    assert not work_through(LONG_FROM, fail)


def test_a_short_queue_gets_no_child():
    assert not work_through(20, lambda _: None)
