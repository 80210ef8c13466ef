"""From sequences to what other estimators take: distances, a graph of neighbours, or bags of items."""

from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from gpuseq.measure import MeasureLike, as_measure
from gpuseq.pairwise import cdist
from gpuseq.search.neighbors import kneighbors, radius_neighbors
from gpuseq.sequences.packing import SequencesLike, pack
from gpuseq.sequences.spelling import refuse_respelled
from gpuseq.sklearn.base import MeasuringTransformer, SequenceTransformer
from gpuseq.support.checks import whole_number


class _AgainstTrainingSet(ClassNamePrefixFeaturesOutMixin, MeasuringTransformer):
    """A transformer with a column for each training sequence."""

    def fit(self, X: SequencesLike, y: Any = None) -> Self:
        """Pack the training sequences, and keep them as `sequences_`."""
        as_measure(self.measure)
        self.sequences_ = self._training_set(X, y)
        self._n_features_out = len(self.sequences_)
        return self


class DistanceTransformer(_AgainstTrainingSet):
    """The distance to every training sequence, for an estimator with `metric="precomputed"`.

    Args:
        measure: "edit", "partial", "bag" or a `Measure`.
        gamma: If given, the output is `exp(-gamma * distance)`, a similarity, which is what
            `kernel="precomputed"` and `affinity="precomputed"` expect.
        backend, workers, progress: As in `gpuseq.cdist`.
    """

    def __init__(
        self,
        measure: MeasureLike = "edit",
        *,
        gamma: float | None = None,
        backend: str = "auto",
        workers: int | None = None,
        progress: bool = False,
    ) -> None:
        super().__init__(measure, backend, workers, progress)
        self.gamma = gamma

    def transform(self, X: SequencesLike) -> NDArray[np.float32]:
        """An array of shape (sequences, training sequences)."""
        check_is_fitted(self)
        if self.gamma is not None and not 0 < check_scalar(self.gamma, "gamma", Real) < np.inf:
            raise ValueError(f"gamma must be a positive number, or None for distances; got {self.gamma}")
        matrix = cdist(X, self.sequences_, **self._bulk())
        if self.gamma is not None:
            matrix *= -float(self.gamma)
            np.exp(matrix, out=matrix)
        return matrix


class NeighborsTransformer(_AgainstTrainingSet):
    """A sparse graph of the nearest training sequences, for an estimator with `metric="precomputed"`.

    Args:
        k: The neighbours that the next estimator will ask for; 5 if no radius is given. A row holds
            `k + 1`, because scikit-learn counts a training sequence as its own neighbour.
        radius: In place of `k`, keep every training sequence within this distance.
        measure: "edit", "partial", "bag" or a `Measure`.
        backend, workers, progress: As in `gpuseq.cdist`.
    """

    def __init__(
        self,
        k: int | None = None,
        *,
        radius: float | None = None,
        measure: MeasureLike = "edit",
        backend: str = "auto",
        workers: int | None = None,
        progress: bool = False,
    ) -> None:
        super().__init__(measure, backend, workers, progress)
        self.k = k
        self.radius = radius

    def transform(self, X: SequencesLike) -> csr_matrix:
        """A matrix of shape (sequences, training sequences), with rows sorted by distance, and zeros kept."""
        check_is_fitted(self)
        if self.radius is not None:
            if self.k is not None:
                raise ValueError("give either k or radius, not both")
            return radius_neighbors(X, self.sequences_, self.radius, **self._bulk())
        k, known = whole_number("k", 5 if self.k is None else self.k), len(self.sequences_)
        if k > known:
            raise ValueError(f"k={k:,} is more than the {known:,} training sequences")
        distances, indices = kneighbors(X, self.sequences_, min(k + 1, known), **self._bulk())
        offsets = np.arange(0, indices.size + 1, indices.shape[1])
        return csr_matrix((distances.ravel(), indices.ravel(), offsets), (len(indices), known))


class BagOfItems(SequenceTransformer):
    """A sparse column for each item of the training sequences: the baseline that ignores order.

    Args:
        binary: Whether an entry is 1 for an item that the sequence holds, or the number of sets that hold it.

    Attributes:
        vocabulary_: The column of each item. Other items are left out by `transform`.
    """

    def __init__(self, *, binary: bool = True) -> None:
        self.binary = binary

    def fit(self, X: SequencesLike, y: Any = None) -> Self:
        X = self._training_set(X, y)
        # `X.items` will not do: a slice of `Sequences` still lists the items of the test set.
        items: list[Any] = [X.items[code] for code in np.flatnonzero(np.bincount(X.codes)).tolist()]
        # Sort, because Python's sets list their items in a different order in each process.
        items.sort(key=None if set(map(type, items)) in ({int}, {str}) else repr)
        self.vocabulary_ = dict(zip(items, range(len(items)), strict=True))
        return self

    def transform(self, X: SequencesLike) -> csr_matrix:
        """A matrix of shape (sequences, items)."""
        check_is_fitted(self)
        packed = pack(X)
        refuse_respelled(packed.items, self.vocabulary_, "these sequences and the training set")
        columns = np.array([self.vocabulary_.get(item, -1) for item in packed.items], np.int32)[packed.codes]
        starts = packed.set_offsets[packed.sequence_offsets]
        starts -= np.searchsorted(np.flatnonzero(columns < 0), starts)
        columns = columns[columns >= 0]
        bags = csr_matrix((np.ones(len(columns)), columns, starts), (len(packed), len(self.vocabulary_)))
        bags.sum_duplicates()
        if self.binary:
            bags.data[:] = 1
        return bags

    def get_feature_names_out(self, input_features: Any = None) -> NDArray:
        """The items, as text."""
        check_is_fitted(self)
        return np.array([str(item) for item in self.vocabulary_], object)
