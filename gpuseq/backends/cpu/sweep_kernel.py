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

from gpuseq.backends.cpu import patches
from gpuseq.backends.cpu.counts import Index, Notes, Sets, counting
from gpuseq.backends.cpu.panel import GROUP_BYTES, Panel
from gpuseq.backends.cpu.prepared import notes_for
from gpuseq.backends.cpu.scratch import scratch
from gpuseq.backends.cpu.sources import BY_COUNTS, BY_HITS, Side, Source, Variant, gain_functions
from gpuseq.measure.blocks import Block
from gpuseq.simd.atomics import is_raised, take_ticket
from gpuseq.simd.compiling import compiled, inlined
from gpuseq.simd.vectors import (
    AVX512,
    convert,
    load,
    maximum,
    prefetch,
    select,
    splat,
    store,
    widened_like,
)

COLUMNS = 4 if AVX512 else 2
"""How many streamed sets one pass down a strip handles: as many as the registers hold."""
_LINE_ENTRIES = 16
_GAP = 320
"""Between two streamed sets' counts. At a distance of a power of two they would compete for cache lines."""
AHEAD = 128
"""A formula takes so long that a gain is started this many cells before it is needed."""


class Workspace(NamedTuple):
    counts: NDArray  # for each streamed set of a step, its intersection size with each cell of the strip
    patched: NDArray  # or else its gains, if they are patched in
    upcoming: NDArray  # for each of those sets, the gains of the next few rows
    rises: NDArray  # `u` for each cell of the strip
    borders: NDArray  # for each streamed set, `v` in the last row of the previous strip
    sums: NDArray  # the running sums of `u` down the strip
    carries: NDArray  # for each streamed sequence, the last row of `sums` in the previous strip
    found: NDArray  # the results, by streamed sequence and member of the panel
    notes: Notes
    hits: patches.Hits
    baseline: int


def workspace(
    source: Source, panel: Panel, side: Side, columns: Block, sequences: int, sets: int, result: np.dtype
) -> Workspace:
    variant = source.variant
    lanes, cells, total = variant.lanes, variant.strip_cells, _total_type(variant, result)
    most_hits = {BY_HITS: COLUMNS * panel.most_holdings, BY_COUNTS: cells}.get(variant.patched, 0)
    return Workspace(
        scratch("counts", COLUMNS * (cells + _GAP), variant.counter),
        scratch("patched", COLUMNS * (cells + _GAP) if variant.patched else 0, variant.state),
        scratch("upcoming", COLUMNS * AHEAD, variant.state),
        scratch("rises", cells, variant.state),
        scratch("borders", (sets + 4) * lanes, variant.state),
        scratch("sums", cells, total),
        scratch("carries", sequences * lanes, total),
        scratch("found", sequences * len(panel.members), total),
        notes_for(columns, panel.most_holdings, variant.counter),
        patches.room_for(most_hits, side.keys.dtype),
        source.baseline,
    )


def _total_type(variant: Variant, result: np.dtype) -> type:
    return np.uint32 if variant.state == np.uint16 else result.type


@inlined
def _cell(w: Any, u: Any, v: Any, continues: Any) -> Any:
    z = maximum(maximum(w, u), v)
    # AVX-512 masks the subtraction for nothing. Elsewhere an AND is quicker than making a mask.
    if AVX512:
        return z - v, select(continues < 0, z - u, 0)
    return z - v, (z - u) & widened_like(continues, z)


@inlined
def _clear(array: Any) -> None:
    for i in range(len(array)):
        array[i] = 0


@cache
def kernel_for(variant: Variant, result: np.dtype) -> Any:
    lanes, state, total = variant.lanes, variant.state.type, _total_type(variant, result)
    strip_cells, stride, is_patched = variant.strip_cells, variant.strip_cells + _GAP, bool(variant.patched)
    by_hits, by_counts = variant.patched == BY_HITS, variant.patched == BY_COUNTS
    strip_rows, ahead = strip_cells // lanes, AHEAD * (variant.source == "formula" and not is_patched)
    count = counting(variant.counter, variant.weighted, GROUP_BYTES, variant.source == "shuffle")
    patch, (column_of, gain) = patches.by_hits(variant, stride), gain_functions(variant)
    helper = inlined(variant=(variant, result))

    @helper
    def gains_in(work: Workspace, side: Side, origin: int, cell: int, table: Any, k: int, column: Any) -> Any:
        """The gains of the row that starts at `cell`, against the `k`-th set of a step."""
        if is_patched:
            w = gain(load(work.patched, k * stride + cell, lanes), side, origin + cell, table, column)
            store(work.patched, k * stride + cell, splat(work.baseline, state, lanes))
            return w
        later = cell + ahead
        w = gain(load(work.counts, k * stride + later, lanes), side, origin + later, table, column)
        if ahead:
            place = k * ahead + (cell & ahead - 1)
            started, w = w, load(work.upcoming, place, lanes)
            store(work.upcoming, place, started)
        return w

    @helper
    def begin_step(
        work: Workspace, index: Index, side: Side, strip: tuple, table: Any,
        sets: Sets, streamed: Side, s: int, width: int, slots: Any,
    ) -> None:  # fmt: skip
        """Make ready all that `gains_in` reads, for the `width` sets from `s` on."""
        origin, first, last = strip[0], strip[1] * lanes, strip[2] * lanes
        if by_hits:
            buffer, baseline, hits, places = work.patched, work.baseline, work.hits, index.places
            found = patch(buffer, baseline, sets, streamed, s, width, slots, places, side.keys, table, hits)
            # `gains_in` puts the baseline back, but never reads the cells before the first.
            for cell in hits.cells[: found * (first > 0)]:
                buffer[cell] = baseline if cell % stride < first else buffer[cell]
            return
        keys = side.keys[origin:]
        for k in range(width):
            counts = work.counts[0 if by_counts else k * stride :]
            count(counts, keys, first, last, sets, s + k, slots, index, work.notes)
            if by_counts:
                buffer, key, credit = work.patched[k * stride :], streamed.keys[s + k], streamed.credits[s]
                patches.by_counts(buffer, counts, first, last, keys, table, key, credit, work.hits.cells)
            if ahead:
                for cell in range(first - ahead, first, lanes):
                    gains_in(work, side, origin, cell, table, k, column_of(streamed, table, s + k))

    @helper
    def advance(
        work: Workspace, continues: Any, side: Side, strip: tuple, table: Any,
        streamed: Side, s: int, width: int, border: int,
    ) -> None:  # fmt: skip
        """Compute the columns of the `width` sets from `s` on. `strip` is (first cell, top, bottom)."""
        (origin, top, bottom), borders, last = strip, work.borders, s + width - 1
        column0, column1 = column_of(streamed, table, s), column_of(streamed, table, min(s + 1, last))
        column2, column3 = column_of(streamed, table, min(s + 2, last)), column_of(streamed, table, last)
        v0, v1 = load(borders, border, lanes), load(borders, border + lanes, lanes)
        v2, v3 = load(borders, border + 2 * lanes, lanes), load(borders, border + 3 * lanes, lanes)
        # Given plain numbers, Numba would compile a helper again for each.
        k0, k1, k2, k3 = np.int64(0), np.int64(1), np.int64(2), np.int64(3)
        for row in range(top, bottom):
            cell = row * lanes
            u, on = load(work.rises, cell, lanes), load(continues, origin + cell, lanes)
            u, v0 = _cell(gains_in(work, side, origin, cell, table, k0, column0), u, v0, on)
            if width > 1:
                u, v1 = _cell(gains_in(work, side, origin, cell, table, k1, column1), u, v1, on)
            if COLUMNS > 2 and width > 2:
                u, v2 = _cell(gains_in(work, side, origin, cell, table, k2, column2), u, v2, on)
            if COLUMNS > 3 and width > 3:
                u, v3 = _cell(gains_in(work, side, origin, cell, table, k3, column3), u, v3, on)
            store(work.rises, cell, u)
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
        bottom, border, on = min(strip_rows, panel.height - strip * strip_rows), 0, panel.continues
        for k, sequence in enumerate(sequences):
            first, end = sets.sequence_offsets[sequence], sets.sequence_offsets[sequence + 1]
            top = max(0, panel.first_rows[sequence] - strip * strip_rows) if triangle else 0
            if top < bottom:
                rows = strip * strip_cells, top, bottom
                for s in range(first, end, COLUMNS):
                    if is_raised(stop):
                        return
                    width, at = min(COLUMNS, end - s), (border + s - first) * lanes
                    begin_step(work, panel.indexes, side, rows, table, sets, streamed, s, width, slots)
                    # With a constant width, the usual case gets a loop that has no tests in it.
                    if width == COLUMNS:
                        advance(work, on, side, rows, table, streamed, s, np.int64(COLUMNS), at)
                    else:
                        advance(work, on, side, rows, table, streamed, s, width, at)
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
        for cell in range(len(work.patched)):
            work.patched[cell] = work.baseline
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
                # The members come in no order that the processor could foresee.
                for member in range(0, len(panel.members), _LINE_ENTRIES):
                    prefetch(target, steps[0] + member)
                    prefetch(found, len(panel.members) + member)
                for member in range(len(panel.members)):
                    target[np.uint64(panel.members[member] * steps[1])] = found[member] * factor

    return sweep_runs
