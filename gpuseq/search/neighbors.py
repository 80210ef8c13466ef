"""Exact neighbours, without ever holding the matrix."""

from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpuseq.backends.cutoffs import from_keys
from gpuseq.engine.executors import choose_executor
from gpuseq.engine.job import Job
from gpuseq.engine.reductions import neighbors
from gpuseq.engine.reductions.collectors import TooManyPairsError
from gpuseq.engine.reductions.shortlists import PADDING, Shortlists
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
    candidates: ArrayLike | None = None,
    measure: MeasureLike = "edit",
    backend: str = "auto",
    workers: int | None = None,
    progress: Progress = False,
    client: Any = None,
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """For each sequence of `X`, its `k` nearest in `Y`; without `Y`, its nearest others in `X`.

    Returns the distances and the indices, each of shape (len(X), k), ordered by (distance, index). The
    distances have the same bits as those of `cdist`, whose keywords these are.

    `candidates` limits each query to a shortlist, such as a vector index gives: a row of positions in `Y` for
    each sequence of `X`. There, -1 is padding, and a repeated position counts once.
    """
    k = whole_number("k", k)
    if isinstance(Y, Integral):
        raise TypeError(f"the second argument is Y, the sequences to search: write k={Y}")
    job, skip_self = Job(X, Y, measure, y_is_corpus=True), Y is None
    if candidates is not None:
        shortlists = Shortlists(job, _checked_shortlists(candidates, job.shape, k, skip_self), k)
        work, pairs = shortlists.work, shortlists.pairs
        choose_executor(job, backend, workers, client, progress, work=work, pairs=pairs).run(shortlists)
        return from_keys(shortlists.keys)
    count, most = len(job.x), len(job.y) - skip_self
    if count and k > most:
        others = "others" if skip_self else "sequences in Y"
        raise ValueError(f"k must be from 1 to the number of {others}, {max(most, 0):,}; got {k}")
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


def _checked_shortlists(candidates: ArrayLike, shape: tuple[int, int], k: int, skip_self: bool) -> NDArray:
    """With padding in place of repeats, and of a query itself where it looks among the others."""
    given = np.asarray(candidates)
    if given.size and given.dtype.kind not in "iu":
        raise TypeError(f"candidates must be whole numbers, the positions in Y; got {given.dtype}")
    if given.ndim != 2 or len(given) != shape[0]:
        raise ValueError(
            f"candidates must have a row for each of the {shape[0]:,} queries; got shape {given.shape}"
        )
    if given.size and (given.min() < PADDING or given.max() >= shape[1]):
        row, column = np.argwhere((given < PADDING) | (given >= shape[1]))[0]
        raise ValueError(
            f"candidates[{row}, {column}] is {given[row, column]}: it must be a position among the "
            f"{shape[1]:,} sequences searched, or -1 for padding"
        )
    rows = np.sort(given.astype(np.int64, copy=False), axis=1)
    rows[:, 1:][rows[:, 1:] == rows[:, :-1]] = PADDING
    if skip_self:
        rows[rows == np.arange(len(rows))[:, None]] = PADDING
    if len(short := np.flatnonzero((counts := (rows != PADDING).sum(axis=1)) < k)):
        raise ValueError(
            f"k is {k}, but row {short[0]} of candidates has only {counts[short[0]]} without padding, repeats"
            f"{' and the query itself' * skip_self}: lower k, or give longer shortlists"
        )
    return rows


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
    job, skip_self = Job(X, Y, measure, y_is_corpus=True), Y is None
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
