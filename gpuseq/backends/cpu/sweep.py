"""The main kernel: stream sequences past a panel, four sets at a time.

It keeps the differences between neighbouring cells of G, never G itself. With `u` the rise of the cell
to the left over the diagonal one, and `v` that of the cell above:

    z = max(w, u, v)        u' = z - v        v' = z - u

No difference exceeds the largest gain, so narrow lanes hold any length. `G[n, m]` is the sum of the last
column's `u`. Where one sequence of a lane ends, zeroing `v` gives the next its border.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cpu.compiling import compiled, inlined
from gpuseq.backends.cpu.counts import MAX_DENSE_ROWS, Sets, counting
from gpuseq.backends.cpu.panel import STRIP_ROWS, Panel
from gpuseq.backends.cpu.scratch import scratch
from gpuseq.backends.cpu.sources import Side, Variant, gain_functions
from gpuseq.backends.cpu.vectors import convert, is_raised, load, load_mask, maximum, select, splat, store

COLUMNS = 4


class Workspace(NamedTuple):
    """Attributes:
    counts: A strip of intersection sizes for each of the columns in flight.
    rises: `u` for each cell of the strip.
    borders: `v` at the foot of the last strip, for each streamed set.
    sums: Running sums of `u` down the strip; `carries` has their last row, for each streamed sequence.
    found: The results, by streamed sequence and panel member.
    """

    counts: NDArray
    rises: NDArray
    borders: NDArray
    sums: NDArray
    carries: NDArray
    found: NDArray
    dense_rows: NDArray[np.int64]


def workspace(variant: Variant, sequences: int, sets: int, members: int) -> Workspace:
    lanes, total = variant.lanes, _total_type(variant)
    return Workspace(
        scratch("counts", COLUMNS * _count_stride(variant), variant.counter),
        scratch("rises", STRIP_ROWS * lanes, variant.state),
        scratch("borders", (sets + COLUMNS) * lanes, variant.state),
        scratch("sums", STRIP_ROWS * lanes, total),
        scratch("carries", sequences * lanes, total),
        scratch("found", sequences * members, total),
        scratch("dense_rows", MAX_DENSE_ROWS + 1, np.int64),
    )


def _total_type(variant: Variant) -> type:
    return np.uint32 if variant.state == np.uint16 else np.int64


def _count_stride(variant: Variant) -> int:
    # Skewed, or the columns' counts would compete for the same cache sets.
    return STRIP_ROWS * variant.lanes + 320


@inlined
def _cell(w: Any, u: Any, v: Any, continues: Any) -> Any:
    z = maximum(maximum(w, u), v)
    return z - v, select(continues, z - u, 0)


@inlined
def _clear(array: Any) -> None:
    for i in range(len(array)):
        array[i] = 0


@cache
def sweep_kernel(variant: Variant) -> Any:
    lanes, counter, state, total = (
        variant.lanes,
        variant.counter.type,
        variant.state.type,
        _total_type(variant),
    )
    cells, stride, starts_at_key = STRIP_ROWS * lanes, _count_stride(variant), variant.source == "shuffle"
    add_counts, (column_of, gain) = counting(variant.counter), gain_functions(variant)
    helper = inlined(variant=variant)

    if starts_at_key:

        @helper
        def fresh_counts(side: Side, cell: int) -> Any:
            return load(side.keys, cell, lanes)
    else:

        @helper
        def fresh_counts(side: Side, cell: int) -> Any:
            return splat(0, counter, lanes)

    @helper
    def reset_counts(counts: Any, side: Side, origin: int, rows: int) -> None:
        for cell in range(0, rows * lanes, lanes):
            for column in range(COLUMNS):
                store(counts, column * stride + cell, fresh_counts(side, origin + cell))

    @helper
    def advance(
        work: Workspace, continues: Any, side: Side, origin: int, top: int, bottom: int,
        table: Any, streamed: Side, s: int, width: int, border: int,
    ) -> None:  # fmt: skip
        """Move a strip on by the `width` sets from `s`, and leave their counts fresh for the next."""
        counts, last = work.counts, s + width - 1
        column0, column1 = column_of(streamed, table, s), column_of(streamed, table, min(s + 1, last))
        column2, column3 = column_of(streamed, table, min(s + 2, last)), column_of(streamed, table, last)
        v0, v1 = load(work.borders, border, lanes), load(work.borders, border + lanes, lanes)
        v2, v3 = load(work.borders, border + 2 * lanes, lanes), load(work.borders, border + 3 * lanes, lanes)
        for row in range(top, bottom):
            cell = row * lanes
            at, goes_on = origin + cell, load_mask(continues, origin // lanes + row, lanes)
            u, fresh = load(work.rises, cell, lanes), fresh_counts(side, at)
            u, v0 = _cell(gain(load(counts, cell, lanes), side, at, table, column0), u, v0, goes_on)
            store(counts, cell, fresh)
            if width > 1:
                u, v1 = _cell(
                    gain(load(counts, stride + cell, lanes), side, at, table, column1), u, v1, goes_on
                )
                store(counts, stride + cell, fresh)
                if width > 2:
                    u, v2 = _cell(
                        gain(load(counts, 2 * stride + cell, lanes), side, at, table, column2), u, v2, goes_on
                    )
                    store(counts, 2 * stride + cell, fresh)
                    if width > 3:
                        u, v3 = _cell(
                            gain(load(counts, 3 * stride + cell, lanes), side, at, table, column3),
                            u,
                            v3,
                            goes_on,
                        )
                        store(counts, 3 * stride + cell, fresh)
            store(work.rises, cell, u)
        store(work.borders, border, v0)
        store(work.borders, border + lanes, v1)
        store(work.borders, border + 2 * lanes, v2)
        store(work.borders, border + 3 * lanes, v3)

    @helper
    def collect(work: Workspace, panel: Panel, strip: int, top: int, bottom: int, k: int) -> None:
        """Add up streamed sequence `k`'s last column, and note the members that end in this strip."""
        running = load(work.carries, k * lanes, lanes)
        for row in range(top, bottom):
            running += convert(load(work.rises, row * lanes, lanes), total)
            store(work.rises, row * lanes, splat(0, state, lanes))
            store(work.sums, row * lanes, running)
            running = select(load_mask(panel.continues, strip * STRIP_ROWS + row, lanes), running, 0)
        store(work.carries, k * lanes, running)
        found = work.found[k * len(panel.members) :]
        for member in range(panel.strip_members[strip], panel.strip_members[strip + 1]):
            found[np.uint64(member)] = work.sums[panel.last_cells[np.uint64(member)]]

    @compiled(variant=variant, _nrt=False)
    def sweep(
        panel: Panel, side: Side, sets: Sets, streamed: Side, sequences: Any, triangle: bool,
        table: Any, factor: int, slots: Any, work: Workspace, stop: Any, gains: Any,
    ) -> None:  # fmt: skip
        """Set `gains[sequence, member]` for the streamed `sequences` and the panel's members.

        With `triangle`, a sequence that is itself a member skips the rows above its own. The members that
        start up there get too little gain, and their true value is at `gains[member, sequence]`.
        """
        _clear(work.rises)
        _clear(work.borders)
        _clear(work.carries)
        _clear(work.found)
        for strip in range(len(panel.strip_items) - 1):
            origin, bottom = strip * cells, min(STRIP_ROWS, panel.height - strip * STRIP_ROWS)
            items = panel.items[panel.strip_items[strip] : panel.strip_items[strip + 1]]
            for k, code in enumerate(items):
                slots[code] = panel.slots[np.uint64(panel.strip_items[strip] + k)]
            reset_counts(work.counts, side, origin, bottom)
            border = 0
            for k, sequence in enumerate(sequences):
                first, end = sets.sequence_offsets[sequence], sets.sequence_offsets[sequence + 1]
                top = max(0, panel.first_rows[sequence] - strip * STRIP_ROWS) if triangle else 0
                if top < bottom and not is_raised(stop):
                    for s in range(first, end, COLUMNS):
                        width = min(COLUMNS, end - s)
                        for column in range(width):
                            add_counts(
                                work.counts[column * stride :], top * lanes, bottom * lanes,
                                sets, s + column, slots, panel.places, panel.dense, work.dense_rows,
                            )  # fmt: skip
                        place = (border + s - first) * lanes
                        advance(
                            work, panel.continues, side, origin, top, bottom, table, streamed, s, width, place
                        )
                    _clear(work.sums[: top * lanes])
                    collect(work, panel, strip, top, bottom, k)
                    reset_counts(work.counts, side, origin, top)
                border += end - first
            for code in items:
                slots[code] = 0
        for k, sequence in enumerate(sequences):
            found, target = work.found[k * len(panel.members) :], gains[sequence]
            for member in range(len(panel.members)):
                target[np.uint64(panel.members[member])] = found[member] * factor

    return sweep
