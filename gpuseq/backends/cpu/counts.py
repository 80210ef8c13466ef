"""The intersection sizes of one set with all the sets of a strip, from an inverted index of the strip.

Each set of the strip lies in a *cell*. An item that many cells hold has a dense row, with a bit for each
cell, and a rare item has a list of its cells. `slots[code]` is 0 for an absent item, `~start` for a row
that starts there in `dense`, and `start << 32 | count` for a list in `places`.

Without weights, the rows are added up in bit planes: one vector holds the ones of all the counts, another
the twos, and so on, so one instruction counts an item in 512 cells. Bit `b` of byte `i` in a group of bytes
stands for cell `b * group_bytes + i` of the group, as that is the order in which the planes unpack to bytes.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.simd.compiling import inlined
from gpuseq.simd.lookups import majority
from gpuseq.simd.vectors import bitcast, convert, load, load_mask, select, splat, store

_CELLS_PER_WEIGHTED_PLACE = 48
"""Adding a weight to this many cells of a dense row takes about as long as one entry of a list."""

_ROWS_AT_ONCE = 28
"""Five bit planes can count up to 31, and rows are added four at a time."""

_EVERY_BIT, _EVERY_PAIR, _EVERY_NIBBLE = 0x5555555555555555, 0x3333333333333333, 0x0F0F0F0F0F0F0F0F
_EVERY_FOURTH_BIT = 0x1111111111111111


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


@inlined
def members(sets: Sets, s: int) -> Any:
    """Where set `s` lies in `codes`. Unsigned indices spare Numba its check for negative ones."""
    return range(np.uint64(sets.set_offsets[np.uint64(s)]), np.uint64(sets.set_offsets[np.uint64(s + 1)]))


@inlined
def index_strip(
    sets: Sets, cell_sets: Any, group_bytes: int, slots: Any, index: Index, place_end: int, dense_end: int
) -> tuple[int, int, int]:
    """Fill `slots` for a strip whose cells hold the sets `cell_sets`, -1 being none, and list its `items`.

    Appends to `places` and, as far as it has room, to `dense`. Returns the item count and the two new ends.
    """
    (items, places, dense), found = index, 0
    for s in cell_sets:
        if s >= 0:
            for member in members(sets, s):
                code = sets.codes[member]
                items[np.uint64(found)] = code
                found += slots[code] == 0
                slots[code] += 1

    weighted, group = len(sets.weights) > 0, 8 * group_bytes
    row_bytes = (len(cell_sets) + group - 1) // group * group_bytes
    # The row at 0 stays zero, for padding. With no `dense` at all, every item gets a list.
    first_dense, dense_end = dense_end, max(dense_end, min(row_bytes, len(dense)))
    room = max(0, (len(dense) - dense_end) // row_bytes)
    least = len(cell_sets) // _CELLS_PER_WEIGHTED_PLACE if weighted else 1 + (len(cell_sets) > group)
    least = least if room else len(cell_sets) + 1
    while found > room:
        wanting = 0
        for code in items[:found]:
            wanting += slots[code] >= least
        if wanting <= room:
            break
        least += least // 2 + 1

    for code in items[:found]:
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
                byte, bit = cell // 8, cell % 8
            for member in members(sets, s):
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
def _add_three(a: Any, b: Any, c: Any) -> Any:
    """Add three bit planes, and return the sum's plane and the carry's."""
    return a ^ b ^ c, majority(a, b, c)


@cache
def counting(counter: np.dtype, weighted: bool, group_bytes: int, based: bool) -> Any:
    """Make `count` for one kind of strip. If `based`, counts start from the bytes of `base`, not from 0."""
    kind, words, span = counter.type, group_bytes // 8, 64 if weighted else group_bytes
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
            if few:
                ones, twos = _add_three(
                    bits(dense, rows[0] + at), bits(dense, rows[1] + at), bits(dense, rows[2] + at)
                )
            for k in range(0 if few else len(rows) // 4):
                four = rows[4 * k :]
                ones, two = _add_three(ones, bits(dense, four[0] + at), bits(dense, four[1] + at))
                ones, another = _add_three(ones, bits(dense, four[2] + at), bits(dense, four[3] + at))
                twos, carry = _add_three(twos, two, another)
                fours, carry = fours ^ carry, fours & carry
                eights, sixteens = eights ^ carry, sixteens | (eights & carry)
            low_even, low_odd = _interleave(ones, twos, 1, _EVERY_BIT)
            high_even, high_odd = _interleave(fours, eights, 1, _EVERY_BIT)
            bits_0_4, bits_2_6 = _interleave(low_even, high_even, 2, _EVERY_PAIR)
            bits_1_5, bits_3_7 = _interleave(low_odd, high_odd, 2, _EVERY_PAIR)
            for bit, nibbles in enumerate((bits_0_4, bits_1_5, bits_2_6, bits_3_7)):
                fifth_bits = (sixteens >> bit) & _EVERY_FOURTH_BIT
                for half, totals in enumerate(_interleave(nibbles, fifth_bits, 4, _EVERY_NIBBLE)):
                    cell = (8 * group + 4 * half + bit) * span
                    before = initial(base, cell) if is_first else load(counts, cell, span)
                    store(counts, cell, before + convert(bitcast(totals, np.uint8), kind))

    @helper
    def add_weighted(counts: Any, base: Any, first: int, last: int, dense: Any, notes: Any, n: int) -> None:
        rows, weights = notes[0], notes[1]
        for cell in range(first // (2 * span) * 2 * span, last, 2 * span):
            left, right = initial(base, cell), initial(base, cell + span)
            for k in range(n):
                left = select(load_mask(dense, 8 * rows[k] + cell, span), left + weights[k], left)
                right = select(load_mask(dense, 8 * rows[k] + cell + span, span), right + weights[k], right)
            store(counts, cell, left)
            store(counts, cell + span, right)

    @helper
    def add_plain(counts: Any, base: Any, first: int, last: int, dense: Any, notes: Any, n: int) -> None:
        rows = notes[0]
        rows[n] = rows[n + 1] = rows[n + 2] = 0
        if n <= 3:
            add_planes(counts, base, first, last, dense, rows, True, True)
        else:
            for start in range(0, n, _ROWS_AT_ONCE):
                some = rows[start : min(start + _ROWS_AT_ONCE, n + 3)]
                add_planes(counts, base, first, last, dense, some, start == 0, False)

    add_dense = add_weighted if weighted else add_plain

    @helper
    def count(
        counts: Any, base: Any, first: int, last: int, sets: Sets, s: int, slots: Any, index: Any, notes: Any
    ) -> None:
        """Set `counts[first:last]` for set `s`; other cells may change too. `notes` is scratch."""
        rows, weights, rare = notes[0], notes[1], notes[2]
        row_count = rare_count = 0
        # A branch on dense or rare would be mispredicted, so each item goes in both lists and one advances.
        for member in members(sets, s):
            code = sets.codes[member]
            slot = slots[code]
            rows[np.uint64(row_count)], rare[np.uint64(rare_count)] = ~slot, code
            if weighted:
                weights[np.uint64(row_count)] = sets.weights[code]
            row_count += slot < 0
            rare_count += slot > 0
        add_dense(counts, base, first, last, index.dense, notes, row_count)
        for k in range(rare_count):
            code = np.uint32(rare[k])
            start, weight = slots[code] >> 32, sets.weights[code] if weighted else 1
            for place in range(start, start + (slots[code] & 0xFFFFFFFF)):
                counts[index.places[np.uint64(place)]] += weight

    return count
