"""Distances of one pair, of matched pairs and of all pairs, and their means by group."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from gpuseq.engine.executors import choose_executor
from gpuseq.engine.job import Job
from gpuseq.engine.outputs import checked_dtype, on_gpu, output
from gpuseq.engine.reductions.matrix import Condensed, Matrix, Paired
from gpuseq.engine.reductions.means import group_means
from gpuseq.engine.small_pair import small_distance
from gpuseq.measure import MeasureLike, as_measure, require_symmetric
from gpuseq.sequences.labels import case_weights, number_labels
from gpuseq.sequences.packing import SequencesLike
from gpuseq.support.memory import require_memory
from gpuseq.support.progress import Progress


def distance(
    a: Iterable[Any], b: Iterable[Any], measure: MeasureLike = "edit", *, backend: str = "auto"
) -> float:
    """The distance from sequence `a` to sequence `b`.

    >>> distance("kitten", "sitting")
    3.0
    """
    if backend == "auto" and (small := small_distance(a, b, as_measure(measure))) is not None:
        return small
    return float(paired([a], [b], measure=measure, backend=backend, dtype=np.float64)[0])


def cdist(
    X: SequencesLike,
    Y: SequencesLike | None = None,
    *,
    measure: MeasureLike = "edit",
    backend: str = "auto",
    workers: int | None = None,
    progress: Progress = False,
    dtype: DTypeLike = np.float32,
    out: Any = None,
    client: Any = None,
) -> Any:
    """The matrix of distances from each sequence of `X` to each of `Y`, or of `X` itself.

    Args:
        X, Y: `Sequences`, or anything that `pack` takes.
        measure: "edit", "partial", "bag" or a `Measure`.
        backend: "auto", "cuda", "cpu" or "numpy". All give the same bits.
        workers: The number of CPU threads; by default, one for each core.
        progress: True for a bar on long work, or a function of (done, total).
        dtype: float32 or float64.
        out: An array of the result's shape and dtype to fill and return: NumPy, memmap, CuPy or torch.
            Or a path that ends in ".zarr": the matrix is written there and returned as a Zarr array, and
            the same call resumes it after an interruption.
        client: A `dask.distributed.Client`, or its scheduler's address, to compute on that cluster.
    """
    job = Job(X, Y, measure)
    if isinstance(out, str | os.PathLike):
        from gpuseq.engine.reductions.store import fill_store

        executor = choose_executor(job, backend, workers, client, progress)
        return fill_store(job, out, checked_dtype(dtype), executor)
    result = output(out, job.shape, dtype)
    Matrix(job, result).fill(
        choose_executor(job, backend, workers, client, progress, on_device=on_gpu(result))
    )
    return result if out is None else out


def pdist(
    X: SequencesLike,
    *,
    measure: MeasureLike = "edit",
    backend: str = "auto",
    workers: int | None = None,
    progress: Progress = False,
    dtype: DTypeLike = np.float32,
    out: Any = None,
    client: Any = None,
) -> Any:
    """The distances of all pairs i < j, in SciPy's condensed order. The keywords are those of `cdist`."""
    job = Job(X, None, measure)
    require_symmetric(job.measure, "pdist, unlike cdist,")
    if not (job.symmetric or job.on_host):
        raise ValueError(
            f"pdist, unlike cdist, needs a symmetric measure; {job.measure} is not, on these sets"
        )
    result = output(out, (len(job.x) * (len(job.x) - 1) // 2,), dtype)
    executor = choose_executor(
        job, backend, workers, client, progress, pairs=result.size, on_device=on_gpu(result)
    )
    Condensed(job, result).fill(executor)
    return result if out is None else out


def paired(
    X: SequencesLike,
    Y: SequencesLike,
    *,
    measure: MeasureLike = "edit",
    backend: str = "auto",
    workers: int | None = None,
    progress: Progress = False,
    dtype: DTypeLike = np.float32,
    out: Any = None,
    client: Any = None,
) -> Any:
    """The distance from `X[i]` to `Y[i]`, for each i. The keywords are those of `cdist`."""
    if Y is None:
        raise TypeError("paired needs a second collection, Y; got None")
    job = Job(X, Y, measure)
    if len(job.x) != len(job.y):
        raise ValueError(
            f"paired needs equally many sequences; X has {len(job.x):,} and Y has {len(job.y):,}"
        )
    result = output(out, (len(job.x),), dtype)
    pairs = Paired(job, result)
    size = {"work": pairs.work, "pairs": result.size}
    choose_executor(job, backend, workers, client, progress, **size, on_device=on_gpu(result)).run(pairs)
    return result if out is None else out


def mean_distances(
    X: SequencesLike,
    Y: SequencesLike | None,
    groups: Iterable[Any],
    weights: ArrayLike | None = None,
    *,
    measure: MeasureLike = "edit",
    backend: str = "auto",
    workers: int | None = None,
    progress: Progress = False,
    dtype: DTypeLike = np.float64,
    client: Any = None,
) -> NDArray:
    """The mean distance from each sequence of `X` to each group of `Y`, without ever holding the matrix.

    Returns a row for each sequence of `X`, and a column for each group in sorted order. The keywords are
    those of `cdist`, and the bits are the same however the job is run.

    Args:
        X, Y: The sequences. With None for `Y`, it is `X`; a sequence then counts in its own group's mean.
        groups: A label for each sequence of `Y`. Missing labels make one more group, the last.
        weights: A weight for each sequence of `Y`, 0 or more, to make the means weighted.

    >>> mean_distances(["ab", "b"], ["ab", "abc", "x"], groups=["old", "old", "new"]).tolist()
    [[2.0, 0.5], [1.0, 1.5]]
    """
    job, dtype = Job(X, Y, measure), checked_dtype(dtype)
    names, numbers = number_labels(groups, len(job.y), "groups")
    checked = case_weights(weights, numbers, names)
    shape = len(job.x), len(names)
    require_memory((*shape, 3), np.float64, f"a result of shape {shape}", "use fewer groups, or a part of X")
    executor = choose_executor(job, backend, workers, client, progress)
    return group_means(job, numbers, checked, executor).astype(dtype, copy=False)
