import asyncio
import inspect

import pytest

from hybridcf.client import AsyncClient, Client


class Awaiting:
    """An AsyncClient behind blocking calls, so that one test serves both clients."""

    def __init__(self, *arguments, **options):
        self.client = AsyncClient(*arguments, **options)

    def __getattr__(self, name):
        async def finish(started):
            return [each async for each in started] if inspect.isasyncgen(started) else await started

        return lambda *arguments, **options: asyncio.run(finish(getattr(self.client, name)(*arguments, **options)))


@pytest.fixture(params=[Client, Awaiting])
def new_client(request):
    made = []

    def make(settings, **options):
        made.append(request.param(settings.kafka, namespace=settings.namespace, **{"timeout_s": 60} | options))
        return made[-1]

    yield make
    for client in made:
        client.close()
