import asyncio
import gc
import sys
from types import SimpleNamespace

from confluent_kafka import Uuid

from worker.kafka import cluster as cluster_module
from worker.kafka.cluster import Cluster
from worker.kafka.leaks import release_topic_id


def n_topic_ids():
    gc.collect()
    return sum(type(each) is Uuid for each in gc.get_objects())


def test_watching_the_topics_leaves_no_ids_behind(settings, monkeypatch):
    monkeypatch.setattr(cluster_module, "WATCH_EVERY_S", 0.001)

    async def main():
        cluster = Cluster(settings)
        await cluster.open(60)
        ids, n_before = dict(cluster.ids), n_topic_ids()
        for _ in range(20):
            await cluster.watch()
        assert cluster.ids == ids
        assert n_topic_ids() <= n_before + len(ids)

    asyncio.run(main())


def test_an_id_that_has_not_leaked_keeps_its_references():
    description = SimpleNamespace(topic_id=Uuid(1, 2))
    before = sys.getrefcount(description.topic_id)
    release_topic_id(description)
    after = sys.getrefcount(description.topic_id)
    assert after == before
