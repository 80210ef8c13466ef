"""k-medoids as an estimator."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from gpuseq.clustering import medoids
from gpuseq.measure import MeasureLike, as_measure, require_symmetric
from gpuseq.pairwise import cdist
from gpuseq.sequences.packing import pack
from gpuseq.sklearn.base import MeasuringTransformer
from gpuseq.support.checks import whole_number


class KMedoids(ClassNamePrefixFeaturesOutMixin, ClusterMixin, MeasuringTransformer):
    """Clusters around medoids: sequences chosen for the least total distance from all to the nearest one.

    Args:
        n_clusters: The number of medoids.
        measure: "edit", "partial", "bag" or a symmetric `Measure`. With "precomputed", `X` is the matrix
            of distances to the training sequences.
        n_init: The number of runs, of which the best is kept.
        sample_size: From more sequences than this, each run takes its medoids from a sample of this size.
            By default there is no sampling up to 16,000 sequences, and samples of 4,000 beyond.
        random_state: A seed, for the same result every time.
        backend, workers, progress: As in `gpuseq.cdist`.

    Attributes:
        medoids_: The medoids, as `Sequences`; None with "precomputed".
        medoid_indices_: Their positions in the training set, in rising order.
        labels_: The cluster of each training sequence. A medoid is always in its own.
        inertia_: The sum of the distances from the training sequences to their medoids.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        measure: MeasureLike = "edit",
        n_init: int = medoids.RUNS,
        sample_size: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        backend: str = "auto",
        workers: int | None = None,
        progress: bool = False,
    ) -> None:
        super().__init__(measure, backend, workers, progress)
        self.n_clusters = n_clusters
        self.n_init = n_init
        self.sample_size = sample_size
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        count = whole_number("n_clusters", self.n_clusters)
        whole_number("n_init", self.n_init)
        if self.sample_size is not None:
            whole_number("sample_size", self.sample_size, count)
        rng = check_random_state(self.random_state)
        if self._precomputed:
            matrix = _checked_distances(X)
            # A few rows are enough to reveal asymmetry. Checking them all would take longer than the fit.
            rows = slice(0, None, len(matrix) // 32 + 1)
            if not np.allclose(matrix[rows], matrix[:, rows].T, rtol=1e-4, atol=1e-6):
                raise ValueError("KMedoids needs a symmetric measure, and these distances are asymmetric")
            found = medoids.partition_matrix(matrix, count, rng, self.n_init)
            self.medoids_: Any = None
        else:
            if _is_distance_matrix(X):
                raise ValueError('X is a matrix of distances, not sequences: pass measure="precomputed"')
            require_symmetric(as_measure(self.measure), "KMedoids")
            X = self._training_set(X, y)
            medoids.require_enough(len(X), count)
            if medoids.matrix_fits(len(X)) if self.sample_size is None else len(X) <= self.sample_size:
                found = medoids.partition_matrix(cdist(X, **self._bulk()), count, rng, self.n_init)
            else:
                found = medoids.partition_samples(X, count, rng, self._bulk(), self.n_init, self.sample_size)
            self.medoids_ = X[found.medoids]
        if (distinct := len(np.unique(found.labels))) < count:
            message = f"only {distinct:,} of the {count:,} clusters are distinct: ask for fewer"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        found.labels[found.medoids] = np.arange(count)
        self.medoid_indices_, self.labels_, self.inertia_ = found.medoids, found.labels, found.loss
        self._n_features_out = count
        return self

    def transform(self, X: Any) -> NDArray:
        """The distances to the medoids, of shape (sequences, n_clusters)."""
        check_is_fitted(self)
        if self._precomputed:
            return _checked_distances(X, len(self.labels_))[:, self.medoid_indices_]
        return cdist(X, self.medoids_, **self._bulk())

    def predict(self, X: Any) -> NDArray[np.intp]:
        """The nearest medoid of each sequence; of several, the first."""
        return self._nearest(X)[0]

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the sum of the distances to the nearest medoids, so that more is better."""
        return -float(self._nearest(X)[1].sum(dtype=np.float64))

    def _nearest(self, X: Any) -> tuple[NDArray[np.intp], NDArray]:
        check_is_fitted(self)
        if self._precomputed:
            return medoids.closest(self.transform(X))
        labels, distances = medoids.nearest_medoids(pack(X), self.medoids_, self._bulk())
        return labels[0], distances[0]

    @property
    def _precomputed(self) -> bool:
        return isinstance(self.measure, str) and self.measure == "precomputed"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.two_d_array = self._precomputed
        return tags


def _is_distance_matrix(X: Any) -> bool:
    """Such a matrix must be caught here: `pack` would take its rows for sequences of one-item sets."""
    square = isinstance(X, np.ndarray) and X.dtype.kind == "f" and X.shape == (len(X), len(X))
    return square and not X.diagonal().any()


def _checked_distances(X: Any, columns: int | None = None) -> NDArray:
    matrix = check_array(X, dtype=(np.float64, np.float32), order="C", ensure_all_finite=False)
    shape = (len(matrix), columns or len(matrix))
    if matrix.shape != shape:
        raise ValueError(f"precomputed distances must have shape {shape}, not {matrix.shape}")
    if not 0 <= matrix.min() <= matrix.max() < np.inf:
        raise ValueError("precomputed distances must be finite and not negative")
    return matrix
