"""What costs no training, for an encoder to be judged against."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from gpuseq.measure import Measure
from gpuseq.sequences import Sequences
from gpuseq.sequences.histograms import position_histogram, shares
from gpuseq.torch.embedding.profiles import as_compared

_COPIES = 16
_ROWS_AT_ONCE = 1024


def baseline_cosines(X: Sequences, queries: int, measure: Measure, dimensions: int) -> dict[str, NDArray]:
    """By each baseline, the cosines from the first so many sequences of `X` to the others."""
    X, weights = as_compared(X, measure)
    by_set = shares(X, weights)
    plain, positions = position_histogram(X, by_set, bins=1, power=1), position_histogram(X, by_set)
    dense = projected(positions, dimensions)
    return {
        "histogram": (plain[queries:] @ plain[:queries].T).toarray().T,
        "position_histogram": (positions[queries:] @ positions[:queries].T).toarray().T,
        "projected_histogram": dense[:queries] @ dense[queries:].T,
    }


def projected(features: csr_matrix, dimensions: int) -> NDArray[np.float32]:
    """A sparse random projection, in unit rows: each column is added to 16 dimensions, with random signs."""
    used, columns = np.unique(features.indices, return_inverse=True)
    features = csr_matrix(
        (features.data, columns, features.indptr), (features.shape[0], len(used)), np.float32
    )
    rng, copies = np.random.default_rng(0), min(_COPIES, dimensions)
    bounds = np.arange(copies + 1) * dimensions // copies
    targets = rng.integers(bounds[:-1], bounds[1:], (len(used), copies)).ravel()
    signs = rng.choice(np.array([-1, 1], np.float32), len(targets))
    matrix = csr_matrix((signs, targets, copies * np.arange(len(used) + 1)), (len(used), dimensions))
    starts = range(0, features.shape[0], _ROWS_AT_ONCE)
    vectors = np.vstack([(features[start : start + _ROWS_AT_ONCE] @ matrix).toarray() for start in starts])
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
