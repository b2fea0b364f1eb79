"""The routes behind the dashboard's pages for items, users and placements. They change nothing, and count nothing."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Any

import msgspec
from aiohttp import web

from hybridcf.errors import InvalidEventError, RequestError
from hybridcf.messages.answers import Answer
from hybridcf.messages.encoding import Decoder
from hybridcf.messages.limits import MAX_ID_BYTES
from hybridcf.messages.values import as_sent
from hybridcf.placements.figures import RATES, VERDICTS, by_placement
from hybridcf.placements.placing import with_options
from hybridcf.sleep.people import People
from hybridcf.state.event_kinds import RATING
from hybridcf.state.state import State
from worker.runtime.pacing import Pacer
from worker.serving.dispatcher import EXPIRY_S
from worker.store.placements import read_report
from worker.web.bodies import is_packed, read_body, respond
from worker.web.overview import unless_away
from worker.web.search import search_items
from worker.wiring import Worker

N_FOUND = 20
N_LATEST_EVENTS = 20
N_LATEST_USERS = 8

Text = Annotated[str, msgspec.Meta(max_length=MAX_ID_BYTES)]


class Query(msgspec.Struct, forbid_unknown_fields=True):
    """The body of every route. Ids stay out of addresses, which proxies log."""

    text: Text = ""
    user_id: Text | None = None
    item_ids: Annotated[list[Text], msgspec.Meta(max_length=100)] = []
    placement: Text = ""


_decode_query = Decoder(Query).decode
_PACER = Pacer()


def routes(loaded: Callable[[], Worker]) -> list[web.RouteDef]:
    async def handle(find: Callable[[Worker, Query], Awaitable[object]], request: web.Request) -> web.Response:
        try:
            query = _decode_query(await read_body(request), is_packed(request))
        except InvalidEventError as error:
            raise RequestError("invalid", str(error)) from None
        return respond(request, await find(loaded(), query))

    finders = {
        "search": _search,
        "latest-users": _latest_users,
        "timeline": _timeline,
        "trial": _trial,
        "report": _report,
    }
    return [web.post(f"/api/{name}", partial(handle, find)) for name, find in finders.items()]


async def _search(worker: Worker, query: Query) -> dict[str, Any]:
    state = worker.replica.engine.state
    found, n_found = await search_items(state, query.text, N_FOUND, _PACER)
    n_events = state.timeline.all_counts("item")
    return {"items": [_named(state, item) | {"n_events": n_events.item(item)} for item in found], "n_found": n_found}


async def _latest_users(worker: Worker, query: Query) -> list[str]:
    """Those who have lately had to do with the items, since a merchandiser knows few users' ids."""
    state = worker.replica.engine.state
    items = [item for item_id in query.item_ids if (item := state.find("item", item_id)) >= 0]
    users = (user for item in items for user in state.timeline.by_item.row(item).others[::-1][:100].tolist())
    return list(map(state.users.id_of, dict.fromkeys(users)))[:N_LATEST_USERS]


async def _timeline(worker: Worker, query: Query) -> list[dict[str, Any]]:
    """A user's latest interactions and standing ratings, newest first. A merged visitor's are their user's."""
    people = await _people(worker, query.user_id or "")
    state = people.state
    if (user := people.owner_of(query.user_id or "")) < 0:
        return []
    interactions = people.owned("interactions", user)[-N_LATEST_EVENTS:][["time", "item", "kind", "value"]]
    events = [(time, item, state.kinds.names[kind].name, value) for time, item, kind, value in interactions.tolist()]
    items, values, times, kinds = people.steps(user)
    ratings = (column[kinds == RATING][-N_LATEST_EVENTS:].tolist() for column in (items, values, times))
    events += [(time, item, "rating", as_sent(rating)) for item, rating, time in zip(*ratings, strict=True)]
    events.sort(key=lambda event: event[0])
    return [
        _named(state, item) | {"event": event, "timestamp": time, "value": None if math.isnan(value) else value}
        for time, item, event, value in events[::-1][:N_LATEST_EVENTS]
    ]


async def _trial(worker: Worker, query: Query) -> dict[str, Any]:
    """Every variant's list, side by side. Each is asked for as a plain request, so no experiment hears of it."""
    engine = worker.replica.engine
    experiment = engine.state.experiments.find(query.placement)
    own = {"user_id": query.user_id, "item_ids": query.item_ids or None}

    async def tried(variant: str) -> dict[str, Any]:
        options = experiment.placement.options_of(variant)
        answer = worker.dispatcher.dispatch(with_options(own, options), EXPIRY_S)
        share = experiment.placement.variants[variant].share
        return {
            "name": variant,
            "share": share,
            "options": options,
            "answer": answer if isinstance(answer, Answer) else await answer,
        }

    owner_id = (await _people(worker, query.user_id)).owner_id(query.user_id) if query.user_id else None
    return {
        "chosen": experiment.variant_for(owner_id),
        "variants": await asyncio.gather(*map(tried, experiment.placement.variants)),
    }


async def _people(worker: Worker, user_id: str) -> People:
    records = await worker.sleepers.records([user_id])
    return People(worker.replica.engine.state).with_record(records.get(user_id))


async def _report(worker: Worker, _: Query) -> dict[str, Any]:
    """`figures` is None while Redis cannot be read."""
    report = await unless_away(read_report(worker.store))
    return {
        "placements": list(worker.replica.engine.state.experiments.live),
        "time": report and report.time,
        # A list keeps its order in JavaScript, where an object would put names such as 2 first.
        "figures": report
        and [(name, [*variants.items()]) for name, variants in by_placement(report.experiments).items()],
        "rates": {name: kind._asdict() for name, kind in RATES.items()},
        "verdicts": VERDICTS,
    }


def _named(state: State, item: int) -> dict[str, Any]:
    return {"item_id": state.items.id_of(item), "title": state.items.titles[item]}
