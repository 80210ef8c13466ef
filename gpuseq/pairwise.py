"""Distances of one pair, of matched pairs, and of all pairs."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpuseq.engine.executors import choose_executor
from gpuseq.engine.job import Job
from gpuseq.engine.outputs import checked_dtype, on_gpu, output
from gpuseq.engine.reductions.matrix import Condensed, Matrix, Paired
from gpuseq.engine.small_pair import small_distance
from gpuseq.measure import MeasureLike, as_measure, require_symmetric
from gpuseq.sequences.packing import SequencesLike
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
        out: An array of the result's shape and dtype to fill and return: NumPy, memmap or CuPy.
            Or a path that ends in ".zarr": the matrix is written there and returned as a Zarr array, and
            the same call resumes it after an interruption.
        client: A `dask.distributed.Client`, or its scheduler's address, to compute on that cluster.
    """
    job = Job(X, Y, measure)
    if isinstance(out, str | os.PathLike):
        from gpuseq.engine.reductions.store import fill_store

        executor = choose_executor(job, backend, workers, client, progress)
        return fill_store(job, out, checked_dtype(dtype), executor)
    out = output(out, job.shape, dtype)
    Matrix(job, out).fill(choose_executor(job, backend, workers, client, progress, on_device=on_gpu(out)))
    return out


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
    out = output(out, (len(job.x) * (len(job.x) - 1) // 2,), dtype)
    executor = choose_executor(job, backend, workers, client, progress, pairs=out.size, on_device=on_gpu(out))
    Condensed(job, out).fill(executor)
    return out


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
    out = output(out, (len(job.x),), dtype)
    pairs = Paired(job, out)
    size = {"work": pairs.work, "pairs": out.size}
    choose_executor(job, backend, workers, client, progress, **size, on_device=on_gpu(out)).run(pairs)
    return out
