"""The benchmarks that start Kafka, Redis and workers, on a toy load. They must run and report; no time is judged."""

import contextlib
import re

import pytest

from benchmarks import client, files, idle, over_http, scaling, service, sources


@pytest.fixture
def shared_servers(monkeypatch, kafka, redis, new_settings, tmp_path):
    """Saves each benchmark the start of a broker."""
    stack = type("Stack", (), {"folder": tmp_path, "redis": redis})
    for module in (service, scaling, sources, over_http, idle):
        monkeypatch.setattr(module, "servers", lambda _: contextlib.nullcontext((stack, new_settings(tune_budget_s=1))))


def figures(capsys):
    return {line[:58].strip(): float(line[58:68].replace(",", "")) for line in capsys.readouterr().out.splitlines()[1:]}


@pytest.mark.usefixtures("shared_servers")
def test_a_worker_is_timed_under_every_load(monkeypatch, capsys):
    monkeypatch.setattr(service, "N_BACKLOGS", 1)
    service.main(["--generated", "3000"])
    found = figures(capsys)
    for load in ("tuning", "20,000 ratings/s", "a backlog", "6 of the slowest bulk requests"):
        assert 0 < found[f"Request during {load}, p50"] <= found[f"Request during {load}, p99"]
    assert found["until no row is stale"] <= found["Backlog to stored and served"]


@pytest.mark.usefixtures("shared_servers")
def test_the_backlog_of_an_event_log_is_timed(tmp_path, capsys):
    rows = [f"u{n % 50},i{n % 70},view,{1_700_000_000 + n}" for n in range(2000)]
    (tmp_path / "events.csv").write_text("\n".join(["user_id,item_id,event,timestamp", *rows]))
    service.main([str(tmp_path / "events.csv")])
    assert re.search(r"Backlog to stored and served +[\d,.]+ interactions/s +bare", capsys.readouterr().out)


@pytest.mark.usefixtures("shared_servers")
def test_the_cpu_of_several_workers_is_measured(monkeypatch, capsys):
    monkeypatch.setattr(scaling, "N_WORKERS", [2])
    scaling.main(["--generated", "3000"])
    assert figures(capsys)["Each of 2 workers' CPU"] > 0


@pytest.mark.usefixtures("shared_servers")
def test_a_backlog_through_a_mapping_is_timed(monkeypatch, capsys):
    monkeypatch.setattr(sources, "SOURCES", {"Debezium": sources.SOURCES["Debezium"]})
    sources.main(["--generated", "3000"])
    assert figures(capsys)["Debezium"] > 0


@pytest.mark.usefixtures("shared_servers")
def test_answers_and_events_over_http_are_timed(monkeypatch, capsys):
    monkeypatch.setattr(over_http, "LOADS", {1: (5, 2), 1000: (1, 1)})
    monkeypatch.setattr(over_http, "N_RUNS", 1)
    over_http.main(["--generated", "20000"])
    assert len(re.findall(r"ratio \d", capsys.readouterr().out)) == 5


@pytest.mark.usefixtures("shared_servers")
def test_an_idle_worker_is_measured(monkeypatch, capsys):
    monkeypatch.setattr(idle, "SETTLE_S", 0)
    monkeypatch.setattr(idle, "WATCH_S", 0.1)
    idle.main()
    assert figures(capsys)["its resident memory"] > 0


def test_the_clients_and_commands_are_timed(monkeypatch, capsys):
    for name, small in {"N_EVENTS": 2000, "N_REQUESTS": 30, "N_STARTS": 1}.items():
        monkeypatch.setattr(client, name, small)
    client.main()
    works = [line.split("  ")[0] for line in capsys.readouterr().out.splitlines()]
    assert {"AsyncClient, all at once", "ask_many", "hybridcf status", "rate_many"} < set(works)


def test_the_file_commands_are_timed(monkeypatch, kafka, redis, tmp_path):
    monkeypatch.setattr(files, "N_CASES", 10)
    works = [work.split()[0] for work, *_ in files.measure(2000, tmp_path, kafka, redis)]
    assert works == ["load_dataset"] * 4 + ["import,", "export", "evaluate,"]
