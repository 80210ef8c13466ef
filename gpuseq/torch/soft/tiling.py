"""Large batches in tiles of similar lengths, so that one long sequence does not pad all the others.

A batch that fits one tile goes through whole, and its lengths are never read back from the device.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from gpuseq.support.thresholds import thresholds
from gpuseq.torch.batches import Batch
from gpuseq.torch.soft.tile import Pairing, Side, pairs_of

# Cells in a tile: few enough for the cache of each CPU thread, and enough to fill a GPU.
# A side then has at most 2**24 sets, whose ranks in time are exact in float32.
DEVICE_TILE = 1 << 26
# A CPU tile that has no tensor of cells needs no room in the cache, and takes this many threads' cells.
SPARSE_TILES = 32
# A pair has its own lengths, prices and places, so a shorter sequence still counts as this long.
LEAST_LENGTH = 4


class Work(NamedTuple):
    """`side(batch, joined)` makes sequences ready, and `distances` computes a tile of at most `cells`."""

    side: Callable[[Batch, bool], Side]
    distances: Callable[[Side, Side, Pairing], Tensor]
    cells: float


def budget(device: torch.device, holds_cells: bool) -> float:
    """The most cells in a tile, padding included."""
    if torch.compiler.is_compiling():
        return math.inf  # a graph cannot depend on the lengths
    if device.type != "cpu":
        return DEVICE_TILE
    shares = max(torch.get_num_threads(), 1 if holds_cells else SPARSE_TILES)
    return min(thresholds().soft_cpu_tile * shares, DEVICE_TILE)


def paired(work: Work, x: Batch, y: Batch) -> Tensor:
    def tile(x: Batch, y: Batch) -> Tensor:
        own = work.side(x, False)
        return work.distances(own, own if y is x else work.side(y, False), Pairing.PAIRED)

    if _span(x) * max(y.longest, LEAST_LENGTH) <= work.cells:
        return tile(x, y)
    groups = _similar(torch.maximum(x.lengths, y.lengths).clamp(min=LEAST_LENGTH).square(), work.cells)
    parts_x = x.parts(groups)
    found = torch.cat(list(map(tile, parts_x, parts_x if y is x else y.parts(groups))))
    return found.index_select(0, torch.cat(groups).argsort())


def all_pairs(work: Work, x: Batch, y: Batch, mirrored: bool) -> Tensor:
    """The matrix. If it is `mirrored`, `y` is `x` and the upper triangle gives the lower."""

    def tile(x: Side, y: Side, on_diagonal: bool) -> Tensor:
        shape = len(x.lengths), len(y.lengths)
        if not (mirrored and on_diagonal):
            return work.distances(x, y, Pairing.ALL).view(shape)
        found = work.distances(x, y, Pairing.UPPER)
        upper = found.new_zeros(shape).index_put(pairs_of(x, y, Pairing.UPPER), found)
        return upper + upper.triu(1).mT

    def parts(batch: Batch, other: Batch) -> tuple[list[Side], Tensor]:
        """The batch's parts, and the place of each of its sequences among theirs."""
        # Where the other side is small, as a few prototypes are, this one takes the rest of the budget.
        most = max(work.cells**0.5, work.cells / _span(other))
        groups = _similar(batch.lengths.clamp(min=LEAST_LENGTH), most)
        return [work.side(part, True) for part in batch.parts(groups)], torch.cat(groups).argsort()

    if _span(x) * _span(y) <= work.cells:
        own = work.side(x, True)
        return tile(own, own if y is x else work.side(y, True), True)
    parts_x, places_x = parts(x, y)
    parts_y, places_y = (parts_x, places_x) if y is x else parts(y, x)
    tiles: list[list[Tensor]] = []
    for i, p in enumerate(parts_x):
        tiles.append(
            [tiles[j][i].mT if mirrored and j < i else tile(p, q, i == j) for j, q in enumerate(parts_y)]
        )
    return torch.cat([torch.cat(row, 1) for row in tiles]).index_select(0, places_x).index_select(1, places_y)


def _span(batch: Batch) -> int:
    return len(batch.lengths) * max(batch.longest, LEAST_LENGTH)


def _similar(sizes: Tensor, most: float) -> list[Tensor]:
    """Groups of positions with similar sizes. Each fits `most` when padded, or has a single member."""
    ordered, order = sizes.sort(descending=True)
    listed, groups, start = ordered.tolist(), [], 0
    while start < len(listed):
        count = max(1, int(most // listed[start]))
        groups.append(order[start : start + count])
        start += count
    return groups
