"""`gpuseq.cluster`: run a method, place every sequence, and find out how far the result can be trusted."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpuseq.clustering import profiles
from gpuseq.clustering.chance import Trial, run_trials
from gpuseq.clustering.discrepancy import estimated_explained
from gpuseq.clustering.distances import Distances, Samples, in_order, relative_weights
from gpuseq.clustering.methods import Counts, Found, choose, counts_to_try, default_normalization, members_of
from gpuseq.clustering.segments import NOISE, Placement, Segments
from gpuseq.clustering.stability import stabilities
from gpuseq.clustering.summary import Cluster, Summary
from gpuseq.measure import Measure, MeasureLike, as_measure, require_symmetric
from gpuseq.pairwise import mean_distances
from gpuseq.sequences.packing import SequencesLike, pack
from gpuseq.support.checks import require_keywords, whole_number

LARGEST_SEED = 2**32 - 1


def cluster(
    X: SequencesLike,
    method: str = "kgroups",
    *,
    clusters: Counts | None = "auto",
    weights: ArrayLike | None = None,
    linkage: str | None = None,
    eps: float | None = None,
    min_samples: int | None = None,
    preference: float | None = None,
    measure: MeasureLike | None = None,
    seed: int = 0,
    **bulk: Any,
) -> Summary:
    """Group the sequences, and tell what sets each group apart and how far to trust it.

    Args:
        X: The sequences. If they have labels, the result shows each cluster's share of those.
        method: "kgroups", "kmedoids", "hierarchical", "dbscan" or "affinity".
        clusters: For the first three: their number, a range to choose from, or "auto" for 2 to 10.
        weights: For kgroups and kmedoids: a weight for each sequence, 0 or more.
        linkage: For hierarchical: "ward" (the default), "average", "complete" or "single".
        eps: DBSCAN's radius; by default, that at which half the sequences are core points.
        min_samples: The neighbours of a DBSCAN core point, with itself; 5 by default.
        preference: For affinity: lower gives fewer clusters. By default, minus the median distance.
        measure: A symmetric measure. By default edit by length, and for dbscan and affinity, plain edit.
        seed: Fixes every random choice.
        bulk: Keywords of `cdist`, such as `backend` and `progress`.
    """
    require_keywords(cluster, bulk, mean_distances)
    # Each step has the precision that it needs.
    bulk.pop("dtype", None)
    options = {"linkage": linkage, "eps": eps, "min_samples": min_samples, "preference": preference}
    chosen = choose(method, weights is not None, clusters, **options)
    default = Measure(normalize=default_normalization(method, "edit"))
    measure = default if measure is None else as_measure(measure)
    require_symmetric(measure, "clustering")
    X = pack(X)
    if not len(X):
        raise ValueError("there are no sequences to cluster")
    weights = in_order(weights, X)
    whole = Distances(X, {"measure": measure, **bulk}, relative_weights(weights, len(X)))
    if "clusters" in chosen.keywords:
        chosen.keywords["clusters"] = counts_to_try(chosen.keywords["clusters"], whole.counting)
    least = 2 * max(chosen.keywords.get("clusters", [0]))
    samples = Samples(whole, whole_number("seed", seed, 0, LARGEST_SEED), least)
    found = chosen(samples)
    segments, placement = found.segments.numbered(X, whole.weights, whole.bulk)

    labels, sample = placement.labels, samples.fitted
    scored = sample.part(np.flatnonzero((labels[sample.rows] != NOISE) & (segments.count > 1)))
    outcomes = None if X.labels is None else profiles.Outcomes(X, whole.weights)
    return Summary(
        distances=whole,
        sample=sample,
        weights=None if weights is None else np.asarray(weights, np.float64),
        method=found.method,
        segments=segments,
        labels=labels,
        cluster_distances=placement.distances,
        margins=placement.margins,
        clusters=_described(samples, found, segments, placement, outcomes),
        trial=_trial(samples, found, labels),
        trials=found.trials,
        tried=len(samples.tried),
        length_share=profiles.length_share(X, labels, whole.weights),
        scored=scored.rows,
        silhouettes=profiles.silhouettes(scored.matrix, labels[scored.rows]),
        by_length=profiles.is_ruled_by_length(sample),
        outcomes=outcomes,
    )


def _trial(samples: Samples, found: Found, labels: NDArray) -> Trial:
    """The clusters as they are, beside shuffled data."""
    trials = found.trials or run_trials(found.partitioner, samples, [max(found.asked, 1)])[0]
    trial = next((trial for trial in trials if trial.clusters == found.asked), trials[0])
    return trial.scaled(estimated_explained(samples.whole, labels, samples.rng("explained")))


def _described(
    samples: Samples,
    found: Found,
    segments: Segments,
    placement: Placement,
    outcomes: profiles.Outcomes | None,
) -> list[Cluster]:
    whole, labels = samples.whole, placement.labels
    if not segments.count:
        return []
    weights, lengths, total = whole.weights, whole.X.lengths, whole.weights.sum()
    centres = central_members(labels, placement.distances, weights)
    if found.medoids is not None:
        # Partial distance can put a medoid at 0 from another, and so outside its own cluster.
        medoids = found.medoids[segments.slots_by_label]
        centres = np.where(labels[medoids] == np.arange(len(medoids)), medoids, centres)
    steady = stabilities(found.partitioner, samples, labels, found.asked)
    return [
        Cluster(
            size=len(rows),
            mean_length=float(np.average(lengths[rows], weights=weights[rows])),
            medoid=int(centre),
            traits=traits,
            share=float(weights[rows].sum() / total),
            stability=float(stability),
            outcomes={} if outcomes is None else outcomes.shares(rows),
            members=rows,
            whole=whole,
        )
        for rows, centre, traits, stability in zip(
            members_of(labels), centres, profiles.traits(whole, labels), steady, strict=True
        )
    ]


def central_members(labels: NDArray, distances: NDArray, weights: NDArray) -> NDArray[np.intp]:
    """Of each cluster, the member that is nearest to it. One that weighs 0 does not count."""
    distances = np.where(weights > 0, distances, np.inf)
    return np.array([rows[distances[rows].argmin()] for rows in members_of(labels)], np.intp)
