"""A bound on the Jaccard gain of every pair of a tile, at a small part of the cost of the gains.

Let `h_a[t]` be the sum of `weight(t) / size(A)` over the sets A of `a` that hold item t. The similarity of A
and B is at most the sum, over their common items, of the smaller of those two shares. No alignment uses a set
twice, so its similarities add up to at most `u = sum over t of min(h_a[t], h_b[t])`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cpu.counts import Sets, members
from gpuseq.backends.cpu.output import distance_from_gain
from gpuseq.backends.cpu.prepared import sets_of
from gpuseq.backends.cpu.scratch import slots_for
from gpuseq.measure.blocks import Block
from gpuseq.measure.costs import UNIT
from gpuseq.measure.scoring import Terms
from gpuseq.sequences import ragged
from gpuseq.simd.compiling import compiled
from gpuseq.simd.vectors import load, lowest_bit, minimum, set_bits, splat, store

_SPAN = 64
_DENSE_SHARE = 32  # an item gets a dense row if at least one sequence in this many holds it


class Prices(NamedTuple):
    """The time to score a pair exactly: a fixed part, and one for each streamed set, item and cell."""

    pair: float
    set: float
    item: float
    cell: float


class Histograms(NamedTuple):
    """For each sequence, its distinct items and their shares `h`, rounded up to whole units."""

    offsets: NDArray[np.int64]
    codes: NDArray[np.uint32]
    shares: NDArray[np.int32]


class Postings(NamedTuple):
    """The histograms, inverted. The item `items[k - 1]` has either a list of owners and shares that starts at
    `offsets[k]`, or a row of `dense` that starts at `rows[k]`. `k = 0` stands for any other item.
    """

    items: NDArray[np.uint32]
    offsets: NDArray[np.int64]
    owners: NDArray[np.uint32]
    shares: NDArray[np.int32]
    rows: NDArray[np.int64]
    dense: NDArray[np.int32]


def fits(block: Block) -> bool:
    """Whether the block has any set, and its sums of shares stay within 32 bits."""
    return len(block.sizes) > 0 and int(block.lengths.max()) * UNIT + len(block.codes) < 2**31


def survivors(
    a: Block, b: Block, cutoff_a: NDArray, cutoff_b: NDArray, terms: Terms, prices: Prices, budget: float
) -> tuple[NDArray, NDArray] | None:
    """The pairs whose bound is within either side's cut-off; None if they would cost more than `budget`."""
    postings = b.prepared.get_bulky("postings", lambda: _invert(histograms(b)))
    price_of_set = prices.set + prices.item * len(b.codes) / len(b.sizes)
    found = _survivors(
        histograms(a), postings, a.lengths, b.lengths, cutoff_a, cutoff_b,
        terms, prices._replace(set=price_of_set), budget, slots_for(b),
    )  # fmt: skip
    return None if (found[:1] < 0).any() else np.divmod(found, len(b))


def histograms(block: Block) -> Histograms:
    def build() -> Histograms:
        offsets, codes = np.zeros(len(block) + 1, np.int64), np.empty(len(block.codes) + 1, np.uint32)
        shares = np.empty(len(codes), np.int32)
        _add_shares(sets_of(block), block.sizes, slots_for(block), offsets, codes, shares)
        return Histograms(offsets, codes[: offsets[-1]].copy(), shares[: offsets[-1]].copy())

    return block.prepared.get_bulky("histograms", build)


@compiled(_nrt=False)
def _add_shares(sets: Sets, sizes: Any, sums: Any, offsets: Any, codes: Any, shares: Any) -> None:
    found = 0
    for sequence in range(len(offsets) - 1):
        for s in range(sets.sequence_offsets[sequence], sets.sequence_offsets[sequence + 1]):
            for member in members(sets, s):
                code = codes[found] = sets.codes[member]
                found += sums[code] == 0
                weight = sets.weights[code] if len(sets.weights) else 1
                sums[code] += int(UNIT * (weight / max(sizes[s], 1))) + 1
        offsets[sequence + 1] = found
        for k in range(offsets[sequence], found):
            shares[k], sums[codes[k]] = sums[codes[k]], 0


def _invert(by_sequence: Histograms) -> Postings:
    count = len(by_sequence.offsets) - 1
    order = np.argsort(by_sequence.codes)
    owners, shares = ragged.owners(by_sequence.offsets)[order].astype(np.uint32), by_sequence.shares[order]
    items, holders = np.unique(by_sequence.codes[order], return_counts=True)
    is_dense = holders * _DENSE_SHARE >= count
    rows, in_dense = np.cumsum(is_dense) - 1, np.repeat(is_dense, holders)
    dense = np.zeros((is_dense.sum(), -(-count // _SPAN) * _SPAN), np.int32)
    dense[np.repeat(rows, holders)[in_dense], owners[in_dense]] = shares[in_dense]
    offsets = ragged.offsets_of(np.append(0, holders * ~is_dense))
    starts = np.append(-1, np.where(is_dense, rows * dense.shape[1], -1))
    return Postings(items, offsets, owners[~in_dense], shares[~in_dense], starts, dense)


@compiled
def _survivors(
    a: Histograms, b: Postings, n: Any, m: Any, cutoff_a: Any, cutoff_b: Any,
    terms: Terms, prices: Prices, budget: float, slots: Any,
) -> Any:  # fmt: skip
    """The pairs as `i * len(m) + j`; or a lone -1, as soon as their cost runs well ahead of the budget."""
    for k, code in enumerate(b.items):
        slots[code] = k + 1
    found, count, spent = np.empty(int(budget / prices.pair) + len(m) + 1, np.int64), 0, 0.0
    u, flags = np.empty(b.dense.shape[1], np.int32), np.zeros(b.dense.shape[1], np.uint8)
    rows, shares = np.empty(len(b.dense) + 1, np.int64), np.empty(len(b.dense) + 1, np.int32)
    # Two aligned sets gain this much on top of their similarity; one unit allows for rounding.
    flat = max(terms.per_pair - UNIT, 0) + 1
    for i in range(len(n)):
        row_count = 0
        for entry in range(a.offsets[i], a.offsets[i + 1]):
            k = slots[a.codes[entry]]
            rows[row_count], shares[row_count] = b.rows[k], a.shares[entry]
            row_count += b.rows[k] >= 0
        for j in range(0, len(u), _SPAN):
            total = splat(0, np.int32, _SPAN)
            for k in range(row_count):
                total += minimum(load(b.dense, rows[k] + j, _SPAN), shares[k])
            store(u, j, total)
        for entry in range(a.offsets[i], a.offsets[i + 1]):
            k, share = slots[a.codes[entry]], a.shares[entry]
            for place in range(np.uint64(b.offsets[k]), np.uint64(b.offsets[k + 1])):
                u[b.owners[place]] += min(share, b.shares[place])
        for j in range(len(m)):
            shorter = min(n[i], m[j])
            gain = min(shorter * flat + u[j], shorter * terms.per_pair)
            bound = np.float32(distance_from_gain(gain, n[i], m[j], 0, 0, terms))
            flags[j] = bound <= max(cutoff_a[i], cutoff_b[j])
        for start in range(0, len(flags), _SPAN):
            close = set_bits(load(flags, start, _SPAN) > 0)
            while close:
                j = start + lowest_bit(close)
                close &= close - 1
                found[count] = i * len(m) + j
                count += 1
                spent += prices.pair + (prices.set + prices.cell * n[i]) * m[j]
        if spent > budget * min(1.0, 0.1 + 1.5 * (i + 1) / len(n)):
            found[0], count = -1, 1
            break
    for code in b.items:
        slots[code] = 0
    return found[:count]
