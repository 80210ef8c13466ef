"""Exact intersection sizes of sets that are the rows of sparse matrices, on each back end."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpuseq.backends.choice import choose_backends
from gpuseq.backends.protocol import Backend
from gpuseq.backends.row_scan import Counter, counter_by_product
from gpuseq.backends.threads import Threads
from gpuseq.engine import tiles
from gpuseq.engine.executors.threads import run_on_threads
from gpuseq.measure.blocks import Block
from gpuseq.measure.gains import Credit, GainRule
from gpuseq.measure.sources import Table
from gpuseq.support.progress import Progress

_PAIRS_AT_ONCE = {"numpy": 1 << 16, "cpu": 1 << 16, "cuda": 1 << 22}
_SHORT_OF_A_GPU = 10_000_000
"""Cells that "auto" finds worth compiled code but no GPU, whose counts would all come back to the host."""

# Work is in steps of a sparse product: one for each item that a pair of sets shares.
_STEPS_PER_ENTRY = 8
_STEPS_PER_NUMPY_CELL = 25
_STEPS_AT_ONCE = 1 << 22


def for_each_run(
    a: csr_array,
    b: csr_array,
    use: Callable[[slice, NDArray], object],
    backend: str,
    workers: int | None,
    progress: Progress,
) -> None:
    """Call `use(rows, intersections)`, from several threads, on runs of rows that cover `a`."""
    n, m, steps = a.shape[0], b.shape[0], _product_steps(a, b)
    chosen = choose_backends(backend, workers, min(steps / _STEPS_PER_NUMPY_CELL, _SHORT_OF_A_GPU))
    if not n * m:
        return
    name = chosen[0].name
    on_host = (
        None if name == "cuda" else counter_by_kernel(a, b) if name == "cpu" else counter_by_product(a, b)
    )
    counters = {worker: on_host or counter_by_engine(a, b, worker) for worker in chosen}

    def perform(worker: Backend, rows: slice, threads: Threads) -> float:
        use(rows, counters[worker](rows))
        return steps * (rows.stop - rows.start) / n

    height = max(1, _PAIRS_AT_ONCE[name] // m)
    if on_host:
        height = min(height, math.ceil(n * _STEPS_AT_ONCE / steps))
    run_on_threads(
        perform, (slice(top, min(top + height, n)) for top in range(0, n, height)), chosen, steps, progress
    )


def _product_steps(a: csr_array, b: csr_array) -> float:
    """About the work of a sparse product, were the items spread evenly."""
    return _STEPS_PER_ENTRY * (a.shape[0] * b.shape[0] + a.nnz + b.nnz) + a.nnz * b.nnz / max(a.shape[1], 1)


def counter_by_kernel(a: csr_array, b: csr_array) -> Counter:
    from gpuseq.sets.kernel import count_common, index

    holders = index(b.astype(bool, copy=False))

    def count(rows: slice) -> NDArray[np.int32]:
        common = np.zeros((rows.stop - rows.start, b.shape[0]), np.int32)
        count_common(a.indptr[rows.start : rows.stop + 1], a.indices, holders, common)
        return common

    return count


class _Intersection(Table):
    """The costs `size - common`, for one size. With that size as the credit, a gain is the intersection."""

    @property
    def swapped(self) -> Table:
        return self

    def keys_a(self, sizes: NDArray) -> NDArray:
        return np.zeros_like(sizes)


def counter_by_engine(a: csr_array, b: csr_array, backend: Backend) -> Counter:
    """Each set is a sequence of its own."""
    x, y = _one_set_sequences(a), _one_set_sequences(b)
    size = max(x.largest_size, y.largest_size, 1)
    costs = np.arange(size, -1, -1, dtype=np.int32)[:, None]
    rule = GainRule(_Intersection(costs), Credit.constant(size), Credit.constant(0))

    def count(rows: slice) -> NDArray[np.int64]:
        part = x.take(np.arange(rows.start, rows.stop))
        common = np.empty((len(part), len(y)), np.int64)
        for tile in tiles.plan(part, y, backend.limits, triangle=False):
            gains = backend.gains(*tile.of(part, y), rule, False, Threads())
            (common[tile.rows, tile.columns],) = backend.to_host(gains)
        return common

    return count


def _one_set_sequences(sets: csr_array) -> Block:
    count, width = sets.shape
    offsets, codes = sets.indptr.astype(np.int64), sets.indices.astype(np.int32)
    return Block(np.arange(count + 1), offsets, codes, np.diff(offsets), None, width + 1)
