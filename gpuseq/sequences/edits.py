"""Random edits of `Sequences`, at array speed. Those that users make are methods of the class."""

import numpy as np
from numpy.typing import NDArray

from gpuseq.sequences import Sequences, ragged, with_sets


def thinned(X: Sequences, length: int, rng: np.random.Generator) -> Sequences:
    """Of each sequence that is longer than `length`, that many random sets, in their order."""
    if X.lengths.max() <= length:
        return X
    return _at_most(X, length, np.sort(_random_order(X, rng)[ragged.positions(X.sequence_offsets) < length]))


def shuffled(X: Sequences, rng: np.random.Generator) -> Sequences:
    """The same sequences, each with its sets in a random order."""
    return _at_most(X, len(X.set_sizes), _random_order(X, rng))


def _random_order(X: Sequences, rng: np.random.Generator) -> NDArray:
    return np.lexsort((rng.random(len(X.set_sizes)), ragged.owners(X.sequence_offsets)))


def _at_most(X: Sequences, length: int, sets: NDArray) -> Sequences:
    """The chosen `sets`, of which each sequence has `length`, or all of its own if those are fewer."""
    return with_sets(X, ragged.offsets_of(X.lengths.clip(max=length)), sets)
