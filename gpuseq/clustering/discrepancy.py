"""Discrepancy, which is to distances what the sum of squares is to numbers, and how much groups explain.

A group's discrepancy is the sum of `w_i w_j d_ij` over its unordered pairs, divided by its total weight. That
is half the weighted sum of its members' mean distances to the group.
"""

import numpy as np
from numpy.typing import NDArray

from gpuseq.clustering.distances import Distances
from gpuseq.pairwise import mean_distances
from gpuseq.simd.compiling import compiled
from gpuseq.support.thresholds import thresholds


def explained(distances: Distances, labels: NDArray) -> float:
    """1 minus the groups' total discrepancy over the whole's. Every label is a group, and so is -1."""
    rows = np.flatnonzero(distances.weights)
    within, total = discrepancies(distances.part(rows), _numbered(labels[rows]))
    return share_explained(within.sum(), total)


def estimated_explained(whole: Distances, labels: NDArray, rng: np.random.RandomState) -> float:
    """`explained`, exactly where the pairs are few enough, and else from a sample.

    On a sample, even random groups explain a little. So each discrepancy is corrected for the share of its
    pairs that are a sequence with itself, which is larger in the sample than in the whole.
    """
    if whole.at_hand or len(whole) <= thresholds().clustering_matrix:
        return explained(whole, labels)
    sample, groups = whole.sample(thresholds().clustering_matrix // 2, rng), _numbered(labels)
    present, sampled = np.unique(groups[sample.rows], return_inverse=True)
    within, total = discrepancies(sample, sampled)
    in_sample, in_whole = _true_pairs(sample.weights, sampled), _true_pairs(whole.weights, groups)[present]
    # A group with one sequence in the sample tells nothing of its discrepancy, so the others stand for it.
    known = np.bincount(sampled) > 1
    covered = sample.weights[known[sampled]].sum() / sample.weights.sum()
    if not covered:
        return share_explained(0, total)
    total *= _true_pairs(whole.weights, 0 * groups)[0] / _true_pairs(sample.weights, 0 * sampled)[0]
    return share_explained((within * in_whole)[known] @ (1 / in_sample[known]) / covered, total)


def matrix_discrepancies(matrix: NDArray, weights: NDArray, groups: NDArray) -> tuple[NDArray, float]:
    """Each group's discrepancy, and that of the whole. `groups` counts from 0 with no gap."""
    to_own, to_all = _row_sums(matrix, weights, groups)
    return _from_means(to_own / np.bincount(groups, weights)[groups], to_all / weights.sum(), weights, groups)


def discrepancies(distances: Distances, groups: NDArray) -> tuple[NDArray, float]:
    """As `matrix_discrepancies`, without the matrix unless it is at hand."""
    X, weights = distances.X, distances.weights
    if distances.at_hand:
        return matrix_discrepancies(distances.matrix, weights, groups)
    shares = np.bincount(groups, weights) / weights.sum()
    to_own, to_all = np.empty(len(X)), np.empty(len(X))
    step = max(thresholds().clustering_part // len(shares), 1)
    for rows in (slice(start, start + step) for start in range(0, len(X), step)):
        # Against itself, a collection scores each pair only once.
        means = mean_distances(X if step >= len(X) else X[rows], X, groups, weights, **distances.bulk)
        to_own[rows], to_all[rows] = means[np.arange(len(means)), groups[rows]], means @ shares
    return _from_means(to_own, to_all, weights, groups)


def _from_means(to_own: NDArray, to_all: NDArray, weights: NDArray, groups: NDArray) -> tuple[NDArray, float]:
    return np.bincount(groups, weights * to_own) / 2, float((weights * to_all).sum() / 2)


def _true_pairs(weights: NDArray, groups: NDArray) -> NDArray:
    """For each group, the share of its pairs' weight that is on pairs of two different sequences."""
    totals = np.bincount(groups, weights)
    return 1 - np.bincount(groups, weights**2) / np.where(totals > 0, totals, 1) ** 2


def _numbered(labels: NDArray) -> NDArray[np.intp]:
    return np.unique(labels, return_inverse=True)[1]


def share_explained(within: float, total: float) -> float:
    return float(1 - within / total) if total > 0 else 0.0


@compiled(fastmath={"reassoc", "contract"})
def _row_sums(matrix: NDArray, weights: NDArray, groups: NDArray) -> tuple[NDArray, NDArray]:
    """Each point's weighted sum of distances to its own group, and to all."""
    to_own, to_all = np.empty(len(matrix)), np.empty(len(matrix))
    for point in range(len(matrix)):
        row, group, own, total = matrix[point], groups[point], 0.0, 0.0
        for other in range(len(row)):
            term = weights[other] * row[other]
            total += term
            own += term * (groups[other] == group)
        to_own[point], to_all[point] = own, total
    return to_own, to_all
