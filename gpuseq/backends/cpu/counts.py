"""The intersection sizes of one set with all the sets of a strip, from an inverted index of the strip.

Each set of the strip lies in a *cell*. An item that many cells hold has a dense row, with a bit for each
cell, and a rare item has a list of its cells. `slots[code]` is 0 for an absent item, `~start` for a row
that starts there in `dense`, and `start << 32 | count` for a list in `places`.

Without weights, the rows are added up in bit planes: one vector holds the ones of all the counts, another
the twos, and so on, so one instruction counts an item in 512 cells. Bit `b` of byte `i` in a group of bytes
stands for cell `b * group_bytes + i` of the group, as that is the order in which the planes unpack to bytes.

With weights, four rows give each cell four bits, which pick one of the 16 sums of those items' weights. A
group is then 16 words of 32 bits, and bit `b` of word `i` stands for cell `16 * b + i`.

Weights that are counted in bytes go *by subsets*: the set has up to five items, each item's row is a bit
plane by itself, and so a cell's count says which of the items it holds.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.simd.compiling import inlined
from gpuseq.simd.hints import keep_rolled, prefetch
from gpuseq.simd.lookups import majority, subset_sums
from gpuseq.simd.vectors import bitcast, convert, load, splat, store

COPIED = 16
"""A list's cells are copied this many at a time. Most lists then take one step, which is easy to predict."""

_WEIGHTED_GROUP_BYTES, _WORDS = 64, 16

_ROWS_AT_ONCE = 28
"""Five bit planes can count up to 31, and rows are added four at a time."""

# Given plain constants, Numba would compile a helper again for each.
_YES, _NO = np.array([True, False])
_ONE, _TWO, _FOUR = np.array([1, 2, 4], np.int64)
_EVERY_BIT, _EVERY_PAIR, _EVERY_NIBBLE, _EVERY_FOURTH_BIT = 0x0101010101010101 * np.array(
    [0x55, 0x33, 0xF, 0x11], np.int64
)


class Sets(NamedTuple):
    """The arrays of a block, as kernels take them. `weights` is empty where every item weighs 1."""

    sequence_offsets: NDArray[np.int64]
    set_offsets: NDArray[np.int64]
    codes: NDArray[np.uint32]
    weights: NDArray[np.int64]


class Index(NamedTuple):
    items: NDArray[np.uint32]  # the distinct items
    places: NDArray[np.uint16]  # the lists of cells of the rare ones
    dense: NDArray[np.uint8]  # the rows of bits of the others


class Notes(NamedTuple):
    """Room for `count`."""

    by_item: NDArray[np.int64]  # three lists, each as long as any one set and a little padding
    cells: NDArray[np.uint16]  # the lists of all the set's rare items, end to end
    weights: NDArray  # beside each of those cells, its item's weight


@inlined
def members(sets: Sets, s: int) -> Any:
    """Where set `s` lies in `codes`. Unsigned indices spare Numba its check for negative ones."""
    return range(np.uint64(sets.set_offsets[np.uint64(s)]), np.uint64(sets.set_offsets[np.uint64(s + 1)]))


@inlined
def index_strip(
    sets: Sets, cell_sets: Any, group_bytes: int, least: int, slots: Any, index: Index, place_end: int,
    dense_end: int,
) -> tuple[int, int, int]:  # fmt: skip
    """Fill `slots` for a strip whose cells hold the sets `cell_sets`, -1 being none, and list its `items`.

    An item that at `least` so many cells hold is appended to `dense`, as far as that has room, and any other
    to `places`. Returns the item count and the two new ends.
    """
    (items, places, dense), found = index, 0
    for s in cell_sets:
        if s >= 0:
            for member in members(sets, s):
                keep_rolled()
                code = sets.codes[member]
                items[np.uint64(found)] = code
                found += slots[code] == 0
                slots[code] += 1

    weighted = len(sets.weights) > 0
    group_bytes = _WEIGHTED_GROUP_BYTES if weighted else group_bytes
    group = 8 * group_bytes
    row_bytes = (len(cell_sets) + group - 1) // group * group_bytes
    # The row at 0 stays zero, for padding. With no `dense` at all, every item gets a list.
    first_dense, dense_end = dense_end, max(dense_end, row_bytes * (len(dense) > 0))
    room = max(0, (len(dense) - dense_end) // row_bytes)
    least = least if room else len(cell_sets) + 1
    while found > room:
        wanting = 0
        for code in items[:found]:
            keep_rolled()
            wanting += slots[code] >= least
        if wanting <= room:
            break
        least += least // 2 + 1

    for code in items[:found]:
        keep_rolled()
        count = slots[code]
        is_dense = count >= least
        slots[code] = ~dense_end if is_dense else place_end << 32
        dense_end += row_bytes * is_dense
        place_end += count * (not is_dense)
    for byte in range(first_dense, dense_end):
        dense[np.uint64(byte)] = 0

    for cell, s in enumerate(cell_sets):
        if s >= 0:
            byte, bit = cell // group * group_bytes + cell % group_bytes, cell // group_bytes % 8
            if weighted:
                bit = cell % group // _WORDS
                byte, bit = cell // group * group_bytes + cell % _WORDS * 4 + bit // 8, bit % 8
            for member in members(sets, s):
                keep_rolled()
                code = sets.codes[member]
                slot = slots[code]
                if slot < 0:
                    dense[np.uint64(~slot + byte)] |= 1 << bit
                else:
                    places[np.uint64((slot >> 32) + (slot & 0xFFFFFFFF))] = cell
                    slots[code] = slot + 1
    return found, place_end, dense_end


@inlined
def _interleave(low: Any, high: Any, shift: int, mask: int) -> Any:
    """Join fields of `shift` bits into fields twice as wide: the even ones, and the odd ones."""
    return (low & mask) | ((high << shift) & ~mask), ((low >> shift) & mask) | (high & ~mask)


@inlined
def _nibbles(first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Of four bit planes, four vectors. Nibble `k` of vector `j` has each plane's bit `4 * k + j`."""
    low_even, low_odd = _interleave(first, second, _ONE, _EVERY_BIT)
    high_even, high_odd = _interleave(third, fourth, _ONE, _EVERY_BIT)
    bits_0_4, bits_2_6 = _interleave(low_even, high_even, _TWO, _EVERY_PAIR)
    bits_1_5, bits_3_7 = _interleave(low_odd, high_odd, _TWO, _EVERY_PAIR)
    return bits_0_4, bits_1_5, bits_2_6, bits_3_7


@inlined
def _add_three(a: Any, b: Any, c: Any) -> Any:
    """Add three bit planes, and return the sum's plane and the carry's."""
    return a ^ b ^ c, majority(a, b, c)


@cache
def counting(counter: np.dtype, weighted: bool, group_bytes: int, based: bool) -> Any:
    """Make `count` for one kind of strip. If `based`, counts start from the bytes of `base`, not from 0."""
    by_subsets, by_sums = weighted and counter == np.uint8, weighted and counter != np.uint8
    kind, span = counter.type, _WEIGHTED_GROUP_BYTES if by_sums else group_bytes
    words, padding = span // 8, 8 if by_subsets else 4
    helper = inlined(variant=(counter, weighted, group_bytes, based))

    @helper
    def initial(base: Any, cell: int) -> Any:
        return convert(load(base, cell, span), kind) if based else splat(0, kind, span)

    @helper
    def bits(dense: Any, start: int) -> Any:
        return bitcast(load(dense, start, span), np.uint64)

    @helper
    def add_planes(
        counts: Any, base: Any, first: int, last: int, dense: Any, rows: Any, is_first: bool, few: bool
    ) -> None:
        """Add three rows if `few`, which lets the compiler drop the high planes, or else a multiple of 4."""
        for group in range(first // (8 * span), (last + 8 * span - 1) // (8 * span)):
            ones = twos = fours = eights = sixteens = splat(0, np.uint64, words)
            at = group * span
            if by_subsets:
                ones, twos, fours = (
                    bits(dense, rows[0] + at),
                    bits(dense, rows[1] + at),
                    bits(dense, rows[2] + at),
                )
                eights, sixteens = bits(dense, rows[3] + at), bits(dense, rows[4] + at)
            elif few:
                ones, twos = _add_three(
                    bits(dense, rows[0] + at), bits(dense, rows[1] + at), bits(dense, rows[2] + at)
                )
            for k in range(0 if few else len(rows) // 4):
                keep_rolled()
                four = rows[4 * k :]
                ones, two = _add_three(ones, bits(dense, four[0] + at), bits(dense, four[1] + at))
                ones, another = _add_three(ones, bits(dense, four[2] + at), bits(dense, four[3] + at))
                twos, carry = _add_three(twos, two, another)
                fours, carry = fours ^ carry, fours & carry
                eights, sixteens = eights ^ carry, sixteens | (eights & carry)
            for bit, nibbles in enumerate(_nibbles(ones, twos, fours, eights)):
                fifth_bits = (sixteens >> bit) & _EVERY_FOURTH_BIT
                for half, totals in enumerate(_interleave(nibbles, fifth_bits, _FOUR, _EVERY_NIBBLE)):
                    cell = (8 * group + 4 * half + bit) * span
                    before = initial(base, cell) if is_first else load(counts, cell, span)
                    store(counts, cell, before + convert(bitcast(totals, np.uint8), kind))

    @helper
    def add_four_weights(
        counts: Any, first: int, last: int, dense: Any, rows: Any, weights: Any, is_first: bool
    ) -> None:
        a, b = splat(weights[0], kind, _WORDS), splat(weights[1], kind, _WORDS)
        c, d = splat(weights[2], kind, _WORDS), splat(weights[3], kind, _WORDS)
        for group in range(first // (8 * span), (last + 8 * span - 1) // (8 * span)):
            at = group * span
            chosen = _nibbles(
                bits(dense, rows[0] + at),
                bits(dense, rows[1] + at),
                bits(dense, rows[2] + at),
                bits(dense, rows[3] + at),
            )
            for nibble in range(min(8, (last - 8 * at + span - 1) // span)):
                for j, nibbles in enumerate(chosen):
                    cell = 8 * at + nibble * span + j * _WORDS
                    sums = subset_sums(a, b, c, d, bitcast(nibbles, np.uint32) >> 4 * nibble)
                    store(counts, cell, sums if is_first else sums + load(counts, cell, _WORDS))

    @helper
    def count(
        counts: Any,
        base: Any,
        first: int,
        last: int,
        sets: Sets,
        s: int,
        slots: Any,
        index: Any,
        notes: Notes,
    ) -> None:
        """Set `counts[first:last]` for set `s`; other cells may change too."""
        rows, weights, rare = notes.by_item[0], notes.by_item[1], notes.by_item[2]
        row_count = rare_count = listed = 0
        # A branch on dense or rare would be mispredicted, so each item goes in both lists and one advances.
        for member in members(sets, s):
            keep_rolled()
            code = sets.codes[member]
            slot = slots[code]
            rows[np.uint64(row_count)], rare[np.uint64(rare_count)] = ~slot, code
            if by_sums:
                weights[np.uint64(row_count)] = sets.weights[code]
            if by_subsets:
                rows[np.uint64(row_count)], weights[np.uint64(rare_count)] = max(~slot, 0), 1 << row_count
            prefetch(index.places, slot >> 32)
            row_count += by_subsets or slot < 0
            rare_count += slot > 0
        store(rows, row_count, splat(0, np.int64, padding))
        dense = index.dense
        if by_sums:
            add_four_weights(counts, first, last, dense, rows, weights, _YES)
            for k in range(4, row_count, 4):
                add_four_weights(counts, first, last, dense, rows[k:], weights[k:], _NO)
        elif by_subsets or row_count <= 3:
            add_planes(counts, base, first, last, dense, rows, _YES, _YES)
        else:
            for k in range(0, row_count, _ROWS_AT_ONCE):
                some = rows[k : min(k + _ROWS_AT_ONCE, row_count + 3)]
                add_planes(counts, base, first, last, dense, some, k == 0, _NO)
        for k in range(rare_count):
            code = np.uint32(rare[k])
            start, holders = slots[code] >> 32, slots[code] & 0xFFFFFFFF
            for part in range(0, holders, COPIED):
                keep_rolled()
                store(notes.cells, listed + part, load(index.places, start + part, COPIED))
                if weighted:
                    store(
                        notes.weights,
                        listed + part,
                        splat(weights[k] if by_subsets else sets.weights[code], kind, COPIED),
                    )
            listed += holders
        for k in range(np.uint64(listed)):
            keep_rolled()
            counts[notes.cells[k]] += notes.weights[k] if weighted else 1

    return count
