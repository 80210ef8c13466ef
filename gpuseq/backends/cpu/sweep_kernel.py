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
from gpuseq.simd.hints import keep_rolled, prefetch
from gpuseq.simd.vectors import convert, load, splat, store

_LINE_ENTRIES = 16
"""So many gains fill a cache line."""


class Runs(NamedTuple):
    """The streamed sequences, in runs that each meet a whole panel before the next begins."""

    sequences: NDArray[np.int64]
    steps_before: NDArray[np.int64]  # the running total of the sequences' steps
    cuts: NDArray[np.int64]  # where each run starts in `sequences`
    rows: NDArray[np.int64]  # where each run's share of the tile's rows starts
    most_steps: int
    most_sequences: int


class Workspace(NamedTuple):
    step: steps.Room
    column: NDArray  # the strip's part of the latest column, and then a row of zeros
    borders: NDArray  # for each step, the last row of the previous strip, from the column before the step on
    totals: NDArray  # a last column of G: `column` itself, or else its running sums
    carries: NDArray  # for each streamed sequence, the last row of `totals` in the previous strip
    finishing: NDArray  # room for `finish_rows`


def workspace(
    source: Source, panel: Panel, side: Side, columns: Block, runs: Runs, result: np.dtype
) -> Workspace:
    variant = source.variant
    lanes, cells, total = variant.lanes, variant.strip_cells, _total_type(variant, result)
    column = scratch("column", cells + lanes, variant.state)
    return Workspace(
        steps.room_for(source, panel, side, columns),
        column,
        scratch("borders", runs.most_steps * (COLUMNS + 1) * lanes, variant.state),
        column if _has_totals(variant, result) else scratch("totals", cells, total),
        scratch("carries", runs.most_sequences * lanes, total),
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


@inlined
def _set_slots(slots: Any, items: Any, values: Any, times: int) -> None:
    for k in range(len(items)):
        keep_rolled()
        slots[items[k]] = values[k] * times


@inlined
def _copy_out(totals: Any, cells: Any, factor: int, target: Any, members: Any, pitch: int) -> None:
    for k in range(len(members)):
        keep_rolled()
        target[np.uint64(members[k] * pitch)] = totals[cells[k]] * factor


@cache
def kernel_for(variant: Variant, result: np.dtype) -> Any:
    lanes, state, total = variant.lanes, variant.state.type, _total_type(variant, result)
    strip_cells, strip_rows = variant.strip_cells, variant.strip_cells // lanes
    step_size, has_totals = (COLUMNS + 1) * lanes, _has_totals(variant, result)
    by_hits, has_factor = variant.patched == BY_HITS, variant.source == "shuffle"
    next_cell = by_totals if has_totals else by_unsigned_differences if state == np.uint16 else by_differences
    (begin_step, gains_in), column_of = steps.step_functions(variant), gain_functions(variant)[0]
    full = np.int64(COLUMNS)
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
    def add_up(column: Any, totals: Any, carry: Any, continues: Any, strip: tuple) -> None:
        """Turn a sequence's last column from differences into totals."""
        (origin, top, bottom), running = strip, load(carry, 0, lanes)
        for row in range(top, bottom):
            keep_rolled()
            rise = convert(load(column, row * lanes, lanes), total)
            running = continued(running, load(continues, origin + row * lanes, lanes)) + rise
            store(totals, row * lanes, running)
        store(carry, 0, running)

    @compiled(variant=(variant, result), _nrt=False)
    def sweep_runs(
        panel: Panel, side: Side, sets: Sets, streamed: Side, runs: Runs, tickets: Any, triangle: bool,
        table: Any, factor: int, slots: Any, work: Workspace, stop: Any, gains: Any, pitches: Any,
        finish: Finish,
    ) -> None:  # fmt: skip
        """Each thread claims its next run from `tickets`, and sweeps it past one strip after another."""
        store(work.column, strip_cells, splat(0, state, lanes))
        factor = factor if has_factor else 1
        room, index, sequences, steps_before = work.step, panel.indexes, runs.sequences, runs.steps_before
        while not is_raised(stop):
            run = take_ticket(tickets)
            if run >= len(runs.cuts) - 1:
                return
            first, end = runs.cuts[run], runs.cuts[run + 1]
            _clear(work.borders[: (steps_before[end] - steps_before[first]) * step_size])
            _clear(work.carries)
            for strip in range(len(panel.strip_items) - 1):
                items = slice(panel.strip_items[strip], panel.strip_items[strip + 1])
                ending = slice(panel.strip_members[strip], panel.strip_members[strip + 1])
                members, last_cells = panel.members[ending], panel.last_cells[ending]
                bottom = min(strip_rows, panel.height - strip * strip_rows)
                _set_slots(slots, index.items[items], panel.slots[items], np.int64(1))
                for k in range(first, end):
                    sequence = sequences[k]
                    start, after = sets.sequence_offsets[sequence], sets.sequence_offsets[sequence + 1]
                    top = max(0, panel.first_rows[sequence] - strip * strip_rows) if triangle else 0
                    if top >= bottom or start == after:
                        continue
                    rows, target = (strip * strip_cells, top, bottom), gains[sequence * pitches[0] :]
                    # The result is seldom in the cache, and can be fetched while the sequence is swept.
                    for member in range(0, len(members), _LINE_ENTRIES):
                        keep_rolled()
                        prefetch(target, members[member] * pitches[1])
                    s, border = start, (steps_before[k] - steps_before[first]) * step_size
                    while s < after and not is_raised(stop):
                        width = min(COLUMNS, after - s)
                        hits = begin_step(room, index, side, rows, table, sets, streamed, s, width, slots)
                        # With a constant width, the usual case gets a loop that has no tests in it.
                        if width == COLUMNS:
                            advance(work, panel, side, rows, table, streamed, s, full, border, s == start)
                        else:
                            advance(work, panel, side, rows, table, streamed, s, width, border, s == start)
                        if by_hits:
                            patches.undo(room.patched, room.baseline, room.hits, hits)
                        s, border = s + COLUMNS, border + step_size
                    if not has_totals:
                        carry = work.carries[(k - first) * lanes :]
                        add_up(work.column, work.totals, carry, panel.continues, rows)
                    _clear(work.totals[: top * lanes])
                    _copy_out(work.totals, last_cells, factor, target, members, pitches[1])
                _set_slots(slots, index.items[items], panel.slots[items], np.int64(0))
            finish_rows(finish, work.finishing, runs.rows[run], runs.rows[run + 1])

    return sweep_runs
