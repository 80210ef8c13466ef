"""The algorithms of `cluster`. The keyword parameters of each are the options that it takes."""

import inspect
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from gpuseq.clustering import medoids
from gpuseq.clustering.distances import Distances
from gpuseq.engine.duplicates import distinct
from gpuseq.engine.job import Job
from gpuseq.search.neighbors import kneighbors, radius_neighbors
from gpuseq.support.checks import require_known, whole_number
from gpuseq.support.extras import needs_extra
from gpuseq.support.memory import require_memory

NOISE = -1
CLUSTERS = 5
LINKAGES = ("ward", "average", "complete", "single")
_TOO_MANY = "use the method kmedoids or dbscan, which need no matrix"


class Found(NamedTuple):
    """Labels from 0, or NOISE; how they were found, in words; and each cluster's centre, if it has one."""

    labels: NDArray[np.intp]
    method: str
    centres: NDArray[np.intp] | None = None


def kmedoids(distances: Distances, rng: RandomState, *, clusters: int | None = None) -> Found:
    X, count = distances.X, _count(clusters, distances)
    if medoids.matrix_fits(len(X)):
        found, method = medoids.partition_matrix(distances.matrix, count, rng), "k-medoids"
    else:
        found, method = medoids.partition_samples(X, count, rng, distances.bulk), "k-medoids on samples"
    # A medoid at distance 0 from an earlier one may be left with no cluster.
    used, labels = np.unique(found.labels, return_inverse=True)
    labels[found.medoids[used]] = np.arange(len(used))
    return Found(labels, method, found.medoids[used])


def dbscan(distances: Distances, _: RandomState, *, eps: float | None = None, min_samples: int = 5) -> Found:
    with needs_extra("sklearn", "DBSCAN"):
        from sklearn.cluster import DBSCAN

    X, bulk = distances.X, distances.bulk
    if eps is None:
        # At the median, half of the sequences are core points.
        radii = kneighbors(X, X, min(min_samples, len(X)), **bulk)[0][:, -1]
        eps = float(str(np.quantile(radii, 0.5, method="lower")))
    # Equal sequences are one point with a weight, or every pair of them would be in the graph.
    groups = distinct(Job(X, None, bulk["measure"]).x).groups
    points = X[np.unique(groups, return_index=True)[1]]
    graph = radius_neighbors(points, points, eps, **bulk)
    # The graph holds only pairs within eps, so any larger eps will do, and scikit-learn refuses 0.
    model = DBSCAN(eps=float(np.finfo(np.float32).max), min_samples=min_samples, metric="precomputed")
    labels = model.fit_predict(graph, sample_weight=np.bincount(groups))[groups]
    return Found(labels, f"DBSCAN (eps {eps}, min samples {min_samples})")


def hierarchical(
    distances: Distances, _: RandomState, *, clusters: int | None = None, linkage: str = "ward"
) -> Found:
    require_known("linkage", linkage, LINKAGES)
    count, size = _count(clusters, distances), len(distances.X)
    # The float32 matrix, and SciPy's two float64 copies of its triangle.
    require_memory((3, size, size), np.float32, "hierarchical clustering", _TOO_MANY)
    labels = np.zeros(size, np.intp)
    if count > 1:
        tree = hierarchy.linkage(squareform(distances.matrix, checks=False).astype(np.float64), linkage)
        # Cut after a number of merges, as tied heights would give too few clusters. Duplicates stay merged.
        merges = max(size - count, int(np.count_nonzero(tree[:, 2] == 0)))
        tree[:, 2] = np.arange(size - 1)
        labels = hierarchy.fcluster(tree, merges - 0.5, "distance") - 1
    return Found(labels, f"hierarchical clustering ({linkage} linkage)")


def affinity(distances: Distances, rng: RandomState, *, preference: float | None = None) -> Found:
    with needs_extra("sklearn", "affinity propagation"):
        from sklearn.cluster import affinity_propagation
        from sklearn.exceptions import ConvergenceWarning

    size = len(distances.X)
    require_memory((6, size, size), np.float64, "affinity propagation", _TOO_MANY)
    similarity = np.negative(distances.matrix, dtype=np.float64)
    preference = float(np.median(similarity)) if preference is None else preference
    if not np.isfinite(preference):
        raise ValueError(f"the preference must be a finite number; got {preference}")
    # These distances have many ties, which make the algorithm oscillate unless it is strongly damped.
    settings = {"damping": 0.9, "convergence_iter": 30, "max_iter": 1000, "copy": False}
    with warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("error", ConvergenceWarning)
        try:
            centres, labels = affinity_propagation(
                similarity, preference=preference, random_state=rng, **settings
            )
        except ConvergenceWarning:
            raise ValueError(
                f"affinity propagation did not converge at preference {preference:.4g}: "
                "try another, or the method kmedoids"
            ) from None
    return Found(labels, f"affinity propagation (preference {preference:.4g})", np.asarray(centres))


METHODS: dict[str, Callable[..., Found]] = {
    method.__name__: method for method in (kmedoids, dbscan, hierarchical, affinity)
}
_SPELLINGS = {"affinitypropagation": "affinity", "agglomerative": "hierarchical"}


def _method_name(name: str) -> str:
    plain = name.lower().replace("-", "").replace("_", "")
    plain = _SPELLINGS.get(plain, plain)
    require_known("method", plain, list(METHODS))
    return plain


def choose(name: str, **options: Any) -> partial[Found]:
    """The named method with its options set; those that are None keep their defaults."""
    plain = _method_name(name)
    given = {option: value for option, value in options.items() if value is not None}
    for option in given:
        takers = [key for key, method in METHODS.items() if option in inspect.signature(method).parameters]
        if plain not in takers:
            raise ValueError(f"{option} is for the method {' or '.join(takers)}, not {plain}")
    return partial(METHODS[plain], **given)


def default_normalization(method: str, kind: str) -> str | None:
    """The normalisation to use if the user names none.

    If lengths have a long tail, plain distances spend every cluster but one on the longest sequences. Still,
    dbscan and affinity keep them, so that `eps` and `preference` are on the scale that `cdist` returns.
    """
    return "length" if kind != "bag" and _method_name(method) in ("kmedoids", "hierarchical") else None


def _count(clusters: int | None, distances: Distances) -> int:
    count = min(CLUSTERS, len(distances.X)) if clusters is None else whole_number("clusters", clusters)
    medoids.require_enough(len(distances.X), count)
    return count
