"""The search that takes one query at a time against the whole corpus, and the trial that chooses it.

It pays where the bound of `measure.bounds` rules out nearly every candidate. Otherwise tiles are quicker.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cutoffs import Survivors
from gpuseq.backends.protocol import Backend, TileLimits
from gpuseq.backends.threads import Threads
from gpuseq.engine import tiles
from gpuseq.engine.job import Job
from gpuseq.engine.reduction import Executor, Reduction
from gpuseq.engine.reductions.collectors import Collector
from gpuseq.engine.tiles import Tile
from gpuseq.measure.blocks import Block
from gpuseq.measure.bounds import BOUNDS, MOST_CANDIDATES
from gpuseq.support.thresholds import thresholds

_PAIRS_IN_A_TILE = 1 << 23
"""Some milliseconds of work, so that threads end together and progress is smooth."""
_FEWEST_TRIALS, _MOST_TRIALS, _QUERIES_FOR_A_TRIAL = 3, 24, 512
_WORTH_LOADING = 2e9
"""A GPU that is done in so many nanoseconds would gain nothing by waiting for the CPU's kernels to load."""


class Prices(NamedTuple):
    """Rough nanoseconds of one core for a pair: once, for a set or item of the candidate, and for a cell."""

    once: float
    set: float
    item: float
    cell: float

    def of(self, query_length: float, corpus: Block) -> float:
        sets, items = len(corpus.sizes) / len(corpus), len(corpus.codes) / len(corpus)
        return self.once + self.set * sets + self.item * items + self.cell * sets * query_length


_IN_A_TILE, _IN_LANES, _ALONE = Prices(3, 0.2, 0.1, 0.05), Prices(15, 0, 0.8, 0.12), Prices(30, 10, 1, 0.1)
_BOUND, _BOUND_FOR_AN_ITEM = 0.2, 0.01


class ByQuery(Reduction):
    """A tile is some queries against every candidate. Only the CPU's kernels can compute one."""

    keeps_every_distance = False

    def __init__(self, job: Job, collector: Collector) -> None:
        self.job, self._collector = job, collector

    @property
    def work(self) -> float:
        return self.work_in(Tile(slice(0, len(self.job.x)), slice(0, len(self.job.y))))

    def work_in(self, tile: Tile) -> float:
        """The same for every query, and whole: a mirrored job gets no triangle here."""
        return self.job.work * (1 + self.job.mirrored) * (tile.rows.stop - tile.rows.start) / len(self.job.x)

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
        from gpuseq.backends.cpu.queries import QuerySearch

        search = QuerySearch(job.x, job.y, job.passes[0], BOUNDS[str(job.measure.cost)], threads)
        return search.survivors(tile.rows, *request)

    def collect(self, tile: Tile, result: Iterable[Survivors], backend: Backend, threads: Threads) -> None:
        for _, queries, keys in result:
            self._collector.add(queries, keys)


def executor_if_quicker(job: Job, collector: Collector, executor: Executor) -> Executor | None:
    """The executor for a search by query, if that promises to be quicker than whole tiles on `executor`."""
    step, cost = job.passes[0], job.measure.cost
    has_bound = (
        isinstance(cost, str)
        and cost in BOUNDS
        and len(job.passes) == 1
        and step.rule.constant_credit is not None
    )
    is_sizeable = thresholds().worth_bounding <= len(job.y) <= MOST_CANDIDATES and len(job.x) > 0
    if not has_bound or job.on_host or not is_sizeable or (cores := executor.with_cpu_kernels()) is None:
        return None
    tile_share = thresholds().bound_share / (1 + job.mirrored)
    if cores.gpus:
        on_gpus = job.work / (cores.gpus * thresholds().gpu_cells_a_nanosecond)
        if on_gpus < _WORTH_LOADING:
            return None
        on_a_core = _IN_A_TILE.of(len(job.x.sizes) / len(job.x), job.y) * len(job.x) * len(job.y)
        tile_share = thresholds().bound_share * on_gpus * cores.threads / on_a_core
    if len(job.x) >= _QUERIES_FOR_A_TRIAL:
        pays = _trial(job, job.x, collector, tile_share)
    else:
        # A few queries cannot repay a trial. The corpus's own sequences stand in, once for all calls.
        question = job.measure, collector.most, collector.first_cutoff, tile_share
        pays = job.y.prepared.get(
            "bounding pays", lambda: _trial(job, job.y, collector, tile_share), question
        )
    return cores.executor if pays else None


def _trial(job: Job, queries: Block, collector: Collector, tile_share: float) -> bool:
    """Whether a sample of the queries costs at most that share of its price in tiles. It gives up early."""
    from gpuseq.backends.cpu.queries import QuerySearch

    count = int(np.clip(len(queries) // _QUERIES_FOR_A_TRIAL, _FEWEST_TRIALS, _MOST_TRIALS))
    rows = (np.arange(count) * 2 + 1) * len(queries) // (2 * count)
    search = QuerySearch(queries, job.y, job.passes[0], BOUNDS[str(job.measure.cost)], Threads())
    budget = tile_share * count * len(job.y) * _IN_A_TILE.of(queries.lengths[rows].mean(), job.y)
    for row in rows.tolist():
        search.pairs_scored = 0
        for _ in search.survivors(slice(row, row + 1), collector.first_cutoff, collector.most, None):
            pass
        items = queries.code_offsets[row + 1] - queries.code_offsets[row]
        budget -= len(job.y) * (_BOUND + _BOUND_FOR_AN_ITEM * items)
        budget -= search.pairs_scored * (_IN_LANES if search.in_lanes else _ALONE).of(
            queries.lengths[row], job.y
        )
        if budget < 0:
            return False
    return True
