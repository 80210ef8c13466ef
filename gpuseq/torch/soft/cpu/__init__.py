"""The soft distance of CPU tensors: Numba kernels on `torch.get_num_threads()` threads.

`groups` shares the pairs among the lanes of vectors, and `sweeps` has the recurrence. The kernel of
`matrices` gives it costs that exist already. That of `sets` makes them on the way, with `formulas`, for the
fused `tiles`.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gpuseq.simd.transposing import BLOCK
from gpuseq.torch.soft import plain
from gpuseq.torch.soft.cpu import matrices
from gpuseq.torch.soft.cpu.groups import CACHED_CELLS, GROUP_CELLS, planned
from gpuseq.torch.soft.cpu.host import as_array, on_threads, room
from gpuseq.torch.soft.cpu.sweeps import ROW_COUNT, Pairs, lane_count
from gpuseq.torch.soft.cpu.tiles import fused_distances as fused_distances
from gpuseq.torch.soft.cpu.tiles import fused_gradients as fused_gradients

# From this size NumPy asks for huge pages. Torch never does, and its page faults would take longer than the
# recurrence, so NumPy allocates the results.
HUGE_PAGE_CELLS = 1 << 20
# glibc hands freed memory back to the system unless it has seen a larger array freed, so smaller results
# would fault their pages in again at every step. This array is never touched, and is freed at once.
np.empty(31 << 20, np.uint8)


def soft_distance(
    cost: Tensor, n: Tensor, m: Tensor, insert: Tensor, delete: Tensor, gamma: float, align: bool
) -> tuple[Tensor, Tensor]:
    batch, height, width = cost.shape
    costs, strides = _flat(cost), cost.stride()
    pairs = Pairs._make((*map(as_array, (n, m, insert, delete)), np.empty(batch, costs.dtype)))
    alignments = np.empty((batch, height, width * align), costs.dtype)
    data = matrices.Matrices(costs, strides, alignments.reshape(-1), height, width)  # type: ignore[arg-type]
    lanes = lane_count(8 * costs.itemsize)
    order, groups, widest, _, largest = planned(pairs.n, pairs.m, np.arange(batch), height, width, lanes)

    def solve(own: NDArray) -> None:
        row, ups = (widest + BLOCK) * lanes, largest * lanes * align
        matches = ups if ups <= GROUP_CELLS else CACHED_CELLS  # a larger group's wait in the alignment
        rows, *shares = room(costs.dtype, (ROW_COUNT, row), (ups,), (matches + row,))
        matrices.kernel(8 * costs.itemsize)(data, pairs, gamma, order, own, rows, tuple(shares))

    on_threads(solve, groups, cost.numel(), lanes)
    distance, alignment = torch.from_numpy(pairs.distances), torch.from_numpy(alignments)
    if not np.isfinite(pairs.distances).all():
        # Pairs that overflowed are done again in float64 and, if they overflow there too, in plain torch.
        beyond = ~distance.isfinite()
        wider = soft_distance if cost.dtype == torch.float32 else plain.soft_distance
        redone = wider(
            cost[beyond].double(), n[beyond], m[beyond], insert[beyond], delete[beyond], gamma, align
        )
        distance[beyond], alignment[beyond] = (result.to(cost.dtype) for result in redone)
    return distance, alignment


def scaled(alignment: Tensor, factors: Tensor) -> Tensor:
    """Each pair's alignment times its factor."""
    out = torch.from_numpy(np.empty_like(alignment.numpy(force=True)))
    return torch.mul(alignment, factors.view(-1, 1, 1), out=out)


def _flat(tensor: Tensor) -> NDArray:
    """All the memory that a tensor spans, whatever its strides."""
    if tensor.is_contiguous():
        return tensor.numpy(force=True).reshape(-1)
    span = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.detach().as_strided((span,), (1,)).numpy(force=True)
