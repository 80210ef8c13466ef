"""The reduction behind `candidates=`: each query is scored against a shortlist of its own."""

from collections.abc import Iterator
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cutoffs import key_beyond, to_keys
from gpuseq.backends.protocol import Backend, TileLimits
from gpuseq.backends.threads import Threads
from gpuseq.engine import tiles
from gpuseq.engine.job import CELLS_PER_PAIR, Job
from gpuseq.engine.reduction import Reduction
from gpuseq.engine.tiles import Tile

PADDING = -1
_PAIRS_FOR_A_SEQUENCE = 32
"""A tile has this many pairs for each sequence that a back end takes on a side."""


class Shortlists(Reduction):
    """Fills `keys` with each query's `k` smallest, in order. No row of `candidates` may repeat an index."""

    keeps_every_distance = False

    def __init__(self, job: Job, candidates: NDArray[np.int64], k: int) -> None:
        self.job, self._candidates, self.keys = job, candidates, np.empty((len(candidates), k), np.int64)
        self.pairs = candidates.size

    @property
    def work(self) -> float:
        return self.work_in(Tile(slice(0, len(self.job.x)), slice(0, len(self.job.y))))

    def work_in(self, tile: Tile) -> float:
        x, y, rows = self.job.x, self.job.y, tile.rows
        sets = x.sequence_offsets[rows.stop] - x.sequence_offsets[rows.start]
        each = sets * len(y.sizes) / max(len(y), 1) + CELLS_PER_PAIR * (rows.stop - rows.start)
        return float(each * self._candidates.shape[1])

    def tiles(self, limits: TileLimits) -> Iterator[Tile]:
        # A cost that the host evaluates is worked out for every pair of sets in a tile, so those stay thin.
        at_once = (
            1
            if self.job.on_host
            else limits.sequences * _PAIRS_FOR_A_SEQUENCE // max(self._candidates.shape[1], 1)
        )
        return (
            Tile(rows, slice(0, len(self.job.y))) for rows in tiles.runs(len(self.job.x), max(at_once, 1))
        )

    def request(self, tile: Tile) -> NDArray[np.int64]:
        return self._candidates[tile.rows]

    @staticmethod
    def compute(job: Job, tile: Tile, request: NDArray, backend: Backend, threads: Threads) -> NDArray:
        is_real = request != PADDING
        rows_a, candidates = np.repeat(np.arange(len(request)), is_real.sum(axis=1)), request[is_real]
        b, rows_b = job.y, candidates
        if job.on_host or not backend.picks_pairs_in_place:
            chosen, rows_b = np.unique(candidates, return_inverse=True)
            b = b.take(chosen)
        backend, passes = job.route(backend, job.x.take(tile.rows), b, threads)
        by_pass = (backend.paired_distances(a, b, rows_a, rows_b, step, threads) for a, b, step, _ in passes)
        keys = np.full(request.shape, key_beyond(np.inf))
        keys[is_real] = to_keys(reduce(np.minimum, by_pass).astype(np.float32), candidates)
        return keys

    def collect(self, tile: Tile, result: NDArray, backend: Backend, threads: Threads) -> None:
        self.keys[tile.rows] = np.sort(result, axis=1)[:, : self.keys.shape[1]]
