import pytest

MICROS = 1714564800250001
TIME = 1714564800.250001


def row(name, items=(), **changes):
    """A row as BigQuery writes JSON, with its integers as text."""
    fields = {"event_name": name, "event_timestamp": str(MICROS), "user_pseudo_id": "77.11", "user_id": None}
    params = [{"key": "page_title", "value": {"string_value": "Shop"}}, {"key": "n", "value": {"int_value": "1"}}]
    return fields | {"event_params": params, "items": list(items), "ecommerce": {}} | changes


def interaction(item_id, event, event_id=f"{MICROS}:0", **more):
    fields = {"user_id": "77.11", "item_id": item_id, "event": event, "timestamp": TIME, "event_id": event_id}
    return "interactions", fields | more


@pytest.mark.parametrize(
    "name", ["view_item", "select_item", "view_item_list", "add_to_cart", "remove_from_cart", "add_to_wishlist"]
)
def test_an_exported_row(events_of, name):
    item = {"item_id": "tent", "price": 120.0, "item_params": []}
    assert events_of("ga4", row(name, [item])) == [interaction("tent", name)]


def test_a_purchase_counts_each_line_and_merges_the_visitor(events_of):
    tracking = [{"key": "hybridcf_tracking", "value": {"string_value": "t1"}}]
    items = [
        {"item_id": "tent", "price": 120.0, "quantity": "2", "item_params": tracking},
        {"item_id": "(not set)", "item_name": "Postage", "price": 5},
        {"item_id": "peg", "price": 0.5, "quantity": None},
    ]
    assert events_of("ga4", row("purchase", items, user_id="ann", ecommerce={"transaction_id": "o7"})) == [
        interaction("tent", "purchase", "o7:0", user_id="ann", value=240, tracking="t1"),
        interaction("peg", "purchase", "o7:2", user_id="ann", value=0.5),
        ("users", {"user_id": "ann", "merge": "77.11", "timestamp": TIME}),
    ]


def test_purchases_without_an_order_id_are_not_taken_for_one(events_of):
    record = row("purchase", [{"item_id": "tent"}], ecommerce={"transaction_id": "(not set)"}, event_timestamp=MICROS)
    assert events_of("ga4", record) == [interaction("tent", "purchase")]


def test_a_measurement_protocol_body(events_of):
    refund = {"transaction_id": "o7", "items": [{"item_id": "tent", "price": 120}], "hybridcf_tracking": "t1"}
    events = [
        {"name": "refund", "params": refund},
        {"name": "tutorial_begin"},
        {"name": "view_item", "timestamp_micros": 1714564700000000, "params": {"items": [{"item_id": "peg"}]}},
    ]
    assert events_of("ga4", {"client_id": "77.11", "timestamp_micros": MICROS, "events": events}) == [
        interaction("tent", "refund", value=120, tracking="t1"),
        interaction("peg", "view_item", "1714564700000000:0", timestamp=1714564700),
    ]


def test_a_server_side_tags_event_is_dated_by_its_record(events_of):
    record = {"event_name": "view_item", "client_id": "77.11", "items": [{"item_id": "tent"}]}
    assert events_of("ga4", record) == [("interactions", {"user_id": "77.11", "item_id": "tent", "event": "view_item"})]


@pytest.mark.parametrize(
    "record",
    [
        None,
        row("page_view", user_id="ann"),
        row("login"),
        row("begin_checkout", [{"item_id": "tent"}]),
        row("view_item", [{"item_id": "tent"}], user_pseudo_id=None),
        row("refund") | {"items": None},
        row("delete_account", user_id="ann"),
    ],
)
def test_other_rows_give_nothing(events_of, record):
    assert events_of("ga4", record) == []


def test_only_an_event_that_the_shop_names_erases(events_of):
    events = events_of("ga4", row("delete_account", user_id="ann"), erase_on=["delete_account"])
    assert events == [("users", {"user_id": "ann", "deleted": True, "timestamp": TIME})]
