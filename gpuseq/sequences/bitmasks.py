"""Padded bitmask tensors: item `t` of a set is bit `t % 64` of its word `t // 64`."""

import numpy as np
from numpy.typing import NDArray

from gpuseq.sequences import ragged
from gpuseq.support.memory import require_memory

WORD_BITS = 64


def padded_bitmasks(
    sequence_offsets: NDArray, set_offsets: NDArray, bits: NDArray, bit_count: int
) -> NDArray[np.uint64]:
    """Shape (sequences, longest length, words). `bits` has an entry per item; a negative one is left out."""
    lengths = np.diff(sequence_offsets)
    shape = (len(lengths), int(lengths.max(initial=0)), -(-bit_count // WORD_BITS))
    require_memory(shape, np.uint64, "the bitmask tensor", "take a slice of the sequences first")
    masks = np.zeros(shape, np.uint64)
    kept = bits >= 0
    sets, bits = ragged.owners(set_offsets)[kept], bits[kept]
    where = ragged.owners(sequence_offsets)[sets], ragged.positions(sequence_offsets)[sets], bits // WORD_BITS
    np.bitwise_or.at(masks, where, np.uint64(1) << (bits % WORD_BITS).astype(np.uint64))
    return masks
