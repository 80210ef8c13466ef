"""What the two clustering estimators share."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array

from gpuseq.clustering.distances import Distances, relative_weights
from gpuseq.measure import as_measure, require_symmetric
from gpuseq.sequences.packing import pack
from gpuseq.sklearn.base import MeasuringTransformer


class Clusterer(ClassNamePrefixFeaturesOutMixin, ClusterMixin, MeasuringTransformer):
    """A clusterer of sequences or, with the measure "precomputed", of their matrix."""

    def fit_transform(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> NDArray:
        """Fit and transform, packing `X` once."""
        X = X if self._precomputed or _is_distance_matrix(X) else pack(X)
        return self.fit(X, y, sample_weight).transform(X)

    def _training_distances(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> Distances:
        if _is_distance_matrix(X):
            raise ValueError('X is a matrix of distances, not sequences: pass measure="precomputed"')
        require_symmetric(as_measure(self.measure), type(self).__name__)
        X = self._training_set(X, y)
        return Distances(X, self._bulk(), relative_weights(sample_weight, len(X)))

    def _training_matrix(self, X: Any) -> NDArray:
        if self.idf:
            raise ValueError("idf=True weighs items, and precomputed distances have none")
        matrix = checked_distances(X)
        # A few rows are enough to reveal asymmetry. Checking them all would take longer than the fit.
        rows = slice(0, None, len(matrix) // 32 + 1)
        if not np.allclose(matrix[rows], matrix[:, rows].T, rtol=1e-4, atol=1e-6):
            name = type(self).__name__
            raise ValueError(f"{name} needs a symmetric measure, and these distances are asymmetric")
        return matrix

    def _engine(self) -> dict[str, Any]:
        return {name: value for name, value in self._bulk().items() if name != "measure"}

    @property
    def _precomputed(self) -> bool:
        return isinstance(self.measure, str) and self.measure == "precomputed"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.two_d_array = self._precomputed
        return tags


def warn_if_fewer(distinct: int, count: int) -> None:
    if distinct < count:
        message = f"only {distinct:,} of the {count:,} clusters are distinct: ask for fewer"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


def weighted_sum(values: NDArray, sample_weight: ArrayLike | None) -> float:
    if sample_weight is None:
        return float(values.sum(dtype=np.float64))
    return float((relative_weights(sample_weight, len(values)) * values).sum() * np.max(sample_weight))


def _is_distance_matrix(X: Any) -> bool:
    """Such a matrix must be caught here: `pack` would take its rows for sequences of one-item sets."""
    square = isinstance(X, np.ndarray) and X.dtype.kind == "f" and X.shape == (len(X), len(X))
    return square and not X.diagonal().any()


def checked_distances(X: Any, columns: int | None = None) -> NDArray:
    matrix = check_array(X, dtype=(np.float64, np.float32), order="C", ensure_all_finite=False)
    shape = (len(matrix), columns or len(matrix))
    if matrix.shape != shape:
        raise ValueError(f"precomputed distances must have shape {shape}, not {matrix.shape}")
    if not 0 <= matrix.min() <= matrix.max() < np.inf:
        raise ValueError("precomputed distances must be finite and not negative")
    return matrix
