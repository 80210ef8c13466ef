"""Times on their way out, and back in."""

from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuseq
from tests.io.helpers import by_id, exactly

KEPT = Path(__file__).parents[1]
TIMES = [
    st.integers(-3, 3),
    st.sampled_from([310124, 10224, 20240131, 20240230, 202311, 202312, 202401, 2**53]),
    st.sampled_from([0.25, 1.5, 11.2023, 1.2024, 2023.1, 2023.11, 1e-7]),
    st.dates(date(1, 1, 1)),
    st.datetimes(datetime(2020, 1, 1), datetime(2030, 1, 1)),
    st.integers(0, 10**9).map(lambda seconds: datetime(2150, 1, 1) + timedelta(seconds=seconds)),
]


@st.composite
def timed_collections(draw):
    items = st.sampled_from(["a", "b", "['a']", "a, b", "b, a"])
    nested = draw(
        st.lists(st.lists(st.sets(items, max_size=2), max_size=3), min_size=1, max_size=3).filter(any)
    )
    kind, ids = draw(st.sampled_from(TIMES)), draw(st.permutations(["p", "q", "r", "NA"]))[: len(nested)]
    times = [sorted(draw(st.lists(kind, min_size=len(sets), max_size=len(sets)))) for sets in nested]
    origin = draw(st.sampled_from(["first", "last", "calendar", {id: draw(kind) for id in ids}]))
    return gpuseq.pack(nested, ids, draw(st.sampled_from([None, ids])), times).with_origin(origin)


def clock(X):
    return repr((None if X.times is None else (X.times.tolist(), X.origins.tolist()), X.dated))


@pytest.mark.parametrize("format", ["parquet", "spmf", "json", "jsonl"])
@given(timed_collections(), st.booleans())
def test_whole_formats_keep_times_exactly(tmp_path, format, X, with_untimed):
    X = gpuseq.concat([X, {"s": [["a"]]}]) if with_untimed else X
    gpuseq.write(X, path := tmp_path / f"a.{format}")
    assert (exactly(back := gpuseq.read(path)), clock(back)) == (exactly(X), clock(X))


@pytest.mark.parametrize("target", ["csv", "pyarrow", "pandas", "polars"])
@given(timed_collections())
def test_tables_read_back_with_their_times(tmp_path, target, X):
    if target == "csv":
        gpuseq.write(X, tmp_path / "a.csv")
    back = (
        gpuseq.read(tmp_path / "a.csv")
        if target == "csv"
        else gpuseq.from_events(gpuseq.to_events(X, target))
    )
    assert (by_id(back), back.dated) == (by_id(X), X.dated)
    back, filled, error = (
        back.by_id(X.ids),
        X.lengths > 0,
        4 * np.spacing(abs(X.origins).max() + abs(X.times).max()),
    )
    assert back.times == pytest.approx(X.times, rel=0, abs=error)
    assert back.origins[filled] == pytest.approx(X.origins[filled], rel=0, abs=error)


@pytest.mark.parametrize(
    ("times", "origin", "lines"),
    [
        ([-5, 7], "first", "sequence,time,item / p,-5,a / p,7,b"),
        (["2024-01-31", "2024-02-01"], "first", "sequence,time,item / p,2024-01-31,a / p,2024-02-01,b"),
        (
            ["2024-01-31", "2024-02-01 09:10"],
            "first",
            "sequence,time,item / p,2024-01-31 00:00:00,a / p,2024-02-01 09:10:00,b",
        ),
        ([5, 5], "first", "sequence,time,item,set_position / p,5,a,0 / p,5,b,1"),
        ([5, 7.5], "last", "sequence,time,item,time_origin / p,5.0,a,7.5 / p,7.5,b,7.5"),
    ],
)
def test_a_table_has_only_the_columns_that_it_needs(tmp_path, times, origin, lines):
    gpuseq.write(gpuseq.pack({"p": "ab"}, times=[times]).with_origin(origin), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().splitlines() == lines.split(" / ")


def test_a_written_table_may_be_shuffled_named_and_regrouped():
    X = gpuseq.pack({"p": "abc"}, times=[["2024-01-30", "2024-01-30", "2024-01-31"]])
    events = gpuseq.to_events(X, "pandas")[::-1]
    assert events["time"].dt.day.tolist() == [31, 30, 30]
    assert list(gpuseq.from_events(events, "sequence", "time", "item")) == list(X)
    assert gpuseq.from_events(events, period="month")[0] == [{"a", "b", "c"}]
    with pytest.raises(ValueError, match="1 row has no id, time or item"):
        gpuseq.from_events(events.assign(time=events["time"].shift()))


def test_a_file_of_sequences_takes_a_period(tmp_path):
    times = [[], ["2024-01-30", "2024-01-31", "2024-02-09"]]
    X = gpuseq.pack({"q": [], "NA": [["7"], [7], []]}, labels="xy", times=times)
    gpuseq.write(X, path := tmp_path / "a.parquet")
    merged = gpuseq.read(path, period="month", origin="last")
    assert exactly(merged) == exactly(gpuseq.pack({"q": [], "NA": [["7", 7], []]}, labels="xy"))
    assert merged.times.tolist() == [-31, 0]


def test_parquet_keeps_its_times_through_pandas_and_checks_them(tmp_path):
    X = gpuseq.pack({"p": "a", "q": "ab"}, times=[["2024-01-30"], ["2024-01-30", "2024-02-09"]])
    gpuseq.write(X, path := tmp_path / "a.parquet")
    part = pd.read_parquet(path)[1:]
    part.to_parquet(path)
    assert clock(gpuseq.read(path)) == clock(X[1:])
    for times, message in ([0.0], "a time for each set"), ([1.0, 0.0], "set 1 is out of order"):
        part.assign(times=[times]).to_parquet(path)
        with pytest.raises(ValueError, match=message):
            gpuseq.read(path)


def test_stored_files_of_each_version_open():
    """Never regenerate these files: they stand for those that users hold."""
    assert gpuseq.read(KEPT / "parquet/format-1.parquet").times is None
    for name in "parquet/format-2.parquet", "spmf/format-2.spmf":
        X = gpuseq.read(KEPT / name)
        assert (by_id(X), list(X.labels)) == ({"p": [{"a", 7}, set(), {"b"}], "q": []}, ["x", "y"])
        assert clock(X) == repr((([-1.0, 0.5, 0.5], [19753.0, 0.0]), True))
