"""Which pairs are *related*: nearer than they would be with no item in common.

A sequence that is related to no member of any cluster would get its label from its length or from a tie.
Sharing an item is not enough, as the best alignment may make no use of it. So the engine scores each pair
twice, the second time with one side's items hidden, and that is right under every measure.
"""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.engine.executors import choose_executor
from gpuseq.engine.job import Job
from gpuseq.engine.reductions.matrix import Matrix
from gpuseq.measure.blocks import Block
from gpuseq.sequences import Sequences, ragged
from gpuseq.support.prepared import Prepared
from gpuseq.support.thresholds import thresholds

_FIRST_CANDIDATES, _GROWTH = 8, 6


def related_pairs(X: Sequences, Y: Sequences, bulk: dict[str, Any]) -> NDArray[np.bool_]:
    """Whether each sequence of `X` is related to each of `Y`."""
    job, engine = Job(X, Y, bulk["measure"]), (bulk.get("backend", "auto"), bulk.get("workers"))
    real, unrelated = np.empty(job.shape), np.empty(job.shape)
    for scored, out in (job, real), (job.over(_with_nothing_in_common), unrelated):
        Matrix(scored, out).fill(choose_executor(scored, *engine, bulk.get("client"), False))
    return real < unrelated


def related_to_any(X: Sequences, Y: Sequences | None, bulk: dict[str, Any]) -> NDArray[np.bool_]:
    """Whether each sequence of `X` is related to any of `Y`; without `Y`, to any other of `X`.

    Nearly all find a relative among the first few candidates. Only the others go on to more.
    """
    corpus = X if Y is None else Y
    # Files are often sorted, and a random order meets every kind of sequence early.
    order = np.random.default_rng(0).permutation(len(corpus))
    related, waiting, start, width = np.zeros(len(X), bool), np.arange(len(X)), 0, _FIRST_CANDIDATES
    while len(waiting) and start < len(corpus):
        candidates = order[start : start + width]
        pairs = related_pairs(X if len(waiting) == len(X) else X[waiting], corpus[candidates], bulk)
        if Y is None:
            pairs &= waiting[:, None] != candidates
        related[waiting] = pairs.any(axis=1)
        waiting, start = waiting[~related[waiting]], start + width
        width = min(width * _GROWTH, max(thresholds().clustering_part // (len(waiting) + 1), 1))
    return related


def _with_nothing_in_common(x: Block, y: Block) -> tuple[Block, Block]:
    """The sets of `y` keep their sizes and lose their codes, but for the one that marks an empty set."""
    kept = y.codes == y.vocabulary - 1
    set_offsets = ragged.offsets_of(kept)[y.set_offsets]
    return x, dataclasses.replace(y, set_offsets=set_offsets, codes=y.codes[kept], prepared=Prepared())
