"""The kernels that make costs on the way, on the CPU and in the emulator, against plain torch operations."""

import dataclasses
import math
from contextlib import nullcontext
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import gpuseq
from gpuseq import Hierarchy, Measure
from gpuseq.torch import Collate, SoftEditDistance
from gpuseq.torch.soft import cpu, cuda, fused, tile
from gpuseq.torch.soft.cpu import host
from gpuseq.torch.soft.set_costs import TRACEABLE_COSTS
from tests.emulator import emulated, require
from tests.measure.test_timing import random_timed

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

X, Y = random_timed(0, [0, 1, 2, 3, 5, 9, 18, 4, 4]), random_timed(1, [7, 0, 21, 1, 3, 3, 6, 2, 11])
collate = Collate(X, Y)
TIMED = {"time_cost": 0.07, "window": 4}


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def results(monkeypatch):
    """A call's values and its gradients under random upstream ones, a third of them 0, by these kernels."""

    def run(kernels, call, leaves):
        monkeypatch.setattr(fused, "kernels_on", lambda device: kernels)
        # The module must not fall back to the very code that the kernels are compared with.
        monkeypatch.setattr(fused, "unfused_distances", None if kernels else tile.unfused_distances)
        with emulated() if kernels is cuda else nullcontext():
            values = call()
            upstream = torch.randint(-1, 2, values.shape, generator=torch.Generator().manual_seed(1))
            return values.detach(), torch.autograd.grad(
                values, leaves, upstream * 0.7 if upstream.any() else 1 + upstream
            )

    return run


def learner(cost, **options):
    insert, delete = nn.Parameter(torch.tensor(0.8)), nn.Parameter(torch.tensor(0.6))
    weights = torch.randint(1, 4, (len(collate.items),)) / 2
    options = {"insert": insert, "delete": delete, "gamma": 0.2} | options
    return SoftEditDistance(cost=cost, item_weights=weights, learn_weights=True, **options)


def assert_fused(results, kernels, call, leaves, tolerance=2e-4):
    leaves = list(leaves)
    assert_close(results(kernels, call, leaves), results(None, call, leaves), atol=tolerance, rtol=tolerance)


CASES = [(cpu, cost) for cost in TRACEABLE_COSTS] + [
    (cuda, "jaccard"),
    (cuda, "overlap"),
    (cuda, "euclidean"),
]


@pytest.mark.parametrize(("kernels", "cost"), CASES, ids=lambda x: getattr(x, "__name__", x).split(".")[-1])
def test_sparse_batches_match_plain_torch(results, kernels, cost):
    soft, a, b = learner(cost, **TIMED if cost != "overlap" else {}), collate(X), collate(Y)
    for call in lambda: soft(a, b), lambda: soft.cdist(a, b[2:]):
        assert_fused(results, kernels, call, soft.parameters())


@pytest.mark.parametrize(
    ("kernels", "cost"),
    [*CASES[:-3], (cuda, "cosine")],
    ids=lambda x: getattr(x, "__name__", x).split(".")[-1],
)
def test_soft_sets_match_plain_torch(results, kernels, cost):
    soft, batch = learner(cost), collate(X)
    values = torch.rand(9, 13, batch.item_count) * (torch.rand(9, 13, 1) > 0.2)
    values, lengths = values.requires_grad_(), torch.randint(14, (9,))
    for call in (
        lambda: soft(values, values.flip(0), lengths, lengths.flip(0)),
        lambda: soft.cdist(values, batch, lengths),
        lambda: soft.cdist(batch, values[:2], None, lengths[:2]),
    ):
        assert_fused(results, kernels, call, [values, *soft.parameters()])


@pytest.mark.parametrize("kernels", [cpu, cuda], ids=["cpu", "emulated"])
@pytest.mark.parametrize("pooling", [False, True])
def test_long_pairs_that_span_several_lanes_and_warps(results, kernels, pooling):
    long = random_timed(2, [140, 70, 5, 133])
    soft = learner("cosine") if pooling else learner("jaccard", time_cost=0.01, window=40)
    table = torch.randn(len(collate.items), len(collate.items))
    a, b = (side.pool(table) if pooling else side for side in (collate(long[:2]), collate(long[2:][::-1])))
    assert_fused(results, kernels, lambda: soft(a, b), soft.parameters(), tolerance=1e-3)


@pytest.mark.parametrize("options", [{}, {"kind": "partial", "cost": "containment"}, TIMED], ids=str)
@pytest.mark.parametrize("cells", [None, 30])
def test_half_a_matrix_gives_the_values_and_gradients_of_the_whole(results, tune, options, cells):
    soft = SoftEditDistance(item_weights=torch.rand(len(collate.items)) + 0.1, learn_weights=True, **options)
    batch, leaves = collate(X), [soft.log_weights]
    expected = results(None, lambda: soft.cdist(batch, collate(X)), leaves)
    if cells:
        tune(soft_cpu_tile=cells)
    for kernels in cpu, None:
        assert_close(results(kernels, lambda: soft.cdist(batch), leaves), expected, atol=1e-4, rtol=1e-4)


def test_threads_change_no_distance_and_share_the_gradients(results, monkeypatch):
    soft, batch = learner("jaccard"), collate(random_timed(3, range(20, 60)))
    vectors = batch.pool(torch.rand(batch.item_count, batch.item_count) / 5)
    for side in batch, vectors:
        found = []
        for threads in 4, 7:
            monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
            found.append(results(cpu, lambda side=side: soft.cdist(side[:30], side), list(soft.parameters())))
        monkeypatch.setattr(host, "CELLS_PER_THREAD", 1 << 40)
        alone = results(cpu, lambda side=side: soft.cdist(side[:30], side), list(soft.parameters()))
        monkeypatch.undo()
        assert_close(found, [alone] * 2, atol=1e-2, rtol=1e-3)


def test_first_second_batched_and_forward_derivatives_by_the_weights():
    a, b = collate(X[2:5]), collate(Y[3:5])
    soft = SoftEditDistance(gamma=0.5, item_weights=torch.ones(a.item_count), **TIMED).double()

    def distances(weights):
        return torch.func.functional_call(soft, {"weights": weights}, (a[:2], b))

    weights = [(torch.rand(a.item_count, dtype=torch.float64) + 0.5).requires_grad_()]
    assert torch.autograd.gradcheck(distances, weights, check_batched_grad=True)
    values = [torch.rand(2, 3, a.item_count, dtype=torch.float64).mul(0.9).add(0.05).requires_grad_()]
    assert torch.autograd.gradcheck(soft.cdist, values, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(soft.cdist, values, fast_mode=True)


def test_a_gamma_too_small_for_the_kernel_meets_the_exact_distance():
    found = SoftEditDistance(gamma=1e-12).cdist(collate(X), collate(Y))
    assert_close(found, torch.from_numpy(gpuseq.cdist(X, Y, backend="numpy")))


def test_no_tensor_has_a_number_for_each_cell_of_sparse_batches():
    batch = collate(random_timed(4, [60] * 40))
    soft = learner("jaccard", **TIMED)
    with torch.profiler.profile(profile_memory=True) as profile:
        soft.cdist(batch).sum().backward()
    assert max(event.cpu_memory_usage for event in profile.events()) < (60 * 40) ** 2 / 10


HIERARCHY = Hierarchy.from_parents({0: "low", 1: "low", 2: "low", 7: "high", 8: "high", "low": "any"})
MEASURES = [
    Measure(time_cost=0.2),
    Measure(window=0),
    Measure(window=2, time_cost=0.05, normalize="length", insert=0.4),
    Measure("partial", "containment", window=3, time_cost=0.1),
    Measure(cost="lift", universe=20, window=3, time_cost=0.1),
    Measure(hierarchy=HIERARCHY, item_weights={"low": 0.25, 3: 2}, time_cost=0.1),
]


@pytest.mark.parametrize("measure", MEASURES, ids=str)
@pytest.mark.parametrize("times", ["none", "first", "far"])
def test_from_measure_meets_the_exact_distance(measure, times):
    def timed(Z):
        if times == "none":
            return [list(sequence) for sequence in Z]
        # Float32 cannot tell these times apart, and their differences are not quite whole.
        return Z.with_origin(dict.fromkeys(range(len(Z)), -1e9 if times == "far" else 0.1))

    A, B = timed(X), timed(Y)
    own = Collate(A, B, hierarchy=measure.hierarchy)
    soft = SoftEditDistance.from_measure(measure, own, gamma=1e-5)
    expected = torch.from_numpy(gpuseq.cdist(A, B, measure=measure, backend="numpy"))
    assert_close(soft.cdist(own(A), own(B)), expected, atol=1e-3, rtol=0)
    assert_close(soft(own(A), own(B)), expected.diagonal(), atol=1e-3, rtol=0)


def test_times_of_day_a_whole_window_apart_are_within_it():
    hours = np.datetime64("2024-01-01T00") + np.arange(48) * np.timedelta64(61, "m")
    A, B = (gpuseq.pack([[{1}]] * 48, times=(hours + shift)[:, None]) for shift in np.array([0, 7], "m8[D]"))
    A, B = (side.with_origin("calendar") for side in (A, B))
    found = SoftEditDistance(gamma=1e-4, window=7).cdist(Collate(A)(A), Collate(A)(B))
    assert_close(found, torch.from_numpy(gpuseq.cdist(A, B, measure=Measure(window=7))), atol=1e-3, rtol=0)


@pytest.mark.parametrize("kernels", [cpu, cuda, None], ids=["cpu", "emulated", "plain"])
def test_a_pair_with_every_match_forbidden_has_a_finite_value_and_no_gradient_by_weights(results, kernels):
    soft, later = learner("jaccard", gamma=1e-4, **TIMED), Y.with_origin(dict.fromkeys(range(9), -500))
    leaves = [soft.log_weights, soft.insert]
    values, (by_weights, by_insert) = results(kernels, lambda: soft(collate(X), collate(later)), leaves)
    assert_close(values, torch.tensor(0.6 * X.lengths + 0.8 * Y.lengths).float(), atol=5e-3, rtol=0)
    assert not by_weights.any()
    assert by_insert.isfinite()


def test_the_cost_of_time_learns():
    a, b = collate(X[3:6]), collate(Y[4:7])
    soft = SoftEditDistance(time_cost=nn.Parameter(torch.tensor(0.1)), window=6).double()

    def distances(price):
        return torch.func.functional_call(soft, {"time_cost": price}, (a, b))

    assert torch.autograd.gradcheck(distances, [soft.time_cost])
    assert_close(soft(a, b), SoftEditDistance(time_cost=soft.time_cost.item(), window=6).double()(a, b))


UNTIMED, WINDOWED = collate([[{1}, {2}]]), SoftEditDistance(window=2)
ONES = torch.ones(1, 2, len(collate.items))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: WINDOWED.cdist(collate(X), UNTIMED), "a has times and b has none"),
        (lambda: WINDOWED.cdist(ONES, collate(X)), "pass times_a"),
        (lambda: WINDOWED.cdist(collate([X[3], [{1}]])), "for all the sequences or for none"),
        (lambda: WINDOWED.cdist(ONES, times_a=[[0, math.nan]]), "missing or infinite"),
        (lambda: WINDOWED.cdist(ONES, times_a=[0, 1]), r"times_a must have the shape \(1, 2\)"),
        (lambda: WINDOWED.cdist(UNTIMED, times_a=[[0, 1]]), "its own lengths and times"),
        (lambda: WINDOWED.cdist(dataclasses.replace(UNTIMED, codes=UNTIMED.codes + 99)), "codes"),
        (lambda: SoftEditDistance(window=-1), "window must be 0 or more"),
        (lambda: SoftEditDistance(time_cost=math.nan), "time_cost must be"),
        (lambda: SoftEditDistance.from_measure("bag"), r"X\.bags\(\)"),
        (lambda: SoftEditDistance.from_measure(Measure(insert=lambda size: size)), "insert is a function"),
        (lambda: SoftEditDistance.from_measure(Measure(item_weights={1: 2})), r"\(measure, collate\)"),
        (lambda: SoftEditDistance.from_measure(MEASURES[-1], collate), "hierarchy=measure.hierarchy"),
        (lambda: SoftEditDistance.from_measure(Measure(hierarchy=HIERARCHY)).cdist(UNTIMED), "ancestors"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_distance_that_ignores_time_takes_times_on_one_side():
    assert_close(
        SoftEditDistance().cdist(collate(X), UNTIMED),
        SoftEditDistance().cdist(collate([list(s) for s in X]), UNTIMED),
    )


@pytest.mark.parametrize(
    ("cost", "dtype", "counted_in", "sparse", "timed", "architecture"),
    [
        ("jaccard", torch.float32, torch.float32, True, True, "sm_75"),
        ("overlap", torch.float32, torch.float32, True, False, "sm_90"),
        ("cosine", torch.float32, torch.float32, False, False, "sm_120"),
        ("euclidean", torch.float32, torch.float64, False, True, "sm_90"),
        ("dice", torch.float64, torch.float64, True, False, "sm_80"),
    ],
)
def test_nvrtc_compiles_the_kernel_without_spills(cost, dtype, counted_in, sparse, timed, architecture):
    require(find_spec("cuda"), "cuda-core")
    from benchmarks.sass import compile_for, float64_instructions

    built = compile_for(cuda.sets_kernel(cost, dtype, counted_in, sparse, timed), architecture)
    assert built.local_bytes == 0
    assert (float64_instructions(built, in_loops=True) == 0) == (counted_in == torch.float32)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_matches_the_cpu_and_never_makes_the_host_wait():
    def with_gradients(soft, a, b):
        distances = soft.cdist(a, b)
        return [distances, *torch.autograd.grad(distances.sum(), list(soft.parameters()))]

    soft = learner("jaccard", **TIMED)
    expected = with_gradients(soft, collate(X), collate(Y))
    arguments = soft.cuda(), collate(X).to("cuda"), collate(Y).to("cuda")
    with_gradients(*arguments)
    torch.cuda._sleep(2_000_000_000)
    found = with_gradients(*arguments)
    assert not torch.cuda.current_stream().query()
    assert_close([part.cpu() for part in found], expected, atol=1e-3, rtol=1e-3)
