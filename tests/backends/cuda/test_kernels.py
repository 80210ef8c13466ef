"""The CUDA kernels, on both sides of every size at which they change course, and the emulator itself."""

import itertools
import json
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuseq
from benchmarks import gpu as benchmark
from gpuseq import Measure
from gpuseq.backends import BackendUnavailableError, cuda
from gpuseq.backends.cuda import backend as cuda_backend
from gpuseq.backends.cuda import layout, runtime
from gpuseq.datasets import Uniform, make_sequences
from gpuseq.engine.job import Job
from gpuseq.measure.costs import FORMULAS
from tests import reference
from tests.emulator import emulated, launcher
from tests.emulator.devices import Gpu

WEIGHTS = {item: 0.1 + item / 7 for item in range(20)}

GPUS = ["emulator", *["cuda"] * cuda.is_installed()]
on_each_gpu = pytest.mark.parametrize("backend", GPUS, indirect=True)
with_each_source = pytest.mark.parametrize("sizes", [range(6), range(10)], ids=["small sets", "any sets"])


@pytest.fixture
def xp():
    with emulated() as module:
        yield module


def sequences(lengths, sizes, vocabulary=12, seed=0):
    random, sizes = np.random.default_rng(seed), itertools.cycle(sizes)
    return gpuseq.pack([[random.permutation(vocabulary)[: next(sizes)] for _ in range(n)] for n in lengths])


def assert_same_bits(X, Y=None, measure="edit", call=gpuseq.cdist):
    ours, expected = (call(X, Y, measure=measure, backend=name, dtype="f8") for name in ("cuda", "cpu"))
    np.testing.assert_array_equal(ours, expected, strict=True)


@pytest.mark.parametrize("backward", [False, True])
@with_each_source
@on_each_gpu
def test_every_length_up_to_three_lanes(backend, monkeypatch, sizes, backward):
    monkeypatch.setattr(launcher, "orders", itertools.repeat(backward))
    X = sequences(range(67), sizes)
    assert_same_bits(X)
    assert_same_bits(X, X[::-1], call=gpuseq.paired)
    for length in layout.HEIGHTS:
        assert_same_bits(sequences([length] * 33, sizes), X[[1, 5]])


@with_each_source
@on_each_gpu
def test_sequences_that_span_strips(backend, sizes):
    X, few = sequences([1023, 1024, 1025, 2049, 3, 700], sizes), sequences([40, 1, 0, 77], sizes, seed=1)
    assert_same_bits(X, few)
    assert_same_bits(X[[1, 2, 5]])
    assert_same_bits(X[:4], few, call=gpuseq.paired)


@pytest.mark.parametrize("columns", [1, 13, 40])
@with_each_source
@on_each_gpu
def test_a_route_cut_into_several_launches(backend, monkeypatch, sizes, columns):
    monkeypatch.setattr(cuda_backend, "_PACKETS_PER_LAUNCH", 0)
    monkeypatch.setattr(cuda_backend, "_FEWEST_COLUMNS", columns)
    X, few = sequences([1100, 3, 70, 0], sizes), sequences([41, 0, 40, 5] * 5, sizes, seed=1)
    assert_same_bits(X, few[:4])
    assert_same_bits(few)
    assert_same_bits(X, few[:4], call=gpuseq.paired)


@pytest.mark.parametrize("size", [2**16 - 1, 2**16])
@on_each_gpu
def test_both_sides_of_the_short_division(backend, size):
    assert_same_bits([[range(size)]], [[range(12_345, 12_345 + size)]])


@pytest.mark.parametrize("size", [3, 4, 5, 6, 7, 8, 9, 16, 17, 256, 505])
@on_each_gpu
def test_set_sizes(backend, size):
    sizes = [size, 0, size, size - 1, 1]
    assert_same_bits(sequences([9, 35, 2], sizes, vocabulary=size))
    assert_same_bits(sequences([9, 35], sizes, size + 2), sequences([30], [1, 2], size + 3))


@with_each_source
@pytest.mark.parametrize(
    "measure",
    [
        Measure(cost="containment", insert=reference.by_size),
        Measure("partial", cost="containment"),
        Measure(cost=reference.tversky, delete=reference.by_size),
        Measure(cost=reference.tversky, item_weights=WEIGHTS),
        Measure(cost=lambda c, p, q: 1e6 * (c < p)),
    ],
    ids=["credits", "flipped", "table", "untabulated", "costs past 32 bits"],
)
@on_each_gpu
def test_an_asymmetric_rule_with_either_side_in_the_strips(backend, measure, sizes):
    many, few = sequences([40, 7, 0, 21], sizes), sequences([5, 3], sizes, seed=1)
    assert_same_bits(many, few, measure)
    assert_same_bits(few, many, measure)


@pytest.mark.parametrize(("length", "size"), [(1489, 8), (1490, 8), (2979, 2), (2980, 2)])
@on_each_gpu
def test_gains_on_both_sides_of_32_bits(backend, length, size):
    # Under cosine, small sets' gains have no common factor.
    a = [range(size), range(1)] * (length // 2) + [range(1)] * (length % 2)
    assert gpuseq.distance(a, a, Measure(cost="cosine"), backend="cuda") == 0


@pytest.mark.parametrize("cost", FORMULAS)
@on_each_gpu
def test_formulas_round_as_numpy_does_on_sizes_past_32_bits(backend, cost):
    weights = dict(enumerate(10 ** np.random.default_rng(0).uniform(-4, 4, 12)))
    assert_same_bits(sequences([1] * 300, range(1, 9)), measure=Measure(cost=cost, item_weights=weights))


@on_each_gpu
def test_a_bitmask_tile_too_large_for_shared_memory(backend):
    X = make_sequences(40, length=30, set_size=5, item=Uniform(0, 999_999), n_items=10**6, repeat=0.3, seed=0)
    assert_same_bits(X)


@given(st.lists(st.integers(0, 40) | st.integers(0, 3000), min_size=1, max_size=60), st.sampled_from([1, 4]))
def test_the_layout_holds_each_set_once_and_in_order(lengths, bands):
    block = Job([[[0]] * length for length in lengths], None, "edit").x
    laid = layout.lay_out(block, np.arange(len(block)))
    next_set, waiting = block.sequence_offsets[:-1].copy(), []
    for strips in laid.launches(bands):
        lanes = dict(zip(layout.LANE_FIELDS, np.moveaxis(laid.lanes_of(strips), 2, 0), strict=True))
        assert np.flatnonzero(lanes["enters"][:, 0]).tolist() == waiting
        waiting = np.flatnonzero(lanes["leaves"][:, -1]).tolist()
        for place in zip(*np.nonzero(lanes["rows"]), strict=True):
            sequence = laid.order[lanes["rank"][place]]
            assert lanes["first_set"][place] == next_set[sequence]
            next_set[sequence] += lanes["rows"][place]
    assert next_set.tolist() == block.sequence_offsets[1:].tolist()


@pytest.mark.parametrize(
    ("right", "wrong", "symptom"),
    [
        ("borders.in + column", "borders.in + max(column - 1, 0)", "other results than NumPy"),
        ("        __syncthreads();\n", "", "other results than NumPy"),
        ("if (set >= set_count) return;", "if (set > set_count) return;", "out of bounds"),
        ("if (lane.lag == 0) above = 0;", "if (lane.lag == 0) above = warp_max(0);", "deadlock"),
    ],
    ids=["border off by one", "dropped barrier", "read out of bounds", "shuffle in a branch"],
)
def test_a_planted_fault_fails_the_self_check(right, wrong, symptom):
    with emulated(Gpu(0)) as xp:
        xp.RawModule = lambda code, options: launcher.RawModule(code=code.replace(right, wrong))
        with pytest.raises(BackendUnavailableError, match=symptom):
            gpuseq.distance("ab", "ba", backend="cuda")


def test_the_launcher_holds_arguments_to_the_signature(xp):
    source = 'extern "C" __global__ void fill(int* out, long long value) { out[threadIdx.x] = value; }'
    launch, out = partial(runtime.Kernel(source, "fill"), (1,), 32), xp.zeros(64, np.int32)
    launch(out, np.int64(7))
    assert out.get().tolist() == [7] * 32 + [0] * 32
    for arguments in [(out,), (out, 7), *((x, np.int64(7)) for x in (out[::2], out.view("u4"), out.get()))]:
        with pytest.raises(TypeError, match="argument"):
            launch(*arguments)


def test_arrays_refuse_host_operands_and_unfinished_streams(xp):
    with pytest.raises(TypeError, match="Unsupported type"):
        xp.zeros(3) + np.zeros(3)
    with xp.cuda.Stream():
        array = xp.zeros(3)
    with pytest.raises(RuntimeError, match="race"):
        array.get()


def test_the_gpu_benchmark_runs(xp, tmp_path, monkeypatch):
    sanitizer = tmp_path / "compute-sanitizer"
    sanitizer.write_text('#!/bin/sh\n[ "$2" != racecheck ]\n')
    sanitizer.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert benchmark.main(["--quick", "--output", str(tmp_path)]) == 1
    saved = json.loads((tmp_path / "gpu.json").read_text())
    results = {row["case"]: row.get("result") for row in saved["results"]}
    assert saved["machine"][0] == cuda.describe()[0]
    assert [results[f"compute-sanitizer {tool}"] for tool in benchmark.SANITIZERS] == [
        "clean",
        "FAILED",
        "clean",
    ]
    assert list(results.values()).count("FAILED") == 1
    for part in "parity", "cdist", "exact 10-NN", "soft distance":
        assert f"| {part}" in (tmp_path / "gpu.md").read_text()
    assert benchmark.main(["--watched"]) == 0


def test_a_part_of_the_gpu_benchmark_that_fails_becomes_a_row():
    rows = list(benchmark.survived({"case": 1 / x} for x in (1, 0)))
    assert rows == [{"case": 1}, {"case": "<genexpr>: division by zero", "result": "FAILED"}]
