"""Choose between a search by query and whole tiles, by counting the pairs that a few queries have to score.

The bound of `measure.bounds` must rule out nearly every candidate, as a pair costs far less within a tile.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpuseq.backends.threads import Threads
from gpuseq.engine.job import Job
from gpuseq.engine.reduction import Executor
from gpuseq.engine.reductions.by_query import query_search
from gpuseq.engine.reductions.collectors import Collector
from gpuseq.measure.blocks import Block
from gpuseq.measure.bounds import BOUNDS, MOST_CANDIDATES
from gpuseq.support.thresholds import thresholds

_FEWEST_TRIALS, _MOST_TRIALS, _QUERIES_FOR_A_TRIAL = 5, 24, 512
_WORTH_LOADING = 2e9
"""A GPU that is done in so many nanoseconds would gain nothing by waiting for the CPU's kernels to load."""
_TRIAL_SHARE = 0.02
"""A trial is not worth more than this share of the time spent on tiles, unless a sample gives hope."""
_SAMPLE_STRIDE, _SMALLEST_SAMPLE, _LENIENCE = 64, 100, 3


class Prices(NamedTuple):
    """Rough nanoseconds of one core for a pair: once, for a set or item of the candidate, and for a cell."""

    once: float
    set: float
    item: float
    cell: float

    def of(self, query_length: float, corpus: Block) -> float:
        sets, items = len(corpus.sizes) / len(corpus), len(corpus.codes) / len(corpus)
        return self.once + self.set * sets + self.item * items + self.cell * sets * query_length


_IN_A_TILE, _WEIGHTED_IN_A_TILE = Prices(4, 0.05, 0.09, 0.024), Prices(4, 0.05, 0.12, 0.1)
_IN_LANES, _ALONE = Prices(12, 0, 0.9, 0.06), Prices(30, 15, 1.8, 0.08)
# Nanoseconds to invert an item, and to bound: for a candidate, for it and a query's item, and for a length.
_INVERTING, _CANDIDATE, _CANDIDATE_ITEM, _LENGTH = 15, 0.1, 0.01, 250
_ITEMS_IN_A_TURN, _FINE_BITS = 40, 52
_WITH_HALF_THE_LANES = 1.7
"""The prices are those of AVX-512. Without it, tiles lose this much more than a search by query does."""
_IDLE_LANES = 32
"""A query's rounds each end with a batch that is not full."""


def executor_if_quicker(job: Job, collector: Collector, executor: Executor) -> Executor | None:
    """The executor for a search by query, if that promises to be quicker than whole tiles on `executor`."""
    sequences, sets = thresholds().worth_bounding
    is_sizeable = sequences <= len(job.y) <= MOST_CANDIDATES and len(job.y.sizes) >= sets and len(job.x) > 0
    if not is_sizeable or not _has_bound(job) or (cores := executor.with_cpu_kernels()) is None:
        return None
    on_a_core = _tile_price(len(job.x.sizes) / len(job.x), job.y) * len(job.x) * len(job.y)
    if cores.gpus:
        on_gpus = job.work / (cores.gpus * thresholds().gpu_cells_a_nanosecond)
        if on_gpus < _WORTH_LOADING:
            return None
        tile_share = on_gpus * cores.threads / on_a_core
    else:
        from gpuseq.simd.vectors import AVX512

        tile_share = (1 if AVX512 else _WITH_HALF_THE_LANES) / (1 + job.mirrored)
    allowance, corpus = tile_share * thresholds().bound_share, job.y
    asked = collector.first_cutoff, collector.most, allowance
    spent = corpus.prepared.get("spent on searches", lambda: [0.0])
    spent[0] += on_a_core * allowance

    def remembered(name: str, find_out: Callable[[], bool]) -> bool:
        """For every question of about this size: `k` within a factor of two, or a radius within a tenth."""
        size = (collector.most or 0).bit_length(), collector.first_cutoff >> _FINE_BITS
        return corpus.prepared.get((name, size), find_out, (job.measure, allowance))

    is_cheap = _INVERTING * len(corpus.codes) <= _TRIAL_SHARE * spent[0]
    if not is_cheap and not remembered("hope", lambda: _gives_hope(job, collector, allowance)):
        return None
    if len(job.x) >= _QUERIES_FOR_A_TRIAL:
        pays = _trial(job, job.x, corpus, *asked)
    else:
        # A few queries cannot repay a trial. The corpus's own sequences stand in, once for all calls.
        pays = remembered("bounding pays", lambda: _trial(job, corpus, corpus, *asked))
    return cores.executor if pays else None


def _has_bound(job: Job) -> bool:
    is_named = isinstance(job.measure.cost, str) and job.measure.cost in BOUNDS and not job.on_host
    return is_named and len(job.passes) == 1 and job.passes[0].rule.constant_credit is not None


def _tile_price(query_length: float, corpus: Block) -> float:
    return (_IN_A_TILE if corpus.weights is None else _WEIGHTED_IN_A_TILE).of(query_length, corpus)


def _gives_hope(job: Job, collector: Collector, allowance: float) -> bool:
    """A lenient trial within a sample, which is quick to invert. A query there seeks itself and one other."""
    sample = job.y.take(np.arange(0, len(job.y), np.clip(len(job.y) // _SMALLEST_SAMPLE, 1, _SAMPLE_STRIDE)))
    return _trial(job, sample, sample, collector.first_cutoff, collector.most and 2, _LENIENCE * allowance)


def _trial(job: Job, queries: Block, corpus: Block, cutoff: int, most: int | None, allowance: float) -> bool:
    """Whether a few of the queries cost at most that share of their price in tiles. It gives up early."""
    count = int(np.clip(len(queries) // _QUERIES_FOR_A_TRIAL, _FEWEST_TRIALS, _MOST_TRIALS))
    rows = (np.arange(count) * 2 + 1) * len(queries) // (2 * count)
    search = query_search(job, queries, corpus, Threads())
    each = _CANDIDATE + (_LENGTH if most else _LENGTH / 5) * search.distinct_lengths / len(job.y)
    budget = count * len(corpus) * (allowance * _tile_price(queries.lengths[rows].mean(), corpus) - each)
    for row in rows.tolist():
        search.pairs_scored = 0
        for _ in search.survivors(slice(row, row + 1), cutoff, most, None):
            pass
        items = queries.code_offsets[row + 1] - queries.code_offsets[row]
        in_lanes = _IN_LANES._replace(item=_IN_LANES.item * max(1, items / _ITEMS_IN_A_TURN))
        price = (in_lanes if search.in_lanes else _ALONE).of(queries.lengths[row], corpus)
        idle = search.in_lanes * (_IDLE_LANES if most else min(search.pairs_scored, _IDLE_LANES / 4))
        budget -= len(corpus) * _CANDIDATE_ITEM * items + (search.pairs_scored + idle) * price
        if budget < 0:
            return False
    return True
