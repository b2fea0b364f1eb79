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
        {"tune_interval_s": -1},
        {"http_port": 0},
        {"http_token": "short"},
        {"log_format": "xml"},
    ],
)
def test_a_setting_that_cannot_work_is_named(wrong):
    with pytest.raises(SettingsError, match=f"^HYBRIDCF_{next(iter(wrong)).upper()} "):
        Settings(**wrong)


def test_secrets_stay_out_of_repr():
    secret = "correct-horse-battery"
    assert secret not in repr(Settings(redis=f"redis://:{secret}@localhost", http_token=secret, kafka_password=secret))
