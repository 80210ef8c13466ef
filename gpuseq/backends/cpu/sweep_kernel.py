"""The main kernel: stream sequences past a panel, a few sets at a time."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cpu import patches, steps
from gpuseq.backends.cpu.counts import Sets
from gpuseq.backends.cpu.output import Finish, finish_rows, room_to_finish
from gpuseq.backends.cpu.panel import Panel
from gpuseq.backends.cpu.recurrence import by_differences, by_totals, by_unsigned_differences, continued
from gpuseq.backends.cpu.scratch import scratch
from gpuseq.backends.cpu.sources import BY_HITS, Side, Source, Variant, gain_functions
from gpuseq.backends.cpu.steps import COLUMNS
from gpuseq.measure.blocks import Block
from gpuseq.simd.atomics import is_raised, take_ticket
from gpuseq.simd.compiling import compiled, inlined
from gpuseq.simd.vectors import convert, keep_rolled, load, prefetch, splat, store

_LINE_ENTRIES = 16


class Workspace(NamedTuple):
    step: steps.Room
    column: NDArray  # the strip's part of the latest column, and then a row of zeros
    borders: NDArray  # for each step, the last row of the previous strip, from the column before the step on
    totals: NDArray  # a last column of G: `column` itself, or else its running sums
    carries: NDArray  # for each streamed sequence, the last row of `totals` in the previous strip
    finishing: NDArray


def workspace(
    source: Source, panel: Panel, side: Side, columns: Block, sequences: int, sets: int, result: np.dtype
) -> Workspace:
    variant = source.variant
    lanes, cells, total = variant.lanes, variant.strip_cells, _total_type(variant, result)
    column = scratch("column", cells + lanes, variant.state)
    return Workspace(
        steps.room_for(source, panel, side, columns),
        column,
        scratch("borders", (sets // COLUMNS + sequences) * (COLUMNS + 1) * lanes, variant.state),
        column if _has_totals(variant, result) else scratch("totals", cells, total),
        scratch("carries", sequences * lanes, total),
        room_to_finish(len(panel.first_rows)),
    )


def _has_totals(variant: Variant, result: np.dtype) -> bool:
    """Whether the lanes are wide enough for G itself."""
    return variant.state.itemsize >= result.itemsize


def _total_type(variant: Variant, result: np.dtype) -> type:
    return np.uint32 if variant.state == np.uint16 else result.type


@inlined
def _clear(array: Any) -> None:
    for i in range(len(array)):
        array[i] = 0


@cache
def kernel_for(variant: Variant, result: np.dtype) -> Any:
    lanes, state, total = variant.lanes, variant.state.type, _total_type(variant, result)
    strip_cells, strip_rows, step_size = (
        variant.strip_cells,
        variant.strip_cells // lanes,
        (COLUMNS + 1) * lanes,
    )
    has_totals, by_hits, has_factor = (
        _has_totals(variant, result),
        variant.patched == BY_HITS,
        variant.source == "shuffle",
    )
    next_cell = by_totals if has_totals else by_unsigned_differences if state == np.uint16 else by_differences
    (begin_step, gains_in), column_of = steps.step_functions(variant), gain_functions(variant)[0]
    helper = inlined(variant=(variant, result))

    @helper
    def advance(
        work: Workspace, panel: Panel, side: Side, strip: tuple, table: Any,
        streamed: Side, s: int, width: int, border: int, is_first: bool,
    ) -> None:  # fmt: skip
        """Compute the columns of the `width` sets from `s` on. `strip` is (first cell, top, bottom)."""
        (origin, top, bottom), borders, last = strip, work.borders, s + width - 1
        set0, set1 = column_of(streamed, table, s), column_of(streamed, table, min(s + 1, last))
        set2, set3 = column_of(streamed, table, min(s + 2, last)), column_of(streamed, table, last)
        corner = load(borders, border, lanes)
        up0, up1 = load(borders, border + lanes, lanes), load(borders, border + 2 * lanes, lanes)
        up2 = up3 = corner
        if COLUMNS > 2:
            up2, up3 = load(borders, border + 3 * lanes, lanes), load(borders, border + 4 * lanes, lanes)
        # Given plain numbers, Numba would compile a helper again for each.
        k0, k1, k2, k3 = np.int64(0), np.int64(1), np.int64(2), np.int64(3)
        # Left of a sequence's first set, every row is the row of zeros.
        before, step = (strip_cells, 0) if is_first else (top * lanes, lanes)
        for row in range(top, bottom):
            cell = row * lanes
            if panel.has_beginnings[np.uint64(origin // lanes + row)]:
                on = load(panel.continues, origin + cell, lanes)
                corner, up0, up1 = continued(corner, on), continued(up0, on), continued(up1, on)
                up2, up3 = continued(up2, on), continued(up3, on)
            left = load(work.column, before, lanes)
            diagonal, corner, before = corner, left, before + step
            w = gains_in(work.step, side, origin, cell, table, k0, set0)
            left, diagonal, up0 = next_cell(w, left, up0, diagonal)
            if width > 1:
                w = gains_in(work.step, side, origin, cell, table, k1, set1)
                left, diagonal, up1 = next_cell(w, left, up1, diagonal)
            if COLUMNS > 2 and width > 2:
                w = gains_in(work.step, side, origin, cell, table, k2, set2)
                left, diagonal, up2 = next_cell(w, left, up2, diagonal)
            if COLUMNS > 2 and width > 3:
                w = gains_in(work.step, side, origin, cell, table, k3, set3)
                left, diagonal, up3 = next_cell(w, left, up3, diagonal)
            store(work.column, cell, left)
        if has_totals:
            store(borders, border, corner)
        store(borders, border + lanes, up0)
        store(borders, border + 2 * lanes, up1)
        if COLUMNS > 2:
            store(borders, border + 3 * lanes, up2)
            store(borders, border + 4 * lanes, up3)

    @helper
    def add_up(work: Workspace, continues: Any, strip: tuple, k: int) -> None:
        """Turn the last column of the run's `k`-th sequence from differences into `totals`."""
        (origin, top, bottom), running = strip, load(work.carries, k * lanes, lanes)
        for row in range(top, bottom):
            rise = convert(load(work.column, row * lanes, lanes), total)
            running = continued(running, load(continues, origin + row * lanes, lanes)) + rise
            store(work.totals, row * lanes, running)
        store(work.carries, k * lanes, running)

    @helper
    def sweep_strip(
        panel: Panel, strip: int, side: Side, sets: Sets, streamed: Side, sequences: Any, triangle: bool,
        table: Any, factor: int, slots: Any, work: Workspace, stop: Any, gains: Any, pitches: Any,
    ) -> None:  # fmt: skip
        bottom, border = min(strip_rows, panel.height - strip * strip_rows), 0
        ending = slice(panel.strip_members[strip], panel.strip_members[strip + 1])
        members, last_cells = panel.members[ending], panel.last_cells[ending]
        for k, sequence in enumerate(sequences):
            first, end = sets.sequence_offsets[sequence], sets.sequence_offsets[sequence + 1]
            top = max(0, panel.first_rows[sequence] - strip * strip_rows) if triangle else 0
            if top < bottom and first < end:
                rows, target = (strip * strip_cells, top, bottom), gains[sequence * pitches[0] :]
                # The result is seldom in the cache, and can be fetched while the sequence is swept.
                for member in range(0, len(members), _LINE_ENTRIES):
                    keep_rolled()
                    prefetch(target, members[member] * pitches[1])
                for s in range(first, end, COLUMNS):
                    if is_raised(stop):
                        return
                    width, at = min(COLUMNS, end - s), border + (s - first) // COLUMNS * step_size
                    found = begin_step(
                        work.step, panel.indexes, side, rows, table, sets, streamed, s, width, slots
                    )
                    # With a constant width, the usual case gets a loop that has no tests in it.
                    if width == COLUMNS:
                        advance(
                            work, panel, side, rows, table, streamed, s, np.int64(COLUMNS), at, s == first
                        )
                    else:
                        advance(work, panel, side, rows, table, streamed, s, width, at, s == first)
                    if by_hits:
                        patches.undo(work.step.patched, work.step.baseline, work.step.hits, found)
                if not has_totals:
                    add_up(work, panel.continues, rows, k)
                _clear(work.totals[: top * lanes])
                for member in range(len(members)):
                    result = work.totals[last_cells[member]]
                    target[np.uint64(members[member] * pitches[1])] = (
                        result * factor if has_factor else result
                    )
            border += (end - first + COLUMNS - 1) // COLUMNS * step_size

    @compiled(variant=(variant, result), _nrt=False)
    def sweep_runs(
        panel: Panel, side: Side, sets: Sets, streamed: Side, sequences: Any, cuts: Any, tickets: Any,
        triangle: bool, table: Any, factor: int, slots: Any, work: Workspace, stop: Any,
        gains: Any, pitches: Any, finish: Finish,
    ) -> None:  # fmt: skip
        """Sweep the runs of sequences between `cuts`. Each thread claims its next run from `tickets`."""
        store(work.column, strip_cells, splat(0, state, lanes))
        while True:
            ticket = take_ticket(tickets)
            if ticket >= len(cuts) - 1 or is_raised(stop):
                return
            run, step_count = sequences[cuts[ticket] : cuts[ticket + 1]], 0
            for sequence in run:
                length = sets.sequence_offsets[sequence + 1] - sets.sequence_offsets[sequence]
                step_count += (length + COLUMNS - 1) // COLUMNS
            _clear(work.borders[: step_count * step_size])
            _clear(work.carries)
            for strip in range(len(panel.strip_items) - 1):
                first, end = panel.strip_items[strip], panel.strip_items[strip + 1]
                for item in range(first, end):
                    slots[panel.indexes.items[np.uint64(item)]] = panel.slots[np.uint64(item)]
                sweep_strip(
                    panel, strip, side, sets, streamed, run, triangle, table, factor, slots, work, stop,
                    gains, pitches,
                )  # fmt: skip
                for code in panel.indexes.items[first:end]:
                    slots[code] = 0
            is_last = ticket + 2 == len(cuts)
            after = len(sets.sequence_offsets) - 1 if is_last else sequences[cuts[ticket + 1]]
            finish_rows(finish, work.finishing, run[0] if ticket else 0, after)

    return sweep_runs
