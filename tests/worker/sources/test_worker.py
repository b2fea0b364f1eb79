"""Sources through one worker, on real Kafka, Redis and Schema Registry. Each test has ids of its own."""

import dataclasses
import json
import re
import signal
import time
from datetime import UTC, datetime
from decimal import Decimal

import msgpack
import pytest
from confluent_kafka.admin import NewTopic
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import SerializationContext
from redis import Redis

from tests.commands import error_of, hybridcf, output_of
from tests.schema_registry import LocalRegistry
from tests.wire import PATIENCE_S, Wire, eventually, metric, post
from worker.local import LocalWorker

T = 1_700_000_000
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
SOURCES = """
[clicks]
topic = "NAMESPACE.clicks"
mapping = "segment"

[products]
topic = "NAMESPACE.products"
format = "avro"
mapping = "debezium"
options = { rows = "items", title = "name", attributes = ["price", "added"] }

[reviews]
topic = "NAMESPACE.reviews"
format = "json-schema"
expression = '{"ratings": {"user_id": who, "item_id": what, "rating": stars}}'

[members]
topic = "NAMESPACE.members"
format = "msgpack"
key_format = "text"
expression = '{"users": $ = null ? {"user_id": $key, "deleted": true} : {"user_id": $key, "attributes": $}}'

[later]
topic = "NAMESPACE.not-yet"
mapping = "ga4"
"""


def record_type(name, /, **types):
    return {"type": "record", "name": name, "fields": [{"name": field, "type": kind} for field, kind in types.items()]}


KEY = record_type("Key", id="long")
PRICE = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
ROW = record_type(
    "Row", id="long", name="string", price=PRICE, added={"type": "long", "logicalType": "timestamp-millis"}
)
ENVELOPE = record_type(
    "Envelope", before=["null", ROW], after=["null", "Row"], source=record_type("Source", table="string"), op="string"
)


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with LocalRegistry(tmp_path_factory.mktemp("registry"), None) as server:
        yield server
        server.kill()


@pytest.fixture(scope="module")
def worker(new_settings, registry, tmp_path_factory):
    folder = tmp_path_factory.mktemp("worker")
    settings = new_settings(sources=str(folder / "sources.toml"), schema_registry=registry.url)
    (folder / "sources.toml").write_text(SOURCES.replace("NAMESPACE", settings.namespace))
    with Wire(settings) as wire:
        topics = [NewTopic(wire.topic(name), 2) for name in ("clicks", "products", "reviews")]
        topics.append(NewTopic(wire.topic("members"), 1, config={"cleanup.policy": "compact"}))
        for created in wire.admin.create_topics(topics).values():
            created.result(PATIENCE_S)
    with LocalWorker(folder, settings) as worker:
        yield worker


@pytest.fixture(scope="module")
def wire(worker):
    with Wire(worker.settings) as wire:
        yield wire


@pytest.fixture(scope="module")
def serialized(registry):
    """Registers a schema and writes a value in it, as a shop's producers do."""
    client = SchemaRegistryClient({"url": registry.url})

    def serialized(serializer, subject, schema, value):
        text = json.dumps(schema)
        options = {"conf": {"subject.name.strategy": lambda *_: subject}}
        write = (
            serializer(client, text, **options) if serializer is AvroSerializer else serializer(text, client, **options)
        )
        return write(value, SerializationContext(subject, "value"))

    return serialized


@pytest.fixture
def change_product(wire, serialized):
    def change_product(op, item_id, name="", schema=ENVELOPE, **options):
        row = {"id": item_id, "name": name, "price": Decimal("120.50"), "added": datetime(2024, 5, 1, tzinfo=UTC)}
        rows = {"before": row, "after": None} if op == "d" else {"before": None, "after": row}
        value = op and serialized(AvroSerializer, schema["name"], schema, rows | {"op": op, "source": {"table": "p"}})
        wire.publish("products", value, serialized(AvroSerializer, "key", KEY, {"id": item_id}), **options)
        wire.flush()

    return change_product


def item(worker, item_id):
    return post(worker, kind="item", item_id=item_id).get("item") or {}


def kept(worker, user_id):
    return post(worker, kind="user_data", user_id=user_id).get("user_data") or {}


def events_of(worker, user_id):
    return [(each["item_id"], each["event"]) for each in kept(worker, user_id).get("interactions", [])]


def letter_of(wire, value):
    letters = eventually(lambda: [each for each in wire.tail("dead-letters").poll() if each.value() == value])
    return {name: text.decode() for name, text in letters[0].headers()}


def track(event, timestamp, **fields):
    return {"type": "track", "event": event, "messageId": f"m{timestamp}", "timestamp": timestamp} | fields


def test_a_visit_a_login_an_order_and_an_erasure_from_segment(worker, wire):
    view = track("Product Viewed", T, anonymousId="cookie", properties={"product_id": "tent"})
    basket = {"order_id": "o1", "products": [{"product_id": "tent", "price": 120}, {"product_id": "peg"}]}
    order = track("Order Completed", T + 2, userId="ann", properties=basket)
    login = {"type": "identify", "userId": "ann", "anonymousId": "cookie", "timestamp": T + 1}
    for message in (view, {"type": "page"}, order, order | {"messageId": "reload", "timestamp": T + 3}, login):
        wire.publish("clicks", message, key="ann")
    wire.flush()
    eventually(lambda: events_of(worker, "ann") == [("tent", "view"), ("tent", "purchase"), ("peg", "purchase")])
    assert metric(worker, "hybridcf_source_records_total", source="clicks", outcome="skipped") == 1
    assert wire.tail("interactions").poll(0.2) == []

    # What the topic delivers again after an erasure does not bring the user back.
    later = track("Product Viewed", T + 9, userId="after-ann", properties={"product_id": "tent"})
    for message in ({"type": "delete", "userId": "ann", "timestamp": T + 5}, view, order, login, later):
        wire.publish("clicks", message, key="ann")
    wire.flush()
    eventually(lambda: events_of(worker, "after-ann"))
    assert events_of(worker, "ann") == events_of(worker, "cookie") == []


def test_a_bad_record_is_a_dead_letter_as_a_whole_and_its_neighbours_count(worker, wire):
    half_good = track("Order Completed", T, userId="bob", properties={"products": [{"product_id": "a"}, {"sku": "b"}]})
    bad = {b"{oops": "not JSON", json.dumps(half_good).encode(): "the mapping's interaction: .*item_id"}
    for value in bad:
        wire.publish("clicks", value, key="bob")
    wire.publish("clicks", track("Product Added", T, userId="bob", properties={"product_id": "c"}), key="bob")
    wire.flush()
    assert eventually(lambda: events_of(worker, "bob")) == [("c", "cart")]
    for value, reason in bad.items():
        letter = letter_of(wire, value)
        assert (letter["source"], letter["topic"]) == ("clicks", wire.topic("clicks"))
        assert re.search(reason, letter["reason"])
    assert metric(worker, "hybridcf_rejects_total", topic="clicks", reason="missing_field") == 1


def test_debeziums_avro_keeps_the_catalogue(worker, change_product):
    long_id = 2**62 + 1
    change_product("r", long_id, "Tent")
    found = eventually(lambda: item(worker, long_id))
    assert (found["title"], found["attributes"]) == ("Tent", {"price": 120.5, "added": "2024-05-01T00:00:00Z"})

    same_millisecond = {"timestamp": int(1000 * time.time())}
    for op, name in (("d", ""), (None, ""), ("c", "Tent again")):
        change_product(op, long_id, name, **same_millisecond)
    eventually(lambda: item(worker, long_id).get("title") == "Tent again")
    change_product(None, long_id)
    eventually(lambda: not item(worker, long_id))


def test_json_schema(worker, wire, serialized):
    schema = {"$schema": DRAFT_7, "title": "Review", "type": "object", "properties": {"stars": {"type": "number"}}}
    wire.publish("reviews", serialized(JSONSerializer, "review", schema, {"who": "cy", "what": "peg", "stars": 4.5}))
    wire.flush()
    (rating,) = eventually(lambda: kept(worker, "cy").get("ratings"))
    assert (rating["item_id"], rating["rating"]) == ("peg", 4.5)


def test_messagepack_and_a_tombstone_on_a_compacted_topic(worker, wire):
    wire.publish("members", msgpack.packb({"plan": "gold"}), key="dee")
    wire.flush()
    eventually(lambda: kept(worker, "dee").get("attributes") == {"plan": "gold"})
    wire.publish("members", None, key="dee")
    wire.flush()
    eventually(lambda: not kept(worker, "dee").get("attributes"))


def test_records_wait_for_a_registry_that_is_away_and_nothing_else_does(worker, wire, registry, serialized):
    schema = {"$schema": DRAFT_7, "title": "NewReview", "type": "object"}
    value = serialized(JSONSerializer, "new-review", schema, {"who": "eve", "what": "peg", "stars": 2})
    n_rejects = metric(worker, "hybridcf_rejects_total")
    registry.signal(signal.SIGSTOP)
    try:
        wire.publish("reviews", value, timestamp=1000 * T)
        wire.publish("clicks", track("Product Viewed", T, userId="eve", properties={"product_id": "peg"}), key="eve")
        wire.flush()
        eventually(lambda: "Waiting for the Schema Registry (source reviews)" in worker.log_since_start())
        assert events_of(worker, "eve") == [("peg", "view")]
        assert not kept(worker, "eve").get("ratings")
        assert metric(worker, "hybridcf_source_blocked", source="reviews") == 1
        eventually(lambda: metric(worker, "hybridcf_source_lag", source="reviews") == 1)
    finally:
        registry.signal(signal.SIGCONT)
    eventually(lambda: kept(worker, "eve").get("ratings"))
    assert metric(worker, "hybridcf_rejects_total") == n_rejects


def test_a_schema_that_the_registry_lacks_and_damaged_avro_are_dead_letters(wire, serialized):
    cut_short = serialized(AvroSerializer, "key", KEY, {"id": 2**40})[:-2]
    for value, reason in ((b"\0\0\0\x7f\x7fhi", "the registry has no schema"), (cut_short, "is not avro")):
        wire.publish("products", value, timestamp=1000 * T)
        wire.flush()
        assert reason in letter_of(wire, value)["reason"]


def test_a_topic_that_is_not_there_holds_up_only_its_source(worker):
    eventually(lambda: "The source later waits, because the topic" in worker.log_since_start())
    assert metric(worker, "hybridcf_source_blocked", source="later") == 1


def test_map_shows_the_latest_records_of_a_topic(worker, change_product):
    change_product("c", 41, "Stove")
    lines = hybridcf("map", "products", "-n", 100, settings=worker.settings).stdout.splitlines()
    assert (41, "Stove") in [
        (each["item_id"], each.get("title")) for line in lines for each in json.loads(line)["items"]
    ]


def test_import_takes_a_sources_mapping_and_meets_the_topic_without_repeats(worker, wire, tmp_path):
    views = [track("Product Viewed", T + n, userId="fay", properties={"product_id": n + 1}) for n in range(3)]
    wire.publish("clicks", views[2], key="fay")
    wire.flush()
    eventually(lambda: events_of(worker, "fay"))
    (tmp_path / "history.jsonl").write_text("\n".join(map(json.dumps, views)))
    printed = output_of("import", "--mapping", "clicks", "--json", tmp_path / "history.jsonl", settings=worker.settings)
    assert json.loads(printed)["interactions"] == 3
    assert events_of(worker, "fay") == [("1", "view"), ("2", "view"), ("3", "view")]


def test_a_worker_with_a_bad_file_does_not_start_and_changes_nothing(settings, tmp_path):
    (tmp_path / "bad.toml").write_text('[clicks]\ntopic = "clicks"\nmapping = "segmnet"\n')
    settings = dataclasses.replace(settings, sources=str(tmp_path / "bad.toml"))
    assert "bad.toml, line 3: clicks.mapping" in error_of("worker", settings=settings)
    with Redis.from_url(settings.redis) as stored, Wire(settings) as wire:
        assert list(stored.scan_iter(f"{settings.namespace}:*")) == []
        assert wire.topic("ratings") not in wire.admin.list_topics(timeout=PATIENCE_S).topics
