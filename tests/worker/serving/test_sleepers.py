"""Two workers with room for a few hundred users, on real Kafka and Redis, beside an engine in which nobody sleeps."""

import dataclasses
import json
import random
import time
from collections import defaultdict

import msgspec
import pytest
from redis import Redis

from hybridcf import Recommender
from hybridcf.changes import EntityBatch, Forget
from hybridcf.errors import RequestError
from hybridcf.messages.events import RestoredMark
from hybridcf.messages.requests import check_request
from hybridcf.persistence.records import SLEEPERS
from hybridcf.state.erasures import mark_under
from tests.commands import error_of, output_of
from tests.wire import Wire, eventually, metric, post
from worker.local import LocalWorker, free_port
from worker.replica.loading import load_engine
from worker.runtime.budget import BASE_MB
from worker.store.keys import Keys

SMALL = {"memory_mb": BASE_MB + 2, "tune_window": 200, "session_timeout_s": 6}
N_USERS, N_ITEMS = 1200, 20
EVENTS = ["view", "view", "view", "cart", "purchase", "refund", "hide", "impression"]
START = int(time.time()) - 100_000


class Shop:
    """It sends each event to Kafka and to the reference. No two have the same time, so their order does not matter."""

    def __init__(self, wire):
        self.wire = wire
        self.reference = Recommender()
        self._rng = random.Random(0)
        self._clock = START

    def send(self, n_events):
        rng, wire, reference = self._rng, self.wire, self.reference
        for _ in range(n_events):
            self._clock += 1
            user, other = (f"u{k}" for k in rng.sample(range(N_USERS), 2))
            item, draw, now = f"i{rng.randrange(N_ITEMS)}", rng.random(), self._clock
            if draw < 0.01:
                self.erase_user(user)
            elif draw < 0.02:
                wire.publish("users", {"user_id": user, "merge": other, "timestamp": now})
                reference.merge_user(user, other, now)
            elif draw < 0.05:
                wire.publish("users", {"user_id": user, "attributes": {"seen": now}, "timestamp": now})
                reference.register_user(user, {"seen": now}, now)
            elif draw < 0.25:
                wire.rate(user, item, rating := rng.choice([None, 1, 3, 5]), now)
                reference.rate(user, item, rating, now)
            else:
                wire.track(user, item, event := rng.choice(EVENTS), now)
                reference.track(user, item, event, now)
        wire.flush()

    def erase_user(self, user):
        self.wire.publish("users", {"user_id": user, "deleted": True, "timestamp": self._clock})
        self.reference.erase_user(user, self._clock)


def kept_by(engine):
    def of(user):
        try:
            return msgspec.to_builtins(
                engine.answer(check_request({"kind": "user_data", "user_id": user}), 0).user_data
            )
        except RequestError:
            return None

    return {user: of(user) for user in (f"u{k}" for k in range(N_USERS))}


def counts(status):
    return [status[name] for name in ("n_users", "n_items", "n_ratings", "n_interactions")]


@pytest.fixture(scope="module")
def system(new_settings, tmp_path_factory):
    """The smaller worker is killed while both take events, and the larger never needs anyone to sleep."""
    small = new_settings(**SMALL)
    large = dataclasses.replace(small, http_port=free_port(), memory_mb=2000)
    with (
        LocalWorker(tmp_path_factory.mktemp("small"), small) as one,
        LocalWorker(tmp_path_factory.mktemp("large"), large) as two,
        Wire(small) as wire,
    ):
        shop = Shop(wire)
        for turn in range(12):
            shop.send(500)
            if turn == 6:
                one.kill()
                one.start(wait=False)
            elif turn < 6:
                eventually(lambda: wire.ask(kind="status")["status"]["n_asleep"] or turn < 2)  # noqa: B023
        one.wait_until_ready()
        eventually(lambda: metric(one, "hybridcf_memory_needed_bytes") <= metric(one, "hybridcf_memory_budget_bytes"))
        yield shop, (one, two)


def settled(shop, workers):
    """Waits until every worker has the reference's counts."""
    expected = counts(msgspec.to_builtins(shop.reference.status()))
    for worker in workers:
        ask = {"kind": "status", "after": shop.wire.flush()}
        eventually(lambda: counts(post(worker, **ask).get("status") or defaultdict(int)) == expected)  # noqa: B023


def sleepers(shop, worker):
    """The users with events whom the last compaction left asleep."""
    keys = Keys(worker.settings)
    with Redis.from_url(worker.settings.redis) as client:
        eventually(lambda: not client.exists(keys.journal))
        known = [user for user in shop.reference.state.users.index if shop.reference.state.find("user", user) >= 0]
        return [user for user in known if client.hexists(keys.holding(SLEEPERS, user.encode()), user)]


def test_every_worker_and_an_export_have_exactly_what_was_sent(system):
    shop, workers = system
    settled(shop, workers)
    expected = kept_by(shop.reference)
    assert kept_by(load_engine(workers[0].settings)) == expected
    for worker in workers:
        assert post(worker, kind="status")["status"]["n_asleep"] > N_USERS / 2
        for user in list(expected)[::8]:
            assert post(worker, kind="user_data", user_id=user).get("user_data") == expected[user]
        for item in shop.reference.state.items.index:
            assert post(worker, kind="item", item_id=item)["item"] == msgspec.to_builtins(shop.reference.item(item))


def test_a_sleeper_has_one_record_and_the_same_personal_list_on_every_worker(system):
    shop, workers = system
    shop.wire.settle()
    asleep, keys = sleepers(shop, workers[0]), Keys(workers[0].settings)
    with Redis.from_url(workers[0].settings.redis) as client:
        for table in ("profiles", "user-index"):
            assert client.hlen(keys.named(table))
            assert not any(client.hmget(keys.named(table), asleep))
        assert client.hlen(keys.named("user-rows")) <= client.hlen(keys.named("users")) < N_USERS / 2
    # The long list is a shape that a child answers.
    for user, n in zip(asleep[:20], [1000, *[N_ITEMS] * 19], strict=True):
        here, there = (post(worker, user_id=user, n=n, timestamp=START + 99_000) for worker in workers)
        expected = shop.reference.ask({"user_id": user, "n": n})
        assert (here, here["source"]) == (there, expected.source)
        assert {entry["item_id"] for entry in here["items"]} == {entry.item_id for entry in expected.items}


def test_a_sleeper_gets_an_error_and_no_guess_while_redis_does_not_answer(system):
    shop, (worker, _) = system
    user = sleepers(shop, worker)[0]
    with Redis.from_url(worker.settings.redis) as client:
        client.client_pause(2500)
        assert post(worker, user_id=user)["error"]["code"] == "timeout"
    eventually(lambda: post(worker, user_id=user).get("items"))


def test_the_report_counts_those_who_sleep(system, tmp_path):
    shop, workers = system
    settings = workers[0].settings
    (tmp_path / "placements.toml").write_text("[home.variants.only]\nshare = 1\n")
    output_of("placements", "apply", tmp_path / "placements.toml", settings=settings)
    tracking = post(workers[0], user_id="buyer", placement="home")["tracking"]
    old = {"user_id": "buyer", "item_id": "i0", "event": "purchase", "timestamp": START - 9, "value": 7}
    shop.wire.publish("interactions", old | {"tracking": tracking})
    shop.reference.track("buyer", "i0", "purchase", START - 9, 7)
    shop.send(300)
    settled(shop, workers)
    eventually(lambda: "buyer" in sleepers(shop, workers[0]))
    figures = json.loads(output_of("report", "--json", settings=settings))["home"]["only"]
    assert (figures["users"], figures["events"], figures["value"]) == (1, {"purchase": 1}, 7)


def test_a_tombstone_erases_nobody_if_its_key_is_both_json_and_a_sleepers_id(system):
    shop, workers = system
    key = '{"user_id":"buyer"}'
    shop.wire.track(key, "i0", "view", START - 9)
    shop.reference.track(key, "i0", "view", START - 9)
    shop.send(300)
    settled(shop, workers)
    eventually(lambda: key in sleepers(shop, workers[0]))
    shop.wire.publish("users", None, key=key)
    assert b"nothing was erased" in dict(shop.wire.tail("dead-letters").wait_for(key).headers())["reason"]
    settled(shop, workers)


def test_erasures_reach_sleepers_by_id_by_item_and_by_an_imported_mark(system):
    shop, workers = system
    settings = workers[0].settings
    by_id, by_mark, *_ = (user for user in sleepers(shop, workers[0]) if "buyer" not in user)
    shop.erase_user(by_id)
    mark = mark_under(b"k" * 16, by_mark)
    shop.wire.publish("users", {"erasure_mark": mark.hex(), "timestamp": START + 50_000}, key=mark.hex())
    shop.reference.apply(EntityBatch("user", [RestoredMark(mark, START + 50_000)]))
    shop.wire.publish("items", {"item_id": "i3", "deleted": True, "timestamp": START + 50_000})
    shop.reference.erase_item("i3", START + 50_000)
    settled(shop, workers)
    assert kept_by(load_engine(settings)) == kept_by(shop.reference)

    def is_purged():
        with Redis.from_url(settings.redis) as client:
            census = msgspec.msgpack.decode(client.hget(Keys(settings).named("meta"), "state"))["sleepers"]
        return census["n_purges_done"] == census["n_purges_due"] > 0

    eventually(is_purged)


def test_old_interactions_are_forgotten_in_memory_and_in_the_records(system, tmp_path):
    shop, workers = system
    for worker in workers:
        worker.stop()
    with LocalWorker(tmp_path, dataclasses.replace(workers[0].settings, keep_days=0.5)) as worker:
        shop.wire.track("u1", "i1", "view", START + 7)
        shop.reference.apply(Forget(START + 50_000, shop.reference.users_older_than(START + 50_000, N_USERS + 1)))
        settled(shop, [worker])
        assert 0 < shop.reference.status().n_interactions < 1000
        assert kept_by(load_engine(worker.settings)) == kept_by(shop.reference)


def test_a_damaged_record_is_named_and_can_be_set_aside(system, tmp_path):
    settings = system[1][0].settings
    with Redis.from_url(settings.redis) as client:
        key = next(client.scan_iter(f"{settings.namespace}:{SLEEPERS}*"))
        field, record = next(iter(client.hgetall(key).items()))
        client.hset(key, field, record[:-1])
    assert f"{key.decode()}, field {field.decode()}" in error_of("export", tmp_path / "out", settings=settings)
    assert "its checksum is wrong" in output_of("repair", settings=settings)
    assert load_engine(settings).status().n_users


def test_a_worker_that_is_given_too_little_says_how_much_it_needs(system):
    too_small = dataclasses.replace(system[1][0].settings, memory_mb=100, http_port=free_port())
    assert f"alone need {BASE_MB + 1} MB" in error_of("worker", settings=too_small)
