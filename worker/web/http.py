"""The HTTP server and its routes: requests, events, health checks, metrics and the dashboard."""

import logging
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from hybridcf.errors import HybridcfError, RequestError
from hybridcf.messages.answers import Answer
from hybridcf.messages.encoding import MSGPACK, encode
from hybridcf.messages.http import Receipt
from hybridcf.messages.limits import MAX_BODY_BYTES
from hybridcf.schemas import openapi
from worker.kafka.topics import source_group
from worker.monitoring import metrics
from worker.runtime.supervisor import Health
from worker.serving.dispatcher import failure
from worker.settings import Settings, variable
from worker.store import is_outage
from worker.web import access, dashboard, merchandising
from worker.web.asking import answer_body
from worker.web.bodies import JSON, is_packed, read_body, respond
from worker.web.overview import overview, update_gauges
from worker.web.posted_events import checked_steps
from worker.wiring import Worker

log = logging.getLogger(__name__)

DASHBOARD = Path(dashboard.__file__).parent
_OPEN_PATHS = ("/healthz", "/readyz")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _unexpected(error: Exception) -> Answer[Any]:
    """It is logged here, because aiohttp's own log is silenced."""
    if is_outage(error):
        log.warning("Could not answer over HTTP without Redis: %s", error)
        return failure("timeout", "this needs Redis, which cannot be read now; try again")
    log.error("Could not answer over HTTP.", exc_info=error)
    return failure("internal", "the worker failed on this request, and its log says why")


class HttpServer:
    """It is up before the worker has loaded its state, so `worker` gives None until then."""

    def __init__(self, settings: Settings, health: Health, worker: Callable[[], Worker | None]) -> None:
        self._settings, self._health, self._worker = settings, health, worker
        self._openapi = encode(openapi())

        @web.middleware
        async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
            try:
                if request.path == "/events":
                    access.require_writer(settings, request)
                elif request.path not in _OPEN_PATHS:
                    access.require_reader(settings, request)
                response = await handler(request)
            except RequestError as error:
                response = respond(request, failure(error.code, error.message))
                if error.code == "unauthorized":
                    response.headers["WWW-Authenticate"] = access.challenge(request)
            except web.HTTPException:
                raise
            except Exception as error:
                response = respond(request, _unexpected(error))
            response.headers.update(_HEADERS)
            return response

        application = web.Application(middlewares=[guard], client_max_size=MAX_BODY_BYTES)
        application.add_routes(
            [
                web.get("/healthz", self._healthz),
                web.get("/readyz", self._readyz),
                web.get("/metrics", self._metrics),
                web.post("/requests", self._requests),
                web.post("/events", self._events),
                web.get("/openapi.json", self._description),
                web.get("/api/overview", self._overview),
                *merchandising.routes(self._loaded),
                web.get("/", self._dashboard),
                web.get(r"/dashboard/{name:[a-z-]+\.(?:js|css|svg)}", self._dashboard),
            ]
        )
        # A caller that hangs up cancels its handler, and with that its request.
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=1, handler_cancellation=True)

    async def start(self) -> None:
        host, port = self._settings.http_host, self._settings.http_port
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, host, port).start()
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown address"
            raise HybridcfError(
                f"Cannot serve HTTP on {host}:{port} ({reason}). "
                f"Choose another {variable('http_port')} or {variable('http_host')}."
            ) from None

    async def stop(self) -> None:
        await self._runner.cleanup()

    def _loaded(self) -> Worker:
        if (worker := self._worker()) is None:
            raise RequestError("unavailable", "the worker is starting")
        return worker

    async def _healthz(self, _: web.Request) -> web.Response:
        stalled, worker = set(self._health.stalled()), self._worker()
        if worker is not None and worker.ingest.is_stalled:
            stalled.add("ingest")
        if worker is not None:
            stalled |= {source_group(runner.source.name) for runner in worker.sources if runner.is_stalled}
        if stalled:
            return web.Response(status=503, text=f"Stalled: {', '.join(sorted(stalled))}\n")
        return web.Response(text="ok\n")

    async def _readyz(self, _: web.Request) -> web.Response:
        if self._health.stop.done():
            return web.Response(status=503, text="The worker is stopping.\n")
        if (worker := self._worker()) is None:
            return web.Response(status=503, text="The worker is starting.\n")
        if not worker.requests.has_joined:
            return web.Response(status=503, text="The worker is joining its consumer group.\n")
        return web.Response(text="ok\n")

    async def _metrics(self, _: web.Request) -> web.Response:
        if (worker := self._worker()) is not None:
            await update_gauges(worker)
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _overview(self, _: web.Request) -> web.Response:
        return web.Response(body=encode(await overview(self._loaded())), content_type="application/json")

    async def _dashboard(self, request: web.Request) -> web.FileResponse:
        return web.FileResponse(DASHBOARD / request.match_info.get("name", "index.html"))

    async def _description(self, _: web.Request) -> web.Response:
        return web.Response(body=self._openapi, content_type=JSON)

    async def _requests(self, request: web.Request) -> web.Response:
        dispatcher = self._loaded().dispatcher
        return respond(request, await answer_body(dispatcher, await read_body(request), is_packed(request)))

    async def _events(self, request: web.Request) -> web.Response:
        try:
            receipt = await self._publish(request)
        except RequestError as error:
            metrics.EVENT_POSTS.labels(error.code).inc()
            raise
        metrics.EVENT_POSTS.labels("ok").inc()
        return respond(request, receipt)

    async def _publish(self, request: web.Request) -> Receipt:
        # A browser lets any page post a form or plain text to any address. For these types it asks the server first.
        if request.content_type not in (JSON, MSGPACK):
            raise RequestError("unsupported_type", f"send the header Content-Type: {JSON}, or {MSGPACK}")
        worker = self._loaded()
        packed = is_packed(request)
        steps = []
        for events in checked_steps(await read_body(request), packed, worker.replica.engine.rules(), time.time()):
            steps.append(events)
            if len(steps) > 1:
                await worker.posting_pacer.pause()
        return Receipt(await worker.event_writer.publish(steps, packed))
