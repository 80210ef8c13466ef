"""The symmetric, connected graph of neighbours that UMAP and HDBSCAN take."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import connected_components

from gpuseq.search.neighbors import kneighbors
from gpuseq.sequences import Sequences, ragged

Links = tuple[NDArray, NDArray, NDArray]
"""Rows, columns and distances."""


def symmetric_graph(X: Sequences, distances: NDArray, neighbors: NDArray, bulk: dict[str, Any]) -> csr_matrix:
    """The links of a search of `X` in itself, in both directions, with those that join its separate parts.

    Rows are ordered by (distance, index). SciPy's `maximum` and `+` would drop the distances of 0.
    """
    count = len(X)
    everyone = np.arange(count)
    nearest = np.repeat(everyone, neighbors.shape[1]), neighbors.ravel(), distances.ravel()
    linked = csr_matrix((np.ones(neighbors.size, bool), nearest[:2]), (count, count))
    parts = connected_components(linked, directed=False)[1]
    # A sequence with many duplicates may be missing from its own neighbours.
    selves = everyone, everyone, np.zeros(count, distances.dtype)
    links = [selves, nearest, *_bridges(X, everyone, parts, bulk | {"progress": False})]

    rows, columns, values = map(np.concatenate, zip(*links, strict=True))
    keys, first = np.unique(np.append(rows * count + columns, columns * count + rows), return_index=True)
    rows, columns, values = *np.divmod(keys, count), values[first % len(values)]
    # scikit-learn's HDBSCAN silently loses the sequences that are at 0 from `min_samples` others, themselves
    # included. So where three or more are equal, their links get the least distance that is not 0.
    is_crowded = np.bincount(rows[values == 0]) > 2
    values[(values == 0) & (rows != columns) & is_crowded[rows] & is_crowded[columns]] = np.finfo("f").tiny
    order = np.lexsort((values, rows))
    return csr_matrix((values[order], columns[order], ragged.offsets_of(np.bincount(rows))), (count, count))


def _bridges(X: Sequences, rows: NDArray, parts: NDArray, bulk: dict[str, Any]) -> Iterator[Links]:
    """Links that join the `parts` of these `rows`, among them each part's shortest to any other.

    The parts are halved again and again, and each gets its shortest link to the other half. So a few large
    searches do the work of one for each part.
    """
    names = np.unique(parts[rows])
    if len(names) < 2:
        return
    is_early = parts[rows] < names[len(names) // 2]
    for own, others in (rows[is_early], rows[~is_early]), (rows[~is_early], rows[is_early]):
        distances, nearest = (found[:, 0] for found in kneighbors(X[own], X[others], 1, **bulk))
        order = np.argsort(distances, kind="stable")
        best = order[np.unique(parts[own[order]], return_index=True)[1]]
        yield own[best], others[nearest[best]], distances[best]
        yield from _bridges(X, own, parts, bulk)
