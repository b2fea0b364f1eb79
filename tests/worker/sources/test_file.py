import pytest

from hybridcf.toml_file import TomlError
from worker.kafka.topics import Acl, acls
from worker.settings import Settings
from worker.sources.file import read_sources

TEXT = """[clicks]
topic = "segment-events"
mapping = "segment"

[products]
topic = "shop.public.products"
format = "avro"
mapping = "debezium"
[products.options]
rows = "items"
title = "name"

[reviews]
topic = "reviews"
expression = '''
{"ratings": $}
'''

[stock]
topic = "reviews"
mapping = "own/stock.jsonata"
"""


@pytest.fixture
def read(tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/stock.jsonata").write_bytes(b'\xef\xbb\xbf{"items":\r\n {"item_id": sku}}\r\n')
    (tmp_path / "own/wide.jsonata").write_text("{}", "utf-16")

    def read(text, schema_registry="http://127.0.0.1:8081"):
        (tmp_path / "sources.toml").write_text(text)
        settings = Settings(sources=str(tmp_path / "sources.toml"), schema_registry=schema_registry)
        return read_sources(settings, to_ingest=True)

    return read


def test_each_way_to_give_a_mapping(read):
    sources = read(TEXT)
    assert [(each.name, each.format, each.needs_registry) for each in sources.values()] == [
        ("clicks", "json", False),
        ("products", "avro", True),
        ("reviews", "json", False),
        ("stock", "json", False),
    ]
    assert [event.value for event in sources["stock"].mapping.events(b'{"sku": 7}')] == [b'{"item_id":7}']


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        ("[clicks]", '["my clicks"]', "line 1: my clicks: a source's name"),
        ("[stock]", "[clicks]", "line 19: this is not TOML"),
        ('topic = "segment-events"', "", "line 1: clicks: Object missing required field `topic`"),
        ("segment-events", "^segment-.*", "line 2: clicks.topic: give one topic's name"),
        ("segment-events", "hybridcf.dead-letters", "line 2: clicks.topic: this is one of the worker's own"),
        ('"segment"', '"segmnet"', "line 3: clicks.mapping: 'segmnet' is none of segment, ga4"),
        ('mapping = "segment"', "", "line 1: clicks: give either a `mapping`"),
        ('"segment"', '"debezium"', "line 1: clicks.options: Object missing required field `rows`"),
        ('"avro"', '"protobuf"', "line 7: products.format: Invalid enum value"),
        ("format =", "fromat =", "line 7: products.fromat: there is no such key"),
        ("title =", "titel =", "line 11: products.options.titel: there is no such key"),
        ('"items"', '"things"', "line 10: products.options.rows: Invalid enum value"),
        ('title = "name"', "", "line 9: products.options: name the columns"),
        (": $}", ": $", "line 15: reviews.expression: this is not JSONata"),
        ("own/stock", "own/absent", "line 21: stock.mapping: .*absent.jsonata cannot be read: No such file"),
        ("own/stock", "own/wide", "line 21: stock.mapping: .*wide.jsonata cannot be read: it is not UTF-8"),
    ],
)
def test_a_fault_names_its_line(read, good, bad, message):
    with pytest.raises(TomlError, match=f"sources.toml, {message}"):
        read(TEXT.replace(good, bad, 1))


def test_avro_needs_a_registry(read):
    with pytest.raises(TomlError, match=r"line 7: products\.format: set HYBRIDCF_SCHEMA_REGISTRY"):
        read(TEXT, schema_registry="")


def test_there_is_a_limit_on_sources(read):
    with pytest.raises(TomlError, match="line 33: s32: a file may have 32 sources"):
        read("".join(f's{n} = {{ topic = "t", mapping = "ga4" }}\n' for n in range(33)))


def test_a_source_needs_only_the_right_to_read():
    assert set(acls(Settings(), {"clicks": "theirs"})) - set(acls(Settings())) == {
        Acl("worker", "topic", "theirs", "literal", "Read"),
        Acl("worker", "group", "hybridcf.source.clicks", "literal", "Read"),
    }
