"""Intersection sizes of one set against a whole strip of sets, from an inverted index of the strip.

An item that recurs in the strip has a *dense* row: a bit for each cell. A rare one has a *sparse* list of
its cells. `slots[code]` says which: 0 for an absent item, `~start` into `dense`, or `start << 32 | count`
into `places`.

Without weights, dense rows are summed as bit planes, so one instruction counts an item in 512 cells. Bit
`b` of byte `i` of a group then stands for the group's cell `b * group_bytes + i`, because that is the order
in which shifts and masks turn the planes back into bytes.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cpu.compiling import inlined
from gpuseq.backends.cpu.vectors import bitcast, convert, load, load_mask, select, splat, store

MAX_DENSE_ROWS = 8192
_CELLS_PER_WEIGHTED_PLACE = 48
"""Adding a weight along this much of a dense row costs about as much as one sparse addition."""

_PLANE_CAPACITY = 15
_EVERY_BIT, _EVERY_PAIR, _EVERY_NIBBLE = 0x5555555555555555, 0x3333333333333333, 0x0F0F0F0F0F0F0F0F


class Sets(NamedTuple):
    """The arrays of a block, as kernels take them. `weights` is empty where every item weighs 1."""

    sequence_offsets: NDArray[np.int64]
    set_offsets: NDArray[np.int64]
    codes: NDArray[np.uint32]
    weights: NDArray[np.int64]


@inlined
def members(sets: Sets, s: int) -> Any:
    """Where set `s` lies in `codes`. Unsigned indices spare Numba its check for negative ones."""
    return range(np.uint64(sets.set_offsets[np.uint64(s)]), np.uint64(sets.set_offsets[np.uint64(s + 1)]))


@inlined
def index_strip(
    sets: Sets, cell_sets: Any, group_bytes: int, slots: Any, items: Any,
    places: Any, place_end: int, dense: Any, dense_end: int,
) -> tuple[int, int, int]:  # fmt: skip
    """Fill `slots` for a strip whose cells hold the sets `cell_sets`, -1 being none, and list its `items`.

    Appends to `places` and, as far as it has room, to `dense`. Returns the item count and the two new ends.
    """
    found = 0
    for s in cell_sets:
        if s >= 0:
            for member in members(sets, s):
                code = sets.codes[member]
                items[np.uint64(found)] = code
                found += slots[code] == 0
                slots[code] += 1

    weighted, group = len(sets.weights) > 0, 8 * group_bytes
    row_bytes = (len(cell_sets) + group - 1) // group * group_bytes
    room = min(MAX_DENSE_ROWS, (len(dense) - dense_end) // row_bytes)
    least = len(cell_sets) // _CELLS_PER_WEIGHTED_PLACE if weighted else 1 + (len(cell_sets) > group)
    while found > room:
        wanting = 0
        for code in items[:found]:
            wanting += slots[code] >= least
        if wanting <= room:
            break
        least += least // 2 + 1

    first_dense = dense_end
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


@cache
def counting(counter: np.dtype, weighted: bool, group_bytes: int, based: bool) -> Any:
    """`count`, for one kind of strip. Where `based`, counts start from the bytes of `base` and not from 0."""
    kind, words, helper = (
        counter.type,
        group_bytes // 8,
        inlined(variant=(counter, weighted, group_bytes, based)),
    )
    span = 64 if weighted else group_bytes

    @helper
    def initial(base: Any, cell: int) -> Any:
        return convert(load(base, cell, span), kind) if based else splat(0, kind, span)

    @helper
    def add_bytes(counts: Any, base: Any, cell: int, nibbles: Any, is_first: bool) -> None:
        before = initial(base, cell) if is_first else load(counts, cell, span)
        store(counts, cell, before + convert(bitcast(nibbles & _EVERY_NIBBLE, np.uint8), kind))

    @helper
    def add_planes(
        counts: Any, base: Any, first: int, last: int, dense: Any, rows: Any, is_first: bool, few: bool
    ) -> None:
        for group in range(first // (8 * span), (last + 8 * span - 1) // (8 * span)):
            ones = twos = fours = eights = splat(0, np.uint64, words)
            for row in rows:
                carry = bitcast(load(dense, row + group * span, span), np.uint64)
                ones, carry = ones ^ carry, ones & carry
                twos, carry = twos ^ carry, twos & carry
                if not few:
                    fours, eights = fours ^ carry, eights | (fours & carry)
            low_even, low_odd = _interleave(ones, twos, 1, _EVERY_BIT)
            high_even, high_odd = _interleave(fours, eights, 1, _EVERY_BIT)
            bits_0_4, bits_2_6 = _interleave(low_even, high_even, 2, _EVERY_PAIR)
            bits_1_5, bits_3_7 = _interleave(low_odd, high_odd, 2, _EVERY_PAIR)
            for bit, nibbles in enumerate((bits_0_4, bits_1_5, bits_2_6, bits_3_7)):
                add_bytes(counts, base, (8 * group + bit) * span, nibbles, is_first)
                add_bytes(counts, base, (8 * group + bit + 4) * span, nibbles >> 4, is_first)

    if weighted:

        @helper
        def add_dense(
            counts: Any, base: Any, first: int, last: int, dense: Any, rows: Any, weights: Any
        ) -> None:
            for cell in range(first // (2 * span) * 2 * span, last, 2 * span):
                left, right = initial(base, cell), initial(base, cell + span)
                for k, row in enumerate(rows):
                    left = select(load_mask(dense, 8 * row + cell, span), left + weights[k], left)
                    right = select(load_mask(dense, 8 * row + cell + span, span), right + weights[k], right)
                store(counts, cell, left)
                store(counts, cell + span, right)
    else:

        @helper
        def add_dense(
            counts: Any, base: Any, first: int, last: int, dense: Any, rows: Any, weights: Any
        ) -> None:
            if len(rows) > 3:
                add_planes(counts, base, first, last, dense, rows[:_PLANE_CAPACITY], True, False)
            elif len(rows):  # two planes stay zero, and the compiler drops their work
                add_planes(counts, base, first, last, dense, rows, True, True)
            else:
                for cell in range(first // span * span, last, span):
                    store(counts, cell, initial(base, cell))
            for start in range(_PLANE_CAPACITY, len(rows), _PLANE_CAPACITY):
                add_planes(
                    counts, base, first, last, dense, rows[start : start + _PLANE_CAPACITY], False, False
                )

    @helper
    def count(
        counts: Any,
        base: Any,
        first: int,
        last: int,
        sets: Sets,
        s: int,
        slots: Any,
        places: Any,
        dense: Any,
        notes: Any,
    ) -> None:
        """Set `counts[first:last]` for set `s`; other cells may change too. `notes` is scratch."""
        rows, weights, row_count, any_sparse = notes[0], notes[1], 0, False
        for member in members(sets, s):
            code = sets.codes[member]
            slot = slots[code]
            rows[np.uint64(row_count)] = ~slot
            if weighted:
                weights[np.uint64(row_count)] = sets.weights[code]
            row_count += slot < 0
            any_sparse |= slot > 0
        add_dense(counts, base, first, last, dense, rows[:row_count], weights)
        if any_sparse:
            for member in members(sets, s):
                code = sets.codes[member]
                slot = slots[code]
                if slot > 0:
                    weight = sets.weights[code] if weighted else 1
                    for place in range(slot >> 32, (slot >> 32) + (slot & 0xFFFFFFFF)):
                        counts[places[np.uint64(place)]] += weight

    return count
