"""Find sequences that are the same, so that each is scored once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.measure.blocks import Block
from gpuseq.sequences import ragged
from gpuseq.support.thresholds import thresholds


class Distinct(NamedTuple):
    """A block without its repeats.

    Attributes:
        block: One of each sequence, in the order of first appearance.
        groups: For each original sequence, its place in `block`.
    """

    block: Block
    groups: NDArray[np.int64]

    @property
    def merged(self) -> bool:
        return len(self.block) < len(self.groups)

    def members(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The original positions by group, rising within each, and the groups' offsets."""
        return self.block.prepared.get(
            ("members", len(self.groups)),
            lambda: (np.argsort(self.groups, kind="stable"), ragged.offsets_of(np.bincount(self.groups))),
        )


def distinct(block: Block) -> Distinct:
    return block.prepared.get("duplicates", lambda: _merge(block)) or unmerged(block)


def unmerged(block: Block) -> Distinct:
    return Distinct(block, block.prepared.get("positions", lambda: np.arange(len(block))))


def distinct_sides(x: Block, y: Block) -> tuple[Block, Block]:
    return distinct(x).block, distinct(y).block


def _merge(block: Block) -> Distinct | None:
    """None where too few sequences are repeated to be worth merging."""
    if len(block) < 2:
        return None
    enough = thresholds().distinct_share * len(block)
    # A few features tell most sequences apart, at a tenth of the cost of a proper hash.
    counts, rough = np.diff(block.code_offsets), scramble(block.lengths)
    starts, filled = block.code_offsets[:-1][counts > 0], counts[counts > 0]
    samples = (block.codes[starts + filled * quarter // 4] for quarter in range(4))
    for feature in (filled, np.add.reduceat(block.codes, starts, dtype=np.int32), *samples):
        rough[counts > 0] = scramble(rough[counts > 0] + feature.astype(np.uint64))
    if block.times is not None:
        rough += ragged.row_sums(block.sequence_offsets, moments := scramble(block.times.view(np.uint64)))
    if len(np.unique(rough)) >= enough:
        return None

    sets = ragged.row_sums(block.set_offsets, scramble(block.codes)) + scramble(~block.sizes)
    if block.times is not None:
        sets = scramble(sets) + moments
    hashes = ragged.row_sums(
        block.sequence_offsets, scramble(sets + scramble(ragged.positions(block.sequence_offsets)))
    )
    _, firsts, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    if len(firsts) >= enough:
        return None
    copy = block.take(firsts[inverse])
    fields = ("sequence_offsets", "set_offsets", "codes", "sizes", "times")
    if not all(np.array_equal(getattr(copy, field), getattr(block, field)) for field in fields):
        return None  # two different sequences share a hash
    kept = np.sort(firsts)
    return Distinct(block.part("distinct", kept), np.searchsorted(kept, firsts)[inverse])


def scramble(values: NDArray) -> NDArray[np.uint64]:
    """A hash of each integer: the last steps of the SplitMix64 generator."""
    mixed = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))
