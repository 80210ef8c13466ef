"""The recurrence, in NumPy. `G[i, j]` is the most that aligning i sets of `a` with j sets of `b` can gain:

    G[i, j] = max(G[i-1, j], G[i, j-1], G[i-1, j-1] + w(a_i, b_j)),    G = 0 on both borders

The cells of one anti-diagonal depend only on the two anti-diagonals before it. So `wavefront` computes each
with a few array operations, for many pairs at once. The rest of this file pads those pairs into tensors.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.protocol import Backend, TileLimits
from gpuseq.backends.row_scan import RowScanBackend
from gpuseq.backends.threads import Threads
from gpuseq.measure.blocks import Block
from gpuseq.measure.gains import GainRule
from gpuseq.sequences import ragged
from gpuseq.sequences.bitmasks import WORD_BITS, padded_bitmasks
from gpuseq.support.thresholds import thresholds

_BATCH_WORDS = 1 << 19

# Roughly how long an item, a word of bitmask and an anti-diagonal take, where a cell takes 1.
_ITEM, _WORD, _DIAGONAL = 2, 1 / 16, 300


def wavefront(
    a: "_Padded", b: "_Padded", weights: NDArray | None, rule: GainRule, threads: Threads
) -> NDArray:
    """`G[n, m]` for a batch of pairs."""
    (pairs, n), m = a.real.shape, b.real.shape[1]
    # Three anti-diagonals of G in turn, each indexed by row. Row 0 is the border.
    older, previous, current = np.zeros((3, pairs, n + 1), np.int64)
    for diagonal in range(n + m - 1):
        threads.raise_if_cancelled()
        first, last = max(0, diagonal - m + 1), min(diagonal + 1, n)
        i, j = slice(first, last), diagonal - np.arange(first, last)
        common = _weigh(a.masks[:, i] & b.masks[:, j], weights)
        cost = rule.source.costs(common, a.keys[:, i], b.keys[:, j])
        w = (a.credits[:, i] + b.credits[:, j] - cost) * (a.real[:, i] & b.real[:, j])
        if rule.timing is not None:
            w = rule.timing.lowered(w, a.times[:, i], b.times[:, j])
        below = slice(first + 1, last + 1)
        current[:, below] = np.maximum(np.maximum(previous[:, i], previous[:, below]), older[:, i] + w)
        older, previous, current = previous, current, older
    return previous[:, n]


class NumpyBackend(Backend):
    name = "numpy"
    limits = TileLimits(sequences=128, sets=1 << 13, items=1 << 16)

    def paired_gains(
        self, a: Block, b: Block, rows_a: NDArray, rows_b: NDArray, rule: GainRule, threads: Threads
    ) -> NDArray[np.int64]:
        gains = np.zeros(len(rows_a), np.int64)
        by_set = [
            (rule.source.keys_a(a.sizes), rule.credit_a(a.sizes), a.times),
            (rule.source.keys_b(b.sizes), rule.credit_b(b.sizes), b.times),
        ]
        # The row scan skips the cells that time rules out, which in a long pair may be nearly all.
        is_long = np.minimum(a.lengths[rows_a], b.lengths[rows_b]) >= thresholds().long_timed_pair
        scanned = is_long & (rule.timing is not None)
        if scanned.any():
            gains[scanned] = RowScanBackend().paired_gains(
                a, b, rows_a[scanned], rows_b[scanned], rule, threads
            )
        for batch in _batches(a, b, rows_a, rows_b, ~scanned):
            gains[batch] = wavefront(*_pad(a, b, rows_a[batch], rows_b[batch], by_set), rule, threads)
        return gains


def time_beside_cells(a: Block, b: Block, cells: float, pairs: float) -> float:
    """The time, in cells, that large sets and long sequences take here beyond their `cells`."""
    items = [len(side.codes) / max(len(side), 1) for side in (a, b)]
    words = min(*items, a.vocabulary) / WORD_BITS
    diagonals = int(a.lengths.max(initial=0) + b.lengths.max(initial=0))
    return _ITEM * pairs * sum(items) + _WORD * cells * words + _DIAGONAL * diagonals


class _Padded(NamedTuple):
    """One side of a batch, by (pair, position). Padding gains 0, which changes no result."""

    masks: NDArray[np.uint64]
    keys: NDArray
    credits: NDArray[np.int64]
    real: NDArray[np.bool_]
    times: Any


def _pad(
    a: Block, b: Block, rows_a: NDArray, rows_b: NDArray, by_set: list[tuple]
) -> tuple[_Padded, _Padded, NDArray | None]:
    """Each pair's bitmasks over its own small vocabulary: the items that both of its sequences hold.

    `by_set` has the keys, credits and times of all the sets of each side.
    """
    sides = a.take(rows_a), b.take(rows_b)
    # A pair's number above an item's code, for each item of each side.
    holdings = [ragged.owners(side.code_offsets) << 32 | side.codes for side in sides]
    shared = np.intersect1d(holdings[0], holdings[1])
    pair = shared >> 32
    bit = np.arange(len(shared)) - np.searchsorted(pair, pair)
    bit_count = int(bit.max(initial=-1)) + 1

    padded = []
    starts = a.sequence_offsets[rows_a], b.sequence_offsets[rows_b]
    for side, held, first_sets, (keys, credits, times) in zip(sides, holdings, starts, by_set, strict=True):
        place = np.searchsorted(shared, held)
        bits = np.where(np.append(shared, -1)[place] == held, np.append(bit, -1)[place], -1)
        masks = padded_bitmasks(side.sequence_offsets, side.set_offsets, bits, bit_count)
        real = np.arange(masks.shape[1]) < side.lengths[:, None]
        sets = (first_sets[:, None] + np.arange(masks.shape[1])) * real
        padded.append(_Padded(masks, keys[sets], credits[sets], real, None if times is None else times[sets]))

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


def _batches(a: Block, b: Block, rows_a: NDArray, rows_b: NDArray, wanted: NDArray) -> list[NDArray]:
    """Groups of pairs whose lengths are alike, so that little is padding, and whose tensors are small."""
    n, m = a.lengths[rows_a], b.lengths[rows_b]
    items_a = np.diff(a.code_offsets)[rows_a]
    items_b = np.diff(b.code_offsets)[rows_b]
    words = np.minimum(np.minimum(items_a, items_b), a.vocabulary) // WORD_BITS + 1
    footprint = (n + m) * words + items_a + items_b
    filled = np.flatnonzero(n * m * wanted)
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
