import pytest

from hybridcf.messages.requests import check_request
from worker.serving import request_costs
from worker.serving.request_costs import RequestCosts, shape_of


def request(**options):
    return shape_of(check_request({"user_id": "u"} | options))


PLAIN = request()


def test_a_large_shape_is_costly_until_it_proves_quick():
    costs = RequestCosts()
    assert costs.is_costly(request(n=1000))
    costs.note(request(n=1000), 0.002)
    assert not costs.is_costly(request(n=900))
    assert costs.is_costly(request(n=1000, explain=True))


def test_a_plain_shape_is_costly_while_it_stays_slow_and_not_for_one_hiccup():
    costs = RequestCosts()
    costs.note(PLAIN, 0.03)
    assert not costs.is_costly(PLAIN)
    costs.note(PLAIN, 0.03)
    assert costs.is_costly(PLAIN)
    assert not costs.is_costly(request(model="threshold"))
    costs.note(PLAIN, 0.001)
    assert not costs.is_costly(PLAIN)


@pytest.mark.parametrize(
    "options",
    [
        {"filter": {"tag": {"all": list(range(20))}}},
        {"filter": {"tag": {"none": list(range(500))}}},
        {"filter": {f"size{number}": {"min": 1} for number in range(20)}},
        {"exclude": list(range(5000))},
        {"candidates": list(range(500))},
        {"offset": 500},
        {"user_id": None, "user_ids": list(range(4))},
        {"user_id": None, "history": [{"item_id": 1, "rating": 5}] * 200},
        {"user_id": None, "kind": "audience", "item_id": "i"},
        {"user_id": None, "kind": "item", "item_id": "i"},
        {"user_id": None, "kind": "together", "item_ids": list(range(200))},
        {"kind": "rerank", "item_ids": list(range(200))},
        {"kind": "user_data", "n": 1},
    ],
    ids=lambda options: str(options)[:50],
)
def test_a_large_request_is_costly_and_its_time_is_not_booked_to_plain_ones(options):
    costs = RequestCosts()
    costs.note(PLAIN, 0.0001)
    assert costs.is_costly(request(**options))
    costs.note(request(**options), 5.0)
    assert not costs.is_costly(PLAIN)


def test_everyday_options_are_not_costly():
    everyday = request(n=50, exclude=list(range(200)), filter={"genre": {"any": ["a", "b"]}, "year": {"min": 1990}})
    assert not RequestCosts().is_costly(everyday)
    assert not RequestCosts().is_costly(request(kind="rerank", item_ids=list(range(48)), goal="purchase"))


def test_the_shape_unused_for_longest_is_forgotten(monkeypatch):
    monkeypatch.setattr(request_costs, "MAX_SHAPES", 2)
    costs = RequestCosts()
    for n in (200, 400, 200, 800):
        costs.note(request(n=n), 0.001)
    assert [costs.is_costly(request(n=n)) for n in (200, 400, 800)] == [False, True, False]
