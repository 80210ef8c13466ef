"""The reductions that keep every distance: square, condensed and paired."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.crew import Crew
from gpuseq.backends.protocol import Array, Backend
from gpuseq.engine import tiles
from gpuseq.engine.duplicates import distinct
from gpuseq.engine.executors.local import run
from gpuseq.engine.job import CELLS_PER_PAIR, Job, work
from gpuseq.engine.tiles import Tile
from gpuseq.measure.blocks import Block
from gpuseq.support.progress import Progress

_WORTH_MERGING = 10_000_000
_MERGED_BYTES = 256 << 20


def fill_matrix(
    job: Job, x: Block, y: Block, out: Any, backends: list[Backend], progress: Progress = None
) -> None:
    """Fill `out` with `x`, a part of `job.x`, against `y`, a part of `job.y`."""
    mirrored = job.symmetric and x is y

    def store(backend: Backend, distances: Array, tile: Tile) -> None:
        backend.copy(distances, out[tile.rows, tile.columns])
        if mirrored and tile.rows != tile.columns:
            backend.copy(distances.T, out[tile.columns, tile.rows])

    _fill(job, x, y, mirrored, store, out.dtype, backends, progress)


def fill_condensed(job: Job, out: Any, backends: list[Backend], progress: Progress = None) -> None:
    """Fill `out` with the pairs i < j, row by row."""

    def store(backend: Backend, distances: Array, tile: Tile) -> None:
        store_condensed(backend, distances, tile, len(job.x), out)

    _fill(job, job.x, job.x, True, store, out.dtype, backends, progress)


def _fill(
    job: Job, x: Block, y: Block, triangle: bool, store: Callable[[Backend, Array, Tile], None],
    dtype: np.dtype, backends: list[Backend], progress: Progress,
) -> None:  # fmt: skip
    merged = None
    if work(x, y) >= _WORTH_MERGING:
        rows, columns = distinct(x), distinct(y)
        shape = len(rows.block), len(columns.block)
        if (rows.merged or columns.merged) and shape[0] * shape[1] * dtype.itemsize <= _MERGED_BYTES:
            merged = np.empty(shape, dtype)
            fill_matrix(job, rows.block, columns.block, merged, backends, progress)
            progress = None

    def perform(backend: Backend, tile: Tile, crew: Crew) -> float:
        a, b = x.take(tile.rows), y.take(tile.columns)
        if merged is None:
            store(backend, job.distances(backend, a, b, dtype, crew), tile)
        else:
            spread = merged.take(rows.groups[tile.rows, None] * shape[1] + columns.groups[tile.columns])
            store(backend, backend.xp.asarray(spread), tile)
        return work(a, b) / (1 + (triangle and a is b))

    run(
        perform,
        tiles.plan(x, y, job.limits(backends), triangle),
        backends,
        work(x, y) / (1 + triangle),
        progress,
    )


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
