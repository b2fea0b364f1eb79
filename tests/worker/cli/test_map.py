import json

import pytest
from typer.testing import CliRunner

from hybridcf.errors import HybridcfError
from worker.cli import frame, load_commands

VIEW = {"type": "track", "event": "Product Viewed", "userId": "ann", "properties": {"product_id": "tent"}}
EVENT = {"interactions": [{"user_id": "ann", "item_id": "tent", "event": "Product Viewed"}]}


@pytest.fixture
def run(tmp_path, monkeypatch):
    load_commands()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "samples.jsonl").write_text("\n".join(map(json.dumps, [VIEW, {"type": "page"}, VIEW | {"userId": ""}])))
    return lambda *arguments: CliRunner().invoke(frame.app, ["map", *arguments], catch_exceptions=False)


def test_it_says_what_becomes_of_each_record(run):
    result = run("segment", "samples.jsonl")
    assert json.loads(result.stdout) == EVENT
    assert result.stderr.splitlines() == [
        "No event from samples.jsonl, line 2",
        "Rejected samples.jsonl, line 3: the mapping's interaction: Object missing required field `user_id`",
        "3 records, 1 event, 1 rejected",
    ]
    assert result.exit_code == 1


def test_a_shown_mapping_works_as_a_file_of_ones_own(run, tmp_path):
    (tmp_path / "mine.jsonata").write_text(run("segment", "--show").stdout)
    assert json.loads(run("mine.jsonata", "samples.jsonl").stdout) == EVENT


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["segmnet", "samples.jsonl"], "none of segment"), (["debezium"], "needs options"), (["ga4"], "Give files")],
)
def test_what_it_cannot_use_says_why(run, arguments, message):
    with pytest.raises(HybridcfError, match=message):
        run(*arguments)
