"""A table's dates are read as spreadsheets write them, and no part of one is guessed in silence."""

import csv
import io
import time
from datetime import date, timedelta

import pytest
from logs import read


def table(*dates):
    text = io.StringIO()
    rows = (["box", "gemm", size, 8, 8, 0.5, each] for size, each in enumerate(dates, 1))
    csv.writer(text).writerows([["platform", "op", "m", "n", "k", "time_ms", "date"], *rows])
    reading = read(text.getvalue())
    assert [each.values("fw") for each in reading.records] == [[0.0005]] * len(dates)
    assert not reading.unreadable
    return reading


def dates(reading):
    return [each.date and each.date.isoformat().removesuffix("+00:00") for each in reading.records]


def days(reading):
    return [each and each[:10] for each in dates(reading)]


@pytest.mark.parametrize(
    "cell",
    [
        *("25/03/2024", "3/25/2024", "3/25/24", "25/03/24", "25.03.2024", "25.3.24", "25. 3. 2024"),
        *("25-03-2024", "03-25-24", "2024/03/25", "2024.3.25", "2024-3-25", "2024. 03. 25.", "2024-Mar-25"),
        *("25-Mar-24", "25MAR2024", "25 march 2024", "Mar 25, 2024", "Mar. 25, 2024", "March 25th, 2024"),
        *("Monday, March 25, 2024", "Mon 25/03/2024", "25\u00a0Mar\u00a02024", "2024-03-25", "2024-W13-1"),
        "\uff12\uff15/03/2024",
    ],
)
def test_the_spellings_of_a_day(cell):
    reading = table(cell)
    assert dates(reading) == ["2024-03-25T00:00:00"] and not reading.notes
    assert "UTC" in reading.assumptions[0]


@pytest.mark.parametrize(
    ("cell", "clock", "has_zone"),
    [
        ("3/25/24 2:30 PM", "14:30:00", False),
        ("3/25/2024, 2:30:15\u202fP.M.", "14:30:15", False),
        ("3/25/24 12:05 AM", "00:05:00", False),
        ("March 25, 2024 at 2pm", "14:00:00", False),
        ("25.03.2024 14:30:15,25", "14:30:15.250000", False),
        ("14:30 25-Mar-2024", "14:30:00", False),
        ("2024/03/25-18:40:25", "18:40:25", False),
        ("2024-03-25T14:30+01:00", "13:30:00", True),
        ("2024-03-25 14:30:00 UTC", "14:30:00", True),
        ("2024-03-25 14:30:00 +0100 CET", "13:30:00", True),
        ("25/03/2024 14:30Z", "14:30:00", True),
        ("25/03/2024 14:30 -05:30", "20:00:00", True),
        ("25/03/2024 14:30 GMT+1", "13:30:00", True),
        ("25/03/2024 14:30 UTC-03:00", "17:30:00", True),
        ("Mon Mar 25 14:30:00 UTC 2024", "14:30:00", True),
        ("Mon Mar 25 14:30:00 2024 +0100", "13:30:00", True),
        ("Mon, 25 Mar 2024 14:30:00 GMT", "14:30:00", True),
        ("Mon Mar 25 2024 14:30:00 GMT+0100 (Central European Standard Time)", "13:30:00", True),
    ],
)
def test_times_and_zones(cell, clock, has_zone):
    reading = table(cell)
    assert dates(reading) == [f"2024-03-25T{clock}"]
    assert any("UTC" in each for each in reading.assumptions) != has_zone


@pytest.mark.parametrize(
    ("cells", "wanted"),
    [
        (["25/03/2024", "02/04/2024"], ["2024-03-25", "2024-04-02"]),
        (["02/04/2024", "03/25/2024"], ["2024-02-04", "2024-03-25"]),
        (["25-Mar-24", "Apr 2, 2024"], ["2024-03-25", "2024-04-02"]),
        (["04/04/2024", "5/5/24"], ["2024-04-04", "2024-05-05"]),
        (["25/03/2024", "2024/04/02", "2024-04-03"], ["2024-03-25", "2024-04-02", "2024-04-03"]),
        (["24-03-25", "26-03-2025"], ["2025-03-24", "2025-03-26"]),
        (["24-03-25", "99-12-31"], ["2024-03-25", "1999-12-31"]),
    ],
)
def test_one_row_settles_the_order_for_the_column(cells, wanted):
    reading = table(*cells)
    assert days(reading) == wanted and not reading.notes


@pytest.mark.parametrize(
    "form", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y %I:%M %p", "%Y/%m/%d", "%d-%b-%y", "%B %d, %Y"]
)
def test_every_day_of_a_leap_year(form):
    year = [date(2012, 1, 1) + timedelta(each) for each in range(366)]
    assert days(table(*(each.strftime(form) for each in year))) == [each.isoformat() for each in year]


def test_an_order_that_no_row_settles_leaves_the_rows_undated():
    reading = table("04/04/2024", "02/04/2024", "25 Mar 2024", "2024-03-25", "03/04/2024", "31/02/2024")
    assert days(reading) == ["2024-04-04", None, "2024-03-25", "2024-03-25", None, None]
    unsettled, impossible = reading.notes
    assert unsettled.startswith("line 3: date '02/04/2024' could have the day first or the month first")
    assert "no row settles" in unsettled and "like 2024-03-25" in unsettled and "line 6" in unsettled
    assert impossible.startswith("line 7: date '31/02/2024' is not a date")


def test_a_short_date_with_dashes_may_start_with_its_year():
    reading = table("24-03-25")
    assert days(reading) == [None] and "the day first or the year first" in reading.notes[0]


def test_rows_that_contradict_each_other_are_named():
    reading = table("02/04/2024", "25/03/2024", "03/26/2024", "04/04/2024")
    assert days(reading) == [None, None, None, "2024-04-04"]
    (note,) = reading.notes
    assert "'25/03/2024' in line 3 has the day first, but '03/26/2024' in line 4 has the month first" in note


def test_joined_tables_each_have_their_own_order():
    one = "platform,op,m,n,k,time_ms,date\nA,gemm,1,2,3,4,{}\nA,gemm,1,2,3,4,02/04/2024\n"
    reading = read(one.format("25/03/2024") + one.format("03/25/2024"))
    assert days(reading) == ["2024-03-25", "2024-04-02", "2024-03-25", "2024-02-04"]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        *((each, "a day, a month and a year") for each in ("Mar-24", "25 March", "March 2024", "25/03")),
        *((each, "a day, a month and a year") for each in ("14:30", "Monday", "2024-03", "25 Mar 14:30")),
        *((each, "a day, a month and a year") for each in ("2024/25/03", "1/2/3", "30/12/1899", "soon")),
        *((each, "a day, a month and a year") for each in ("25/03/2024 1430", "25/03/2024 25:00")),
        *((each, "bare number") for each in ("45376", "45376.6", "240325", "25032024", "2024", "1.7E+09")),
        *((each, "bare number") for each in ("1711377000", "1701011212345", "202403251430")),
        ("25/03/2024 14:30 CST", "zone name CST"),
        ("25/03/2024 14:30 +23:00", "offset"),
        ("9" * 500, "500 characters"),
    ],
)
def test_what_is_not_a_whole_date_is_named_and_left_out(cell, cause):
    reading = table(cell)
    (note,) = reading.notes
    assert dates(reading) == [None] and note.startswith(f"line 2: date '{cell[:20]}") and cause in note


def test_eight_digits_are_a_date_with_a_stated_assumption():
    reading = table("20240325")
    assert days(reading) == ["2024-03-25"] and "eight digits" in reading.assumptions[1]


def test_the_century_is_fixed_and_stated():
    reading = table("25/03/68", "25/03/69")
    assert days(reading) == ["2068-03-25", "1969-03-25"]
    assert (
        "between 1969 and 2068" in reading.assumptions[1] and "ends with its year" in reading.assumptions[2]
    )


def test_the_zone_of_this_machine_has_no_say(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CST6")
        time.tzset()
        found = dates(table("25/03/2024 14:30 CST", "25/03/2024 14:30"))
    time.tzset()
    assert found == [None, "2024-03-25T14:30:00"]
