"""Files that change some attributes of items, or say until when they are available."""

import json
import math
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hybridcf import Recommender
from hybridcf.changes.entities import ITEMS
from hybridcf.files import FileError, ReadOptions, Report, load_dataset
from hybridcf.files.reading import Files

NOON = datetime(2030, 5, 1, 12, tzinfo=UTC)
END_OF_DAY = pytest.approx(NOON.timestamp() + 12 * 3600, abs=0.01, rel=0)


def imported(path, engine=None, **options):
    engine, report = engine or Recommender(), Report()
    for kind in Files(path, ReadOptions(**options), report).check(report, lambda n_rows: None):
        for records in kind.records():
            engine.apply(ITEMS.collect([ITEMS.read(each, False, 1e9, 1e9, engine.rules()) for each in records.values]))
    assert report.n_rejected == 0
    return engine


def test_a_price_feed_changes_only_its_columns(tmp_path):
    engine = Recommender()
    engine.register_items({"item_id": ["a", "b"], "brand": ["x", "y"], "sale": [False, True], "timestamp": [1, 1]})
    (path := tmp_path / "prices.csv").write_text("item_id,price,sale\na,4.50,yes\nb,6,\n")
    imported(path, engine, update=True, as_of=2)
    assert engine.item("a").attributes == {"brand": "x", "price": 4.5, "sale": True}
    assert engine.item("b").attributes == {"brand": "y", "price": 6}


def test_a_file_of_events_gives_what_the_topic_would(tmp_path):
    events = [
        {"item_id": "a", "update": {"gone": 1}, "timestamp": 5},
        {"item_id": "a", "attributes": {"brand": "x", "price": 1, "sale": True}, "timestamp": 5},
        {"item_id": "a", "update": {"price": 3, "sale": None}, "timestamp": 7},
        {"item_id": "a", "update": {"price": 2, "size": "M"}, "timestamp": 6},
        {"item_id": "a", "update": {"brand": "old"}, "timestamp": 4},
        {"item_id": "a", "update": {}, "timestamp": 8},
    ]
    (path := tmp_path / "items.jsonl").write_text("\n".join(map(json.dumps, events)))
    expected = {"brand": "x", "price": 3, "size": "M"}
    assert imported(path).item("a").attributes == load_dataset(path).items["a"].attributes == expected


@pytest.mark.parametrize(
    ("cell", "options", "end"),
    [
        ("2030-05-01T14:00:00+02:00", {}, NOON.timestamp()),
        (str(int(1000 * NOON.timestamp())), {}, NOON.timestamp()),
        ("2030-05-01 14:00", {"timezone": "Europe/Paris"}, NOON.timestamp()),
        ("2030-05-01", {}, END_OF_DAY),
        ("01/05/2030", {"dates": "dmy"}, END_OF_DAY),
        ("47604", {"dates": "excel"}, END_OF_DAY),
        ("9999-12-31", {}, None),
        ("", {}, None),
    ],
)
def test_the_end_is_read_as_other_dates_are(tmp_path, cell, options, end):
    (path := tmp_path / "items.csv").write_text(f"item_id,Available until,price\na,{cell},1\nb,,2\n")
    engine = imported(path, **options)
    assert (engine.item("a").available_until, engine.item("a").attributes) == (end, {"price": 1})
    assert engine.state.items.available_until[engine.state.items.index["b"]] == math.inf


def test_the_end_may_be_a_column_of_times(tmp_path):
    pq.write_table(pa.table({"item_id": ["a", "b"], "available_until": [NOON, None]}), tmp_path / "items.parquet")
    engine = imported(tmp_path / "items.parquet")
    assert [engine.item(item).available_until for item in "ab"] == [NOON.timestamp(), None]


def test_an_unreadable_end_names_its_line(tmp_path):
    (path := tmp_path / "items.csv").write_text("item_id,available_until\na,2030-05-01\nb,soon\n")
    with pytest.raises(FileError, match=r"line 3.*is not a date"):
        load_dataset(path)
