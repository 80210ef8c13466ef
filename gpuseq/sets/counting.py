"""Exact intersection sizes of sets that are the rows of sparse matrices, on each back end."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpuseq import backends
from gpuseq.backends.crew import Crew
from gpuseq.backends.protocol import Backend
from gpuseq.engine import tiles
from gpuseq.engine.executors.local import run
from gpuseq.measure.blocks import Block
from gpuseq.measure.gains import CostTable, Credit, GainRule
from gpuseq.support.progress import Progress

Counter: TypeAlias = Callable[[slice], NDArray]
"""Gives the intersections of some consecutive sets of one side with every set of the other."""

_PAIRS_AT_ONCE = {"numpy": 1 << 16, "cpu": 1 << 16, "cuda": 1 << 22}
_SHORT_OF_A_GPU = 10_000_000
"""Cells that "auto" finds worth compiled code but no GPU, whose counts would all come back to the host."""

# Work is in steps of a sparse product: one for each item that a pair of sets shares.
_STEPS_PER_ENTRY = 8
_STEPS_PER_NUMPY_CELL = 25
_STEPS_AT_ONCE = 1 << 22
_STEPS_WORTH_COMPILING = 500_000_000


def for_each_strip(
    a: csr_array,
    b: csr_array,
    use: Callable[[slice, NDArray], object],
    backend: str,
    workers: int | None,
    progress: Progress,
) -> None:
    """Call `use(rows, intersections)`, from several threads, on strips of rows that cover `a`."""
    n, m, steps = a.shape[0], b.shape[0], _product_steps(a, b)
    chosen = backends.choose(backend, workers, min(steps / _STEPS_PER_NUMPY_CELL, _SHORT_OF_A_GPU))
    if not n * m:
        return
    name = chosen[0].name
    on_host = None if name == "cuda" else _by_kernel(a, b) if name == "cpu" else _by_product(a, b)
    counters = {worker: on_host or _by_engine(a, b, worker) for worker in chosen}

    def perform(worker: Backend, rows: slice, crew: Crew) -> float:
        use(rows, counters[worker](rows))
        return steps * (rows.stop - rows.start) / n

    height = max(1, _PAIRS_AT_ONCE[name] // m)
    if on_host:
        height = min(height, math.ceil(n * _STEPS_AT_ONCE / steps))
    run(perform, (slice(top, min(top + height, n)) for top in range(0, n, height)), chosen, steps, progress)


def counter(a: csr_array, b: csr_array) -> Counter:
    """On one thread, and heeding weights in `a`. It waits for compiled code only where that saves seconds."""
    worth_compiling = _product_steps(a, b) > _STEPS_WORTH_COMPILING and (a.data == 1).all()
    return _by_kernel(a, b) if worth_compiling else _by_product(a, b)


def _product_steps(a: csr_array, b: csr_array) -> float:
    """About the work of a sparse product, were the items spread evenly."""
    return _STEPS_PER_ENTRY * (a.shape[0] * b.shape[0] + a.nnz + b.nnz) + a.nnz * b.nnz / max(a.shape[1], 1)


def _by_product(a: csr_array, b: csr_array) -> Counter:
    holders = b.T.tocsr().astype(np.int64, copy=False)
    return lambda rows: (a[rows] @ holders).toarray()


def _by_kernel(a: csr_array, b: csr_array) -> Counter:
    from gpuseq.sets.kernel import count_common, index

    holders = index(b.astype(bool, copy=False))

    def count(rows: slice) -> NDArray[np.int32]:
        common = np.zeros((rows.stop - rows.start, b.shape[0]), np.int32)
        count_common(a.indptr[rows.start : rows.stop + 1], a.indices, holders, common)
        return common

    return count


def _by_engine(a: csr_array, b: csr_array, backend: Backend) -> Counter:
    """Each set is a sequence, and all claim one size, under a rule whose gain is the intersection."""
    size = max(int(np.diff(side.indptr).max(initial=1)) for side in (a, b))
    sizes, costs = np.array([size]), np.arange(size, -1, -1, dtype=np.int32)[:, None]
    table = CostTable(sizes, sizes, np.array([0, size + 1]), costs, symmetric=True)
    rule = GainRule(table, Credit.constant(size), Credit.constant(0))
    x, y = (_one_set_sequences(side, size) for side in (a, b))

    def count(rows: slice) -> NDArray[np.int64]:
        part = x.take(np.arange(rows.start, rows.stop))
        common = np.empty((len(part), len(y)), np.int64)
        for tile in tiles.plan(part, y, backend.limits, triangle=False):
            backend.copy(
                backend.gains(part.take(tile.rows), y.take(tile.columns), rule, Crew()), common[tile]
            )
        return common

    return count


def _one_set_sequences(sets: csr_array, size: int) -> Block:
    count, width = sets.shape
    offsets, codes = sets.indptr.astype(np.int64), sets.indices.astype(np.int32)
    return Block(np.arange(count + 1), offsets, codes, np.full(count, size), None, width + 1)
