"""Times a backlog of views through each mapping, beside the same views on the worker's own topic.

python -m benchmarks.sources [DATA ...] [--generated N_EVENTS]

Each event of the data counts as a view, and each mapping gets a new worker.
"""

import dataclasses
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import Any, NamedTuple

from benchmarks.deployed import Deployment, cpu_seconds, create_topics, report, servers
from benchmarks.load import Record
from benchmarks.measuring import data_argument
from hybridcf.files import Dataset
from hybridcf.messages.encoding import encode
from worker.kafka.topics import qualified
from worker.local import LocalStack
from worker.settings import Settings

MOST_VIEWS = 200_000
BROWSER = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/124.0.0.0 Safari/537.36"


class View(NamedTuple):
    number: int
    user_id: str
    item_id: str
    time: float

    @property
    def date(self) -> str:
        return datetime.fromtimestamp(self.time, UTC).isoformat(timespec="milliseconds")

    @property
    def id(self) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, str(self.number)))

    @property
    def page(self) -> str:
        return f"https://shop.example/products/{self.item_id}"


def own(view: View) -> bytes:
    return encode({"user_id": view.user_id, "item_id": view.item_id, "event": "view", "timestamp": view.time})


def flat(view: View) -> bytes:
    return encode({"who": view.user_id, "what": view.item_id, "did": "view", "at": view.time})


def segment(view: View) -> bytes:
    context = {"ip": "192.0.2.1", "userAgent": BROWSER, "page": {"url": view.page}, "library": {"name": "analytics.js"}}
    product = {"product_id": view.item_id, "name": "Tent", "category": "Camping", "price": 120.5}
    ids = {"messageId": view.id, "userId": None, "anonymousId": view.user_id}
    times = {"timestamp": view.date, "sentAt": view.date, "receivedAt": view.date}
    return encode({"type": "track", "event": "Product Viewed", "properties": product, "context": context} | ids | times)


def ga4(view: View) -> bytes:
    parameters = {"page_location": view.page, "page_title": "Tent", "currency": "EUR", "session_engaged": "1"}
    return encode(
        {
            "event_name": "view_item",
            "event_timestamp": str(int(view.time * 1e6)),
            "user_pseudo_id": view.user_id,
            "event_params": [{"key": key, "value": {"string_value": text}} for key, text in parameters.items()],
            "items": [{"item_id": view.item_id, "item_name": "Tent", "price": 120.5, "item_params": []}],
        }
    )


def snowplow(view: View) -> bytes:
    shop = "com_snowplowanalytics_snowplow_ecommerce"
    return encode(
        {
            "event_id": view.id,
            "event_name": "snowplow_ecommerce_action",
            "derived_tstamp": view.date,
            "domain_userid": view.user_id,
            "page_url": view.page,
            "useragent": BROWSER,
            f"unstruct_event_{shop}_snowplow_ecommerce_action_1": {"type": "product_view"},
            f"contexts_{shop}_product_1": [{"id": view.item_id, "category": "Camping", "price": 120.5}],
        }
    )


def debezium(view: View) -> bytes:
    row = {"id": view.number, "user_id": view.user_id, "item_id": view.item_id, "event": "view", "at": view.date}
    source = {"connector": "postgresql", "db": "shop", "schema": "public", "table": "views", "lsn": view.number}
    times = {"ts_ms": int(view.time * 1e3), "ts_us": int(view.time * 1e6), "ts_ns": int(view.time * 1e9)}
    return encode({"before": None, "after": row, "source": source | times, "op": "c"} | times)


FLAT_MAPPING = '{"interactions": {"user_id": who, "item_id": what, "event": did, "timestamp": at}}'
# By name: what writes a record, and the source's lines in the file.
SOURCES: dict[str, tuple[Callable[[View], bytes], str]] = {
    "Four fields, renamed": (flat, f"expression = '{FLAT_MAPPING}'"),
    "Segment": (segment, 'mapping = "segment"'),
    "GA4": (ga4, 'mapping = "ga4"'),
    "Snowplow": (snowplow, 'mapping = "snowplow"'),
    "Debezium": (debezium, 'mapping = "debezium"\noptions = { rows = "interactions", timestamp = "at" }'),
}


def records_of(data: Dataset, topic: str, write: Callable[[View], bytes]) -> Iterator[Record]:
    for fields in zip(range(len(data)), data.user_ids, data.item_ids, data.times.tolist(), strict=True):
        view = View(*fields)
        # Debezium's mapping reads the key, which is the row's primary key.
        yield topic, f'{{"id":{view.number}}}' if write is debezium else view.user_id, write(view)


def seconds_to_serve(stack: LocalStack, settings: Settings, records: Iterator[Record]) -> tuple[float, float]:
    """The time on the clock, and the worker's processor time."""
    first, *backlog = records
    with ExitStack() as cleanup:
        system = Deployment(stack, settings, 1, cleanup)

        def serve(waiting: list[Record]) -> tuple[float, float]:
            goal = system.n_stored() + len(waiting)
            system.build_up(waiting)
            started, cpu = time.perf_counter(), cpu_seconds(system.workers[0].pid)
            system.resume()
            while system.n_stored() < goal:
                time.sleep(0.01)
            # The journal is applied in order, so all that is stored is served before this event is.
            system.asker.ask(kind="status", after=system.asker.rate({"user_id": "u", "item_id": "i", "rating": None}))
            return time.perf_counter() - started, cpu_seconds(system.workers[0].pid) - cpu

        serve([first])  # The worker has joined its groups once this is through.
        seconds = serve(backlog)
        status: dict[str, Any] = system.asker.ask(kind="status")["status"]
        if status["n_interactions"] < 0.9 * len(backlog):
            raise RuntimeError(f"the records were not taken: {status}")
        return seconds


def main(arguments: list[str] | None = None) -> None:
    data = data_argument(__doc__, arguments).take(slice(MOST_VIEWS))
    with servers(data) as (stack, shared):
        # The long session lets the worker stay frozen while a backlog builds up.
        shared = dataclasses.replace(shared, session_timeout_s=600)
        own_seconds, own_cpu = seconds_to_serve(stack, shared, records_of(data, "interactions", own))
        for n, (name, (write, lines)) in enumerate(SOURCES.items()):
            file = stack.folder / "sources.toml"
            settings = dataclasses.replace(shared, namespace=f"{shared.namespace}-{n}", sources=str(file))
            create_topics(settings, {"theirs": settings.partitions})
            file.write_text(f'[theirs]\ntopic = "{qualified(settings, "theirs")}"\n{lines}\n')
            seconds, cpu = seconds_to_serve(stack, settings, records_of(data, "theirs", write))
            report(name, len(data) / seconds, "records/s", len(data) / own_seconds)
            report("  the worker's CPU", 1e6 * cpu / len(data), "us/record", 1e6 * own_cpu / len(data))


if __name__ == "__main__":
    main()
