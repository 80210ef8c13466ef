"""Cluster a collection, and describe each cluster: its size, its medoid and the items that set it apart."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpuseq.alignment.table import item_names
from gpuseq.clustering.distances import Distances
from gpuseq.clustering.medoids import parts
from gpuseq.clustering.methods import NOISE, choose, default_normalization
from gpuseq.measure import Measure, MeasureLike, as_measure, require_symmetric
from gpuseq.pairwise import cdist
from gpuseq.sequences import Sequences
from gpuseq.sequences.packing import SequencesLike, pack
from gpuseq.support.checks import require_keywords

MOST_TRAITS, LEAST_EXCESS = 8, 0.05
WEAK_SILHOUETTE = 0.1
_LISTED_CLUSTERS, _LISTED_TRAITS = 20, 3


class Trait(NamedTuple):
    """An item, and the shares of sequences that hold it inside and outside a cluster."""

    item: Hashable
    inside: float
    outside: float


class Cluster(NamedTuple):
    size: int
    mean_length: float
    medoid: int
    traits: list[Trait]


@dataclass(repr=False)
class Summary:
    """Clusters, and how good they are. It prints as a table.

    Attributes:
        labels: Each sequence's cluster, numbered from the largest, or -1 for noise.
        clusters: Each one's size, mean length, the position of its medoid, and its traits.
        scored, silhouettes: The positions of the sequences that have a silhouette, and those silhouettes.
        by_length: Whether the sequences' lengths alone explain most of the variance of their distances.
    """

    distances: Distances
    method: str
    labels: NDArray[np.intp]
    clusters: list[Cluster]
    scored: NDArray[np.intp]
    silhouettes: NDArray[np.float64]
    by_length: bool

    @property
    def noise(self) -> int:
        return int(np.count_nonzero(self.labels == NOISE))

    @property
    def headline(self) -> str:
        noise = f" and {self.noise:,} as noise (-1)" if self.noise else ""
        clustered = _counted(len(self.labels) - self.noise, "sequence")
        return f"{clustered} in {_counted(len(self.clusters), 'cluster')}{noise}"

    @property
    def setting(self) -> str:
        return f"By {self.method}, with {self.distances.bulk['measure']}."

    def remarks(self) -> Iterator[str]:
        """How far to trust the clusters, and what to try next."""
        if len(self.silhouettes):
            mean = self.silhouettes.mean()
            sample = f", on {len(self.scored):,} sequences" if len(self.scored) < len(self.labels) else ""
            yield f"Mean silhouette {mean:.2f}{sample} (1: far apart; 0: touching)."
            if mean < WEAK_SILHOUETTE:
                yield "The clusters overlap: read them as segments of one crowd, not as separate groups."
        else:
            yield "There is no silhouette, as that takes two clusters."
        if self.by_length:
            yield 'Length rules these distances; normalize="length" (--normalize length) compares content.'

    def __repr__(self) -> str:
        rows = ["cluster     size  length  items that set it apart (held inside, outside)"]
        for label, cluster in enumerate(self.clusters[:_LISTED_CLUSTERS]):
            traits = cluster.traits[:_LISTED_TRAITS]
            names = item_names(frozenset(trait.item for trait in traits))
            items = ", ".join(
                f"{names[item][:40]} ({inside:.0%}, {outside:.0%})" for item, inside, outside in traits
            )
            rows.append(f"{label:7} {cluster.size:8,} {cluster.mean_length:7.1f}  {items or 'none'}")
        if len(self.clusters) > _LISTED_CLUSTERS:
            rows.append(f"and {len(self.clusters) - _LISTED_CLUSTERS:,} more")
        table = ["", *rows, ""] if self.clusters else []
        return "\n".join([f"{self.headline}.", self.setting, *table, *self.remarks()])


def cluster(
    X: SequencesLike,
    method: str = "kmedoids",
    *,
    clusters: int | None = None,
    linkage: str | None = None,
    eps: float | None = None,
    min_samples: int | None = None,
    preference: float | None = None,
    measure: MeasureLike | None = None,
    seed: int = 0,
    **bulk: Any,
) -> Summary:
    """Group the sequences, and tell what sets each group apart, as the command `gpuseq cluster` does.

    Args:
        X: The sequences.
        method: "kmedoids", "hierarchical", "dbscan" or "affinity".
        clusters: Their number, for kmedoids and hierarchical; 5 by default.
        linkage: For hierarchical: "ward" (the default), "average", "complete" or "single".
        eps: DBSCAN's radius; by default, that at which half the sequences are core points.
        min_samples: The neighbours of a DBSCAN core point, with itself; 5 by default.
        preference: For affinity: lower gives fewer clusters. By default, minus the median distance.
        measure: A symmetric measure. By default edit, and for kmedoids and hierarchical, edit by length.
        seed: Fixes every random choice.
        bulk: Keywords of `cdist`, such as `backend` and `progress`.
    """
    require_keywords(cluster, bulk, cdist)
    chosen = choose(
        method, clusters=clusters, linkage=linkage, eps=eps, min_samples=min_samples, preference=preference
    )
    default = Measure(normalize=default_normalization(method, "edit"))
    measure = default if measure is None else as_measure(measure)
    require_symmetric(measure, "clustering")
    X = pack(X)
    if not len(X):
        raise ValueError("there are no sequences to cluster")
    distances, rng = Distances(X, {"measure": measure, **bulk}), RandomState(seed)
    found = chosen(distances, rng)
    sizes = np.bincount(found.labels[found.labels != NOISE])
    by_size = np.argsort(-sizes, kind="stable")
    # NOISE indexes the appended entry, and so stays NOISE.
    labels = np.append(np.argsort(by_size), NOISE)[found.labels]
    members = np.split(np.argsort(labels, kind="stable"), np.bincount(labels - NOISE).cumsum()[:-1])[1:]

    centres = (
        found.centres[by_size] if found.centres is not None else [_medoid(distances, m, rng) for m in members]
    )
    lengths = X.lengths
    described = [
        Cluster(len(rows), float(lengths[rows].mean()), int(centre), traits)
        for rows, centre, traits in zip(members, centres, _traits(X, labels), strict=True)
    ]
    scored, matrix = distances.sample(np.flatnonzero((labels != NOISE) & (len(members) > 1)), rng)
    scores = silhouettes(matrix, labels[scored])
    return Summary(distances, found.method, labels, described, scored, scores, _by_length(distances, rng))


def silhouettes(matrix: NDArray, labels: NDArray) -> NDArray[np.float64]:
    """Rousseeuw's silhouette of each point; 0 for one alone in its cluster, or with no other cluster."""
    _, own, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    points = np.arange(len(labels))
    if len(sizes) < 2:
        return np.zeros(len(labels))
    means = csr_array((np.ones(len(own), matrix.dtype), (own, points))) @ matrix / sizes[:, None]
    within = means[own, points] * sizes[own] / np.maximum(sizes[own] - 1, 1)
    means[own, points] = np.inf
    between = means.min(axis=0)
    scale = np.maximum(within, between)
    return np.divide(between - within, scale, out=np.zeros(len(own)), where=(scale > 0) & (sizes[own] > 1))


def _by_length(distances: Distances, rng: RandomState) -> bool:
    X, measure = distances.X, distances.bulk["measure"]
    if measure.kind == "bag" or measure.normalize is not None or len(X) < 3:
        return False
    # On a few hundred sequences, compare each distance with what it would be if no item were shared.
    rows, matrix = distances.sample(np.arange(0, len(X), len(X) // 500 + 1), rng)
    bounds = (np.maximum if measure.kind == "edit" else np.minimum).outer(X.lengths[rows], X.lengths[rows])
    return bool(np.var(bounds - matrix) < matrix.var() / 5)


def _medoid(distances: Distances, members: NDArray, rng: RandomState) -> int:
    rows, matrix = distances.sample(members, rng)
    return rows[matrix.sum(axis=1, dtype=np.float64).argmin()]


def _traits(X: Sequences, labels: NDArray) -> Iterator[list[Trait]]:
    """For each cluster, the items whose share of holders most exceeds their share outside it."""
    sizes = np.bincount(labels - NOISE)
    holders = csr_array((len(sizes), len(X.items)))
    for rows, part in parts(X):
        bags = part.bags()
        owners = np.repeat(labels[rows] - NOISE, bags.set_sizes)
        holders += csr_array((np.ones(len(owners)), (owners, bags.codes)), holders.shape)
    totals = holders.sum(axis=0)
    for size, (start, stop) in zip(sizes[1:], pairwise(holders.indptr[1:]), strict=True):
        codes, counts = holders.indices[start:stop], holders.data[start:stop]
        inside = counts / size
        # With no sequence outside, nothing sets a cluster apart.
        outside = (totals[codes] - counts) / (len(X) - size) if size < len(X) else inside
        best = np.argsort(outside - inside, kind="stable")[:MOST_TRAITS]
        best = best[inside[best] - outside[best] >= LEAST_EXCESS]
        yield [Trait(X.items[codes[t]], float(inside[t]), float(outside[t])) for t in best]


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
