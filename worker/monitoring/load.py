"""How busy this worker is, in the few figures that the dashboard shows of every worker."""

import time

import msgspec
from prometheus_client import PROCESS_COLLECTOR

from worker.monitoring import metrics


class Load(msgspec.Struct):
    events_per_s: float = 0.0
    requests_per_s: float = 0.0
    lag: float = 0.0  # events that wait in its partitions
    median_ms: float | None = None  # of its latest answers
    p99_ms: float | None = None
    memory_bytes: float | None = None


class LoadMeter:
    def __init__(self) -> None:
        self._read_at = time.monotonic()
        self._n_events = metrics.total(metrics.EVENTS)
        self._n_requests = metrics.total(metrics.REQUESTS)

    def read(self) -> Load:
        """The rates are those since the last call."""
        now, n_events, n_requests = time.monotonic(), metrics.total(metrics.EVENTS), metrics.total(metrics.REQUESTS)
        seconds = sorted(metrics.RECENT_SECONDS)
        process = {sample.name: sample.value for family in PROCESS_COLLECTOR.collect() for sample in family.samples}
        load = Load(
            events_per_s=(n_events - self._n_events) / (now - self._read_at),
            requests_per_s=(n_requests - self._n_requests) / (now - self._read_at),
            lag=metrics.total(metrics.INGEST_LAG) + metrics.total(metrics.SOURCE_LAG),
            median_ms=1000 * seconds[len(seconds) // 2] if seconds else None,
            p99_ms=1000 * seconds[len(seconds) * 99 // 100] if seconds else None,
            memory_bytes=process.get("process_resident_memory_bytes"),
        )
        self._read_at = now
        self._n_events = n_events
        self._n_requests = n_requests
        return load
