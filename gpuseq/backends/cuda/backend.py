"""One worker on one GPU: a stream, and the launches that make up a tile."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpuseq.backends.cuda.formulas import distances_kernel
from gpuseq.backends.cuda.gpu import Budget, Gpu
from gpuseq.backends.cuda.layout import HEIGHTS, WARP, Layout, lay_out, ranked
from gpuseq.backends.cuda.sources import PACKET_ITEMS, Sides, choose_source
from gpuseq.backends.cuda.strips import Strips, build_strips
from gpuseq.backends.protocol import Array, Backend
from gpuseq.backends.threads import Threads
from gpuseq.measure.blocks import Block
from gpuseq.measure.gains import GainRule
from gpuseq.measure.scoring import Pass

# Columns for one warp. In a long run, loading the strip and draining the wavefront hardly count.
_LONG_RUN, _SHORT_RUN = 1 << 10, 1 << 8
_WARPS_PER_MULTIPROCESSOR = 20
_STAGING_BYTES = 1 << 24
# A display's watchdog ends any launch of two seconds. So in one launch a warp streams only so many packets of
# items, where a column counts as some more. Fewer columns would not repay filling and draining the wavefront.
_PACKETS_PER_LAUNCH, _PACKETS_PER_COLUMN, _FEWEST_COLUMNS = 1 << 18, 2, 2 * WARP


class Shape(IntEnum):
    """As in gains.cu."""

    RECTANGLE, TRIANGLE, PAIRED = range(3)


class Visits(NamedTuple):
    """The sequences to stream: as `Visit`s of gains.cu on the device, and their lengths on the host."""

    fields: Array
    lengths: NDArray[np.int64]

    def longest_route(self, warps: int) -> int:
        """The most columns that one of so many warps gets, when visits are dealt out to them in turn."""
        return int(np.bincount(np.arange(len(self.lengths)) % warps, self.lengths).max())


class CudaBackend(Backend):
    name = "cuda"

    def __init__(self, gpu: Gpu, stream: Any, budget: Budget, after: Any = None) -> None:
        """`after` is an event that all work must wait for."""
        self.gpu, self.stream, self.budget, self.after = gpu, stream, budget, after
        self.xp, self.limits = gpu.xp, budget.limits

    @contextmanager
    def active(self) -> Iterator[None]:
        with self.xp.cuda.Device(self.gpu.index), self.stream:
            if self.after is not None:
                self.stream.wait_event(self.after)
            try:
                yield
            finally:
                self.stream.synchronize()

    def gains(self, a: Block, b: Block, rule: GainRule, triangle: bool, threads: Threads) -> Array:
        gains = self.xp.zeros((len(a), len(b)), np.int64)
        if not (len(a.sizes) and len(b.sizes)):
            return gains
        sides = rows, columns, _ = sides_for(a, b)
        layout = self.gpu.kept(rows, "layout", lambda: lay_out(rows, np.arange(len(rows))))
        visits = self.gpu.kept(columns, "visits", lambda: self._visits(columns, ranked(columns.lengths)[0]))

        def strips(chosen: tuple[int, ...]) -> Strips:
            return self.gpu.kept(rows, chosen, partial(self._strips, rows, layout, chosen))

        shape = Shape.TRIANGLE if triangle else Shape.RECTANGLE
        strides = sides.in_rule_order(len(b), 1)
        self._sweep(sides, rule, layout, strips, visits, shape, (gains, *strides), threads)
        return gains

    def paired_gains(
        self, a: Block, b: Block, rows_a: NDArray, rows_b: NDArray, rule: GainRule, threads: Threads
    ) -> Array:
        gains = self.xp.zeros(len(rows_a), np.int64)
        if not (len(a.sizes) and len(b.sizes)):
            return gains.get()
        layout = lay_out(a, rows_a)
        visits, strips = self._visits(b, rows_b[layout.order]), partial(self._strips, a, layout)
        self._sweep(Sides(a, b, False), rule, layout, strips, visits, Shape.PAIRED, (gains, 1, 0), threads)
        return gains.get()

    def _strips(self, block: Block, layout: Layout, chosen: tuple[int, ...]) -> Strips:
        return build_strips(self.gpu, block, layout.lanes_of(chosen))

    def _visits(self, block: Block, sequences: NDArray) -> Visits:
        fields = block.sequence_offsets[sequences], block.lengths[sequences], sequences
        return Visits(self.xp.asarray(np.stack(fields, axis=1, dtype=np.int32)), fields[1])

    def _sweep(
        self,
        sides: Sides,
        rule: GainRule,
        layout: Layout,
        get_strips: Callable[[tuple[int, ...]], Strips],
        visits: Visits,
        shape: Shape,
        results: tuple[Array, int, int],
        threads: Threads,
    ) -> None:
        """Stream the visits past every strip. `results` comes with its strides for lanes and visits."""
        source, column_count = choose_source(sides, rule), len(sides.columns.sizes)
        supplies, bands = source.arguments(self.gpu), self.budget.bands(sides.rows.vocabulary)
        crossed = min(bands, int((layout.depths > 1).sum()))
        borders = [self.xp.empty((crossed, column_count), source.score) for _ in range(2)]
        count, paired = len(visits.lengths), shape is Shape.PAIRED
        warps = 1 if paired else min(source.threads // WARP, count)
        packets = -(-sides.columns.most_codes // PACKET_ITEMS) + _PACKETS_PER_COLUMN
        stretch = max(_PACKETS_PER_LAUNCH // packets, _FEWEST_COLUMNS)
        for chosen in layout.launches(bands):
            *strips, tile_bytes = get_strips(chosen)
            blocks = blocks_per_strip(len(chosen), count, column_count, warps, self.gpu.multiprocessors)
            grid, size = (len(chosen), 1 if paired else blocks), warps * WARP
            columns = visits.longest_route(count if paired else blocks * warps)
            pauses = columns > stretch
            kernel, shared_bytes = source.variant(tile_bytes, self.gpu.shared_bytes, pauses)
            saved = self.xp.empty((*grid, size, HEIGHTS[0] + 1), source.score) if pauses else None
            for first in range(0, columns, stretch):
                threads.raise_if_cancelled()
                kernel(
                    grid,
                    size,
                    *strips,
                    *(visits.fields, count, shape, *borders, column_count),
                    *(first, stretch, saved),
                    *supplies,
                    *(*results, np.int64(source.scale)),
                    shared_bytes=shared_bytes,
                )
                # Waiting here keeps Ctrl-C prompt, and kept arrays alive while they are in use.
                self.stream.synchronize()
            borders.reverse()

    def _finish(self, gains: Array, a: Block, b: Block, step: Pass, dtype: DTypeLike) -> Array:
        n, m, totals, terms = a.lengths, b.lengths, step.totals(a, b), step.terms
        distances = self.xp.empty(gains.shape, dtype)
        if distances.size:
            rows, columns = (
                self.xp.asarray(np.stack(side, axis=1)) for side in ((n, totals[0]), (m, totals[1]))
            )
            constants = (
                np.int64(terms.per_pair),
                np.float64(terms.per_deletion),
                np.float64(terms.per_insertion),
            )
            threads = 4 * WARP
            grid = -(-len(m) // threads), min(-(-len(n) // 16), 1 << 15)
            kernel = distances_kernel(terms.normalization, np.dtype(dtype))
            kernel(grid, threads, gains, rows, len(n), columns, len(m), *constants, distances)
        return distances

    def to_host(self, *arrays: Array) -> tuple[NDArray, ...]:
        return tuple(array if isinstance(array, np.ndarray) else array.get() for array in arrays)

    def copy(self, source: Array, target: Any, threads: Threads) -> None:
        if not isinstance(target, np.ndarray):
            target[...] = self.xp.asarray(source)
        elif isinstance(source, np.ndarray):
            super().copy(source, target, threads)
        elif source.size:
            # Only pinned memory takes a copy at the bus's full speed, and while kernels run.
            step = max(1, _STAGING_BYTES * len(source) // source.nbytes)
            pinned = self.xp.cuda.alloc_pinned_memory(source[:step].nbytes)
            for start in range(0, len(source), step):
                part = self.xp.ascontiguousarray(source[start : start + step])
                target[start : start + step] = part.get(out=np.ndarray(part.shape, part.dtype, pinned))


def sides_for(a: Block, b: Block) -> Sides:
    """Strips cost more to prepare than a stream, and the engine keeps to one `b` for many tiles in a row.

    But a few sequences would leave most lanes idle, so a far smaller side is always the stream.
    """
    return Sides(a, b, False) if len(a.sizes) > 2 * len(b.sizes) else Sides(b, a, True)


def blocks_per_strip(strips: int, visits: int, columns: int, warps: int, multiprocessors: int) -> int:
    """Few enough for long runs, unless that leaves the GPU short of work."""
    fewest, most = (columns // (warps * run) for run in (_LONG_RUN, _SHORT_RUN))
    busy = _WARPS_PER_MULTIPROCESSOR * multiprocessors // (strips * warps)
    return max(min(max(fewest, busy), most, -(-visits // warps)), 1)
