from collections import defaultdict
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuseq
from tests.io.helpers import COLUMNS, by_id

FRAMES = {
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "polars": pl.DataFrame,
    "lazy polars": pl.LazyFrame,
    "arrow": pa.table,
}


@pytest.fixture(params=FRAMES)
def frame(request):
    return lambda **columns: FRAMES[request.param](columns)


def reference(rows):
    sets = defaultdict(lambda: defaultdict(set))
    for customer, time, item in rows:
        if None not in (customer, time, item):
            sets[customer][time].add(item)
    return {customer: [sets[customer][time] for time in sorted(sets[customer])] for customer in sorted(sets)}


@given(
    st.lists(
        st.tuples(
            st.sampled_from([9, 10, -1, None]),
            st.sampled_from([9, 10, -5, 0, None]),
            st.sampled_from(["007", "7", "NA", None]),
        )
    )
)
def test_any_rows_group_as_the_reference_does(frame, rows):
    columns = {name: [row[at] for row in rows] for at, name in enumerate(COLUMNS.values())}
    X = gpuseq.from_events(frame(**columns), **COLUMNS, missing="skip")
    assert list(by_id(X).items()) == list(reference(rows).items())


def test_a_table_of_several_blocks():
    rng = np.random.default_rng(0)
    customers = np.r_[np.full(70_000, 5), np.arange(70_000), rng.integers(100, size=10_000)]
    rows = rng.permutation(np.c_[customers, rng.integers(40, size=(len(customers), 2))])
    X = gpuseq.from_events(pd.DataFrame(rows, columns=list(COLUMNS.values())), **COLUMNS)
    expected = gpuseq.pack(reference(rows.tolist()))
    assert np.array_equal(X.ids, expected.ids)
    assert np.array_equal(X.lengths, expected.lengths)
    assert np.array_equal(X.set_sizes, expected.set_sizes)
    assert list(X[::997]) + list(X[:100]) == list(expected[::997]) + list(expected[:100])


def test_dates_and_fine_times(frame):
    days = frame(
        customer=["a"] * 3, date=[date(2024, 2, 1), date(1969, 1, 31), date(2024, 2, 29)], sku=[0, 1, 2]
    )
    assert gpuseq.from_events(days, **COLUMNS, period="month")[0] == [{1}, {0, 2}]
    fine = frame(customer=["a"] * 2, date=[2**62 + 1, 2**62], sku=[0, 1])
    assert gpuseq.from_events(fine, **COLUMNS)[0] == [{1}, {0}]
    packed = frame(customer=["a"] * 2, date=[20240131, 20240101], sku=[0, 1])
    assert gpuseq.from_events(packed, **COLUMNS, period="month")[0] == [{0, 1}]


@pytest.mark.parametrize("convert", [pa.Table.to_pandas, pl.from_arrow, pa.table])
def test_zones_order_by_the_instant_and_group_by_the_local_day(convert):
    # 23:00 on 2 November in New York, then 1:30 twice as the clocks go back.
    moments = [datetime(2024, 11, 3, hour, minute, tzinfo=UTC) for hour, minute in [(3, 0), (6, 30), (5, 30)]]
    times = pa.array(moments, pa.timestamp("us", "America/New_York"))
    events = convert(pa.table({"customer": [1] * 3, "date": times, "sku": [0, 1, 2]}))
    assert gpuseq.from_events(events, **COLUMNS)[0] == [{0}, {2}, {1}]
    assert gpuseq.from_events(events, **COLUMNS, period="day")[0] == [{0}, {1, 2}]


def test_several_item_columns_and_lists(frame):
    events = frame(id=[1, 1, 1, 2], t=[1, 2, 3, 1], a=[["x", "y"], [], None, ["x"]], b=["x", None, "z", "y"])
    assert list(gpuseq.from_events(events, "id", "t", ["a", "b"])) == [
        [{"x", "y"}, set(), {"z"}],
        [{"x", "y"}],
    ]
    with pytest.raises(ValueError, match=r"1 row has.*row 2.*no item"):
        gpuseq.from_events(events, "id", "t", "a")
    holed = frame(id=[1], t=[1], a=[["x", None]])
    with pytest.raises(ValueError, match="skip"):
        gpuseq.from_events(holed, "id", "t", "a")
    assert gpuseq.from_events(holed, "id", "t", "a", missing="skip")[0] == [{"x"}]


def test_labels(frame):
    events = frame(id=[2, 1, 1, 3], t=[1, 1, 2, 1], a=[1, 1, 1, 1], y=["b", None, "a", None])
    assert gpuseq.from_events(events, "id", "t", "a", label="y").labels.tolist() == ["a", "b", None]
    with pytest.raises(ValueError, match="sequence 1 has the label 2, and elsewhere the label 1"):
        gpuseq.from_events(events, "id", "t", "a", label="t")


def test_pandas_objects_and_categories_keep_their_values():
    events = pd.DataFrame({0: pd.Categorical(["b"] * 4, ["a", "b"]), 1: 1.5, 2: ["7", 7, 2**70, {"x"}]})
    assert by_id(gpuseq.from_events(events, 0, 1, 2)) == {"b": [{"7", 7, 2**70, "x"}]}


def test_wrong_calls_say_what_to_pass(frame):
    with pytest.raises(ValueError, match=r"its columns are 'a', 'b'.*sequence="):
        gpuseq.from_events(frame(a=[1], b=[2]))
    with pytest.raises(TypeError, match="pandas, Polars or Arrow"):
        gpuseq.from_events([[1]], **COLUMNS)
    with pytest.raises(TypeError, match="column 'a'"):
        gpuseq.from_events(frame(a=[[1]], b=[2]), "a", "b", "b")


@pytest.mark.parametrize("library", ["pyarrow", "pandas", "polars"])
def test_event_frames_read_back(library):
    X = gpuseq.pack({"a": [{1, 2**60}, set(), {3}], "b": [], "c": [{3}]}, labels="xyz")
    events = gpuseq.to_events(X, library)
    assert (type(events).__module__.split(".")[0], len(events)) == (library, 6)
    back = gpuseq.from_events(events, missing="skip")
    assert (by_id(back), back.labels.tolist()) == ({"a": [{1, 2**60}, {3}], "c": [{3}]}, ["x", "z"])
