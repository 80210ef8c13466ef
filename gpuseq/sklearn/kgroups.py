"""k-groups as an estimator."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gpuseq.clustering.discrepancy import matrix_discrepancies
from gpuseq.clustering.distances import Samples, relative_weights, submatrix
from gpuseq.clustering.fitting import LARGEST_SEED, central_members
from gpuseq.clustering.kgroups import RANDOM_STARTS, partition_groups
from gpuseq.clustering.methods import BY_LENGTH, Counts, counts_to_try, kgroups
from gpuseq.clustering.segments import NOISE, ByGroups, ranked
from gpuseq.measure import MeasureLike
from gpuseq.pairwise import mean_distances
from gpuseq.sklearn.clusterer import Clusterer, checked_distances, warn_if_fewer, weighted_sum
from gpuseq.support.checks import whole_number


class KGroups(Clusterer):
    """k-means for sequences: the clusters whose members are nearest to each other, pair by pair.

    With the same seed, it gives the labels of `gpuseq.cluster`, without the work of judging them.

    Args:
        n_clusters: Their number, a range to choose from, or "auto" for 2 to 10.
        measure: "edit", "partial", "bag" or a symmetric `Measure`; edit by length by default. With
            "precomputed", `X` is the matrix of distances to the training sequences.
        n_init: The number of random starts, beside those from Ward's and k-medoids' partitions.
        sample_size: From more sequences than this (4,000), a sample is fitted and the rest assigned.
        random_state: A seed, for the same result every time.
        idf: Whether to weigh items by their rarity in the training set.
        backend, workers, progress: As in `gpuseq.cdist`.

    Attributes:
        labels_: The cluster of each training sequence, numbered from the largest. -1 is for a sequence that
            is no nearer to any other that was fitted than with no item in common.
        n_clusters_: The number of clusters.
        medoids_: Each cluster's most central member, as `Sequences`; None with "precomputed".
        medoid_indices_: Their positions in the training set.
        segments_: The rule that places a sequence, which has `place` and `save`; None with "precomputed".
    """

    def __init__(
        self,
        n_clusters: Counts = "auto",
        *,
        measure: MeasureLike = BY_LENGTH,
        n_init: int = RANDOM_STARTS,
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
        whole_number("n_init", self.n_init, 0)
        drawn = check_random_state(self.random_state).randint(LARGEST_SEED, dtype=np.int64)
        seed = int(self.random_state if isinstance(self.random_state, Integral) else drawn)
        if self._precomputed:
            matrix = self._training_matrix(X)
            weights = relative_weights(sample_weight, len(matrix))
            count, distances = self._fit_matrix(matrix, weights, seed)
        else:
            whole = self._training_distances(X, y, sample_weight)
            X, weights = whole.X, whole.weights
            counts = counts_to_try(self.n_clusters, whole.counting, "n_clusters")
            if self.sample_size is not None:
                whole_number("sample_size", self.sample_size, counts[-1])
            samples = Samples(whole, seed, 2 * counts[-1], self.sample_size)
            found = kgroups(samples, self.n_init, clusters=counts)
            segments, (self.labels_, distances, _) = found.segments.numbered(X, weights, whole.bulk)
            assert isinstance(segments, ByGroups)
            self.segments_: Any = segments
            count, self._spreads = found.asked, segments.spreads[segments.slots_by_label]
        self.n_clusters_ = self._n_features_out = len(self._spreads)
        warn_if_fewer(self.n_clusters_, count)
        self.medoid_indices_ = central_members(self.labels_, distances, weights)
        self.medoids_ = None if self._precomputed else X[self.medoid_indices_]
        return self

    def _fit_matrix(self, matrix: NDArray, weights: NDArray, seed: int) -> tuple[int, NDArray]:
        """Returns the number of clusters that was asked for, and each point's mean distance to its own."""
        rows = np.flatnonzero(weights)
        count, *others = counts_to_try(self.n_clusters, len(rows), "n_clusters")
        if others:
            raise ValueError(
                "with precomputed distances, give n_clusters a number: choosing one needs the sets"
            )
        fitted = submatrix(matrix, rows)
        (groups,) = partition_groups(fitted, weights[rows], [count], seed, self.n_init)
        sizes = np.bincount(groups, weights[rows])
        spreads = matrix_discrepancies(fitted, weights[rows], groups)[0] / sizes
        shares = np.zeros((len(matrix), len(sizes)))
        shares[rows, groups] = weights[rows] / sizes[groups]
        means = matrix @ shares
        numbers = ranked((means - spreads).argmin(axis=1), weights, len(sizes))
        order = np.argsort(numbers)[np.count_nonzero(numbers == NOISE) :]
        self.segments_, self._shares, self._spreads = None, shares[:, order], spreads[order]
        self.labels_ = (means[:, order] - self._spreads).argmin(axis=1)
        return count, means[np.arange(len(means)), order[self.labels_]]

    def transform(self, X: Any) -> NDArray[np.float64]:
        """The mean distances to the clusters' fitted members, of shape (sequences, n_clusters_)."""
        check_is_fitted(self)
        if self._precomputed:
            return checked_distances(X, len(self.labels_)) @ self._shares
        rule = self.segments_
        return mean_distances(X, rule.sequences, rule.slots, rule.weights, **self._bulk())[
            :, rule.slots_by_label
        ]

    def predict(self, X: Any) -> NDArray[np.intp]:
        """The cluster with the least mean distance, less its discrepancy over its size; or -1."""
        check_is_fitted(self)
        if self._precomputed:
            return (self.transform(X) - self._spreads).argmin(axis=1)
        return self.segments_.predict(X, **self._engine())

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the sum of those least values. On those fitted, that is minus their total discrepancy."""
        return -weighted_sum((self.transform(X) - self._spreads).min(axis=1, initial=np.inf), sample_weight)
