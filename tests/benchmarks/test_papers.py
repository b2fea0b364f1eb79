import sys

import pytest

from benchmarks import papers, rating_terms
from hybridcf.generated import generate


@pytest.fixture
def printed(monkeypatch, capsys):
    def run(module, *arguments):
        monkeypatch.setattr(sys, "argv", ["benchmark", *arguments])
        monkeypatch.setattr(module, "load_dataset", lambda _: generate(60, 100, 2500))
        monkeypatch.setattr(papers, "_N_ASKED", 3)
        module.main()
        return capsys.readouterr().out

    return run


def test_the_timings_cover_every_model(printed):
    output = printed(papers, "ratings")
    assert all(f"{model}: " in output for model in ("adaptive", "threshold", "preference"))


def test_leaving_out_every_neighbourhood_costs_accuracy(printed):
    [line] = [line for line in printed(rating_terms, "ratings").splitlines() if line.startswith("items, users")]
    assert float(line.split()[-1]) > 0
