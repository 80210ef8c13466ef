"""The distances within one collection, computed once for both the clustering and its summary."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.pairwise import cdist
from gpuseq.sequences import Sequences
from gpuseq.support.prepared import cached_property
from gpuseq.support.thresholds import thresholds


class Distances:
    """`bulk` holds the keywords of `cdist`, the measure among them."""

    def __init__(self, X: Sequences, bulk: dict[str, Any]) -> None:
        self.X = X
        self.bulk = bulk

    @cached_property
    def matrix(self) -> NDArray[np.float32]:
        return cdist(self.X, **self.bulk)

    @property
    def at_hand(self) -> bool:
        """Whether `matrix` is already computed, or is no larger than that of a sample."""
        return "matrix" in vars(self) or len(self.X) <= thresholds().clustering_sample

    def sample(self, rows: NDArray, rng: np.random.RandomState) -> tuple[NDArray, NDArray[np.float32]]:
        """The sorted `rows`, or a sample of them if they are many, and the distances among those."""
        if len(rows) > thresholds().clustering_sample:
            rows = np.sort(rng.choice(rows, thresholds().clustering_sample, replace=False))
        if len(rows) == len(self.X):
            return rows, self.matrix
        return rows, self.matrix[np.ix_(rows, rows)] if self.at_hand else cdist(self.X[rows], **self.bulk)
