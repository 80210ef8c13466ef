"""Large batches in tiles of similar lengths, so that one long sequence does not pad all the others.

A batch that fits one tile goes through whole, and its lengths are never read back from the device.
"""

import math
from collections.abc import Callable
from enum import Enum
from typing import TypeAlias

import torch
from torch import Tensor

from gpuseq.support.thresholds import thresholds
from gpuseq.torch.batches import Batch

# Cells in a tile: few enough for the cache of each CPU thread, and enough to fill a GPU.
# A side then has at most 2**24 sets, whose ranks in time are exact in float32.
DEVICE_TILE = 1 << 26
# A CPU tile that has no tensor of cells needs no room in the cache, and takes this many threads' cells.
SPARSE_TILES = 32
# A pair has its own lengths, prices and places, so a shorter sequence still counts as this long.
LEAST_LENGTH = 4


class Pairing(Enum):
    PAIRED = "x[i] against y[i]"
    ALL = "each of x against each of y, row by row"
    UPPER = "x[i] against y[j] for i <= j, row by row"
    LISTED = "any pairs that a tile lists, each once"


Distances: TypeAlias = Callable[[Batch, Batch, Pairing], Tensor]


def budget(device: torch.device, holds_cells: bool) -> float:
    """The most cells in a tile, padding included."""
    if torch.compiler.is_compiling():
        return math.inf  # a graph cannot depend on the lengths
    if device.type != "cpu":
        return DEVICE_TILE
    shares = max(torch.get_num_threads(), 1 if holds_cells else SPARSE_TILES)
    return min(thresholds().soft_cpu_tile * shares, DEVICE_TILE)


def pairs_of(x: Batch, y: Batch, pairing: Pairing) -> tuple[Tensor, Tensor]:
    """For each pair, its sequence of `x` and its sequence of `y`."""
    height, width, device = len(x.lengths), len(y.lengths), x.lengths.device
    if pairing is Pairing.UPPER:
        return tuple(torch.triu_indices(height, width, device=device))
    rows = torch.arange(height, device=device)
    if pairing is Pairing.PAIRED:
        return rows, rows
    return rows[:, None].expand(height, width).flatten(), torch.arange(width, device=device).repeat(height)


def paired(distances: Distances, x: Batch, y: Batch, cells: float) -> Tensor:
    if _span(x) * max(y.longest, LEAST_LENGTH) <= cells:
        return distances(x, y, Pairing.PAIRED)
    groups = _similar(torch.maximum(x.lengths, y.lengths).clamp(min=LEAST_LENGTH).square(), cells)
    found = torch.cat([distances(x.select(rows), y.select(rows), Pairing.PAIRED) for rows in groups])
    return found.index_select(0, torch.cat(groups).argsort())


def all_pairs(distances: Distances, x: Batch, y: Batch, cells: float, mirrored: bool) -> Tensor:
    """The matrix. If it is `mirrored`, `y` is `x` and the upper triangle gives the lower."""

    def tile(x: Batch, y: Batch) -> Tensor:
        shape = len(x.lengths), len(y.lengths)
        if not (mirrored and x is y):
            return distances(x, y, Pairing.ALL).view(shape)
        found = distances(x, y, Pairing.UPPER)
        upper = found.new_zeros(shape).index_put(pairs_of(x, y, Pairing.UPPER), found)
        return upper + upper.triu(1).mT

    if _span(x) * _span(y) <= cells:
        return tile(x, y)
    # Where one side is small, as a few prototypes are, the other takes the rest of the budget.
    side = cells**0.5
    groups_x = _similar(x.lengths.clamp(min=LEAST_LENGTH), max(side, cells / _span(y)))
    groups_y = (
        groups_x if mirrored else _similar(y.lengths.clamp(min=LEAST_LENGTH), max(side, cells / _span(x)))
    )
    parts_x = [x.select(rows) for rows in groups_x]
    parts_y = parts_x if mirrored else [y.select(rows) for rows in groups_y]
    tiles: list[list[Tensor]] = []
    for i, p in enumerate(parts_x):
        tiles.append([tiles[j][i].mT if mirrored and j < i else tile(p, q) for j, q in enumerate(parts_y)])
    found = torch.cat([torch.cat(row, 1) for row in tiles])
    return found.index_select(0, torch.cat(groups_x).argsort()).index_select(1, torch.cat(groups_y).argsort())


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
