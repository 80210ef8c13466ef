"""Data with known clusters, and the definitions that results are checked against."""

import numpy as np

import gpuseq

BY_LENGTH = gpuseq.Measure(normalize="length")


def pathways(sizes, seed=0, items=60):
    """Copies of a random pathway for each size, with steps dropped and with noise items and sets added."""
    rng = np.random.default_rng(seed)

    def some(most):
        return frozenset(rng.choice(items, rng.integers(1, most + 1), replace=False).tolist())

    def copy(pathway):
        for step in pathway:
            if rng.random() > 0.15:
                yield step | some(1) if rng.random() < 0.3 else step
            if rng.random() < 0.15:
                yield some(3)

    planted = [[some(3) for _ in range(rng.integers(5, 9))] for _ in sizes]
    labels = np.repeat(np.arange(len(sizes)), sizes)
    return gpuseq.pack([list(copy(planted[label])) for label in labels], labels=labels), planted


def sparse(count, seed, items=40):
    """Short sequences of rare items: there are ties, copies, empty sets, and some with nothing in common."""
    rng = np.random.default_rng(seed)
    sizes = (rng.integers(3, size=rng.integers(5)) for _ in range(count))
    return gpuseq.pack([[set(rng.integers(items, size=size).tolist()) for size in own] for own in sizes])


def discrepancy(matrix, weights, members):
    own = weights[members]
    return np.triu(np.outer(own, own) * matrix[np.ix_(members, members)], 1).sum() / own.sum()


def total_discrepancy(matrix, labels, weights):
    return sum(discrepancy(matrix, weights, labels == label) for label in set(labels[weights > 0]))


def explained(matrix, labels, weights=None):
    weights = np.ones(len(labels)) if weights is None else np.asarray(weights, float)
    return 1 - total_discrepancy(matrix, labels, weights) / discrepancy(matrix, weights, weights >= 0)
