import importlib

import pytest

from benchmarks.measuring import generated


@pytest.mark.parametrize(("name", "peer"), [("peers", "rtrec SLIM"), ("quality", "implicit ALS")])
def test_the_peers_are_measured_beside_us(name, peer, monkeypatch, capsys):
    pytest.importorskip("implicit", reason="the peers come with the extra `bench`")
    module = importlib.import_module(f"benchmarks.{name}")
    monkeypatch.setattr(module, "data_argument", lambda _: generated(3000))
    module.main()
    assert peer in capsys.readouterr().out
