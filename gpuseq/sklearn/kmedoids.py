"""k-medoids as an estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gpuseq.clustering import medoids
from gpuseq.clustering.distances import parts, relative_weights
from gpuseq.clustering.methods import BY_LENGTH
from gpuseq.clustering.related import related_to_any
from gpuseq.clustering.segments import NOISE, ByMedoids, nearest_medoids, ranked
from gpuseq.measure import MeasureLike
from gpuseq.pairwise import cdist
from gpuseq.sequences.packing import pack
from gpuseq.sklearn.clusterer import Clusterer, checked_distances, warn_if_fewer, weighted_sum
from gpuseq.support.checks import whole_number


class KMedoids(Clusterer):
    """Clusters around medoids: sequences chosen for the least total distance from all to the nearest one.

    With the same seed, it gives the labels of `gpuseq.cluster(X, "kmedoids")`.

    Args:
        n_clusters: The number of medoids.
        measure: "edit", "partial", "bag" or a symmetric `Measure`; edit by length by default. With
            "precomputed", `X` is the matrix of distances to the training sequences.
        n_init: The number of runs, of which the best is kept.
        sample_size: From more sequences than this, each run takes its medoids from a sample of this size.
            By default there is no sampling up to 16,000 sequences, and samples of 4,000 beyond.
        random_state: A seed, for the same result every time.
        idf: Whether to weigh items by their rarity in the training set.
        backend, workers, progress: As in `gpuseq.cdist`.

    Attributes:
        labels_: The cluster of each training sequence, numbered from the largest. A medoid is always in its
            own. -1 is for a sequence that is no nearer to any medoid than with no item in common.
        medoids_: Each cluster's medoid, as `Sequences`; None with "precomputed".
        medoid_indices_: Their positions in the training set.
        inertia_: The weighted sum of the distances from the training sequences to their nearest medoids.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        measure: MeasureLike = BY_LENGTH,
        n_init: int = medoids.RUNS,
        sample_size: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        idf: bool = False,
        backend: str = "auto",
        workers: int | None = None,
        progress: bool = False,
    ) -> None:
        super().__init__(measure, backend, workers, progress, idf)
        self.n_clusters = n_clusters
        self.n_init = n_init
        self.sample_size = sample_size
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        count = whole_number("n_clusters", self.n_clusters)
        whole_number("n_init", self.n_init)
        if self.sample_size is not None:
            whole_number("sample_size", self.sample_size, count)
        rng = check_random_state(self.random_state)
        if self._precomputed:
            matrix = self._training_matrix(X)
            weights = relative_weights(sample_weight, len(matrix))
            found = medoids.partition_matrix(matrix, count, rng, self.n_init, weights)
            slots = found.labels
        else:
            whole = self._training_distances(X, y, sample_weight)
            X, weights = whole.X, whole.weights
            medoids.require_enough(whole.counting, count)
            if medoids.matrix_fits(len(X)) if self.sample_size is None else len(X) <= self.sample_size:
                found = medoids.partition_matrix(whole.matrix, count, rng, self.n_init, weights)
            else:
                found = medoids.partition_samples(whole, count, rng, self.n_init, self.sample_size)
            centres = X[found.medoids]
            related = related_to_any(X, centres, whole.bulk)
            slots = nearest_medoids(X, centres, found.labels, found.distances, related)
        numbers = ranked(slots[slots != NOISE], weights[slots != NOISE], count)
        # A medoid at distance 0 from an earlier one gets no members. It comes last, with only itself.
        distinct = int(np.count_nonzero(numbers != NOISE))
        warn_if_fewer(distinct, count)
        numbers[numbers == NOISE] = np.arange(distinct, count)
        self.medoid_indices_ = found.medoids[np.argsort(numbers)]
        self.medoids_: Any = None if self._precomputed else X[self.medoid_indices_]
        self.labels_ = np.append(numbers, NOISE)[slots]
        self.labels_[self.medoid_indices_] = np.arange(count)
        self.inertia_ = weighted_sum(found.distances, sample_weight)
        self._n_features_out = count
        return self

    def transform(self, X: Any) -> NDArray:
        """The distances to the medoids, of shape (sequences, n_clusters)."""
        check_is_fitted(self)
        if self._precomputed:
            return checked_distances(X, len(self.labels_))[:, self.medoid_indices_]
        return cdist(X, self.medoids_, **self._bulk())

    def predict(self, X: Any) -> NDArray[np.intp]:
        """The nearest medoid of each sequence, or -1. Of several, it is the first in the training set."""
        check_is_fitted(self)
        order = np.argsort(self.medoid_indices_)
        if self._precomputed:
            return order[self.transform(X)[:, order].argmin(axis=1)]
        return ByMedoids(self._bulk()["measure"], self.medoids_[order], order).predict(X, **self._engine())

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the sum of the distances to the nearest medoids, so that more is better."""
        check_is_fitted(self)
        pieces = [X] if self._precomputed else (part for _, part in parts(pack(X), len(self.medoid_indices_)))
        least = [self.transform(piece).min(axis=1) for piece in pieces]
        return -weighted_sum(np.concatenate(least or [[]]), sample_weight)
