from benchmarks import engine, signals
from hybridcf.generated import generate
from hybridcf.messages.kinds import KINDS
from hybridcf.models.adaptive.ranking.signals import SIGNALS


def test_every_kind_of_request_and_event_is_timed(monkeypatch):
    monkeypatch.setattr(engine, "generated", lambda size: generate(150, 200, 2500 + size))
    monkeypatch.setattr(engine, "N_TURNS", 1)
    monkeypatch.setattr(engine, "N_CALLS_A_TURN", 2)
    figures = engine.measure(100)
    assert all(small > 0 and large > 0 for small, large in figures.values())
    of_events = {"rate", "track", "register_user", "register_item", "merge_user", "erase_user", "erase_item"}
    assert {*KINDS, *of_events} < {name.partition(",")[0] for name in figures}


def test_every_signal_that_the_data_has_is_left_out_in_turn(monkeypatch, capsys):
    monkeypatch.setattr(signals, "data_argument", lambda _: generate(60, 100, 2500))
    signals.main()
    of_any_ratings = {signal.name for signal in SIGNALS if signal.source in ("paths", "sequences", "standing")}
    assert of_any_ratings < set(capsys.readouterr().out.split())
