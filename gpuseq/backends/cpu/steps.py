"""The gains of one *step* of a sweep: those of a few streamed sets against one strip."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cpu import patches
from gpuseq.backends.cpu.counts import Index, Sets, counting
from gpuseq.backends.cpu.panel import GROUP_BYTES, Panel
from gpuseq.backends.cpu.prepared import notes_for
from gpuseq.backends.cpu.scratch import scratch
from gpuseq.backends.cpu.sources import BY_COUNTS, BY_HITS, Side, Source, Variant, gain_functions
from gpuseq.measure.blocks import Block
from gpuseq.simd.compiling import inlined
from gpuseq.simd.shuffles import indices_loaded
from gpuseq.simd.vectors import AVX512, load, splat, store

COLUMNS = 4 if AVX512 else 2
"""How many streamed sets a step takes: as many as the registers hold."""
AHEAD = 64
"""A formula takes so long that it is started this many cells before its gain is needed."""
_GAP = 320
"""Between two streamed sets' counts. At a distance of a power of two they would compete for cache lines."""


class Room(NamedTuple):
    counts: NDArray  # for each streamed set, its intersection size with each cell of the strip
    patched: NDArray  # or else its gains, if they are patched in
    upcoming: NDArray[np.float32]  # for each streamed set, the similarities of the next few rows
    notes: Any  # `Notes`, unless the gains come by hits
    hits: Any  # `Hits`, if they are patched in
    baseline: int


def room_for(source: Source, panel: Panel, side: Side, columns: Block) -> Room:
    variant, size = source.variant, COLUMNS * (source.variant.strip_cells + _GAP)
    by_hits = variant.patched == BY_HITS
    most_hits = COLUMNS * panel.most_holdings if by_hits else size
    patched = scratch("patched", size if variant.patched else 0, variant.state)
    patched.fill(source.baseline)
    return Room(
        scratch("counts", size, variant.counter),
        patched,
        scratch("upcoming", COLUMNS * AHEAD, np.float32),
        None if by_hits else notes_for(columns, panel.most_holdings, variant.counter),
        patches.room_for(most_hits, side.keys.dtype) if variant.patched else None,
        source.baseline,
    )


@cache
def step_functions(variant: Variant) -> tuple[Any, Any]:
    """Make `begin`, which prepares a step, and `gains_in`, which then gives its gains a row at a time.

    If `begin` returns a number of hits, `patches.undo` must end the step.
    """
    lanes, state, stride = variant.lanes, variant.state.type, variant.strip_cells + _GAP
    is_patched, by_counts = bool(variant.patched), variant.patched == BY_COUNTS
    is_shuffled = variant.source == "shuffle"
    ahead = AHEAD if variant.formula and not is_patched else 0
    loaded = indices_loaded(variant.state) if is_shuffled else lanes
    count = counting(variant.counter, variant.weighted, GROUP_BYTES, is_shuffled and not variant.shares_zero)
    patch, (column_of, start, gain) = patches.by_hits(variant, stride), gain_functions(variant)
    helper = inlined(variant=variant)

    @helper
    def begin_by_hits(
        room: Room, index: Index, side: Side, strip: tuple, table: Any,
        sets: Sets, streamed: Side, s: int, width: int, slots: Any,
    ) -> int:  # fmt: skip
        return patch(
            room.patched,
            room.baseline,
            sets,
            streamed,
            s,
            width,
            slots,
            index.places,
            side.keys,
            table,
            room.hits,
        )

    @helper
    def begin(
        room: Room, index: Index, side: Side, strip: tuple, table: Any,
        sets: Sets, streamed: Side, s: int, width: int, slots: Any,
    ) -> int:  # fmt: skip
        """For the `width` sets from `s` on. `strip` is (first cell, top row, bottom row)."""
        origin, first, last = strip[0], strip[1] * lanes, strip[2] * lanes
        keys = side.keys[origin:]
        for k in range(width):
            counts = room.counts[0 if by_counts else k * stride :]
            count(counts, keys, first, last, sets, s + k, slots, index, room.notes)
            if by_counts:
                buffer, key, credit = room.patched[k * stride :], streamed.keys[s + k], streamed.credits[s]
                patches.by_counts(buffer, counts, first, last, keys, table, key, credit, room.hits.cells)
            if ahead:
                column = column_of(streamed, table, s + k)
                for cell in range(first, first + ahead, lanes):
                    started = start(load(counts, cell, lanes), side, origin + cell, table, column)
                    store(room.upcoming, k * ahead + (cell & ahead - 1), started)
        return 0

    @helper
    def gains_in(room: Room, side: Side, origin: int, cell: int, table: Any, k: int, column: Any) -> Any:
        """Those of the row that starts at `cell`, against the step's `k`-th set."""
        at = k * stride + cell
        if is_patched:
            started = load(room.patched, at, lanes)
            if by_counts:
                store(room.patched, at, splat(room.baseline, state, lanes))
        elif ahead:
            place = k * ahead + (cell & ahead - 1)
            started, counts = load(room.upcoming, place, lanes), load(room.counts, at + ahead, lanes)
            store(room.upcoming, place, start(counts, side, origin + cell + ahead, table, column))
        else:
            # Where one load serves two rows, the second starts a byte later.
            at = k * stride + (cell & -loaded) + (cell & loaded - 1) // lanes
            started = start(load(room.counts, at, loaded), side, origin + cell, table, column)
        return gain(started, side, origin + cell, column)

    return begin_by_hits if variant.patched == BY_HITS else begin, gains_in
