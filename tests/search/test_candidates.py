"""Re-ranking a shortlist equals a stable sort of those entries of the matrix."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuseq
from tests import reference


@given(
    Y=st.lists(reference.sequences, min_size=3, max_size=7),
    measure=reference.measures(),
    seed=st.integers(0, 99),
    alone=st.booleans(),
)
def test_any_measure_with_padding_and_repeats(backend, Y, measure, seed, alone):
    X, rng = Y if alone else Y[:2], np.random.default_rng(seed)
    candidates = np.hstack([rng.integers(-1, len(Y), (len(X), 8)), np.tile([2, 0, 1], (len(X), 1))])
    matrix = gpuseq.cdist(X, Y, measure=measure, backend="numpy")
    distances, indices = gpuseq.kneighbors(
        X, None if alone else Y, 2, candidates=candidates, measure=measure, backend=backend
    )
    for query, row in enumerate(candidates.tolist()):
        best = sorted((matrix[query, j], j) for j in set(row) - {-1, query if alone else -1})[:2]
        assert list(zip(distances[query], indices[query], strict=True)) == best


def test_padding_is_never_the_last_sequence():
    assert gpuseq.kneighbors(["ab"], ["xy", "ab"], 1, candidates=[[-1, 0]])[1].tolist() == [[0]]


def test_no_queries_have_no_neighbours():
    assert gpuseq.kneighbors([], ["ab"], 1, candidates=np.empty((0, 3), int))[1].shape == (0, 1)


@pytest.mark.parametrize(
    ("candidates", "message"),
    [
        ([[0, 1], [1, -1]], "row 1 of candidates has only 1 "),
        ([[0, 0], [0, 1]], "row 0 of candidates has only 1 "),
        ([[0, 1], [-2, 1]], r"candidates\[1, 0\] is -2"),
        ([[0, 3], [0, 1]], r"candidates\[0, 1\] is 3"),
        ([0, 1], "a row for each of the 2 queries"),
        ([[0.0, 1], [0, 1]], "whole numbers"),
    ],
)
def test_a_bad_shortlist_is_named(candidates, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gpuseq.kneighbors(["a", "b"], ["a", "b", "c"], 2, candidates=candidates)
