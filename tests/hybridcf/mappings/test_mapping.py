import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hybridcf.errors import InvalidEventError
from hybridcf.mappings import mapping as module
from hybridcf.mappings.mapping import MAX_RECORD_BYTES, Mapping, MappingError
from hybridcf.mappings.numbers import exact_json
from hybridcf.messages.events import Rules


def made(expression, record, key=None, options=None):
    return [(each.type.topic, json.loads(each.value)) for each in Mapping(expression, options).events(record, key)]


@pytest.mark.parametrize("expression", ["absent", "null", "{}", "[]", '{"items": absent}', '[{"users": [null]}, null]'])
def test_a_record_may_give_no_event(expression):
    assert made(expression, b"{}") == []


def test_a_record_may_give_many_events_of_any_type():
    expression = '[{"users": {"user_id": who}, "ratings": rated.{"item_id": $}}, {"items": [{"item_id": $key.sku}]}]'
    assert made(expression, b'{"who": "ann", "rated": ["a", "b"]}', b'{"sku": "c"}') == [
        ("users", {"user_id": "ann"}),
        ("ratings", {"item_id": "a"}),
        ("ratings", {"item_id": "b"}),
        ("items", {"item_id": "c"}),
    ]


def test_a_tombstone_has_a_key_and_no_record():
    expression = '$ != null ? {} : {"users": {"user_id": $key, "deleted": true}}'
    assert made(expression, None, b'"ann"') == [("users", {"user_id": "ann", "deleted": True})]
    assert made(expression, b"{}", b'"ann"') == []


@pytest.mark.parametrize("number", [2**53 - 1, 2**53 + 1, -(2**53) - 1, 2**63 - 1, 2**64 - 1, 10**30 + 1])
@pytest.mark.parametrize("layout", ['{"ids":[%d]}', '{"ids":\n\t[ %d ]}', '{"n": 1, "ids": %d}'])
def test_a_long_integer_id_is_never_rounded(number, layout):
    expression = '{"items": [ids, $key, $json(text), $options.id].{"item_id": $, "title": "#" & $}}'
    record = (layout % number).replace("{", f'{{"text": "{number}", ', 1).encode()
    events = made(expression, record, str(number).encode(), {"id": number})
    assert [(str(event["item_id"]), event["title"]) for _, event in events] == [(str(number), f"#{number}")] * 4


LONG = st.integers(2**53 - 2, 2**53 + 2) | st.integers(-(10**25), 10**25)
TEXTS = st.lists(st.sampled_from(['"', "\\", " ", ":", "-", "e", "12345678901234567890"])).map("".join)
DOCUMENTS = st.recursive(
    LONG | TEXTS | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(DOCUMENTS.map(json.dumps) | st.sampled_from(["1e-00000000000000000001", "[12345678901234567890.5]"]))
def test_only_long_integers_become_text(text):
    expected = json.loads(text, parse_int=lambda digits: digits if abs(int(digits)) >= 2**53 else int(digits))
    assert json.loads(exact_json(text.encode())) == expected


def test_text_in_a_record_is_never_run():
    with pytest.raises(InvalidEventError):
        made("$json(text)", json.dumps({"text": '{"users": {"user_id": "a" & "b"}}'}).encode())


@pytest.mark.parametrize(
    ("expression", "record", "code", "reason"),
    [
        ("{}", b"{oops", "malformed", "the record is not JSON"),
        ("{}", b"", "malformed", "the record is not JSON"),
        ("{}", b'"caf\xe9"', "malformed", "not UTF-8"),
        ("{}", b"[" * 100_000 + b"]" * 100_000, "malformed", "recursion"),
        ("{}", b"[" * 100_000 + b"1" * 20 + b"]" * 100_000, "malformed", "recursion"),
        ("{}", b" " * (MAX_RECORD_BYTES + 1), "too_large", "the limit is 2,097,152"),
        ('{"items": [1..5001].{"item_id": $}}', b"{}", "too_large", "5,001 events"),
        ('{"clicks": {}}', b"{}", "mapping", "ratings, interactions, users, items, not 'clicks'"),
        ("true", b"{}", "mapping", "must give objects"),
        ('$error("no id")', b"{}", "mapping", "no id"),
        ("$json(1)", b"{}", "mapping", "$json takes text"),
        ("$json('{')", b"{}", "mapping", "truncated"),
        ("($again := function() { $again() }; $again())", b"{}", "mapping", "timeout"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_failure_says_its_cause(expression, record, code, reason, monkeypatch):
    monkeypatch.setattr(module, "TIME_LIMIT_MS", 20 if reason == "timeout" else 60_000)
    with pytest.raises(InvalidEventError) as raised:
        made(expression, record)
    assert raised.value.code == code
    assert reason in str(raised.value)


def test_a_bad_event_is_blamed_on_the_mapping():
    (event,) = Mapping('{"ratings": {"user_id": "u", "item_id": "i", "rating": stars}}').events(b'{"stars": 9}')
    with pytest.raises(InvalidEventError, match="the mapping's rating: rating 9 is off the scale"):
        event.read(0, 0, Rules((0, 5)))


@pytest.mark.parametrize("expression", ["", " ", '{"a": }', "a" * 70_000, "$exists( $ ) ? a : b"], ids=len)
def test_what_is_no_expression_is_refused_at_once(expression):
    with pytest.raises(MappingError):
        Mapping(expression)


def test_a_mapping_in_print_needs_no_options():
    printed = str(Mapping('{"items": {"item_id": $lookup($, $options.id)}} /* ends */', {"id": 'the "sku"'}))
    assert made(printed, b'{"the \\"sku\\"": "a"}') == [("items", {"item_id": "a"})]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.binary(max_size=30) | st.text('[]{}":,-9e. \\u', max_size=30).map(str.encode))
def test_any_bytes_give_events_or_a_reason(record):
    with contextlib.suppress(InvalidEventError):
        assert isinstance(Mapping('{"items": $}').events(record, record), list)
