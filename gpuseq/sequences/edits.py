"""New `Sequences` from old ones, at array speed."""

import numpy as np

from gpuseq.sequences import Sequences, ragged


def heads(X: Sequences, length: int) -> Sequences:
    """The first `length` sets of each sequence."""
    offsets, members = ragged.select(
        X.set_offsets, np.flatnonzero(ragged.positions(X.sequence_offsets) < length)
    )
    return Sequences.from_codes(np.minimum(X.lengths, length), np.diff(offsets), X.codes[members], X.items)
