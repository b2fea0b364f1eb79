import json
import re

import pytest

from hybridcf.errors import InvalidEventError

TIME = "2024-05-01T12:00:00.250Z"
CLASSIC = "com.snowplowanalytics.snowplow"
SHOP = f"{CLASSIC}.ecommerce"
# Where the enriched stream has these fields, of its 131.
PLACES = {
    **{"collector_tstamp": 3, "event": 5, "event_id": 6, "user_id": 12, "domain_userid": 15, "network_userid": 17},
    **{"contexts": 52, "unstruct_event": 58, "ti_orderid": 67, "ti_sku": 68, "ti_price": 71, "ti_quantity": 72},
    **{"derived_tstamp": 124, "event_name": 126},
}


def as_line(fields, action, entities):
    def described(name, data):
        return {"schema": f"iglu:{name}/jsonschema/1-0-0", "data": data}

    fields = {name: str(value).replace(TIME, "2024-05-01 12:00:00.250") for name, value in fields.items()}
    if action:
        fields["unstruct_event"] = json.dumps(described(f"{CLASSIC}/unstruct_event", described(*action)))
    if entities:
        fields["contexts"] = json.dumps(described(f"{CLASSIC}/contexts", [described(*each) for each in entities]))
    cells = {PLACES[name]: value for name, value in fields.items()}
    return "\t".join(cells.get(place, "") for place in range(131))


def as_object(fields, action, entities):
    fields = dict(fields)
    if action:
        fields[f"unstruct_event_{re.sub('[./]', '_', action[0])}_1"] = action[1]
    for name, data in entities:
        fields.setdefault(f"contexts_{re.sub('[./]', '_', name)}_1", []).append(data)
    return fields


@pytest.fixture(params=[as_line, as_object])
def mapped(request, events_of):
    def mapped(name, action=None, entities=(), options=None, **changes):
        fields = {"event": "unstruct" if action else name, "event_name": name, "event_id": "e1", "network_userid": "n"}
        fields |= {"collector_tstamp": TIME, "derived_tstamp": TIME, "domain_userid": "cookie"} | changes
        record = request.param({name: value for name, value in fields.items() if value}, action, entities)
        return events_of("snowplow", record, **options or {})

    return mapped


def shop_action(kind):
    return "snowplow_ecommerce_action", (f"{SHOP}/snowplow_ecommerce_action", {"type": kind})


def product(item_id, **more):
    return f"{SHOP}/product", {"id": item_id, "category": "camping", "price": 120, "currency": "EUR"} | more


def interaction(item_id, event, event_id="e1:0", **more):
    fields = {"user_id": "cookie", "item_id": item_id, "event": event, "timestamp": TIME, "event_id": event_id}
    return "interactions", fields | more


@pytest.mark.parametrize(
    ("kind", "event"),
    [
        *(("product_view", "view"), ("list_click", "click"), ("list_view", "impression")),
        *(("add_to_cart", "cart"), ("remove_from_cart", "remove_from_cart")),
    ],
)
def test_an_action_on_a_product(mapped, kind, event):
    entities = [(f"{CLASSIC}/web_page", {"id": "page"}), product("tent", creative_id="t1")]
    assert mapped(*shop_action(kind), entities) == [interaction("tent", event)]
    assert mapped(*shop_action(kind), entities, {"tracking": "creative_id"})[0][1]["tracking"] == "t1"


def test_a_transaction_counts_each_line_and_merges_the_visitor(mapped):
    entities = [product("tent", quantity=2), (f"{SHOP}/transaction", {"transaction_id": "o7"}), product("stove")]
    assert mapped(*shop_action("transaction"), entities, user_id="ann") == [
        interaction("tent", "purchase", "o7:0", user_id="ann", value=240),
        interaction("stove", "purchase", "o7:1", user_id="ann", value=120),
        ("users", {"user_id": "ann", "merge": "cookie", "timestamp": TIME}),
    ]
    assert mapped(*shop_action("refund"), entities[:1]) == [interaction("tent", "refund", value=240)]


def test_the_events_of_older_trackers(mapped):
    line = {"ti_orderid": "o7", "ti_sku": "tent", "ti_price": 99.5, "ti_quantity": 2}
    assert mapped("transaction_item", **line) == [interaction("tent", "purchase", "o7:0", value=199)]
    assert mapped("add_to_cart", (f"{CLASSIC}/add_to_cart", {"sku": "tent"})) == [interaction("tent", "cart")]
    removal = (f"{CLASSIC}/remove_from_cart", {"sku": "tent", "quantity": 1})
    assert mapped("remove_from_cart", removal) == [interaction("tent", "remove_from_cart")]


@pytest.mark.parametrize(
    ("entity", "user_id"),
    [
        ((f"{SHOP}/user", {"id": "ann"}), "ann"),
        ((f"{CLASSIC}/client_session", {"userId": "phone"}), "phone"),
        ((f"{SHOP}/user", {"id": "guest", "is_guest": True}), None),
    ],
)
def test_without_a_cookie_the_user_comes_from_an_entity_or_is_unknown(mapped, entity, user_id):
    events = mapped(*shop_action("product_view"), [product("tent"), entity], domain_userid=None)
    assert events == ([interaction("tent", "view", user_id=user_id)] if user_id else [])


def test_other_events_give_nothing(mapped, events_of):
    assert mapped("page_view", user_id="ann") == []
    assert mapped("transaction") == []
    assert mapped(*shop_action("checkout_step"), [product("tent")]) == []
    assert events_of("snowplow", None) == []


def test_a_shops_own_events_are_passed_on_or_erase_when_it_names_them(mapped):
    leaving = "delete_account", ("com.example/delete_account", {})
    assert mapped(*leaving, user_id="ann") == []
    erasure = ("users", {"user_id": "ann", "deleted": True, "timestamp": TIME})
    assert mapped(*leaving, options={"erase_on": ["delete_account"]}, user_id="ann") == [erasure]
    sizing = "size_chosen", ("com.example/size_chosen", {"size": "L"}), [product("tent")]
    assert mapped(*sizing, {"events": ["size_chosen"]}) == [interaction("tent", "size_chosen")]


def test_text_that_is_no_enriched_event_is_rejected(events_of):
    with pytest.raises(InvalidEventError, match="131 fields"):
        events_of("snowplow", '{"event": "page_view"}')
