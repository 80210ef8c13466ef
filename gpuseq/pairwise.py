"""Distances of one pair, of matched pairs, and of all pairs."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpuseq.engine import matrix, remote
from gpuseq.engine.cluster import Cluster, workforce
from gpuseq.engine.job import Job
from gpuseq.engine.progress import Progress
from gpuseq.engine.small import small_distance
from gpuseq.limits import require_memory
from gpuseq.measure import MeasureLike, as_measure, require_symmetric
from gpuseq.packing import SequencesLike

_TOO_LARGE = 'use kneighbors or radius_neighbors, or write to disk with cdist(..., out="distances.zarr") or a numpy.memmap'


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
        from gpuseq.engine.disk import fill_store

        return fill_store(
            job, out, checked_dtype(dtype), workforce(backend, workers, client, job.work), progress
        )
    out = _output(out, job.shape, dtype)
    force = workforce(backend, workers, client, job.work, _on_gpu(out))
    if isinstance(force, Cluster):
        remote.fill_matrix(job, out, force, progress)
    else:
        matrix.fill_matrix(job, job.x, job.y, out, force, progress)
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
    if job.tabulated and not job.symmetric:
        raise ValueError(
            f"pdist, unlike cdist, needs a symmetric measure; {job.measure} is not, on these sets"
        )
    out = _output(out, (len(job.x) * (len(job.x) - 1) // 2,), dtype)
    force = workforce(backend, workers, client, job.work, _on_gpu(out))
    if isinstance(force, Cluster):
        remote.fill_condensed(job, out, force, progress)
    else:
        matrix.fill_condensed(job, out, force, progress)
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
    job = Job(X, Y, measure)
    if len(job.x) != len(job.y):
        raise ValueError(
            f"paired needs equally many sequences; X has {len(job.x):,} and Y has {len(job.y):,}"
        )
    out = _output(out, (len(job.x),), dtype)
    force = workforce(backend, workers, client, matrix.paired_work(job.x, job.y), _on_gpu(out))
    if isinstance(force, Cluster):
        remote.fill_paired(job, out, force, progress)
    else:
        matrix.fill_paired(job, job.x, job.y, out, force, progress)
    return out


def checked_dtype(dtype: DTypeLike) -> np.dtype:
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64; got {np.dtype(dtype)}")
    return np.dtype(dtype)


def _on_gpu(out: Any) -> Any:
    return None if isinstance(out, np.ndarray) else out


def _output(out: Any, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
    dtype = checked_dtype(dtype)
    if out is None:
        require_memory(shape, dtype, f"a result of shape {shape}", _TOO_LARGE)
        return np.empty(shape, dtype)
    if isinstance(out, str | os.PathLike):
        raise TypeError("only cdist writes to a path; here out must be an array, such as a numpy.memmap")
    on_host = isinstance(out, np.ndarray)
    if not on_host and not (hasattr(out, "__cuda_array_interface__") and isinstance(out.dtype, np.dtype)):
        raise TypeError(f"out must be a NumPy or CuPy array; got a {type(out).__name__}")
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
    if out.dtype != dtype:
        raise ValueError(f"out has dtype {out.dtype}, but dtype is {dtype}; they must agree")
    broadcast = out.size > 0 and any(
        size > 1 and not stride for size, stride in zip(shape, out.strides, strict=True)
    )
    if broadcast or (on_host and not out.flags.writeable):
        raise ValueError("out is read-only or broadcast, so it cannot hold the result")
    return out
