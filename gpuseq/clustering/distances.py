"""The distances within one collection, computed once for the clustering, its trials and its summary."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpuseq.clustering.related import related_to_any
from gpuseq.pairwise import cdist
from gpuseq.sequences import Sequences
from gpuseq.sequences.labels import case_weights
from gpuseq.sequences.packing import pack
from gpuseq.support.prepared import cached_property
from gpuseq.support.thresholds import thresholds

# Beside the largest weight, a smaller one would be lost in the rounding of their sum.
_LEAST_WEIGHT = 1e-12


class Distances:
    """Sequences with their case weights and, on demand, their matrix.

    Attributes:
        bulk: The keywords of `cdist`, the measure among them.
        rows: The positions of `X` in the whole collection, of which it may be a sample.
    """

    def __init__(
        self, X: Sequences, bulk: dict[str, Any], weights: NDArray | None = None, rows: NDArray | None = None
    ) -> None:
        self.X, self.bulk = X, bulk
        self.weights = np.ones(len(X)) if weights is None else weights
        self.rows = np.arange(len(X)) if rows is None else rows

    def __len__(self) -> int:
        return len(self.X)

    @property
    def counting(self) -> int:
        """The number of sequences that have weight."""
        return int(np.count_nonzero(self.weights))

    @cached_property
    def matrix(self) -> NDArray[np.float32]:
        return cdist(self.X, **self.bulk)

    @cached_property
    def related(self) -> NDArray[np.bool_]:
        """Whether each sequence is nearer to some other than it would be with no item in common."""
        return related_to_any(self.X, None, self.bulk)

    @property
    def at_hand(self) -> bool:
        """Whether `matrix` is already computed, or is no larger than that of a sample."""
        return "matrix" in vars(self) or len(self) <= thresholds().clustering_sample

    def part(self, rows: NDArray, weights: NDArray | None = None) -> "Distances":
        """The sequences at these rising positions. They take their distances from a matrix at hand."""
        if len(rows) == len(self):
            return self
        weights = self.weights[rows] if weights is None else weights
        part = Distances(self.X[rows], self.bulk, weights, self.rows[rows])
        if self.at_hand:
            vars(part)["matrix"] = submatrix(self.matrix, rows)
        return part

    def sample(self, size: int, rng: np.random.RandomState) -> "Distances":
        """At most `size` of the sequences that have weight."""
        return self.part(*weighted_sample(self.weights, size, rng))


class Samples:
    """A collection, and the samples of it that one clustering works on. Each is drawn when first needed."""

    def __init__(self, whole: Distances, seed: int, least: int = 0, size: int | None = None) -> None:
        """A sample has room for `least` sequences, however small the thresholds are."""
        self.whole, self.seed, self._least, self._size = whole, seed, least, size

    def rng(self, purpose: str) -> np.random.RandomState:
        """Each purpose has its own random numbers, so that none changes with what else was asked for."""
        return np.random.RandomState([self.seed, *purpose.encode()])

    @cached_property
    def fitted(self) -> Distances:
        """What k-groups is fitted on, and what resamples are cut from. Its matrix is computed."""
        size = self._size or max(thresholds().clustering_sample, self._least)
        sample = self.whole.sample(size, self.rng("fitted"))
        sample.matrix  # noqa: B018
        return sample

    @cached_property
    def tried(self) -> Distances:
        """What is compared with shuffled data."""
        return self.fitted.sample(self.trial_size, self.rng("tried"))

    @property
    def trial_size(self) -> int:
        return max(thresholds().clustering_trial, self._least)


def submatrix(matrix: NDArray, rows: NDArray) -> NDArray:
    """Row by row, which is several times as fast as `np.ix_`."""
    if len(rows) == len(matrix):
        return matrix
    part = np.empty((len(rows), len(rows)), matrix.dtype)
    for row, taken in zip(rows, part, strict=True):
        matrix[row].take(rows, out=taken, mode="clip")
    return part


def in_order(weights: Any, X: Sequences) -> ArrayLike | None:
    """A pandas Series whose index holds the ids of `X` is matched by id, as `pack` matches labels."""
    return pack(X, labels=weights).labels if hasattr(weights, "iloc") and len(weights) == len(X) else weights


def relative_weights(weights: ArrayLike | None, count: int) -> NDArray[np.float64]:
    """Checked case weights, scaled so that the largest is 1."""
    checked = case_weights(weights, np.zeros(count, np.intp), ["X"])
    return np.where(checked > 0, np.maximum(checked / checked.max(), _LEAST_WEIGHT), 0)


def weighted_sample(weights: NDArray, size: int, rng: np.random.RandomState) -> tuple[NDArray, NDArray]:
    """Rising positions, and the weights with which they stand for all.

    A uniform sample could miss a row that outweighs all the others. So this is Duffield, Lund and Thorup's
    priority sampling: heavy rows keep their weights, and a light one is drawn in proportion to its weight.
    """
    rows = np.flatnonzero(weights)
    if len(rows) <= size:
        return rows, weights[rows]
    if weights.min() == weights.max():
        rows = np.sort(rng.choice(len(weights), size, replace=False))
        return rows, weights[rows]
    priorities = weights / (1 - rng.random_sample(len(weights)))
    order = np.argpartition(-priorities, size)
    rows = np.sort(order[:size])
    return rows, np.maximum(weights[rows], priorities[order[size]])


def parts(X: Sequences, columns: int = 1) -> Iterator[tuple[slice, Sequences]]:
    """`X` in parts whose items, and `columns` results for each sequence, take little memory."""
    load = X.set_offsets[X.sequence_offsets[1:]] + X.sequence_offsets[1:] + np.arange(len(X)) * columns
    starts = np.unique(load // thresholds().clustering_part, return_index=True)[1].tolist()
    for start, stop in pairwise([*starts, len(X)]):
        yield slice(start, stop), X if len(starts) == 1 else X[start:stop]
