"""A worker's present state, as gauges and as the dashboard shows it."""

import asyncio
import math
import time
from collections.abc import Awaitable
from typing import Any, TypeVar

from confluent_kafka import KafkaException
from msgspec.structs import replace
from redis import RedisError

from hybridcf.engine import Engine
from hybridcf.messages.rounds import Weights
from hybridcf.models.adaptive.ranking.network import is_of_network
from hybridcf.placements.figures import by_placement
from worker.kafka.topics import qualified
from worker.monitoring import metrics
from worker.monitoring.experiments import set_variant_gauges
from worker.monitoring.live_quality import N_SAMPLES_NEEDED
from worker.monitoring.words import FIGURES, figure_in_words, search_in_words, split_figure, weight_heading
from worker.store import Store
from worker.store.errors import StoreError
from worker.store.placements import read_report
from worker.store.tuning_orders import read_schedule
from worker.store.weights import StoredRound, live_weights, round_history, weight_history
from worker.wiring import Worker

Found = TypeVar("Found")

_STARTED = time.time()
_PATIENCE_S = 2
_N_SHOWN = 30  # rounds, and versions
# Each may hold thousands of weights, and the dashboard asks every second. So they are read only when one is new.
_histories: dict[tuple[float, ...], dict[str, Any]] = {}  # by the times of the latest round and version


async def update_gauges(node: Worker) -> None:
    status, quality = node.status(), node.quality.figures()
    for gauge, value in (
        (metrics.USERS, status.n_users),
        (metrics.ITEMS, status.n_items),
        (metrics.RATINGS, status.n_ratings),
        (metrics.INTERACTIONS, status.n_interactions),
        (metrics.STALE_ROWS, status.stale_rows),
        (metrics.WAITING, node.n_waiting),
        (metrics.LIVE_MAE, quality.mae),
        (metrics.LIVE_RMSE, quality.rmse),
        (metrics.LIVE_HIT_RATE.labels("model"), quality.hit_rate),
        (metrics.LIVE_HIT_RATE.labels("trending"), quality.trending_hit_rate),
    ):
        gauge.set(math.nan if value is None else value)
    for model in node.replica.engine.model_names:
        metrics.WEIGHTS_VERSION.labels(model).set(node.replica.engine.weights(model).version)
    # A scrape must not wait for a Redis that is known to be away. The figures then stay as they were.
    if metrics.total(metrics.REDIS_UP) and (rounds := await unless_away(round_history(node.store, _N_SHOWN))):
        _set_held_out(rounds)
    if metrics.total(metrics.REDIS_UP) and (report := await unless_away(read_report(node.store))):
        set_variant_gauges(by_placement(report.experiments))


def _set_held_out(rounds: list[StoredRound]) -> None:
    """Give the gauges the figures of the weights that each model's latest judged round left live."""
    for gauge in metrics.HELD_OUT.values():
        gauge.clear()
    latest = {stored.round.model: stored.round for stored in reversed(rounds) if stored.round.metrics.new}
    for model, result in latest.items():
        figures = result.metrics.new if result.outcome == "promoted" else result.metrics.replaced
        for name, value in figures.items():
            question, figure = split_figure(name)
            if figure in metrics.HELD_OUT:
                metrics.HELD_OUT[figure].labels(model, question).set(value)


async def overview(node: Worker) -> dict[str, Any]:
    """What the dashboard shows. `tuning` and `n_dead_letters` are None while they cannot be read.

    `quality` and `rejects` are this worker's own, since it started. It samples the events of the whole system.
    """
    counting = node.cluster.count_records(qualified(node.store.settings, "dead-letters"))
    tuning, n_dead_letters = await asyncio.gather(unless_away(_tuning(node.store)), unless_away(counting))
    engine = node.replica.engine
    return {
        "namespace": node.store.settings.namespace,
        "worker": node.membership.worker_id,
        "started": _STARTED,
        "time": time.time(),
        "ready": node.requests.has_joined,
        "redis_up": bool(metrics.total(metrics.REDIS_UP)),
        "kafka_up": bool(metrics.total(metrics.KAFKA_UP)),
        "workers": len(node.membership.census.applied),
        "loads": node.loads.by_worker,
        "status": node.status(),
        "quality": node.quality.figures(),
        "n_samples_needed": N_SAMPLES_NEEDED,
        "rejects": list(node.letters.recent),
        "n_dead_letters": n_dead_letters,
        "weights": {model: _weights(engine, model) for model in engine.model_names},
        "tuning": tuning,
        "words": FIGURES,
    }


def _weights(engine: Engine, model: str) -> dict[str, Any]:
    live = engine.weights(model)
    weights = _readable(live.values)
    return {
        "version": live.version,
        "weights": weights,
        "defaults": engine.default_weights(model),
        "descriptions": engine.descriptions(model),
        "headings": {name: weight_heading(name) for name in weights} if model == "adaptive" else {},
    }


async def unless_away(reading: Awaitable[Found]) -> Found | None:
    try:
        return await asyncio.wait_for(reading, _PATIENCE_S)
    except (RedisError, StoreError, KafkaException, TimeoutError):
        return None


def _readable(weights: Weights) -> Weights:
    return {name: value for name, value in weights.items() if not is_of_network(name)}


async def _tuning(store: Store) -> dict[str, Any]:
    rounds, versions = await round_history(store, 1), await weight_history(store, 1)
    latest = (*(stored.time for stored in rounds), *(stored.time for stored in versions))
    if (history := _histories.get(latest)) is None:
        history = await _history(store)
        _histories.clear()
        _histories[latest] = history
    return history | {
        "running_since": (await read_schedule(store)).running_since,
        "pinned": [model for model, live in (await live_weights(store)).items() if live.pinned],
    }


async def _history(store: Store) -> dict[str, Any]:
    rounds, versions = await round_history(store, _N_SHOWN), await weight_history(store, _N_SHOWN)
    return {
        "versions": [replace(stored, weights=_readable(stored.weights)) for stored in versions],
        "rounds": [replace(stored, round=replace(stored.round, weights={})) for stored in rounds],
        "figures": {name: figure_in_words(name) for stored in rounds for name in stored.round.metrics.new},
        "searches": {name: search_in_words(name) for stored in rounds for name in stored.round.convergence},
    }
