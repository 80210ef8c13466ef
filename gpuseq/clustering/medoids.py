"""k-medoids on any number of sequences: on their whole matrix where it fits, and else on samples (CLARA)."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.clustering.pam import faster_pam
from gpuseq.pairwise import cdist
from gpuseq.sequences import Sequences
from gpuseq.support.memory import available_memory
from gpuseq.support.thresholds import thresholds

RUNS = 3


class Partition(NamedTuple):
    """The positions of the medoids, and each point's nearest medoid and distance from it."""

    medoids: NDArray[np.intp]
    labels: NDArray[np.intp]
    distances: NDArray

    @property
    def loss(self) -> float:
        return float(self.distances.sum(dtype=np.float64))


def require_enough(sequences: int, clusters: int) -> None:
    if clusters > sequences:
        raise ValueError(f"there are more clusters ({clusters:,}) than sequences ({sequences:,})")


def matrix_fits(sequences: int) -> bool:
    whole = sequences <= thresholds().clustering_matrix and 4 * sequences**2 < available_memory() / 2
    return whole or sequences <= thresholds().clustering_sample


def partition_matrix(matrix: NDArray, count: int, rng: np.random.RandomState, runs: int = RUNS) -> Partition:
    """The best of `runs` runs of FasterPAM."""
    require_enough(len(matrix), count)
    found = (faster_pam(matrix, count, rng) for _ in range(runs))
    return _best(Partition(medoids, *closest(matrix.take(medoids, axis=1))) for medoids in found)


def partition_samples(
    X: Sequences,
    count: int,
    rng: np.random.RandomState,
    bulk: dict[str, Any],
    runs: int = RUNS,
    sample_size: int | None = None,
) -> Partition:
    """Find medoids in `runs` samples, and keep those that suit all of `X` best. `bulk` is for `cdist`."""
    size = min(len(X), sample_size or max(thresholds().clustering_sample, 2 * count))
    samples = (np.sort(rng.choice(len(X), size, replace=False)) for _ in range(runs))
    medoids = np.array([rows[faster_pam(cdist(X[rows], **bulk), count, rng)] for rows in samples])
    return _best(map(Partition, medoids, *nearest_medoids(X, X[medoids.ravel()], bulk, runs)))


def nearest_medoids(
    X: Sequences, medoids: Sequences, bulk: dict[str, Any], runs: int = 1
) -> tuple[NDArray[np.intp], NDArray]:
    """Labels and distances, a row for each run. `medoids` holds those of all runs, end to end."""
    labels, distances = np.empty((runs, len(X)), np.intp), np.empty((runs, len(X)), np.float32)
    for rows, part in parts(X, len(medoids)):
        to_medoids = cdist(part, medoids, **bulk).reshape(len(part), runs, -1)
        labels.T[rows], distances.T[rows] = closest(to_medoids)
    return labels, distances


def closest(to_medoids: NDArray) -> tuple[NDArray[np.intp], NDArray]:
    labels = to_medoids.argmin(axis=-1)
    return labels, np.take_along_axis(to_medoids, labels[..., None], axis=-1)[..., 0]


def parts(X: Sequences, columns: int = 1) -> Iterator[tuple[slice, Sequences]]:
    """`X` in parts whose items, and `columns` results for each sequence, take little memory."""
    load = X.set_offsets[X.sequence_offsets[1:]] + X.sequence_offsets[1:] + np.arange(len(X)) * columns
    starts = np.unique(load // thresholds().clustering_part, return_index=True)[1].tolist()
    for start, stop in pairwise([*starts, len(X)]):
        yield slice(start, stop), X if len(starts) == 1 else X[start:stop]


def _best(partitions: Iterable[Partition]) -> Partition:
    return min(partitions, key=lambda partition: partition.loss)
