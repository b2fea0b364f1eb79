"""Real Kafka and real Redis, started once in each test process. Tests keep apart by namespace."""

import os
import uuid
from pathlib import Path

import pytest

from worker.local import LocalKafka, LocalRedis, free_port
from worker.settings import Settings

# Their failures then show the values that differ, as those of a test do.
pytest.register_assert_rewrite("tests.commands", "tests.faults.system", "tests.wire")

# Test processes take whole files in this order, so that none is left with a long one at the end.
LONGEST_FIRST = ("tests/faults/", "tests/test_", "tests/worker/", "tests/benchmarks/", "")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: next(k for k, start in enumerate(LONGEST_FIRST) if item.nodeid.startswith(start)))


@pytest.fixture(scope="session", autouse=True)
def _without_the_developers_settings():
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("HYBRIDCF_") and not name.startswith("HYBRIDCF_TEST_"):
                patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    with LocalKafka(tmp_path_factory.mktemp("kafka")) as server:
        yield server
        server.kill()


@pytest.fixture(scope="session")
def redis(tmp_path_factory):
    with LocalRedis(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def new_settings(kafka, redis):
    """Makes settings for the shared servers, each with a namespace and an HTTP port of its own."""

    def make(**changes):
        own = {"namespace": f"test-{uuid.uuid4().hex[:8]}", "http_port": free_port(), "tune_interval_s": 0}
        return Settings(**{"kafka": kafka.address, "redis": redis.url} | own | changes)

    return make


@pytest.fixture
def settings(new_settings):
    return new_settings()


@pytest.fixture(scope="session")
def public_data():
    if not (folder := os.environ.get("HYBRIDCF_TEST_DATA")):
        pytest.skip("HYBRIDCF_TEST_DATA does not name the folder of public data sets")
    return Path(folder)
