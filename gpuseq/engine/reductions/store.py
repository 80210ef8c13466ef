"""The reduction that writes a matrix to a store, chunk by chunk, and skips the chunks that are there."""

import math
import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from gpuseq.backends.crew import Crew
from gpuseq.backends.protocol import Backend
from gpuseq.engine import tiles
from gpuseq.engine.executors.dask import Cluster
from gpuseq.engine.executors.local import run
from gpuseq.engine.job import Job
from gpuseq.engine.reductions.matrix import fill_matrix
from gpuseq.engine.reductions.zarr_store import Store
from gpuseq.engine.tiles import Tile
from gpuseq.measure.blocks import Block
from gpuseq.support.progress import Progress

# Not a power of two: rows that far apart compete for the same cache lines when a chunk is mirrored.
_CHUNK_SEQUENCES = 2000
# Long sequences and untabulated costs get smaller chunks, so that a crash loses about a second.
_CHUNK_SETS = 60_000
_CHUNK_SETS_UNTABULATED = 4000


def fill_store(
    job: Job,
    path: str | os.PathLike[str],
    dtype: np.dtype,
    workforce: list[Backend] | Cluster,
    progress: Progress,
) -> Any:
    """Write or resume the job's matrix, here or on a cluster. Returns it as a read-only Zarr array."""
    store = Store.claim(path, job, dtype, (_side(job, job.x), _side(job, job.y)))
    if isinstance(workforce, Cluster):
        plan, compute = partial(_batches, job, store), partial(_write_batch, store)
        workforce.run(job, job.work, plan, compute, lambda _, done: done, progress)
    else:
        run(partial(_write, job, store), _chunks(job, store), workforce, job.work, progress)
    return store.finish()


def _side(job: Job, block: Block) -> int:
    """The sequences on one side of a chunk. It depends on the job alone, and leaves little padding."""
    sets = _CHUNK_SETS if job.tabulated else _CHUNK_SETS_UNTABULATED
    count = max(1, math.ceil(len(block) / _CHUNK_SEQUENCES), math.ceil(len(block.sizes) / sets))
    return max(1, math.ceil(len(block) / count))


def _chunks(job: Job, store: Store) -> Iterator[Tile]:
    rows, columns = (
        [slice(start, min(start + side, count)) for start in range(0, count, side)]
        for count, side in zip(job.shape, store.chunks, strict=True)
    )
    return tiles.grid(rows, columns, _mirrored(job, store))


def _mirrored(job: Job, store: Store) -> bool:
    return job.mirrored and store.chunks[0] == store.chunks[1]


def _batches(job: Job, store: Store, share: float) -> Iterator[list[Tile]]:
    batch, load = [], 0.0
    for chunk in _chunks(job, store):
        batch.append(chunk)
        load += job.work_in(*chunk)
        if load >= share:
            yield batch
            batch, load = [], 0.0
    if batch:
        yield batch


def _write_batch(
    store: Store, job: Job, batch: list[Tile], backends: list[Backend], watch: Progress
) -> float:
    total = sum(job.work_in(*chunk) for chunk in batch)
    run(partial(_write, job, store), batch, backends, total, watch)
    return total


def _write(job: Job, store: Store, backend: Backend, chunk: Tile, crew: Crew) -> float:
    """Make sure of a chunk, and of its mirror image."""
    image = Tile(chunk.columns, chunk.rows)
    lacks_chunk = not store.holds(chunk)
    lacks_image = _mirrored(job, store) and image != chunk and not store.holds(image)
    if lacks_chunk or lacks_image:
        x, y = job.x.take(chunk.rows), job.y.take(chunk.columns)
        values = np.empty(store.chunks, store.dtype)
        values[len(x) :] = values[:, len(y) :] = np.nan
        fill_matrix(job, x, y, values[: len(x), : len(y)], [backend], lambda *_: crew.check())
        if lacks_chunk:
            store.write(chunk, values)
        if lacks_image:
            store.write(image, np.ascontiguousarray(values.T))
    return job.work_in(*chunk)
