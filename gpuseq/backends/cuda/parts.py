"""Part a block by the size of each sequence's largest set, so that one large set slows only its own pairs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cuda.sources import MediumSets, SmallSets
from gpuseq.measure.blocks import Block
from gpuseq.support.thresholds import thresholds

_LARGEST_SIZES = SmallSets.LARGEST, MediumSets.LARGEST


class Part(NamedTuple):
    """Some sequences of a block, as a block of their own, and their places in the whole."""

    block: Block
    sequences: NDArray[np.int64]

    @classmethod
    def whole(cls, block: Block) -> "Part":
        return cls(block, np.arange(len(block)))


def parts_of(block: Block) -> list[Part]:
    groups = block.prepared.get("by largest set", lambda: _groups(block))
    if len(groups) == 1:
        return [Part(block, groups[0])]
    return [Part(block.part(("by largest set", k), rows), rows) for k, rows in enumerate(groups)]


def size_classes(block: Block) -> NDArray[np.int64]:
    """For each sequence: 0 if all its sets are small, 1 if they are at most medium, and else 2."""
    largest = np.zeros(len(block), np.int64)
    # Weighted sets all take the same kernel, and so do the sets of a block that holds no items.
    if block.weights is None and len(block.codes) and block.largest_size > _LARGEST_SIZES[0]:
        filled = block.lengths > 0
        largest[filled] = np.maximum.reduceat(block.sizes, block.sequence_offsets[:-1][filled])
    return np.searchsorted(_LARGEST_SIZES, largest)


def _groups(block: Block) -> list[NDArray[np.int64]]:
    classes = size_classes(block)
    small, medium, _ = np.bincount(classes, block.lengths, 3)
    if small < thresholds().gpu_small_share * (small + medium):
        classes = np.maximum(classes, 1)
    return [np.flatnonzero(classes == kind) for kind in np.flatnonzero(np.bincount(classes))]
