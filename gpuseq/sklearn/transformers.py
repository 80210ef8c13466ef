"""From sequences to what other estimators take: distances, a graph of neighbours, or sparse features."""

from numbers import Real
from operator import eq
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csr_matrix
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from gpuseq.measure import MeasureLike, as_measure, require_symmetric
from gpuseq.pairwise import cdist
from gpuseq.search.neighbors import kneighbors, radius_neighbors
from gpuseq.sequences import Sequences
from gpuseq.sequences.histograms import BINS, POWER, WIDTH, position_histogram, shares
from gpuseq.sequences.packing import SequencesLike, pack
from gpuseq.sequences.spelling import refuse_respelled
from gpuseq.sklearn.base import MeasuringTransformer, SequenceTransformer
from gpuseq.sklearn.graphs import symmetric_graph
from gpuseq.support.checks import whole_number

MAX_BINS = 256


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
        dtype: float32 or float64. A step that needs float64 then has no copy to make.
        idf: Whether `fit` weights the items by `gpuseq.idf` of the training sequences alone.
        backend, workers, progress: As in `gpuseq.cdist`.
    """

    # The default for estimators that the first release pickled.
    dtype: DTypeLike = np.float32

    def __init__(
        self,
        measure: MeasureLike = "edit",
        *,
        gamma: float | None = None,
        dtype: DTypeLike = np.float32,
        idf: bool = False,
        backend: str = "auto",
        workers: int | None = None,
        progress: bool = False,
    ) -> None:
        super().__init__(measure, backend, workers, progress, idf)
        self.gamma = gamma
        self.dtype = dtype

    def transform(self, X: SequencesLike) -> NDArray[np.floating]:
        """An array of shape (sequences, training sequences)."""
        check_is_fitted(self)
        if self.gamma is not None and not 0 < check_scalar(self.gamma, "gamma", Real) < np.inf:
            raise ValueError(f"gamma must be a positive number, or None for distances; got {self.gamma}")
        matrix = cdist(X, self.sequences_, dtype=self.dtype, **self._bulk())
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
        symmetric: Whether the graph of the training set holds each link in both directions, as UMAP and
            HDBSCAN need. With `k`, separate parts of it are also joined by their shortest links.
        idf: Whether `fit` weights the items by `gpuseq.idf` of the training sequences alone.
        backend, workers, progress: As in `gpuseq.cdist`.
    """

    # The default for estimators that the first release pickled.
    symmetric = False

    def __init__(
        self,
        k: int | None = None,
        *,
        radius: float | None = None,
        measure: MeasureLike = "edit",
        symmetric: bool = False,
        idf: bool = False,
        backend: str = "auto",
        workers: int | None = None,
        progress: bool = False,
    ) -> None:
        super().__init__(measure, backend, workers, progress, idf)
        self.k = k
        self.radius = radius
        self.symmetric = symmetric

    def transform(self, X: SequencesLike) -> csr_matrix:
        """A matrix of shape (sequences, training sequences), with rows sorted by distance, and zeros kept."""
        check_is_fitted(self)
        X, bulk = pack(X), self._bulk()
        if self.symmetric:
            require_symmetric(bulk["measure"], "a symmetric graph")
        if self.radius is not None:
            if self.k is not None:
                raise ValueError("give either k or radius, not both")
            return radius_neighbors(X, self.sequences_, self.radius, **bulk)
        k, known = whole_number("k", 5 if self.k is None else self.k), len(self.sequences_)
        if k > known:
            raise ValueError(f"k={k:,} is more than the {known:,} training sequences")
        distances, indices = kneighbors(X, self.sequences_, min(k + 1, known), **bulk)
        if self.symmetric and _are_equal(X, self.sequences_):
            return symmetric_graph(X, distances, indices, bulk)
        offsets = np.arange(0, indices.size + 1, indices.shape[1])
        return csr_matrix((distances.ravel(), indices.ravel(), offsets), (len(indices), known))


def _are_equal(X: Sequences, Y: Sequences) -> bool:
    """By their sets, since sequences that were packed apart may have other codes for the same items."""
    return X is Y or (np.array_equal(X.sequence_offsets, Y.sequence_offsets) and all(map(eq, X, Y)))


class _ByItem(SequenceTransformer):
    """A transformer with columns for the items of the training set."""

    def fit(self, X: SequencesLike, y: Any = None) -> Self:
        X = self._training_set(X, y)
        # `X.items` will not do: a slice of `Sequences` still lists the items of the test set.
        items: list[Any] = [X.items[code] for code in np.flatnonzero(np.bincount(X.codes)).tolist()]
        # Sort, because Python's sets list their items in a different order in each process.
        items.sort(key=None if set(map(type, items)) in ({int}, {str}) else repr)
        self.vocabulary_ = dict(zip(items, range(len(items)), strict=True))
        return self

    def _columns(self, X: Sequences) -> NDArray[np.int32]:
        """The column of each of `X.items`, or -1."""
        check_is_fitted(self)
        refuse_respelled(X.items, self.vocabulary_, "these sequences and the training set")
        return np.array([self.vocabulary_.get(item, -1) for item in X.items], np.int32)


class BagOfItems(_ByItem):
    """A sparse column for each item of the training sequences: the baseline that ignores order.

    Args:
        binary: Whether an entry is 1 for an item that the sequence holds, or the number of sets that hold it.

    Attributes:
        vocabulary_: The column of each item. Other items are left out by `transform`.
    """

    def __init__(self, *, binary: bool = True) -> None:
        self.binary = binary

    def transform(self, X: SequencesLike) -> csr_matrix:
        """A matrix of shape (sequences, items)."""
        packed = pack(X)
        columns = self._columns(packed)[packed.codes]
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


class PositionHistogram(_ByItem):
    """Sparse features that say how much of each item a sequence has, and roughly where. Nothing is trained.

    Each item of a set counts `1 / set size`, and is spread over the bins by a Gaussian around the set's
    relative position. The sums are raised to a power, and each row is scaled to unit length. The dot product
    of two rows then ranks neighbours much as edit distance by length does.

    Args:
        bins: The number of equal parts that a sequence is cut into. With 1, order is ignored.
        width: The Gaussian's standard deviation, as a share of the sequence.
        power: From above 0 to 1. The lower it is, the less an item gains by recurring.

    Attributes:
        vocabulary_: The column of each item within a bin. Other items are left out by `transform`.
    """

    def __init__(self, bins: int = BINS, *, width: float = WIDTH, power: float = POWER) -> None:
        self.bins = bins
        self.width = width
        self.power = power

    def transform(self, X: SequencesLike) -> csr_matrix:
        """A matrix of shape (sequences, bins * items): the first bin's items, then the second's."""
        X, bins = pack(X), whole_number("bins", self.bins, 1, MAX_BINS)
        if not 0 < check_scalar(self.width, "width", Real) < np.inf:
            raise ValueError(f"width must be a positive number; got {self.width}")
        if not 0 < check_scalar(self.power, "power", Real) <= 1:
            raise ValueError(f"power must be above 0 and at most 1; got {self.power}")
        columns = self._columns(X)
        known = np.flatnonzero(columns >= 0)
        shape = len(columns), len(self.vocabulary_)
        to_columns = csr_matrix((np.ones(len(known)), (known, columns[known])), shape)
        return position_histogram(X, shares(X) @ to_columns, bins, self.width, self.power)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray:
        """Such as "milk@0" for milk in the first bin."""
        check_is_fitted(self)
        return np.array([f"{item}@{at}" for at in range(self.bins) for item in self.vocabulary_], object)
