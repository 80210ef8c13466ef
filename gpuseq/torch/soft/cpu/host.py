"""What the two kernels need from Python: arrays, room to work in, and threads."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gpuseq.simd.vectors import aligned

Result = TypeVar("Result")

# With fewer cells, starting a thread takes longer than it saves.
CELLS_PER_THREAD = 1 << 18


def as_array(tensor: Tensor) -> NDArray:
    return np.ascontiguousarray(tensor.numpy(force=True))


def room(dtype: np.dtype, *shapes: tuple[int, ...]) -> list[NDArray]:
    """Working arrays from one allocation. Each must hold whole vectors, so that all of them are aligned."""
    sizes = list(map(math.prod, shapes))
    rest, arrays = aligned(sum(sizes), dtype), []
    for shape, size in zip(shapes, sizes, strict=True):
        arrays.append(rest[:size].reshape(shape))
        rest = rest[size:]
    return arrays


def on_threads(
    solve: Callable[[NDArray], Result], groups: NDArray, most_cells: int, lanes: int
) -> list[Result]:
    """Call `solve` on runs of the groups, with about as many cells in each."""
    threads = min(torch.get_num_threads(), len(groups), most_cells // CELLS_PER_THREAD)
    if threads > 1:
        cells = (groups[:, 2] * groups[:, 3] + 1) * lanes
        threads = min(threads, cells.sum() // CELLS_PER_THREAD)
    if threads < 2:
        return [solve(groups)]
    cuts = np.searchsorted(cells.cumsum() - cells / 2, cells.sum() * np.arange(1, threads) / threads)
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(solve, np.split(groups, cuts)))
