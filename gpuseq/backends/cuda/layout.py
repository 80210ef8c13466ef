"""Deal sequences out to the lanes of warps, so that few rows are padding. The terms are those of strip.cuh.

Sequences lie end to end on a tape of lanes, which is cut into strips of one warp each. A band is a run of
strips that no sequence crosses into or out of: its strips take turns, and different bands run side by side.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.measure.blocks import Block
from gpuseq.sequences import ragged

WARP = 32
HEIGHTS = np.arange(32, 0, -4)
LANE_FIELDS = ("strip", "height", "first_set", "rows", "lag", "rank", "result", "enters", "leaves")

# What a lane spends on a column beside its cells, in rows.
_COLUMN_OVERHEAD = 10


class Layout(NamedTuple):
    """Attributes:
    order: The sequences that are not empty, by rank.
    lanes: Shape (strips, WARP, LANE_FIELDS).
    first_strips, depths: Each band's start in `lanes`, and its number of strips; the deepest first.
    """

    order: NDArray[np.int64]
    lanes: NDArray[np.int32]
    first_strips: NDArray[np.int64]
    depths: NDArray[np.int64]

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self)

    def launches(self, most_bands: int) -> list[tuple[int, ...]]:
        """The strips of each launch. A strip that continues another comes next launch, at the same place."""
        launches = []
        for start in range(0, len(self.depths), most_bands):
            firsts, depths = (array[start : start + most_bands] for array in (self.first_strips, self.depths))
            launches += [tuple((firsts[depths > turn] + turn).tolist()) for turn in range(depths[0])]
        return launches

    def lanes_of(self, strips: tuple[int, ...]) -> NDArray[np.int32]:
        lanes = self.lanes[list(strips)]
        lanes[..., LANE_FIELDS.index("strip")] = np.arange(len(strips))[:, None]
        return lanes


def ranked(lengths: NDArray) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The non-empty sequences, by their best lane height and then by length; and those heights."""
    costs = -(-lengths[:, None] // HEIGHTS) * (HEIGHTS + _COLUMN_OVERHEAD)
    heights = HEIGHTS[costs.argmin(axis=1)]
    order = np.lexsort((-lengths, -heights))
    order = order[lengths[order] > 0]
    return order, heights[order]


def lay_out(block: Block, sequences: NDArray) -> Layout:
    """Strips for these sequences of a block. Results, and `order`, are places in `sequences`."""
    order, heights = ranked(block.lengths[sequences])
    lengths = block.lengths[sequences[order]]
    band_offsets = _cut_bands(lengths, heights)

    bands = ragged.owners(band_offsets)
    band_heights = heights[band_offsets[:-1]]
    lane_offsets = ragged.offsets_of(-(-lengths // band_heights[bands]))
    band_starts = lane_offsets[band_offsets]
    depths = -(-np.diff(band_starts) // WARP)
    first_strips = ragged.offsets_of(depths)

    rank, above = ragged.owners(lane_offsets), ragged.positions(lane_offsets)
    place = first_strips[bands[rank]] * WARP + ragged.positions(band_starts)
    lane, height = place % WARP, band_heights[bands[rank]]
    rows_left = lengths[rank] - above * height
    used = {
        "first_set": block.sequence_offsets[sequences[order]][rank] + above * height,
        "rows": np.minimum(rows_left, height),
        "lag": np.minimum(above, lane),
        "rank": rank,
        "result": np.where(rows_left <= height, order[rank], -1),
        "enters": (lane == 0) & (above > 0),
        "leaves": (lane == WARP - 1) & (rows_left > height),
    }
    lanes = np.zeros((first_strips[-1] * WARP, len(LANE_FIELDS)), np.int32)
    lanes[:, LANE_FIELDS.index("height")] = np.repeat(band_heights, depths * WARP)
    for field, values in used.items():
        lanes[place, LANE_FIELDS.index(field)] = values
    deepest = np.argsort(-depths, kind="stable")
    return Layout(order, lanes.reshape(-1, WARP, len(LANE_FIELDS)), first_strips[deepest], depths[deepest])


def _cut_bands(lengths: NDArray, heights: NDArray) -> NDArray[np.int64]:
    """A band takes the height of its first sequence, and ends once under one lane in 32 would be idle."""
    cuts: list[int] = []
    lanes = 0
    for rank, (length, preferred) in enumerate(zip(lengths.tolist(), heights.tolist(), strict=True)):
        if -lanes % WARP * WARP < lanes or not cuts:
            cuts.append(rank)
            lanes, height = 0, preferred
        lanes += -(-length // height)
    return np.array([*cuts, len(lengths)])
