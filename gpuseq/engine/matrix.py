"""The reductions that keep every distance: square, condensed and paired."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.crew import Crew
from gpuseq.backends.protocol import Array, Backend
from gpuseq.blocks import Block
from gpuseq.engine import tiles
from gpuseq.engine.job import CELLS_PER_PAIR, Job, work
from gpuseq.engine.progress import Progress
from gpuseq.engine.runner import run
from gpuseq.engine.tiles import Tile


def fill_matrix(
    job: Job, x: Block, y: Block, out: Any, backends: list[Backend], progress: Progress = None
) -> None:
    """Fill `out` with `x`, a part of `job.x`, against `y`, a part of `job.y`."""
    mirrored = job.symmetric and x is y

    def perform(backend: Backend, tile: Tile, crew: Crew) -> float:
        a, b = x.take(tile.rows), y.take(tile.columns)
        distances = job.distances(backend, a, b, out.dtype, crew)
        backend.copy(distances, out[tile.rows, tile.columns])
        if mirrored and a is not b:
            backend.copy(distances.T, out[tile.columns, tile.rows])
        return work(a, b) / (2 if mirrored and a is b else 1)

    total = work(x, y) / (2 if mirrored else 1)
    run(perform, tiles.plan(x, y, job.limits(backends), mirrored), backends, total, progress)


def fill_condensed(job: Job, out: Any, backends: list[Backend], progress: Progress = None) -> None:
    """Fill `out` with the pairs i < j, row by row."""
    x = job.x

    def perform(backend: Backend, tile: Tile, crew: Crew) -> float:
        a, b = x.take(tile.rows), x.take(tile.columns)
        store_condensed(backend, job.distances(backend, a, b, out.dtype, crew), tile, len(x), out)
        return work(a, b) / (2 if a is b else 1)

    run(perform, tiles.plan(x, x, job.limits(backends), True), backends, work(x, x) / 2, progress)


def store_condensed(backend: Backend, distances: Array, tile: Tile, count: int, out: Any) -> None:
    """Write a tile that lies on or above the diagonal."""
    xp = backend.xp
    if isinstance(out, np.ndarray):
        xp, distances = np, backend.to_host(distances)
    i = np.arange(tile.rows.start, tile.rows.stop)
    starts = i * (2 * count - i - 3) // 2 + tile.columns.start - 1
    width = distances.shape[1]
    if tile.rows == tile.columns:
        for row, start in enumerate(starts.tolist()[:-1]):
            out[start + row + 1 : start + width] = distances[row, row + 1 :]
    else:
        # Every run of `width` entries as a row of one view: the tile's rows then go in one assignment.
        runs = xp.lib.stride_tricks.as_strided(out, (len(out) - width + 1, width), out.strides * 2)
        runs[xp.asarray(starts)] = distances


def paired_work(x: Block, y: Block) -> float:
    return float((x.lengths * y.lengths + CELLS_PER_PAIR).sum(dtype=float))


def fill_paired(
    job: Job, x: Block, y: Block, out: Any, backends: list[Backend], progress: Progress = None
) -> None:
    """Fill `out` with the distance of each sequence of x to its namesake in y."""

    def perform(backend: Backend, span: slice, crew: Crew) -> float:
        rows = np.arange(span.stop - span.start)
        a, b = x.take(span), y.take(span)
        distances: NDArray = job.paired_distances(backend, a, b, rows, rows, crew).astype(out.dtype)
        out[span] = distances if isinstance(out, np.ndarray) else backend.xp.asarray(distances)
        return paired_work(a, b)

    spans = tiles.common_spans(x, y, job.limits(backends))
    run(perform, spans, backends, paired_work(x, y), progress)
