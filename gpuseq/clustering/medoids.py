"""k-medoids on any number of sequences: on their whole matrix where it fits, and else on samples (CLARA)."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.clustering.distances import Distances, parts, submatrix
from gpuseq.clustering.pam import faster_pam
from gpuseq.pairwise import cdist
from gpuseq.support.memory import available_memory
from gpuseq.support.thresholds import thresholds

RUNS = 3


class Partition(NamedTuple):
    """The positions of the medoids, rising; and each point's nearest medoid and distance from it."""

    medoids: NDArray[np.intp]
    labels: NDArray[np.intp]
    distances: NDArray


def require_enough(sequences: int, clusters: int) -> None:
    if clusters > sequences:
        raise ValueError(f"there are more clusters ({clusters:,}) than sequences ({sequences:,})")


def matrix_fits(sequences: int) -> bool:
    whole = sequences <= thresholds().clustering_matrix and 4 * sequences**2 < available_memory() / 2
    return whole or sequences <= thresholds().clustering_sample


def partition_matrix(
    matrix: NDArray, count: int, rng: np.random.RandomState, runs: int = RUNS, weights: NDArray | None = None
) -> Partition:
    """The best of `runs` runs of FasterPAM. A point that weighs 0 is no medoid."""
    weights = np.ones(len(matrix)) if weights is None else weights
    rows = np.flatnonzero(weights)
    require_enough(len(rows), count)
    fitted = submatrix(matrix, rows)
    found = (rows[faster_pam(fitted, count, rng, weights[rows])] for _ in range(runs))
    return _best((Partition(medoids, *closest(matrix.take(medoids, axis=1))) for medoids in found), weights)


def partition_samples(
    whole: Distances, count: int, rng: np.random.RandomState, runs: int = RUNS, sample_size: int | None = None
) -> Partition:
    """Find medoids in `runs` samples, and keep those that suit all the sequences best."""
    size = sample_size or max(thresholds().clustering_sample, 2 * count)
    samples = (whole.sample(size, rng) for _ in range(runs))
    medoids = np.array([s.rows[faster_pam(s.matrix, count, rng, s.weights)] for s in samples])
    candidates, shape = whole.X[medoids.ravel()], (runs, len(whole))
    labels, distances = np.empty(shape, np.intp), np.empty(shape, np.float32)
    for rows, part in parts(whole.X, len(candidates)):
        to_medoids = cdist(part, candidates, **whole.bulk).reshape(len(part), runs, -1)
        labels.T[rows], distances.T[rows] = closest(to_medoids)
    return _best(map(Partition, medoids, labels, distances), whole.weights)


def closest(costs: NDArray) -> tuple[NDArray[np.intp], NDArray]:
    """Along the last axis, the place of the least cost, and that cost. Of several, it is the first."""
    labels = costs.argmin(axis=-1)
    return labels, np.take_along_axis(costs, labels[..., None], axis=-1)[..., 0]


def _best(partitions: Iterable[Partition], weights: NDArray) -> Partition:
    return min(partitions, key=lambda partition: (partition.distances * weights).sum())
