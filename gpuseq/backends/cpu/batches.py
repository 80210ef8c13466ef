"""The kernel for many short pairs: a pair in each lane, with bitmasks over the pair's own items.

An intersection is then one AND and one population count. That needs unweighted sets, and at most 64
distinct items on side a.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cpu.counts import Sets
from gpuseq.backends.cpu.formulas import in_units, similarity_function
from gpuseq.backends.cpu.prepared import sets_of
from gpuseq.backends.cpu.scratch import scratch, slots_for
from gpuseq.measure.blocks import Block
from gpuseq.measure.costs import UNIT
from gpuseq.measure.gains import GainRule
from gpuseq.measure.sources import Formula
from gpuseq.simd.compiling import compiled, inlined
from gpuseq.simd.hints import prefetch
from gpuseq.simd.vectors import (
    bitcast,
    convert,
    count_bits,
    load,
    magnitude,
    maximum,
    minimum,
    select,
    splat,
    store,
)

LANES = 16
MAX_LENGTH = 128
MAX_ITEMS = 1024  # in either sequence, repeats included
BITS = 64
_AHEAD = 4
NO_GAIN = -(1 << 29)
_MOST_LOSS = 1 << 28  # to time. With no limit, the ticks left in an idle lane could make NO_GAIN wrap.
_NO_TICKS = np.empty(0, np.int32)
_CLASSES = MAX_LENGTH // 4 + 1
_FEWEST_PAIRS = 64  # fewer pairs would save less time than loading this kernel takes


class LaneRule(NamedTuple):
    """What a kernel with a pair in each lane is compiled for."""

    formula: Formula
    timed: bool

    @classmethod
    def of(cls, a: Block, b: Block, rule: GainRule) -> "LaneRule | None":
        """None unless the sets are unweighted, the cost is a formula, and time is at most a modest cost."""
        if a.weights is not None or not isinstance(rule.source, Formula) or rule.constant_credit is None:
            return None
        if rule.timing is not None and (rule.timing.needs_reach(a, b, 32) or rule.largest > _MOST_LOSS):
            return None
        return cls(rule.source, rule.timing is not None)


def ticks_of(block: Block, rule: GainRule) -> NDArray[np.int32]:
    """The low bits of each set's ticks; none if the measure ignores time."""
    if (timing := rule.timing) is None:
        return _NO_TICKS
    return block.prepared.get("ticks", lambda: timing.ticks(block.times).astype(np.int32), timing)


def gains(a: Block, b: Block, rows_a: NDArray, rows_b: NDArray, rule: GainRule) -> NDArray[np.int64]:
    """The gains of the pairs that this kernel can take, and -1 for the others."""
    found = np.full(len(rows_a), -1)
    if (
        len(found) < _FEWEST_PAIRS
        or rule.largest * MAX_LENGTH >= 2**31
        or not (kind := LaneRule.of(a, b, rule))
    ):
        return found
    classes_a, classes_b = _length_classes(a), _length_classes(b)
    # Pairs of similar lengths share a batch. The stable sort tends to keep one sequence's pairs together.
    kinds = np.minimum(classes_a[rows_a] * _CLASSES + classes_b[rows_b], _CLASSES**2).astype(np.uint16)
    order = np.argsort(kinds, kind="stable")[: np.count_nonzero(kinds < _CLASSES**2)]
    _kernel(kind)(
        sets_of(a), a.sizes, ticks_of(a, rule), sets_of(b), b.sizes, ticks_of(b, rule), rows_a, rows_b, order,
        rule.largest - UNIT, slots_for(a), _workspace(), found,
    )  # fmt: skip
    return found


def _length_classes(block: Block) -> NDArray[np.int32]:
    """Each sequence's class of length, or `_CLASSES**2` if it is too large here."""

    def build() -> NDArray[np.int32]:
        fits = (block.lengths <= MAX_LENGTH) & (np.diff(block.code_offsets) <= MAX_ITEMS)
        return np.where(fits, (block.lengths + 3) // 4, _CLASSES**2).astype(np.int32)

    return block.prepared.get("length classes", build)


class Lanes(NamedTuple):
    """One side of a batch, by (set, lane). Past the end of a lane's sequence, the credit is `NO_GAIN`."""

    masks: NDArray
    sizes: NDArray[np.float32]
    credits: NDArray[np.int32]
    ticks: NDArray[np.int32]


class Workspace(NamedTuple):
    a: Lanes
    b: Lanes
    lengths: NDArray[np.int32]  # of each lane's sequence: side a's, and then side b's
    row: NDArray[np.int32]  # the latest row of G, by (column, lane), from its border on
    pairs: NDArray[np.int64]  # the pair in each lane
    held: NDArray[np.int64]  # the sequence of side a in each lane, which the next pair often needs again
    running: NDArray[np.int64]  # the XOR of the bits of a sequence's items, up to each item


def _workspace() -> Workspace:
    def lanes(side: str) -> Lanes:
        # Cells past a lane's end are computed too, and a size of 0 there would give no number.
        sizes = scratch(f"sizes {side}", MAX_LENGTH * LANES, np.float32)
        return Lanes(
            scratch(f"masks {side}", MAX_LENGTH * LANES, np.int64),
            np.maximum(sizes, 1, out=sizes),
            scratch(f"credits {side}", MAX_LENGTH * LANES, np.int32),
            scratch(f"ticks {side}", MAX_LENGTH * LANES, np.int32),
        )

    return Workspace(
        lanes("a"),
        lanes("b"),
        scratch("lengths", 2 * LANES, np.int32),
        scratch("rises", (MAX_LENGTH + 1) * LANES, np.int32),
        scratch("pairs", LANES, np.int64),
        scratch("held", LANES, np.int64),
        scratch("running", MAX_ITEMS + 1, np.int64),
    )


@inlined
def _bounds(sets: Sets, sequence: int) -> tuple[Any, Any]:
    first, end = sets.sequence_offsets[np.uint64(sequence)], sets.sequence_offsets[np.uint64(sequence + 1)]
    return np.uint64(first), np.uint64(end)


@inlined
def _prefetch(sets: Sets, sizes: Any, soon: int, later: int) -> None:
    """Pairs come in order of length, which the processor cannot foresee. Offsets must arrive before codes."""
    first = sets.sequence_offsets[np.uint64(later)]
    member = sets.set_offsets[np.uint64(sets.sequence_offsets[np.uint64(soon)])]
    for line in range(3):
        prefetch(sets.codes, member + 16 * line)
        prefetch(sizes, first + 8 * line)
        prefetch(sets.set_offsets, first + 8 * line)


@inlined
def _forget(sets: Sets, sequence: int, bits: Any) -> None:
    first, end = _bounds(sets, sequence)
    for member in range(np.uint64(sets.set_offsets[first]), np.uint64(sets.set_offsets[end])):
        bits[sets.codes[member]] = 0


@inlined
def _number(sets: Sets, sequence: int, bits: Any) -> int:
    """Give each of a sequence's items a bit, and return how many there are."""
    (first, end), used = _bounds(sets, sequence), 0
    for member in range(np.uint64(sets.set_offsets[first]), np.uint64(sets.set_offsets[end])):
        is_new = bits[sets.codes[member]] == 0
        bits[sets.codes[member]] |= is_new << (used % BITS)
        used += is_new
    return used


@inlined
def _to_lane(sets: Sets, sizes: Any, sequence: int, bits: Any, running: Any, side: Lanes, lane: int) -> Any:
    """Put a sequence's bitmasks in a lane, and return its length.

    Sets differ in size, so the processor would mispredict the end of a loop over each. Instead one loop
    keeps a running XOR of all the items' bits, and a set's mask is the XOR of the values at its two ends.
    """
    first, end = _bounds(sets, sequence)
    origin, total, ends = sets.set_offsets[first], 0, running[1:]
    running[0] = 0
    for member in range(origin, sets.set_offsets[end]):
        total ^= bits[sets.codes[np.uint64(member)]]
        ends[np.uint64(member - origin)] = total
    before, place = 0, lane
    for s in range(first, end):
        total = running[np.uint64(sets.set_offsets[s + np.uint64(1)] - origin)]
        side.masks[np.uint64(place)], side.sizes[np.uint64(place)] = total ^ before, max(sizes[s], 1)
        before, place = total, place + LANES
    return np.int64(end - first)


@inlined
def ticks_to_lane(ticks: Any, first: int, length: int, side: Lanes, lane: int) -> None:
    for k in range(length):
        side.ticks[np.uint64(k * LANES + lane)] = ticks[np.uint64(first + k)]


@cache
def row_function(kind: LaneRule) -> Any:
    """The recurrence with a pair in each lane. `next_row` moves some `columns` of `row` one down."""
    similarity, timed = similarity_function(kind.formula.name, kind.formula.flipped), kind.timed

    @inlined(variant=kind)
    def next_row(own: tuple, b: Lanes, columns: tuple, carried: Any, carries: bool, row: Any) -> None:
        """If it `carries`, some of the set's items are not in `mask`, and `carried` has counted them."""
        mask, size, credit, ticks = own
        diagonal = left = load(row, columns[0] * LANES, LANES)
        for cell in range(columns[0] * LANES, columns[1] * LANES, LANES):
            common = convert(count_bits(mask & load(b.masks, cell, LANES)), np.int32)
            if carries:
                common += load(carried, cell, LANES)
            w = in_units(similarity(convert(common, np.float32), size, load(b.sizes, cell, LANES)))
            if timed:
                loss = bitcast(magnitude(load(b.ticks, cell, LANES) - ticks), np.uint32)
                w -= bitcast(minimum(loss, _MOST_LOSS), np.int32)
            above = load(row, cell + LANES, LANES)
            paired = diagonal + (w + credit + load(b.credits, cell, LANES))
            left, diagonal = maximum(left, maximum(paired, above)), above
            store(row, cell + LANES, left)

    return next_row


@cache
def _kernel(kind: LaneRule) -> Any:
    next_row, timed = row_function(kind), kind.timed

    @inlined(variant=kind)
    def solve(work: Workspace, filled: int, credit: int, gains: Any) -> None:
        rows = columns = 0
        for lane in range(filled):
            rows, columns = max(rows, work.lengths[lane]), max(columns, work.lengths[LANES + lane])
        n, m, zero = load(work.lengths, 0, LANES), load(work.lengths, LANES, LANES), splat(0, np.int32, LANES)
        for j in range(columns):
            store(work.b.credits, j * LANES, select(m > j, zero + credit, NO_GAIN))
        for j in range(columns + 1):
            store(work.row, j * LANES, zero)
        for i in range(rows):
            masks, sizes = load(work.a.masks, i * LANES, LANES), load(work.a.sizes, i * LANES, LANES)
            own = masks, sizes, select(n > i, zero, NO_GAIN), load(work.a.ticks, i * LANES, LANES)
            next_row(own, work.b, (0, columns), work.row, False, work.row)
        for lane in range(filled):
            gains[work.pairs[lane]] = work.row[columns * LANES + lane]

    @compiled(variant=kind, _nrt=False)
    def batches(
        a: Sets, sizes_a: Any, ticks_a: Any, b: Sets, sizes_b: Any, ticks_b: Any, rows_a: Any, rows_b: Any,
        pairs: Any, credit: int, bits: Any, work: Workspace, gains: Any,
    ) -> None:  # fmt: skip
        """Set `gains[k]` for each k of `pairs`; -1 where a[rows_a[k]] has too many distinct items."""
        current, fits, lane = -1, False, 0
        for unused in range(LANES):
            work.held[unused] = -1
        for place, k in enumerate(pairs):
            soon = pairs[np.uint64(min(place + _AHEAD, len(pairs) - 1))]
            later = pairs[np.uint64(min(place + 2 * _AHEAD, len(pairs) - 1))]
            _prefetch(a, sizes_a, rows_a[soon], rows_a[later])
            _prefetch(b, sizes_b, rows_b[soon], rows_b[later])
            if rows_a[k] != current:
                if current >= 0:
                    _forget(a, current, bits)
                current = rows_a[k]
                fits = _number(a, current, bits) <= BITS
            if not fits:
                gains[k] = -1
                continue
            if work.held[lane] != current:
                work.held[lane] = current
                work.lengths[lane] = _to_lane(a, sizes_a, current, bits, work.running, work.a, lane)
            work.lengths[LANES + lane] = _to_lane(b, sizes_b, rows_b[k], bits, work.running, work.b, lane)
            if timed:
                ticks_to_lane(ticks_a, a.sequence_offsets[current], work.lengths[lane], work.a, lane)
                ticks_to_lane(
                    ticks_b, b.sequence_offsets[rows_b[k]], work.lengths[LANES + lane], work.b, lane
                )
            work.pairs[lane] = k
            lane += 1
            if lane == LANES:
                solve(work, lane, credit, gains)
                lane = 0
        solve(work, lane, credit, gains)
        if current >= 0:
            _forget(a, current, bits)

    return batches
