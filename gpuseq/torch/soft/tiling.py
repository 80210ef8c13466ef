"""Large batches in tiles of similar lengths, so that one long sequence does not pad all the others.

A batch that fits one tile goes through whole, and its lengths are never read back from the device.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor

from gpuseq.support.thresholds import thresholds
from gpuseq.torch.batches import Batch

Costs: TypeAlias = Callable[[Batch, Batch], list[Tensor]]
Distance: TypeAlias = Callable[[list[Tensor], Tensor, Tensor], Tensor]

# Cells in a tile: few enough for the cache of each CPU thread, and enough to fill a GPU.
DEVICE_TILE = 1 << 27


def paired(costs: Costs, distance: Distance, x: Batch, y: Batch) -> Tensor:
    def tile(x: Batch, y: Batch) -> Tensor:
        return distance(costs(x, y), x.lengths, y.lengths)

    budget = _budget(x)
    if len(x.lengths) * x.longest * y.longest <= budget:
        return tile(x, y)
    groups = _similar(torch.maximum(x.lengths, y.lengths).square(), budget)
    distances = torch.cat([tile(x.select(rows), y.select(rows)) for rows in groups])
    return distances[torch.cat(groups).argsort()]


def all_pairs(costs: Costs, distance: Distance, x: Batch, y: Batch) -> Tensor:
    def tile(x: Batch, y: Batch) -> Tensor:
        rows, columns = len(x.lengths), len(y.lengths)
        by_pair = [
            cost.reshape(rows, x.longest, columns, y.longest).transpose(1, 2).flatten(0, 1)
            for cost in costs(x.joined(), y.joined())
        ]
        n, m = x.lengths.repeat_interleave(columns), y.lengths.repeat(rows)
        return distance(by_pair, n, m).view(rows, columns)

    budget = _budget(x)
    if len(x.lengths) * x.longest * len(y.lengths) * y.longest <= budget:
        return tile(x, y)
    groups_x, groups_y = (_similar(side.lengths, budget**0.5) for side in (x, y))
    parts_x, parts_y = [x.select(rows) for rows in groups_x], [y.select(rows) for rows in groups_y]
    distances = torch.cat([torch.cat([tile(p, q) for q in parts_y], 1) for p in parts_x])
    return distances[torch.cat(groups_x).argsort()][:, torch.cat(groups_y).argsort()]


def _budget(batch: Batch) -> float:
    if torch.compiler.is_compiling():
        return math.inf  # a graph cannot depend on the lengths
    return thresholds().soft_cpu_tile * torch.get_num_threads() if batch.lengths.is_cpu else DEVICE_TILE


def _similar(sizes: Tensor, budget: float) -> list[Tensor]:
    """Groups of positions with similar sizes. Each fits the budget when padded, or has a single member."""
    ordered, order = sizes.sort(descending=True)
    listed, groups, start = ordered.tolist(), [], 0
    while start < len(listed):
        count = max(1, int(budget // max(1, listed[start])))
        groups.append(order[start : start + count])
        start += count
    return groups
