"""The page in headless Chromium, and the Prometheus and Grafana files, against a real worker."""

import dataclasses
import json
import math
import re
import time
from urllib.request import urlopen

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from hybridcf.generated import generate
from hybridcf.messages.requests import MODEL_NAMES
from hybridcf.messages.rounds import Metrics, Round
from hybridcf.models.adaptive.ranking import genes
from tests.browsing import (
    choose_model,
    chromium,
    count,
    described,
    enter,
    look_up,
    open_tab,
    overflowing,
    phone,
    text_of,
    texts_of,
)
from tests.commands import ROOT, output_of
from tests.wire import eventually, is_listening, metric, post, post_events
from worker.cli.connection import connect
from worker.cli.importing import run_import
from worker.local import LocalRedis, LocalWorker, free_port
from worker.monitoring.words import figure_in_words
from worker.store.tuning_orders import note_start
from worker.store.weights import StoredRound, remember_round, replace_weights, weights_of
from worker.tuning.commands import roll_back, tune_now, with_store

TOKEN = "a-token-of-some-length"
LIST_FIGURES = (
    "ndcg",
    "later_ndcg",
    "sameness",
    "coverage",
    "again_ndcg",
    "goal.purchase_ndcg",
    "goal.purchase_rank_loss",
)
MARKUP = '<img src=x onerror="document.title=1"></b>&amp;'


@pytest.fixture(scope="module")
def worker(new_settings, tmp_path_factory):
    settings = new_settings(tune_budget_s=2)
    with LocalWorker(tmp_path_factory.mktemp("worker"), settings) as worker, connect(settings, 60) as client:
        data = generate(150, 200, 5000)
        for item in data.items.values():
            item.title += MARKUP
        run_import(client, data)
        client.register_user(MARKUP, {MARKUP: MARKUP})
        client.register_user(" spaced ", {"id": "has its spaces"})
        client.rate(MARKUP, data.item_ids[0], 5)
        client.publish_encoded("ratings", ["k"], [b'{"user_id": 1, "item_id": 1, "rating": 99}'])
        client.status()
        with_store(settings, tune_now)
        yield worker


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, worker):
    browser.set_window_size(1360, 900)
    browser.get("about:blank")
    browser.get_log("browser")  # Drops what other tests have caused.
    browser.get(f"{worker.url}/")
    text_of(browser, "#health", "Ready")
    return browser


def overview_of(worker):
    return json.load(urlopen(f"{worker.url}/api/overview"))


def test_it_shows_the_workers_figures_with_no_error_and_no_outside_asset(page, worker):
    rounds = [entry["round"] for entry in overview_of(worker)["tuning"]["rounds"]]
    assert "Ratings\n5,001" in text_of(page, "#totals")
    assert not any(page.find_element(By.ID, name).is_displayed() for name in ("welcome", "throughput", "rounds"))
    text_of(page, "#experiments", "There are no placements yet")
    open_tab(page, "Operations")
    assert "rating 99 is off the scale" in text_of(page, "#rejects")
    text_of(page, "#throughput", "0 events")
    for model in MODEL_NAMES:
        choose_model(page, model)
        latest = next(each for each in rounds if each["model"] == model)
        text_of(page, "#rounds", latest["reason"])
        # A head with too few cases is not searched, and has an empty curve.
        assert count(page, "#convergence polyline") == sum(map(bool, latest["convergence"].values()))
    assert any(curve for each in rounds for curve in each["convergence"].values())
    loaded = page.execute_script("return performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert all(url.startswith(worker.url) for url in loaded)
    assert page.get_log("browser") == []


@pytest.mark.parametrize("model", MODEL_NAMES)
def test_weights_signals_and_figures_are_in_plain_words(page, worker, model):
    live = overview_of(worker)["weights"][model]
    choose_model(page, model)
    open_tab(page, "Users")
    Select(page.find_element(By.NAME, "model")).select_by_visible_text(model)
    look_up(page, "u1")
    text_of(page, "#answer", f"{model}, weights version")
    weights, signals = described(page, "#weights li"), described(page, "#answer .signals [title]")
    assert sorted(weights) == sorted(live["weights"])
    assert all(text.startswith(live["descriptions"].get(name, name)) for name, text in weights.items())
    assert all(text == live["descriptions"].get(name, text) for name, text in signals.items())
    if model == "adaptive":
        assert signals
        assert set(signals) <= set(live["descriptions"])
    assert not any(text.startswith(name) for name, text in described(page, "#rounds .figure").items())


def test_a_look_up_explains_the_list_and_keeps_markup_as_text(page):
    assert look_up(page, MARKUP).count(MARKUP) == 4
    assert count(page, "#answer ol li") == 10
    assert text_of(page, "#answer .title").endswith(MARKUP)
    assert MARKUP in text_of(page, "#answer .because", "Because of")
    assert count(page, "#answer .signals i") >= 10
    assert count(page, "main img") == 0


def test_an_unknown_user_gets_a_newcomers_list(page):
    assert "Nobody has this id" in look_up(page, "nobody")
    assert "cold start" in text_of(page, "#answer .badge")


def test_spaces_around_an_id_are_dropped_unless_the_id_has_them(page):
    assert "on average" in look_up(page, "\N{NO-BREAK SPACE}u1 ")
    assert "has its spaces" in look_up(page, " spaced ")


def test_nothing_is_cut_off_or_overlaps_on_a_phone(page):
    with phone(page):
        look_up(page, MARKUP)
        assert overflowing(page) == []
        open_tab(page, "Operations")
        text_of(page, "#rejects", "off the scale")
        page.find_element(By.TAG_NAME, "summary").click()
        assert count(page, "#rounds .figure") > 0
        assert overflowing(page) == []


def test_a_second_worker_shows_the_whole_system(page, worker, tmp_path):
    with LocalWorker(tmp_path, dataclasses.replace(worker.settings, http_port=free_port())) as second:
        text_of(page, "#health", "2 workers")
        open_tab(page, "Operations")
        history = text_of(page, "#rounds")
        page.get(f"{second.url}/")
        assert "Ratings\n5,001" in text_of(page, "#totals", "Rejected messages\n1")
        open_tab(page, "Operations")
        assert text_of(page, "#rounds") == history
        assert " MB" in text_of(page, "#workers", overview_of(worker)["worker"])
        assert count(page, "#workers tbody tr") == 2
        assert "holds 1 from all workers" in text_of(page, "#dead-letters")
        assert text_of(page, "#rejects") == "None on this worker since it started."


@pytest.fixture(scope="module")
def shop(new_settings, tmp_path_factory):
    """A site with no ratings, after a round that has fitted two more questions."""
    settings = new_settings()
    with LocalWorker(tmp_path_factory.mktemp("shop"), settings) as shop, connect(settings, 60) as client:
        client.register_item("tea", {MARKUP: MARKUP}, title="Tea" + MARKUP)
        client.register_item("a,b&c #?", title="Crème Brûlée Torch", available=False)
        steps = [(f"u{k}", item, "view") for k in range(5) for item in ("cup", "tea", "pot", f"gift{k}")]
        steps += [("ann", "cup", "view")] * 10 + [("ann", "tea", "purchase")]
        events = [
            json.dumps({"user_id": user, "item_id": item, "event": event, "timestamp": 1.7e9 + 60 * k}).encode()
            for k, (user, item, event) in enumerate(steps)
        ]
        client.publish_encoded("interactions", [user for user, _, _ in steps], events)
        client.publish_encoded("users", ["ann"], [b'{"user_id": "ann", "merge": "cookie"}'])
        client.publish_encoded("interactions", ["k"], [b'{"user_id": 1, "item_id": 1, "event": "undeclared"}'])
        client.status()
        with_store(settings, tune_now)
        with_store(settings, store_shop_round)
        yield shop


async def store_shop_round(store):
    weights = {"strength.view": 0.4}
    for question in ("rank", "again", "goal.purchase"):
        weights |= genes.named(question, 1.1 * genes.UNTUNED)
    live = await weights_of(store, "adaptive")
    await replace_weights(store, live, live.followed_by(weights, "tuned"))
    figures = Metrics(dict.fromkeys(LIST_FIGURES, 0.25), dict.fromkeys(LIST_FIGURES, 0.5))
    curves = {search: [3.0, 2.0, 1.9] for search in ("ranking", "again", "goal.purchase")}
    result = Round("adaptive", "promoted", "won", weights, metrics=figures, convergence=curves)
    await remember_round(store, StoredRound(time.time(), 0, 1, result))


def test_a_site_without_ratings_shows_its_interactions(browser, shop):
    browser.get(f"{shop.url}/")
    assert "Ratings" not in text_of(browser, "#totals", "Interactions\n31")
    assert metric(shop, "hybridcf_interactions") == 31
    assert not browser.find_element(By.ID, "welcome").is_displayed()
    open_tab(browser, "Operations")
    assert "rating" not in text_of(browser, "#errors", "wanted item")

    about = look_up(browser, "ann")
    assert "11 interactions" in about
    assert "rating" not in about
    assert about.index(f"purchase\nTea{MARKUP}") < about.index("view\ncup")
    assert about.count("view\ncup") == 10
    assert "rated" not in text_of(browser, "#answer ol", "(purchase)")
    assert "merged into ann" in look_up(browser, "cookie")
    assert count(browser, "main img") == 0


def test_every_question_and_figure_has_the_same_plain_words_everywhere(browser, shop):
    browser.get(f"{shop.url}/#operations")
    assert "are new" in text_of(browser, "#changes", "changed")
    headings = [each.text for each in browser.find_elements(By.CSS_SELECTOR, "#weights summary bdi")]
    assert {"How much each event counts", "Lists for the goal purchase", "Lists with seen items"} < set(headings)
    assert "0.700 → 0.400" in text_of(browser, "#weights > ul [title='strength.view']")
    assert count(browser, "#weights > ul li") == 12 < 200 < count(browser, "#weights li")
    assert not any("\N{EN DASH}" in text for text in described(browser, "#weights li").values())
    assert "Lists for the goal purchase" in text_of(browser, "#convergence")

    shown, printed = described(browser, "#rounds .figure"), output_of("weights", settings=shop.settings)
    for name in LIST_FIGURES:
        assert "_" not in (words := figure_in_words(name)) != name
        assert shown[name] == f"{words}0.500 → 0.250"
        assert f"0.5000 -> 0.2500  {words}" in printed
    assert metric(shop, "hybridcf_held_out_sameness", model="adaptive") == 0.25
    assert metric(shop, "hybridcf_held_out_ndcg", question="goal.purchase") == 0.25
    assert figure_in_words("coverage") in urlopen(f"{shop.url}/metrics").read().decode()


def test_a_search_leads_to_an_item_with_its_lists_and_on_to_a_user(browser, shop):
    browser.get(f"{shop.url}/#items")
    text_of(browser, "#found", "9 items")
    enter(browser, "#search input", "TORCH creme")
    assert "Unavailable" in text_of(browser, "#item", "id a,b&c #?")
    enter(browser, "#search input", "torch kettle")
    text_of(browser, "#found", "No title or id has all of torch kettle")
    enter(browser, "#search input", "gift")
    text_of(browser, "#found", "5 items")
    browser.find_element(By.LINK_TEXT, "gift3").click()
    text_of(browser, "#item h2", "gift3")
    browser.find_element(By.CSS_SELECTOR, "#together").find_element(By.PARTIAL_LINK_TEXT, "Tea").click()
    assert text_of(browser, "#item", "id tea").count(MARKUP) == 3
    for selector, kind in (("#similar a", "similar_items"), ("#together a", "together")):
        listed = post(shop, kind=kind, item_ids=["tea"], fill=False)["items"]
        assert texts_of(browser, selector) == [each["item_id"] for each in listed] != []
    with phone(browser):
        assert overflowing(browser) == []
    browser.find_element(By.LINK_TEXT, "ann").click()
    text_of(browser, "#answer aside", "11 interactions")
    browser.back()
    text_of(browser, "#item", "id tea")
    assert count(browser, "main img") == 0


PLACEMENTS = """
[home.variants.a_rather_long_name_for_the_personal_list]
share = 0.5
n = 3
[home.variants.control]
share = 0.5
kind = "trending"
n = 2
[cart]
kind = "together"
"""


def test_a_placement_is_tried_without_counting_and_its_experiment_is_read(browser, shop, tmp_path):
    (tmp_path / "placements.toml").write_text(PLACEMENTS)
    output_of("placements", "apply", tmp_path / "placements.toml", settings=shop.settings)
    browser.get(f"{shop.url}/#overview")
    assert "too early to tell" in text_of(browser, "#experiments", "control")
    browser.find_element(By.LINK_TEXT, "Try it").click()
    text_of(browser, "#variants", "Without a user's id")
    enter(browser, "#trial [name=user]", "newcomer")
    text_of(browser, "#variants", "This user's variant")
    marked = texts_of(browser, ".variant h3:has(.badge) bdi")
    assert [count(browser, f".variant:nth-child({k}) li") for k in (1, 2)] == [3, 2]
    with phone(browser):
        assert overflowing(browser) == []
    Select(browser.find_element(By.NAME, "placement")).select_by_visible_text("cart")
    text_of(browser, "#variants", "together needs item_ids")
    enter(browser, "#trial [name=items]", "cup, pot")
    assert not {"cup", "pot"} & set(text_of(browser, "#variants", f"Tea{MARKUP}").splitlines())

    shown = [post(shop, user_id=user, placement="home") for user in ["newcomer", *map(str, range(99))]]
    assert marked == [shown[0]["variant"]]
    reads = [
        {"user_id": k, "item_id": "pot", "event": "read", "tracking": answer["tracking"]}
        for k, answer in enumerate(shown[1:])
        if answer["variant"] != "control"
    ]
    post(shop, kind="status", **post_events(shop, interactions=reads)[1])
    open_tab(browser, "Overview")
    assert "Events: read" in text_of(browser, "#experiments", ": better")
    n_control = str(sum(answer["variant"] == "control" for answer in shown))
    baseline = texts_of(browser, ".experiment:first-child tr:first-child td")
    assert baseline == ["control", "50%", n_control, n_control, "0", "0.00", "the baseline"]
    with phone(browser):
        assert overflowing(browser) == []


@pytest.fixture
def new_system(settings, tmp_path):
    """A worker with no data and a Redis of its own. Neither has been started."""
    redis = LocalRedis(tmp_path / "redis")
    worker = LocalWorker(tmp_path / "worker", dataclasses.replace(settings, redis=redis.url, connect_timeout_s=300))
    yield worker, redis
    worker.kill()
    redis.kill()


def test_a_new_system_from_its_start_to_its_first_rating_and_an_outage(browser, new_system):
    worker, redis = new_system
    worker.start(wait=False)
    eventually(lambda: is_listening(worker))
    browser.get(f"{worker.url}/")
    assert "The worker is starting" in text_of(browser, "#trouble")

    redis.start()
    worker.wait_until_ready()
    welcome = text_of(browser, "#welcome", "hybridcf import")
    assert all(f"{worker.settings.namespace}.{topic}" in welcome for topic in ("interactions", "ratings"))
    open_tab(browser, "Operations")
    text_of(browser, "#rounds", "No round has ended yet")

    with connect(worker.settings, 60) as client:
        client.rate("ann", "book", 5)
    assert "miss" not in text_of(browser, "#errors", "1 wanted item and 1 new rating")
    assert "%" not in text_of(browser, "#quality", "Needs 50 wanted items")
    assert math.isnan(metric(worker, "hybridcf_live_hit_rate", list="model"))
    open_tab(browser, "Overview")
    assert not browser.find_element(By.ID, "welcome").is_displayed()

    redis.kill()
    text_of(browser, "#trouble", "Redis is away")
    open_tab(browser, "Operations")
    text_of(browser, "#rounds", "cannot be read from Redis")
    text_of(browser, "#convergence", "cannot be read from Redis")


def test_it_says_when_the_worker_wants_a_token(browser, new_system):
    worker, redis = new_system
    worker.start(wait=False)
    eventually(lambda: is_listening(worker))
    browser.get(f"{worker.url}/")
    text_of(browser, "#health", "Starting")
    worker.kill()
    worker.settings = dataclasses.replace(worker.settings, http_token=TOKEN)
    redis.start()
    worker.start()
    text_of(browser, "#trouble", "wants a token")
    browser.get(worker.url.replace("//", f"//anyone:{TOKEN}@"))
    text_of(browser, "#health", "Ready")
    assert "nothing to recommend" in look_up(browser, "ann") + text_of(browser, "#answer")


def test_it_names_what_became_of_each_round_and_shows_changes_to_scale(browser, new_system):
    worker, redis = new_system
    redis.start()
    worker.start()
    browser.get(f"{worker.url}/")
    text_of(browser, "#health", "Ready")
    choose_model(browser, "threshold")

    async def store_rounds(store):
        live = await weights_of(store, "threshold")
        await replace_weights(store, live, live.followed_by({"user_side": 1.0, "item_pearson": 0.501}, "tuned"))
        figures = Metrics({"mae": 0.7}, {"mae": 0.8})
        for result, failed in (
            (Round("threshold", "promoted", "won", metrics=figures), False),
            (Round("threshold", "kept", "lost"), False),
            (Round("threshold", "skipped", "crashed"), True),
        ):
            await remember_round(store, StoredRound(time.time(), 0, 1, result, failed))
        await note_start(store, time.time())

    with_store(worker.settings, store_rounds)
    text_of(browser, "#running", "A round is running")
    assert "0.800 → 0.700" in text_of(browser, "#rounds", "crashed")
    outcomes = [each.text for each in browser.find_elements(By.CSS_SELECTOR, "#rounds .badge")]
    assert outcomes == ["Failed", "Old weights stay", "New weights live"]
    text_of(browser, "#weights [title=user_side]", "0.500 → 1.000")
    text_of(browser, "#weights [title=item_pearson]", "0.500 → 0.501")
    large, small = (each.rect["width"] for each in browser.find_elements(By.CSS_SELECTOR, "#weights .bar i"))
    assert large > 20 > 1 > small

    with_store(worker.settings, lambda store: roll_back(store, "threshold", 0, pinned=True))
    text_of(browser, "#version", "version 2, a roll-back to the untuned defaults, pinned")
    assert "Rolled back" in text_of(browser, "#rounds", "Version 2 brings back")
    text_of(browser, "#weights [title=user_side]", "1.000 → 0.500")
    Select(browser.find_element(By.ID, "compared")).select_by_visible_text("the defaults")
    text_of(browser, "#changes", "0 of")

    with_store(worker.settings, tune_now)
    eventually(lambda: not browser.find_element(By.ID, "running").text)


def test_it_says_when_the_worker_is_out_of_reach_and_recovers(page):
    page.set_network_conditions(offline=True, latency=0, throughput=0)
    try:
        assert "These figures are from" in text_of(page, "#trouble", "not answering")
    finally:
        page.delete_network_conditions()
    text_of(page, "#health", "Ready")
    assert not page.find_element(By.ID, "trouble").is_displayed()


def alerts():
    return yaml.safe_load((ROOT / "deploy/prometheus/alerts.yml").read_text())["groups"][0]["rules"]


def test_alerts_and_grafana_use_only_metrics_and_labels_that_a_worker_exports(shop):
    # This worker has no source, and so no sample of these. The tests of sources read them.
    labels = {f"hybridcf_source_{name}": {"job", "source"} for name in ("blocked", "lag")}
    for family in text_string_to_metric_families(urlopen(f"{shop.url}/metrics").read().decode()):
        for sample in family.samples:
            labels.setdefault(sample.name, {"job", "instance"}).update(sample.labels)
    panels = json.loads((ROOT / "deploy/grafana/dashboards/hybridcf.json").read_text())["panels"]
    queries = [rule["expr"] for rule in alerts()] + [target["expr"] for panel in panels for target in panel["targets"]]
    for query in queries:
        names = re.findall(r"\b(?:hybridcf|process)_\w+", query)
        assert set(names) <= set(labels), query
        used = re.findall(r'(\w+)(?:=~?|!=)"', query) + re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query)))
        assert set(used) <= {"job"}.union(*(labels[name] for name in names)), query


def test_the_operations_page_explains_every_alert():
    explained = re.findall(r"^\| `(Hybridcf\w+)`", (ROOT / "docs/operations.md").read_text(), re.MULTILINE)
    assert sorted(explained) == sorted(rule["alert"] for rule in alerts())
