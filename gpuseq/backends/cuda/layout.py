"""Deal sequences out to the lanes of warps, so that few rows are padding. The terms are those of strip.cuh.

Sequences lie end to end along a long run of lanes, which is cut into strips of one warp each. A band is a run
of strips that no sequence crosses into or out of. A band's strips must take turns, since each needs the last
row of the one before. Different bands run side by side.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.measure.blocks import Block
from gpuseq.sequences import ragged

WARP = 32
HEIGHTS = np.arange(32, 0, -4)
LANE_FIELDS = ("strip", "height", "first_set", "rows", "lag", "rank", "sequence", "place", "enters", "leaves")

_COLUMN_OVERHEAD = 10
"""What a lane spends on a column beside its cells, in rows."""
_SCORES_PER_SECTOR = 8
"""Memory is written in sectors of 32 bytes."""


class Layout(NamedTuple):
    """Where the sequences of a block lie.

    Attributes:
        order: The sequences that are not empty, by rank.
        places, pitch: By rank, where a sequence's score goes in a row of scores; and that row's length.
        lanes: Shape (strips, WARP, LANE_FIELDS).
        first_strips, depths: Each band's start in `lanes`, and its number of strips; the deepest first.
    """

    order: NDArray[np.int64]
    places: NDArray[np.int64]
    pitch: int
    lanes: NDArray[np.int32]
    first_strips: NDArray[np.int64]
    depths: NDArray[np.int64]

    def turns(self, most_bands: int) -> Iterator[NDArray[np.int64]]:
        """The strips that run side by side. One that continues another comes next turn, at the same place."""
        for start in range(0, len(self.depths), most_bands):
            firsts, depths = (array[start : start + most_bands] for array in (self.first_strips, self.depths))
            yield from (firsts[depths > turn] + turn for turn in range(depths[0]))

    def lanes_of(self, strips: NDArray) -> NDArray[np.int32]:
        lanes = self.lanes[strips]
        field(lanes, "strip")[:] = np.arange(len(strips))[:, None]
        return lanes


def field(lanes: NDArray[np.int32], name: str) -> NDArray[np.int32]:
    return lanes[..., LANE_FIELDS.index(name)]


def ranked(lengths: NDArray) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The non-empty sequences, by their best lane height and then by length; and those heights."""
    occurs = np.bincount(lengths) > 0
    costs = -(-np.flatnonzero(occurs)[:, None] // HEIGHTS) * (HEIGHTS + _COLUMN_OVERHEAD)
    heights = HEIGHTS[costs.argmin(axis=1)][(np.cumsum(occurs) - 1)[lengths]]
    order = np.lexsort((-lengths, -heights))
    order = order[lengths[order] > 0]
    return order, heights[order]


def lay_out(block: Block, sequences: NDArray, names: NDArray) -> Layout:
    """Strips for these sequences of a block, which kernels know by `names`. `order` indexes both."""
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
    at = first_strips[bands[rank]] * WARP + ragged.positions(band_starts)
    lane, height = at % WARP, band_heights[bands[rank]]
    rows_left = lengths[rank] - above * height
    lag = np.minimum(above, lane)
    places, pitch = _score_places((at - lane + lag)[lane_offsets[1:] - 1])
    used = {
        "first_set": block.sequence_offsets[sequences[order]][rank] + above * height,
        "rows": np.minimum(rows_left, height),
        "lag": lag,
        "rank": rank,
        "sequence": np.where(rows_left <= height, names[order][rank], -1),
        "place": places[rank],
        "enters": (lane == 0) & (above > 0),
        "leaves": (lane == WARP - 1) & (rows_left > height),
    }
    lanes = np.zeros((first_strips[-1] * WARP, len(LANE_FIELDS)), np.int32)
    field(lanes, "sequence")[:] = -1
    field(lanes, "height")[:] = np.repeat(band_heights, depths * WARP)
    for name, values in used.items():
        field(lanes, name)[at] = values
    deepest = np.argsort(-depths, kind="stable")
    return Layout(
        order,
        places,
        pitch,
        lanes.reshape(-1, WARP, len(LANE_FIELDS)),
        first_strips[deepest],
        depths[deepest],
    )


def _score_places(stores: NDArray) -> tuple[NDArray[np.int64], int]:
    """The place of each sequence's score, and a length that holds them all.

    Sequences that end in the same strip with the same lag are stored by one instruction, and have the same
    number in `stores`. Their scores lie side by side. Where they would straddle one more sector than they
    need, they start at the next.
    """
    order, counts = np.argsort(stores, kind="stable"), np.unique(stores, return_counts=True)[1]
    starts, end = [], 0
    for count in counts.tolist():
        if -end % _SCORES_PER_SECTOR < (count - 1) % _SCORES_PER_SECTOR + 1:
            end += -end % _SCORES_PER_SECTOR
        starts.append(end)
        end += count
    places = np.empty(len(order), np.int64)
    places[order] = np.repeat(starts, counts) + ragged.positions(ragged.offsets_of(counts))
    return places, end + -end % _SCORES_PER_SECTOR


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
