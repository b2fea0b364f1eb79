from datetime import datetime

import pytest

from hybridcf.files import FileError, delimited


@pytest.fixture
def times(read):
    def times(*cells, **options):
        data, report = read("user;item;rating;date\n" + "".join(f"u;i;4;{cell}\n" for cell in cells), **options)
        assert report.n_rejected == len(cells) - len(data)
        return data.times.tolist()

    return times


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    "cell",
    [
        "1700000000",
        "1700000000.0",
        "1700000000000",
        "1700000000000000",
        "1700000000000000000",
        "2023-11-14T22:13:20Z",
        "2023-11-14 22:13:20+00",
        "2023-11-15T03:43:20+05:30",
        "2023-11-14T17:13:20.000-0500",
        "2023-11-14 22:13:20 UTC",
        "2023/11/14 10:13:20 PM GMT",
        "Tue, 14 Nov 2023 23:13:20 +0100",
        "November 14, 2023 10:13:20\u202fpm UTC",
        "14.11.2023 22:13:20Z",
        "11/14/23 22:13:20Z",
    ],
)
def test_every_spelling_of_one_moment(times, cell):
    assert times(cell) == [1700000000]
    assert times(cell, "1600000000", "") == [1700000000, 1600000000, 0]


def test_a_time_of_day_needs_its_zone(times):
    with pytest.raises(FileError, match=r"line 3: date '2024-07-01 12:00' has no time zone.*timezone="):
        times("2024-01-01T12:00Z", "2024-07-01 12:00")
    assert times("2024-01-01 12:00", "2024-07-01 12:00", "2024-07-01T12:00Z", timezone="Europe/Paris") == [
        at("2024-01-01T11:00Z"),
        at("2024-07-01T10:00Z"),
        at("2024-07-01T12:00Z"),
    ]


def test_a_bare_date_is_midnight(times):
    assert times("2024-02-29", "29 Feb 2024") == 2 * [at("2024-02-29T00:00Z")]
    assert times("2024-02-29", timezone="Asia/Tokyo") == [at("2024-02-28T15:00Z")]


def test_twelve_o_clock(times):
    assert times("1970-01-01 12:30 AM", "1970-01-01 12:30 PM", timezone="UTC") == [1800, 45000]


def test_day_and_month_are_never_guessed(times):
    with pytest.raises(FileError, match=r"line 3: date '01/02/2024' may start with the day or the month.*dates='dmy'"):
        times("01/01/2024", "01/02/2024")
    assert times("01/02/2024", dates="dmy") == [at("2024-02-01T00:00Z")]
    assert times("01/02/2024", dates="mdy") == [at("2024-01-02T00:00Z")]
    assert times("01/02/2024", "13/02/2024")[0] == at("2024-02-01T00:00Z")
    assert times("01/02/2024", "02/13/2024")[0] == at("2024-01-02T00:00Z")


@pytest.mark.parametrize("chunk_characters", [1, 1 << 20])
def test_a_file_that_mixes_both_orders_stops(times, monkeypatch, chunk_characters):
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", chunk_characters)
    with pytest.raises(FileError, match=r"line 4: date '02/13/2024' has its day and month the other way round"):
        times("13/02/2024", "01/02/2024", "02/13/2024")


@pytest.mark.parametrize(("cell", "dates"), [("45244", "excel"), ("20231114", "ymd"), ("23-11-14", "ymd")])
def test_numbers_that_may_not_be_seconds_need_a_flag(times, cell, dates):
    with pytest.raises(FileError, match=f"line 2: date '{cell}'.*dates='{dates}'"):
        times(cell)
    assert times(cell, dates=dates) == [at("2023-11-14T00:00Z")]


@pytest.mark.parametrize("cell", ["202311140930", "20231114093000"])
def test_a_day_and_time_in_bare_digits_are_not_taken_for_milliseconds(times, cell):
    with pytest.raises(FileError, match=f"line 2: date '{cell}'.*dates='ymd'"):
        times(cell)
    assert times(cell, dates="ymd", timezone="UTC") == [at("2023-11-14T09:30Z")]


def test_a_spreadsheet_serial_with_a_time_of_day(times):
    assert times("45244,5", dates="excel", timezone="Europe/Paris") == [at("2023-11-14T11:00Z")]
    assert times("45244", dates="unix") == [45244]


def test_impossible_dates_are_rejected(times):
    assert times("2023-02-30", "2023-01-01 25:00Z", "31/31/2020", "1 Foo 2020", "1e30", "#VALUE!") == []
