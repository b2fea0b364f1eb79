import asyncio

import pytest

from worker.runtime import pacing


@pytest.mark.parametrize(
    ("idle_s", "unposted_s", "worked_s", "gives_way", "frees_core"),
    [
        (0, 5, 0.0003, False, False),
        (0, 5, 0.001, True, True),
        (5, 0, 0.001, True, False),
        (5, 5, 0.001, False, False),
        (5, 5, 0.003, True, False),
    ],
)
def test_work_pauses_less_while_nobody_asks(monkeypatch, idle_s, unposted_s, worked_s, gives_way, frees_core):
    clock, sleeps, others = [100.0], [], []
    monkeypatch.setattr(pacing, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(pacing, "sleep", sleeps.append)

    async def work():
        pacer = pacing.Pacer()
        pacer.last_asked = lambda: 100.0 - idle_s
        pacer.last_posted = lambda: 100.0 - unposted_s
        asyncio.get_running_loop().call_soon(others.append, "ran")
        clock[0] += worked_s
        await pacer.pause()
        return bool(others), bool(sleeps)

    assert asyncio.run(work()) == (gives_way, frees_core)
