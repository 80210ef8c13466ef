"""A bound on the Jaccard gain of every pair of a tile, at a small part of the cost of the gains.

Let `h_a[t]` be the sum of `weight(t) / size(A)` over the sets A of `a` that hold item t. The similarity of A
and B is at most the sum, over their common items, of the smaller of those two shares. No alignment uses a set
twice, so its similarities add up to at most `u = sum over t of min(h_a[t], h_b[t])`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cpu.compiling import compiled
from gpuseq.backends.cpu.counts import Sets, members
from gpuseq.backends.cpu.output import distance_from_gain
from gpuseq.backends.cpu.panel import sets_of
from gpuseq.backends.cpu.scratch import slots_for
from gpuseq.blocks import Block
from gpuseq.costs import UNIT
from gpuseq.scoring import Terms

_DENSE_SHARE = 16
"""An item that one sequence in this many holds gets a dense row."""


class Histograms(NamedTuple):
    """By sequence, its distinct items and their `h` in units, rounded up."""

    offsets: NDArray[np.int64]
    codes: NDArray[np.uint32]
    shares: NDArray[np.int32]

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self)


class Postings(NamedTuple):
    """The same by item: `items[k]` has the row `dense[rows[k]]` if it has no entries in `owners`."""

    items: NDArray[np.uint32]
    offsets: NDArray[np.int64]
    owners: NDArray[np.uint32]
    shares: NDArray[np.int32]
    rows: NDArray[np.int64]
    dense: NDArray[np.int32]

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self)


def fits(block: Block) -> bool:
    """Whether sums of shares stay within 32 bits."""
    return int(block.lengths.max()) * UNIT + len(block.codes) < 2**31


def histograms(block: Block) -> Histograms:
    offsets, codes = np.zeros(len(block) + 1, np.int64), np.empty(len(block.codes) + 1, np.uint32)
    shares = np.empty(len(codes), np.int32)
    _histograms(sets_of(block), block.sizes, slots_for(block), offsets, codes, shares)
    return Histograms(offsets, codes[: offsets[-1]].copy(), shares[: offsets[-1]].copy())


@compiled(_nrt=False)
def _histograms(sets: Sets, sizes: Any, sums: Any, offsets: Any, codes: Any, shares: Any) -> None:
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


def postings(by_sequence: Histograms) -> Postings:
    count = len(by_sequence.offsets) - 1
    order = np.argsort(by_sequence.codes)
    owners, shares = (
        np.repeat(np.arange(count, dtype=np.uint32), np.diff(by_sequence.offsets))[order],
        by_sequence.shares[order],
    )
    items, holders = np.unique(by_sequence.codes[order], return_counts=True)
    is_dense = holders * _DENSE_SHARE >= count
    rows, in_dense = np.cumsum(is_dense) - 1, np.repeat(is_dense, holders)
    dense = np.zeros((is_dense.sum(), count), np.int32)
    dense[np.repeat(rows, holders)[in_dense], owners[in_dense]] = shares[in_dense]
    offsets = np.append(0, np.cumsum(holders * ~is_dense))
    return Postings(items, offsets, owners[~in_dense], shares[~in_dense], rows, dense)


@compiled
def survivors(
    a: Histograms, b: Postings, n: Any, m: Any, reach_a: Any, reach_b: Any,
    terms: Terms, pair_cost: int, set_cost: int, budget: int, slots: Any,
) -> Any:  # fmt: skip
    """The pairs, as `i * len(m) + j`, whose bound is within either side's reach; or a lone -1.

    It gives up as soon as the pairs so far, at `pair_cost + set_cost * m + n * m` each, run well ahead of `budget`.
    """
    for k, code in enumerate(b.items):
        slots[code] = k + 1
    found, count, spent = np.empty(budget // pair_cost + len(m) + 1, np.int64), 0, 0
    u, close = np.empty(len(m), np.int32), np.zeros((len(m) + 7) // 8, np.uint64)
    flags = close.view(np.uint8)
    # What an aligned pair gains beside its similarity, with one unit for rounding.
    flat = max(terms.per_pair - UNIT, 0) + 1
    for i in range(len(n)):
        u[:] = 0
        for entry in range(a.offsets[i], a.offsets[i + 1]):
            k, share = slots[a.codes[entry]] - 1, a.shares[entry]
            if k < 0:
                continue
            if b.offsets[k] == b.offsets[k + 1]:
                row = b.dense[b.rows[k]]
                for j in range(len(m)):
                    u[j] += min(share, row[j])
            for place in range(np.uint64(b.offsets[k]), np.uint64(b.offsets[k + 1])):
                u[b.owners[place]] += min(share, b.shares[place])
        for j in range(len(m)):
            shorter = min(n[i], m[j])
            gain = min(shorter * flat + u[j], shorter * terms.per_pair)
            flags[j] = np.float32(distance_from_gain(gain, n[i], m[j], 0, 0, terms)) <= max(
                reach_a[i], reach_b[j]
            )
        for word in range(len(close)):
            if close[word]:
                for j in range(8 * word, 8 * word + 8):
                    if flags[j]:
                        found[count] = i * len(m) + j
                        count += 1
                        spent += pair_cost + (set_cost + n[i]) * m[j]
        if spent > budget * min(1.0, 0.1 + 1.5 * (i + 1) / len(n)):
            found[0], count = -1, 1
            break
    for code in b.items:
        slots[code] = 0
    return found[:count]
