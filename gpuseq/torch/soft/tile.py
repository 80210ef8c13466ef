"""A tile of pairs as the fused kernels see it, and its distances by plain torch, which define theirs."""

from typing import NamedTuple

import torch
from torch import Tensor

from gpuseq.torch.batches import Batch, DenseBatch, SetBatch
from gpuseq.torch.soft.checks import widest_float
from gpuseq.torch.soft.functional import soft_edit_distance
from gpuseq.torch.soft.set_costs import Pricing, clocks, intersections, relaxed_cost, set_sizes, timed_cost
from gpuseq.torch.soft.tiling import Pairing


class Terms(NamedTuple):
    """The numbers that a tile's distances come from.

    Attributes:
        counts: The `intersections` of the tile. If it is sparse they are never stored, and this holds the
            item weights, or None.
        p, q: (batch, longest), the `set_sizes` of the two sides.
        insert, delete: (pairs,), in the device's widest float type.
        row_clocks, column_clocks: The `clocks` of the two sides, or None if time does not matter.
    """

    counts: Tensor | None
    p: Tensor
    q: Tensor
    insert: Tensor
    delete: Tensor
    row_clocks: Tensor | None
    column_clocks: Tensor | None


class Tile(NamedTuple):
    """Pair k compares the `n[k]` sets of `x[rows[k]]` with the `m[k]` sets of `y[columns[k]]`."""

    x: Batch
    y: Batch
    pairing: Pairing
    rows: Tensor
    columns: Tensor
    n: Tensor
    m: Tensor
    pricing: Pricing
    gamma: float
    dtype: torch.dtype

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.x, SetBatch) and isinstance(self.y, SetBatch)

    def swapped(self) -> "Tile":
        """The same pairs in the same order, each from its sequence of `y` to that of `x`."""
        pairing = Pairing.PAIRED if self.pairing is Pairing.PAIRED else Pairing.LISTED
        return Tile(self.y, self.x, pairing, self.columns, self.rows, self.m, self.n, *self[-3:])

    def intersections(self, weights: Tensor | None, dtype: torch.dtype) -> Tensor:
        """(batch, n, m) for a paired tile, and otherwise (1, all sets of x, all sets of y)."""
        x, y = (self.x, self.y) if self.pairing is Pairing.PAIRED else (self.x.joined(), self.y.joined())
        return intersections(x, y, weights, dtype)

    @property
    def strides(self) -> tuple[int, int, int]:
        """In contiguous intersections, how far apart the sequences of x, those of y, and the rows are."""
        if self.pairing is Pairing.PAIRED:
            return self.x.longest * self.y.longest, 0, self.y.longest
        row = len(self.y.lengths) * self.y.longest
        return self.x.longest * row, self.y.longest, row


def terms_of(tile: Tile, insert: Tensor, delete: Tensor, weights: Tensor | None) -> Terms:
    name, device = tile.pricing.cost, tile.n.device
    # For close vectors p + q - 2c is mostly rounding error, which the square root magnifies.
    working = widest_float(device) if name == "euclidean" else tile.dtype
    x, y = (
        side._replace(values=side.values.to(working)) if isinstance(side, DenseBatch) else side
        for side in (tile.x, tile.y)
    )
    weights = None if weights is None else weights.to(working)
    counts = weights if tile.is_sparse else tile._replace(x=x, y=y).intersections(weights, working)
    p = set_sizes(name, x, weights, working)
    q = p if tile.y is tile.x else set_sizes(name, y, weights, working)
    if x.times is None or y.times is None:
        return Terms(counts, p, q, insert, delete, None, None)
    return Terms(counts, p, q, insert, delete, *clocks(tile.pricing, x.times, y.times, working))


def unfused_distances(tile: Tile, terms: Terms) -> Tensor:
    """It makes a tensor of all the costs, and so has derivatives of any order, on any device."""
    counts, p, q, insert, delete, row, column = terms
    c = tile.intersections(counts, p.dtype) if tile.is_sparse else counts
    assert c is not None
    down, across = (*c.shape[:2], 1), (len(c), 1, c.shape[2])
    cost = relaxed_cost(
        tile.pricing.cost, c, p.reshape(down), q.reshape(across), torch, tile.pricing.universe
    )
    if row is not None and column is not None:
        row, column = row.reshape(len(row), *down), column.reshape(len(column), *across)
        cost = timed_cost(cost, row.unbind(), column.unbind(), torch)
    if tile.pairing is not Pairing.PAIRED:
        cost = cost.reshape(*p.shape, *q.shape).transpose(1, 2).flatten(0, 1)
    if tile.pairing in (Pairing.UPPER, Pairing.LISTED):
        cost = cost.index_select(0, tile.rows * len(q) + tile.columns)
    return soft_edit_distance(
        cost.to(tile.dtype), tile.n, tile.m, gamma=tile.gamma, insert=insert, delete=delete
    )
