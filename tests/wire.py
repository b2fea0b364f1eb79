"""A plain Kafka and HTTP client for the worker's tests. It shares no code with the product's own."""

import json
import os
import time
import urllib.error
import urllib.request
import uuid

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from prometheus_client.parser import text_string_to_metric_families

PATIENCE_S = float(os.environ.get("HYBRIDCF_TEST_PATIENCE_S", "120"))
JSON = {"content-type": "application/json"}
MSGPACK = {"content-type": "application/msgpack"}


def eventually(check, patience_s=PATIENCE_S):
    """The first true result of `check`. A failed assertion counts as not yet."""
    deadline = time.monotonic() + patience_s
    while True:
        try:
            if result := check():
                return result
            assert time.monotonic() < deadline, f"{check} did not hold within {patience_s} s"
        except AssertionError:
            if time.monotonic() >= deadline:
                raise
        time.sleep(0.05)


def outcome(futures):
    """The result of an admin call about one thing."""
    (future,) = futures.values()
    return future.result(PATIENCE_S)


def create_topics(address, namespace, names):
    admin = AdminClient({"bootstrap.servers": address, "log_level": 0})
    for created in admin.create_topics([NewTopic(f"{namespace}.{name}", 1) for name in names]).values():
        created.result(PATIENCE_S)


def fetch(worker, path, body=None, headers=None):
    """The status and the body."""
    request = urllib.request.Request(worker.url + path, body, headers or {})
    try:
        with urllib.request.urlopen(request, timeout=PATIENCE_S) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read()


def is_listening(worker):
    """Whether its HTTP server is up, which it is well before the worker is ready."""
    try:
        return fetch(worker, "/healthz")[0] == 200
    except OSError:
        return False


def post(worker, **request):
    return json.loads(fetch(worker, "/requests", json.dumps(request).encode())[1])


def post_events(worker, headers=None, **events):
    """The status, and the receipt or the error."""
    status, body = fetch(worker, "/events", json.dumps(events).encode(), JSON | (headers or {}))
    return status, json.loads(body)


def metric(worker, name, **labels):
    """The sum of the samples that have these labels."""
    families = text_string_to_metric_families(fetch(worker, "/metrics")[1].decode())
    samples = (sample for family in families for sample in family.samples)
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())


def stored_bytes(redis, namespace):
    """The raw DUMP of every key. The caller turns compression off first, or it could hide a string."""
    return {key: redis.dump(key) or b"" for key in redis.scan_iter(f"{namespace}:*")}


class Tail:
    """Everything in a topic, from its start."""

    def __init__(self, config, topic):
        self.records = []
        self.by_key = {}
        self._consumer = Consumer(config | {"group.id": "tests", "enable.auto.commit": False, "fetch.wait.max.ms": 50})
        self._consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])

    def poll(self, wait_s=0.05):
        first = self._consumer.poll(wait_s)
        for record in [] if first is None else [first, *self._consumer.consume(10_000, 0)]:
            if not record.error():
                self.records.append(record)
                self.by_key[record.key()] = record
        return self.records

    def wait_for(self, key):
        deadline = time.monotonic() + PATIENCE_S
        while key.encode() not in self.by_key:
            assert time.monotonic() < deadline, f"no record with the key {key}"
            self.poll()
        return self.by_key[key.encode()]

    def close(self):
        self._consumer.close()


class Wire:
    def __init__(self, settings):
        self.namespace = settings.namespace
        self.config = {"bootstrap.servers": settings.kafka, "log_level": 0, "reconnect.backoff.max.ms": 500}
        self.admin = AdminClient(self.config)
        self.written = {}
        self._tails = {}
        self.producer = self.new_producer()

    def new_producer(self, **config):
        own = {
            "linger.ms": 1,
            "message.max.bytes": 20_000_000,
            "enable.idempotence": True,
            "socket.nagle.disable": True,
        }
        return Producer(self.config | own | {name.replace("_", "."): value for name, value in config.items()})

    def topic(self, name):
        return f"{self.namespace}.{name}"

    def tail(self, name):
        if name not in self._tails:
            self._tails[name] = Tail(self.config, self.topic(name))
        return self._tails[name]

    def forget_tail(self, name):
        self.tail(name).close()
        del self._tails[name]

    def publish(self, name, event, key=None, producer=None, **options):
        if isinstance(event, dict):
            key = str(event.get("user_id", event.get("item_id"))) if key is None else key
            event = json.dumps(event)
        report = self._note if name in ("ratings", "interactions", "users", "items") else None
        sender = self.producer if producer is None else producer
        sender.produce(self.topic(name), event, key, on_delivery=report, **options)

    def rate(self, user_id, item_id, rating, timestamp=None, **options):
        event = {"user_id": user_id, "item_id": item_id, "rating": rating, "timestamp": timestamp}
        self.publish("ratings", event, **options)

    def track(self, user_id, item_id, event, timestamp=None, **options):
        fields = {"user_id": user_id, "item_id": item_id, "event": event, "timestamp": timestamp}
        self.publish("interactions", fields, **options)

    def flush(self):
        """The value of `after` that covers everything published."""
        assert self.producer.flush(PATIENCE_S) == 0
        return [{"topic": topic, "partition": n, "offset": offset} for (topic, n), offset in self.written.items()]

    def send(self, request, topic="requests", **options):
        request_id = uuid.uuid4().hex
        self.publish(topic, {"request_id": request_id} | request, key=request_id, **options)
        return request_id

    def answer_to(self, request_id, topic="recommendations"):
        return json.loads(self.tail(topic).wait_for(request_id).value())

    def ask(self, **request):
        """The answer once everything published is applied."""

        def attempt():
            answer = self.answer_to(self.send(request | {"after": self.flush()}))
            return answer.get("error", {}).get("code") not in ("timeout", "expired") and answer

        return eventually(attempt)

    def ids(self, **request):
        return [entry["item_id"] for entry in self.ask(**request)["items"]]

    def profile(self, user_id):
        return self.ask(kind="profile", user_id=user_id)["profile"]

    def settle(self):
        """The status once no similarity row is stale."""
        return eventually(lambda: (status := self.ask(kind="status")["status"])["stale_rows"] == 0 and status)

    def dead_letters(self, at_least):
        eventually(lambda: len(self.tail("dead-letters").poll()) >= at_least)
        return self.tail("dead-letters").records

    def _note(self, error, record):
        if error:
            raise KafkaException(error)
        partition = record.topic(), record.partition()
        self.written[partition] = max(record.offset(), self.written.get(partition, 0))

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for tail in self._tails.values():
            tail.close()
