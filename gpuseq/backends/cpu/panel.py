"""Sequences laid out in vector lanes.

A panel is a tall grid, one vector wide. Each lane holds whole sequences end to end, a set in each row.
Each goes into the shortest lane so far, and long ones before short, so the lanes come out level and almost no
cell is padding. The rows are cut into strips that stay in the first-level cache, each with its own index.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cpu.counts import COPIED, Index, Sets, index_strip
from gpuseq.backends.cpu.prepared import sets_of
from gpuseq.backends.cpu.scratch import scratch, slots_for
from gpuseq.backends.cpu.sources import BY_HITS, Variant
from gpuseq.measure.blocks import Block
from gpuseq.sequences import ragged
from gpuseq.simd.compiling import compiled
from gpuseq.simd.hints import keep_rolled
from gpuseq.simd.vectors import AVX512, aligned
from gpuseq.support.thresholds import thresholds

GROUP_BYTES = 128 if AVX512 else 64
_CELLS_PER_PLACE = {"shuffle": 512, "formula": 256, "table": 256, "weighted": 128}
"""Adding this many cells of an item's dense row takes about as long as one entry of its list. A small
set's few rows are added in one step, so there a row costs little but its room in the cache."""
_OUTLIER_COST = 1.5
"""The time that a set takes if it is kept out of the panel, where one cell of the panel takes 1."""


class Panel(NamedTuple):
    cell_sets: NDArray[np.int32]  # the set in each cell, row by row, or -1; a whole number of strips
    continues: NDArray[np.int8]  # for each cell, 0 if it holds the first set of a sequence, or else -1
    has_beginnings: NDArray[np.bool_]  # for each row, whether any sequence begins in it
    height: int  # the number of rows in use
    members: NDArray[np.int64]  # the sequences in the panel, by the strip in which they end
    last_cells: NDArray[np.uint16]  # where each member ends, counted from the start of its strip
    strip_members: NDArray[np.int64]  # where each strip's part of `members` starts
    strip_items: NDArray[np.int64]  # where each strip's part of `indexes.items` and of `slots` starts
    indexes: Index  # those of all the strips, end to end
    slots: NDArray[np.int64]  # the slot of each of `indexes.items`
    first_rows: NDArray[np.int64]  # the first row of each sequence of the block; 0 if it is no member
    strip_holdings: NDArray[np.int64]  # the running total of the sizes of the strips' sets, in codes
    most_holdings: int  # in any one strip


def split(block: Block, lanes: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """A block's non-empty sequences, longest first, in two parts: the outliers and the rest.

    An outlier is so long that its lane would be far taller than the others, which would be mostly padding.
    """

    def cheapest() -> tuple:
        order = np.argsort(-block.lengths, kind="stable")[: np.count_nonzero(block.lengths)]
        lengths = np.append(block.lengths[order], 0)
        remaining = np.cumsum(lengths[::-1])[::-1]
        cost = np.maximum(lengths * lanes, remaining) + _OUTLIER_COST * (remaining[0] - remaining)
        return order[: cost.argmin()], order[cost.argmin() :]

    return block.prepared.get(("split", lanes), cheapest)


def build(block: Block, members: NDArray[np.int64], variant: Variant) -> Panel:
    """Lay out the sequences `members`, which are not empty and come longest first."""
    lanes, strip_cells = variant.lanes, variant.strip_cells
    members = _in_neighbourhoods(block, members, variant)
    sets, lengths = sets_of(block), block.lengths[members]
    heights, first_cells = np.zeros(lanes, np.int64), np.empty(len(members), np.int64)
    _level(lengths, heights, first_cells)
    first_rows, last_cells = np.zeros(len(block), np.int64), first_cells + (lengths - 1) * lanes
    first_rows[members] = first_cells // lanes
    cell_sets = np.full(-(-heights.max() * lanes // strip_cells) * strip_cells, -1, np.int32)
    _, held = ragged.runs(block.sequence_offsets[members], lengths)
    cell_sets[held * lanes + np.repeat(first_cells - block.sequence_offsets[members] * lanes, lengths)] = held
    continues = aligned(len(cell_sets), np.int8)
    continues[:] = -1
    continues[first_cells] = 0
    by_end = np.lexsort((members, last_cells // strip_cells))
    last_cells = last_cells[by_end]

    size, strips = len(block.codes), len(cell_sets) // strip_cells
    items, slots, places = (
        np.empty(size + 1, np.uint32),
        np.empty(size, np.int64),
        np.zeros(size + COPIED, np.uint16),
    )
    dense = scratch("dense", 0 if variant.patched == BY_HITS else thresholds().panel_index_bytes, np.uint8)
    starts, room = np.zeros(strips + 1, np.int64), Index(items, places, dense)
    # Subsets are counted as small sets are, with no regard to weights.
    sets = sets._replace(weights=sets.weights[:0]) if variant.by_subsets else sets
    kind = "shuffle" if variant.by_subsets else "weighted" if variant.weighted else variant.source
    least = strip_cells // _CELLS_PER_PLACE[kind] + 1
    place_end, dense_end = _index(
        sets, variant.in_counting_order(cell_sets), least, slots_for(block), starts, slots, room
    )
    kept = aligned(dense_end, np.uint8)
    kept[:] = dense[:dense_end]
    holdings = np.append(np.diff(block.set_offsets), 0)[cell_sets].reshape(strips, -1).sum(axis=1)
    return Panel(
        cell_sets,
        continues,
        continues.reshape(-1, lanes).max(axis=1) == 0,
        int(heights.max()),
        members[by_end],
        (last_cells % strip_cells).astype(np.uint16),
        np.searchsorted(last_cells // strip_cells, np.arange(strips + 1)),
        starts,
        Index(items[: starts[-1]].copy(), places[: place_end + COPIED].copy(), kept),
        slots[: starts[-1]].copy(),
        first_rows,
        ragged.offsets_of(holdings),
        int(holdings.max()),
    )


def _in_neighbourhoods(block: Block, members: NDArray[np.int64], variant: Variant) -> NDArray[np.int64]:
    """The order of laying out: long sequences first, then about a strip's worth of neighbours at a time.

    A strip's results then lie together in a row of the tile, in few cache lines.
    """
    ends = block.sequence_offsets[members + 1]
    groups = (ends - 1) * max(1, len(block.sizes) // variant.strip_cells) // len(block.sizes)
    is_long = 2 * variant.lanes * block.lengths[members] > variant.strip_cells
    return members[np.argsort(np.where(is_long, -1, groups), kind="stable")]


@compiled(_nrt=False)
def _level(lengths: Any, heights: Any, first_cells: Any) -> None:
    for k in range(len(lengths)):
        lane = 0
        for other in range(len(heights)):
            keep_rolled()
            lane = other if heights[other] < heights[lane] else lane
        first_cells[k] = heights[lane] * len(heights) + lane
        heights[lane] += lengths[k]


@compiled(_nrt=False)
def _index(
    sets: Sets, cell_sets: Any, least: int, by_code: Any, starts: Any, slots: Any, room: Index
) -> tuple:
    """Index every strip, giving each an equal share of what is left of `room.dense`."""
    items, places, dense = room
    place_end = dense_end = np.int64(0)
    strip_cells = len(cell_sets) // (len(starts) - 1)
    for strip in range(len(starts) - 1):
        start = starts[strip]
        held = cell_sets[strip * strip_cells : (strip + 1) * strip_cells]
        share = dense[: dense_end + (len(dense) - dense_end) // (len(starts) - 1 - strip)]
        own = Index(items[start:], places, share)
        found, place_end, dense_end = index_strip(
            sets, held, GROUP_BYTES, least, by_code, own, place_end, dense_end
        )
        starts[strip + 1] = start + found
        for k in range(start, start + found):
            keep_rolled()
            slots[k], by_code[items[k]] = by_code[items[k]], 0
    return place_end, dense_end
