from benchmarks import rules


def test_every_rule_is_timed_on_every_list(monkeypatch):
    monkeypatch.setattr(rules, "N_ASKED", 1)
    monkeypatch.setattr(rules, "N_ROUNDS", 1)
    figures = rules.measure(100)
    assert figures.keys() == rules.LISTS.keys()
    assert all(seconds.keys() == {"none", *rules.RULES} for seconds in figures.values())
