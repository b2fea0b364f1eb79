"""The time before which the leader forgets, against a real Redis's clock."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from hybridcf.engine import Engine
from worker.background import forgetting
from worker.store import Store

DAY_S = 86_400


@pytest.mark.parametrize(("lead_days", "kept_days"), [(1000, 10), (-5, 15)])
def test_a_clock_that_jumps_forgets_nothing_early(new_settings, monkeypatch, caplog, lead_days, kept_days):
    clock = SimpleNamespace(**vars(time) | {"time": lambda: time.time() + lead_days * DAY_S})
    monkeypatch.setattr(forgetting, "time", clock)
    entries = []

    async def append(entry, to_wake):
        entries.append(entry)

    async def run():
        async with Store(new_settings(keep_days=10)) as store:
            replica = SimpleNamespace(engine=Engine(), is_reloading=False, rest=lambda _: asyncio.sleep(0))
            leader, room = SimpleNamespace(is_leader=True), SimpleNamespace(gate=SimpleNamespace(append=append))
            await forgetting.Forgetter(store, replica, leader, room).forget()

    asyncio.run(run())
    assert entries[0].changes[0].before == pytest.approx(time.time() - kept_days * DAY_S, abs=600)
    assert "Forgetting every interaction from before" in caplog.text
