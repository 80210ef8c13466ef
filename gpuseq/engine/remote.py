"""The reductions of `matrix`, with tiles computed on a cluster and put in place here."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.numpy import NumpyBackend
from gpuseq.backends.protocol import Backend, TileLimits
from gpuseq.engine import matrix, tiles
from gpuseq.engine.cluster import Cluster
from gpuseq.engine.job import CELLS_PER_PAIR, Job
from gpuseq.engine.progress import Progress
from gpuseq.engine.tiles import Tile

_LARGEST_SIDE = 2000
_NO_LIMIT = 1 << 60


def fill_matrix(job: Job, out: NDArray, cluster: Cluster, progress: Progress) -> None:
    def collect(tile: Tile, distances: NDArray) -> float:
        out[tile.rows, tile.columns] = distances
        if job.mirrored and tile.rows != tile.columns:
            out[tile.columns, tile.rows] = distances.T
        return job.work_in(*tile)

    cluster.run(job, job.work, partial(_plan, job), partial(_matrix, out.dtype), collect, progress)


def fill_condensed(job: Job, out: NDArray, cluster: Cluster, progress: Progress) -> None:
    def collect(tile: Tile, distances: NDArray) -> float:
        matrix.store_condensed(NumpyBackend(), distances, tile, len(job.x), out)
        return job.work_in(*tile)

    cluster.run(job, job.work, partial(_plan, job), partial(_matrix, out.dtype), collect, progress)


def fill_paired(job: Job, out: NDArray, cluster: Cluster, progress: Progress) -> None:
    def collect(span: slice, distances: NDArray) -> float:
        out[span] = distances
        return matrix.paired_work(job.x.take(span), job.y.take(span))

    plan = partial(tiles.equal_runs, job.x.lengths * job.y.lengths + CELLS_PER_PAIR)
    cluster.run(job, matrix.paired_work(job.x, job.y), plan, partial(_paired, out.dtype), collect, progress)


def _plan(job: Job, share: float) -> Iterator[Tile]:
    side = math.isqrt(int(share))
    limits = TileLimits(min(side // math.isqrt(CELLS_PER_PAIR), _LARGEST_SIDE), side, _NO_LIMIT)
    return tiles.plan(job.x, job.y, limits, job.mirrored)


def _matrix(dtype: np.dtype, job: Job, tile: Tile, backends: list[Backend], watch: Progress) -> NDArray:
    x, y = job.x.take(tile.rows), job.y.take(tile.columns)
    distances = np.empty((len(x), len(y)), dtype)
    matrix.fill_matrix(job, x, y, distances, backends, watch)
    return distances


def _paired(dtype: np.dtype, job: Job, span: slice, backends: list[Backend], watch: Progress) -> NDArray:
    distances = np.empty(span.stop - span.start, dtype)
    matrix.fill_paired(job, job.x.take(span), job.y.take(span), distances, backends, watch)
    return distances
