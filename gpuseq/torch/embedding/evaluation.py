"""How well one matrix of distances, from queries to a database, serves in place of another."""

import numpy as np
from numpy.typing import NDArray


def nearest(distances: NDArray, k: int) -> NDArray[np.int64]:
    """The `k` nearest columns of each row, ordered by (distance, index)."""
    k = min(k, distances.shape[1])
    rows, columns = np.nonzero(distances <= np.partition(distances, k - 1, axis=1)[:, k - 1, None])
    columns = columns[np.lexsort((distances[rows, columns], rows))]
    return columns[np.searchsorted(rows, np.arange(len(distances)))[:, None] + np.arange(k)]


def recall(exact: NDArray, found: NDArray, k: int = 10) -> float:
    """The share of each row's `k` true neighbours among the columns `found`. A tie with the last counts."""
    k = min(k, exact.shape[1])
    hits = np.take_along_axis(exact, found, 1) <= np.partition(exact, k - 1, axis=1)[:, k - 1, None]
    return float(np.minimum(hits.sum(1), k).mean() / k)


def accuracy(distances: NDArray, row_labels: NDArray, column_labels: NDArray) -> float:
    """The share of rows that a vote of three neighbours labels rightly. In a split vote the nearest wins."""
    votes = column_labels[nearest(distances, 3)].T
    return float(np.mean(np.where(votes[1] == votes[2], votes[1], votes[0]) == row_labels))


def rms_error(exact: NDArray, predicted: NDArray) -> float:
    return float(np.sqrt(np.mean(np.square(exact - predicted), dtype=np.float64)))
