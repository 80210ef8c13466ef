"""The soft distance of CPU tensors: Numba kernels on `torch.get_num_threads()` threads."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from gpuseq.torch.soft import plain
from gpuseq.torch.soft.cpu_kernels import Pairs, solve

# With fewer cells, starting a thread takes longer than it saves.
CELLS_PER_THREAD = 1 << 18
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
    costs = cost.numpy(force=True)
    columns = (np.ascontiguousarray(column.numpy(force=True)) for column in (n, m, insert, delete))
    distances = np.empty(batch, costs.dtype)
    alignments = np.empty((batch, height, width * align), costs.dtype)
    pairs = Pairs._make((costs, *columns, distances, alignments))

    threads = min(torch.get_num_threads(), batch, costs.size // CELLS_PER_THREAD)
    if threads < 2:
        solve(pairs, gamma)
    else:
        runs = _even_parts(pairs.n * pairs.m + 1, threads)
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda run: solve(Pairs._make(array[run] for array in pairs), gamma), runs))

    distance, alignment = torch.from_numpy(distances), torch.from_numpy(alignments)
    if not np.isfinite(distances).all():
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


def _even_parts(cells: np.ndarray, threads: int) -> list[slice]:
    """Up to `threads` runs of pairs, with about as many cells in each."""
    middles = cells.cumsum() - cells / 2
    cuts = np.searchsorted(middles, cells.sum() * np.arange(1, threads) / threads)
    return [slice(start, stop) for start, stop in pairwise(sorted({0, *cuts.tolist(), len(cells)}))]
