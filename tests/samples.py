"""Seeded collections of chosen shapes."""

import numpy as np

import gpuseq


def sequences(lengths, sizes=(1, 4), vocabulary=12, seed=0):
    """A sequence for each of `lengths`, with set sizes drawn evenly from the inclusive range `sizes`."""
    rng = np.random.default_rng(seed)

    def one_set():
        return rng.choice(vocabulary, rng.integers(sizes[0], sizes[1] + 1), replace=False).tolist()

    return gpuseq.pack([[one_set() for _ in range(length)] for length in lengths])


def uneven(count, longest=12, seed=0, **shape):
    return sequences(np.random.default_rng(seed).integers(0, longest + 1, count), seed=seed, **shape)


def few_items_matter(count, seed):
    """Each set has 8 of 40 noise items. Two in five add one of 4 others, in an order set by the class."""
    rng = np.random.default_rng(seed)
    orders = ["abcd", "dcba", "badc", "cdab"]
    labels = np.arange(count) % len(orders)

    def sequence(order):
        sets = [set(rng.choice(40, 8, replace=False).tolist()) for _ in range(rng.integers(12, 21))]
        for position in np.flatnonzero(rng.random(len(sets)) < 0.4):
            sets[position].add(order[position * len(order) // len(sets)])
        return sets

    return gpuseq.pack([sequence(orders[label]) for label in labels], labels=labels)


def of_shape(count, length, set_size):
    codes = np.arange(count * length * set_size) % 9973
    return gpuseq.Sequences.from_codes([length] * count, [set_size] * (count * length), codes, range(9973))
