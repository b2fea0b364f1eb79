"""Every Prometheus metric. The default registry adds the process's memory and CPU."""

from collections import deque

from prometheus_client import Counter, Gauge, Histogram
from prometheus_client.metrics import MetricWrapperBase

from worker.monitoring.words import FIGURES

EVENTS = Counter("hybridcf_events", "Events that this worker has stored.", ["topic"])
REJECTS = Counter("hybridcf_rejects", "Messages sent to the dead-letter topic.", ["topic", "reason"])
CORRECTED_TIMES = Counter("hybridcf_corrected_times", "Records that were dated ahead of the clock.", ["topic"])
EVENT_POSTS = Counter("hybridcf_event_posts", "Bodies that came to POST /events.", ["outcome"])
INGEST_LAG = Gauge("hybridcf_ingest_lag", "Events in this worker's partitions that are not stored yet.")
INGEST_BLOCKED = Gauge("hybridcf_ingest_blocked", "1 while ingest waits for Redis or an ACL, or long for a compaction.")
KAFKA_GAPS = Counter("hybridcf_kafka_gaps", "Times that Kafka no longer had events which Redis lacks.")
SOURCE_RECORDS = Counter("hybridcf_source_records", "Records of the user's own topics.", ["source", "outcome"])
SOURCE_LAG = Gauge("hybridcf_source_lag", "Records in this worker's partitions that are not stored yet.", ["source"])
SOURCE_BLOCKED = Gauge("hybridcf_source_blocked", "1 while a source waits for its topic or for a server.", ["source"])

JOURNAL_LAG = Gauge("hybridcf_journal_lag", "Journal entries that this worker has not applied.")
UNFOLDED = Gauge("hybridcf_journal_unfolded_seconds", "How long the journal has waited to be folded and trimmed.")
RELOADS = Counter("hybridcf_reloads", "Times that this worker had to load its state again.")
MEMORY_BUDGET = Gauge("hybridcf_memory_budget_bytes", "The memory that this worker may use.")
MEMORY_NEEDED = Gauge("hybridcf_memory_needed_bytes", "What it needs for the catalogue and the users who are awake.")
ASLEEP = Gauge("hybridcf_sleeping_users", "Users who are only in Redis.")

REDIS_UP = Gauge("hybridcf_redis_up", "1 while Redis answers.")
KAFKA_UP = Gauge("hybridcf_kafka_up", "1 while Kafka answers.")
REDIS_MEMORY = Gauge("hybridcf_redis_memory_bytes", "Redis's used memory.")
REDIS_MAX_MEMORY = Gauge("hybridcf_redis_max_memory_bytes", "Redis's maxmemory; 0 if it has none.")
WORKERS = Gauge("hybridcf_workers", "Live workers in this namespace.")

REQUESTS = Counter("hybridcf_requests", "Requests answered.", ["via", "outcome"])
REQUEST_SECONDS = Histogram(
    "hybridcf_request_seconds",
    "From reading a request to having its answer, with any wait for `after`.",
    ["via"],
    buckets=(0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
)
# The dashboard's percentiles come from these.
RECENT_SECONDS: deque[float] = deque(maxlen=2000)
WAITING = Gauge("hybridcf_waiting_requests", "Requests that wait for `after`, or for a child to answer them.")
UNDELIVERED = Counter("hybridcf_undelivered_answers", "Answers that Kafka refused.")

USERS = Gauge("hybridcf_users", "Users.")
ITEMS = Gauge("hybridcf_items", "Items.")
RATINGS = Gauge("hybridcf_ratings", "Ratings.")
INTERACTIONS = Gauge("hybridcf_interactions", "Interactions, without impressions.")
STALE_ROWS = Gauge("hybridcf_stale_rows", "Similarity rows that wait for a refresh.")

ROUNDS = Counter("hybridcf_tuning_rounds", "Tuning rounds that this worker has run.", ["model", "outcome"])
WEIGHTS_VERSION = Gauge("hybridcf_weights_version", "The version of the live weights.", ["model"])
HELD_OUT = {
    figure: Gauge(f"hybridcf_held_out_{figure}", f"{words}, after the latest tuning round.", ["model", "question"])
    for figure, words in FIGURES.items()
}
LIVE_MAE = Gauge("hybridcf_live_mae", "Mean absolute error on sampled ratings, scored before they were learned.")
LIVE_RMSE = Gauge("hybridcf_live_rmse", "Root mean squared error on the same sample.")
LIVE_HIT_RATE = Gauge("hybridcf_live_hit_rate", "Share of sampled wanted items that were in the top ten.", ["list"])

# These are for the whole system, so every worker gives the same figures.
_OF_VARIANT = ["placement", "variant"]
VARIANT_USERS = Gauge("hybridcf_variant_users", "Users who were shown this variant first.", _OF_VARIANT)
VARIANT_LISTS = Gauge("hybridcf_variant_lists", "Lists that were shown.", _OF_VARIANT)
VARIANT_EVENTS = Gauge("hybridcf_variant_events", "Events that are credited to its lists.", [*_OF_VARIANT, "event"])
VARIANT_VALUE = Gauge("hybridcf_variant_value", "The value of its purchases, less refunds.", _OF_VARIANT)
VARIANT_RATE = Gauge("hybridcf_variant_rate", "A rate by user, and its interval.", [*_OF_VARIANT, "rate", "bound"])
VARIANT_VERDICT = Gauge(
    "hybridcf_variant_verdict",
    "Against the baseline: 1 is better, -1 is worse, and 0 is too early to tell.",
    [*_OF_VARIANT, "rate"],
)


def total(metric: MetricWrapperBase) -> float:
    """A gauge's value, or a counter's over all its labels."""
    return sum(s.value for family in metric.collect() for s in family.samples if not s.name.endswith("_created"))
