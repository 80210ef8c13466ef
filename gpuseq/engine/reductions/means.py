"""The reduction that keeps each query's mean distance to each group of candidates."""

import math
import threading
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.group_sums import Grouping
from gpuseq.backends.protocol import Backend
from gpuseq.backends.threads import Threads
from gpuseq.engine.duplicates import distinct
from gpuseq.engine.job import Job
from gpuseq.engine.reduction import Executor, Reduction
from gpuseq.engine.tiles import Tile
from gpuseq.measure.blocks import Block
from gpuseq.measure.costs import UNIT
from gpuseq.sequences import ragged
from gpuseq.support.limits import MAX_COST

_SUM_BITS = 61


def group_means(
    job: Job, groups: NDArray, weights: NDArray[np.float64], executor: Executor
) -> NDArray[np.float64]:
    """`groups` numbers the sequences of `job.y` from 0 with no gap. Each group must have some weight."""
    order = np.argsort(groups, kind="stable")
    groups, weights = groups[order], weights[order]
    # `fsum` is exact, so a group's total does not depend on the order of its members.
    totals = np.array([math.fsum(weights[a:b]) for a, b in pairwise(ragged.offsets_of(np.bincount(groups)))])
    means = Means(job.over(_by_group, order, job.mirrored), groups, weights / totals[groups])
    executor.run(means)
    found = means.sums / means.scales[:, None]
    if job.mirrored:
        return found[np.argsort(order)]
    queries = distinct(job.x)
    return found[queries.groups] if queries.merged else found


def _by_group(x: Block, y: Block, order: NDArray, mirrored: bool) -> tuple[Block, Block]:
    """A tile then meets few groups, however many there are. A mirrored job stays one block."""
    candidates = y.take(order)
    return candidates if mirrored else distinct(x).block, candidates


class Means(Reduction):
    keeps_every_distance = False

    def __init__(self, job: Job, groups: NDArray, shares: NDArray[np.float64]) -> None:
        self.job, self._groups, self._shares, self._lock = job, groups, shares, threading.Lock()
        self.scales = np.ldexp(1.0, _SUM_BITS - np.frexp(_upper_bounds(job))[1])
        self.sums = np.zeros((len(job.x), int(groups.max(initial=-1)) + 1), np.int64)

    def request(self, tile: Tile) -> list[Grouping]:
        return [
            Grouping(self.scales[own], self._shares[others], self._local_groups(others))
            for own, others in tile.directions
        ]

    def _local_groups(self, candidates: slice) -> NDArray[np.int32]:
        return (self._groups[candidates] - self._groups[candidates.start]).astype(np.int32)

    @staticmethod
    def compute(
        job: Job, tile: Tile, request: list[Grouping], backend: Backend, threads: Threads
    ) -> Iterator[NDArray]:
        scorer, passes = job.route(backend, *tile.of(job.x, job.y), threads)
        yield from scorer.group_sums(passes, request, threads)

    def collect(self, tile: Tile, result: Iterable[NDArray], backend: Backend, threads: Threads) -> None:
        for (own, others), sums in zip(tile.directions, result, strict=True):
            with self._lock:
                self.sums[own, self._groups[others.start] :][:, : sums.shape[1]] += sums


def _upper_bounds(job: Job) -> NDArray[np.float64]:
    """For each query, more than any of its distances: the cost of deleting it and inserting a candidate.

    A query's bound owes nothing to the other queries, so its bits are the same in any batch.
    """
    if job.measure.kind == "bag":
        return np.full(len(job.x), float(MAX_COST if callable(job.measure.cost) else 2))
    step = job.passes[0]
    own, others = (
        credits + side.lengths * (step.terms.per_pair + 1.0)
        for side, credits in zip((job.x, job.y), step.totals(job.x, job.y), strict=True)
    )
    return (own + others.max(initial=0)) / UNIT + 2
