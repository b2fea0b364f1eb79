"""Placements and their report, with two workers on a real Kafka and Redis."""

import json

import pytest
from redis import Redis

from hybridcf.client import Client
from tests.commands import error_of, hybridcf, output_of
from tests.wire import Wire, eventually, metric, post
from worker.local import LocalWorker, free_port

FILE = """# The shop's lists.
[home]
n = 2
at_most = { brand = 2 }
[home.variants.personal]
share = 0.5
[home.variants.control]
share = 0.5
kind = "trending"
n = 3
"""


@pytest.fixture(scope="module")
def workers(new_settings, tmp_path_factory):
    settings = new_settings()
    other = new_settings(namespace=settings.namespace, http_port=free_port())
    with LocalWorker(tmp_path_factory.mktemp("one"), settings) as one:
        with Client(settings.kafka, namespace=settings.namespace) as client:
            for k in range(8):
                client.register_item(f"i{k}", {"brand": f"b{k}"})
                client.track_many([f"old{k}"] * 2, [f"i{k}", f"i{(k + 1) % 8}"], "view")
            client.wait_until_served()
        with LocalWorker(tmp_path_factory.mktemp("other"), other) as two:
            yield one, two


@pytest.fixture
def settings(workers):
    return workers[0].settings


@pytest.fixture
def apply(settings, tmp_path):
    def write_and_apply(text, run=output_of):
        (tmp_path / "placements.toml").write_text(text)
        return run("placements", "apply", tmp_path / "placements.toml", settings=settings)

    return write_and_apply


def report(settings, *arguments):
    return json.loads(output_of("report", "--json", *arguments, settings=settings))


def test_workers_agree_on_variants_and_the_report_covers_them_all_and_outlives_them(workers, settings, apply, tmp_path):
    assert "is live: home." in apply(FILE)
    users = [f"shopper{k}" for k in range(20)]
    here, there = ([post(worker, user_id=user, placement="home") for user in users] for worker in workers)
    assert [each["tracking"] for each in here] == [each["tracking"] for each in there]
    assert {(each["variant"], len(each["items"])) for each in here} == {("personal", 2), ("control", 3)}
    in_control = [user for user, answer in zip(users, here, strict=True) if answer["variant"] == "control"]

    with Client(settings.kafka, namespace=settings.namespace) as client:
        visitor = next(user for user in users if user not in in_control)
        client.merge_user(in_control[0], visitor)
        shown = client.recommend(visitor, placement="home")
        assert (shown.variant, len(shown)) == ("control", 3)
        for user in in_control:
            client.track(user, shown[0].item_id, "click", tracking=shown.tracking)
            client.track(user, shown[0].item_id, "purchase", value=10)
        client.erase_user(in_control[1])
        client.wait_until_served()

    n_buyers = len(in_control) - 1
    live = eventually(lambda: (now := report(settings)["home"])["control"]["lists"] == 2 * len(in_control) + 1 and now)
    assert live["control"]["events"] == {"click": n_buyers, "purchase": n_buyers}
    assert (live["control"]["value"], live["personal"]["value"]) == (10 * n_buyers, 0)
    assert live["control"]["users"] + live["personal"]["users"] == 18
    assert "personal against control: too early to tell." in output_of("report", settings=settings)
    for worker in workers:
        assert metric(worker, "hybridcf_variant_value", placement="home", variant="control") == 10 * n_buyers

    with Redis.from_url(settings.redis) as redis:
        eventually(lambda: not redis.exists(f"{settings.namespace}:journal"))
        stored = b"".join(redis.hvals(f"{settings.namespace}:experiments"))
        assert (b"personal" in stored, b"shopper" in stored) == (True, False)
    output_of("export", tmp_path / "export", settings=settings)  # It loads as a new worker does.
    assert json.loads((tmp_path / "export/experiments/report.json").read_text())["home"] == live
    assert (tmp_path / "export/experiments/placements.toml").read_text() == FILE
    assert "Rows taken" in output_of("import", "--dry-run", tmp_path / "export", settings=settings)


def test_a_misspelt_attribute_is_refused_and_a_version_comes_back(workers, settings, apply):
    apply("[cart]\nn = 1\n")
    apply("[cart]\nn = 4\n")
    refusal = apply("[cart]\nn = 5\nfilter = { brnad = { any = ['b1'] } }\n", error_of)
    assert "line 3: cart.filter: no item has the attribute 'brnad'" in refusal
    assert [len(post(worker, user_id="new", placement="cart")["items"]) for worker in workers] == [4, 4]
    output_of("placements", "rollback", settings=settings)
    assert output_of("placements", "show", settings=settings) == "[cart]\nn = 1\n"
    assert "back to version" in output_of("placements", "history", settings=settings).splitlines()[1]
    listed = hybridcf("recommend", "new", "--placement", "cart", settings=settings)
    assert (len(listed.stdout.splitlines()), listed.stderr.startswith("Variant default, tracking t")) == (2, True)
    with Wire(settings) as wire:
        assert "there is no placement 'home'" in wire.ask(user_id="new", placement="home")["error"]["message"]
