"""The soft distance of CPU tensors: Numba kernels on `torch.get_num_threads()` threads."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from gpuseq.torch import cpu_kernels, plain

# Half a millisecond of work, which repays starting a thread.
CELLS_PER_THREAD = 1 << 19
# From this size NumPy asks for huge pages. Torch never does, and its page faults would take longer than the
# recurrence, so NumPy allocates the results.
HUGE_PAGE_CELLS = 1 << 20


def soft_distance(
    cost: Tensor, n: Tensor, m: Tensor, insert: Tensor, delete: Tensor, gamma: float, align: bool
) -> tuple[Tensor, Tensor]:
    inputs = [tensor.numpy(force=True) for tensor in (cost, n, m, insert, delete)]
    costs, lengths_a, lengths_b = inputs[:3]
    batch, height, width = costs.shape
    distances, alignments = (
        np.empty(batch, costs.dtype),
        np.empty((batch, height, width * align), costs.dtype),
    )

    def solve(part: slice) -> None:
        cpu_kernels.solve(*(array[part] for array in inputs), gamma, distances[part], alignments[part])

    threads = min(torch.get_num_threads(), costs.size // CELLS_PER_THREAD)
    if threads < 2:
        cpu_kernels.solve(*inputs, gamma, distances, alignments)
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(solve, _even_parts(lengths_a * lengths_b + 1, threads)))

    distance, alignment = torch.from_numpy(distances), torch.from_numpy(alignments)
    if not np.isfinite(distances).all():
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


def _even_parts(cells: np.ndarray, threads: int) -> list[slice]:
    """Up to `threads` runs of pairs, with about as many cells in each."""
    middles = cells.cumsum() - cells / 2
    cuts = np.searchsorted(middles, cells.sum() * np.arange(1, threads) / threads)
    return [slice(start, stop) for start, stop in pairwise(sorted({0, *cuts.tolist(), len(cells)}))]
