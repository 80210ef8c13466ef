"""The kernel for one pair at a time: matched pairs, and the few sequences too long to level in a panel.

The lanes run down one sequence. A column of G is the running maximum of `max(G[i, j-1], G[i-1, j-1] + w)`,
and a running maximum takes a few shifts for each vector.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cpu.compiling import compiled, inlined
from gpuseq.backends.cpu.counts import MAX_DENSE_ROWS, Sets, counting, index_strip
from gpuseq.backends.cpu.prepared import cached_side, cuts_of, sets_of, streamed_side
from gpuseq.backends.cpu.scratch import scratch, slots_for
from gpuseq.backends.cpu.sources import Side, Variant, computed, gain_functions, row_side
from gpuseq.backends.cpu.vectors import is_raised, load, maximum, shift_in, splat, spread_last, store
from gpuseq.backends.crew import Crew
from gpuseq.blocks import Block
from gpuseq.gains import GainRule

LANES = 16
_STRIP = 2048
_GROUP_BYTES = 16
_DENSE_BYTES = 1 << 20
_PIECE_CELLS = 1 << 22


def gains(
    a: Block, b: Block, rows_a: NDArray, rows_b: NDArray, rule: GainRule, crew: Crew
) -> NDArray[np.int64]:
    found = np.zeros(len(rows_a), np.int64)
    n, m = a.lengths[rows_a], b.lengths[rows_b]
    if not (n * m).any():
        return found
    # The lanes past a sequence's end hold other sets, which add to G there too.
    highest = rule.largest * (int(np.minimum(n, m).max()) + LANES)
    _, variant, table, _ = computed(a, b, rule, np.dtype(np.int32 if highest < 2**31 else np.int64))
    side = cached_side(a, ("pairs", variant), rule, lambda: _padded(row_side(a, rule, variant)))
    streamed, kernel = streamed_side(b, rule, variant), _kernel(variant)

    def run(piece: slice) -> None:
        kernel(
            sets_of(a), side, sets_of(b), streamed, rows_a[piece], rows_b[piece],
            table, slots_for(a), _workspace(variant, a, b), crew.stop, found[piece],
        )  # fmt: skip

    cuts = cuts_of((n + 4 * LANES) * m, _PIECE_CELLS).tolist()
    crew.share(run, list(map(slice, cuts, cuts[1:])))
    return found


class Workspace(NamedTuple):
    """Attributes:
    counts: The strip's intersection sizes against one set.
    column: The strip's part of the latest column of G.
    borders: The row of G above the strip.
    """

    counts: NDArray
    column: NDArray
    borders: NDArray
    cell_sets: NDArray[np.int32]
    items: NDArray[np.uint32]
    places: NDArray[np.uint16]
    dense: NDArray
    notes: NDArray[np.int64]


def _workspace(variant: Variant, a: Block, b: Block) -> Workspace:
    return Workspace(
        scratch("counts", _STRIP, variant.counter),
        scratch("rises", _STRIP, variant.state),
        scratch("borders", int(b.lengths.max()), variant.state),
        scratch("cell_sets", _STRIP, np.int32),
        scratch("items", min(len(a.codes), a.vocabulary) + 1, np.uint32),
        scratch("places", len(a.codes), np.uint16),
        scratch("dense", _DENSE_BYTES, np.uint8),
        scratch("notes", 2 * (MAX_DENSE_ROWS + 1), np.int64).reshape(2, -1),
    )


def _padded(side: Side) -> Side:
    """The last vector of a sequence may reach past the end of its block."""
    return Side(*(np.concatenate([array, array[-1:].repeat(LANES)]) for array in side))


@cache
def _kernel(variant: Variant) -> Any:
    state, (column_of, gain) = variant.state.type, gain_functions(variant)
    count = counting(variant.counter, variant.weighted, _GROUP_BYTES, False)

    @inlined(variant=variant)
    def advance(
        work: Workspace, side: Side, first: int, rows: int, table: Any, column: Any, corner: Any, above: Any
    ) -> None:
        """Move the strip on by one set. `corner` and `above` are G on its upper border, before and now."""
        zero = splat(0, state, LANES)
        earlier, carry = splat(corner, state, LANES), splat(above, state, LANES)
        for cell in range(0, rows, LANES):
            w = gain(load(work.counts, cell, LANES), side, first + cell, table, column)
            left = load(work.column, cell, LANES)
            best = maximum(left, shift_in(left, earlier, 1) + w)
            best = maximum(best, shift_in(best, zero, 1))
            best = maximum(best, shift_in(best, zero, 2))
            best = maximum(best, shift_in(best, zero, 4))
            best = maximum(best, shift_in(best, zero, 8))
            store(work.column, cell, maximum(best, carry))
            earlier, carry = left, maximum(carry, spread_last(best))

    @compiled(variant=variant, _nrt=False)
    def pairs(
        a: Sets, side: Side, b: Sets, streamed: Side, rows_a: Any, rows_b: Any,
        table: Any, slots: Any, work: Workspace, stop: Any, gains: Any,
    ) -> None:  # fmt: skip
        """Set `gains[k]` for a[rows_a[k]] against b[rows_b[k]]. Runs of one `rows_a` share their index."""
        indexed, found, zero = -1, 0, np.int64(0)
        for k in range(len(rows_a)):
            start, end = b.sequence_offsets[rows_b[k]], b.sequence_offsets[rows_b[k] + 1]
            for j in range(end - start):
                work.borders[j] = 0
            limit = a.sequence_offsets[rows_a[k] + 1]
            for first in range(a.sequence_offsets[rows_a[k]], limit, _STRIP):
                if is_raised(stop):
                    break
                rows = min(_STRIP, limit - first)
                if first != indexed:
                    for code in work.items[:found]:
                        slots[code] = 0
                    for cell in range(rows):
                        work.cell_sets[cell] = first + cell
                    indexed = first
                    held = work.cell_sets[:rows]
                    found = index_strip(
                        a, held, _GROUP_BYTES, slots, work.items, work.places, zero, work.dense, zero
                    )[0]
                for cell in range(0, rows, LANES):
                    store(work.column, cell, splat(0, state, LANES))
                corner = state(0)
                for j in range(end - start):
                    count(
                        work.counts,
                        side.keys,
                        zero,
                        rows,
                        b,
                        start + j,
                        slots,
                        work.places,
                        work.dense,
                        work.notes,
                    )
                    above = work.borders[j]
                    advance(
                        work, side, first, rows, table, column_of(streamed, table, start + j), corner, above
                    )
                    corner, work.borders[j] = above, work.column[rows - 1]
            gains[k] = work.borders[end - start - 1] if end > start else 0
        for code in work.items[:found]:
            slots[code] = 0

    return pairs
