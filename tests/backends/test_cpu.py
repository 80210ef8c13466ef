"""The CPU kernels against NumPy, on both sides of each size at which they change course."""

import os
import subprocess
import sys

import numpy as np
import pytest

import gpuseq
from gpuseq import Measure
from gpuseq.backends.cpu import batches, pairs, patches
from gpuseq.engine.job import Job
from tests import reference, samples


def assert_same_bits(X, Y=None, measure="edit"):
    options = {"measure": measure, "dtype": np.float64}
    assert (
        gpuseq.cdist(X, Y, backend="cpu", **options) == gpuseq.cdist(X, Y, backend="numpy", **options)
    ).all()


@pytest.mark.parametrize("largest", [1, 3, 4, 6, 7, 16, 28, 29, 60])
def test_set_sizes_around_the_shuffle_table_and_the_bit_planes(largest):
    assert_same_bits(samples.uneven(70, 6, sizes=(0, largest), vocabulary=largest + 5))


@pytest.mark.parametrize("size", [255, 256])
def test_intersections_around_a_byte(size):
    assert_same_bits(samples.sequences([2] * 40, sizes=(size - 1, size), vocabulary=size))


@pytest.mark.parametrize("measure", [Measure(), Measure(cost="lift", universe=1000)], ids=repr)
@pytest.mark.parametrize("places", [[0], [17, 18, 250], [299]])
def test_a_few_sets_beyond_a_byte_among_small_ones(measure, places):
    X = list(samples.uneven(300, sizes=(0, 9), vocabulary=30))
    for place in places:
        X[place] = [range(place % 3, 300), range(4)]
    assert_same_bits(X, measure=measure)
    assert_same_bits(X, X[::-1], measure)


@pytest.mark.parametrize("length", [297, 298])
@pytest.mark.parametrize(("largest", "hits_per_cell"), [(3, 0), (9, 0), (9, 99)])
def test_totals_on_both_sides_of_32_bits(tune, length, largest, hits_per_cell):
    """Each pair of equal sets gains 10 * 720,720, and 298 times that is just past 2**31."""
    tune(hits_per_cell=hits_per_cell, worth_merging=np.inf)
    X = samples.sequences([length] * 17 + [length // 2] * 30, sizes=(1, largest))
    assert_same_bits(X[:6], X, Measure(cost="cosine", insert=5, delete=5))


@pytest.mark.parametrize("largest", [1, 5, 6])
@pytest.mark.parametrize("vocabulary", [6, 2000])
def test_weights_of_small_sets_with_common_and_rare_items(tune, largest, vocabulary):
    tune(hits_per_cell=0)
    weights = dict(enumerate(np.random.default_rng(0).choice([0, 0.1, 1 / 3, 7], vocabulary)))
    queries = samples.uneven(20, sizes=(0, largest), vocabulary=vocabulary, seed=1)
    X = samples.uneven(200, sizes=(0, 9), vocabulary=vocabulary + 3)
    for time_cost in (0, 0.25):
        assert_same_bits(queries, X, Measure(item_weights=weights, time_cost=time_cost))


@pytest.mark.parametrize("workers", [1, 2])
def test_tall_tiles_are_finished_run_by_run(tune, workers):
    X = [*samples.uneven(1500, 2, sizes=(0, 9)), *samples.sequences([200])]
    expected = gpuseq.cdist(X, X[::-1], backend="cpu")[:, ::-1]
    assert (expected[::50] == gpuseq.cdist(X[::50], X, backend="numpy")).all()
    tune(largest_tile=(150, 10**6, 10**6), worth_merging=np.inf, worth_threads=0)
    assert (gpuseq.cdist(X, backend="cpu", workers=workers) == expected).all()


def test_intersections_beyond_sixteen_bits():
    large = [[range(size), range(5)] for size in (65_535, 65_536)]
    assert_same_bits(large + list(samples.sequences([2] * 30)))


@pytest.mark.parametrize("length", [127, 128, 129, 256, 257])
@pytest.mark.parametrize(("sizes", "hits_per_cell"), [((1, 3), 0), ((1, 9), 0), ((1, 9), 99)])
def test_sequences_that_cross_strips(tune, length, sizes, hits_per_cell):
    """A strip has 128 or 256 rows."""
    tune(hits_per_cell=hits_per_cell)
    X = samples.sequences([length] * 20 + [length // 2, 3, 1] * 8, sizes=sizes)
    assert_same_bits(X[-5:], X)
    assert (gpuseq.cdist(X, backend="cpu") == gpuseq.cdist(X, X[:], backend="cpu")).all()


@pytest.mark.parametrize("vocabulary", [2, 300, 100_000])
def test_dense_and_sparse_items(vocabulary):
    assert_same_bits(samples.uneven(120, sizes=(1, 2), vocabulary=vocabulary))


def test_a_panel_with_no_room_for_all_its_dense_rows(tune):
    tune(panel_index_bytes=3000)
    assert_same_bits(samples.uneven(100, vocabulary=40))


@pytest.mark.parametrize("vocabulary", [30, 3000])
def test_the_share_of_hits_is_estimated_well(vocabulary):
    block = Job(samples.sequences([9] * 200, sizes=(1, 12), vocabulary=vocabulary), None, "edit").x
    exact = (np.bincount(block.codes) ** 2).sum() / len(block.sizes) ** 2
    assert patches.hits_per_cell(block, block) == pytest.approx(exact, rel=0.25)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "layout", [lambda a: a, lambda a: a.T, lambda a: a[::-1]], ids=["C", "F", "reversed"]
)
def test_tiles_and_their_mirrors_go_straight_into_the_result(tune, dtype, layout):
    X, room = samples.uneven(330, 3), np.full((333, 337), np.nan, dtype)
    expected = gpuseq.cdist(X, X[:], backend="numpy", dtype=dtype)
    tune(largest_tile=(200, 10**6, 10**6), worth_merging=np.inf)
    out = gpuseq.cdist(X, backend="cpu", dtype=dtype, out=layout(room[1:331, 3:333]))
    assert (out == expected).all()
    assert np.isnan(room).sum() == room.size - out.size


@pytest.mark.parametrize("giants", [1, 3, 14])
@pytest.mark.parametrize("measure", [Measure(), Measure(cost="containment", insert=0.5)], ids=repr)
def test_giants_among_dwarfs(giants, measure):
    X = samples.sequences([2, 3] * 30 + [60 + extra for extra in range(giants)], sizes=(1, 8))
    assert_same_bits(X, measure=measure)
    assert_same_bits(X[-20:], X[::-1], measure)


@pytest.mark.parametrize(
    "measure",
    [
        Measure(cost="cosine"),
        Measure(cost="lift", universe=100),
        Measure(cost=reference.tversky),
        Measure(cost=lambda c, p, q: 5000 * (p - c)),
        Measure(insert=reference.by_size, delete=3),
        Measure(insert=5000),
        Measure(item_weights={0: 0, 1: 0.1, 2: 7}),
        Measure(item_weights={1: 1e-7}),
        Measure(cost=reference.tversky, item_weights={1: 0.37}),
    ],
    ids=repr,
)
@pytest.mark.parametrize(("largest", "hits_per_cell"), [(4, 0), (10, 0), (10, 0.05), (10, 99)])
def test_every_source_of_gains_in_full_panels(tune, measure, largest, hits_per_cell):
    tune(hits_per_cell=hits_per_cell)
    X = samples.uneven(90, sizes=(0, largest), vocabulary=60)
    assert_same_bits(X, measure=measure)


@pytest.mark.parametrize("measure", [Measure(), Measure("partial", "containment")], ids=repr)
def test_matched_pairs_around_the_limits_of_a_batch(measure):
    limit = batches.MAX_LENGTH
    X = [
        *samples.uneven(80, sizes=(0, 5)),
        *samples.sequences([limit, limit + 1, 15, 16, 17]),
        *([{item} for item in range(count)] for count in (batches.BITS, batches.BITS + 1)),
        *([range(8)] * (limit - 1) + [range(size)] for size in (8, 9)),
    ]
    for Y in (X, X[::-1], X[1:] + X[:1]):
        options = {"measure": measure, "dtype": np.float64}
        assert (
            gpuseq.paired(X, Y, backend="cpu", **options) == gpuseq.paired(X, Y, backend="numpy", **options)
        ).all()


@pytest.mark.parametrize("length", [16, 17, pairs.STRIP, pairs.STRIP + 1, 3000])
def test_one_pair_around_a_vector_a_strip_and_32_bits(length):
    X = samples.sequences([length, length], vocabulary=5)
    assert_same_bits(X[:1], X)
    assert_same_bits(X[:1], X[1:], Measure(insert=2.5))


@pytest.mark.parametrize("measure", [Measure(), Measure(cost="containment")], ids=repr)
def test_a_corpus_answers_its_first_and_later_queries_alike(measure):
    corpus, others = samples.uneven(100), samples.uneven(100, seed=1)
    for query in samples.sequences([5, 9], seed=2):
        assert_same_bits([query], corpus, measure)
        assert_same_bits(others, [query], measure)


def test_two_sequences_of_nine_thousand_sets():
    a = samples.sequences([9000], vocabulary=50)[0]
    b = [members | {"new"} if i % 100 == 0 else members for i, members in enumerate(a)]
    expected = sum(1 / (len(members) + 1) for members in a[::100])
    assert gpuseq.distance(a, b, backend="cpu") == pytest.approx(expected, abs=1e-9)
    assert gpuseq.distance(a, a[1000:], backend="cpu") == 1000


def test_sums_beyond_32_bits_in_a_panel():
    a = samples.sequences([3000])[0]
    X = [a[:-cut] for cut in range(1, 21)]
    found = gpuseq.cdist([a], X, measure=Measure(insert=3, delete=0.123), backend="cpu", dtype=float)
    assert found[0] == pytest.approx(0.123 * np.arange(1, 21), abs=1e-9)


def test_two_sets_of_a_hundred_thousand_items():
    a, b = [range(100_000)], [range(25_000, 125_000)]
    assert [gpuseq.distance(a, b, backend=name) for name in ("cpu", "numpy")] == [0.4, 0.4]


@pytest.mark.parametrize(("cpu", "features"), [("x86-64-v3", "+avx,+avx2,+fma,+bmi,+bmi2"), ("generic", "")])
def test_narrower_processors(cpu, features):
    from gpuseq.simd.vectors import AVX2

    if features and not AVX2:
        pytest.skip("this processor cannot run AVX2")
    program = """
from tests.backends.test_cpu import *
cosine = Measure(cost="cosine")
for largest, measure in ((3, "edit"), (6, "edit"), (3, cosine), (6, cosine), (9, cosine)):
    assert_same_bits(samples.sequences(range(70), sizes=(0, largest))[::-1], samples.uneven(3), measure)
    assert_same_bits(samples.uneven(70, sizes=(0, largest)), None, measure)
for measure in ("edit", cosine, Measure(cost=lambda c, p, q: (p + q - 2 * c) / 10)):
    assert_same_bits(samples.uneven(70, sizes=(1, 5)), None, measure)
"""
    environment = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


def test_a_second_process_compiles_nothing():
    program = """
import gpuseq
from numba.core import event
from tests import samples
with event.install_recorder("numba:run_pass") as recorder:
    gpuseq.cdist(samples.uneven(100), backend="cpu")
print(len(recorder.buffer))
"""
    counts = [int(subprocess.check_output([sys.executable, "-c", program])) for _ in range(2)]
    assert counts[1] == 0
