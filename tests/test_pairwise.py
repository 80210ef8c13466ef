"""The values and shapes of the public calls, through every back end."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein
from scipy.spatial.distance import squareform

import gpuseq
from gpuseq import Measure
from tests import reference, samples

A, B = [{1, 2}, {1}, {3, 4}], [{5, 1, 6, 2}, {5, 6, 3, 7}]


def test_the_worked_example(backend):
    def distance(a, b, measure):
        return gpuseq.distance(a, b, measure, backend=backend)

    assert distance(A, B, "edit") == 2.3
    assert (distance(A, B, Measure(insert=0)), distance(B, A, Measure(insert=0))) == (2.3, 1.3)
    assert distance(A, B, "partial") == 1.3
    assert distance(A, B, "bag") == 4 / 7


@pytest.mark.parametrize("kind", ["edit", "partial"])
@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("mathoverflow", "tags-mathoverflow-seqs.txt"),
        ("retail", "retail.data"),
        ("enron", "email-Enron-core-seqs.txt"),
    ],
)
def test_the_authors_matrices(data, backend, name, file, kind):
    expected = np.loadtxt(data.parent / "expected" / f"{name}-{kind}.txt")
    count = len(expected) if backend == "cpu" else 7
    X = gpuseq.read(data / file)[:count]
    found = gpuseq.cdist(X, measure=kind, backend=backend, dtype=np.float64)
    assert (abs(found - expected[:count, :count]) <= 1e-6 * np.minimum.outer(X.lengths, X.lengths)).all()


@given(words=st.lists(st.text("abcé", max_size=40), max_size=5))
def test_strings_give_the_levenshtein_distance(backend, words):
    expected = [[Levenshtein.distance(a, b) for b in words] for a in words]
    assert gpuseq.cdist(words, backend=backend).tolist() == expected


@given(reference.sequences, reference.sequences, reference.measures())
def test_the_plain_python_route_has_the_same_bits(a, b, measure):
    assert gpuseq.distance(a, b, measure) == gpuseq.distance(a, b, measure, backend="numpy")


@pytest.mark.parametrize(("length", "tiles"), [(63, 0), (64, 1)])
def test_only_a_small_pair_takes_the_plain_python_route(scored, length, tiles):
    assert gpuseq.distance("a" * length, "b" * length) == length
    assert len(scored) == tiles


def test_empty_things(backend):
    assert gpuseq.cdist([[set()], []], backend=backend).tolist() == [[0, 1], [1, 0]]
    assert gpuseq.cdist([], backend=backend).shape == (0, 0)
    assert gpuseq.cdist([], [A], backend=backend).shape == (0, 1)
    assert gpuseq.cdist([A], [], backend=backend).shape == (1, 0)
    assert gpuseq.cdist([A], backend=backend).tolist() == [[0]]
    assert gpuseq.pdist([], backend=backend).shape == gpuseq.pdist([A], backend=backend).shape == (0,)
    assert gpuseq.paired([], [], backend=backend).shape == (0,)


def test_an_item_that_the_other_side_never_saw_counts_in_the_union(backend):
    corpus = gpuseq.pack([[{1, 2}], [{1}, set()], [{3, 4, 5}]])
    assert gpuseq.cdist([[{1, "x"}], [{"y"}]], corpus, backend=backend, dtype=float).tolist() == [
        [2 / 3, 1.5, 1],
        [1, 2, 1],
    ]


@pytest.mark.parametrize("measure", [Measure(), Measure("partial"), Measure(insert=0.5)], ids=repr)
@pytest.mark.parametrize("limits", [(7, 1000, 1000), (100, 40, 1000), (100, 1000, 30)])
def test_tiles_threads_and_order_change_no_bit(backend, measure, limits, tune):
    X = samples.uneven(20)
    whole = gpuseq.cdist(X, measure=measure, backend="numpy")
    tune(largest_tile=limits, worth_threads=0)
    options = {"measure": measure, "backend": backend, "workers": 3}
    order = np.random.default_rng(0).permutation(len(X))
    assert (gpuseq.cdist(X[order], **options) == whole[np.ix_(order, order)]).all()
    assert (gpuseq.cdist(list(X[:9]), X, **options) == whole[:9]).all()
    assert (gpuseq.paired(X, X[order], **options) == whole[np.arange(len(X)), order]).all()
    if measure.is_symmetric:
        assert (squareform(gpuseq.pdist(X, **options)) == whole).all()


def test_duplicates_are_scored_once_and_spread_to_their_places(backend, tune, scored):
    distinct, picks = samples.uneven(9), np.random.default_rng(0).integers(9, size=60)
    expected = gpuseq.cdist(distinct, backend="numpy")[np.ix_(picks, picks)]
    tune(worth_merging=0, largest_tile=(25, 1000, 1000))
    assert (gpuseq.cdist(distinct[picks], backend=backend) == expected).all()
    assert (gpuseq.cdist(distinct[picks[:30]], distinct[picks], backend=backend) == expected[:30]).all()
    assert (squareform(gpuseq.pdist(distinct[picks], backend=backend)) == expected).all()
    assert max(len(a) for a, _ in scored) <= 9


def test_sequences_that_only_share_a_hash_are_not_merged(tune, monkeypatch):
    X = samples.sequences([3] * 12)
    expected = gpuseq.cdist(X, backend="numpy")
    tune(worth_merging=0)
    monkeypatch.setattr("gpuseq.engine.duplicates.scramble", lambda values: np.zeros(len(values), np.uint64))
    assert (gpuseq.cdist(X[:], backend="numpy") == expected).all()


def test_out_is_filled_whatever_its_layout(backend, tmp_path, tune):
    X = samples.uneven(12)
    expected = gpuseq.cdist(X, backend="numpy")
    tune(largest_tile=(5, 1000, 1000))
    on_disk = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", np.float32, (12, 12))
    for out in (on_disk, np.empty((12, 12), np.float32).T, np.empty((24, 12), np.float32)[::2, ::-1]):
        out[:] = np.nan
        assert gpuseq.cdist(X, backend=backend, out=out) is out
        assert (out == expected).all()
    condensed = np.full(132, np.nan, np.float32)[::-2]
    assert (squareform(gpuseq.pdist(X, backend=backend, out=condensed)) == expected).all()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"out": np.zeros((2, 3), np.float32)}, ValueError, r"shape \(2, 3\)"),
        ({"out": np.zeros((2, 2), np.int32)}, ValueError, "dtype int32"),
        ({"out": np.broadcast_to(np.float32(0), (2, 2))}, ValueError, "read-only or broadcast"),
        ({"out": [[0, 0], [0, 0]]}, TypeError, "NumPy or CuPy"),
        ({"dtype": int}, ValueError, "float32 or float64"),
        ({"backend": "gpu"}, ValueError, "auto, cuda, cpu, numpy"),
        ({"workers": 0}, ValueError, "at least 1"),
        ({"workers": 1.5}, TypeError, "whole number"),
        ({"workers": True}, TypeError, "whole number"),
    ],
)
def test_bad_options_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        gpuseq.cdist([A, B], **options)


def test_pdist_refuses_an_asymmetric_measure_and_paired_unequal_counts():
    with pytest.raises(ValueError, match="symmetric"):
        gpuseq.pdist([A, B], measure=Measure(insert=2))
    with pytest.raises(ValueError, match="X has 2 and Y has 1"):
        gpuseq.paired([A, B], [A])


def test_a_result_that_cannot_fit_is_refused_with_its_size_and_the_alternatives():
    X = gpuseq.Sequences.from_codes(np.zeros(2_000_000, int), [], [], [])
    with pytest.raises(MemoryError, match=r"16,000,000,000,000 bytes.*kneighbors.*zarr"):
        gpuseq.cdist(X)


@pytest.mark.huge
def test_the_last_entries_of_results_with_over_two_billion():
    X = gpuseq.pack([[{i % 251, -(i // 251) - 1}] for i in range(65_537)])
    corner = gpuseq.cdist(X[46_339:46_342])
    assert (gpuseq.cdist(X[:46_342])[-3:, -3:] == corner).all()
    assert (gpuseq.pdist(X)[-3:] == gpuseq.pdist(X[-3:])).all()


def test_rounding_does_not_make_a_symmetric_function_asymmetric(backend):
    X = [[set(range(size))] for size in range(1, 70, 3)] + [[set(range(32))]]
    measure = gpuseq.Measure(cost=lambda c, p, q: 1 - 0.5 * c / p - 0.5 * c / q)
    square = gpuseq.cdist(X, measure=measure, backend=backend)
    assert (gpuseq.pdist(X, measure=measure, backend=backend) == square.T[np.triu_indices(len(X), 1)]).all()


@pytest.mark.parametrize("kind", ["edit", "partial"])
def test_long_sequences_under_an_untabulated_cost_keep_their_bits(backend, kind, tune):
    rng = np.random.default_rng(0)
    X = [[rng.choice(9, rng.integers(4)) for _ in range(length)] for length in (3, 0, 5, 40, 2, 4, 25)]
    measure = gpuseq.Measure(kind, lambda c, p, q: 1 - c / p, delete=np.sqrt, item_weights={0: 2})
    expected = gpuseq.cdist(X, measure=measure, backend="numpy")
    tune(size_table_entries=0, dense_matrix_cells=100, largest_tile=(10, 10, 1000))
    assert (gpuseq.cdist(X, measure=measure, backend=backend) == expected).all()
    assert (gpuseq.paired(X, X[::-1], measure=measure, backend=backend) == expected[:, ::-1].diagonal()).all()


def test_paired_does_not_take_none_for_the_first_collection():
    with pytest.raises(TypeError, match="second collection"):
        gpuseq.paired(["ab"], None)
