"""Sparse features that need no training: how much of each item a sequence has, and roughly where."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from gpuseq.sequences import Sequences, ragged

BINS, WIDTH, POWER = 8, 0.09, 0.67
# A set adds nothing to a bin that would get less of it than this, which keeps the features sparse.
_LEAST_SPREAD = 1e-3


def shares(X: Sequences, weights: NDArray | None = None) -> csr_matrix:
    """(sets, items): each item's share of each set, by the items' `weights` if there are any."""
    sets = ragged.owners(X.set_offsets)
    parts = np.ones(len(sets)) if weights is None else weights[X.codes].astype(float)
    sizes = np.bincount(sets, parts)[sets]
    parts = np.divide(parts, sizes, out=parts, where=sizes > 0)
    # SciPy may sort or prune these arrays in place, and those of `X` are read-only.
    matrix = csr_matrix((parts, X.codes.copy(), X.set_offsets.copy()), (len(X.set_offsets) - 1, len(X.items)))
    matrix.eliminate_zeros()
    return matrix


def relative_positions(X: Sequences) -> NDArray[np.float64]:
    """The middle of each set, where its sequence runs from 0 to 1."""
    return (ragged.positions(X.sequence_offsets) + 0.5) / np.repeat(X.lengths, X.lengths)


def position_histogram(
    X: Sequences, shares: csr_matrix, bins: int = BINS, width: float = WIDTH, power: float = POWER
) -> csr_matrix:
    """Unit rows, with the columns of `shares` once for each bin. `PositionHistogram` defines the rest."""
    gaps = (relative_positions(X)[:, None] - (np.arange(bins) + 0.5) / bins) ** 2
    # Counting from the nearest bin keeps a narrow Gaussian from rounding to 0 in all of them.
    spread = np.exp((gaps.min(1, keepdims=True) - gaps) / (2 * max(width, 1e-9) ** 2))
    spread /= spread.sum(1, keepdims=True)
    sets, places = np.nonzero(spread >= min(_LEAST_SPREAD, 0.5 / bins))
    rows = ragged.owners(X.sequence_offsets)[sets] * bins + places
    by_bin = csr_matrix((spread[sets, places], (rows, sets)), (len(X) * bins, len(spread))) @ shares

    items = shares.shape[1]
    columns = by_bin.indices + items * (ragged.owners(by_bin.indptr) % bins)
    histogram = csr_matrix(
        (by_bin.data**power, columns, by_bin.indptr[::bins].copy()), (len(X), bins * items)
    )
    histogram.sort_indices()
    owners = ragged.owners(histogram.indptr)
    histogram.data /= np.sqrt(np.bincount(owners, histogram.data**2))[owners]
    return histogram
