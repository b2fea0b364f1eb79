import asyncio

import pytest

from worker.local import LocalRedisCluster
from worker.store import Store


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with LocalRedisCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def on_cluster(new_settings, cluster):
    return new_settings(redis=cluster.url)


@pytest.fixture
def run(settings):
    """Runs a coroutine function on an open store."""

    def run(test, settings=settings):
        async def main():
            async with Store(settings) as store:
                await store.open()
                return await test(store)

        return asyncio.run(main())

    return run
