"""One tile in flight on one GPU. Its launches are all queued before the host waits for any of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpuseq.backends.cuda.formulas import distances_kernel, tile_kernel
from gpuseq.backends.cuda.gpu import Budget, Gpu
from gpuseq.backends.cuda.members import constants, members
from gpuseq.backends.cuda.parts import Part, parts_of, size_classes
from gpuseq.backends.cuda.runtime import THREADS, grid_over
from gpuseq.backends.cuda.selection import Selection
from gpuseq.backends.cuda.sources import C_TYPES
from gpuseq.backends.cuda.sweeps import Shape, Sweep, a_takes_lanes, layout_of, order_of
from gpuseq.backends.cuda.transfers import Transfers
from gpuseq.backends.cutoffs import Cutoffs, Survivors
from gpuseq.backends.group_sums import Grouping
from gpuseq.backends.protocol import Array, Backend, TileLimits, TilePass
from gpuseq.backends.threads import Threads
from gpuseq.measure.blocks import Block
from gpuseq.measure.gains import GainRule
from gpuseq.measure.scoring import RAW, Pass, Terms
from gpuseq.measure.sources import DenseMatrix
from gpuseq.simd.streaming import as_run, has_plain_rows, stream_rows

_ROWS_PER_THREAD, _CANDIDATES_PER_THREAD = 16, 128


class InLanes(IntEnum):
    """As in distances.cu."""

    ACROSS, DOWN, LOWER_RANK = range(3)


class CudaBackend(Backend):
    name = "cuda"
    on_gpu = True
    worth_a_subset = 0.05

    def __init__(self, gpu: Gpu, budget: Budget, transfer_stream: Any) -> None:
        self.gpu, self.xp, self.limits = gpu, gpu.xp, budget.limits
        self._budget, self._transfers = budget, Transfers(gpu, transfer_stream)

    @property
    def search_limits(self) -> TileLimits:
        return self._budget.search_limits

    @contextmanager
    def active(self) -> Iterator[None]:
        """The thread stays bound to the GPU, so it must be the job's own."""
        self.xp.cuda.Device(self.gpu.index).use()
        with self.gpu.stream:
            try:
                yield
            finally:
                self._transfers.finish()

    def to_host(self, *arrays: Array) -> tuple[NDArray, ...]:
        return arrays if isinstance(arrays[0], np.ndarray) else self._transfers.fetch(*arrays)

    def gains(self, a: Block, b: Block, rule: GainRule, triangle: bool, threads: Threads) -> Array:
        return self.distances([TilePass(a, b, Pass(rule, Terms(1, 0, 0, RAW)), triangle)], np.int64, threads)

    def distances(self, passes: list[TilePass], dtype: DTypeLike, threads: Threads) -> Array:
        """With the dtype int64, the gains themselves."""
        with self._transfers.queueing():
            return self._tile(passes, np.dtype(dtype), threads)

    def _tile(self, passes: list[TilePass], dtype: np.dtype, threads: Threads) -> Array:
        """The side in the lanes runs across the array in memory, so that loads and stores are in order."""
        a_across = a_takes_lanes(passes[0].a, passes[0].b)
        shape = len(passes[0].a), len(passes[0].b)
        tile = self.xp.empty(shape[::-1] if a_across else shape, dtype)
        for number, (a, b, step, triangle) in enumerate(passes if tile.size else []):
            across, down, rule = (a, b, step.rule) if a_across else (b, a, step.rule.swapped)
            terms = (
                members(self.gpu, across, step, a_across).fields,
                members(self.gpu, down, step, not a_across).fields,
            )
            for (i, rows), (j, columns) in product(enumerate(parts_of(across)), enumerate(parts_of(down))):
                if triangle and i > j:
                    continue
                own_triangle, scores, scale = triangle and i == j, self.xp.empty((0, 0), np.uint32), 1
                if len(rows.block.sizes) and len(columns.block.sizes):
                    kind = Shape.TRIANGLE if own_triangle else Shape.RECTANGLE
                    sweep = Sweep(self.gpu, self._budget, rows, columns, rule, kind)
                    scores, scale = sweep.store(threads), sweep.source.scale
                seats = self._seats(rows, True), self._seats(columns, own_triangle)
                places = [(InLanes.LOWER_RANK if own_triangle else InLanes.ACROSS, *seats)]
                if triangle and i < j:
                    places.append((InLanes.DOWN, *seats[::-1]))
                for in_lanes, x, y in places:
                    distances_kernel(C_TYPES[scores.dtype], step.terms.normalization, dtype)(
                        grid_over(len(x), len(y) // _ROWS_PER_THREAD + 1),
                        THREADS,
                        *(scores, np.int64(scores.shape[1]), np.int64(scale), in_lanes),
                        *(x, len(x), terms[0], y, len(y), terms[1]),
                        *(
                            int(a_across),
                            *constants(step.terms),
                            int(number > 0),
                            tile,
                            np.int64(len(across)),
                        ),
                    )
        return tile.T if a_across else tile

    def _seats(self, part: Part, in_lanes: bool) -> Array:
        """A part's sequences as the `Seat`s of distances.cu."""

        def build() -> Array:
            order, seats = order_of(part.block), np.full((len(part.block), 3), -1, np.int32)
            seats[:, 0], seats[order, 1] = part.sequences, np.arange(len(order))
            if in_lanes and len(order):
                seats[order, 2] = layout_of(part).places
            return self.xp.asarray(seats)

        return self.gpu.kept(part.block, ("seats", in_lanes), build)

    def paired_gains(
        self, a: Block, b: Block, rows_a: NDArray, rows_b: NDArray, rule: GainRule, threads: Threads
    ) -> NDArray[np.int64]:
        gains, sweeps = np.zeros(len(rows_a), np.int64), []
        filled = a.lengths[rows_a] * b.lengths[rows_b] > 0
        classes = np.maximum(size_classes(a)[rows_a], size_classes(b)[rows_b])
        with self._transfers.queueing():
            for kind in np.unique(classes[filled]):
                chosen = np.flatnonzero(filled & (classes == kind))
                sides, pairs = (a, b), (rows_a[chosen], rows_b[chosen])
                if classes.min() < classes.max():  # The kernel is chosen by the largest set of the blocks.
                    sides, pairs = (a.take(pairs[0]), b.take(pairs[1])), (np.arange(len(chosen)),) * 2
                sweep = Sweep(
                    self.gpu,
                    self._budget,
                    Part.whole(sides[0]),
                    Part.whole(sides[1]),
                    rule,
                    Shape.PAIRED,
                    pairs,
                )
                sweeps.append((chosen, sweep, sweep.store(threads)))
        fetched = self.to_host(*(scores for _, _, scores in sweeps)) if sweeps else ()
        for (chosen, sweep, _), scores in zip(sweeps, fetched, strict=True):
            gains[chosen[sweep.layout.order]] = scores[0, sweep.layout.places] * np.int64(sweep.source.scale)
        return gains

    def survivors(
        self, passes: list[TilePass], forward: Cutoffs, backward: Cutoffs | None, threads: Threads
    ) -> Iterator[Survivors]:
        if isinstance(passes[0].step.rule.source, DenseMatrix):
            # The host has just made a cost for every cell, so testing every pair is little more for it.
            return super().survivors(passes, forward, backward, threads)
        selection = Selection(
            self.gpu, self._budget, self._transfers, [each.step for each in passes], threads
        )
        return selection.survivors(passes[0].a, passes[0].b, forward, backward)

    def group_sums(
        self, passes: list[TilePass], groupings: list[Grouping], threads: Threads
    ) -> list[NDArray]:
        results = []
        with self._transfers.queueing():
            tile = self._tile(passes, np.dtype(np.float64), threads)
            for view, grouping in zip((tile, tile.T), groupings, strict=False):
                results.append(self.xp.zeros((len(view), grouping.group_count), np.uint64))
                tile_kernel("sum_by_group", tile.dtype)(
                    grid_over(len(view), view.shape[1] // _CANDIDATES_PER_THREAD + 1),
                    THREADS,
                    *(view, *(np.int64(stride // tile.itemsize) for stride in view.strides), *view.shape),
                    *(*map(self.xp.asarray, grouping), results[-1], np.int64(grouping.group_count)),
                )
        return [sums.astype(np.int64) for sums in self.to_host(*results)]

    def copy(self, source: Array, target: Any, threads: Threads) -> None:
        if not isinstance(target, np.ndarray):
            with self._transfers.queueing():
                target[...] = self.xp.asarray(source)
        elif has_plain_rows(target):
            run, pitch = as_run(target)
            self.copy_rows(source, run, np.arange(len(target)) * pitch, False, threads)
        else:
            super().copy(source, target, threads)

    def copy_rows(
        self, source: Array, target: Any, starts: NDArray, above_diagonal: bool, threads: Threads
    ) -> None:
        if not isinstance(target, np.ndarray):
            with self._transfers.queueing():
                self._copy_rows_on_device(source, target, starts, above_diagonal)
        elif source.flags.c_contiguous and target.flags.c_contiguous and target.flags.aligned:
            firsts = np.arange(1, len(source) + 1) * above_diagonal
            threads.share_rows(
                lambda rows: stream_rows(source[rows], target, starts[rows], firsts[rows]), source
            )
        else:
            super().copy_rows(source, target, starts, above_diagonal, threads)

    def _copy_rows_on_device(
        self, source: Array, target: Array, starts: NDArray, above_diagonal: bool
    ) -> None:
        tile_kernel("copy_rows", target.dtype)(
            grid_over(source.shape[1], len(source) // _ROWS_PER_THREAD + 1),
            THREADS,
            *(self.xp.ascontiguousarray(self.xp.asarray(source)), *source.shape, int(above_diagonal)),
            *(self.xp.asarray(starts), target, np.int64(target.strides[0] // target.itemsize)),
        )
