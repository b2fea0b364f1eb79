import math

import pytest

from worker.settings import Settings, SettingsError


@pytest.mark.parametrize(
    "wrong",
    [
        {"namespace": "shop.recommendations"},
        {"namespace": "a:b"},
        {"namespace": ""},
        {"redis": "127.0.0.1:6379"},
        {"rating_max": 0},
        {"rating_min": math.nan},
        {"events": "watched_half"},
        {"events": "a=play,a=hide"},
        {"tune_interval_s": -1},
        {"http_port": 0},
        {"http_token": "short"},
        {"http_write_token": "short"},
        {"http_write_token": "one-token-for-both", "http_token": "one-token-for-both"},
        {"http_token": " " * 20},
        {"http_write_token": "one-token-for-both\n", "http_token": "one-token-for-both"},
        {"log_format": "xml"},
    ],
)
def test_a_setting_that_cannot_work_is_named(wrong):
    with pytest.raises(SettingsError, match=f"^HYBRIDCF_{next(iter(wrong)).upper()} "):
        Settings(**wrong)


@pytest.mark.parametrize("events", ["a=b", "=play", "view=play", "a=play;b=hide"])
def test_an_event_that_cannot_be_declared_stops_the_start(events):
    with pytest.raises(SettingsError, match=r"^HYBRIDCF_EVENTS: "):
        Settings(events=events)


def test_declared_events_may_be_spaced_out():
    names = Settings(events=" watched_half = play, Thumbs Down=dislike,").event_names
    assert names.declared == {"watched_half": "play", "Thumbs Down": "dislike"}


def test_secrets_stay_out_of_repr():
    secret = "correct-horse-battery"
    assert secret not in repr(Settings(redis=f"redis://:{secret}@localhost", http_token=secret, kafka_password=secret))
