"""The HTTP server around a stand-in for the worker, for what a sound worker never does."""

import asyncio
import json
from types import SimpleNamespace

import aiohttp
import pytest
from redis import ConnectionError as RedisConnectionError

from hybridcf.messages.answers import Answer, ScoredItem
from worker.local import free_port
from worker.runtime.supervisor import Health
from worker.settings import Settings
from worker.web import asking
from worker.web.http import HttpServer


def reply(worker, method, path, **options):
    async def call():
        settings = Settings(http_port=free_port())
        server = HttpServer(settings, Health(60, lambda _: None), worker)
        await server.start()
        async with aiohttp.request(method, f"http://127.0.0.1:{settings.http_port}{path}", **options) as response:
            found = response.status, await response.text()
        await server.stop()
        return found

    return asyncio.run(call())


@pytest.mark.parametrize(
    ("error", "status", "code"), [(KeyError("why"), 500, "internal"), (RedisConnectionError("why"), 504, "timeout")]
)
def test_an_unexpected_error_is_logged_and_answered_as_json(caplog, error, status, code):
    def failing():
        raise error

    found, body = reply(failing, "GET", "/api/overview")
    assert (found, json.loads(body)["error"]["code"]) == (status, code)
    assert "why" in caplog.text
    assert reply(failing, "GET", "/nowhere")[0] == 404


def test_a_source_that_has_stopped_fetching_fails_the_health_check():
    source = SimpleNamespace(source=SimpleNamespace(name="clicks"), is_stalled=True)
    worker = SimpleNamespace(ingest=SimpleNamespace(is_stalled=False), sources=[source])
    assert reply(lambda: worker, "GET", "/healthz") == (503, "Stalled: source.clicks\n")


def test_the_answers_to_an_array_have_a_limit(monkeypatch):
    monkeypatch.setattr(asking, "MAX_ANSWERS_BYTES", 1500)
    dispatcher = SimpleNamespace(dispatch=lambda *_: Answer(items=[ScoredItem("i" * 1000, 1.0, None)]))
    requests = [{"request_id": name} for name in "abc"]
    _, body = reply(lambda: SimpleNamespace(dispatcher=dispatcher), "POST", "/requests", json=requests)
    outcomes = [(answer["request_id"], answer.get("error", {}).get("code")) for answer in json.loads(body)]
    assert outcomes == [("a", None), ("b", None), ("c", "too_large")]
