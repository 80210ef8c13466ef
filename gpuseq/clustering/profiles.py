"""What tells clusters apart: their items, outcomes, lengths and silhouettes."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpuseq.clustering.distances import Distances, parts
from gpuseq.clustering.segments import NOISE
from gpuseq.measure.hierarchy import Hierarchy
from gpuseq.sequences import Sequences
from gpuseq.sequences.labels import number_labels

MOST_TRAITS, LEAST_EXCESS = 8, 0.05
MOST_OUTCOMES = 8


class Trait(NamedTuple):
    """An item, and the shares of sequences that hold it inside and outside a cluster."""

    item: Hashable
    inside: float
    outside: float


def traits(whole: Distances, labels: NDArray) -> Iterator[list[Trait]]:
    """For each cluster, the items whose share of holders most exceeds their share outside it.

    Under a hierarchy, ancestors count too. Of a node and its ancestors, only the most telling is listed.
    """
    measure, weights = whole.bulk["measure"], whole.weights
    X = measure.compared(whole.X)
    sizes = np.bincount(labels - NOISE, weights)
    holders = csr_array((len(sizes), len(X.items)))
    for rows, part in parts(X):
        bags = part.bags()
        owners, held = (np.repeat(values[rows], bags.set_sizes) for values in (labels - NOISE, weights))
        holders += csr_array((held, (owners, bags.codes)), holders.shape)
    totals, everyone = holders.sum(axis=0), sizes.sum()
    for size, (start, stop) in zip(sizes[1:], pairwise(holders.indptr[1:]), strict=True):
        codes, counts = holders.indices[start:stop], holders.data[start:stop]
        inside = counts / size
        # With no sequence outside, nothing sets a cluster apart.
        outside = (totals[codes] - counts) / (everyone - size) if size < everyone else inside
        best = np.argsort(outside - inside, kind="stable")
        best = best[inside[best] - outside[best] >= LEAST_EXCESS][
            : None if measure.hierarchy else MOST_TRAITS
        ]
        found = [Trait(X.items[codes[t]], float(inside[t]), float(outside[t])) for t in best]
        yield _one_of_each_lineage(found, measure.hierarchy) if measure.hierarchy else found


def _one_of_each_lineage(found: list[Trait], hierarchy: Hierarchy) -> list[Trait]:
    """Where an ancestor tells no more than its descendant, the descendant is taken."""
    lineages = {trait.item: {trait.item, *hierarchy.ancestors(trait.item)} for trait in found}
    kept: list[Trait] = []
    for trait in sorted(found, key=lambda t: (round(t.outside - t.inside, 9), -len(lineages[t.item]))):
        if not any(
            trait.item in lineages[other.item] or other.item in lineages[trait.item] for other in kept
        ):
            kept.append(trait)
        if len(kept) == MOST_TRAITS:
            break
    return kept


class Outcomes:
    """The labels that the sequences came with, such as who later found a job.

    Attributes:
        names: The distinct labels, with None for missing ones.
        values: Each name as a number, if they all are numbers and too many for a column each.
    """

    def __init__(self, X: Sequences, weights: NDArray) -> None:
        assert X.labels is not None
        self.names, self._numbers = number_labels(X.labels, len(X))
        self._weights = weights
        self.values = _as_numbers(self.names) if len(self.names) > MOST_OUTCOMES else None

    def shares(self, rows: NDArray) -> dict[Any, float]:
        """Each label's share of these sequences, if they hold it."""
        held, numbers = np.unique(self._numbers[rows], return_inverse=True)
        totals = np.bincount(numbers, self._weights[rows])
        whole = totals.sum()
        return {self.names[n]: float(t / whole) for n, t in zip(held, totals, strict=True) if t > 0}

    def mean(self, rows: NDArray) -> float:
        """Of those that are not missing."""
        assert self.values is not None
        values = self.values[self._numbers[rows]]
        weights = self._weights[rows] * np.isfinite(values)
        return float(np.nansum(values * weights) / weights.sum()) if weights.any() else np.nan


def _as_numbers(names: list[Any]) -> NDArray[np.float64] | None:
    """Labels from a CSV file are text, whatever they look like."""
    with suppress(TypeError, ValueError, OverflowError):
        return np.array([np.nan if name is None else float(name) for name in names])
    return None


def length_share(X: Sequences, labels: NDArray, weights: NDArray) -> float:
    """The share of the variance of log length that the labels explain. Length 0 counts as 1."""
    logs, groups = np.log(np.maximum(X.lengths, 1)), labels - NOISE
    if not np.ptp(logs[weights > 0]):
        return 0.0
    logs -= np.average(logs, weights=weights)
    sizes, sums = np.bincount(groups, weights), np.bincount(groups, weights * logs)
    return min(float((sums[sizes > 0] ** 2 / sizes[sizes > 0]).sum() / (weights * logs**2).sum()), 1.0)


def is_ruled_by_length(sample: Distances) -> bool:
    """Whether the lengths alone explain most of the variance of the distances."""
    measure = sample.bulk["measure"]
    if measure.kind == "bag" or measure.normalize is not None or len(sample) < 3:
        return False
    # On a few hundred sequences, compare each distance with what it would be if no item were shared.
    few = sample.part(np.arange(0, len(sample), len(sample) // 500 + 1))
    bounds = (np.maximum if measure.kind == "edit" else np.minimum).outer(few.X.lengths, few.X.lengths)
    return bool(np.var(bounds - few.matrix) < few.matrix.var() / 5)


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
