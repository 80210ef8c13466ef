"""The kernel for one pair at a time: matched pairs, and the few sequences that are too long for a panel.

A strip of one sequence is divided among the lanes, so that each holds some consecutive rows of G. A column
of G is the running maximum, down the rows, of `max(G[i, j-1], G[i-1, j-1] + w)`. Each lane takes that maximum
over its own rows. The maximum over all the lanes above it, its `floor`, is found once for each column, and
applied when the next column is computed. G is held relative to the row above the strip, so it fits 32 bits.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cpu.counts import COPIED, Index, Notes, Sets, counting, index_strip
from gpuseq.backends.cpu.prepared import kept_side, notes_for, sets_of, streamed_side
from gpuseq.backends.cpu.scratch import scratch, slots_for
from gpuseq.backends.cpu.sources import Side, Variant, computed, gain_functions, row_side
from gpuseq.backends.cpu.timing import first_beyond
from gpuseq.backends.threads import Threads
from gpuseq.measure.blocks import Block
from gpuseq.measure.gains import GainRule
from gpuseq.sequences.ragged import cuts_of
from gpuseq.simd.atomics import is_raised
from gpuseq.simd.compiling import compiled, inlined
from gpuseq.simd.vectors import AVX512, load, maximum, running_maximum, shift_in, splat, store

LANES = 16
STRIP = 1024
_GROUP_BYTES = 64 if AVX512 else 32
_CELLS_PER_LISTED = 400
"""In a long strip, an item that so small a share of the cells hold gets a list, which saves room."""
_DENSE_BYTES = 4 << 20
_PIECE_CELLS, _PIECES_PER_THREAD = 1 << 22, 8


def gains(
    a: Block, b: Block, rows_a: NDArray, rows_b: NDArray, rule: GainRule, threads: Threads
) -> NDArray[np.int64]:
    found = np.zeros(len(rows_a), np.int64)
    n, m = a.lengths[rows_a], b.lengths[rows_b]
    if not (n * m).any():
        return found
    longest = int(n.max())

    def run(piece: slice) -> None:
        variant, given = arguments(a, b, rule, threads.stop, longest)
        _kernel(variant)(given, rows_a[piece], rows_b[piece], found[piece])

    cells = (n + 4 * LANES) * m
    cuts = cuts_of(cells, max(_PIECE_CELLS, cells.sum() // (_PIECES_PER_THREAD * threads.available))).tolist()
    threads.share(run, list(map(slice, cuts, cuts[1:])))
    return found


class Workspace(NamedTuple):
    side: Side  # that of the strip's sets, by cell
    cell_sets: NDArray[np.int32]  # the set in each cell, or -1
    counts: NDArray  # each cell's intersection size with one streamed set
    column: NDArray  # the strip's part of the latest column of G
    floors: NDArray  # each lane's floor after the latest column
    borders: NDArray[np.int64]  # the row of G above the strip
    strip: Index
    notes: Notes
    query: NDArray[np.int64]


class Arguments(NamedTuple):
    a: Sets
    side: Side
    b: Sets
    streamed: Side
    table: NDArray
    slots: NDArray[np.int64]
    work: Workspace
    stop: NDArray[np.uint8]


def arguments(
    a: Block, b: Block, rule: GainRule, stop: NDArray[np.uint8], longest: int | None = None
) -> tuple[Variant, Arguments]:
    """The kernel's variant for sequences of `a` up to `longest`, and what it needs on the calling thread."""
    highest = rule.largest * (min((longest or a.longest) + LANES, STRIP) + 1)
    source = computed(a, b, rule, np.dtype(np.int32 if highest < 2**31 else np.int64))
    side, streamed = kept_side(a, ("pairs",), source, row_side), streamed_side(a, b, source)
    work = _workspace(source.variant, a, side, b)
    return source.variant, Arguments(
        sets_of(a), side, sets_of(b), streamed, source.table, slots_for(a), work, stop
    )


def _workspace(variant: Variant, a: Block, side: Side, b: Block) -> Workspace:
    items = scratch("items", min(len(a.codes), a.vocabulary) + 1, np.uint32)
    by_cell = {
        name: scratch(name, STRIP, each.dtype) for name, each in side._asdict().items() if each is not None
    }
    return Workspace(
        Side(**by_cell),
        scratch("cell_sets", STRIP, np.int32),
        scratch("counts", STRIP, variant.counter),
        scratch("rises", STRIP, variant.state),
        scratch("floors", LANES, variant.state),
        scratch("borders", b.longest, np.int64),
        Index(
            items,
            scratch("places", a.most_items + COPIED, np.uint16),
            scratch("dense", _DENSE_BYTES, np.uint8),
        ),
        notes_for(b, a.most_items, variant.counter),
        np.empty(1, np.int64),
    )


@inlined
def _enter_strip(a: Sets, side: Side, first: int, rows: int, slots: Any, work: Workspace) -> int:
    """Lay out and index the `rows` sets from `first`. Returns the number of their items."""
    depth, start = (rows + LANES - 1) // LANES, np.int64(0)
    for lane in range(LANES):
        for step in range(depth):
            row, cell = lane * depth + step, np.uint64(step * LANES + lane)
            s = np.uint64(first + min(row, rows - 1))
            work.cell_sets[cell], work.side.keys[cell] = first + row if row < rows else -1, side.keys[s]
            if len(side.credits):
                work.side.credits[cell] = side.credits[s]
            if len(side.ticks):
                work.side.ticks[cell] = side.ticks[s]
            if len(side.ranks):
                work.side.ranks[cell] = side.ranks[s]
    held = work.cell_sets[: depth * LANES]
    return index_strip(a, held, _GROUP_BYTES, 1 + rows // _CELLS_PER_LISTED, slots, work.strip, start, start)[
        0
    ]


@cache
def _kernel(variant: Variant) -> Any:
    state, (column_of, start_gain, gain) = variant.state.type, gain_functions(variant)
    count = counting(variant.counter, variant.weighted, _GROUP_BYTES, False)
    has_reach = variant.time.reach

    @inlined(variant=variant)
    def sweep_strip(
        rows: int, b: Sets, streamed: Side, start: int, first: int, end: int, table: Any, slots: Any,
        work: Workspace,
    ) -> None:  # fmt: skip
        """Turn `borders` from the row of G above the strip into the strip's last row.

        The streamed sequence begins at set `start`, and the strip gains nothing before its set `first`.
        """
        depth, zero = (rows + LANES - 1) // LANES, splat(0, state, LANES)
        corner = work.borders[np.uint64(first - start - 1)] if first > start else 0
        cells, last_lane = depth * LANES, np.uint64((rows - 1) // depth)
        last_cell, floor = np.uint64((rows - 1) % depth * LANES) + last_lane, zero
        for cell in range(0, cells, LANES):
            store(work.column, cell, zero)
        for s in range(first, end):
            count(work.counts, work.side.keys, np.int64(0), cells, b, s, slots, work.strip, work.notes)
            column, above = column_of(streamed, table, s), work.borders[np.uint64(s - start)]
            rise = splat(above - corner, state, LANES)
            diagonal, best = floor - rise, zero
            for step in range(depth):
                cell = step * LANES
                started = start_gain(load(work.counts, cell, LANES), work.side, cell, table, column)
                w = gain(started, work.side, cell, column)
                left = maximum(load(work.column, cell, LANES), floor) - rise
                diagonal, best = left, maximum(best, maximum(left, diagonal + w))
                store(work.column, cell, best)
            floor = running_maximum(shift_in(best, zero, 1))
            store(work.floors, 0, floor)
            corner = above
            work.borders[np.uint64(s - start)] = above + max(work.column[last_cell], work.floors[last_lane])

    @compiled(variant=variant, _nrt=False)
    def pairs(given: Arguments, rows_a: Any, rows_b: Any, gains: Any) -> None:
        """Set `gains[k]` for a[rows_a[k]] against b[rows_b[k]]. A lone entry of `rows_a` serves all."""
        a, side, b, streamed, table, slots, work, stop = given
        indexed, found = -1, 0
        for k in range(len(rows_b)):
            query = rows_a[min(k, len(rows_a) - 1)]
            start, end = b.sequence_offsets[rows_b[k]], b.sequence_offsets[rows_b[k] + 1]
            limit, known = a.sequence_offsets[query + 1], start
            for first in range(a.sequence_offsets[query], limit, STRIP):
                if is_raised(stop):
                    break
                rows = min(STRIP, limit - first)
                if first != indexed:
                    for code in work.strip.items[:found]:
                        slots[code] = 0
                    indexed, found = first, _enter_strip(a, side, first, rows, slots, work)
                near, far = start, end
                if has_reach and rows < limit - a.sequence_offsets[query]:
                    near = first_beyond(streamed, start, end, 1, np.int64(side.ranks[first]))
                    far = first_beyond(streamed, near, end, 0, np.int64(side.ranks[first + rows - 1]))
                # Beyond the sets that were in reach so far, a row of G stays level.
                level = work.borders[known - start - 1] if known > start else 0
                for j in range(known - start, far - start):
                    work.borders[np.uint64(j)] = level
                known = far
                sweep_strip(rows, b, streamed, start, near, far, table, slots, work)
            gains[k] = work.borders[known - start - 1] if known > start else 0
        for code in work.strip.items[:found]:
            slots[code] = 0

    return pairs


@cache
def scorer(variant: Variant) -> Any:
    """As `one_to_many.scorer`, for any rule. It computes whole pairs, whatever `spare` says."""
    pairs = _kernel(variant)

    @inlined(variant=variant)
    def score(given: Arguments, query: int, candidates: Any, spare: Any, gains: Any) -> None:
        given.work.query[0] = query
        pairs(given, given.work.query, candidates, gains)

    return score
