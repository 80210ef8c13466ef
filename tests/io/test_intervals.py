"""`stop=`, against a plain expansion of every interval into its days."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuseq
from gpuseq.io.tables import grouping, intervals
from tests.io.helpers import read_saved, timed

NAMES = {"sequence": "id", "time": "start", "stop": "stop", "item": "item"}
PANDAS_PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}


def day_by_day(table, period):
    """What `timed` should give, from a table of dates."""
    expected = {}
    for id, rows in table.groupby("id"):
        stops = rows["stop"].fillna(pd.concat([rows["start"], rows["stop"]]).max())
        days = pd.DataFrame(
            {
                "item": rows["item"],
                "day": list(map(np.arange, *map(day_numbers, (rows["start"], stops + DAY)))),
            }
        ).explode("day")
        days["day"] = days["day"].astype(int)
        if period in PANDAS_PERIODS:
            periods = pd.to_datetime(days["day"], unit="D").dt.to_period(PANDAS_PERIODS[period])
            days["day"] = day_numbers(periods.dt.start_time)
        elif period:
            days["day"] -= (days["day"] - days["day"].min()) % int(period[:-1])
        active = {}
        for day, item in zip(days["day"].tolist(), days["item"].tolist(), strict=True):
            active.setdefault(day, set()).add(item)
        expected[id] = [
            (day, active[day]) for day in sorted(active) if period or active.get(day - 1) != active[day]
        ]
    return expected


DAY = pd.Timedelta(days=1)


def day_numbers(dates):
    return dates.to_numpy().astype("M8[D]").astype(int)


ROWS = st.lists(
    st.tuples(
        st.integers(0, 2), st.integers(-40, 40), st.none() | st.integers(0, 45), st.sampled_from("abc")
    ),
    min_size=1,
)


@given(ROWS, st.sampled_from([None, None, None, "1d", "7d", *PANDAS_PERIODS]))
def test_any_intervals_agree_with_their_days(monkeypatch, rows, period):
    monkeypatch.setattr(grouping, "BLOCK_BITS", 2)
    monkeypatch.setattr(intervals, "_CODES_AT_ONCE", 5)
    table = pd.DataFrame(rows, columns=["id", "start", "stop", "item"])
    table["stop"] = pd.to_datetime(table["start"] + table["stop"].astype(float), unit="D")
    table["start"] = pd.to_datetime(table["start"], unit="D")
    X = gpuseq.from_events(table, **NAMES, period=period)
    assert timed(X) == day_by_day(table, period)
    assert not X.times[X.sequence_offsets[:-1]].any()


@pytest.mark.parametrize("period", [None, "month"])
def test_real_conditions_agree_with_their_days(data, period):
    path, names = data / "synthea-conditions.csv", {"PATIENT": "id", "START": "start", "STOP": "stop"}
    table = pd.read_csv(path, parse_dates=["START", "STOP"], dtype={"CODE": str})
    X = gpuseq.read(path, sequence="patient", time="start", stop="stop", item="code", period=period)
    table = table.rename(columns=names | {"CODE": "item"})
    assert timed(X) == day_by_day(table, period)


def read_rows(folder, rows, **options):
    return read_saved(folder, "a.csv", "id,start,stop,item\n" + rows.replace(" / ", "\n"), **NAMES, **options)


def test_a_gap_has_no_set_and_touching_intervals_make_none(tmp_path):
    X = read_rows(tmp_path, "p,1,3,a / p,4,5,a / p,10,,a / p,12,13,b / p,11,11,a")
    assert timed(X) == {"p": [(1, {"a"}), (10, {"a"}), (12, {"a", "b"})]}
    assert timed(read_rows(tmp_path, "p,0.5,2.5,a / p,2.9,7,b", period=5)) == {
        "p": [(0, {"a", "b"}), (5, {"b"})]
    }


@pytest.mark.parametrize(
    "rows",
    [
        "p,2024-01-02,2024-01-13,a / p,2024-01-03,,b",
        "p,2024-01-03,NA,b / p,2024-01-02 23:00,2024-01-13,a",
        "p,2024-01-03T23:30:00-05:00,,b / p,2024-01-02T00:30:00+01:00,2024-01-13T10:00:00Z,a",
        "p,2024-01-02T10:00:00Z,2024-01-13,a / p,2024-01-03T10:00:00Z,,b",
        "p,02/01/2024,13/01/2024,a / p,03/01/2024,,b",
        "p,01/02/2024,01/13/2024,a / p,01/03/2024,,b",
        "p,20240102,20240113,a / p,20240103,,b",
    ],
)
def test_starts_and_stops_in_any_spelling_are_local_days(tmp_path, rows):
    second = (date(2024, 1, 2) - date(1970, 1, 1)).days
    assert timed(read_rows(tmp_path, rows)) == {"p": [(second, {"a"}), (second + 1, {"a", "b"})]}


def test_stops_before_starts_are_counted_or_skipped(tmp_path):
    rows = "p,1,2,a / p,5,4,b;c / q,9,1,d / r,1,,a"
    with pytest.raises(ValueError, match=r"2 rows have a stop before.*line 3 \(start 5, stop 4\).*skip"):
        read_rows(tmp_path, rows, item_separator=";")
    X = read_rows(tmp_path, rows, item_separator=";", missing="skip", label="id")
    assert (timed(X), X.items, list(X.labels)) == ({"p": [(1, {"a"})], "r": [(1, {"a"})]}, ("a",), ["p", "r"])
    assert len(read_rows(tmp_path, "q,9,1,d", missing="skip")) == 0


def test_a_stop_on_the_day_of_its_start_is_not_before_it(tmp_path):
    assert read_rows(tmp_path, "p,2024-01-02 14:00,2024-01-02,a")[0] == [{"a"}]


def test_a_bad_stop_is_named(tmp_path):
    with pytest.raises(ValueError, match="line 4: the time 'ongoing'"):
        read_rows(tmp_path, "p,2024-01-02,,a / p,2024-01-02,2024-01-20,b / p,2024-01-02,ongoing,c")


def test_an_empty_list_is_nothing_active():
    table = pd.DataFrame({"id": [1, 1, 2], "start": 1, "stop": [9, 3, 3], "item": [[], ["a"], []]})
    assert timed(gpuseq.from_events(table, **NAMES, period=2)) == {1: [(1, {"a"}), (3, {"a"})], 2: []}


def test_the_time_spanned_costs_nothing(tmp_path):
    X = read_rows(tmp_path, f"p,0,{10**18},a / p,{10**15},{10**15},b")
    assert timed(X) == {"p": [(0, {"a"}), (10**15, {"a", "b"}), (10**15 + 1, {"a"})]}
    with pytest.raises(ValueError, match=r"sequence 'p' would have more sets than the limit.*stop empty"):
        read_rows(tmp_path, f"p,0,{10**7},a", period=1)


def test_a_result_past_memory_is_refused_before_it_is_made():
    first, count = date(2000, 1, 1), 400_000
    table = pd.DataFrame({"id": range(count), "start": first, "stop": first + timedelta(249_999), "item": 1})
    with pytest.raises(MemoryError, match=r"100,000,000,000 sets.*longer period"):
        gpuseq.from_events(table, **NAMES, period="day")


@pytest.mark.parametrize("period", [None, "month"])
@pytest.mark.parametrize(
    ("layout", "stop"),
    [
        *(("%Y-%m-%d", stop) for stop in ("9999-12-31", "2999-01-01", "2099-12-31", "2262-04-11")),
        ("%Y-%m-%d 10:00:00", "9999-12-31 23:59:59"),
        ("%d/%m/%Y", "31/12/4712"),
        ("%Y%m%d", "29991231"),
    ],
)
def test_a_date_that_stands_for_not_ended_is_no_stop(tmp_path, layout, stop, period):
    rows = "p,{1:{0}},{4},a / p,{2:{0}},{3:{0}},b / p,{2:{0}},,c"
    days = layout, date(2024, 1, 13), date(2024, 2, 14), date(2024, 3, 15)
    given, empty = (timed(read_rows(tmp_path, rows.format(*days, own), period=period)) for own in (stop, ""))
    assert given == empty


@pytest.mark.parametrize(
    ("start", "stop", "years"),
    [("2020-01-01", "2118-12-31", 99), ("2097-05-01", "2099-12-31", 3), ("3000-01-01", "3001-01-01", 2)],
)
def test_a_long_lease_and_a_shifted_calendar_keep_their_stops(tmp_path, start, stop, years):
    assert read_rows(tmp_path, f"p,{start},{stop},a", period="year").lengths[0] == years


def test_a_stop_that_is_no_date_leaves_no_start_a_number(tmp_path):
    with pytest.raises(ValueError, match="a stop or an origin is no such date"):
        read_rows(tmp_path, "p,20240113,99999999,a / p,20240214,20240315,b")
