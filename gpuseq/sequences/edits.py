"""Random edits of `Sequences`, at array speed. Those that users make are methods of the class."""

import numpy as np
from numpy.typing import NDArray

from gpuseq.sequences import Sequences, ragged, with_sets


def thinned(X: Sequences, length: int, rng: np.random.Generator) -> Sequences:
    """Of each sequence that is longer than `length`, that many random sets, in their order."""
    if X.lengths.max() <= length:
        return X
    sets = np.sort(_random_order(X, rng)[ragged.positions(X.sequence_offsets) < length])
    return with_sets(X, ragged.offsets_of(X.lengths.clip(max=length)), sets)


def shuffled(X: Sequences, rng: np.random.Generator) -> Sequences:
    """The same sequences, each with its sets in a random order. The times stay in their places."""
    return with_sets(X, X.sequence_offsets, _random_order(X, rng), times=X.times)


def _random_order(X: Sequences, rng: np.random.Generator) -> NDArray:
    return np.lexsort((rng.random(len(X.set_sizes)), ragged.owners(X.sequence_offsets)))
