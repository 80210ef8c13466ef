"""SciPy's hierarchical clustering of a square matrix, cut into an exact number of clusters."""

import numpy as np
from numpy.typing import NDArray
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

LINKAGES = ("ward", "average", "complete", "single")


def merge_tree(matrix: NDArray, linkage: str) -> NDArray[np.float64]:
    if len(matrix) < 2:
        return np.empty((0, 4))
    return hierarchy.linkage(squareform(matrix, checks=False).astype(np.float64), linkage)


def cut(tree: NDArray[np.float64], count: int) -> NDArray[np.intp]:
    """Cut after a number of merges, as tied heights would give too few clusters. Duplicates stay merged."""
    if not len(tree):
        return np.zeros(1, np.intp)
    merges = max(len(tree) + 1 - count, int(np.count_nonzero(tree[:, 2] == 0)))
    ranked = tree.copy()
    ranked[:, 2] = np.arange(len(tree))
    return hierarchy.fcluster(ranked, merges - 0.5, "distance").astype(np.intp) - 1
