import pytest

from hybridcf.errors import InvalidEventError

TIME = "2024-05-01T12:00:00.250Z"
COMMON = {"messageId": "m1", "timestamp": TIME, "userId": "ann", "anonymousId": "cookie", "context": {"ip": "::1"}}
BASKET = [
    {"product_id": "tent", "sku": "tent-green", "price": 120, "quantity": 1},
    {"product_id": "tent", "sku": "tent-red", "price": "99.5", "quantity": 2, "hybridcf_tracking": "t1"},
    {"product_id": "leaflet", "price": None},
]


def track(event, properties, **changes):
    return COMMON | {"type": "track", "event": event, "properties": properties} | changes


def interaction(item_id, event, event_id="m1:0", **more):
    fields = {"user_id": "ann", "item_id": item_id, "event": event, "timestamp": TIME, "event_id": event_id}
    return "interactions", fields | more


@pytest.mark.parametrize(
    "event",
    [
        *("Product Viewed", "product viewed", "Product Clicked", "Product Added", "Product Removed", "Product Shared"),
        *("Product Added to Wishlist", "Wishlist Product Added to Cart", "Product Reviewed"),
        *("product_viewed", " Product Viewed "),
    ],
)
def test_an_event_of_one_product(events_of, event):
    record = track(event, {"product_id": "tent", "price": 120, "hybridcf_tracking": "t1"})
    assert events_of("segment", record) == [interaction("tent", event, tracking="t1")]


def test_a_visitor_goes_by_their_anonymous_id(events_of):
    record = track("Product Viewed", {"product_id": "tent"}, userId=None)
    assert events_of("segment", record) == [interaction("tent", "Product Viewed", user_id="cookie")]


@pytest.mark.parametrize(
    ("event", "occasion"), [("Order Completed", "o7"), ("Order Refunded", "m1"), ("Order Cancelled", "m1")]
)
def test_each_line_of_an_order_counts_with_its_value(events_of, event, occasion):
    assert events_of("segment", track(event, {"order_id": "o7", "total": 319, "products": BASKET})) == [
        interaction("tent", event, f"{occasion}:0", value=120),
        interaction("tent", event, f"{occasion}:1", value=199, tracking="t1"),
        interaction("leaflet", event, f"{occasion}:2"),
    ]


def test_a_list_gives_impressions_and_the_id_may_be_another_property(events_of):
    events = events_of("segment", track("Product List Viewed", {"products": BASKET[:1]}), item_id="sku")
    assert events == [interaction("tent-green", "Product List Viewed")]


@pytest.mark.parametrize(
    "record",
    [
        None,
        COMMON | {"type": "page", "name": "Home"},
        COMMON | {"type": "group", "groupId": "g"},
        COMMON | {"type": "identify", "anonymousId": None, "traits": {"email": "ann@example.com"}},
        track("Cart Viewed", {"products": BASKET}),
        track("Size Chosen", {"product_id": "tent"}),
        track("Product List Viewed", {"products": []}),
        track("Order Refunded", {"order_id": "o7"}),
    ],
)
def test_other_messages_give_nothing(events_of, record):
    assert events_of("segment", record) == []


@pytest.mark.parametrize("properties", [{"sku": "tent"}, {}, None])
def test_a_view_without_the_id_is_rejected_and_not_passed_over(events_of, properties):
    with pytest.raises(InvalidEventError, match="item_id"):
        events_of("segment", track("Product Viewed", properties))


@pytest.mark.parametrize("record", [{"event_name": "view_item"}, track("Product Viewed", {}, type="TRACK")])
def test_what_is_no_message_of_segment_is_rejected_and_not_passed_over(events_of, record):
    with pytest.raises(InvalidEventError, match="no Segment message"):
        events_of("segment", record)


def test_a_shops_own_event_is_passed_on_when_it_is_listed(events_of):
    events = events_of("segment", track("Size Chosen", {"product_id": "tent"}), events=["Size Chosen"])
    assert events == [interaction("tent", "Size Chosen")]


def test_identify_merges_and_takes_only_the_listed_traits(events_of):
    record = COMMON | {"type": "identify", "traits": {"email": "ann@example.com", "plan": "gold"}}
    merge = {"user_id": "ann", "merge": "cookie", "timestamp": TIME}
    assert events_of("segment", record) == [("users", merge)]
    assert events_of("segment", record, attributes=["plan"]) == [("users", merge | {"attributes": {"plan": "gold"}})]
    assert events_of("segment", record | {"traits": None}, attributes=["plan"]) == [("users", merge)]


def test_alias_merges_and_delete_erases_also_in_a_batch(events_of):
    batch = [COMMON | {"type": "alias", "previousId": "old"}, {"type": "delete", "userId": "bob", "timestamp": TIME}]
    assert events_of("segment", {"batch": batch}) == [
        ("users", {"user_id": "ann", "merge": "old", "timestamp": TIME}),
        ("users", {"user_id": "bob", "deleted": True, "timestamp": TIME}),
    ]
