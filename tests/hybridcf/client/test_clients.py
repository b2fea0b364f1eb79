"""Both clients and the question commands, against a real worker."""

import asyncio
import json
import re
import subprocess
import sys
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka.admin import AdminClient, NewPartitions
from jsonschema import Draft7Validator, validate

from hybridcf import Recommender, schemas
from hybridcf.client import AsyncClient, Client, ClientError, events
from hybridcf.errors import RequestError
from hybridcf.messages.answers import Answer
from hybridcf.messages.kinds import KINDS
from tests.commands import ROOT, error_of, hybridcf, output_of
from tests.wire import Wire, create_topics, eventually
from worker.local import LocalWorker


def stock(target):
    """Twelve users, of whom the even like even films and dislike odd ones, and the odd the reverse."""
    for item in range(12):
        target.register_item(f"film{item}", {"genre": ["Even", "Odd"][item % 2]}, title=f"Film {item}")
    for user in range(12):
        target.register_user(f"fan{user}", {"age": 20 + user})
        items = [(user + step) % 12 for step in range(8)]
        ratings = [1 if (user + item) % 2 else 5 for item in items]
        target.rate_many([f"fan{user}"] * 8, [f"film{item}" for item in items], ratings, [1e9 + user] * 8)


def events_of(target, user_id):
    return [(each.item_id, each.event) for each in target.user_data(user_id).interactions]


def fresh_id():
    return uuid.uuid4().hex


@pytest.fixture(scope="module")
def served(new_settings, tmp_path_factory):
    settings = new_settings(events="watched_half=play")
    with LocalWorker(tmp_path_factory.mktemp("worker"), settings):
        assert "hybridcf import" in hybridcf("recommend", "fan0", settings=settings).stderr
        with Client(settings.kafka, namespace=settings.namespace, timeout_s=60) as client:
            stock(client)
            client.wait_until_served()
        yield settings


@pytest.fixture
def client(new_client, served):
    return new_client(served)


@pytest.fixture(params=["in process", "over Kafka"])
def either(request, served):
    if request.param == "in process":
        engine = Recommender(events={"watched_half": "play"})
        stock(engine)
        engine.refresh()
        yield engine
    else:
        with Client(served.kafka, namespace=served.namespace, timeout_s=60) as client:
            yield client


def test_the_recommender_and_the_client_share_their_verbs(either):
    films = [f"film{item}" for item in range(12)]
    assert {each.item_id for each in either.recommend("fan0", candidates=films)} == set(films[8:])
    assert either.predict("fan0", "film8") > either.predict("fan0", "film9")
    assert either.predict_many("fan0", ["film9", "film8"])[0] < 3
    assert len(either.similar_items("film0", n=3)) == 3
    assert int(either.similar_users("fan0", n=1)[0].user_id.removeprefix("fan")) % 2 == 0
    assert "fan0" not in {each.user_id for each in either.audience("film0")}
    assert either.profile("fan0").attributes == {"age": 20}
    assert either.status().n_ratings >= 96
    assert {each.item_id for each in either.recommend(user_ids=["fan0", "fan1"], candidates=films)} == set(films[9:])
    history = [{"item_id": "film1", "rating": 5}]
    visitor = either.recommend(history=history, n=2, filter={"genre": {"any": ["Odd"]}}, explain=True)
    assert [int(each.title.split()[1]) % 2 for each in visitor] == [1, 1]
    assert visitor[0].because.signals
    user = fresh_id()
    either.rate(user, "film0", 5)
    either.erase_user(user)
    with pytest.raises(RequestError) as caught:
        either.profile(user)
    assert caught.value.code == "not_found"


def test_they_share_the_verbs_of_a_shop(either):
    buyers, tent, pegs = [fresh_id() for _ in range(6)], fresh_id(), fresh_id()
    either.track_many(buyers * 2, [tent] * 6 + [pegs] * 6, "purchase", values=[90] * 6 + [None] * 6)
    assert either.item(tent).events == {"purchase": 6}
    eventually(lambda: [each.item_id for each in either.together([tent], n=1)] == [pegs])
    assert {each.item_id for each in either.trending(n=2)} == {tent, pegs}
    assert tent not in {each.item_id for each in either.trending(buyers[0])}
    assert {each.item_id for each in either.recommend(buyers[0], seen="only", goal="purchase")} == {tent, pegs}
    assert not {each.item_id for each in either.similar_items(item_ids=["film0", "film2"])} & {"film0", "film2"}
    films = [f"film{item}" for item in range(12)]
    assert sorted(each.item_id for each in either.rerank("fan0", films)) == sorted(films)
    assert len(either.rerank("fan0", films, n=10)) == 10
    assert [each.value for each in either.user_data(buyers[0]).interactions] == [90, None]
    for item in (tent, pegs):
        either.erase_item(item)


def test_they_share_the_verbs_of_frames(either):
    user, item = fresh_id(), fresh_id()
    either.register_users({"user_id": [user], "age": [30]})
    either.register_items([{"item_id": item, "title": "Tent", "price": 90}])
    assert either.profile(user).attributes == {"age": 30}
    assert (either.item(item).title, either.item(item).attributes) == ("Tent", {"price": 90})
    either.erase_item(item)
    lists = either.recommend_many(["fan1", "fan0"], n=2, candidates=[f"film{item}" for item in range(12)])
    assert (lists["user_id"], lists["rank"]) == (["fan1", "fan1", "fan0", "fan0"], [1, 2, 1, 2])
    assert set(lists["item_id"][2:]) <= {"film8", "film9", "film10", "film11"}


def test_lists_for_many_raise_what_any_answer_refuses(client):
    assert client.recommend_many(["fan0"], n=3)["rank"] == [1, 2, 3]
    with pytest.raises(RequestError, match="colour"):
        client.recommend_many(["fan0"], filter={"colour": {"any": ["red"]}})
    with pytest.raises(RequestError, match=r"user_ids\[1\]"):
        client.recommend_many(["fan0", None])


def test_every_call_counts_unless_its_time_or_its_id_is_an_earlier_ones(either):
    user = fresh_id()
    for _ in range(20):
        either.track(user, "film0", "view")
        either.track(user, "film1", "Watched Half", timestamp=1e9)
        either.track(user, "film2", "purchase", event_id="order-1")
    either.track_many([user] * 3, ["film3"] * 3, "play")
    counts = Counter(event for _, event in events_of(either, user))
    assert counts == {"view": 20, "watched_half": 1, "purchase": 1, "play": 3}
    assert len(either.user_data(user, n=10).interactions) == 10
    either.erase_user(user)


def test_events_keep_their_side_of_a_merge_and_of_an_erasure(either):
    for _ in range(10):
        first, second, visitor = fresh_id(), fresh_id(), fresh_id()
        either.merge_user(first, visitor)
        either.track(visitor, "film0", "view")
        either.merge_user(second, visitor)
        either.track(visitor, "film1", "view")
        assert (events_of(either, first), events_of(either, second)) == ([("film0", "view")], [("film1", "view")])
        either.track(first, "film2", "view")
        either.erase_user(first)
        either.track(first, "film3", "view")
        assert events_of(either, first) == [("film3", "view")]
        either.erase_user(first)
        either.erase_user(second)


def test_an_event_that_the_producer_sends_again_later_counts_once(client):
    built = events.track(user := fresh_id(), "film0", "view")
    for _ in range(2):
        client.publish_encoded(built.topic, built.keys, built.values)
        assert events_of(client, user) == [("film0", "view")]
    client.erase_user(user)


def test_an_undeclared_event_is_left_for_the_worker_to_refuse(served):
    with Client(served.kafka, namespace=served.namespace, timeout_s=60) as client, Wire(served) as wire:
        client.track("fan0", "film0", "unsubscribed")
        reason = dict(wire.dead_letters(1)[-1].headers())["reason"]
    assert b"unsubscribed" in reason
    assert b"HYBRIDCF_EVENTS" in reason


def test_only_the_options_that_were_given_are_sent(served, kafka):
    with Client(served.kafka, namespace=served.namespace, timeout_s=60) as client:
        client.recommend(user := fresh_id(), fill=True)
    segments = kafka.folder.glob(f"data/{served.namespace}.requests-*/*.log")
    assert any(b'{"user_id":"%s","fill":true,"request_id":' % user.encode() in path.read_bytes() for path in segments)


def test_every_answer_reflects_the_clients_writes(client):
    user = fresh_id()
    for count in range(1, 11):
        client.rate(user, f"film{count}", 4)
        assert client.profile(user).n_ratings == count
    client.rate(user, "film1", None)
    assert client.profile(user).n_ratings == 9
    client.erase_user(user)
    client.rate(user, "film1", 3)
    assert client.profile(user).n_ratings == 1
    client.erase_user(user)


def test_answers_match_their_schema(client):
    requests = [
        {"user_id": "fan0", "explain": True},
        {"kind": "predict", "user_id": "fan0", "item_ids": ["film9"]},
        {"kind": "similar_items", "item_id": "film0"},
        {"kind": "similar_users", "user_id": "fan0"},
        {"kind": "audience", "item_id": "film0"},
        {"kind": "profile", "user_id": "fan0"},
        {"kind": "profile", "user_id": "nobody"},
        {"kind": "rerank", "history": [{"item_id": "film0", "event": "view"}], "item_ids": ["film2"], "explain": True},
        {"kind": "trending"},
        {"kind": "together", "item_ids": ["film0"]},
        {"kind": "user_data", "user_id": "fan0"},
        {"kind": "item", "item_id": "film0"},
        {"kind": "status"},
    ]
    assert {request.get("kind", "recommend") for request in requests} == set(KINDS)
    components = json.loads((ROOT / "schemas" / "asyncapi.json").read_text())["components"]
    asyncapi = Draft7Validator({"components": components, "allOf": [components["messages"]["answer"]["payload"]]})
    for request in requests:
        answer = json.loads(client.ask_json(request))
        validate(answer, schemas.json_schema(Answer))
        asyncapi.validate(answer)
    answer["status"]["rating_range"].append(9)
    assert not asyncapi.is_valid(answer)


def test_nothing_is_compressed_since_event_hubs_would_refuse_it(served, kafka):
    with Client(served.kafka, namespace=served.namespace, timeout_s=60) as client:
        client.register_user(user := fresh_id(), {"motto": "la" * 1000})
        client.profile(user)
        client.erase_user(user)
    for topic in ("users", "recommendations"):
        segments = kafka.folder.glob(f"data/{served.namespace}.{topic}-*/*.log")
        assert any(b"la" * 1000 in segment.read_bytes() for segment in segments)


def test_a_campaign_is_answered_in_order_and_a_bad_request_spoils_only_itself(client):
    requests = [{"kind": "profile", "user_id": f"fan{number % 12}"} for number in range(2500)]
    requests[5], requests[6] = {"n": 0}, {"kind": "profile", "user_id": "nobody"}
    answers = list(client.ask_many(requests))
    outcomes = [answer.error.code if answer.error else answer.profile.attributes["age"] for answer in answers]
    expected = [20 + number % 12 for number in range(2500)]
    expected[5:7] = "invalid", "not_found"
    assert outcomes == expected


def test_many_instances_and_threads_each_get_their_own_answers(served):
    clients = [Client(served.kafka, namespace=served.namespace, timeout_s=60) for _ in range(3)]

    def visit(number):
        client, user = clients[number % 3], fresh_id()
        client.register_user(user, {"number": number})
        seen = client.profile(user).attributes["number"]
        client.erase_user(user)
        return seen

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(visit, range(120))) == list(range(120))
    for client in clients:
        client.close()


def test_many_tasks_each_read_their_own_writes(served):
    async def visit(client, number):
        await client.register_user(user := fresh_id(), {"number": number})
        return (await client.profile(user)).attributes["number"]

    async def crowd():
        async with AsyncClient(served.kafka, namespace=served.namespace, timeout_s=60) as client:
            return await asyncio.gather(*(visit(client, number) for number in range(200)))

    assert asyncio.run(crowd()) == list(range(200))


def test_answers_can_come_by_a_topic_of_the_clients_own_that_grows(served):
    create_topics(served.kafka, served.namespace, ["recommendations.shop"])
    topic = f"{served.namespace}.recommendations.shop"
    with Client(served.kafka, namespace=served.namespace, reply_to=topic, timeout_s=60) as client:
        assert client.profile("fan0").n_ratings == 8
        admin = AdminClient({"bootstrap.servers": served.kafka})
        admin.create_partitions([NewPartitions(topic, 3)])[topic].result(60)
        assert [client.profile("fan0").n_ratings for _ in range(10)] == [8] * 10
    with pytest.raises(ClientError, match="reply_to"):
        Client(served.kafka, reply_to="elsewhere")


def test_a_script_that_never_closes_loses_nothing(served):
    user = fresh_id()
    script = (
        "from hybridcf.client import Client\n"
        f"client = Client({served.kafka!r}, namespace={served.namespace!r}, timeout_s=60)\n"
        f"client.register_user({user!r}, {{'last': 'word'}})"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
    with Client(served.kafka, namespace=served.namespace, timeout_s=60) as client:
        client.register_user(user, {}, timestamp=0)  # Too old to count, and behind the other in their partition.
        assert client.profile(user).attributes == {"last": "word"}


def test_a_client_may_be_made_before_a_fork_but_not_used_before_it(served):
    script = f"""
import os
from hybridcf.client import Client, ClientError
client = Client({served.kafka!r}, namespace={served.namespace!r}, timeout_s=60)
for _ in range(2):
    if os.fork() == 0:
        try:
            print(client.profile("fan0").n_ratings, flush=True)
        except ClientError as error:
            print(error, flush=True)
        os._exit(0)
    os.wait()
    client.status()
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120).stdout
    assert printed.splitlines() == ["8", "This client was used before the process forked. Make one in each process."]


def test_a_closed_client_says_so(client):
    client.close()
    with pytest.raises(ClientError, match="closed"):
        client.status()


def test_the_question_commands(served):
    listed = output_of("recommend", "fan0", "-n", 2, "--filter", '{"genre": {"any": ["Odd"]}}', settings=served)
    assert {line.split()[1] for line in listed.splitlines()[1:]} == {"film9", "film11"}
    answer = json.loads(output_of("predict", "fan0", "film9", "film8", "--json", settings=served))
    assert [each["item_id"] for each in answer["items"]] == ["film9", "film8"]
    assert "Interactions" in output_of("status", settings=served)
    assert "colour" in error_of("recommend", "fan0", "--filter", '{"colour": {"any": ["red"]}}', settings=served)


def test_the_question_commands_of_a_shop(served):
    user, pegs = fresh_id(), fresh_id()
    with Client(served.kafka, namespace=served.namespace, timeout_s=60) as client:
        client.track_many([user] * 2, [pegs, "film0"], "purchase", [1e9, 1e9 + 1], [2.5, None])
        explained = client.ask({"user_id": user, "explain": True, "n": 3})
        commands = [
            ("recommend", user, "--explain"),
            ("rerank", user, "unknown", "film2"),
            ("trending", user, "--no-fill"),
            ("together", pegs, "-n", 1, "--explain"),
            ("similar", "film0", "film2"),
            ("user", user),
            ("item", pegs),
        ]
        printed = {name: output_of(name, *arguments, settings=served) for name, *arguments in commands}
        client.erase_user(user)
        client.erase_item(pegs)
    assert explained.descriptions.keys() == {name for each in explained.items for name in each.because.signals}
    assert "Film 0 (purchase)" in printed["recommend"]
    assert any(words in printed["recommend"] for words in explained.descriptions.values())
    listed = {name: re.findall(r"^\d+ +(\S+)", text, re.M) for name, text in printed.items()}
    assert (listed["rerank"], listed["together"]) == (["film2", "unknown"], ["film0"])
    assert "same basket" in printed["together"]
    for name in ("trending", "similar"):
        assert "film4" in listed[name]
        assert "film0" not in listed[name]
    assert re.search(f"2001-09-09 01:46:40 +{pegs} +purchase +2.5", printed["user"])
    assert re.search('events +{"purchase": 1}', printed["item"])


def test_a_title_cannot_steer_the_terminal(served):
    with Client(served.kafka, namespace=served.namespace, timeout_s=60) as client:
        client.register_item("odd", {"odd": True}, title="[red]Léon\x1b[2J\n")
        client.status()
        listed = output_of("recommend", "fan0", "--filter", '{"odd": {"any": [true]}}', settings=served)
        client.erase_item("odd")
    assert listed.endswith("[red]Léon\\x1b[2J\\n\n")
