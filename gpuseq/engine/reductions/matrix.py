"""The reductions that keep every distance in an array: square, condensed and paired."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.protocol import Array, Backend, TileLimits
from gpuseq.backends.threads import Threads
from gpuseq.engine import tiles
from gpuseq.engine.duplicates import distinct, distinct_sides
from gpuseq.engine.job import CELLS_PER_PAIR, Job
from gpuseq.engine.reduction import Executor, Reduction
from gpuseq.engine.tiles import Tile
from gpuseq.measure.blocks import Block
from gpuseq.support.thresholds import thresholds


class Matrix(Reduction):
    def __init__(self, job: Job, out: Any) -> None:
        self.job, self.out = job, out

    def request(self, tile: Tile) -> np.dtype:
        return self.out.dtype

    @staticmethod
    def compute(job: Job, tile: Tile, request: np.dtype, backend: Backend, threads: Threads) -> Array:
        return job.distances(backend, tile, request, threads)

    def collect(self, tile: Tile, result: Array, backend: Backend, threads: Threads) -> None:
        sources: tuple = (result, result.T) if tile.mirrored else (result,)
        if isinstance(self.out, np.ndarray):
            sources = backend.to_host(*sources)
        for source, place in zip(
            sources, [(tile.rows, tile.columns), (tile.columns, tile.rows)], strict=False
        ):
            backend.copy(source, self.out[place], threads)

    def fill(self, executor: Executor) -> None:
        """Where many sequences are the same, score only the distinct ones and copy their distances out."""
        if self.work >= thresholds().worth_merging:
            merged = self.job.over(distinct_sides)
            size = merged.shape[0] * merged.shape[1] * self.out.itemsize
            if merged.shape != self.job.shape and size <= thresholds().merged_bytes:
                distances = np.empty(merged.shape, self.out.dtype)
                executor.run(Matrix(merged, distances))
                executor.here().run(_Copies(self, distances))
                return
        executor.run(self)


class Condensed(Matrix):
    """The pairs i < j, row by row."""

    def tiles(self, limits: TileLimits) -> Iterable[Tile]:
        return tiles.plan(self.job.x, self.job.y, limits, triangle=True)

    def collect(self, tile: Tile, result: Array, backend: Backend, threads: Threads) -> None:
        out, xp = self.out, np if isinstance(self.out, np.ndarray) else backend.xp  # type: ignore[attr-defined]
        distances = backend.to_host(result)[0] if xp is np else xp.asarray(result)
        i, width = np.arange(tile.rows.start, tile.rows.stop), result.shape[1]
        starts = i * (2 * len(self.job.x) - i - 3) // 2 + tile.columns.start - 1
        if not tile.mirrored:
            for row, start in enumerate(starts.tolist()[:-1]):
                out[start + row + 1 : start + width] = distances[row, row + 1 :]
        else:
            # Every run of `width` entries as a row of one view: the tile's rows then go in one assignment.
            runs = xp.lib.stride_tricks.as_strided(out, (len(out) - width + 1, width), out.strides * 2)
            runs[xp.asarray(starts)] = distances


class _Copies(Reduction):
    """Fills a matrix from that of its distinct sequences."""

    def __init__(self, whole: Matrix, distances: NDArray) -> None:
        self.job, self._whole, self._distances = whole.job, whole, distances
        self._rows, self._columns = distinct(self.job.x).groups, distinct(self.job.y).groups

    def tiles(self, limits: TileLimits) -> Iterable[Tile]:
        return self._whole.tiles(limits)

    def request(self, tile: Tile) -> tuple[NDArray, NDArray, NDArray]:
        return self._distances, self._rows[tile.rows], self._columns[tile.columns]

    @staticmethod
    def compute(job: Job, tile: Tile, request: Any, backend: Backend, threads: Threads) -> NDArray:
        distances, rows, columns = request
        return distances.take(rows[:, None] * distances.shape[1] + columns)

    def collect(self, tile: Tile, result: NDArray, backend: Backend, threads: Threads) -> None:
        self._whole.collect(tile, result, backend, threads)


class Paired(Reduction):
    """The distance from each sequence of x to the one at the same place in y."""

    keeps_every_distance = False

    def __init__(self, job: Job, out: Any) -> None:
        self.job, self.out = job, out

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
