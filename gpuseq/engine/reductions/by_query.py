"""The search that takes one query at a time against the whole corpus. `trial` says where it pays."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from numpy.typing import NDArray

from gpuseq.backends.cutoffs import Survivors
from gpuseq.backends.protocol import Backend, TileLimits
from gpuseq.backends.threads import Threads
from gpuseq.engine import tiles
from gpuseq.engine.job import Job
from gpuseq.engine.reduction import Reduction
from gpuseq.engine.reductions.collectors import Collector
from gpuseq.engine.tiles import Tile
from gpuseq.measure.blocks import Block
from gpuseq.measure.bounds import BOUNDS

if TYPE_CHECKING:
    from gpuseq.backends.cpu.queries import QuerySearch

_PAIRS_IN_A_TILE = 1 << 23
"""Some milliseconds of work, so that threads end together and progress is smooth."""
_USUAL_SHARE = 0.125
"""Of the matrix's time. It keeps a lone query from starting threads."""


class ByQuery(Reduction):
    """A tile is some queries against every candidate. Only the CPU's kernels can compute one."""

    keeps_every_distance = False

    def __init__(self, job: Job, collector: Collector) -> None:
        self.job, self._collector = job, collector

    @property
    def work(self) -> float:
        return self.work_in(Tile(slice(0, len(self.job.x)), slice(0, len(self.job.y))))

    def work_in(self, tile: Tile) -> float:
        """The same for every query. A mirrored job gets no triangle here."""
        each = self.job.work * (1 + self.job.mirrored) / len(self.job.x)
        return each * _USUAL_SHARE * (tile.rows.stop - tile.rows.start)

    def tiles(self, limits: TileLimits) -> Iterator[Tile]:
        count, candidates = self.job.shape
        at_once = min(limits.sequences, _PAIRS_IN_A_TILE // candidates + 1)
        return (Tile(rows, slice(0, candidates)) for rows in tiles.runs(count, at_once))

    def request(self, tile: Tile) -> tuple[int, int | None, NDArray | None]:
        return self._collector.first_cutoff, self._collector.most, self._collector.allowed

    @staticmethod
    def compute(
        job: Job, tile: Tile, request: tuple, backend: Backend, threads: Threads
    ) -> Iterator[Survivors]:
        return query_search(job, job.x, job.y, threads).survivors(tile.rows, *request)

    def collect(self, tile: Tile, result: Iterable[Survivors], backend: Backend, threads: Threads) -> None:
        for _, queries, keys in result:
            self._collector.add(queries, keys)


def query_search(job: Job, queries: Block, corpus: Block, threads: Threads) -> "QuerySearch":
    from gpuseq.backends.cpu.queries import QuerySearch

    return QuerySearch(queries, corpus, job.passes[0], BOUNDS[str(job.measure.cost)], threads)
