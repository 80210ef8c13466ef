"""The search by whole tiles: show a collector each distance that could matter to it.

Sequences are sorted by length, and tiles of like lengths come first. The cut-offs then fall early, and the
lengths alone often prove that a query has no neighbour in a later tile.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cutoffs import Cutoffs, Survivors
from gpuseq.backends.protocol import Backend, TileLimits
from gpuseq.backends.threads import Threads
from gpuseq.engine import tiles
from gpuseq.engine.job import Job
from gpuseq.engine.reduction import Reduction
from gpuseq.engine.reductions.collectors import Collector
from gpuseq.engine.tiles import Tile
from gpuseq.measure.blocks import Block
from gpuseq.measure.scoring import distance_from_gain

_FEWEST_SPANS = 8

Request = tuple[Cutoffs, Cutoffs | None]
"""The cut-offs of a tile's rows; and those of its columns, where the tile is mirrored."""


class Search(Reduction):
    keeps_every_distance = False

    def __init__(self, job: Job, collector: Collector) -> None:
        self.job, self._collector = job.over(_by_length), collector
        self._queries, self._candidates = _length_order(job.x), _length_order(job.y)

    @staticmethod
    def limits_of(backend: Backend) -> TileLimits:
        return backend.search_limits

    def tiles(self, limits: TileLimits) -> Iterator[Tile]:
        """Every row of tiles meets the column of its own lengths first, and then the others, outward."""
        if self.job.mirrored:
            # A GPU computes both halves of a tile on the diagonal, so those must be few among many.
            x = self.job.x
            part = (
                max(len(x) // _FEWEST_SPANS, 1 << 12),
                max(len(x.sizes) // _FEWEST_SPANS, 1 << 17),
                limits.items,
            )
            spans = tiles.spans(x, limits.within(part))
            yield from tiles.grid(spans, spans, triangle=True, outward=True)
            return
        rows, columns = tiles.sides(self.job.x, self.job.y, limits)
        longest = self.job.y.lengths[[span.stop - 1 for span in columns]]
        middles = self.job.x.lengths[[(span.start + span.stop) // 2 for span in rows]]
        closest = np.minimum(np.searchsorted(longest, middles), len(columns) - 1)
        for row, first in zip(rows, closest, strict=True):
            for column in np.argsort(abs(np.arange(len(columns)) - first), kind="stable"):
                yield Tile(row, columns[column])

    def request(self, tile: Tile) -> Request:
        # A tile's best few might all be candidates that are not allowed.
        most = self._collector.most if self._collector.allowed is None else None

        def cutoffs(queries: slice, candidates: slice) -> Cutoffs:
            return Cutoffs(
                self._collector.cutoffs(self._queries[queries]), self._candidates[candidates], most
            )

        return cutoffs(tile.rows, tile.columns), cutoffs(tile.columns, tile.rows) if tile.mirrored else None

    @staticmethod
    def compute(
        job: Job, tile: Tile, request: Request, backend: Backend, threads: Threads
    ) -> Iterator[Survivors]:
        a, b = tile.of(job.x, job.y)
        forward, backward = request
        directions = [(a, b, forward)] + ([] if backward is None else [(b, a, backward)])
        hopeful = [_hopeful(job, *direction) for direction in directions]
        share = sum(
            queries.lengths[rows].sum() / max(1, len(queries.sizes))
            for (queries, _, _), rows in zip(directions, hopeful, strict=True)
        )
        if share >= backend.worth_a_subset:
            scorer, passes = job.route(backend, a, b, threads)
            yield from scorer.survivors(passes, forward, backward, threads)
            return
        for (queries, candidates, cutoffs), rows in zip(directions, hopeful, strict=True):
            if len(rows):
                scorer, passes = job.route(backend, queries.take(rows), candidates, threads)
                for found in scorer.survivors(
                    passes, cutoffs._replace(keys=cutoffs.keys[rows]), None, threads
                ):
                    yield Survivors(cutoffs is backward, rows[found.queries], found.keys)

    def collect(self, tile: Tile, result: Iterable[Survivors], backend: Backend, threads: Threads) -> None:
        for backward, queries, keys in result:
            self._collector.add(self._queries[tile.columns if backward else tile.rows][queries], keys)


def _hopeful(job: Job, queries: Block, candidates: Block, cutoffs: Cutoffs) -> NDArray[np.int64]:
    """The queries that could reach their cut-offs, if each set of the shorter sequence found its equal."""
    step = job.passes[0]
    if len(job.passes) > 1 or step.rule.constant_credit is None:
        return np.arange(len(queries))
    n, m = queries.lengths, np.clip(queries.lengths, candidates.lengths[0], candidates.lengths[-1])
    least = distance_from_gain(np.minimum(n, m) * step.rule.largest, n, m, 0, 0, step.terms)
    return np.flatnonzero(least.astype(np.float32) <= cutoffs.distances)


def _length_order(block: Block) -> NDArray[np.int64]:
    return block.prepared.get("length order", lambda: np.argsort(block.lengths, kind="stable"))


def _by_length(x: Block, y: Block) -> tuple[Block, Block]:
    return x.part("by length", _length_order(x)), y.part("by length", _length_order(y))
