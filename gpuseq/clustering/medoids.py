"""k-medoids on any number of sequences: on their whole matrix where it fits, and else on samples (CLARA)."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.clustering.pam import faster_pam
from gpuseq.limits import available_memory
from gpuseq.pairwise import cdist
from gpuseq.sequences import Sequences

LARGEST_WHOLE = 16_000
"""The most sequences whose matrix is held unasked: it takes 1 GB."""
SAMPLE_SIZE = 4_000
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
    whole = sequences <= LARGEST_WHOLE and 4 * sequences**2 < available_memory() / 2
    return whole or sequences <= SAMPLE_SIZE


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
    """The best, on all of `X`, of the medoids of `runs` samples. `bulk` holds the keywords of `cdist`."""
    sample_size = sample_size or max(SAMPLE_SIZE, 2 * count)
    found: list[Partition] = []
    for _ in range(runs):
        # As in CLARA, each sample holds the best medoids so far.
        kept = found[0].medoids if found else np.empty(0, np.intp)
        others = rng.permutation(np.delete(np.arange(len(X)), kept))
        rows = np.union1d(kept, others[: sample_size - len(kept)])
        medoids = rows[faster_pam(cdist(X[rows], **bulk), count, rng)]
        found = [_best([*found, Partition(medoids, *nearest_medoids(X, X[medoids], bulk))])]
    return found[0]


def nearest_medoids(
    X: Sequences, medoids: Sequences, bulk: dict[str, Any]
) -> tuple[NDArray[np.intp], NDArray]:
    return closest(cdist(X, medoids, **bulk))


def closest(to_medoids: NDArray) -> tuple[NDArray[np.intp], NDArray]:
    return to_medoids.argmin(axis=1), to_medoids.min(axis=1)


def _best(partitions: Iterable[Partition]) -> Partition:
    return min(partitions, key=lambda partition: partition.loss)
