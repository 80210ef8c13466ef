"""Whether each cluster is found again when a part of the data is left out.

Hennig, "Cluster-wise assessment of cluster stability" (2007): a cluster's stability is the mean, over
resamples, of its best Jaccard match among their clusters.
"""

import numpy as np
from numpy.typing import NDArray

from gpuseq.clustering.chance import Partitioner, each
from gpuseq.clustering.distances import Samples
from gpuseq.clustering.segments import NOISE

RESAMPLES, RESAMPLED_SHARE = 10, 0.8
STABLE, DISSOLVED = 0.75, 0.5


def stabilities(
    partitioner: Partitioner, samples: Samples, labels: NDArray, count: int
) -> NDArray[np.float64]:
    """For each cluster of `labels`; 0 for one too small to be in any resample. `count` is the method's."""
    fitted, rng = samples.fitted, samples.rng("resamples")
    size = min(max(round(RESAMPLED_SHARE * len(fitted)), 1), samples.trial_size)
    resamples = [np.sort(rng.permutation(len(fitted))[:size]) for _ in range(RESAMPLES)]

    def matches(rows: NDArray) -> NDArray:
        resample = fitted.part(rows)
        (again,) = partitioner(resample, [count], samples.seed)
        return best_matches(labels[resample.rows], again, resample.weights, labels.max() + 1)

    found = np.array(each(matches, resamples, fitted))
    return np.nansum(found, axis=0) / np.maximum(np.isfinite(found).sum(axis=0), 1)


def best_matches(labels: NDArray, others: NDArray, weights: NDArray, count: int) -> NDArray[np.float64]:
    """Each of `count` clusters' largest Jaccard index with a cluster of `others`; NaN if it has no member."""
    sizes, other_sizes = np.bincount(labels - NOISE, weights, count + 1), np.bincount(others - NOISE, weights)
    both = (labels != NOISE) & (others != NOISE)
    (own, other), pair = np.unique([labels[both], others[both]], axis=1, return_inverse=True)
    common = np.bincount(pair.ravel(), weights[both])
    best = np.where(sizes[1:] > 0, 0.0, np.nan)
    np.maximum.at(best, own, common / (sizes[1:][own] + other_sizes[1:][other] - common))
    return best.clip(max=1)


def steadiness(stability: float) -> str:
    return "stable" if stability >= STABLE else "doubtful" if stability > DISSOLVED else "unstable"
