from benchmarks import many


def test_it_times_both_ways(capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["many", "--users", "200"])
    many.main()
    assert "times as fast" in capsys.readouterr().out
