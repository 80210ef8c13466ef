"""The soft distance of CPU tensors: Numba kernels on `torch.get_num_threads()` threads.

`groups` shares the pairs among the lanes of vectors, and `sweeps` has the recurrence. The kernel of
`matrices` gives it costs that exist already, and that of `sets` makes them on the way.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gpuseq.sequences import ragged
from gpuseq.simd.transposing import BLOCK
from gpuseq.simd.vectors import aligned
from gpuseq.torch.soft import plain
from gpuseq.torch.soft.cpu import matrices, sets
from gpuseq.torch.soft.cpu.groups import GROUP_CELLS, planned
from gpuseq.torch.soft.cpu.sweeps import ROW_COUNT, Pairs, lane_count
from gpuseq.torch.soft.set_costs import TRACEABLE_COSTS

if TYPE_CHECKING:
    from gpuseq.torch.soft.tile import Terms, Tile

Result = TypeVar("Result")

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
    costs, strides = _flat(cost), cost.stride()
    pairs = Pairs._make((*map(_array, (n, m, insert, delete)), np.empty(batch, costs.dtype)))
    alignments = np.empty((batch, height, width * align), costs.dtype)
    data = matrices.Matrices(costs, strides, alignments.reshape(-1), height, width)  # type: ignore[arg-type]
    lanes = lane_count(8 * costs.itemsize)
    order, groups, widest, _, largest = planned(pairs.n, pairs.m, np.arange(batch), height, width, lanes)

    def solve(own: NDArray) -> None:
        row, ups = (widest + BLOCK) * lanes, largest * lanes * align
        rows, *shares = _room(costs.dtype, (ROW_COUNT, row), (ups,), (min(ups, 2 * GROUP_CELLS) + row,))
        matrices.kernel(8 * costs.itemsize)(data, pairs, gamma, order, own, rows, tuple(shares))

    _on_threads(solve, groups, cost.numel(), lanes)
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


def fused_distances(tile: "Tile", terms: "Terms") -> Tensor:
    pairs, _ = _run_fused(tile, terms, None, False)
    return torch.from_numpy(pairs.distances)


def fused_gradients(tile: "Tile", terms: "Terms", upstream: Tensor, by_counts: bool) -> list[Tensor]:
    """The gradients by the counts, if wanted, and by each side's sizes; and each pair's weighted matches."""
    _, parts = _run_fused(tile, terms, upstream, by_counts)
    counts = sum(part.count_gradients for part in parts) if tile.is_sparse else parts[0].count_gradients
    p, q = sum(part.x.size_gradients for part in parts), sum(part.y.size_gradients for part in parts)
    shapes = (terms.counts.shape if by_counts else -1), terms.p.shape, terms.q.shape, -1  # type: ignore[union-attr]
    found = counts, p, q, parts[0].matches
    return [torch.from_numpy(array).view(shape) for array, shape in zip(found, shapes, strict=True)]


def _run_fused(
    tile: "Tile", terms: "Terms", upstream: Tensor | None, by_counts: bool
) -> tuple[Pairs, list[sets.Sets]]:
    """The pairs with their distances, and each thread's data with its share of the gradients."""
    x = _side(tile.x if tile.is_sparse else None, tile.rows, terms.p, terms.row_clocks)
    y = _side(tile.y if tile.is_sparse else None, tile.columns, terms.q, terms.column_clocks)
    dtype, count = x.features.dtype, len(x.sequences)
    counts = np.ones(tile.x.item_count, dtype) if terms.counts is None else _array(terms.counts).reshape(-1)
    pairs = Pairs._make((*map(_array, (tile.n, tile.m, terms.insert, terms.delete)), np.empty(count, dtype)))
    factors = np.empty(0, dtype) if upstream is None else _array(upstream.to(terms.p.dtype))
    formula, lanes = TRACEABLE_COSTS.index(tile.pricing.cost), lane_count(8 * dtype.itemsize)
    gradients, matches = np.zeros(len(counts) * by_counts, dtype), np.zeros(len(factors), dtype)
    shared = sets.Sets(x, y, counts, gradients, tile.strides, formula, factors, matches)
    # A loss on mined triplets or on the nearest neighbours has no gradient by most pairs.
    chosen = np.arange(count) if upstream is None else np.flatnonzero(factors != 0)
    order, groups, widest, tallest, largest = planned(pairs.n, pairs.m, chosen, x.longest, y.longest, lanes)

    def solve(own: NDArray) -> sets.Sets:
        row, column, cells = ((size + BLOCK) * lanes for size in (widest, tallest, largest))
        shares = (0 if upstream is None else cells,)
        features = (len(x.features) + 1, column), (len(y.features) + 1, row)
        rows, *laned = _room(dtype, (ROW_COUNT, row), (cells,), shares, shares, *features, (lanes,))
        data = shared
        if upstream is not None:
            x_own, y_own = (
                side._replace(size_gradients=np.zeros(side.features.shape[1], dtype)) for side in (x, y)
            )
            by_count = np.zeros_like(gradients) if tile.is_sparse else gradients
            data = shared._replace(x=x_own, y=y_own, count_gradients=by_count)
        sets.kernel(8 * dtype.itemsize)(data, pairs, tile.gamma, order, own, rows, sets.Laned(*laned))
        return data

    return pairs, _on_threads(solve, groups, count * x.longest * y.longest, lanes)


def _side(sparse: Any, sequences: Tensor, sizes: Tensor, clocks: Tensor | None) -> sets.Side:
    features = _array(sizes[None] if clocks is None else torch.cat([sizes[None], clocks]))
    offsets = codes = np.empty(0, np.int64)
    if sparse is not None:
        offsets, codes = ragged.offsets_of(_array(sparse.sizes).reshape(-1)), _array(sparse.codes)
        # The kernel checks no index, and anyone can make a batch.
        if offsets[-1] != len(codes) or not 0 <= codes.min(initial=0) <= codes.max(initial=0) < max(
            1, sparse.item_count
        ):
            raise ValueError(
                "the codes of a SetBatch must be as many as its sizes say, and positions in its items"
            )
    features = features.reshape(len(features), -1)
    return sets.Side(_array(sequences), sizes.shape[1], features, features[0, :0], offsets, codes)


def _room(dtype: np.dtype, *shapes: tuple[int, ...]) -> list[NDArray]:
    """Working arrays from one allocation. Each holds whole vectors, so all of them are aligned."""
    ends = list(accumulate(map(math.prod, shapes)))
    room = aligned(ends[-1], dtype)
    return [
        room[start:end].reshape(shape) for shape, start, end in zip(shapes, [0, *ends], ends, strict=False)
    ]


def _array(tensor: Tensor) -> NDArray:
    return np.ascontiguousarray(tensor.numpy(force=True))


def _flat(tensor: Tensor) -> NDArray:
    """All the memory that a tensor spans, whatever its strides."""
    if tensor.is_contiguous():
        return tensor.numpy(force=True).reshape(-1)
    span = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.detach().as_strided((span,), (1,)).numpy(force=True)


def _on_threads(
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
