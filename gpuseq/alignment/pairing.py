"""Which sets a cheapest alignment pairs, for one sequence against each of many, a batch at a time."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.alignment.recurrence import Recurrence
from gpuseq.backends.choice import choose_backends
from gpuseq.backends.protocol import Backend
from gpuseq.backends.threads import Threads
from gpuseq.engine.executors.threads import run_on_threads
from gpuseq.engine.job import Job
from gpuseq.measure.scoring import distance_from_gain
from gpuseq.measure.sources import Formula
from gpuseq.sequences import ragged
from gpuseq.support.thresholds import thresholds

_CELLS_PER_NUMPY_CELL = 10
"""The row scan takes about a tenth as long for a cell as the NumPy back end, by which "auto" reckons."""
_ALONE_IF_TIMED = 8
"""Under a timed measure, a sequence that would fill one part in so many of a batch goes alone."""


class Pairings(NamedTuple):
    """The cheapest alignments of one sequence with many.

    Attributes:
        distances: To each of the many.
        passes: For each of them, which of the job's passes gave that distance.
        partners: For each of their sets, the position of the set that it is paired with, or -1.
    """

    distances: NDArray[np.float64]
    passes: NDArray[np.intp]
    partners: NDArray[np.int32]


def pair_sets(job: Job, backend: str = "auto", workers: int | None = 1, by_items: bool = False) -> Pairings:
    """Align the only sequence of `job.x` with each of `job.y`, on the host whatever the `backend`.

    With `by_items`, two sets with no item in common gain next to nothing, so they are paired only where
    that moves no other set. The distances are then no longer those of the measure.
    """
    a, count, rows = job.x, len(job.y), len(job.x.sizes) + 1
    found = Pairings(np.full(count, np.inf), np.zeros(count, np.intp), np.empty(len(job.y.sizes), np.int32))

    work = rows * (len(job.y.sizes) + count)
    weighed = min(work / _CELLS_PER_NUMPY_CELL, thresholds().worth_a_gpu - 1)
    backends = choose_backends("cpu" if backend == "cuda" else backend, workers, weighed)
    recurrence = Recurrence
    if backends[0].name == "cpu" and isinstance(job.passes[0].rule.source, Formula):
        from gpuseq.alignment.kernel import CompiledRecurrence

        recurrence = CompiledRecurrence

    def perform(_: Backend, batch: slice, threads: Threads) -> float:
        b = job.y if batch == slice(0, count) else job.y.take(np.arange(batch.start, batch.stop))
        partners = found.partners[job.y.sequence_offsets[batch.start] :][: len(b.sizes)]
        for number, step in enumerate(job.passes):
            gains, own = recurrence(a, b, step.rule, by_items).solve(threads)
            distances = distance_from_gain(gains, a.lengths, b.lengths, *step.totals(a, b), step.terms)
            is_better = distances < found.distances[batch]
            found.distances[batch][is_better], found.passes[batch][is_better] = distances[is_better], number
            np.copyto(partners, own, where=is_better.repeat(b.lengths))
        return rows * (len(b.sizes) + len(b))

    run_on_threads(perform, _batches(job), backends, work, None)
    return found


def _batches(job: Job) -> Iterator[slice]:
    most = thresholds().aligned_columns
    cuts = ragged.cuts_of(job.y.lengths + 1, most)
    if job.measure.is_timed:
        # Only a sequence that has a table to itself can skip the cells that time rules out.
        alone = np.flatnonzero(job.y.lengths > most // _ALONE_IF_TIMED)
        cuts = np.concatenate([cuts, alone, alone + 1])
    return (slice(start, stop) for start, stop in pairwise(np.unique(cuts).tolist()))
