"""The reductions that keep every distance in an array: square, condensed and paired."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.protocol import Array, Backend, TileLimits, TilePass
from gpuseq.backends.threads import Threads
from gpuseq.engine import tiles
from gpuseq.engine.duplicates import distinct, distinct_sides
from gpuseq.engine.job import CELLS_PER_PAIR, Job
from gpuseq.engine.reduction import Executor, Reduction
from gpuseq.engine.tiles import Tile
from gpuseq.measure.blocks import Block
from gpuseq.support.prepared import Prepared
from gpuseq.support.thresholds import thresholds

_COPIED_AT_ONCE = 1 << 19


class Matrix(Reduction):
    def __init__(self, job: Job, out: Any) -> None:
        self.job, self.out = job, out

    def request(self, tile: Tile) -> np.dtype:
        return self.out.dtype

    @staticmethod
    def compute(job: Job, tile: Tile, request: np.dtype, backend: Backend, threads: Threads) -> Array:
        return job.distances(backend, tile, request, threads)

    def collect(self, tile: Tile, result: Array, backend: Backend, threads: Threads) -> None:
        backend.place(result, [self.out[place] for place in tile.directions], threads)

    def local_tiles(self, backends: list[Backend]) -> Iterable[Tile]:
        """Tiles that need no memory of their own can be taller, which spreads the cost of Python."""
        job, found = self.job, super().local_tiles(backends)
        passes = [TilePass(job.x, job.y, step) for step in job.passes]
        if job.on_host or not backends[0].fills_in_place(passes, self.out):
            return found
        return tiles.stacked(found, job.x, job.tile_limits(backends[0].limits))

    def perform(self, backend: Backend, tile: Tile, threads: Threads) -> float:
        """A back end in this process can write straight into the result."""
        scorer, passes = self.job.route(backend, *tile.of(self.job.x, self.job.y), threads)
        if scorer is backend:
            backend.fill(passes, [self.out[place] for place in tile.directions], threads)
        else:
            self.collect(tile, scorer.distances(passes, self.out.dtype, threads), backend, threads)
        return self.work_in(tile)

    def fill(self, executor: Executor) -> None:
        """Where many sequences are the same, score only the distinct ones and copy their distances out."""
        if self.work >= thresholds().worth_merging:
            merged = self.job.over(distinct_sides)
            size = merged.shape[0] * merged.shape[1] * self.out.itemsize
            if merged.shape != self.job.shape and size <= thresholds().merged_bytes:
                distances = np.empty(merged.shape, self.out.dtype)
                executor.run(Matrix(merged, distances))
                executor.for_copying(isinstance(self.out, np.ndarray)).run(_Copies(self, distances))
                return
        executor.run(self)


class Condensed(Matrix):
    """The pairs i < j, row by row."""

    perform = Reduction.perform

    def tiles(self, limits: TileLimits) -> Iterable[Tile]:
        return tiles.plan(self.job.x, self.job.y, limits, triangle=True)

    def collect(self, tile: Tile, result: Array, backend: Backend, threads: Threads) -> None:
        i = np.arange(tile.rows.start, tile.rows.stop)
        starts = i * (2 * len(self.job.x) - i - 3) // 2 + tile.columns.start - 1
        (source,) = backend.to_host(result) if isinstance(self.out, np.ndarray) else (result,)
        backend.copy_rows(source, self.out, starts, not tile.mirrored, threads)


class _Copies(Reduction):
    """Fills a matrix from that of its distinct sequences, where `out` is: on the host's cores, or on its GPU.

    It takes whole rows at a time. Copying an entry's mirror image out afresh is quicker than transposing.
    """

    def __init__(self, whole: Matrix, distances: NDArray) -> None:
        self.job, self._whole, self._distances, self._kept = whole.job, whole, distances, Prepared()
        self._rows, self._columns = distinct(self.job.x).groups, distinct(self.job.y).groups

    def tiles(self, limits: TileLimits) -> Iterable[Tile]:
        count, width = self.job.shape
        for rows in tiles.runs(count, max(1, max(limits.sequences**2, _COPIED_AT_ONCE) // width)):
            yield Tile(rows, slice(rows.start if isinstance(self._whole, Condensed) else 0, width))

    def work_in(self, tile: Tile) -> float:
        return 0

    def request(self, tile: Tile) -> "_Copies":
        return self

    @staticmethod
    def compute(job: Job, tile: Tile, request: "_Copies", backend: Backend, threads: Threads) -> Array:
        xp = backend.xp
        distances = request._kept.get("distances", lambda: xp.asarray(request._distances))
        rows, columns = xp.asarray(request._rows[tile.rows]), xp.asarray(request._columns[tile.columns])
        return distances.take(rows, axis=0).take(columns, axis=1)

    def collect(self, tile: Tile, result: Array, backend: Backend, threads: Threads) -> None:
        self._whole.collect(tile, result, backend, threads)


class Paired(Reduction):
    """The distance from each sequence of x to the one at the same place in y."""

    keeps_every_distance = False

    def __init__(self, job: Job, out: Any) -> None:
        self.job, self.out = job, out

    @staticmethod
    def limits_of(backend: Backend) -> TileLimits:
        """A diagonal is little work for the size of its tile, so Python's share would be large."""
        return TileLimits(*(limit * (8 if backend.picks_pairs_in_place else 1) for limit in backend.limits))

    def tiles(self, limits: TileLimits) -> Iterable[Tile]:
        return tiles.diagonal(self.job.x, self.job.y, limits)

    @property
    def work(self) -> float:
        return _paired_work(self.job.x, self.job.y)

    def work_in(self, tile: Tile) -> float:
        return _paired_work(*tile.of(self.job.x, self.job.y))

    def request(self, tile: Tile) -> np.dtype:
        return self.out.dtype

    @staticmethod
    def compute(job: Job, tile: Tile, request: np.dtype, backend: Backend, threads: Threads) -> NDArray:
        return job.paired_distances(backend, tile, threads).astype(request)

    def collect(self, tile: Tile, result: NDArray, backend: Backend, threads: Threads) -> None:
        backend.copy(result, self.out[tile.rows], threads)


def _paired_work(x: Block, y: Block) -> float:
    return float((x.lengths * y.lengths + CELLS_PER_PAIR).sum(dtype=float))
