import pytest

from hybridcf.errors import InvalidEventError

TENT = {"id": 7, "name": "Tent", "brand": "Peak", "price": 120.5, "sale": None, "stock": 3, "cost": 40}
ITEMS = {"rows": "items", "title": "name", "attributes": ["brand", "price", "sale"]}
REGISTERED = {"item_id": 7, "title": "Tent", "update": {"brand": "Peak", "price": 120.5, "sale": None}}
REVIEW = {"id": 1, "user_id": "ann", "item_id": 7, "rating": 4, "made": 1714564800250000}


def change(op, before=None, after=None):
    source = {"connector": "postgresql", "table": "things", "ts_ms": 1714564800250, "ts_ns": 1714564800250000001}
    return {"before": before, "after": after, "source": source, "op": op, "ts_ms": 1714564800300}


def enveloped(payload, *columns):
    fields = [{"type": "struct", "field": "after", "fields": list(columns)}, {"type": "string", "field": "op"}]
    return {"schema": {"type": "struct", "fields": fields}, "payload": payload}


@pytest.mark.parametrize(
    "record",
    [
        *(change(op, None, TENT) for op in "cru"),
        enveloped(change("c", None, TENT)),
        TENT,
        TENT | {"__deleted": "false"},
    ],
)
def test_a_row_of_items_gives_only_the_listed_columns(events_of, record):
    assert events_of("debezium", record, {"id": 7}, **ITEMS) == [("items", REGISTERED)]


@pytest.mark.parametrize(("stock", "available"), [(3, True), (0, False), (-1, False), (None, False), (True, True)])
def test_a_column_says_whether_an_item_is_available(events_of, stock, available):
    events = events_of("debezium", change("u", None, TENT | {"stock": stock}), **ITEMS, available="stock")
    assert events == [("items", REGISTERED | {"available": available})]


def test_a_long_value_that_an_update_left_out_stays_as_it_was(events_of):
    row = TENT | dict.fromkeys(["name", "brand"], "__debezium_unavailable_value")
    events = events_of("debezium", change("u", None, row), **ITEMS)
    assert events == [("items", {"item_id": 7, "update": {"price": 120.5, "sale": None}})]


@pytest.mark.parametrize(
    ("record", "key"),
    [
        (change("d", TENT), None),
        (change("d", {"id": 7, "name": ""}), {"id": 7}),
        (enveloped(change("d", TENT)), enveloped({"id": 7})),
        (TENT | {"__deleted": "true"}, None),
        (None, {"id": 7}),
        (None, enveloped({"id": 7})),
        (enveloped(None), {"id": 7}),
    ],
)
def test_a_delete_or_its_tombstone_erases(events_of, record, key):
    assert events_of("debezium", record, key, **ITEMS) == [("items", {"item_id": 7, "deleted": True})]
    assert events_of("debezium", record, key, rows="users") == [("users", {"user_id": 7, "deleted": True})]


def test_a_deleted_item_may_keep_its_events_until_its_row_is_back(events_of):
    options = ITEMS | {"keep_deleted": True}
    assert events_of("debezium", change("d", TENT), **options) == [("items", {"item_id": 7, "available": False})]
    assert events_of("debezium", change("c", None, TENT), **options) == [("items", REGISTERED | {"available": True})]


@pytest.mark.parametrize("blank", [None, "", 0])
def test_a_delete_that_lacks_the_id_erases_nobody_and_says_so(events_of, blank):
    options = {"rows": "users", "user_id": "login"}
    with pytest.raises(InvalidEventError, match="does not say its login: give the table REPLICA IDENTITY FULL"):
        events_of("debezium", change("d", {"id": 7, "login": blank}), {"id": 7}, **options)
    assert events_of("debezium", None, {"id": 7}, **options) == []


def test_a_row_of_users_keeps_its_secrets_and_its_long_id(events_of):
    row = {"id": 2**63 - 1, "password_hash": "x", "country": "FR"}
    assert events_of("debezium", change("c", None, row), rows="users", attributes=["country"]) == [
        ("users", {"user_id": str(2**63 - 1), "attributes": {"country": "FR"}})
    ]
    assert events_of("debezium", change("c", None, row), rows="users")[0][1]["attributes"] == {}


def test_rows_of_ratings_are_given_changed_and_withdrawn(events_of):
    def ratings(record, key=None):
        return [event for _, event in events_of("debezium", record, key, rows="ratings", timestamp="made")]

    pair = {"user_id": "ann", "item_id": 7}
    assert ratings(change("r", None, REVIEW)) == [pair | {"rating": 4, "timestamp": 1714564800.25}]
    assert ratings(change("u", REVIEW, REVIEW | {"rating": 0})) == [pair | {"rating": 0}]
    assert ratings(change("d", REVIEW), {"id": 1}) == ratings(None, pair) == [pair | {"rating": None}]
    assert ratings(None, {"id": 1}) == []


def test_rows_of_interactions_count_once_and_a_delete_may_take_one_back(events_of):
    line = {"id": 12, "customer": "ann", "sku": "tent", "total": 240, "at": "2024-05-01T12:00:00Z"}
    options = {"rows": "interactions", "user_id": "customer", "item_id": "sku", "value": "total", "timestamp": "at"}
    options["event"] = "purchase"
    bought = {"user_id": "ann", "item_id": "tent", "event": "purchase", "value": 240, "event_id": 12}
    assert events_of("debezium", change("c", None, line), **options) == [
        ("interactions", bought | {"timestamp": line["at"]})
    ]
    assert events_of("debezium", change("u", line, line), **options) == []
    assert events_of("debezium", change("d", line), **options) == []
    options["event_on_delete"] = "cancel"
    assert events_of("debezium", change("d", line), **options) == [("interactions", bought | {"event": "cancel"})]
    assert events_of("debezium", None, {"id": 12}, **options) == []


def test_what_cannot_be_followed_is_rejected(events_of):
    decimal = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal"}
    record = change("c", None, TENT | {"cost": "D6A="})
    assert events_of("debezium", enveloped(record, decimal | {"field": "cost"}), **ITEMS) == [("items", REGISTERED)]
    with pytest.raises(InvalidEventError, match=r"decimal\.handling\.mode=double"):
        events_of("debezium", enveloped(record, decimal | {"field": "price"}), **ITEMS)
    with pytest.raises(InvalidEventError, match="truncated"):
        events_of("debezium", change("t"), **ITEMS)
    assert events_of("debezium", change("m"), **ITEMS) == []


def test_a_table_of_prices_or_of_stock_erases_no_item_and_lists_none_again(events_of):
    prices = {"rows": "items", "attributes": ["price"], "keep_deleted": True}
    assert events_of("debezium", change("d", TENT), **prices) == [("items", {"item_id": 7, "update": {"price": None}})]
    assert events_of("debezium", change("u", None, TENT), **prices) == [
        ("items", {"item_id": 7, "update": {"price": 120.5}})
    ]
    assert events_of("debezium", change("d", TENT), rows="items", available="stock") == [
        ("items", {"item_id": 7, "update": {}, "available": False})
    ]


@pytest.mark.parametrize("misspelt", [{"available": "Stock"}, {"title": "Stock"}, {"attributes": ["price", "Stock"]}])
def test_a_column_that_the_row_lacks_is_named(events_of, misspelt):
    with pytest.raises(InvalidEventError, match="no column Stock"):
        events_of("debezium", change("c", None, TENT), **ITEMS | misspelt)


def test_a_date_column_counts_days(events_of):
    ((_, event),) = events_of(
        "debezium", change("r", None, REVIEW | {"made": 19_800}), rows="ratings", timestamp="made"
    )
    assert event["timestamp"] == 1_710_720_000
