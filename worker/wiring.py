"""One worker's parts, wired together."""

import asyncio
import gc
from functools import partial
from typing import Self

from hybridcf.messages.answers import Status
from hybridcf.warm_up import SERVING
from worker.background.compaction import Compactor
from worker.background.forgetting import Forgetter
from worker.background.load_sharing import LoadSharing
from worker.background.membership import Membership
from worker.background.reporting import Reporter
from worker.background.similarity_refresh import RowRefresher
from worker.ingest.consumer import Ingest
from worker.ingest.dead_letters import DeadLetters
from worker.kafka.cluster import Cluster
from worker.kafka.event_writer import EventWriter
from worker.monitoring.live_quality import LiveQuality
from worker.replica.follower import Replica, open_local_state
from worker.replica.local_state import LocalState
from worker.replica.room import Room
from worker.replica.sleepers import SleeperReader
from worker.runtime import kernels
from worker.runtime.memory import release_freed, release_large_blocks_at_once
from worker.runtime.pacing import Pacer
from worker.runtime.waiting import retried
from worker.serving.dispatcher import Dispatcher
from worker.serving.kafka import BulkRequestServer, RequestServer
from worker.serving.shown_lists import ShownListCounter
from worker.settings import Settings
from worker.sources.consumer import IngestParts, SourceRunner
from worker.sources.file import read_sources
from worker.store import Store, is_outage
from worker.tuning.agent import Tuner
from worker.tuning.weights_topic import WeightsTopic


class Worker:
    def __init__(self, store: Store, cluster: Cluster, topic: WeightsTopic, pacer: Pacer, local: LocalState) -> None:
        self.store = store
        self.cluster = cluster
        self.letters = DeadLetters(store.settings)
        self.posting_pacer = Pacer()
        self.event_writer = EventWriter(store.settings, self.posting_pacer)
        self.quality = LiveQuality(store.settings.rating_range)
        self.replica = Replica(store, topic, pacer, local, self.quality.observe)
        self.membership = Membership(store, self.replica)
        self.loads = LoadSharing(store, self.membership)
        self.room = Room(store, self.replica, pacer)
        self.room.require_catalogue_fits()
        # Ingest reads many sleepers at once, and requests must not queue behind that.
        self.sleepers = SleeperReader(store, self.replica, pacer)
        self.ingest = Ingest(store, cluster, self.replica, self.letters, pacer, self.room)
        self.forgetter = Forgetter(store, self.replica, self.membership, self.room)
        self.sources: list[SourceRunner] = []
        self.rows = RowRefresher(store, self.replica, self.membership, pacer)
        self.compactor = Compactor(store, self.replica, self.membership, pacer.backlog, self.room)
        self.tuner = Tuner(store, self.replica, self.membership, topic, self.room)
        self.reporter = Reporter(store, self.replica, self.membership, self.room)
        self.shown_lists = ShownListCounter(store)
        self.dispatcher = Dispatcher(self.replica, cluster, self.sleepers, self.shown_lists.count)
        # Posted events give way to requests, and background work to both, because somebody waits for those.
        pacer.last_asked = self.posting_pacer.last_asked = lambda: self.dispatcher.last_asked
        pacer.last_posted = lambda: self.event_writer.last_posted
        self.requests = RequestServer(self.dispatcher, cluster, self.letters)
        self._bulk_dispatcher = Dispatcher(self.replica, cluster, self.sleepers, self.shown_lists.count, niceness=10)
        self.bulk_requests = BulkRequestServer(self._bulk_dispatcher, cluster, self.letters, self.requests, pacer)

    @classmethod
    async def open(cls, settings: Settings) -> Self:
        """Checks Redis and Kafka, loads the state, and only then joins the groups and takes on work."""
        release_large_blocks_at_once()
        sources = read_sources(settings, to_ingest=True)
        store = Store(settings)
        cluster = Cluster(settings)
        pacer = Pacer()
        await retried(store.open, is_outage, settings.connect_timeout_s, "Redis")
        warming = asyncio.create_task(asyncio.to_thread(kernels.load, SERVING))
        await cluster.open(settings.connect_timeout_s)
        topic = WeightsTopic(store)
        await warming
        gc.collect()  # The toy engines would otherwise be frozen below, with all else.
        load = partial(open_local_state, store, topic, pacer)
        gc.disable()  # A load makes millions of objects, and each full collection would walk them all.
        try:
            local = await retried(load, is_outage, settings.connect_timeout_s, "Redis")
            gc.freeze()
        finally:
            gc.enable()
        release_freed()
        worker = cls(store, cluster, topic, pacer, local)
        parts = IngestParts(store, cluster, worker.replica, worker.letters, pacer, worker.room)
        worker.sources = [SourceRunner(source, parts) for source in sources.values()]
        # A full collection would walk numba's objects, and hold requests up for as long as that takes.
        gc.freeze()
        return worker

    def status(self) -> Status:
        return self.replica.engine.status()

    @property
    def n_waiting(self) -> int:
        """The number of requests that wait for an answer."""
        return self.dispatcher.n_waiting + self._bulk_dispatcher.n_waiting
