"""`soft_edit_distance` and `soft_alignment`, through the CPU kernels, the CUDA kernels and plain torch."""

import math
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from gpuseq.torch import soft_alignment, soft_edit_distance
from gpuseq.torch.soft import cpu, cuda, ops, plain
from tests.emulator import emulated, require
from tests.emulator.devices import Gpu
from tests.soft_reference import scalar_loop

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(params=[cpu, cuda, plain], ids=["cpu", "emulated", "plain"])
def route(request, monkeypatch):
    monkeypatch.setattr(ops, "implementation_for", lambda cost: request.param if cost.numel() else plain)
    with emulated() if request.param is cuda else nullcontext():
        yield


every_route = pytest.mark.usefixtures("route")


def paths(n, m):
    """Every way to turn n elements into m, as a list of (i, j); None marks the unmatched side."""
    if not n and not m:
        yield []
    if n:
        yield from ([*path, (n - 1, None)] for path in paths(n - 1, m))
    if m:
        yield from ([*path, (None, m - 1)] for path in paths(n, m - 1))
    if n and m:
        yield from ([*path, (n - 1, m - 1)] for path in paths(n - 1, m - 1))


def enumerated(cost, gamma, insert, delete):
    def price(i, j):
        return insert[j] if i is None else delete[i] if j is None else cost[i, j]

    totals = [sum((price(*step) for step in path), cost.sum() * 0) for path in paths(*cost.shape)]
    return -gamma * torch.logsumexp(torch.stack(totals) / -gamma, 0)


def with_gradient(cost, *lengths, **options):
    cost = cost.detach().requires_grad_()
    distance = soft_edit_distance(cost, *lengths, **options)
    return distance.detach(), torch.autograd.grad(distance.sum(), cost)[0]


def assert_matches_loop(cost, lengths_a, lengths_b, tolerance, gamma, **gaps):
    distance, gradient = with_gradient(cost, lengths_a, lengths_b, gamma=gamma, **gaps)
    for pair, (n, m) in enumerate(zip(lengths_a, lengths_b, strict=True)):
        expected = np.zeros(cost.shape[1:])
        value, expected[:n, :m] = scalar_loop(cost[pair, :n, :m].double().numpy(), gamma, **gaps)
        assert distance[pair].item() == pytest.approx(value, rel=tolerance / 10, abs=tolerance)
        assert np.abs(gradient[pair].numpy() - expected).max() <= tolerance
        assert not gradient[pair, n:].any()
        assert not gradient[pair, :, m:].any()


def tied_costs(n, m):
    return torch.tensor([0, 1 / 3, 1 / 2, 2 / 3, 1, 1, 1])[torch.randint(7, (1, n, m))]


def padded_with_nan(lengths_a, lengths_b, dtype):
    cost = torch.full((len(lengths_a), max(lengths_a), max(lengths_b)), math.nan, dtype=dtype)
    for pair, (n, m) in enumerate(zip(lengths_a, lengths_b, strict=True)):
        cost[pair, :n, :m] = 3 * torch.rand(n, m) - 0.5
    return cost


@every_route
@pytest.mark.parametrize("gamma", [0.01, 1.0, 10.0])
@pytest.mark.parametrize(("n", "m"), [(0, 0), (0, 2), (3, 0), (1, 1), (2, 4), (3, 3)])
def test_values_and_gradients_match_an_enumeration_of_all_paths(n, m, gamma):
    cost, insert, delete = inputs = [
        torch.rand(1, *shape, dtype=torch.float64, requires_grad=True) for shape in [(n, m), (m,), (n,)]
    ]
    expected = enumerated(cost[0], gamma, insert[0], delete[0])
    distance = soft_edit_distance(cost, gamma=gamma, insert=insert, delete=delete)[0]
    assert_close(distance, expected)
    gradients = torch.autograd.grad(expected, inputs, materialize_grads=True)
    assert_close(torch.autograd.grad(distance, inputs), gradients)
    assert_close(soft_alignment(cost, gamma=gamma, insert=insert, delete=delete), gradients[0])


@every_route
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-5), (torch.float64, 1e-8)])
@pytest.mark.parametrize("gamma", [1e-4, 0.1, 10.0])
def test_unequal_lengths_on_both_sides_of_a_vector_ignore_their_padding(dtype, tolerance, gamma):
    lengths_a, lengths_b = [5, 0, 1, 20, 9, 3, 33, 7, 2, 4, 1, 6], [0, 4, 1, 3, 7, 8, 9, 15, 16, 17, 32, 49]
    cost = padded_with_nan(lengths_a, lengths_b, dtype)
    assert_matches_loop(cost, lengths_a, lengths_b, tolerance, gamma, insert=0.7, delete=1.2)
    assert_close(
        soft_edit_distance(cost, lengths_a, lengths_b, gamma=gamma),
        with_gradient(cost, lengths_a, lengths_b, gamma=gamma)[0],
        rtol=0,
        atol=0,
    )


@pytest.mark.parametrize(("length", "gamma"), [(1023, 10.0), (1024, 0.01), (1025, 1.0), (3000, 1e-4)])
def test_long_pairs_with_tied_costs_keep_their_gradients_in_float32(length, gamma, monkeypatch):
    cost = tied_costs(length, length)
    value, expected = scalar_loop(cost[0].double().numpy(), gamma)
    for route in cpu, cuda:
        monkeypatch.setattr(ops, "implementation_for", lambda _, route=route: route)
        with emulated() if route is cuda else nullcontext():
            distance, gradient = with_gradient(cost, gamma=gamma)
        assert distance.item() == pytest.approx(value, rel=1e-6)
        assert np.abs(gradient[0].numpy() - expected).max() < 5e-4


def test_a_gain_beyond_a_32_bit_exponent_is_right():
    assert_matches_loop(tied_costs(1100, 1100) / 8, [1100], [1100], 5e-4, 1e-6)


@every_route
@pytest.mark.parametrize(("scale", "gamma"), [(1000, 1e-4), (-1000, 1e-4), (1, 1e-18), (1e30, 1e-300)])
def test_extreme_ratios_of_cost_to_gamma_meet_the_hard_distance(scale, gamma):
    n = 20
    cost = (1.5 - torch.eye(n) * torch.rand(n))[None] * scale if scale > 0 else torch.eye(n)[None] * scale
    gap = max(scale, 1)
    distance, gradient = with_gradient(cost, gamma=gamma, insert=gap, delete=gap)
    assert_close(distance, cost[0].trace()[None])
    assert_close(gradient[0], torch.eye(n))


@every_route
def test_an_infinite_cost_forbids_a_match_and_nan_spoils_only_its_pair():
    cost = torch.rand(3, 4, 4)
    cost[0, 1, 1], cost[1, 2, 1] = math.inf, math.nan
    distance, gradient = with_gradient(cost)
    expected = with_gradient(cost[::2].clamp(max=1e3))
    assert_close((distance[::2], gradient[::2]), expected)
    assert gradient[0, 1, 1] == 0
    assert distance[1].isnan()


@pytest.mark.parametrize("shape", [(), (3,), (3, 4)])
def test_first_and_second_derivatives(shape):
    inputs = [torch.rand(size, dtype=torch.float64, requires_grad=True) for size in [(3, 4, 4), shape, shape]]

    def distance(cost, insert, delete):
        return soft_edit_distance(cost, [4, 2, 0], [3, 4, 1], gamma=0.5, insert=insert, delete=delete)

    assert torch.autograd.gradcheck(distance, inputs, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(distance, inputs, fast_mode=True)


def test_the_alignment_has_a_gradient():
    cost = torch.rand(2, 3, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(partial(soft_alignment, lengths_a=[3, 2]), [cost], fast_mode=True)


@pytest.mark.parametrize("align", [False, True])
def test_the_operator_is_well_registered(align):
    cost, lengths = torch.rand(2, 2, 2, requires_grad=True), torch.tensor([[2, 1], [2, 2]])
    prices = [torch.rand(2, dtype=torch.float64, requires_grad=True) for _ in range(2)]
    results = torch.library.opcheck(ops.soft_distance, (cost, *lengths, *prices, 0.5, align))
    assert set(results.values()) == {"SUCCESS"}


def test_it_compiles_to_one_graph():
    cost, insert = torch.rand(2, 5, 4, requires_grad=True), torch.tensor(0.7, requires_grad=True)
    distance = partial(soft_edit_distance, lengths_a=torch.tensor([5, 2]), gamma=0.3, insert=insert)
    got, expected = torch.compile(distance, fullgraph=True, backend="aot_eager")(cost), distance(cost)
    assert_close(got, expected)
    assert_close(*(torch.autograd.grad(value.sum(), (cost, insert)) for value in (got, expected)))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_accumulated_in_float32(dtype):
    cost = torch.rand(2, 70, 70).to(dtype)
    with torch.autocast("cpu", dtype=dtype):
        distance, gradient = with_gradient(cost)
    expected = with_gradient(cost.float())
    assert torch.equal(distance, expected[0])
    assert torch.equal(gradient, expected[1].to(dtype))


@every_route
def test_strided_and_broadcast_inputs_match_contiguous_copies():
    for cost in torch.rand(2, 9, 40).mT[:, ::2], torch.rand(1, 1, 9).expand(2, 20, 9):
        lengths = torch.tensor([20, 0, 7, 0])[::2]
        assert_close(
            with_gradient(cost, lengths), with_gradient(cost.contiguous(), lengths.numpy().astype("i4"))
        )


def test_a_pair_has_the_same_bits_in_any_batch_and_on_any_thread(monkeypatch):
    cost, lengths = torch.rand(37, 150, 150), torch.randint(151, (37,))
    alone = [with_gradient(pair[None], length[None]) for pair, length in zip(cost, lengths, strict=True)]
    expected = tuple(map(torch.cat, zip(*alone, strict=True)))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    with ThreadPoolExecutor(2) as pool:
        for result in pool.map(with_gradient, [cost] * 2, [lengths] * 2):
            assert_close(result, expected, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_random_shapes_match_the_loop_and_have_the_bits_of_each_pair_alone(dtype):
    rng = np.random.default_rng(0)
    for most_a, most_b, batch in [*rng.integers(1, [40, 90, 40], (25, 3)), (900, 20, 5), (600, 700, 2)]:
        lengths_a, lengths_b = ([*rng.integers(most + 1, size=batch - 1), most] for most in (most_a, most_b))
        cost = padded_with_nan(lengths_a, lengths_b, dtype)
        assert_matches_loop(cost, lengths_a, lengths_b, 1e-4, 0.05)
        distances, gradients = with_gradient(cost, lengths_a, lengths_b, gamma=0.05)
        for pair, (n, m) in enumerate(zip(lengths_a, lengths_b, strict=True)):
            alone = with_gradient(cost[pair, None, :n, :m], gamma=0.05)
            assert_close(alone, (distances[pair, None], gradients[pair, None, :n, :m]), rtol=0, atol=0)


@pytest.mark.parametrize("height", [3, 1024], ids=["small", "huge pages"])
def test_each_use_of_a_graph_gives_the_scaled_alignment(height):
    cost, factors = torch.rand(2, height, 600, requires_grad=True), torch.tensor([2.0, -3.0])
    distance = soft_edit_distance(cost)
    found = [
        torch.autograd.grad(distance, cost, factors, retain_graph=keep)[0] for keep in (True, True, False)
    ]
    assert_close(found, [soft_alignment(cost) * factors[:, None, None]] * 3, rtol=0, atol=0)


def test_the_alignments_own_gradient_leaves_it_as_it_was():
    alignment = soft_alignment(torch.rand(2, 3, 4, requires_grad=True))
    before = alignment.detach().clone()
    alignment.square().sum().backward()
    assert torch.equal(alignment, before)


@pytest.mark.parametrize(("gradient", "floats"), [(False, 10 * 2000), (True, 2.1 * 2000**2)])
def test_memory_is_linear_without_a_gradient_and_two_floats_a_cell_with(gradient, floats):
    cost = torch.rand(1, 2000, 2000, requires_grad=gradient)
    with_gradient(cost[:, :2].contiguous())
    tracemalloc.start()
    distance = soft_edit_distance(cost)
    if gradient:
        distance.backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0 < peak < 4 * floats


def test_an_empty_batch():
    distance, gradient = with_gradient(torch.empty(0, 3, 4), [], [])
    assert (distance.shape, gradient.shape) == ((0,), (0, 3, 4))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"cost": torch.zeros(3, 4)}, ValueError, r"shape \(batch, n, m\), got \(3, 4\)"),
        ({"cost": np.zeros((2, 3, 4))}, TypeError, "real tensor, got ndarray"),
        ({"lengths_a": [1]}, ValueError, r"lengths_a must have the shape \(2,\)"),
        ({"lengths_a": [1, 4]}, ValueError, r"between 0 and 3, but lengths_a\[1\] is 4"),
        ({"lengths_b": [-1, 4]}, ValueError, "lengths_b must lie between"),
        ({"lengths_b": [1.5, 2]}, TypeError, "integers"),
        ({"lengths_b": np.array([5, 4])[::-1]}, ValueError, r"lengths_b\[1\] is 5"),
        ({"insert": [1, 2]}, TypeError, "insert must be a number or a tensor, got list"),
        ({"gamma": 0}, ValueError, "gamma must be positive"),
        ({"gamma": math.nan}, ValueError, "gamma must be positive"),
        ({"gamma": torch.ones((), requires_grad=True)}, TypeError, "gamma cannot learn"),
        ({"insert": math.inf}, ValueError, "insert must be finite"),
        ({"insert": torch.tensor(math.inf)}, ValueError, "insert must be finite"),
        ({"delete": torch.ones(2, 4)}, ValueError, r"delete must have the shape .*\(2, 3\)"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        soft_edit_distance(**{"cost": torch.zeros(2, 3, 4), **arguments})


def test_the_operator_guards_its_kernels_from_bad_lengths():
    with pytest.raises(ValueError, match="lengths"):
        ops.soft_distance(
            torch.zeros(1, 2, 2), *torch.tensor([[9], [2]]), *torch.ones(2, 1).double(), 1.0, True
        )


@pytest.mark.parametrize("route", [cuda], ids=["emulated"], indirect=True)
@pytest.mark.parametrize(
    ("lengths_a", "lengths_b", "busy_warps"),
    [
        ([3, 0, 5, 1] * 9, [4, 2, 0, 1] * 9, 1),  # 32 pairs to a warp
        ([40, 7, 2, 1, 9], [40, 33, 0, 1, 4], 1),  # three pairs to a warp, and two idle lanes
        ([3, 5, 2, 4], [127, 128, 129, 260], 1),  # bands in turn
        ([130, 64, 65, 0], [261, 129, 5, 200], 2048),  # a warp for each band
        ([70], [400], 2),  # two warps, each with two bands
    ],
)
def test_every_shape_of_launch(route, lengths_a, lengths_b, busy_warps, tune):
    tune(soft_busy_warps=busy_warps)
    cost = padded_with_nan(lengths_a, lengths_b, torch.float32)
    assert_matches_loop(cost, lengths_a, lengths_b, 2e-5, 0.3, insert=0.7, delete=1.2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("architecture", ["sm_75", "sm_90", "sm_120"])
def test_nvrtc_compiles_the_kernel_without_spills(dtype, architecture):
    require(find_spec("cuda"), "cuda-core")
    from benchmarks.sass import compile_for

    assert compile_for(cuda.kernel(dtype), architecture).local_bytes == 0


def test_the_float32_kernel_has_no_float64_in_any_loop():
    require(find_spec("cuda"), "cuda-core")
    from benchmarks.sass import compile_for, float64_instructions

    single, double = (compile_for(cuda.kernel(dtype), "sm_75") for dtype in (torch.float32, torch.float64))
    assert float64_instructions(single, in_loops=True) == 0 < float64_instructions(double, in_loops=True)


def test_cuda_tensors_fall_back_with_the_cure_when_cupy_is_missing():
    # A process of its own, because this one may have imported CuPy already.
    script = """
import sys, pytest
sys.modules["cupy"] = None
from gpuseq.torch.soft import cuda
with pytest.warns(UserWarning, match="plain torch.*pip install"):
    assert not cuda.is_usable("cpu")
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_emulated_cuda_tensors_fall_back_when_the_kernel_cannot_be_compiled():
    def fail(**keywords):
        raise RuntimeError('Failure finding "libnvrtc.so"')

    with emulated():
        assert cuda.is_usable.__wrapped__("cpu")
    with emulated(Gpu(0)) as xp:
        xp.RawModule = fail
        with pytest.warns(UserWarning, match="plain torch.*libnvrtc.*pip install"):
            assert not cuda.is_usable.__wrapped__("cpu")


def test_the_soft_distance_imports_without_safetensors():
    program = "import sys; sys.modules['safetensors'] = None; import benchmarks.gpu, benchmarks.soft"
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[3])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_works_on_the_current_stream_and_never_makes_the_host_wait():
    cost, lengths = torch.rand(8, 300, 300), torch.randint(301, (8,))
    with torch.cuda.device(torch.cuda.device_count() - 1), torch.cuda.stream(stream := torch.cuda.Stream()):
        halved, on_device = (cost / 2).cuda(), lengths.cuda()
        with_gradient(halved)
        torch.cuda._sleep(2_000_000_000)
        results = with_gradient(halved * 2, on_device)
        assert not stream.query()
        assert_close([result.cpu() for result in results], list(with_gradient(cost, lengths)))
