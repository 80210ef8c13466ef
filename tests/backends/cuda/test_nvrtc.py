"""Every kernel compiles for real GPUs, and keeps its state in registers."""

from importlib.util import find_spec

import numpy as np
import pytest

from benchmarks.shapes import look_alike
from gpuseq.backends.cuda.formulas import distances_kernel
from gpuseq.backends.cuda.runtime import Kernel, kernel
from gpuseq.backends.cuda.sources import AnySets, SmallSets
from gpuseq.measure.costs import FORMULAS
from tests.emulator import require

KERNELS = {
    **{f"{items} items": SmallSets.kernel(items, staged=True) for items in (3, 5, 7)},
    "tile in global memory": SmallSets.kernel(7, staged=False),
    **{cost or "table": AnySets.kernel(cost, False, False, False) for cost in [*FORMULAS, None]},
    "weights": AnySets.kernel("jaccard", backward=False, weighted=True, wide=False),
    "64 bits": AnySets.kernel(None, backward=False, weighted=False, wide=True),
    "weights in 64 bits": AnySets.kernel("cosine", backward=True, weighted=True, wide=True),
    "small sets with pauses": SmallSets.kernel(7, staged=True, pauses=True),
    "any sets with pauses": AnySets.kernel("jaccard", False, False, False, pauses=True),
    **{name: kernel("prepare.cu", name) for name in ("number_items", "fill_masks", "pad_sets")},
    **{f"distances {k}": distances_kernel(k, np.dtype(("f4", "f8")[k % 2])) for k in range(4)},
}


@pytest.fixture(autouse=True)
def _nvrtc():
    require(find_spec("cuda") and find_spec("cuda.core"), "cuda-core, from the dev extra,")


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90", "sm_120"])
@pytest.mark.parametrize("name", KERNELS)
def test_nvrtc_compiles_with_no_spills(name, architecture):
    from benchmarks.sass import compile_for

    assert compile_for(KERNELS[name], architecture).local_bytes == 0


def test_nvrtc_hot_loop_stays_lean():
    from benchmarks.kernels import figures

    found = figures(look_alike("MathOverflow", 2000, mean_length=100))
    # No cell takes under four: an address, a look-up and two maxima.
    assert 4 < found["instructions"] < 8
    assert 0 < found["padding"] < 0.1


def test_nvrtc_reports_an_array_that_leaves_the_registers():
    from benchmarks.sass import compile_for

    source = """extern "C" __global__ void spill(int* x) {
        int local[64];
        for (int i = 0; i < 64; ++i) local[x[i]] = i;
        x[0] = local[x[1]];
    }"""
    assert compile_for(Kernel(source, "spill"), "sm_90").local_bytes == 256
