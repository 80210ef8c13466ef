"""A tile of pairs as the fused kernels see it, and its distances by plain torch, which define theirs."""

from enum import Enum
from typing import NamedTuple

import torch
from torch import Tensor

from gpuseq.torch.batches import Batch, DenseBatch, SetBatch
from gpuseq.torch.soft.checks import widest_float, within
from gpuseq.torch.soft.functional import soft_edit_distance
from gpuseq.torch.soft.ops import is_watched
from gpuseq.torch.soft.set_costs import Pricing, clocks, intersections, relaxed_cost, set_sizes, timed_cost


class Pairing(Enum):
    PAIRED = "x[i] against y[i]"
    ALL = "each of x against each of y, row by row"
    UPPER = "x[i] against y[j] for i <= j, row by row"
    LISTED = "any pairs that a tile lists, each once"


class Settings(NamedTuple):
    """What all the tiles of one call share. `dtype` is that of the distances."""

    pricing: Pricing
    gamma: float
    weights: Tensor | None
    dtype: torch.dtype


class Side(NamedTuple):
    """Some sequences, made ready once for all the tiles that they are in.

    Attributes:
        sets: The padded batch, for paired tiles. For the others, all its sets joined in one sequence.
        sizes: The `set_sizes` of those.
        starts: The place of each sequence's first set among them.
    """

    sets: Batch
    sizes: Tensor
    starts: Tensor
    lengths: Tensor
    longest: int


def side_of(batch: Batch, joined: bool, settings: Settings, keeps_padding: bool) -> Side:
    """Joined sets can do without their padding, but counting the others makes the host wait for a device."""
    lengths, longest, name = batch.lengths, batch.longest, settings.pricing.cost
    if joined and not keeps_padding:
        sets, starts = batch.joined(_places(within(lengths, longest))), lengths.cumsum(0) - lengths
    else:
        if isinstance(batch, DenseBatch):
            batch = batch._replace(values=_zeroed(batch.values, ~within(lengths, longest)))
        sets = batch.joined() if joined else batch
        starts = torch.arange(len(lengths), device=lengths.device) * longest
    # For close vectors p + q - 2c is mostly rounding error, which the square root magnifies.
    working = widest_float(lengths.device) if name == "euclidean" else settings.dtype
    if isinstance(sets, DenseBatch):
        sets = sets._replace(values=sets.values.to(working))
    weights = None if settings.weights is None else settings.weights.to(working)
    with torch.autocast(lengths.device.type, enabled=False):
        return Side(sets, set_sizes(name, sets, weights, working), starts, lengths, longest)


def _places(mask: Tensor) -> Tensor:
    return mask.flatten().nonzero()[:, 0]


def _zeroed(values: Tensor, padding: Tensor) -> Tensor:
    """NaN in the padding would spread through the gradient of a product."""
    if not values.is_cpu or is_watched():
        return values.masked_fill(padding[:, :, None], 0)
    # On the CPU, a mask that is broadcast is read one number at a time.
    places = _places(padding)
    return values.flatten(0, 1).index_fill(0, places, 0).view(values.shape) if len(places) else values


def pairs_of(x: Side, y: Side, pairing: Pairing) -> tuple[Tensor, Tensor]:
    """For each pair, its sequence of `x` and its sequence of `y`."""
    height, width, device = len(x.lengths), len(y.lengths), x.lengths.device
    if pairing is Pairing.UPPER:
        rows, columns = torch.triu_indices(height, width, device=device)
        return rows, columns
    rows = torch.arange(height, device=device)
    if pairing is Pairing.PAIRED:
        return rows, rows
    rows, columns = torch.meshgrid(rows, torch.arange(width, device=device), indexing="ij")
    return rows.flatten(), columns.flatten()


class Tile(NamedTuple):
    """Pair k compares the `n[k]` sets of the sequence `rows[k]` of x with the `m[k]` of `columns[k]` of y."""

    x: Side
    y: Side
    pairing: Pairing
    rows: Tensor
    columns: Tensor
    n: Tensor
    m: Tensor
    settings: Settings

    @classmethod
    def of(cls, x: Side, y: Side, pairing: Pairing, settings: Settings) -> "Tile":
        rows, columns = pairs_of(x, y, pairing)
        n, m = x.lengths.index_select(0, rows), y.lengths.index_select(0, columns)
        return cls(x, y, pairing, rows, columns, n, m, settings)

    def swapped(self) -> "Tile":
        """The same pairs in the same order, each from its sequence of `y` to that of `x`."""
        pairing = Pairing.PAIRED if self.pairing is Pairing.PAIRED else Pairing.LISTED
        return Tile(self.y, self.x, pairing, self.columns, self.rows, self.m, self.n, self.settings)

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.x.sets, SetBatch) and isinstance(self.y.sets, SetBatch)

    @property
    def strides(self) -> tuple[int, int]:
        """A pair's intersections start at the dot product of these with its two sequences' `starts`.

        The first is also how far apart its rows are.
        """
        return self.y.sizes.shape[1], int(self.pairing is not Pairing.PAIRED)


class Terms(NamedTuple):
    """The numbers that a tile's distances come from.

    Attributes:
        counts: The `intersections` of the tile. If it is sparse they are never stored, and this holds the
            item weights, or None.
        p, q: The sizes of the two sides' sets.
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


def terms_of(tile: Tile, insert: Tensor, delete: Tensor) -> Terms:
    x, y, p, q = tile.x.sets, tile.y.sets, tile.x.sizes, tile.y.sizes
    weights = None if tile.settings.weights is None else tile.settings.weights.to(p.dtype)
    counts = weights if tile.is_sparse else intersections(x, y, weights, p.dtype)
    if x.times is None or y.times is None:
        return Terms(counts, p, q, insert, delete, None, None)
    return Terms(counts, p, q, insert, delete, *clocks(tile.settings.pricing, x.times, y.times, p.dtype))


def unfused_distances(tile: Tile, terms: Terms) -> Tensor:
    """It makes a tensor of all the costs, and so has derivatives of any order, on any device."""
    counts, p, q, insert, delete, row, column = terms
    pricing, gamma, _, dtype = tile.settings
    c = intersections(tile.x.sets, tile.y.sets, counts, p.dtype) if tile.is_sparse else counts
    cost = relaxed_cost(pricing.cost, c, p[:, :, None], q[:, None], torch, pricing.universe)
    if row is not None and column is not None:
        cost = timed_cost(cost, row[:, :, :, None].unbind(), column[:, :, None].unbind(), torch)
    if tile.pairing is not Pairing.PAIRED:
        cost = _padded(_padded(cost[0], tile.y, 1), tile.x, 0).transpose(1, 2).flatten(0, 1)
    if tile.pairing in (Pairing.UPPER, Pairing.LISTED):
        cost = cost.index_select(0, tile.rows * len(tile.y.lengths) + tile.columns)
    return soft_edit_distance(cost.to(dtype), tile.n, tile.m, gamma=gamma, insert=insert, delete=delete)


def _padded(cost: Tensor, side: Side, axis: int) -> Tensor:
    """`cost`, with its axis of a side's joined sets as the two axes (sequences, longest)."""
    shape = len(side.lengths), side.longest
    if cost.shape[axis] == 0 < shape[0] * shape[1]:
        cost = torch.nn.functional.pad(cost.movedim(axis, -1), (0, 1)).movedim(-1, axis)
    elif cost.shape[axis] == shape[0] * shape[1]:
        return cost.unflatten(axis, shape)
    places = side.starts[:, None] + torch.arange(side.longest, device=cost.device)
    return cost.index_select(axis, places.flatten().clamp(max=cost.shape[axis] - 1)).unflatten(axis, shape)
