"""The readable back end: an anti-diagonal wavefront over padded bitmask tensors, many pairs at once.

The cells of one anti-diagonal depend only on the two before it, so each is a few array operations.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.crew import Crew
from gpuseq.backends.protocol import Backend, TileLimits
from gpuseq.measure.blocks import Block
from gpuseq.measure.gains import GainRule
from gpuseq.sequences import ragged
from gpuseq.sequences.bitmasks import WORD_BITS, padded_bitmasks

_BATCH_WORDS = 1 << 19

# Rough times, against that of a cell.
_ITEM, _WORD, _DIAGONAL = 2, 1 / 16, 300


class NumpyBackend(Backend):
    name = "numpy"
    limits = TileLimits(sequences=128, sets=1 << 13, items=1 << 16)

    def gains(self, a: Block, b: Block, rule: GainRule, crew: Crew) -> NDArray[np.int64]:
        gains = np.empty((len(a), len(b)), np.int64)
        triangle = a is b and rule.symmetric
        rows, columns = np.triu_indices(len(a)) if triangle else np.indices(gains.shape).reshape(2, -1)
        gains[rows, columns] = self.paired_gains(a, b, rows, columns, rule, crew)
        if triangle:
            gains[columns, rows] = gains[rows, columns]
        return gains

    def paired_gains(
        self, a: Block, b: Block, rows_a: NDArray, rows_b: NDArray, rule: GainRule, crew: Crew
    ) -> NDArray[np.int64]:
        gains = np.zeros(len(rows_a), np.int64)
        for batch in _batches(a, b, rows_a, rows_b):
            gains[batch] = wavefront(a, b, rows_a[batch], rows_b[batch], rule, crew)
        return gains


def surcharge(a: Block, b: Block, cells: float, pairs: float) -> float:
    """The time, in cells, that large sets and long sequences take here beyond their `cells`."""
    items = [len(side.codes) / max(len(side), 1) for side in (a, b)]
    words = min(*items, a.vocabulary) / WORD_BITS
    diagonals = int(a.lengths.max(initial=0) + b.lengths.max(initial=0))
    return _ITEM * pairs * sum(items) + _WORD * cells * words + _DIAGONAL * diagonals


def wavefront(a: Block, b: Block, rows_a: NDArray, rows_b: NDArray, rule: GainRule, crew: Crew) -> NDArray:
    left, right, weights = _pad(a, b, rows_a, rows_b)
    pairs, n, m = len(rows_a), left.sizes.shape[1], right.sizes.shape[1]
    # Three diagonals of G in turn, each indexed by row; row 0 is the border.
    older, previous, current = np.zeros((3, pairs, n + 1), np.int64)
    for diagonal in range(n + m - 1):
        crew.check()
        first, last = max(0, diagonal - m + 1), min(diagonal + 1, n)
        i, j = slice(first, last), diagonal - np.arange(first, last)
        common = _weigh(left.masks[:, i] & right.masks[:, j], weights)
        w = rule(common, left.sizes[:, i], right.sizes[:, j]) * (left.real[:, i] & right.real[:, j])
        below = slice(first + 1, last + 1)
        current[:, below] = np.maximum(np.maximum(previous[:, i], previous[:, below]), older[:, i] + w)
        older, previous, current = previous, current, older
    return previous[:, n]


class _Padded(NamedTuple):
    """One side of a batch, by (pair, position). Padding gains 0, which changes no result."""

    masks: NDArray[np.uint64]
    sizes: NDArray[np.int64]
    real: NDArray[np.bool_]


def _pad(a: Block, b: Block, rows_a: NDArray, rows_b: NDArray) -> tuple[_Padded, _Padded, NDArray | None]:
    """Each pair's bitmasks over its own small vocabulary: the items that both of its sequences hold."""
    sides = a.take(rows_a), b.take(rows_b)
    keys = [ragged.owners(side.code_offsets) << 32 | side.codes for side in sides]
    shared = np.intersect1d(keys[0], keys[1])
    pair = shared >> 32
    bit = np.arange(len(shared)) - np.searchsorted(pair, pair)
    bit_count = int(bit.max(initial=-1)) + 1

    padded = []
    for side, key in zip(sides, keys, strict=True):
        place = np.searchsorted(shared, key)
        bits = np.where(np.append(shared, -1)[place] == key, np.append(bit, -1)[place], -1)
        masks = padded_bitmasks(side.sequence_offsets, side.set_offsets, bits, bit_count)
        real = np.arange(masks.shape[1]) < side.lengths[:, None]
        sizes = np.full(real.shape, side.sizes[0])
        sizes[real] = side.sizes
        padded.append(_Padded(masks, sizes, real))

    weights = None
    if a.weights is not None:
        weights = np.zeros((len(rows_a), masks.shape[2] * WORD_BITS), np.int64)
        weights[pair, bit] = a.weights[shared & 0xFFFFFFFF]
    return padded[0], padded[1], weights


def _weigh(masks: NDArray[np.uint64], weights: NDArray | None) -> NDArray[np.int64]:
    if weights is None:
        return np.bitwise_count(masks).sum(axis=-1, dtype=np.int64)
    members = np.unpackbits(np.ascontiguousarray(masks, "<u8").view(np.uint8), axis=-1, bitorder="little")
    return np.einsum("psb,pb->ps", members, weights)


def _batches(a: Block, b: Block, rows_a: NDArray, rows_b: NDArray) -> list[NDArray]:
    """Groups of pairs whose lengths are alike, so that little is padding, and whose tensors are small."""
    n, m = a.lengths[rows_a], b.lengths[rows_b]
    items_a = np.diff(a.code_offsets)[rows_a]
    items_b = np.diff(b.code_offsets)[rows_b]
    words = np.minimum(np.minimum(items_a, items_b), a.vocabulary) // WORD_BITS + 1
    footprint = (n + m) * words + items_a + items_b
    filled = np.flatnonzero(n * m)
    if len(filled) * n.max(initial=0) * m.max(initial=0) * words.max(initial=0) <= _BATCH_WORDS >> 2:
        kinds = np.zeros(len(filled))
    else:
        kinds = (np.frexp(n)[1] * 64 + np.frexp(m)[1])[filled]
    batches = []
    for kind in np.unique(kinds):
        alike = filled[kinds == kind]
        size = max(1, _BATCH_WORDS // footprint[alike].max())
        batches += [alike[start : start + size] for start in range(0, len(alike), size)]
    return batches
