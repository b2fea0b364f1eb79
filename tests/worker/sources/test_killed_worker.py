"""A real worker dies on each side of the write that stores a source's records."""

import dataclasses

from confluent_kafka.admin import NewTopic

from tests.faults.system import SabotagedWorker
from tests.faults.traffic import LATE, START
from tests.wire import Wire, eventually, outcome, post

# The second rating is older than the first, so it counts as outdated each time that it is applied.
SOURCES = f"""
[orders]
topic = "TOPIC"
expression = '''{{
  "interactions": {{"user_id": who, "item_id": "tent", "event": "purchase"}},
  "ratings": [{START}, {LATE}].{{"user_id": $$.who, "item_id": "tent", "rating": 4, "timestamp": $}}
}}'''
"""
N_RECORDS = 300


def test_each_record_counts_once_whenever_the_worker_is_killed(settings, tmp_path):
    settings = dataclasses.replace(settings, sources=str(tmp_path / "sources.toml"), session_timeout_s=3)
    with Wire(settings) as wire:
        (tmp_path / "sources.toml").write_text(SOURCES.replace("TOPIC", wire.topic("orders")))
        outcome(wire.admin.create_topics([NewTopic(wire.topic("orders"), 2)]))
        with SabotagedWorker(tmp_path / "worker", settings) as worker:
            for turn, step in enumerate(("before-write", "after-write"), 1):
                worker.order(f"kill-{step}")
                for n in range(N_RECORDS):
                    wire.publish("orders", {"who": f"{step}-{n}"}, key=str(n))
                wire.flush()
                eventually(lambda: not worker.running)
                worker.start()
                # These come last in their partitions, so whatever is read twice has been by then.
                for partition in range(2):
                    wire.publish("orders", {"who": f"{step}-last-{partition}"}, partition=partition)
                wire.flush()
                assert counts_once_there_are(worker, total := turn * (N_RECORDS + 2)) == [total] * 3
        assert wire.tail("ratings").poll(0.2) == wire.tail("interactions").poll(0.2) == []


def counts_once_there_are(worker, n_records):
    def counts():
        status = post(worker, kind="status")["status"]
        found = [status[name] for name in ("n_ratings", "n_interactions", "n_outdated")]
        return min(found) >= n_records and found

    return eventually(counts)
