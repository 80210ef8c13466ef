"""The algorithms of `cluster`. The keyword parameters of each are the options that it takes."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

from gpuseq.clustering import medoids
from gpuseq.clustering.chance import Partitioner, Trial, run_trials
from gpuseq.clustering.discrepancy import matrix_discrepancies
from gpuseq.clustering.distances import Distances, Samples
from gpuseq.clustering.kgroups import RANDOM_STARTS, partition_groups
from gpuseq.clustering.linkage import LINKAGES, cut, merge_tree
from gpuseq.clustering.related import related_pairs
from gpuseq.clustering.segments import NOISE, ByGroups, ByMedoids, ByNeighbor, Segments, nearest_medoids
from gpuseq.engine.duplicates import distinct
from gpuseq.engine.job import Job
from gpuseq.measure import Measure
from gpuseq.search.neighbors import kneighbors, radius_neighbors
from gpuseq.support.checks import NotWholeError, require_known, whole_number
from gpuseq.support.extras import needs_extra
from gpuseq.support.memory import require_memory
from gpuseq.support.thresholds import thresholds

Counts: TypeAlias = int | str | Iterable[int]

AUTO = range(2, 11)
BY_LENGTH = Measure(normalize="length")
_TOO_MANY = "use the method kgroups, kmedoids or dbscan, which need no matrix"


class Found(NamedTuple):
    """What a method found.

    Attributes:
        method: How, in words.
        partitioner, asked: The method again, for shuffled data and resamples, and the count to ask it for.
        trials: Those that the count was chosen from, if there was a choice.
        medoids: Each slot's position in the collection, where the method has medoids of its own.
    """

    segments: Segments
    method: str
    partitioner: Partitioner
    asked: int
    trials: list[Trial]
    medoids: NDArray[np.intp] | None = None


def kgroups(samples: Samples, starts: int = RANDOM_STARTS, *, clusters: Sequence[int]) -> Found:
    partitioner, fitted = partial(_by_groups, starts=starts), samples.fitted
    count, trials = _count(partitioner, samples, clusters)
    (labels,) = partitioner(fitted, [count], samples.seed)
    placed = labels != NOISE
    slots, weights = labels[placed], fitted.weights[placed]
    noise_last = np.where(placed, labels, labels.max() + 1)
    within, _ = matrix_discrepancies(fitted.matrix, fitted.weights, noise_last)
    sizes = np.bincount(slots, weights)
    members, spreads = fitted.X if placed.all() else fitted.X[placed], within[: len(sizes)] / sizes
    segments = ByGroups(fitted.bulk["measure"], members, np.arange(len(sizes)), slots, weights, spreads)
    sampled = len(fitted) < samples.whole.counting
    method = f"k-groups, fitted on a sample of {len(fitted):,}" if sampled else "k-groups"
    return Found(segments, method, partitioner, count, trials)


def _by_groups(distances: Distances, counts: Sequence[int], seed: int, starts: int) -> Iterator[NDArray]:
    rows = np.flatnonzero(distances.related)
    labels = np.full((len(counts), len(distances)), NOISE)
    if len(rows):
        related = distances.part(rows)
        labels[:, rows] = list(partition_groups(related.matrix, related.weights, counts, seed, starts))
    return iter(labels)


def kmedoids(samples: Samples, *, clusters: Sequence[int]) -> Found:
    whole, rng = samples.whole, RandomState(samples.seed)
    fits = medoids.matrix_fits(len(whole))
    # The matrix comes first, so that the samples are cut from it.
    matrix = whole.matrix if fits else None
    count, trials = _count(_by_medoids, samples, clusters)
    if matrix is None:
        found = medoids.partition_samples(whole, count, rng)
    else:
        found = medoids.partition_matrix(matrix, count, rng, weights=whole.weights)
    method = "k-medoids" if fits else "k-medoids on samples"
    return Found(around(whole, found.medoids), method, _by_medoids, count, trials, found.medoids)


def around(whole: Distances, centres: NDArray) -> ByMedoids:
    return ByMedoids(whole.bulk["measure"], whole.X[centres], np.arange(len(centres)))


def _by_medoids(distances: Distances, counts: Sequence[int], seed: int) -> Iterator[NDArray]:
    X, matrix, weights = distances.X, distances.matrix, distances.weights
    found = [
        medoids.partition_matrix(matrix, min(count, len(X)), RandomState(seed), weights=weights).medoids
        for count in counts
    ]
    every = np.unique(np.concatenate(found))
    related = related_pairs(X, X[every], distances.bulk)
    for own in found:
        to_any: Any = related[:, every.searchsorted(own)].any(axis=1)
        yield nearest_medoids(X, X[own], *medoids.closest(matrix[own].T), to_any)


def hierarchical(samples: Samples, *, clusters: Sequence[int], linkage: str = "ward") -> Found:
    require_known("linkage", linkage, LINKAGES)
    whole, partitioner = samples.whole, partial(_by_linkage, linkage=linkage)
    # The float32 matrix, and SciPy's two float64 copies of its triangle.
    require_memory((3, len(whole), len(whole)), np.float32, "hierarchical clustering", _TOO_MANY)
    tree = merge_tree(whole.matrix, linkage)
    count, trials = _count(partitioner, samples, clusters)
    segments = _by_neighbor(samples, _without_strangers(whole, cut(tree, count)), None)
    method = f"hierarchical clustering ({linkage} linkage)"
    return Found(segments, method, partitioner, count, trials, segments.medoids)


def _by_linkage(distances: Distances, counts: Sequence[int], _: int, linkage: str) -> Iterator[NDArray]:
    tree = merge_tree(distances.matrix, linkage)
    return (_without_strangers(distances, cut(tree, count)) for count in counts)


def dbscan(samples: Samples, *, eps: float | None = None, min_samples: int = 5) -> Found:
    whole = samples.whole
    X, bulk = whole.X, whole.bulk
    # The graph holds only pairs within eps, so any larger eps will do, and scikit-learn refuses 0.
    model = _dbscan_model(float(np.finfo(np.float32).max), min_samples)
    if eps is None:
        # At the median, half of the sequences are core points.
        radii = kneighbors(X, X, min(min_samples, len(X)), **bulk)[0][:, -1]
        eps = float(str(np.quantile(radii, 0.5, method="lower")))
    # Equal sequences are one point with a weight, or every pair of them would be in the graph.
    groups = distinct(Job(X, None, bulk["measure"]).x).groups
    points, copies = X[np.unique(groups, return_index=True)[1]], np.bincount(groups)
    labels = model.fit_predict(radius_neighbors(points, points, eps, **bulk), sample_weight=copies)[groups]
    segments = _by_neighbor(samples, _without_strangers(whole, labels), eps)

    radius, tried = np.float32(eps), samples.tried
    if len(tried) < len(whole):
        # A sample is sparser than the whole, so its radius is the one that keeps the share of core points.
        nearest = min(min_samples, len(tried)) - 1
        core_share = copies[model.core_sample_indices_].sum() / len(X)
        radius = np.quantile(np.partition(tried.matrix, nearest)[:, nearest], core_share, method="lower")
    partitioner = partial(_by_density, radius=float(radius), min_samples=min_samples)
    method = f"DBSCAN (eps {eps}, min samples {min_samples})"
    return Found(segments, method, partitioner, segments.count, [], segments.medoids)


def _dbscan_model(eps: float, min_samples: int) -> Any:
    with needs_extra("sklearn", "DBSCAN"):
        from sklearn.cluster import DBSCAN

    return DBSCAN(eps=eps, min_samples=min_samples, metric="precomputed")


def _by_density(
    distances: Distances, _: Sequence[int], __: int, radius: float, min_samples: int
) -> Iterator[NDArray]:
    apart = (distances.matrix > radius).astype(np.float32)
    labels = _dbscan_model(0.5, min_samples).fit_predict(apart)
    yield _without_strangers(distances, labels)


def _without_strangers(distances: Distances, labels: NDArray) -> NDArray[np.intp]:
    """NOISE for each sequence that is related to no other. A cluster of nothing else keeps its first."""
    kept = distances.related.copy()
    present, firsts = np.unique(labels, return_index=True)
    kept[firsts[~np.isin(present, labels[kept])]] = True
    return np.where(kept, labels, NOISE)


def _by_neighbor(samples: Samples, labels: NDArray, radius: float | None) -> ByNeighbor:
    whole, rng, centres = samples.whole, samples.rng("medoids"), []
    for rows in members_of(labels):
        members = whole.part(np.sort(rng.permutation(rows)[: thresholds().clustering_sample]))
        centres.append(members.rows[members.matrix.sum(axis=1, dtype=np.float64).argmin()])
    measure, numbers = whole.bulk["measure"], np.arange(len(centres))
    return ByNeighbor(measure, whole.X, numbers, labels, np.array(centres, np.intp), radius)


def members_of(labels: NDArray) -> list[NDArray[np.intp]]:
    """The rising positions of each cluster's members."""
    return np.split(np.argsort(labels, kind="stable"), np.bincount(labels - NOISE).cumsum()[:-1])[1:]


def affinity(samples: Samples, *, preference: float | None = None) -> Found:
    with needs_extra("sklearn", "affinity propagation"):
        from sklearn.cluster import affinity_propagation
        from sklearn.exceptions import ConvergenceWarning

    whole = samples.whole
    require_memory((6, len(whole), len(whole)), np.float64, "affinity propagation", _TOO_MANY)
    similarity = np.negative(whole.matrix, dtype=np.float64)
    preference = float(np.median(similarity)) if preference is None else preference
    if not np.isfinite(preference):
        raise ValueError(f"the preference must be a finite number; got {preference}")
    # These distances have many ties, which make the algorithm oscillate unless it is strongly damped.
    settings = {"damping": 0.9, "convergence_iter": 30, "max_iter": 1000, "copy": False}
    with warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("error", ConvergenceWarning)
        try:
            rng = RandomState(samples.seed)
            found, _ = affinity_propagation(similarity, preference=preference, random_state=rng, **settings)
        except ConvergenceWarning:
            raise ValueError(
                f"affinity propagation did not converge at preference {preference:.4g}: "
                "try another, or the method kmedoids"
            ) from None
    centres, method = np.asarray(found, np.intp), f"affinity propagation (preference {preference:.4g})"
    # It lowers the same sum as k-medoids, which stands in for it in trials and is far quicker.
    return Found(around(whole, centres), method, _by_medoids, len(centres), [], centres)


METHODS: dict[str, Callable[..., Found]] = {
    method.__name__: method for method in (kgroups, kmedoids, dbscan, hierarchical, affinity)
}
_WEIGHTED = ("kgroups", "kmedoids")
_SPELLINGS = {"affinitypropagation": "affinity", "agglomerative": "hierarchical"}


def _method_name(name: str) -> str:
    plain = name.lower().replace("-", "").replace("_", "")
    plain = _SPELLINGS.get(plain, plain)
    require_known("method", plain, list(METHODS))
    return plain


def choose(name: str, weighted: bool, clusters: Counts | None, **options: Any) -> partial[Found]:
    """The named method with its options set; those that are None keep their defaults.

    If the method takes `clusters`, the result has that keyword, still as the user gave it.
    """
    plain = _method_name(name)
    given = {option: value for option, value in options.items() if value is not None}
    is_auto = clusters is None or (isinstance(clusters, str) and clusters == "auto")
    if not is_auto or "clusters" in inspect.signature(METHODS[plain]).parameters:
        given["clusters"] = "auto" if is_auto else clusters
    for option in given:
        takers = [key for key, method in METHODS.items() if option in inspect.signature(method).parameters]
        if plain not in takers:
            raise ValueError(f"{option} is for the method {' or '.join(takers)}, not {plain}")
    if weighted and plain not in _WEIGHTED:
        raise ValueError(f"weights are for the method {' or '.join(_WEIGHTED)}, not {plain}")
    return partial(METHODS[plain], **given)


def default_normalization(method: str, kind: str) -> str | None:
    """The normalisation to use if the user names none.

    If lengths have a long tail, plain distances spend every cluster but one on the longest sequences. Still,
    dbscan and affinity keep them, so that `eps` and `preference` are on the scale that `cdist` returns.
    """
    return "length" if kind != "bag" and _method_name(method) not in ("dbscan", "affinity") else None


def counts_to_try(clusters: Counts, sequences: int, name: str = "clusters") -> list[int]:
    """The rising numbers of clusters that `clusters` asks for, of those that the sequences allow."""
    if isinstance(clusters, str):
        if clusters != "auto":
            raise NotWholeError(f'{name} must be a whole number, a range of them or "auto"; got {clusters!r}')
        # With fewer than two sequences to a cluster, shuffled data too is nearly all explained.
        return [count for count in AUTO if count <= sequences // 2] or [1]
    if isinstance(clusters, range):
        clusters = clusters[: sequences + 1] if clusters.step > 0 else clusters[-sequences - 1 :]
    listed = clusters if isinstance(clusters, Iterable) else [clusters]
    counts = sorted({whole_number(name, count) for count in listed})
    if not counts:
        raise ValueError(f"{name} holds no number; a range leaves out its end, so 2 to 6 is range(2, 7)")
    medoids.require_enough(sequences, counts[0])
    return [count for count in counts if count <= sequences]


def _count(partitioner: Partitioner, samples: Samples, counts: Sequence[int]) -> tuple[int, list[Trial]]:
    if len(counts) == 1:
        return counts[0], []
    trials, chosen = run_trials(partitioner, samples, counts)
    return chosen.clusters, trials
