"""Times come in through `pack`, and stay with their sets through every edit."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuseq
from gpuseq import concat, pack

events = st.tuples(st.integers(-9, 9), st.frozensets(st.integers(0, 2), max_size=2))
histories = st.lists(
    st.lists(events, max_size=6).map(lambda own: sorted(own, key=lambda e: e[0])), max_size=5
)


def packed(nested):
    return pack([[s for _, s in own] for own in nested], times=[[t for t, _ in own] for own in nested])


def absolute(X):
    return [list(zip((own.times + own.origin).tolist(), own, strict=True)) for own in X]


@given(histories)
def test_edits_keep_each_set_at_its_time(nested):
    X = packed(nested)
    assert absolute(X) == absolute(pickle.loads(pickle.dumps(X))) == absolute(pack(list(X))) == nested
    assert absolute(X[::-1]) == nested[::-1]
    assert absolute(concat([X, X[1:]])) == nested + nested[1:]
    assert (
        absolute(X.sliced(1, -1)) == absolute(pack([own[1:-1] for own in X])) == [own[1:-1] for own in nested]
    )
    assert absolute(X.without([0])) == [[(t, s - {0}) for t, s in own if s != {0}] for own in nested]
    runs = [[e for k, e in enumerate(own) if not k or e[1] != own[k - 1][1]] for own in nested]
    assert absolute(X.collapsed()) == runs
    assert X.sliced(2).origins.tolist() == X.origins.tolist()


@given(histories, st.integers(-9, 9), st.integers(0, 9))
def test_between_counts_from_the_origin(nested, start, width):
    given_origins = {k: 3 - k for k in range(len(nested))}
    for origin, zero in [
        ("first", lambda k: nested[k][0][0]),
        ("last", lambda k: nested[k][-1][0]),
        ("calendar", lambda k: 0),
        (given_origins, given_origins.get),
    ]:
        X = packed(nested).with_origin("last").with_origin(origin)
        assert absolute(X) == nested
        expected = [
            [e for e in own if start <= e[0] - zero(k) < start + width] for k, own in enumerate(nested)
        ]
        assert absolute(X.between(start, start + width)) == expected


@pytest.mark.parametrize(
    "times",
    [
        ["2024-02-28", "2024-03-01T12:00"],
        [datetime.date(2024, 2, 28), datetime.datetime(2024, 3, 1, 12)],
        np.array(["2024-02-28", "2024-03-01T12"], "M8[ns]"),
        pd.Series(pd.to_datetime(["2024-02-28 01:00+01:00", "2024-03-01 13:00+01:00"])),
    ],
)
def test_dates_count_in_days(times):
    X = pack({"ann": "ab"}, times=[times])
    assert (X.times.tolist(), X.origins.tolist(), X.dated) == ([0, 2.5], [19781], True)
    assert X.with_origin({"ann": "2024-03-01"}).times.tolist() == [-2, 0.5]
    assert X.between("2024-03-01")[0] == X.between(datetime.timedelta(1))[0] == [{"b"}]


def test_large_whole_numbers_lose_no_digits():
    assert pack(["ab"], times=[[1_700_000_000_000_000_001, 1_700_000_000_000_000_004]]).times.tolist() == [
        0,
        3,
    ]


def test_times_and_origins_are_matched_by_id():
    X = pack({"7": "ab", "8": "c"}, times={"8": [1], "7": [5, 7]})
    assert X.with_origin(pd.Series({8: 0, 7: 6, 9: 1})).times.tolist() == [-1, 1, 1]
    with pytest.raises(ValueError, match="lack 1 of the 2 ids, such as '8'"):
        X.with_origin({"7": 0})


def test_one_sequence_is_still_a_list():
    own = pack(["ab"], times=[[5, 7]])[0]
    assert own == [frozenset("a"), frozenset("b")]
    assert pickle.loads(pickle.dumps(own)).times.tolist() == own.copy().times.tolist() == [0, 2]
    own.append(frozenset("c"))
    assert pack([own]).times is None


def test_joining_sequences_with_and_without_times_loses_none():
    X = concat([["c"], pack(["ab"], times=[[5, 7]])])
    assert np.array_equal(X.times, [np.nan, 0, 2], equal_nan=True)
    assert (X.has_times, X[1:].has_times, X[:1].times) == (False, True, None)
    with pytest.raises(ValueError, match="sequence 0 has none"):
        X.between(0, 1)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([[0], [2, 1]], "sequence 1, set 1 is earlier"),
        ([[0], [1, np.nan]], "sequence 1, set 1 is missing"),
        ([[np.inf], [1, 2]], "sequence 0, set 0 is missing or infinite"),
        ([[0], [None, 1]], "sequence 1, set 0 is missing"),
        ([["2024-01-01"], ["2024-01-01", pd.NaT]], "sequence 1, set 1 is missing"),
        ([[0], [1]], "sequence 1 has 2 sets but 1 times"),
        ([[0]], "2 sequences but 1 lists of times"),
        ([0, 1], "times of sequence 0 must be a list"),
        ([["1/2/24"], ["2024-01-01"] * 2], "the text '1/2/24'"),
        ([[3], ["2024-01-01"] * 2], "all numbers, all dates"),
    ],
)
def test_bad_times_are_refused(times, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pack(["a", "bc"], times=times)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: gpuseq.pack(["ab"]).between(0, 1), "these sequences have none"),
        (lambda X: X.with_origin("middle"), "origin must be first, last, calendar"),
        (lambda X: X.with_origin({0: np.nan}), "origin of 0 is missing"),
        (lambda X: X.between("2024-01-01"), "given as a date, but the times .* are numbers"),
        (lambda X: X.between(5, 1), "start must not be after stop"),
        (lambda X: X.between(np.nan), "start must be a time"),
    ],
)
def test_bad_origins_and_bounds_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(pack(["ab"], times=[[5, 7]]))


def test_a_series_of_times_is_matched_by_id():
    sets, times = pd.Series({"x": "ab", "y": "cd"}), pd.Series({"y": [0, 5], "x": [0, 1]})
    assert gpuseq.pack(sets, times=times).times.tolist() == [0, 1, 0, 5]


def test_periods_count_from_their_starts_and_na_is_missing():
    assert gpuseq.pack(["ab"], times=[pd.period_range("2024-01", periods=2, freq="M")]).times[1] == 31
    with pytest.raises(ValueError, match="sequence 0, set 1 is missing"):
        gpuseq.pack(["ab"], times=[[1, pd.NA]])


def test_a_sequence_that_is_changed_in_place_never_keeps_times_of_other_sets():
    X = pack(["abcd"], times=[[0, 1, 5, 9]])
    rolling, turned = X[0], X[0]
    assert (rolling.pop(0), rolling.remove({"c"})) == ({"a"}, None)
    assert pack([rolling]).times.tolist() == [1, 9]
    rolling += [{"e"}, {"f"}]
    turned.reverse()
    assert rolling.times is turned.times is None
