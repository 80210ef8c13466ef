"""The CUDA kernels, on both sides of every size at which they change course, and the emulator itself."""

import itertools
from collections import Counter
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuseq
from gpuseq import Measure
from gpuseq.backends import BackendUnavailableError
from gpuseq.backends.cuda import layout, runtime
from gpuseq.datasets import Uniform, make_sequences
from gpuseq.engine.job import Job
from gpuseq.measure.costs import FORMULAS
from tests import reference
from tests.emulator import emulated, launcher
from tests.emulator.devices import Gpu

WEIGHTS = {item: 0.1 + item / 7 for item in range(20)}

GPUS = ["emulator", *["cuda"] * runtime.is_installed()]
on_each_gpu = pytest.mark.parametrize("backend", GPUS, indirect=True)
with_each_source = pytest.mark.parametrize(
    ("sizes", "weights"),
    [(range(6), None), (range(8, 12), None), (range(10), {0: 2})],
    ids=["small", "medium", "any"],
)


@pytest.fixture
def xp():
    with emulated() as module:
        yield module


def sequences(lengths, sizes, vocabulary=12, seed=0):
    random, sizes = np.random.default_rng(seed), itertools.cycle(sizes)
    return gpuseq.pack([[random.permutation(vocabulary)[: next(sizes)] for _ in range(n)] for n in lengths])


def assert_same_bits(X, Y=None, measure=None, call=gpuseq.cdist, weights=None):
    measure = measure or Measure(item_weights=weights)
    ours, expected = (call(X, Y, measure=measure, backend=name, dtype="f8") for name in ("cuda", "cpu"))
    np.testing.assert_array_equal(ours, expected, strict=True)


@pytest.mark.parametrize("backward", [False, True])
@with_each_source
@on_each_gpu
def test_every_length_up_to_three_lanes(backend, monkeypatch, sizes, weights, backward):
    monkeypatch.setattr(launcher, "orders", itertools.repeat(backward))
    X = sequences(range(67), sizes)
    assert_same_bits(X, weights=weights)
    assert_same_bits(X, X[::-1], call=gpuseq.paired, weights=weights)
    for length in layout.HEIGHTS:
        assert_same_bits(sequences([length] * 33, sizes), X[[1, 5]], weights=weights)


@with_each_source
@on_each_gpu
def test_sequences_that_span_strips(backend, sizes, weights):
    X, few = sequences([1023, 1024, 1025, 2049, 3, 700], sizes), sequences([40, 1, 0, 77], sizes, seed=1)
    assert_same_bits(X, few, weights=weights)
    assert_same_bits(X[[1, 2, 5]], weights=weights)
    assert_same_bits(X[:4], few, call=gpuseq.paired, weights=weights)


@pytest.mark.parametrize("columns", [1, 13, 40])
@with_each_source
@on_each_gpu
def test_a_worklist_cut_into_several_launches(backend, tune, sizes, weights, columns):
    tune(gpu_launch_packets=0, gpu_fewest_columns=columns)
    X, few = sequences([1100, 3, 70, 0], sizes), sequences([41, 0, 40, 5] * 5, sizes, seed=1)
    assert_same_bits(X, few[:4], weights=weights)
    assert_same_bits(few, weights=weights)
    assert_same_bits(X, few[:4], call=gpuseq.paired, weights=weights)


@pytest.mark.parametrize("size", [2**16 - 1, 2**16])
@on_each_gpu
def test_both_sides_of_the_short_division(backend, size):
    assert_same_bits([[range(size)]], [[range(12_345, 12_345 + size)]])


@pytest.mark.parametrize("size", [3, 4, 5, 6, 7, 8, 9, 15, 16, 17, 33, 255, 256, 505])
@on_each_gpu
def test_set_sizes(backend, size):
    sizes = [size, 0, size, size - 1, 1]
    assert_same_bits(sequences([9, 35, 2], sizes, vocabulary=size))
    assert_same_bits(sequences([9, 35], sizes, size + 2), sequences([30], [1, 2], size + 3))


@pytest.mark.parametrize("sizes", [range(6), range(10)], ids=["small sets", "larger sets"])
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


@pytest.mark.parametrize(
    ("length", "size"), [(1489, 8), (1490, 8), (2979, 2), (2980, 2), (2979, 9), (2980, 9)]
)
@on_each_gpu
def test_gains_on_both_sides_of_32_bits(backend, length, size):
    # Under cosine, small sets' gains have no common factor.
    a = [range(size), range(1)] * (length // 2) + [range(1)] * (length % 2)
    assert gpuseq.distance(a, a, Measure(cost="jaccard" if size == 9 else "cosine"), backend="cuda") == 0


@pytest.mark.parametrize("cost", FORMULAS)
@on_each_gpu
def test_formulas_round_as_numpy_does_on_sizes_past_32_bits(backend, cost):
    weights = dict(enumerate(10 ** np.random.default_rng(0).uniform(-4, 4, 12)))
    assert_same_bits(sequences([1] * 300, range(1, 9)), measure=Measure(cost=cost, item_weights=weights))


@pytest.mark.parametrize("cost", ["jaccard", "dice", "containment"])
@pytest.mark.parametrize("steps", [(1, 1), (0.3, 0.25), (0, 40)])
@pytest.mark.parametrize("direct", [0, 1000], ids=["slots", "direct"])
@on_each_gpu
def test_medium_sets_on_both_sides_of_their_table(backend, tune, cost, steps, direct):
    tune(gpu_direct_vocabulary=direct)
    # Nested sets, so that every intersection up to the largest occurs.
    X = [
        [range(size) for size in sizes] for sizes in np.random.default_rng(0).integers(256, size=(12, 9)) >> 2
    ]
    X += [[range(size), range(255 - size, 255), ()] for size in (15, 16, 17, 127, 128, 254, 255)]
    measure = Measure(cost=cost, insert=steps[0], delete=steps[1])
    assert_same_bits(X, None, measure)
    assert_same_bits(X, [[range(200, 400, 2), ["unknown"]]], measure)


def test_one_large_set_slows_only_the_pairs_that_hold_it():
    X, gpu = [*sequences([20] * 96, range(5)), [range(40)], [range(300), {1}], []], Gpu(0)
    with emulated(gpu):
        assert_same_bits(X, None, Measure(insert=2))
        assert_same_bits(X, X[::-1], call=gpuseq.paired)
        gpu.launches.clear()
        gpuseq.cdist(X, X[:], backend="cuda")
    sweeps = [launch for launch in gpu.launches if launch.name == "gains"]
    kinds = [next((k for k in ("SMALL_SETS", "MEDIUM_SETS") if k in each.macros), "any") for each in sweeps]
    assert Counter(kinds) == {"SMALL_SETS": 1, "MEDIUM_SETS": 3, "any": 5}
    assert sweeps[kinds.index("SMALL_SETS")].grid[1] == 96 // 32


@pytest.mark.parametrize(("kilobytes", "threads"), [(227, 320), (64, 640)], ids=["H100", "T4"])
def test_a_multiprocessor_keeps_its_warps_whatever_its_shared_memory(kilobytes, threads):
    X, gpu = sequences([30] * 40, [5], vocabulary=300), Gpu(0, shared_memory=kilobytes << 10)
    with emulated(gpu):
        assert_same_bits(X)
    sweep = next(launch for launch in reversed(gpu.launches) if launch.name == "gains")
    assert (sweep.macros["STAGED"], sweep.threads) == ("1", threads)
    assert 640 // threads * (sweep.shared_bytes + 1024) <= gpu.shared_memory + 1024


@on_each_gpu
def test_bitmasks_too_large_for_shared_memory(backend):
    X = make_sequences(40, length=30, set_size=5, item=Uniform(0, 999_999), n_items=10**6, repeat=0.3, seed=0)
    assert_same_bits(X)


@given(st.lists(st.integers(0, 40) | st.integers(0, 3000), min_size=1, max_size=60), st.sampled_from([1, 4]))
def test_the_layout_holds_each_set_once_and_in_order(lengths, bands):
    block = Job([[[0]] * length for length in lengths], None, "edit").x
    laid = layout.lay_out(block, *[np.arange(len(block))] * 2)
    assert len(set(laid.places)) == len(laid.order)
    assert laid.places.max(initial=-1) < laid.pitch
    next_set, waiting = block.sequence_offsets[:-1].copy(), []
    for strips in laid.turns(bands):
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
        ("last_border) : column)", "last_border) : max(column - 1, 0))", "other results than NumPy"),
        ("        __syncthreads();\n", "", "other results than NumPy"),
        ("carry_into(sixteens.ones, carries);", "", "other results than NumPy"),
        (
            "if (place < capacity) survivors",
            "if (place % 2) survivors",
            "other results than NumPy|out of bounds",
        ),
        ("if (key >= heap(0)) continue;", "", "other results than NumPy"),
        ("shares[k] * scales[query]", "scales[query]", "other results than NumPy"),
        ("if (set >= set_count) return;", "if (set > set_count) return;", "out of bounds"),
        ("if (lane.lag == 0) above = 0;", "if (lane.lag == 0) above = warp_max(0);", "deadlock"),
    ],
    ids=[
        "border off by one",
        "dropped barrier",
        "lost carry",
        "lost survivors",
        "broken heap",
        "unweighted sums",
        "read out of bounds",
        "shuffle in a branch",
    ],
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
    for arguments in [
        (out,),
        (out, 7),
        *((x, np.int64(7)) for x in (out[::2], xp.zeros(64, "u4"), out.get())),
    ]:
        with pytest.raises(TypeError, match="argument"):
            launch(*arguments)


def test_arrays_refuse_host_operands_and_a_stream_does_nothing_until_it_is_waited_for(xp):
    with pytest.raises(TypeError, match="Unsupported type"):
        xp.zeros(3)[...] = np.zeros(3)
    with xp.cuda.Stream() as stream:
        array = xp.zeros(3)
    assert array.get().all()
    stream.synchronize()
    assert not array.get().any()


def test_freeing_an_array_that_another_stream_has_yet_to_read_is_a_race(xp):
    array = xp.zeros((2, 3))
    with xp.cuda.Stream() as stream:
        xp.ascontiguousarray(array.T)
    del array
    with pytest.raises(RuntimeError, match="race"):
        stream.synchronize()
