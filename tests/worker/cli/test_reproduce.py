import json

import pytest
from typer.testing import CliRunner

from hybridcf.generated import generate
from hybridcf.reproduce import fong
from tests.commands import error_of
from worker.cli import load_commands
from worker.cli.frame import app


def write_files(folder, data):
    rows = zip(data.user_ids, data.item_ids, data.ratings, data.times.astype(int), strict=True)
    lines = ["user_id,item_id,rating,timestamp", *(",".join(map(str, row)) for row in rows)]
    (folder / "ratings.csv").write_text("\n".join(lines))
    credits = [
        {"item_id": item_id, "genre": [f"<b>|${k % 3}"], "director": f"d{k % 7}"}
        for k, item_id in enumerate(data.items)
    ]
    (folder / "credits.jsonl").write_text("\n".join(map(json.dumps, credits)))


def test_writes_every_table_and_plot(tmp_path, monkeypatch):
    monkeypatch.setattr(fong, "N_USERS", 4)
    load_commands()
    write_files(tmp_path, generate(80, 80, 2500))
    arguments = [tmp_path / "ratings.csv", "--credits", tmp_path / "credits.jsonl", "--out", tmp_path / "out"]
    result = CliRunner().invoke(app, ["reproduce", *map(str, arguments)], catch_exceptions=False)
    assert "Hybrid, tuned" in result.stdout

    figures = json.loads((tmp_path / "out" / "figures.json").read_text())
    accuracy, weights = figures["zhu-accuracy"], figures["fong-weights"]
    assert accuracy["Hybrid, tuned"]["MAE"] < accuracy["User side, untuned"]["MAE"]
    assert {"preferred.director", "credit.director", "genre.<b>|$0"} < weights.keys()
    assert sum(row["Mean weight"] for row in weights.values()) == pytest.approx(1)
    assert all(row["MAE, fitted"] > 0 < row["MAE, held out"] for row in figures["fong-feature-sets"].values())

    report = (tmp_path / "out" / "report.md").read_text()
    plots = [path.name for path in (tmp_path / "out").glob("*.png")]
    assert (len(figures), len(plots)) == (9, 7)
    assert all(f"({name})" in report for name in plots)
    assert "<b>" not in report


def test_a_missing_path_is_one_line(tmp_path):
    assert "absent" in error_of("reproduce", tmp_path / "absent", "--out", tmp_path / "out")
