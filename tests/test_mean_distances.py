"""Mean distances to groups equal the means of the matrix, with the same bits however they are computed."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuseq
from gpuseq import Measure
from gpuseq.datasets import make_sequences
from tests import reference, samples


@given(X=reference.collections, measure=reference.measures(), draws=st.data())
def test_every_measure_against_exact_means_of_the_matrix(backend, X, measure, draws):
    Y = draws.draw(st.none() | reference.collections)
    count = len(X if Y is None else Y)
    groups = draws.draw(st.lists(st.sampled_from("bca"), min_size=count, max_size=count))
    weights = draws.draw(st.none() | st.lists(st.floats(1e-3, 1e3), min_size=count, max_size=count))
    found = gpuseq.mean_distances(X, Y, groups, weights, measure=measure, backend=backend)

    def mean(row, group):
        shares = [Fraction(w) * (g == group) for w, g in zip(weights or [1] * count, groups, strict=True)]
        return float(sum(Fraction(d) * share for d, share in zip(row, shares, strict=True)) / sum(shares))

    matrix = gpuseq.cdist(X, Y, measure=measure, backend="numpy", dtype=np.float64)
    expected = np.reshape([mean(row, group) for row in matrix for group in sorted(set(groups))], found.shape)
    assert found.shape == (len(X), len(set(groups)))
    np.testing.assert_allclose(found, expected, rtol=1e-14, atol=1e-11)


@pytest.mark.parametrize(
    "measure",
    [Measure(normalize="length"), Measure(insert=reference.by_size), Measure("bag", "cosine")],
    ids=repr,
)
def test_tiles_threads_order_batches_and_duplicates_change_no_bit(backend, tune, measure):
    X, random = samples.uneven(40, sizes=(0, 9)), np.random.default_rng(0)
    groups, weights, order = random.integers(5, size=40), random.random(40), random.permutation(40)
    whole = gpuseq.mean_distances(X, X[:], groups, weights, measure=measure, backend="numpy")
    tune(largest_tile=(11, 1000, 1000), worth_threads=0)
    options = {"measure": measure, "backend": backend, "workers": 3}
    assert (gpuseq.mean_distances(X, None, groups, weights, **options) == whole).all()
    assert (gpuseq.mean_distances(X, X[order], groups[order], weights[order], **options) == whole).all()
    for rows in [3], [5, 1] * 20:
        assert (gpuseq.mean_distances(X[rows], X, groups, weights, **options) == whole[rows]).all()


def test_groups_come_in_sorted_order_with_missing_ones_last():
    groups = pd.Series([10, None, 9, 10])
    found = gpuseq.mean_distances([""], ["a", "ab", "abc", "abcde"], groups, [1, 1, 1, 3], dtype=np.float32)
    assert (found.tolist(), found.dtype) == ([[3, 4, 2]], np.float32)


def test_the_largest_distances_do_not_overflow():
    found = gpuseq.mean_distances(["a" * 2000], ["", "b"] * 5, [0, 1] * 5, measure=Measure(delete=10**6))
    np.testing.assert_allclose(found, [[2000 * 10**6, 1999 * 10**6 + 1]], rtol=1e-15)


def test_memory_follows_the_sequences_and_not_the_pairs():
    X = make_sequences(8000, length=3, set_size=2, seed=0)
    gpuseq.mean_distances(X[:2000], None, np.zeros(2000), backend="cpu")
    tracemalloc.start()
    gpuseq.mean_distances(X, None, np.arange(len(X)) % 3, backend="cpu", workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * len(X) ** 2 / 2


@pytest.mark.parametrize(
    ("groups", "weights", "error", "message"),
    [
        ("ab", None, ValueError, "3 sequences but 2 groups"),
        ({0: 1, 1: 1, 2: 1}, None, TypeError, "groups must be listed in the order"),
        ("aab", [1, 1], ValueError, r"3 sequences, but the weights have shape \(2,\)"),
        ("aab", [1, -1, 1], ValueError, "weight of sequence 1 is -1"),
        ("aab", [1, 1, np.nan], ValueError, "weight of sequence 2 is nan"),
        ("aab", ["x", 1, 1], TypeError, "weights must be numbers"),
        ("aab", [1, 1, 0], ValueError, "every weight in the group 'b' is 0"),
    ],
)
def test_bad_groups_and_weights_are_refused(groups, weights, error, message):
    with pytest.raises(error, match=message):
        gpuseq.mean_distances(["a"], ["a", "b", "c"], groups, weights)
