"""The neighbour reductions: search among distinct sequences, then spread the results over their copies."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gpuseq.engine.duplicates import distinct
from gpuseq.engine.job import Job
from gpuseq.engine.reductions.collectors import Collector, Nearest, Within, from_keys, to_keys
from gpuseq.measure.blocks import Block
from gpuseq.sequences import ragged

Scan = Callable[[Block, Block, Collector, Collector | None], None]
"""`search.scan` with its job, workers and progress filled in."""

_KEYS_AT_ONCE = 1 << 22


def nearest(job: Job, k: int, scan: Scan) -> NDArray[np.int64]:
    """The `k` smallest keys of each query, in order; a query is among its own targets."""
    x, y = distinct(job.x), distinct(job.y)
    collector = Nearest(len(x.block), min(k, len(y.block)))
    scan(x.block, y.block, collector, collector if job.mirrored else None)
    keys = collector.keys
    if y.merged:
        # Groups are numbered by their first members, so the k best groups hold the k best members.
        members, step = y.members(), max(1, _KEYS_AT_ONCE // (k * k))
        keys = np.concatenate(
            [_best_members(keys[i : i + step], *members, k) for i in range(0, len(keys), step)]
        )
    return keys[x.groups] if x.merged else keys


def within(
    job: Job, radius: float, max_pairs: int, scan: Scan
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each query's keys within the radius, in order, as ragged offsets and keys; again with itself."""
    x, y = distinct(job.x), distinct(job.y)
    collector = Within(radius, (np.bincount(x.groups), np.bincount(y.groups)), max_pairs)
    scan(x.block, y.block, collector, collector if job.mirrored else None)
    queries, keys = collector.found()
    del collector
    if y.merged:
        keys, counts = _spread(keys, *y.members(), len(y.groups))
        queries = np.repeat(queries, counts)
    offsets, keys = _by_query(queries, keys, len(x.block))
    return ragged.take(offsets, x.groups, keys) if x.merged else (offsets, keys)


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


def _by_query(queries: NDArray, keys: NDArray, count: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    offsets = ragged.offsets_of(np.bincount(queries, minlength=count))
    keys = keys[np.argsort(queries, kind="stable")]
    for query in np.flatnonzero(np.diff(offsets) > 1).tolist():
        keys[offsets[query] : offsets[query + 1]].sort()
    return offsets, keys
