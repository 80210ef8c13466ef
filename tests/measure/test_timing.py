"""`time_cost` and `window` follow the textbook recurrence, with the same bits on every back end."""

import dataclasses
import datetime
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuseq
from gpuseq import Measure
from gpuseq.backends.row_scan import RowScanBackend
from gpuseq.backends.threads import Threads
from gpuseq.engine.job import Job
from tests import reference

# Equal times are common, and a step of 4,000 at a cost of 1 is past 32 bits.
GAPS = st.sampled_from([0, 0, 0.25, 1, 1, 2, 7, 4000, 2**32 / 720_720 // 1, 10**9])
TIMINGS = st.tuples(st.sampled_from([0, 0.01, 0.1, 1, 900]), st.sampled_from([None, None, 0, 1, 2.5, 5000]))


@st.composite
def timed_collections(draw):
    nested = draw(reference.collections)
    starts = st.sampled_from([0, 0, -3, 1, -4000])
    times = [draw(starts) + np.cumsum([draw(GAPS) for _ in sequence]) for sequence in nested]
    return gpuseq.pack(nested, times=times).with_origin("calendar")


def random_timed(seed, lengths, most=4, items=9, gaps=(0, 1, 1, 3)):
    rng = np.random.default_rng(seed)
    nested = [[set(rng.integers(items, size=rng.integers(most + 1))) for _ in range(n)] for n in lengths]
    return gpuseq.pack(nested, times=[np.cumsum(rng.choice(gaps, n)) for n in lengths])


def assert_follows_the_reference(X, Y, measure, backend):
    found = gpuseq.cdist(X, Y, measure=measure, backend=backend, dtype=np.float64)
    for (i, j), distance in np.ndenumerate(found):
        expected = float(reference.distance(X[i], Y[j], measure))
        assert distance == pytest.approx(expected, abs=reference.tolerance(X[i], Y[j], measure))
    assert np.array_equal(found, gpuseq.cdist(X, Y, measure=measure, backend="numpy", dtype=np.float64))


@settings(max_examples=100)
@given(timed_collections(), timed_collections(), reference.measures(), TIMINGS)
def test_time_lowers_every_measure(X, Y, measure, timing):
    if measure.kind != "bag":
        timed = dataclasses.replace(measure, time_cost=timing[0], window=timing[1])
        assert_follows_the_reference(X, Y, timed, "numpy")


@given(timed_collections(), timed_collections(), TIMINGS, st.sampled_from([None, "length"]))
def test_every_back_end_follows_the_reference(backend, X, Y, timing, normalize):
    assert_follows_the_reference(
        X, Y, Measure(time_cost=timing[0], window=timing[1], normalize=normalize), backend
    )


@pytest.mark.parametrize(
    ("most", "options"),
    [
        (4, {"time_cost": 0.1}),
        (4, {"time_cost": 0.013}),
        (4, {"time_cost": 0.5, "window": 2}),
        (4, {"window": 3, "kind": "partial"}),
        (30, {"time_cost": 0.013}),
        (9, {"time_cost": 0.013, "window": 9}),
        (30, {"time_cost": 0.013, "window": 9, "cost": "lift", "universe": 99}),
        (30, {"time_cost": 700, "window": 9, "item_weights": {1: 2.5}, "insert": 5000}),
    ],
)
def test_each_kernel_gives_the_same_bits(backend, tune, most, options):
    tune(hits_per_cell=99 if most == 9 else 0)
    X, measure = random_timed(0, [*range(20), *range(20), 33, 7, 70], most, items=40), Measure(**options)
    expected = gpuseq.cdist(X, X[:], measure=measure, backend="numpy")
    assert not np.array_equal(
        expected, gpuseq.cdist(X, measure=dataclasses.replace(measure, time_cost=0, window=None))
    )
    assert np.array_equal(gpuseq.cdist(X, measure=measure, backend=backend), expected)
    rows, columns = np.arange(129) % len(X), np.arange(129) // 3
    assert np.array_equal(
        gpuseq.paired(X[rows], X[columns], measure=measure, backend=backend), expected[rows, columns]
    )


@pytest.mark.parametrize("options", [{"window": 0}, {"window": 40}, {"time_cost": 0.05}])
@pytest.mark.parametrize("gaps", [(0, 1, 1, 3), (0,) * 300 + (1, 900)])
def test_skipping_cells_changes_no_long_pair(backend, tune, options, gaps):
    X, measure = random_timed(1, [2300, 1100, 40], gaps=gaps), Measure(**options)
    Y = random_timed(2, [2200, 3, 0], gaps=gaps).with_origin({0: -200, 1: -1500, 2: 0})
    tune(long_timed_pair=10**9)
    expected = gpuseq.cdist(X, Y, measure=measure, backend="cpu")
    tune(long_timed_pair=1000, gpu_launch_packets=3000)
    assert np.array_equal(gpuseq.cdist(X, Y, measure=measure, backend=backend), expected)
    assert np.array_equal(gpuseq.paired(Y, X, measure=measure, backend=backend), expected.diagonal())


def test_the_row_scan_computes_little_beyond_the_window():
    cells = []

    def counted(common, size_a, size_b):
        cells.append(np.size(common))
        return 1 - common / np.maximum(size_a, size_b)

    job = Job([[{k % 7} for k in range(5000)]], [[{k % 7} for k in range(3, 5003)]], Measure(window=10))
    source = gpuseq.measure.scoring._host_cost(counted, 1.0)
    rule, row = dataclasses.replace(job.passes[0].rule, source=source), np.zeros(1, int)
    assert RowScanBackend().paired_gains(job.x, job.y, row, row, rule, Threads()) == 4997 * rule.largest
    assert sum(cells) < 5000 * 5000 / 20


def test_a_host_cost_is_timed_too(backend, tune):
    X, measure = random_timed(3, [5, 9, 0, 30]), Measure(cost=reference.tversky, time_cost=0.013, window=9)
    for cells in 1 << 20, 0:
        tune(size_table_entries=0, dense_matrix_cells=cells)
        assert_follows_the_reference(X, X, measure, backend)


def test_a_month_is_not_nine_years():
    X = gpuseq.pack([["x", "y"]] * 2, times=[[0, 30], [0, 9 * 365]])
    assert gpuseq.distance(X[0], X[1]) == 0
    assert gpuseq.distance(X[0], X[1], Measure(time_cost=0.0001)) == pytest.approx(0.3255, abs=1e-5)
    assert gpuseq.distance(X[0], X[1], Measure(window=datetime.timedelta(weeks=52))) == 2


def test_sequences_with_no_times_count_their_positions():
    assert gpuseq.distance("abcd", "xxabcd", Measure(window=2)) == 2
    assert gpuseq.distance("abcd", "xxabcd", Measure(window=1)) == 6
    assert gpuseq.distance("abcd", "xxabcd", Measure(time_cost=0.25)) == 4


def test_times_of_day_a_whole_window_apart_are_within_it():
    start, hours = np.datetime64("2020-03-01T09:10"), np.arange(1, 500).astype("m8[h]")
    X, Y = (
        gpuseq.pack([["a", "b"]] * 499, times=[[start, start + late + shift] for late in hours])
        for shift in np.array([0, 7], "m8[D]")
    )
    assert not gpuseq.paired(X, Y, measure=Measure(window=7)).any()
    assert (gpuseq.paired(X, Y, measure=Measure(window=6.99999)) == 2).all()


def test_equal_sets_at_other_times_are_no_duplicates(backend, tune):
    X = gpuseq.pack([["a", "b"]] * 40, times=[[0, k % 4] for k in range(40)])
    tune(worth_merging=0)
    expected = abs(np.arange(40)[:, None] % 4 - np.arange(40) % 4) / 4
    assert np.array_equal(gpuseq.cdist(X, measure=Measure(time_cost=0.25), backend=backend), expected)


@pytest.mark.parametrize("by_query", [False, True])
@pytest.mark.parametrize("options", [{"time_cost": 0.013}, {"time_cost": 0.013, "window": 2}])
def test_searches_agree_with_the_matrix(backend, tune, by_query, options):
    X, measure = random_timed(4, np.arange(90) % 13, items=30), Measure(normalize="length", **options)
    tune(worth_bounding=(0, 0), bound_share=1e9 * by_query)
    matrix = gpuseq.cdist(X[:20], X, measure=measure, backend="numpy")
    nearest = np.argsort(matrix, axis=1, kind="stable")[:, :4]
    assert np.array_equal(gpuseq.kneighbors(X[:20], X, k=4, measure=measure, backend=backend)[1], nearest)
    everyone = np.tile(np.arange(90), (20, 1))
    listed = gpuseq.kneighbors(X[:20], X, k=4, candidates=everyone, measure=measure, backend=backend)
    assert np.array_equal(listed[1], nearest)


def test_an_index_keeps_its_times_and_takes_no_sequence_without(tmp_path):
    X, measure = random_timed(5, np.arange(30) % 7 + 1), Measure(time_cost=0.1, window=4)
    index = gpuseq.Index(X[:20], measure)
    index.add(list(X[20:]))
    with pytest.raises(ValueError, match="the index and the new sequences, only the first has times"):
        index.add([[{1}]])
    index.save(tmp_path / "timed.index")
    for copy in gpuseq.Index.load(tmp_path / "timed.index"), pickle.loads(pickle.dumps(index)):
        assert copy.measure == measure
        assert np.array_equal(copy.search(X, k=3), gpuseq.kneighbors(X, X, k=3, measure=measure))


@given(timed_collections())
def test_a_time_cost_keeps_the_triangle_inequality(X):
    d = gpuseq.cdist(X, measure=Measure(time_cost=0.1), dtype=np.float64)
    assert (d[:, None] <= d[:, :, None] + d + 1e-5).all()


def test_which_timed_measures_are_metrics():
    assert Measure(time_cost=0.1).is_metric
    assert not Measure(window=3).is_metric
    assert Measure(window=np.inf) == Measure()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({name: bad}, name) for name in ("time_cost", "window") for bad in (-1, np.nan, "7", len)),
        ({"time_cost": np.inf}, "time_cost"),
        ({"kind": "bag", "window": 3}, "bag distance ignores order and time"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Measure(**options)


def test_times_on_one_side_only_are_refused():
    timed, plain, measure = gpuseq.pack(["ab"], times=[[0, 5]]), ["ab"], Measure(window=3)
    with pytest.raises(ValueError, match="only the first has times"):
        gpuseq.cdist(timed, plain, measure=measure)
    with pytest.raises(ValueError, match="only the second has times"):
        gpuseq.distance(plain[0], timed[0], measure)
    with pytest.raises(ValueError, match="sequence 1 has none"):
        gpuseq.pdist([timed[0], plain[0]], measure=measure)
    assert gpuseq.cdist(timed, plain) == gpuseq.pdist([timed[0], plain[0]]) == 0
    assert gpuseq.distance(timed[0], [], measure) == 2


def test_times_whose_cost_passes_64_bits_are_refused():
    with pytest.raises(ValueError, match="lower time_cost"):
        gpuseq.cdist(gpuseq.pack(["ab"], times=[[0, 10**18]]), measure=Measure(time_cost=1))
