"""The main kernel: stream sequences past a panel, a few sets at a time.

It keeps the differences between neighbouring cells of G, never G itself. Let `u` be the cell to the left
minus the diagonal one, and `v` the cell above minus the diagonal one. The next `u` and `v` are then:

    z = max(w, u, v)        u' = z - v        v' = z - u

No difference exceeds the largest gain, so narrow lanes hold any length. `G[n, m]` is the sum of the last
column's `u`. Where one sequence of a lane ends, `v` is set to 0, which is the top border of the next.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cpu import hits
from gpuseq.backends.cpu.counts import Sets, counting
from gpuseq.backends.cpu.panel import GROUP_BYTES, Panel, build
from gpuseq.backends.cpu.prepared import kept_side, sets_of, streamed_side
from gpuseq.backends.cpu.scratch import notes_for, scratch, slots_for
from gpuseq.backends.cpu.sources import Side, Source, Variant, gain_functions, row_side
from gpuseq.backends.threads import Threads
from gpuseq.measure.blocks import Block
from gpuseq.sequences.ragged import cuts_of, owners
from gpuseq.simd.atomics import is_raised, take_ticket
from gpuseq.simd.compiling import compiled, inlined
from gpuseq.simd.vectors import (
    AVX512,
    aligned,
    convert,
    load,
    maximum,
    select,
    splat,
    store,
)

COLUMNS = 4 if AVX512 else 2
"""How many streamed sets one pass down a strip handles: as many as the registers hold."""
_RUN_SETS = 1024
"""How many sets stream past a strip before the next: enough to repay loading its index into the cache."""
_SETS_PER_SEQUENCE = 8
_GAP = 320
"""Between two streamed sets' counts. At a distance of a power of two they would compete for cache lines."""
_AHEAD = 8
"""A formula or a table takes so long that its gains are started this many rows before they are needed."""


def sweep(
    rows: Block, members: NDArray, columns: Block, sequences: NDArray,
    source: Source, triangle: bool, gains: NDArray, threads: Threads,
) -> None:  # fmt: skip
    """Set `gains[sequence, member]`, with the `members` of `rows` in the lanes, as side a of the rule.

    With `triangle`, a sequence that is itself a member skips the panel's rows above the one where it starts.
    Its entries for members that start in those rows are then too low, and the right value of each is at
    `gains[member, sequence]`.
    """
    if not len(members):
        return
    variant, table, factor = source.variant, source.table, source.factor
    layout = ("panel", int(members[0]), len(members), variant.lanes, variant.by_hits)
    panel = rows.prepared.get_bulky(layout, lambda: build(rows, members, variant))
    side = kept_side(rows, layout, source, lambda *given: _by_cell(row_side(*given), panel, variant))
    streamed, lengths = streamed_side(rows, columns, source), columns.lengths[sequences]
    cuts, tickets = cuts_of(lengths + _SETS_PER_SEQUENCE, _RUN_SETS), np.zeros(1, np.int64)
    longest_run = min(len(sequences), _RUN_SETS // _SETS_PER_SEQUENCE + 1), _RUN_SETS + int(lengths.max())
    # Flat, so that a transposed `gains` needs no kernel of its own.
    kernel, flat, steps = (
        _kernel(variant, gains.dtype),
        gains.ravel("K"),
        tuple(stride // gains.itemsize for stride in gains.strides),
    )

    def run(_: int) -> None:
        kernel(
            panel, side, sets_of(columns), streamed, sequences, cuts, tickets, triangle, table, factor,
            slots_for(rows), _workspace(source, panel, side, columns, *longest_run, gains.dtype),
            threads.stop, flat, steps,
        )  # fmt: skip

    threads.share(run, range(min(threads.available, len(cuts) - 1)))


def _by_cell(side: Side, panel: Panel, variant: Variant) -> Side:
    def spread(by_set: NDArray) -> NDArray:
        by_cell = aligned(len(panel.cell_sets) if len(by_set) else 0, by_set.dtype)
        return by_set.take(panel.cell_sets[: len(by_cell)], out=by_cell, mode="clip")

    side = Side(*map(spread, side))
    if not variant.by_hits:
        return side
    # Hits find their cells' keys beside the index's lists of cells.
    strips = np.append(owners(panel.strip_holdings), np.zeros(hits.COPIED, np.int64))
    return side._replace(keys=side.keys[strips * variant.strip_cells + panel.indexes.places])


class Workspace(NamedTuple):
    counts: (
        NDArray  # for each streamed set of a step, its intersection size with each cell, or its gain by hits
    )
    upcoming: NDArray  # for each of those sets, the gains of the next few rows
    rises: NDArray  # `u` for each cell of the strip
    borders: NDArray  # for each streamed set, `v` in the last row of the previous strip
    sums: NDArray  # the running sums of `u` down the strip
    carries: NDArray  # for each streamed sequence, the last row of `sums` in the previous strip
    found: NDArray  # the results, by streamed sequence and member of the panel
    notes: NDArray[np.int64]
    hits: hits.Hits
    baseline: int


def _workspace(
    source: Source, panel: Panel, side: Side, columns: Block, sequences: int, sets: int, result: np.dtype
) -> Workspace:
    variant = source.variant
    lanes, cells, total = variant.lanes, variant.strip_cells, _total_type(variant, result)
    most_hits = COLUMNS * int(np.diff(panel.strip_holdings).max()) if variant.by_hits else 0
    return Workspace(
        scratch("counts", COLUMNS * (cells + _GAP), variant.counter),
        scratch("upcoming", COLUMNS * _AHEAD * lanes, variant.state),
        scratch("rises", cells, variant.state),
        scratch("borders", (sets + 4) * lanes, variant.state),
        scratch("sums", cells, total),
        scratch("carries", sequences * lanes, total),
        scratch("found", sequences * len(panel.members), total),
        notes_for(columns),
        hits.room_for(most_hits, side.keys.dtype),
        source.baseline,
    )


def _total_type(variant: Variant, result: np.dtype) -> type:
    return np.uint32 if variant.state == np.uint16 else result.type


@inlined
def _cell(w: Any, u: Any, v: Any, continues: Any) -> Any:
    z = maximum(maximum(w, u), v)
    return z - v, select(continues, z - u, 0)


@inlined
def _clear(array: Any) -> None:
    for i in range(len(array)):
        array[i] = 0


@cache
def _kernel(variant: Variant, result: np.dtype) -> Any:
    lanes, state, total = variant.lanes, variant.state.type, _total_type(variant, result)
    strip_cells, by_hits, stride = variant.strip_cells, variant.by_hits, variant.strip_cells + _GAP
    strip_rows, works_ahead = strip_cells // lanes, variant.source != "shuffle" and not by_hits
    count = counting(variant.counter, variant.weighted, GROUP_BYTES, variant.source == "shuffle")
    patch, (column_of, gain) = hits.patching(variant, stride), gain_functions(variant)
    helper = inlined(variant=(variant, result))

    @helper
    def gains_in(
        work: Workspace, side: Side, origin: int, row: int, bottom: int, table: Any, k: int, column: Any
    ) -> Any:
        """One row's gains against the `k`-th set of a step."""
        cell = (min(row + _AHEAD, bottom - 1) if works_ahead else row) * lanes
        w = gain(load(work.counts, k * stride + cell, lanes), side, origin + cell, table, column)
        if by_hits:
            store(work.counts, k * stride + cell, splat(work.baseline, state, lanes))
        if works_ahead:
            place = ((row & (_AHEAD - 1)) * COLUMNS + k) * lanes
            later, w = w, load(work.upcoming, place, lanes)
            store(work.upcoming, place, later)
        return w

    @helper
    def advance(
        work: Workspace, continues: Any, side: Side, origin: int, top: int, bottom: int,
        table: Any, streamed: Side, s: int, width: int, border: int,
    ) -> None:  # fmt: skip
        """Compute the columns of the `width` sets from `s` on, in the strip that starts at cell `origin`."""
        borders, last = work.borders, s + width - 1
        for k in range(width if works_ahead else 0):
            column = column_of(streamed, table, s + k)
            for row in range(top - _AHEAD, top):
                gains_in(work, side, origin, row, bottom, table, k, column)
        column0, column1 = column_of(streamed, table, s), column_of(streamed, table, min(s + 1, last))
        column2, column3 = column_of(streamed, table, min(s + 2, last)), column_of(streamed, table, last)
        v0, v1 = load(borders, border, lanes), load(borders, border + lanes, lanes)
        v2, v3 = load(borders, border + 2 * lanes, lanes), load(borders, border + 3 * lanes, lanes)
        for row in range(top, bottom):
            u, on = load(work.rises, row * lanes, lanes), load(continues, origin + row * lanes, lanes) < 0
            u, v0 = _cell(gains_in(work, side, origin, row, bottom, table, 0, column0), u, v0, on)
            if width > 1:
                u, v1 = _cell(gains_in(work, side, origin, row, bottom, table, 1, column1), u, v1, on)
            if COLUMNS > 2 and width > 2:
                u, v2 = _cell(gains_in(work, side, origin, row, bottom, table, 2, column2), u, v2, on)
            if COLUMNS > 3 and width > 3:
                u, v3 = _cell(gains_in(work, side, origin, row, bottom, table, 3, column3), u, v3, on)
            store(work.rises, row * lanes, u)
        store(borders, border, v0)
        store(borders, border + lanes, v1)
        store(borders, border + 2 * lanes, v2)
        store(borders, border + 3 * lanes, v3)

    @helper
    def collect(work: Workspace, panel: Panel, strip: int, top: int, bottom: int, k: int) -> None:
        """Add up streamed sequence `k`'s last column, and note the members that end in this strip."""
        _clear(work.sums[: top * lanes])
        running = load(work.carries, k * lanes, lanes)
        for row in range(top, bottom):
            running += convert(load(work.rises, row * lanes, lanes), total)
            store(work.rises, row * lanes, splat(0, state, lanes))
            store(work.sums, row * lanes, running)
            running = select(load(panel.continues, strip * strip_cells + row * lanes, lanes) < 0, running, 0)
        store(work.carries, k * lanes, running)
        found = work.found[k * len(panel.members) :]
        for member in range(panel.strip_members[strip], panel.strip_members[strip + 1]):
            found[np.uint64(member)] = work.sums[panel.last_cells[np.uint64(member)]]

    @helper
    def sweep_strip(
        panel: Panel, strip: int, side: Side, sets: Sets, streamed: Side, sequences: Any,
        triangle: bool, table: Any, slots: Any, work: Workspace, stop: Any,
    ) -> None:  # fmt: skip
        origin, bottom = strip * strip_cells, min(strip_rows, panel.height - strip * strip_rows)
        base, border = side.keys[origin:], 0
        for k, sequence in enumerate(sequences):
            first, end = sets.sequence_offsets[sequence], sets.sequence_offsets[sequence + 1]
            top = max(0, panel.first_rows[sequence] - strip * strip_rows) if triangle else 0
            if top < bottom:
                for s in range(first, end, COLUMNS):
                    if is_raised(stop):
                        return
                    width = min(COLUMNS, end - s)
                    if by_hits:
                        hit_count = patch(
                            work.counts, work.baseline, sets, streamed, s, width,
                            slots, panel.indexes.places, side.keys, table, work.hits,
                        )  # fmt: skip
                    else:
                        for column in range(width):
                            count(
                                work.counts[column * stride :], base, top * lanes, bottom * lanes,
                                sets, s + column, slots, panel.indexes, work.notes,
                            )  # fmt: skip
                    at = (border + s - first) * lanes
                    advance(work, panel.continues, side, origin, top, bottom, table, streamed, s, width, at)
                    if by_hits:
                        # `advance` puts the baseline back, but not in the rows that it skips.
                        for cell in work.hits.cells[: hit_count * (top > 0)]:
                            work.counts[cell] = work.baseline
                collect(work, panel, strip, top, bottom, k)
            border += end - first

    @compiled(variant=(variant, result), _nrt=False)
    def sweep_runs(
        panel: Panel, side: Side, sets: Sets, streamed: Side, sequences: Any, cuts: Any, tickets: Any,
        triangle: bool, table: Any, factor: int, slots: Any, work: Workspace, stop: Any,
        gains: Any, steps: Any,
    ) -> None:  # fmt: skip
        """Sweep the runs of sequences between `cuts`. Each thread claims its next run from `tickets`."""
        _clear(work.rises)
        for cell in range(len(work.counts) * by_hits):
            work.counts[cell] = work.baseline
        while True:
            ticket = take_ticket(tickets)
            if ticket >= len(cuts) - 1:
                return
            run, columns = sequences[cuts[ticket] : cuts[ticket + 1]], 0
            for sequence in run:
                columns += sets.sequence_offsets[sequence + 1] - sets.sequence_offsets[sequence]
            _clear(work.borders[: columns * lanes])
            _clear(work.carries)
            _clear(work.found[: len(run) * len(panel.members) * triangle])
            for strip in range(len(panel.strip_items) - 1):
                first, end = panel.strip_items[strip], panel.strip_items[strip + 1]
                for item in range(first, end):
                    slots[panel.indexes.items[np.uint64(item)]] = panel.slots[np.uint64(item)]
                sweep_strip(panel, strip, side, sets, streamed, run, triangle, table, slots, work, stop)
                for code in panel.indexes.items[first:end]:
                    slots[code] = 0
            for k, sequence in enumerate(run):
                found, target = work.found[k * len(panel.members) :], gains[sequence * steps[0] :]
                for member in range(len(panel.members)):
                    target[np.uint64(panel.members[member] * steps[1])] = found[member] * factor

    return sweep_runs
