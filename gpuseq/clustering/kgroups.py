"""k-groups on a distance matrix: the partition with the least total discrepancy.

Li and Rizzo, "K-groups: a generalization of k-means clustering" (2017). It is k-means for points that have
distances but no coordinates. A point's *score* for a group is its mean distance to the members, less the
group's discrepancy over its size. That plays the part of the squared distance to the group's centre.

As in Hartigan and Wong's k-means, points move one at a time, whenever that lowers the total. Each point's
sum of distances to each group is kept up to date, so a move costs one row of the matrix.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from gpuseq.clustering.distances import submatrix
from gpuseq.clustering.linkage import cut, merge_tree
from gpuseq.clustering.medoids import partition_matrix
from gpuseq.simd.compiling import compiled

RANDOM_STARTS = 5
# A move must beat the rounding of the sums, or a point could go back and forth for ever.
_LEAST_GAIN = 1e-11
_MOST_SWEEPS = 500


def partition_groups(
    matrix: NDArray, weights: NDArray, counts: Iterable[int], seed: int, random_starts: int = RANDOM_STARTS
) -> Iterator[NDArray[np.intp]]:
    """For each count, the best groups from several starts. The weights must be above 0.

    Random starts alone can end behind Ward's partition or that of k-medoids, so those are starts too.
    """
    tree, (rows, places) = merge_tree(matrix, "ward"), _distinct(matrix)
    # Copies move as one point with their total weight. One at a time, each would be held back by the others.
    merged, totals = submatrix(matrix, rows), np.bincount(places, weights)
    for count in (min(count, len(rows)) for count in counts):
        by_medoids = partition_matrix(merged, count, np.random.RandomState(seed), weights=totals).labels
        rng = np.random.default_rng(seed)
        starts = [cut(tree, count)[rows], by_medoids]
        starts += [rng.permutation(len(rows)) % count for _ in range(random_starts)]
        # Where many points are at distance 0, a start may have fewer groups than were asked for.
        starts = [np.unique(start, return_inverse=True)[1] for start in starts]
        discrepancies = [settle(merged, totals, groups) for groups in starts]
        best = starts[int(np.argmin(discrepancies))][places]
        # Numbered by their first points, the groups do not depend on which start found them.
        yield np.argsort(np.argsort(np.unique(best, return_index=True)[1]))[best]


def _distinct(matrix: NDArray) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The first of each set of equal rows, and each row's place among those."""
    firsts = matrix.argmin(axis=1)
    for row in np.flatnonzero(firsts != np.arange(len(matrix))):
        if not np.array_equal(matrix[row], matrix[firsts[row]]):
            firsts[row] = row
    return np.unique(firsts, return_inverse=True)


@compiled
def settle(matrix: NDArray, weights: NDArray, groups: NDArray) -> float:
    """Change `groups` until no single move improves it, and return its total discrepancy."""
    points, count = len(matrix), groups.max() + 1
    sums, totals = np.zeros((count, points)), np.zeros(count)
    within, sizes = np.zeros(count), np.zeros(count, np.int64)
    for point in range(points):
        own, row, weight = sums[groups[point]], matrix[point], weights[point]
        for other in range(points):
            own[other] += weight * row[other]
        totals[groups[point]] += weight
        sizes[groups[point]] += 1
    scale = 0.0
    for point in range(points):
        within[groups[point]] += weights[point] * sums[groups[point], point] / 2
        scale += weights[point] * sums[groups[point], point] / totals[groups[point]]
    enough = _LEAST_GAIN * scale / totals.sum()

    unmoved = 0
    for step in range(_MOST_SWEEPS * points):
        if unmoved == points:
            break
        point, unmoved = step % points, unmoved + 1
        home, weight = groups[point], weights[point]
        if sizes[home] == 1:
            continue
        # What leaving saves and what joining costs, for each unit of the point's weight.
        saved = (sums[home, point] - within[home] / totals[home]) / (totals[home] - weight)
        best, least = home, saved - enough
        for group in range(count):
            cost = (sums[group, point] - within[group] / totals[group]) / (totals[group] + weight)
            if cost < least and group != home:
                best, least = group, cost
        if best == home:
            continue
        groups[point], unmoved = best, 0
        for group, sign in ((home, -1), (best, 1)):
            within[group] += sign * weight * sums[group, point]
            totals[group] += sign * weight
            sizes[group] += sign
        left, joined, row = sums[home], sums[best], matrix[point]
        for other in range(points):
            change = weight * row[other]
            left[other] -= change
            joined[other] += change
    return (within / totals).sum()
