"""The soft distance of CUDA tensors: kernels/soft.cu, on torch's memory and torch's stream."""

import math
import warnings
from functools import cache

import numpy as np
import torch
from torch import Tensor

from gpuseq.backends import BackendUnavailableError
from gpuseq.backends.cuda import runtime
from gpuseq.support.thresholds import thresholds

WARP, COLUMNS, RUN, MOST_WARPS = 32, 4, 64, 16


@cache
def is_usable(device: torch.device) -> bool:
    """Only a launch tells: CuPy imports with no compiler, or with one that does not know this GPU."""
    if torch.version.hip:
        return False
    cost = torch.zeros(1, 1, 1, dtype=torch.float32, device=device)
    length, price = cost.new_ones(1, dtype=torch.int64), cost.new_ones(1, dtype=torch.float64)
    try:
        soft_distance(cost, length, length, price, price, 1.0, False)
    except Exception as error:
        missing = isinstance(error, BackendUnavailableError)
        cause = error if missing else f"Its kernel failed ({runtime.first_line(error)}): {runtime.INSTALL}"
        warnings.warn(f"the soft distance runs in plain torch, which is far slower. {cause}", stacklevel=2)
        return False
    return True


def kernel(dtype: torch.dtype) -> runtime.Kernel:
    real, gain = {torch.float32: ("float", "FloatPair"), torch.float64: ("double", "double")}[dtype]
    return runtime.kernel(
        "soft.cu", "soft_distance", Real=real, Gain=gain, COLUMNS=COLUMNS, RUN=RUN, MOST_WARPS=MOST_WARPS
    )


def soft_distance(
    cost: Tensor, n: Tensor, m: Tensor, insert: Tensor, delete: Tensor, gamma: float, align: bool
) -> tuple[Tensor, Tensor]:
    batch, height, width = cost.shape
    lanes_needed = math.ceil(width / COLUMNS)
    lanes, strips = min(WARP, lanes_needed), math.ceil(lanes_needed / WARP)
    warps = min(MOST_WARPS, strips, math.ceil(height / RUN), math.ceil(thresholds().soft_busy_warps / batch))

    distances, alignment = cost.new_empty(batch), cost.new_zeros(batch, height, width * align)
    shares = cost.new_empty(*alignment.shape, 2)
    borders = insert.new_empty(batch, height, 2 * (strips > 1))
    tensors = [tensor.detach().contiguous() for tensor in (cost, n, m, insert, delete)]
    tensors += [borders, distances, shares, alignment]

    # Torch frees memory in the order of its stream, so the temporaries may go as soon as this is queued.
    # Its device guard, unlike CuPy's, opens no context on the device that it goes back to.
    xp = runtime.cupy()
    with torch.cuda.device_of(cost), xp.cuda.Stream.from_external(runtime.torch_stream(cost)):
        arrays = [runtime.from_torch(tensor) if tensor.numel() else None for tensor in tensors]
        grid = (math.ceil(batch / (WARP // lanes)),)
        kernel(cost.dtype)(grid, warps * WARP, *arrays, np.float64(gamma), batch, height, width, lanes)
    return distances, alignment
