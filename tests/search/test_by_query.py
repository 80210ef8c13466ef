"""The search by query: its bounds never fall short, and its results are the matrix's."""

from functools import cache

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuseq
from gpuseq import Measure
from gpuseq.backends.cpu import histograms
from gpuseq.backends.cpu.backend import CpuBackend
from gpuseq.backends.cpu.prepared import sets_of
from gpuseq.backends.cpu.queries import QuerySearch
from gpuseq.backends.cutoffs import key_beyond
from gpuseq.backends.row_scan import RowScanBackend
from gpuseq.backends.threads import Threads
from gpuseq.datasets import LogNormal, Uniform, Zipf, make_sequences
from gpuseq.engine.job import Job
from gpuseq.engine.reduction import Cores
from gpuseq.engine.reductions.collectors import Nearest
from gpuseq.engine.reductions.trial import executor_if_quicker
from gpuseq.measure.bounds import BOUNDS, largest_gain
from gpuseq.measure.costs import UNIT
from gpuseq.support.thresholds import using
from tests.search.test_neighbors import assert_like_the_matrix

always_by_query = {"worth_bounding": (1, 0), "bound_share": 1e9}
collections = st.lists(
    st.lists(st.frozensets(st.integers(0, 7), max_size=6), max_size=9), min_size=1, max_size=6
)
item_weights = st.none() | st.dictionaries(st.integers(0, 7), st.sampled_from([0, 0.01, 0.3, 2, 50]))


def crowd(count, seed=0, length=8, set_size=4, items=60):
    """Families of near copies, so that there are neighbours to find and most pairs can be ruled out."""
    rng = np.random.default_rng(seed)
    shape = {
        "length": LogNormal(length, length, low=0),
        "set_size": Uniform(0, set_size),
        "item": Zipf(0.7),
        "n_items": items,
    }
    parents = list(make_sequences(count // 10, **shape, repeat=0.5, seed=seed))
    return gpuseq.pack(
        [
            [
                items | {rng.integers(9).item()} if rng.random() < 0.2 else items
                for items in parent
                if rng.random() < 0.9
            ]
            for parent in parents * 10
        ]
    )


@cache
def bounder(bound):
    count, fill, by_size = histograms.count_histogram, histograms.bounding(bound.combine), bound.a_by_size

    @numba.njit
    def run(sets, sizes, query, n, index, room, u):
        return fill(index, count(sets, sizes, query, by_size, index.steps, room), n, room, u)

    return run


@pytest.mark.parametrize("cost", BOUNDS)
@given(
    X=collections,
    Y=collections,
    weights=item_weights,
    step=st.sampled_from([0.2, 0.5, 1, 3]),
    times=st.sampled_from([1, 1, 70]),
)
def test_no_gain_exceeds_its_bound(cost, X, Y, weights, step, times):
    options = {"universe": 9} if cost == "lift" else {"item_weights": weights}
    job = Job(
        [sequence * times for sequence in X],
        [*Y, Y[0] * times],
        Measure(cost=cost, insert=step, **options),
        True,
    )
    (only,), bound = job.passes, BOUNDS[cost]
    gains = RowScanBackend().gains(job.x, job.y, only.rule, False, Threads())
    index, room = histograms.inverted(job.y, bound.b_by_size), histograms.room_for(job.x)
    u = histograms.room_for_bounds(index)
    for query, n in enumerate(job.x.lengths):
        lacking = bounder(bound)(sets_of(job.x), job.x.sizes, query, n, index, room, u)
        shorter = np.minimum(n, job.y.lengths[index.order])
        bounds = largest_gain(u[: len(job.y)].astype(int) + lacking, UNIT / index.steps, shorter, only.terms)
        assert (gains[query, index.order] <= bounds).all()


@given(
    X=collections, Y=collections, k=st.integers(1, 3), normalize=st.sampled_from([None, "length", "metric"])
)
def test_small_collections_full_of_ties(X, Y, k, normalize):
    with using(**always_by_query):
        assert_like_the_matrix(X, Y * 3, k, Measure(normalize=normalize), "cpu")


@pytest.mark.parametrize(
    "measure",
    [
        Measure(),
        Measure("bag"),
        Measure(normalize="length"),
        Measure("partial", normalize="length"),
        Measure(normalize="metric", insert=0.3, delete=0.3),
        Measure(insert=0.25, delete=2),
        Measure(insert=0),
        Measure(item_weights={0: 0, 1: 0.1, 2: 7}),
        Measure(cost="dice", normalize="length"),
        Measure(cost="cosine"),
        Measure(cost="containment"),
        Measure(cost="overlap"),
        Measure(cost="lift", universe=1000),
    ],
    ids=repr,
)
def test_no_neighbour_is_lost(measure, tune):
    tune(**always_by_query)
    X = crowd(700)
    assert_like_the_matrix(X, None, 3, measure, "cpu", "cpu")
    assert_like_the_matrix(crowd(60, seed=1, items=90), X, 40, measure, "cpu", "cpu")


@pytest.mark.parametrize(("length", "set_size", "items"), [(6, 90, 400), (60, 5, 3000), (3, 2, 5)])
def test_queries_with_more_items_than_a_mask_has_bits(length, set_size, items, tune):
    tune(**always_by_query)
    X = crowd(300, length=length, set_size=set_size, items=items)
    assert_like_the_matrix(X[:80], X, 12, Measure(normalize="length"), "cpu", "cpu")


def test_few_pairs_are_scored_in_a_crowd():
    job = Job(crowd(3000), None, Measure(normalize="length"))
    search = QuerySearch(job.x, job.y, job.passes[0], BOUNDS["jaccard"], Threads())
    list(search.survivors(slice(0, 100), key_beyond(np.inf), 5, None))
    assert 5 * 100 <= search.pairs_scored < 0.1 * 100 * 3000


class Offering:
    def __init__(self, threads, gpus):
        self.with_cpu_kernels = lambda: Cores("the cores", threads, gpus)


def test_the_trial_takes_tiles_where_the_bound_rules_out_little():
    alike = make_sequences(2000, length=Uniform(18, 22), set_size=Uniform(2, 6), n_items=15, seed=0)
    for X, chosen in (crowd(20_000, items=2000), "the cores"), (alike, None):
        assert executor_if_quicker(Job(X, None, "edit"), Nearest(len(X), 5), Offering(1, 0)) == chosen


def test_a_gpu_is_left_only_for_enough_cores(tune):
    tune(gpu_cells_a_nanosecond=0.1)
    job = Job(crowd(5000, items=2000), None, "edit")
    assert executor_if_quicker(job, Nearest(5000, 5), Offering(1, 1)) == "the cores"
    assert executor_if_quicker(job, Nearest(5000, 5), Offering(1, 1000)) is None


def test_a_large_batch_of_queries_leaves_the_corpus_as_it_was():
    corpus = gpuseq.pack(["ab", "bc"])
    blocks = [Job(queries, corpus, "edit", y_is_corpus=True).y for queries in (["zb"], ["xyzb"] * 50)]
    assert blocks[0] is blocks[1]


def test_runs_of_pairs_equal_lone_pairs():
    job, rng = (
        Job(crowd(100, set_size=12), crowd(200, seed=1, set_size=12), "edit", True),
        np.random.default_rng(0),
    )
    rows_a, rows_b, rule = np.repeat(np.arange(100), 21), rng.integers(200, size=2100), job.passes[0].rule
    expected = CpuBackend().gains(job.x, job.y, rule, False, Threads())[rows_a, rows_b]
    assert (CpuBackend().paired_gains(job.x, job.y, rows_a, rows_b, rule, Threads()) == expected).all()
