"""The soft gain of CPU tensors: Numba kernels on `torch.get_num_threads()` threads."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from gpuseq.torch import cpu_kernels, plain

# Half a millisecond of work, which repays starting a thread.
CELLS_PER_THREAD = 1 << 19


def soft_gain(
    cost: Tensor, gap: Tensor, lengths_a: Tensor, lengths_b: Tensor, gamma: float, align: bool
) -> tuple[Tensor, Tensor]:
    costs = cost.numpy(force=True)
    gaps = np.ascontiguousarray(gap.numpy(force=True), np.float64)
    n, m = (np.ascontiguousarray(lengths.numpy(), np.int64) for lengths in (lengths_a, lengths_b))
    batch, height, width = costs.shape
    if {gaps.shape, n.shape, m.shape} != {(batch,)} or ((n < 0) | (n > height) | (m < 0) | (m > width)).any():
        raise ValueError(f"the lengths must fit a cost of shape {costs.shape}")
    # NumPy asks for huge pages and torch does not. Page faults would cost as much as the recurrence.
    gains, alignments = np.empty(batch), np.empty((batch, height, width * align), costs.dtype)

    def solve(part: slice) -> None:
        cpu_kernels.soft_gains(
            costs[part], gaps[part], n[part], m[part], gamma, gains[part], alignments[part]
        )

    first, *others = _even_parts(n * m)
    with ThreadPoolExecutor(max(1, len(others))) as pool:
        helped = pool.map(solve, others)
        solve(first)
        list(helped)

    gain, alignment = torch.from_numpy(gains), torch.from_numpy(alignments) if align else cost.new_empty(0)
    if not np.isfinite(gains).all():
        beyond = ~gain.isfinite()
        wider = soft_gain if cost.dtype == torch.float32 else plain.soft_gain
        gain[beyond], redone = wider(
            cost[beyond].double(), gap[beyond], lengths_a[beyond], lengths_b[beyond], gamma, align
        )
        if align:
            alignment[beyond] = redone.to(cost.dtype)
    return gain, alignment


def _even_parts(cells: np.ndarray) -> list[slice]:
    """A run of pairs for each thread that has enough to do."""
    threads = min(torch.get_num_threads(), cells.sum() // CELLS_PER_THREAD)
    if threads < 2:
        return [slice(None)]
    middles = cells.cumsum() - cells / 2
    cuts = np.searchsorted(middles, cells.sum() * np.arange(1, threads) / threads)
    return [slice(start, stop) for start, stop in pairwise(sorted({0, *cuts.tolist(), len(cells)}))]
