"""The reduction that writes a matrix to a Zarr store, and skips the chunks that are already there."""

import math
import os
from collections.abc import Iterable
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.protocol import Backend, TileLimits
from gpuseq.backends.threads import Threads
from gpuseq.engine import tiles
from gpuseq.engine.executors.threads import InlineExecutor
from gpuseq.engine.job import Job
from gpuseq.engine.reduction import Executor, Reduction
from gpuseq.engine.reductions.matrix import Matrix
from gpuseq.engine.reductions.zarr_store import ZarrStore
from gpuseq.engine.tiles import Tile
from gpuseq.measure.blocks import Block
from gpuseq.support.thresholds import thresholds

_HOST_COST_SLOWDOWN = 15
"""A cost that the host evaluates is some 200 times slower, so each side of its chunks is 15 times shorter."""


def fill_store(job: Job, path: str | os.PathLike[str], dtype: np.dtype, executor: Executor) -> Any:
    """Write or resume the job's matrix. Returns it as a read-only Zarr array."""
    store = ZarrStore.claim(path, job, dtype, (_chunk_side(job, job.x), _chunk_side(job, job.y)))
    executor.run(Chunks(job, store))
    return store.finish()


def _chunk_side(job: Job, block: Block) -> int:
    """The sequences on one side of a chunk. It depends on the job alone, and leaves little padding."""
    sets = thresholds().chunk_sets / (_HOST_COST_SLOWDOWN if job.on_host else 1)
    count = max(1, math.ceil(len(block) / thresholds().chunk_sequences), math.ceil(len(block.sizes) / sets))
    return max(1, math.ceil(len(block) / count))


class Chunks(Reduction):
    """Whoever computes a tile also writes it, so nothing comes back."""

    keeps_every_distance = False

    def __init__(self, job: Job, store: ZarrStore) -> None:
        self.job, self._store = job, store

    def tiles(self, limits: TileLimits) -> Iterable[Tile]:
        """A tile is a whole number of chunks: one on the CPU, and as many as suit a GPU."""
        rows, columns = (
            tiles.runs(len(block), side * _chunks_in_a_tile(block, side, limits))
            for block, side in zip((self.job.x, self.job.y), self._store.chunks, strict=True)
        )
        return tiles.grid(rows, columns, self.job.mirrored and self._store.chunks[0] == self._store.chunks[1])

    def request(self, tile: Tile) -> ZarrStore:
        return self._store

    @staticmethod
    def compute(job: Job, tile: Tile, request: ZarrStore, backend: Backend, threads: Threads) -> None:
        store, (height, width) = request, request.chunks
        chunks = [
            _Chunk(direction, (top, left), np.s_[top - rows.start :, left - columns.start :])
            for direction, (rows, columns) in enumerate(tile.directions)
            for top, left in product(
                range(rows.start, rows.stop, height), range(columns.start, columns.stop, width)
            )
        ]
        missing: list[_Chunk] = []
        threads.share(lambda chunk: missing.extend([] if store.holds(chunk.corner) else [chunk]), chunks)
        if not missing:
            return
        sources = _distances(job, tile, store.dtype, backend, threads)

        def write(chunk: _Chunk) -> None:
            store.write(chunk.corner, sources[chunk.direction][chunk.within][:height, :width])

        threads.share(write, missing)

    def collect(self, tile: Tile, result: None, backend: Backend, threads: Threads) -> None:
        pass


class _Chunk(NamedTuple):
    """Which of a tile's directions holds it, and where it starts in the matrix and in the tile."""

    direction: int
    corner: tuple[int, int]
    within: tuple[slice, slice]


def _chunks_in_a_tile(block: Block, side: int, limits: TileLimits) -> int:
    cuts = np.append(np.arange(0, len(block), side), len(block))
    sets, items = (
        np.diff(offsets[cuts]).max(initial=1) for offsets in (block.sequence_offsets, block.code_offsets)
    )
    return max(1, int(min(limits.sequences // side, limits.sets // sets, limits.items // items)))


def _distances(
    job: Job, tile: Tile, dtype: np.dtype, backend: Backend, threads: Threads
) -> tuple[NDArray, ...]:
    """The tile's distances on the host, in each of its directions."""
    part = job.over(tile.of)
    if backend.on_gpu and all(tiles.fits(side, job.tile_limits(backend.limits)) for side in (part.x, part.y)):
        distances = job.distances(backend, tile, dtype, threads)
        return backend.to_host(*(distances, distances.T)[: len(tile.directions)])
    distances = np.empty(part.shape, dtype)
    Matrix(part, distances).fill(InlineExecutor(backend, threads))
    if not tile.mirrored:
        return (distances,)
    mirror = np.empty(distances.T.shape, dtype)
    backend.copy(distances.T, mirror, threads)
    return distances, mirror
