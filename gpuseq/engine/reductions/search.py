"""Show collectors every distance that could matter to them, and skip the rest.

Sequences are sorted by length, and tiles of like lengths come first. So the collectors' limits fall early,
and two lower bounds can then spare work: one from lengths alone, and one from item histograms.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.crew import Crew
from gpuseq.backends.protocol import Backend
from gpuseq.engine import tiles
from gpuseq.engine.executors.local import run
from gpuseq.engine.job import Job, work
from gpuseq.engine.reductions.collectors import Collector, from_keys, offer, to_keys
from gpuseq.engine.tiles import Tile
from gpuseq.measure.blocks import Block
from gpuseq.measure.scoring import distance_from_gain
from gpuseq.support.progress import Progress

_WORTH_A_SUBSET = 0.7
_LONGEST_PAUSE = 32


def scan(
    job: Job, x: Block, y: Block, forward: Collector, backward: Collector | None,
    backends: list[Backend], progress: Progress = None,
) -> None:  # fmt: skip
    """Search `y`, a part of `job.y`, for the queries `x`, a part of `job.x`, on behalf of `forward`.

    With a symmetric job, `backward` may collect for `y` among `x` from the same distances. Where `x` is
    `y`, pass `forward` as `backward`, and only one triangle is computed.
    """
    search = Search(job, x, y, forward, backward)
    triangle = forward is backward
    plan = search.plan(*tiles.sides(search.x, search.y, job.limits(backends)), triangle)
    run(search.perform, plan, backends, work(x, y) / (1 + triangle), progress)


class Search:
    def __init__(self, job: Job, x: Block, y: Block, forward: Collector, backward: Collector | None) -> None:
        self.job, self.forward, self.backward = job, forward, backward
        (self.x, self.x_order), (self.y, self.y_order) = _by_length(x), _by_length(y)
        self.step = job.passes[0] if len(job.passes) == 1 else None
        if self.step is not None and self.step.rule.constant_credit is None:
            self.step = None
        # Tiles to let pass before the histogram bound is tried again, and how many after its next failure.
        self.pause, self.next_pause = 0, 1

    def plan(self, rows: list[slice], columns: list[slice], triangle: bool) -> Iterator[Tile]:
        """Every row of tiles meets its likest column first, and then the others, outward."""
        if triangle:
            for gap in range(len(rows)):
                yield from map(Tile, rows, rows[gap:])
            return
        longest = self.y.lengths[[span.stop - 1 for span in columns]]
        middles = self.x.lengths[[(span.start + span.stop) // 2 for span in rows]]
        likest = np.minimum(np.searchsorted(longest, middles), len(columns) - 1)
        for row, first in zip(rows, likest, strict=True):
            for column in np.argsort(abs(np.arange(len(columns)) - first), kind="stable"):
                yield Tile(row, columns[column])

    def perform(self, backend: Backend, tile: Tile, crew: Crew) -> float:
        a, b = self.x.take(tile.rows), self.y.take(tile.columns)
        queries, targets = self.x_order[tile.rows], self.y_order[tile.columns]
        on_diagonal = a is b and self.backward is self.forward
        backward = None if on_diagonal else self.backward
        reach_a = from_keys(self.forward.limits(queries))[0]
        reach_b = (
            np.full(len(b), -1, np.float32) if backward is None else from_keys(backward.limits(targets))[0]
        )

        rows = np.flatnonzero(self.least(a.lengths, b.lengths, False) <= reach_a)
        columns = np.flatnonzero(self.least(b.lengths, a.lengths, True) <= reach_b)
        share = a.lengths[rows].sum() / max(1, len(a.sizes)) + b.lengths[columns].sum() / max(1, len(b.sizes))
        if not len(rows) and not len(columns):
            pass
        elif (pairs := self.shortlist(backend, a, b, reach_a, reach_b, share)) is not None:
            i, j = pairs
            distances = self.job.paired_distances(backend, a, b, i, j, crew).astype(np.float32)
            close = distances <= reach_a[i]
            _add(self.forward, queries[i[close]], to_keys(distances[close], targets[j[close]]))
            if backward is not None:
                close = distances <= reach_b[j]
                _add(backward, targets[j[close]], to_keys(distances[close], queries[i[close]]))
        elif share < _WORTH_A_SUBSET and not on_diagonal:
            if len(rows):
                distances = self.job.distances(backend, a.take(rows), b, np.float32, crew)
                offer(self.forward, backend, distances, queries[rows], targets)
            if backward is not None and len(columns):
                distances = self.job.distances(backend, b.take(columns), a, np.float32, crew)
                offer(backward, backend, distances, targets[columns], queries)
        else:
            distances = self.job.distances(backend, a, b, np.float32, crew)
            offer(self.forward, backend, distances, queries, targets)
            if backward is not None:
                offer(backward, backend, distances, targets, queries, transposed=True)
        return work(a, b) / (1 + on_diagonal)

    def least(self, lengths: NDArray, others: NDArray, swapped: bool) -> NDArray[np.float32]:
        """The distance if every set of the shorter sequence found its equal, at the likest of `others`."""
        if self.step is None:
            return np.zeros(len(lengths), np.float32)
        likest = np.clip(lengths, others[0], others[-1])
        n, m = (likest, lengths) if swapped else (lengths, likest)
        gain = np.minimum(n, m) * self.step.rule.largest
        return distance_from_gain(gain, n, m, 0, 0, self.step.terms).astype(np.float32)

    def shortlist(
        self, backend: Backend, a: Block, b: Block, reach_a: NDArray, reach_b: NDArray, share: float
    ) -> tuple[NDArray, NDArray] | None:
        """The pairs that the histogram bound leaves, if they are few enough to be worth taking one by one."""
        if self.step is None or self.step.rule.cost != "jaccard" or np.isinf(reach_a).all():
            return None
        if self.pause > 0:
            self.pause -= 1
            return None
        pairs = backend.shortlist(a, b, reach_a, reach_b, self.step, min(share, 1))
        if pairs is None:
            self.pause, self.next_pause = self.next_pause, min(self.next_pause + 1, _LONGEST_PAUSE)
        else:
            self.next_pause = 1
        return pairs


def _add(collector: Collector, queries: NDArray, keys: NDArray) -> None:
    kept = keys < collector.limits(queries)
    collector.add(queries[kept], keys[kept])


def _by_length(block: Block) -> tuple[Block, NDArray[np.int64]]:
    if "by length" not in block.memo:
        order = np.argsort(block.lengths, kind="stable")
        block.memo["by length"] = block.take(order), order
    return block.memo["by length"]
