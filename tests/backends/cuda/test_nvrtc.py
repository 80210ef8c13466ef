"""Every kernel compiles for real GPUs, and keeps its state in registers."""

from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest

from gpuseq import Measure
from gpuseq.backends.cuda.formulas import distances_kernel, selection_kernel, tile_kernel
from gpuseq.backends.cuda.runtime import Kernel, kernel
from gpuseq.backends.cuda.sources import choose_source
from gpuseq.engine.job import Job
from gpuseq.measure.costs import FORMULAS
from tests.emulator import require

H100 = SimpleNamespace(shared_per_block=227 << 10, shared_per_multiprocessor=228 << 10)


def gains(size, mask_bytes=0, pauses=False, vocabulary=0, length=1, **options):
    """The kernel that the back end chooses for a set of this size."""
    job = Job([[range(size)] * length, *([[item]] for item in range(vocabulary))], None, Measure(**options))
    return choose_source(job.x, job.x, job.passes[0].rule).variant(H100, mask_bytes, pauses).kernel


KERNELS = {
    **{f"{items} items": gains(items) for items in (3, 5, 7)},
    "bitmasks in global memory": gains(7, mask_bytes=1 << 20),
    **{f"medium {cost}": gains(20, cost=cost) for cost in ("jaccard", "dice", "containment")},
    "medium with slots": gains(20, vocabulary=9000),
    **{cost: gains(300, cost=cost) for cost in FORMULAS},
    "any sets with slots": gains(300, vocabulary=9000),
    "table": gains(300, cost="lift", universe=1000),
    "weights": gains(3, item_weights={0: 2}),
    "64 bits": gains(300, cost="lift", universe=1000, insert=5000),
    "weights in 64 bits": gains(3, cost="cosine", item_weights={0: 2}, insert=5000),
    **{f"{size} items with a time cost": gains(size, time_cost=0.01) for size in (7, 20)},
    **{
        f"{size} items in a window": gains(size, length=2048, time_cost=0.1, window=9)
        for size in (7, 20, 300)
    },
    "weights in a window, in 64 bits": gains(3, item_weights={0: 2}, insert=5000, time_cost=1, window=9),
    **{f"{size} items with pauses": gains(size, pauses=True) for size in (7, 20, 300)},
    **{
        name: kernel("prepare.cu", name)
        for name in ("number_items", "fill_masks", "pad_sets", "fill_packets")
    },
    **{f"distances {k}": distances_kernel("unsigned", k, np.dtype(("f4", "f8")[k % 2])) for k in range(4)},
    "gains as results": distances_kernel("long long", 0, np.dtype(np.int64)),
    **{
        name: selection_kernel(name, k % 4)
        for k, name in enumerate(("set_bars", "screen_empty", "keep_nearest", "make_keys", "list_nearest"))
    },
    **{name: tile_kernel(name, np.dtype(np.float64)) for name in ("sum_by_group", "copy_rows")},
}


@pytest.fixture(autouse=True)
def _nvrtc():
    require(find_spec("cuda") and find_spec("cuda.core"), "cuda-core, from the dev extra,")


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90", "sm_120"])
@pytest.mark.parametrize("name", KERNELS)
def test_nvrtc_compiles_with_no_spills(name, architecture):
    from benchmarks.sass import compile_for

    assert compile_for(KERNELS[name], architecture).local_bytes == 0


@pytest.mark.parametrize("name", ["5 items", "medium jaccard", "weights"])
def test_a_sweep_and_its_screen_use_no_float64(name):
    from benchmarks.sass import compile_for, float64_instructions

    assert float64_instructions(compile_for(KERNELS[name], "sm_75")) == 0
    assert float64_instructions(compile_for(KERNELS["make_keys"], "sm_75")) > 0


def test_nvrtc_reports_an_array_that_leaves_the_registers():
    from benchmarks.sass import compile_for

    source = """extern "C" __global__ void spill(int* x) {
        int local[64];
        for (int i = 0; i < 64; ++i) local[x[i]] = i;
        x[0] = local[x[1]];
    }"""
    assert compile_for(Kernel(source, "spill"), "sm_90").local_bytes == 256
