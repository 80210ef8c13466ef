"""The reduction that writes a matrix to a Zarr store, and skips the chunks that are already there."""

import math
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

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
"""A cost that the host evaluates takes about this much squared as long, so a chunk's side is that shorter."""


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
        rows, columns = map(_runs, self.job.shape, self._store.chunks)
        return tiles.grid(rows, columns, self.job.mirrored and rows == columns)

    def request(self, tile: Tile) -> ZarrStore:
        return self._store

    @staticmethod
    def compute(job: Job, tile: Tile, request: ZarrStore, backend: Backend, threads: Threads) -> None:
        store, corner = request, (tile.rows.start, tile.columns.start)
        lacks_chunk, lacks_mirror = not store.holds(corner), tile.mirrored and not store.holds(corner[::-1])
        if lacks_chunk or lacks_mirror:
            part = job.over(tile.of)
            values = np.empty(store.chunks, store.dtype)
            values[len(part.x) :] = values[:, len(part.y) :] = np.nan
            Matrix(part, values[: len(part.x), : len(part.y)]).fill(InlineExecutor(backend, threads))
            if lacks_chunk:
                store.write(corner, values)
            if lacks_mirror:
                store.write(corner[::-1], np.ascontiguousarray(values.T))

    def collect(self, tile: Tile, result: None, backend: Backend, threads: Threads) -> None:
        pass


def _runs(count: int, length: int) -> list[slice]:
    return [slice(start, min(start + length, count)) for start in range(0, count, length)]
