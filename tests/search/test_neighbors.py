"""Neighbours equal a stable sort of the full matrix."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuseq
from gpuseq import Measure
from gpuseq.datasets import make_sequences
from gpuseq.support.thresholds import using
from tests import reference, samples
from tests.emulator import emulated


def assert_like_the_matrix(X, Y, k, measure, backend, matrix_backend="numpy"):
    matrix = gpuseq.cdist(X, Y, measure=measure, backend=matrix_backend)
    if Y is None:
        np.fill_diagonal(matrix, np.inf)
    order = np.argsort(matrix, axis=1, kind="stable")
    ranked = np.take_along_axis(matrix, order, axis=1)
    distances, indices = gpuseq.kneighbors(X, Y, k, measure=measure, backend=backend)
    assert (indices == order[:, :k]).all()
    assert distances.tobytes() == ranked[:, :k].tobytes()

    radius = ranked[len(ranked) // 2, k - 1]
    graph = gpuseq.radius_neighbors(X, Y, float(radius), measure=measure, backend=backend)
    within = ranked <= radius
    assert graph.shape == matrix.shape
    assert (np.diff(graph.indptr) == within.sum(axis=1)).all()
    assert (graph.indices == order[within]).all()
    assert (graph.data == ranked[within]).all()


def tiles_of(count):
    return using(largest_tile=(count, 1 << 20, 1 << 20))


@given(
    pool=st.lists(reference.sequences, min_size=1, max_size=8), measure=reference.measures(), draws=st.data()
)
def test_every_measure_with_ties_and_duplicates(backend, pool, measure, draws):
    picks = st.lists(st.sampled_from(pool), min_size=2, max_size=10)
    X, Y = draws.draw(picks), draws.draw(st.none() | picks)
    k = draws.draw(st.integers(1, len(X) - 1 if Y is None else len(Y)))
    with tiles_of(draws.draw(st.sampled_from([3, 100]))):
        assert_like_the_matrix(X, Y, k, measure, backend)


def test_lengths_alone_spare_tiles(scored):
    X = samples.sequences(np.repeat([2, 20, 50, 110], 8))
    with tiles_of(8):
        gpuseq.kneighbors(X, k=2, measure=Measure(cost="dice"), backend="numpy")
    tile_count = len(scored)
    with tiles_of(8):
        gpuseq.cdist(X, backend="numpy")
    assert tile_count < len(scored) - tile_count
    assert all(b.lengths[0] < 110 for a, b in scored[:tile_count] if a.lengths[-1] == 2)


def test_a_crowd_of_ties_is_ordered_by_index(backend):
    X = [[{item}] for item in range(50)]
    with tiles_of(25):
        distances, indices = gpuseq.kneighbors(X, k=2, backend=backend)
    assert (distances == 1).all()
    assert indices.tolist() == [[1, 2], [0, 2]] + [[0, 1]] * 48


def test_self_is_left_out_by_index_and_zeros_stay_explicit():
    X = gpuseq.pack(["ab"] * 4)
    assert gpuseq.kneighbors(X, k=2)[1].tolist() == [[1, 2], [0, 2], [0, 1], [0, 1]]
    assert gpuseq.kneighbors(X, X, k=2)[1].tolist() == [[0, 1]] * 4
    assert gpuseq.radius_neighbors(X, radius=0).nnz == 12
    assert gpuseq.radius_neighbors(X, X, radius=0).nnz == 16


def test_a_radius_of_one_third_includes_one_third():
    X = [[{1, 2}], [{1, 2, 3}]]
    for radius in (1 / 3, gpuseq.cdist(X)[0, 1], np.inf):
        assert gpuseq.radius_neighbors(X, radius=radius).nnz == 2


def test_no_queries_or_no_targets():
    assert gpuseq.kneighbors([], ["a"], k=1)[0].shape == (0, 1)
    assert gpuseq.kneighbors([], k=3)[1].shape == (0, 3)
    assert gpuseq.radius_neighbors([], ["a"]).shape == (0, 1)
    assert gpuseq.radius_neighbors(["a"], []).shape == (1, 0)
    assert gpuseq.radius_neighbors(["a"]).nnz == 0


def test_a_radius_search_of_duplicates_is_refused_at_a_stated_size():
    with pytest.raises(MemoryError, match=r"more than [\d,]+ pairs.*kneighbors"):
        gpuseq.radius_neighbors(["ab"] * 100_000, radius=0)
    assert gpuseq.radius_neighbors(["ab"] * 4, max_pairs=12).nnz == 12
    with pytest.raises(MemoryError, match="max_pairs"):
        gpuseq.radius_neighbors(["ab"] * 4, max_pairs=11)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda X: gpuseq.kneighbors(X, k=2), ValueError, "number of others, 1; got 2"),
        (lambda X: gpuseq.kneighbors(X, X, k=0), ValueError, "at least 1"),
        (lambda X: gpuseq.kneighbors(X, k=1.0), TypeError, "whole number"),
        (lambda X: gpuseq.kneighbors(X, 1), TypeError, "write k=1"),
        (lambda X: gpuseq.radius_neighbors(X, radius=-1), ValueError, "0 or more"),
        (lambda X: gpuseq.radius_neighbors(X, radius=np.nan), ValueError, "0 or more"),
    ],
)
def test_bad_requests_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(["a", "b"])


@pytest.mark.parametrize("room", [1, 16, 256, 1 << 20])
@pytest.mark.parametrize(
    "measure",
    [
        Measure(),
        Measure(normalize="length"),
        Measure("partial", normalize="length"),
        Measure(normalize="metric", insert=0.3, delete=0.3),
        Measure("partial", "containment"),
        Measure(insert=reference.by_size, delete=0.25, item_weights={0: 0, 1: 0.1}),
    ],
    ids=repr,
)
def test_a_gpus_list_of_survivors_may_have_any_room(tune, room, measure):
    X = samples.uneven(14 if room < 256 else 70, 5, sizes=(0, 9), vocabulary=10)
    tune(gpu_survivors=room, worth_threads=0)
    with emulated(), tiles_of(40):
        assert_like_the_matrix(X, None, 4, measure, "cuda", "cpu")
        assert_like_the_matrix(X[:3], X, 1, measure, "cuda", "cpu")


def test_a_corpus_keeps_its_layouts_past_the_usual_budget(tune, monkeypatch):
    from gpuseq.backends.cpu import sweep

    tune(prepared_bytes=0, prepared_multiple=1000)
    corpus, built, build = make_sequences(300, set_size=3, seed=0), [], sweep.build
    monkeypatch.setattr(sweep, "build", lambda *given: built.append(1) or build(*given))
    counts = []
    for _ in range(3):
        gpuseq.kneighbors(corpus[:8], corpus, backend="cpu")
        counts.append(len(built))
    assert 0 < counts[0] == counts[2]
