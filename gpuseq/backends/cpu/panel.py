"""Sequences laid out in vector lanes.

A panel is a tall grid, one vector wide. Each lane holds whole sequences end to end, a set in each row.
The longest go in first, each into the shortest lane so far, so the lanes come out level and almost no
cell is padding. The rows are cut into strips that stay in the first-level cache, each with its own index.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cpu.counts import Sets, index_strip
from gpuseq.backends.cpu.prepared import sets_of
from gpuseq.backends.cpu.scratch import scratch, slots_for
from gpuseq.measure.blocks import Block
from gpuseq.simd.compiling import compiled
from gpuseq.simd.vectors import AVX512, aligned
from gpuseq.support.thresholds import thresholds

STRIP_CELLS = 4096
GROUP_BYTES = 128 if AVX512 else 64
_OUTLIER_COST = 1.5
"""What a set costs when it is kept out of the lanes, against 1 for a cell in them."""


class Panel(NamedTuple):
    """Attributes:
    cell_sets: The set in each cell, row by row, or -1; a whole number of strips.
    continues: For each cell, -1 if its sequence goes on into the next row, and otherwise 0.
    height: The rows in use.
    members: The sequences, in the order in which they end.
    last_cells: Where each of them ends, counted from the start of its strip.
    strip_members, strip_items: Where each strip's part of `members`, and of `items` and `slots`, starts.
    items, slots, places, dense: The strips' indexes; see `counts`.
    first_rows: By sequence of the block, the row where it starts; 0 if it is not in the panel.
    """

    cell_sets: NDArray[np.int32]
    continues: NDArray[np.int8]
    height: int
    members: NDArray[np.int64]
    last_cells: NDArray[np.uint16]
    strip_members: NDArray[np.int64]
    strip_items: NDArray[np.int64]
    items: NDArray[np.uint32]
    slots: NDArray[np.int64]
    places: NDArray[np.uint16]
    dense: NDArray[np.uint8]
    first_rows: NDArray[np.int64]


class Split(NamedTuple):
    """A block's non-empty sequences, longest first.

    The `outliers` are so long that their lanes would tower over the others, and leave those as padding. The
    `body` is the rest.
    """

    outliers: NDArray[np.int64]
    body: NDArray[np.int64]


def split(block: Block, lanes: int) -> Split:
    def cheapest() -> Split:
        order = np.argsort(-block.lengths, kind="stable")[: np.count_nonzero(block.lengths)]
        lengths = np.append(block.lengths[order], 0)
        remaining = np.cumsum(lengths[::-1])[::-1]
        cost = np.maximum(lengths * lanes, remaining) + _OUTLIER_COST * (remaining[0] - remaining)
        return Split(order[: cost.argmin()], order[cost.argmin() :])

    return block.prepared.get(("split", lanes), cheapest)


def build(block: Block, members: NDArray[np.int64], lanes: int) -> Panel:
    """Lay out the sequences `members`, which are not empty and come longest first."""
    cell_sets, first_rows, last_cells = _lay_out(sets_of(block), members, lanes)
    continues = aligned(len(cell_sets), np.int8)
    continues[:] = -1
    continues[last_cells] = 0
    by_end = np.argsort(last_cells)
    last_cells = last_cells[by_end]

    size, strips = len(block.codes), len(cell_sets) // STRIP_CELLS
    items, slots, places = np.empty(size + 1, np.uint32), np.empty(size, np.int64), np.empty(size, np.uint16)
    dense = scratch("dense", thresholds().panel_index_bytes, np.uint8)
    strip_items = np.zeros(strips + 1, np.int64)
    place_count, dense_count = _index(
        sets_of(block), cell_sets, slots_for(block), strip_items, items, slots, places, dense
    )
    kept = aligned(dense_count, np.uint8)
    kept[:] = dense[:dense_count]
    return Panel(
        cell_sets,
        continues,
        int(last_cells[-1]) // lanes + 1,
        members[by_end],
        (last_cells % STRIP_CELLS).astype(np.uint16),
        np.searchsorted(last_cells, np.arange(strips + 1) * STRIP_CELLS),
        strip_items,
        items[: strip_items[-1]].copy(),
        slots[: strip_items[-1]].copy(),
        places[:place_count].copy(),
        kept,
        first_rows,
    )


def _lay_out(sets: Sets, members: NDArray[np.int64], lanes: int) -> tuple[NDArray, NDArray, NDArray]:
    heights, last_cells = np.zeros(lanes, np.int64), np.empty(len(members), np.int64)
    first_rows = np.zeros(len(sets.sequence_offsets) - 1, np.int64)
    _level(sets, members, heights, first_rows, last_cells)
    cell_sets = np.full(-(-heights.max() * lanes // STRIP_CELLS) * STRIP_CELLS, -1, np.int32)
    _fill(sets, members, last_cells, lanes, cell_sets)
    return cell_sets, first_rows, last_cells


@compiled(_nrt=False)
def _level(sets: Sets, members: Any, heights: Any, first_rows: Any, last_cells: Any) -> None:
    for k, sequence in enumerate(members):
        lane = 0
        for other in range(len(heights)):
            lane = other if heights[other] < heights[lane] else lane
        first_rows[sequence] = heights[lane]
        heights[lane] += sets.sequence_offsets[sequence + 1] - sets.sequence_offsets[sequence]
        last_cells[k] = (heights[lane] - 1) * len(heights) + lane


@compiled(_nrt=False)
def _fill(sets: Sets, members: Any, last_cells: Any, lanes: int, cell_sets: Any) -> None:
    for k, sequence in enumerate(members):
        last = sets.sequence_offsets[sequence + 1] - 1
        for s in range(sets.sequence_offsets[sequence], last + 1):
            cell_sets[last_cells[k] - (last - s) * lanes] = s


@compiled(_nrt=False)
def _index(
    sets: Sets,
    cell_sets: Any,
    by_code: Any,
    strip_items: Any,
    items: Any,
    slots: Any,
    places: Any,
    dense: Any,
) -> tuple[np.int64, np.int64]:
    place_count = dense_count = np.int64(0)
    for strip in range(len(strip_items) - 1):
        start = strip_items[strip]
        held = cell_sets[strip * STRIP_CELLS : (strip + 1) * STRIP_CELLS]
        share = dense[: dense_count + (len(dense) - dense_count) // (len(strip_items) - 1 - strip)]
        found, place_count, dense_count = index_strip(
            sets, held, GROUP_BYTES, by_code, items[start:], places, place_count, share, dense_count
        )
        strip_items[strip + 1] = start + found
        for k in range(start, start + found):
            slots[k], by_code[items[k]] = by_code[items[k]], 0
    return place_count, dense_count
