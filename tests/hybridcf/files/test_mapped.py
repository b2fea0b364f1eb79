import gzip
import json
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hybridcf.files import FileError, ReadOptions, Report
from hybridcf.files.mapped import MappedFiles
from hybridcf.mappings.mapping import Mapping

RATING = '{"ratings": stars ? {"user_id": who, "item_id": "tent", "rating": stars, "timestamp": at}}'
RECORDS = [{"who": "zoë", "stars": 4, "at": 1700000000}, {"who": "bob"}, {"who": 7, "stars": 1, "at": 1700000001}]
LINES = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in RECORDS)
SENT = [
    ("ratings", "zoë", {"user_id": "zoë", "item_id": "tent", "rating": 4, "timestamp": 1700000000}),
    ("ratings", "7", {"user_id": 7, "item_id": "tent", "rating": 1, "timestamp": 1700000001}),
]


@pytest.fixture
def sent(tmp_path):
    def sent(content, name="records.jsonl", expression=RATING, report=None, **options):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        report = report or Report()
        files = MappedFiles([tmp_path / name], Mapping(expression), ReadOptions(scale=(0, 5), **options), report)
        (checked,) = files.check(report, lambda _: None)
        events = [
            (records.topic, key, json.loads(value))
            for records in checked.records()
            for key, value in zip(records.keys, records.values, strict=True)
        ]
        assert sum(checked.counts.values()) == len(events)
        return events

    return sent


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", LINES),
        ("a.jsonl", "\ufeff\r\n" + LINES.replace("\n", "\r\n\r\n").strip()),
        ("a.jsonl.gz", gzip.compress(LINES.encode(), mtime=0)),
        ("events-000000000000", LINES),
        ("a.json", "\ufeff" + json.dumps(RECORDS, indent=2)),
        ("a.json", "\n".join(json.dumps(each, indent=2) for each in RECORDS)),
    ],
    ids=["plain", "windows", "gzip", "no suffix", "array", "indented"],
)
def test_json_as_people_save_it(sent, name, content):
    assert sent(content, name) == SENT


def test_parquet_and_lines_of_tsv(sent, tmp_path):
    at = pa.array([datetime(2024, 5, 1, tzinfo=UTC)], pa.timestamp("ns", "UTC"))
    pq.write_table(pa.table({"who": [2**62 + 1], "stars": [Decimal("4.5")], "at": at}), tmp_path / "a.parquet")
    ((_, key, event),) = sent(None, "a.parquet")
    assert (key, event["rating"]) == (str(2**62 + 1), 4.5)
    assert datetime.fromisoformat(event["timestamp"]) == datetime(2024, 5, 1, tzinfo=UTC)

    expression = '($cells := $split($, "\\t"); {"items": {"item_id": $cells[0], "title": $cells[1], "timestamp": 5}})'
    assert sent('7\t"A" tent\r\n', "a.tsv", expression) == [
        ("items", "7", {"item_id": "7", "title": '"A" tent', "timestamp": 5})
    ]


def test_a_bad_record_is_named_by_its_line_and_the_others_are_sent(sent):
    report = Report()
    assert sent("\n" + LINES + '{oops\n{"stars": 2}\n', report=report) == SENT
    assert [(each.number, each.reason[:22]) for each in report.examples] == [
        (5, "the record is not JSON"),
        (6, "the mapping's rating: "),
    ]
    assert report.notes[0] == "Mapped 3 records, of which 1 gave no event."


def test_undated_events_keep_their_order_and_get_the_same_times_again(sent):
    expression = '{"interactions": {"user_id": "ann", "item_id": $, "event": "view"}}'
    first = sent("1\n1\n2\n", expression=expression, as_of=1.7e9)
    times = [event["timestamp"] for *_, event in first]
    assert 1.7e9 == times[0] < times[1] < times[2] < 1.7e9 + 0.001
    assert sent("1\n1\n2\n", expression=expression, as_of=1.7e9) == first


def test_a_rating_off_the_scale_stops_it_unless_it_is_told_to_go_on(sent):
    content = LINES + '{"who": "cy", "stars": 9}\n'
    with pytest.raises(FileError, match=r"line 4: .* off the scale .* skip_off_scale"):
        sent(content)
    assert sent(content, skip_off_scale=True) == SENT


def test_what_does_not_go_with_a_mapping_is_refused(sent):
    with pytest.raises(FileError, match="leave out the option user_column"):
        sent(LINES, user_column="who")
    with pytest.raises(FileError, match="Import CSV without one"):
        sent("who,stars\n", "a.csv")
    with pytest.raises(FileError, match="neither a JSON array nor JSON objects"):
        sent("[{}", "a.json")


def test_an_erasure_without_a_time_needs_the_date_of_the_file(sent):
    expression, report = (
        '{"users": {"user_id": who, "deleted": who = "bob" ? true, "attributes": who != "bob" ? {}}}',
        Report(),
    )
    assert [key for _, key, _ in sent(LINES, expression=expression, report=report)] == ["zoë", "7"]
    assert "--as-of" in report.examples[0].reason
    erasure = sent(LINES, expression=expression, as_of=1.7e9)[1][2]
    assert erasure == {"user_id": "bob", "deleted": True, "timestamp": pytest.approx(1.7e9)}
