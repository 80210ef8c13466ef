"""Exact neighbours, without ever holding the matrix."""

from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cutoffs import from_keys
from gpuseq.engine.executors import choose_executor
from gpuseq.engine.job import Job
from gpuseq.engine.reductions import neighbors
from gpuseq.engine.reductions.collectors import TooManyPairsError
from gpuseq.measure import MeasureLike
from gpuseq.sequences import ragged
from gpuseq.sequences.packing import SequencesLike
from gpuseq.support.checks import whole_number
from gpuseq.support.memory import available_memory, readable_bytes, require_memory
from gpuseq.support.progress import Progress

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

MAX_PAIRS = 100_000_000
_BYTES_PER_PAIR = 48
"""At the peak, while a radius search's result is put in order."""


def kneighbors(
    X: SequencesLike,
    Y: SequencesLike | None = None,
    k: int = 5,
    *,
    measure: MeasureLike = "edit",
    backend: str = "auto",
    workers: int | None = None,
    progress: Progress = False,
    client: Any = None,
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """For each sequence of `X`, its `k` nearest in `Y`; without `Y`, its nearest others in `X`.

    Returns the distances and the indices, each of shape (len(X), k), ordered by (distance, index). The
    distances have the same bits as those of `cdist`, whose keywords these are.
    """
    k = whole_number("k", k)
    if isinstance(Y, Integral):
        raise TypeError(f"the second argument is Y, the sequences to search: write k={Y}")
    job, skip_self = Job(X, Y, measure), Y is None
    count, candidates = len(job.x), len(job.y) - skip_self
    if count and k > candidates:
        others = "others" if skip_self else "sequences in Y"
        raise ValueError(f"k must be from 1 to the number of {others}, {max(candidates, 0):,}; got {k}")
    require_memory((count, k + 1, 4), np.int64, f"a search for {count:,} x {k:,} neighbours", "lower k")
    executor = choose_executor(job, backend, workers, client, progress)
    keys = (
        neighbors.nearest(job, k + skip_self, executor) if count else np.empty((0, k + skip_self), np.int64)
    )
    if skip_self:
        is_self = from_keys(keys)[1] == np.arange(count)[:, None]
        is_self[:, -1] |= ~is_self.any(axis=1)
        keys = keys[~is_self].reshape(count, k)
    return from_keys(keys)


def radius_neighbors(
    X: SequencesLike,
    Y: SequencesLike | None = None,
    radius: float = 1.0,
    *,
    measure: MeasureLike = "edit",
    max_pairs: int = MAX_PAIRS,
    backend: str = "auto",
    workers: int | None = None,
    progress: Progress = False,
    client: Any = None,
) -> "csr_matrix":
    """For each sequence of `X`, all in `Y` at most `radius` away; without `Y`, all others in `X`.

    Returns a SciPy CSR matrix of float32 distances. Each row is ordered by (distance, index), and a
    distance of 0 is stored. The radius is rounded to float32 as the distances are, so a value that `cdist`
    returned is within itself. A result of more than `max_pairs` entries is refused with `MemoryError`.
    """
    from scipy.sparse import csr_matrix

    if not isinstance(radius, Real):
        raise TypeError(f"radius must be a number; got {radius!r}")
    if not radius >= 0:
        raise ValueError(f"radius must be 0 or more; got {radius}")
    job, skip_self = Job(X, Y, measure), Y is None
    most = max_pairs
    if len(job.x) * len(job.y) > 1 << 20:
        most = min(most, available_memory() // _BYTES_PER_PAIR)
    try:
        executor = choose_executor(job, backend, workers, client, progress)
        offsets, keys = neighbors.within(job, float(radius), most + skip_self * len(job.x), executor)
    except TooManyPairsError:
        raise MemoryError(
            f"more than {most:,} pairs lie within radius {radius}, which would need over "
            f"{readable_bytes(most * _BYTES_PER_PAIR)}: lower the radius, drop duplicate sequences, "
            f"use kneighbors{', or raise max_pairs' if most == max_pairs else ''}"
        ) from None
    distances, indices = from_keys(keys)
    if skip_self:
        others = indices != ragged.owners(offsets)
        offsets, distances, indices = ragged.offsets_of(others)[offsets], distances[others], indices[others]
    return csr_matrix((distances, indices, offsets), shape=job.shape)
