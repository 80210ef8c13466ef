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
