"""The reductions of `matrix` and `search`, with tiles computed on a cluster and collected here."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.numpy import NumpyBackend
from gpuseq.backends.protocol import Backend, TileLimits
from gpuseq.engine import tiles
from gpuseq.engine.duplicates import distinct
from gpuseq.engine.executors.dask import Cluster
from gpuseq.engine.job import CELLS_PER_PAIR, Job, work
from gpuseq.engine.reductions import matrix, search
from gpuseq.engine.reductions.collectors import Collector, from_keys, to_keys
from gpuseq.engine.tiles import Tile
from gpuseq.measure.blocks import Block
from gpuseq.support.progress import Progress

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


class _Probe(NamedTuple):
    """A tile of a search. Its positions rise, so that numbering them from 0 keeps the order of ties."""

    queries: NDArray
    targets: NDArray
    forward: Callable[[], Collector]
    backward: Callable[[], Collector] | None
    on_diagonal: bool
    work: float


def scan(
    job: Job, x: Block, y: Block, forward: Collector, backward: Collector | None,
    cluster: Cluster, progress: Progress,
) -> None:  # fmt: skip
    """`search.scan` of the job's distinct sequences. A task prunes by what was known when it was sent."""
    whole, triangle = search.Search(job, x, y, forward, backward), forward is backward

    def plan(share: float) -> Iterator[_Probe]:
        for rows, columns in whole.plan(*tiles.sides(whole.x, whole.y, _limits(share)), triangle):
            queries, targets = np.sort(whole.x_order[rows]), np.sort(whole.y_order[columns])
            on_diagonal = triangle and rows == columns
            back = None if backward is None or on_diagonal else backward.branch(targets, queries)
            cells = work(whole.x.take(rows), whole.y.take(columns)) / (1 + on_diagonal)
            yield _Probe(queries, targets, forward.branch(queries, targets), back, on_diagonal, cells)

    def collect(probe: _Probe, found: list[tuple[NDArray, NDArray]]) -> float:
        forward.add(*found[0])
        if backward is not None and not probe.on_diagonal:
            backward.add(*found[1])
        return probe.work

    cluster.run(job, work(x, y) / (1 + triangle), plan, _search, collect, progress)


def _limits(share: float, most_sequences: int = _NO_LIMIT) -> TileLimits:
    side = math.isqrt(int(share))
    return TileLimits(min(side // math.isqrt(CELLS_PER_PAIR), most_sequences), side, _NO_LIMIT)


def _plan(job: Job, share: float) -> Iterator[Tile]:
    return tiles.plan(job.x, job.y, _limits(share, _LARGEST_SIDE), job.mirrored)


def _search(
    job: Job, probe: _Probe, backends: list[Backend], watch: Progress
) -> list[tuple[NDArray, NDArray]]:
    """What was found in each direction, in the whole job's numbering."""
    x, forward = distinct(job.x).block.take(probe.queries), probe.forward()
    if probe.on_diagonal:
        search.scan(job, x, x, forward, forward, backends, watch)
        return [_renumbered(forward, probe.queries, probe.queries)]
    y, backward = distinct(job.y).block.take(probe.targets), probe.backward and probe.backward()
    search.scan(job, x, y, forward, backward, backends, watch)
    found = [_renumbered(forward, probe.queries, probe.targets)]
    return found if backward is None else [*found, _renumbered(backward, probe.targets, probe.queries)]


def _renumbered(collector: Collector, queries: NDArray, targets: NDArray) -> tuple[NDArray, NDArray]:
    rows, keys = collector.found()
    distances, columns = from_keys(keys)
    return queries[rows], to_keys(distances, targets[columns])


def _matrix(dtype: np.dtype, job: Job, tile: Tile, backends: list[Backend], watch: Progress) -> NDArray:
    x, y = job.x.take(tile.rows), job.y.take(tile.columns)
    distances = np.empty((len(x), len(y)), dtype)
    matrix.fill_matrix(job, x, y, distances, backends, watch)
    return distances


def _paired(dtype: np.dtype, job: Job, span: slice, backends: list[Backend], watch: Progress) -> NDArray:
    distances = np.empty(span.stop - span.start, dtype)
    matrix.fill_paired(job, job.x.take(span), job.y.take(span), distances, backends, watch)
    return distances
