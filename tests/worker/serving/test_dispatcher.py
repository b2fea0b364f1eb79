"""Requests that must wait, with real children and an engine that hangs or dies when a test tells it to."""

import asyncio
import errno
import json
import math
import os
import signal
import socket
import time
from types import SimpleNamespace

import pytest

from hybridcf import Recommender
from hybridcf.messages.answers import Answer
from worker.local import free_port
from worker.serving import dispatcher as dispatching
from worker.serving import forked_answers
from worker.serving.dispatcher import Dispatcher
from worker.settings import Settings
from worker.web.http import HttpServer

pytestmark = pytest.mark.timeout(100)
NEVER = math.inf


class ScriptedEngine:
    """The user's id says what happens. Each request is written down as it starts, in whichever process."""

    def __init__(self, log):
        self._log = log
        log.touch()

    def records_for(self, request, fetched):
        return {}

    def answer(self, request, now, fetched):
        with self._log.open("a") as file:
            print(request.user_id, file=file)
        if request.user_id == "fatal":
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(600 if request.user_id == "hangs" else 0)
        # This much CPU keeps the shape costly, so that no test's request is ever answered in the test's process.
        until = time.thread_time() + 0.012
        while time.thread_time() < until:
            pass
        return Answer(source=request.user_id)

    def started(self):
        return self._log.read_text().split()


def dispatcher_of(engine):
    replica = SimpleNamespace(
        engine=engine, has_applied=lambda *_: False, wait_until_applied=lambda *_: asyncio.Event().wait()
    )
    return Dispatcher(
        replica, SimpleNamespace(settings=Settings(), ids={"hybridcf.ratings": "id"}), None, count=pytest.fail
    )


@pytest.fixture
def engine(tmp_path):
    return ScriptedEngine(tmp_path / "started")


def large(user_id):
    return {"user_id": user_id, "n": 1000}


def outcomes(answers):
    return [answer.error.code if answer.error else answer.source for answer in answers]


async def until(check):
    while not check():
        await asyncio.sleep(0.005)


@pytest.mark.timeout(420)  # The kernels may have to be compiled.
def test_a_child_gives_the_answer_that_the_loop_would():
    real = Recommender()
    real.rate_many(["ann", "bob", "bob", "bob"], ["tea", "tea", "jam", "beer"], [5, 5, 4, 1], [1e9] * 4)

    def answer(request, now, fetched):
        answered = real.answer(request, now)
        answered.weights_version = os.getpid()
        return answered

    async def main():
        dispatcher = dispatcher_of(SimpleNamespace(answer=answer, records_for=real.records_for))
        question = {"user_id": "ann", "timestamp": 1e9}
        return dispatcher.dispatch(question, NEVER), await dispatcher.dispatch(question | {"n": 1000}, NEVER)

    here, forked = asyncio.run(main())
    assert here.weights_version == os.getpid() != forked.weights_version
    assert len(here.items) == 2
    assert [(each["item_id"], each["score"]) for each in forked.items] == [(e.item_id, e.score) for e in here.items]


@pytest.mark.timeout(420)
def test_only_the_first_request_for_a_published_model_waits_for_its_kernels():
    async def main():
        dispatcher = dispatcher_of(SimpleNamespace(answer=lambda request, *_, **__: Answer(source=request.model)))
        first = dispatcher.dispatch({"user_id": 1, "model": "threshold"}, NEVER)
        meanwhile = dispatcher.dispatch({"user_id": 1}, NEVER)
        return [await first, meanwhile, dispatcher.dispatch({"user_id": 1, "model": "threshold"}, NEVER)]

    assert outcomes(asyncio.run(main())) == ["threshold", "adaptive", "threshold"]


def test_a_dead_child_fails_only_the_request_that_killed_it(engine, monkeypatch):
    monkeypatch.setattr(forked_answers, "_MAX_PER_CHILD", 4)
    users = ["a", "b", "fatal", "c", "d", "e", "f", "g", "fatal", "fatal", "h"]

    async def main():
        dispatcher = dispatcher_of(engine)
        return await asyncio.gather(*(dispatcher.dispatch(large(user), NEVER) for user in users))

    assert outcomes(asyncio.run(main())) == ["internal" if user == "fatal" else user for user in users]
    assert engine.started() == users


def test_a_child_that_cannot_start_fails_its_request_and_not_the_next(engine, monkeypatch):
    def no_descriptors():
        raise OSError(errno.EMFILE, "Too many open files")

    async def main():
        dispatcher = dispatcher_of(engine)
        with monkeypatch.context() as patch:
            patch.setattr(socket, "socketpair", no_descriptors)
            failed = await dispatcher.dispatch(large("a"), NEVER)
        return failed, await dispatcher.dispatch(large("b"), NEVER)

    assert outcomes(asyncio.run(main())) == ["internal", "b"]


def test_a_request_expires_in_the_topic_in_the_queue_or_in_the_child(engine):
    async def main():
        dispatcher = dispatcher_of(engine)
        old = dispatcher.dispatch(large("old"), -1)
        running = dispatcher.dispatch(large("hangs"), 0.2)
        queued = dispatcher.dispatch(large("queued"), 0.1)
        return old, *await asyncio.gather(running, queued, dispatcher.dispatch(large("patient"), NEVER))

    assert outcomes(asyncio.run(main())) == ["expired", "expired", "expired", "patient"]
    assert set(engine.started()) <= {"hangs", "patient"}


@pytest.mark.parametrize(("left_s", "order"), [(90, ["new", "old"]), (NEVER, ["old", "new"])], ids=["live", "bulk"])
def test_a_live_request_goes_before_those_whose_callers_may_have_gone(engine, monkeypatch, left_s, order):
    async def main():
        dispatcher = dispatcher_of(engine)
        waiting = []
        for user, urgent_s in (("hangs", 90), ("old", 0), ("new", 90)):
            monkeypatch.setattr(dispatching, "URGENT_S", urgent_s)
            waiting.append(dispatcher.dispatch(large(user), left_s))
            for _ in range(20):  # It takes a few turns of the loop to reach the queue.
                await asyncio.sleep(0)
        await until(engine.started)
        waiting[0].cancel()
        await asyncio.gather(*waiting[1:])

    asyncio.run(main())
    assert engine.started() == ["hangs", *order]


def test_callers_who_hang_up_hold_up_nobody(engine):
    port = free_port()

    async def post(user_id):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        body = json.dumps(large(user_id))
        head = f"POST /requests HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: {len(body)}"
        writer.write(f"{head}\r\n\r\n{body}".encode())
        return reader, writer

    async def main():
        dispatcher = dispatcher_of(engine)
        server = HttpServer(Settings(http_port=port), None, lambda: SimpleNamespace(dispatcher=dispatcher))
        await server.start()
        callers = [await post("hangs") for _ in range(60)]
        await until(lambda: dispatcher.n_waiting == 60 and engine.started())
        for _, writer in reversed(callers):
            writer.close()
        await until(lambda: dispatcher.n_waiting == 0)
        reader, writer = await post("next")
        response = await reader.read()
        writer.close()
        await server.stop()
        return response

    # With no expiry in sight, only hanging up can end the sixty.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("worker.web.asking.EXPIRY_S", 600)
        assert asyncio.run(main()).endswith(b'{"source":"next"}')


def test_only_so_many_may_wait_and_one_that_leaves_makes_room(engine, monkeypatch):
    monkeypatch.setattr(dispatching, "MAX_WAITING", 3)
    unreached = {"kind": "status", "after": [{"topic": "hybridcf.ratings", "partition": 0, "offset": 0}]}

    async def main():
        dispatcher = dispatcher_of(engine)
        *waiting, refused = (dispatcher.dispatch(unreached, NEVER) for _ in range(4))
        assert (refused.error.code, dispatcher.n_waiting) == ("timeout", 3)
        waiting[0].cancel()
        await until(lambda: dispatcher.n_waiting < 3)
        return await dispatcher.dispatch(large("a"), NEVER)

    assert outcomes([asyncio.run(main())]) == ["a"]
