"""A checked request: two collections and a measure, and what a back end must be asked for any part of it."""

import dataclasses
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpuseq.backends.protocol import Array, Backend, TileLimits, TilePass
from gpuseq.backends.row_scan import RowScanBackend, counter_by_product, row_batches
from gpuseq.backends.threads import Threads
from gpuseq.engine.tiles import Tile
from gpuseq.measure import MeasureLike, as_measure
from gpuseq.measure.blocks import Block, encode
from gpuseq.measure.scoring import Pass, plan_passes
from gpuseq.measure.sources import DenseMatrix, HostFunction
from gpuseq.sequences import Sequences
from gpuseq.sequences.packing import SequencesLike, pack, pack_argument
from gpuseq.support.thresholds import thresholds

CELLS_PER_PAIR = 16
"""What a pair costs beside its cells, for progress and for choosing a back end."""
_ITEMS_PER_CELL = 64
_CORPUS_RATIO = 100
"""A side that is this many times as long as the other is likely to be asked again."""


class Job:
    """All pairs of `x` and `y`.

    Attributes:
        X, Y: The packed sequences; the same object when a collection meets itself.
        x, y: Their blocks; likewise.
        symmetric: Whether `d(a, b) == d(b, a)` is certain on these sets.
        on_host: Whether the set cost is a function that the host must evaluate for every cell.
    """

    def __init__(
        self, X: SequencesLike, Y: SequencesLike | None, measure: MeasureLike, y_is_corpus: bool = False
    ) -> None:
        """A corpus is never renumbered, however large `X` is, so it keeps what was prepared for it."""
        self.measure = as_measure(measure)
        self.X = pack(X)
        self.Y = self.X if Y is None or Y is X else pack_argument(Y, "the second argument")
        if self.measure.universe is not None:
            _require_universe(
                self.measure.compared(self.X), self.measure.compared(self.Y), self.measure.universe
            )
        self.x, self.y = encode(self.X, self.Y, self.measure, y_is_corpus)
        if self.x is not self.y and (y_is_corpus or len(self.x) * _CORPUS_RATIO <= len(self.y)):
            self.y.prepared.allow(thresholds().prepared_multiple * self.y.nbytes)
        self.passes = plan_passes(self.measure, self.x, self.y)
        rule, terms = self.passes[0].rule, self.passes[0].terms
        self.on_host = isinstance(rule.source, HostFunction)
        self.symmetric = self.measure.kind == "partial" or (
            rule.symmetric and terms.per_deletion == terms.per_insertion
        )
        self._recipe: tuple = Job, (self.X, self.Y, self.measure, y_is_corpus)

    def over(self, select: Callable[..., tuple[Block, Block]], *arguments: Any) -> "Job":
        """The same measure on the blocks `select(x, y, *arguments)`, such as the distinct sequences."""
        job = object.__new__(Job)
        vars(job).update(vars(self), _recipe=(Job.over, (self, select, *arguments)))
        job.x, job.y = select(self.x, self.y, *arguments)
        return job

    def __reduce__(self) -> tuple:
        """A Dask worker gets the sequences alone, and derives the blocks again."""
        return self._recipe

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.x), len(self.y)

    @property
    def mirrored(self) -> bool:
        """Whether one triangle of the matrix gives the other."""
        return self.symmetric and self.x is self.y

    @property
    def work(self) -> float:
        return self._work(self.x, self.y)

    def work_in(self, tile: Tile) -> float:
        return self._work(*tile.of(self.x, self.y))

    def _work(self, a: Block, b: Block) -> float:
        """In cells. Items count too, or a few huge sets would seem to need no threads."""
        items = len(a.codes) * len(b) + len(b.codes) * len(a)
        cells = len(a.sizes) * len(b.sizes) + CELLS_PER_PAIR * len(a) * len(b) + items / _ITEMS_PER_CELL
        return cells / 2 if self.symmetric and a is b else cells

    def tile_limits(self, first: TileLimits, *others: TileLimits) -> TileLimits:
        """The limits of a tile that suits this job, and back ends with each of these limits."""
        return first.within(
            *others, thresholds().largest_tile, RowScanBackend.limits if self.on_host else None
        )

    def route(self, backend: Backend, a: Block, b: Block, threads: Threads) -> tuple[Backend, list[TilePass]]:
        """Who should score `a`, a part of `x`, against `b`, a part of `y`, and what to ask of it."""
        if not self.on_host:
            return backend, [TilePass(a, b, step, a is b and step.rule.symmetric) for step in self.passes]
        if len(a.sizes) * len(b.sizes) > thresholds().dense_matrix_cells:
            return RowScanBackend(), [TilePass(a, b, step) for step in self.passes]
        return backend, [_with_dense_matrix(a, b, step, threads) for step in self.passes]

    def distances(self, backend: Backend, tile: Tile, dtype: DTypeLike, threads: Threads) -> Array:
        backend, passes = self.route(backend, *tile.of(self.x, self.y), threads)
        return backend.distances(passes, dtype, threads)

    def paired_distances(self, backend: Backend, tile: Tile, threads: Threads) -> NDArray[np.float64]:
        """The distances along the diagonal of a square tile."""
        backend, passes = self.route(backend, *tile.of(self.x, self.y), threads)
        rows = np.arange(len(passes[0].a))
        by_pass = (backend.paired_distances(a, b, rows, rows, step, threads) for a, b, step, _ in passes)
        return reduce(np.minimum, by_pass)


def _with_dense_matrix(a: Block, b: Block, step: Pass, threads: Threads) -> TilePass:
    """Evaluate a host function for every cell, so that the kernels need only look the costs up."""
    common = counter_by_product(b.membership(weighted=True), a.membership())
    costs = np.empty((len(b.sizes), len(a.sizes)), np.int64)
    for rows in row_batches(0, len(b.sizes) if costs.size else 0, len(a.sizes)):
        threads.raise_if_cancelled()
        costs[rows] = step.rule.costs(common(rows), a.sizes, b.sizes[rows, None])
    rule = dataclasses.replace(step.rule, source=DenseMatrix(costs))
    return TilePass(a.without_items(), b.without_items(), Pass(rule, step.terms))


def _require_universe(X: Sequences, Y: Sequences, universe: int) -> None:
    if len(X.items) + len(Y.items) * (Y.items is not X.items) <= universe:
        return
    used = {side.items[code] for side in (X, Y) for code in np.flatnonzero(np.bincount(side.codes)).tolist()}
    if len(used) > universe:
        raise ValueError(f"universe={universe:,} is smaller than the union of the sets, {len(used):,} items")
