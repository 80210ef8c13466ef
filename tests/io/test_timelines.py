"""The times that reading keeps: their units, origins and periods."""

from datetime import UTC, date, datetime, time, timedelta
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuseq
from tests.io.helpers import COLUMNS, read_saved, timed

JAN_31 = (date(2024, 1, 31) - date(1970, 1, 1)).days


def from_times(times, origins=None, **options):
    frame = pd.DataFrame({"customer": 1, "date": times, "sku": range(len(times)), "born": origins})
    return gpuseq.from_events(frame, **COLUMNS, **options)


def facts(X):
    return X.times.tolist(), X.origins.tolist(), X.dated


@pytest.mark.parametrize(
    ("texts", "date_format"),
    [
        ("2024-01-31,2024-02-01 12:00,2024-03-01", None),
        ("31/01/2024,01/02/2024 12:00,01/03/2024", None),
        ("310120240000,010220241200,010320240000", None),
        ("2024-01-31T01:00+01:00,2024-02-01T07:00-05:00,2024-03-01T00:00Z", None),
        ("1706659200,1706788800,1709251200", "unix"),
        ("1706659200000,1706788800000,1709251200000", "unix-ms"),
        ("45322,45323.5,45352", "excel"),
    ],
)
def test_dates_count_in_days_from_the_first_set(tmp_path, texts, date_format):
    rows = "".join(f"1,{text},x\n" for text in texts.split(",")[::-1])
    saved = read_saved(tmp_path, "a.csv", "customer,date,sku\n" + rows, **COLUMNS, date_format=date_format)
    for X in saved, from_times(texts.split(","), date_format=date_format):
        assert facts(X) == ([0, 1.5, 30], [JAN_31], True)


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([7, -5], ([0, 12], [-5], False)),
        (np.array([100, -100], np.int8), ([0, 200], [-100], False)),
        ([0.25, 2.0], ([0, 1.75], [0.25], False)),
        ([2**62 + 1, 2**62], ([0, 1], [2**62], False)),
        ([-(2**63), 2**63 - 1], ([0, 2**64], [-(2**63)], False)),
        (np.array([2**63 + 3, 2**63], np.uint64), ([0, 3], [2**63], False)),
        ([str(10**30), str(10**30 + 2)], ([0, 2], [1e30], False)),
        ([timedelta(days=2), timedelta(hours=12)], ([0, 1.5], [0.5], False)),
        ([time(6), time(18)], ([0, 0.5], [0.25], False)),
        (pd.to_datetime([JAN_31 * 86_400 * 10**9 + n for n in (0, 1)]), ([0, 1 / 86_400e9], [JAN_31], True)),
        (pd.to_datetime(["1700-01-01", "2200-01-01"]).as_unit("ns"), ([0, 182_621], [-98_615], True)),
        (pd.period_range("1970-02", periods=2, freq="M"), ([0, 28], [31], True)),
        (pd.Categorical(["mid", "top"], ["low", "mid", "high", "top"], True), ([0, 2], [1], False)),
        (pd.Categorical([2, 10], [2, 10], True), ([0, 8], [2], False)),
    ],
)
def test_every_type_of_time(times, expected):
    assert facts(from_times(times)) == expected


def test_steps_count_their_columns_and_rows_have_no_time(tmp_path):
    content, names = "id,m0,m1,m2,m3,born\np,a,,b,c,2\nq,,,,,\n", {"sequence": "id", "steps": "m0:m3"}

    def read(**options):
        return read_saved(tmp_path, "a.csv", content, **options, missing="skip")

    assert timed(read(**names)) == {"p": [(0, {"a"}), (2, {"b"}), (3, {"c"})], "q": []}
    assert timed(read(**names, period=2))["p"] == [(0, {"a"}), (2, {"b", "c"})]
    assert read(**names, origin="born").times.tolist() == [-2, 0, 1]
    assert read(sequence="id", time="row", item="m0").times is None
    with pytest.raises(ValueError, match="need a column of times"):
        read(sequence="id", time="row", item="m0", origin="last")


@pytest.mark.parametrize(
    ("times", "date_format"),
    [
        (["01/02/2024", "01/03/2024"], "%d/%m/%Y"),
        ([202311, 202312, 202401], "%Y%m"),
        ([22024, 32024, 42024], "%m%Y"),
    ],
)
def test_times_that_tell_only_their_order_are_not_guessed(times, date_format):
    X = from_times(times)
    assert (X[0], np.isnan(X.times).all()) == ([{row} for row in range(len(times))], True)
    for options in {"origin": "last"}, {"period": 7}:
        with pytest.raises(ValueError, match="date_format="):
            from_times(times, **options)
    assert from_times(times, date_format=date_format).times[1] in (29, 30)


@pytest.mark.parametrize(
    ("period", "starts"),
    [
        ("day", "1969-12-31 1970-01-04 1970-03-31 1970-04-01"),
        ("week", "1969-12-29 1970-03-30"),
        ("month", "1969-12-01 1970-01-01 1970-03-01 1970-04-01"),
        ("quarter", "1969-10-01 1970-01-01 1970-04-01"),
        ("year", "1969-01-01 1970-01-01"),
        ("30d", "1969-12-31T12 1970-03-31T12"),
    ],
)
def test_a_period_is_at_its_start(period, starts):
    X = from_times(["1969-12-31 12:00", "1970-01-04 23:59", "1970-03-31 12:00", "1970-04-01"], period=period)
    assert [day for day, _ in timed(X)[1]] == (np.array(starts.split(), "M8[h]").astype(int) / 24).tolist()


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(-30, 30), st.integers(0, 3)), min_size=1),
    st.sampled_from([None, "first", "last", "calendar", "born"]),
    st.sampled_from([None, 1, 7, 2.5]),
    st.sampled_from([1, 10]),
)
def test_origins_and_periods_agree_with_a_reference(rows, origin, period, parts):
    table = pd.DataFrame(rows, columns=list(COLUMNS.values()))
    table["born"] = table["customer"] * 3 - 2
    table["date"] = table["date"] / parts if parts > 1 else table["date"]
    X = gpuseq.from_events(table, **COLUMNS, origin=origin, period=period)
    for id, sequence in zip(X.ids, X, strict=True):
        events = [(Fraction(time, parts), item) for owner, time, item in rows if owner == id]
        start = {"last": max(events)[0], "calendar": 0, "born": int(id) * 3 - 2}.get(origin, min(events)[0])
        sets = {}
        for when, item in sorted(events):
            sets.setdefault(
                (when - start) // Fraction(period) * period if period else when - start, set()
            ).add(item)
        assert sequence == list(sets.values())
        assert [sequence.origin, *sequence.times] == pytest.approx([float(t) for t in (start, *sets)])


def test_an_origin_may_be_coarser_or_finer_than_the_times():
    noon, day = datetime(2024, 1, 31, 12), date(2024, 1, 30)
    for times, origin, since in [
        (pd.to_datetime([noon]).as_unit("ns"), day, 1.5),
        (pd.to_datetime([noon]).as_unit("ns"), "1524-01-31", (noon - datetime(1524, 1, 31)) / timedelta(1)),
        ([noon.replace(tzinfo=UTC)], "30/01/2024", 1.5),
        (["2024-01-30"], noon, -1.5),
    ]:
        assert from_times(times, origin, origin="born").times.tolist() == [since]
    assert from_times([noon], noon, origin="born", period="day").times.tolist() == [0]


def test_each_sequence_has_one_origin(tmp_path):
    def read(rows, header="customer,date,sku,born", **options):
        return read_saved(tmp_path, "a.csv", "\n".join([header, *rows.split()]), **COLUMNS, **options)

    rows = "p,5,x, p,7,y,6 q,1,z, r,1,x,0"
    with pytest.raises(ValueError, match=r"1 sequence has no origin.*'q'.*line 4.*skip"):
        read(rows, origin="born")
    X = read(rows, origin="born", missing="skip")
    assert (list(X.ids), X.items, facts(X)) == (["p", "r"], ("x", "y"), ([-1, 1, 1], [6, 0], False))
    with pytest.raises(ValueError, match="line 3: sequence 'p' has the origin 2, and elsewhere the origin 1"):
        read("p,5,x,1 p,7,y,2", origin="born")
    with pytest.raises(ValueError, match=r"line 2: the time '2024-01-31.*not a number"):
        read("p,5,x,2024-01-31", origin="born")
    assert read("p,5,x,1", "customer,date,sku,Last", origin="last").times.tolist() == [4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(
            ({"period": period}, "period= must be")
            for period in (0, -7, True, "7 weeks", float("nan"), "1e999")
        ),
        ({"period": "7d"}, "needs dates"),
        ({"period": 0.5, "stop": "date"}, "whole days or units"),
        ({"origin": "frist"}, "no column 'frist'"),
        ({"origin": {1: 5}}, "with_origin"),
    ],
)
def test_wrong_periods_and_origins_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        from_times([1, 2], **options)


def test_zones_count_by_the_instant():
    moments = [datetime(2024, 11, 3, hour, 30, tzinfo=UTC) for hour in (3, 6)]
    times = pa.array(moments, pa.timestamp("us", "America/New_York"))
    events = pa.table({"customer": [1, 1], "date": times, "sku": [0, 1]})
    assert gpuseq.from_events(events, **COLUMNS).times.tolist() == [0, 1 / 8]
    assert gpuseq.from_events(events, **COLUMNS, period="day").times.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.spmf", "<10> 1 -1 <15> 2 -1 <15> 3 -1 -2\n-2"),
        ("a.jsonl", '{"sets": [[1], [2], [3]], "times": [10, 15, 15]}\n{"sets": [], "times": []}'),
    ],
)
def test_times_in_files_of_sequences(tmp_path, name, content):
    assert timed(read_saved(tmp_path, name, content)) == {0: [(10, {1}), (15, {2}), (15, {3})], 1: []}
    assert read_saved(tmp_path, name, content, origin="last").times.tolist() == [-5, 0, 0]
    with pytest.raises(ValueError, match="needs sequence="):
        read_saved(tmp_path, name, content, stop="end")
    for wrong in content.replace("10", "20"), content.replace("<10>", "").replace("10, ", ""):
        X = read_saved(tmp_path, name, wrong)
        assert (X[0], np.isnan(X.times).all()) == ([{1}, {2}, {3}], True)


def test_baskets_count_their_events(tmp_path):
    content = "1 20 1 c\n1 10 1 a\n1 15 1 b\n"
    assert timed(read_saved(tmp_path, "a.txt", content)) == {1: [(10, {"a"}), (15, {"b"}), (20, {"c"})]}
    assert read_saved(tmp_path, "a.txt", content, period=10)[0] == [{"a", "b"}, {"c"}]


def test_several_files_keep_their_times(tmp_path):
    for name, content in {
        "a.csv": "customer,date,sku\np,2024-02-01,x",
        "b.csv": "customer,date,sku\np,2024-01-31 12:00,y",
        "a.spmf": "<3> 1 -1 <5> 2 -1 -2",
        "b.spmf": "<1> 3 -1 <9> 1 -1 -2",
    }.items():
        (tmp_path / name).write_text(content)
    assert facts(gpuseq.read(tmp_path / "*.csv", **COLUMNS)) == ([0, 0.5], [JAN_31 + 0.5], True)
    assert facts(gpuseq.read(tmp_path / "*.spmf")) == ([0, 2, 0, 8], [3, 1], False)
