"""The neighbour reductions: search among distinct sequences, then spread the results over their copies."""

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cutoffs import from_keys, to_keys
from gpuseq.engine.duplicates import distinct, distinct_sides, unmerged
from gpuseq.engine.job import Job
from gpuseq.engine.reduction import Executor
from gpuseq.engine.reductions.by_query import ByQuery
from gpuseq.engine.reductions.collectors import Collector, Nearest, Within
from gpuseq.engine.reductions.search import Search
from gpuseq.engine.reductions.trial import executor_if_quicker
from gpuseq.measure.blocks import Block
from gpuseq.sequences import ragged

_KEYS_AT_ONCE = 1 << 22


def nearest(job: Job, k: int, executor: Executor, allowed: NDArray | None = None) -> NDArray[np.int64]:
    """The `k` smallest keys of each query, in order; a query is among its own candidates.

    `allowed` is a mask with at least `k` of the candidates. Copies may differ in it, so none is merged.
    """
    x, y = distinct(job.x), (distinct if allowed is None else unmerged)(job.y)
    collector = Nearest(len(x.block), min(k, len(y.block)), allowed)
    _search(job.over(distinct_sides if allowed is None else _distinct_queries), collector, executor)
    keys = collector.keys
    keys.sort(axis=1)
    if y.merged:
        # Groups are numbered by their first members, so the k best groups hold the k best members.
        members, step = y.members(), max(1, _KEYS_AT_ONCE // (k * k))
        keys = np.concatenate(
            [_best_members(keys[i : i + step], *members, k) for i in range(0, len(keys), step)]
        )
    return keys[x.groups]


def within(
    job: Job, radius: float, max_pairs: int, executor: Executor
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each query's keys within the radius, in order, as ragged offsets and keys; again with itself."""
    x, y = distinct(job.x), distinct(job.y)
    collector = Within(radius, (np.diff(x.members()[1]), np.diff(y.members()[1])), max_pairs)
    _search(job.over(distinct_sides), collector, executor)
    queries, keys = collector.found()
    del collector
    if y.merged:
        keys, counts = _spread(keys, *y.members(), len(y.groups))
        queries = np.repeat(queries, counts)
    offsets, keys = _ordered_rows(queries, keys, len(x.block))
    return ragged.take(offsets, x.groups, keys) if x.merged else (offsets, keys)


def _search(job: Job, collector: Collector, executor: Executor) -> None:
    if on_cores := executor_if_quicker(job, collector, executor):
        on_cores.run(ByQuery(job, collector))
    else:
        executor.run(Search(job, collector))


def _distinct_queries(x: Block, y: Block) -> tuple[Block, Block]:
    return distinct(x).block, y


def _spread(keys: NDArray, members: NDArray, offsets: NDArray, most: int) -> tuple[NDArray, NDArray]:
    """Replace each group's key by those of its first `most` members, and say how many that was."""
    distances, groups = from_keys(keys)
    counts = np.minimum(offsets[groups + 1] - offsets[groups], most)
    places = np.repeat(offsets[groups], counts) + ragged.positions(ragged.offsets_of(counts))
    return to_keys(np.repeat(distances, counts), members[places]), counts


def _best_members(group_keys: NDArray, members: NDArray, offsets: NDArray, k: int) -> NDArray[np.int64]:
    keys, counts = _spread(group_keys.ravel(), members, offsets, k)
    starts = ragged.offsets_of(counts.reshape(group_keys.shape).sum(axis=1))
    padded = np.full((len(group_keys), np.diff(starts).max()), np.iinfo(np.int64).max)
    padded[ragged.owners(starts), ragged.positions(starts)] = keys
    return np.sort(padded, axis=1)[:, :k].copy()


def _ordered_rows(queries: NDArray, keys: NDArray, count: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    offsets = ragged.offsets_of(np.bincount(queries, minlength=count))
    keys = keys[np.argsort(queries, kind="stable")]
    for query in np.flatnonzero(np.diff(offsets) > 1).tolist():
        keys[offsets[query] : offsets[query + 1]].sort()
    return offsets, keys
