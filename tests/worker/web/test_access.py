"""Who may read and who may write, for every way to set the tokens."""

import pytest
from aiohttp.test_utils import make_mocked_request

from hybridcf.errors import RequestError
from worker.settings import Settings
from worker.web.access import require_reader, require_writer

READ = "a-token-for-reading"
WRITE = "a-token-for-writing"
EVERYWHERE = {"http_host": "0.0.0.0"}
BOTH = {"http_token": READ, "http_write_token": WRITE}


def outcome(check, settings, headers):
    try:
        check(Settings(**settings), make_mocked_request("POST", "/", {"Host": "localhost:6066"} | headers))
    except RequestError as error:
        return error.code
    return "allowed"


@pytest.mark.parametrize(
    ("settings", "token", "reading", "writing"),
    [
        ({}, "", "allowed", "allowed"),
        (EVERYWHERE, "", "unauthorized", "forbidden"),
        ({"http_token": READ}, "", "unauthorized", "forbidden"),
        ({"http_token": READ}, READ, "allowed", "forbidden"),
        ({"http_write_token": WRITE}, "", "allowed", "unauthorized"),
        ({"http_write_token": WRITE}, WRITE, "allowed", "allowed"),
        ({"http_write_token": WRITE} | EVERYWHERE, WRITE, "unauthorized", "allowed"),
        ({"http_token": READ + "\n"}, READ, "allowed", "forbidden"),
        (BOTH, "", "unauthorized", "unauthorized"),
        (BOTH, WRITE + "x", "unauthorized", "unauthorized"),
        (BOTH | EVERYWHERE, READ, "allowed", "forbidden"),
        (BOTH | EVERYWHERE, WRITE, "unauthorized", "allowed"),
    ],
)
def test_each_token_does_only_its_own_job(settings, token, reading, writing):
    headers = {"Authorization": f"Bearer {token}"}
    assert outcome(require_reader, settings, headers) == reading
    assert outcome(require_writer, settings, headers) == writing


def test_without_a_token_the_host_must_be_a_loopback_name():
    elsewhere = {"Host": "127.0.0.1.example.test"}
    assert outcome(require_reader, {}, elsewhere) == outcome(require_writer, {}, elsewhere) == "forbidden"
    assert outcome(require_writer, BOTH, elsewhere | {"Authorization": f"Bearer {WRITE}"}) == "allowed"


def test_only_the_workers_own_page_may_post_from_a_browser():
    sites = "same-origin", "same-site", "cross-site"
    found = [outcome(require_reader, {}, {"Sec-Fetch-Site": site}) for site in sites]
    assert found == ["allowed", "forbidden", "forbidden"]
