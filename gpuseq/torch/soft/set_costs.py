"""The cost of replacing one set by another, from what they have in common, their sizes and their times.

The set costs are the hard ones, given relaxed counts: c is the weighted dot product of the memberships.
`relaxed_cost` and `timed_cost` run in torch, and `slopes.py` traces them into the kernels.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gpuseq.backends.cuda.formulas import ROOTED_COSTS
from gpuseq.measure.costs import FORMULAS, raw_lift
from gpuseq.measure.timing import widened
from gpuseq.torch.batches import Batch, DenseBatch, SetBatch

TRACEABLE_COSTS = (*FORMULAS, "euclidean")
# For these costs a set's size is the sum of its squared memberships, which puts a soft set at 0 from itself.
# That could make the other costs negative, so they take the plain sum.
SQUARED_SIZES = ("jaccard", "dice", "cosine", "euclidean")
# A smaller set counts as empty, as the product of two such sizes would underflow in float32.
LEAST_SIZE = 1e-15
ROW_CLOCKS, COLUMN_CLOCKS = 4, 3


class Pricing(NamedTuple):
    """What a replacement costs, as in `Measure`."""

    cost: str
    universe: int | None
    time_cost: float | Tensor
    window: float | None


class _RootsTaken:
    """The `xp` of a formula whose sizes come as their roots, so that none is taken for each cell."""

    @staticmethod
    def sqrt(root: Any) -> Any:
        return root


def relaxed_cost(name: str, c: Any, p: Any, q: Any, xp: Any, universe: int | None = None) -> Any:
    """`p` and `q` come from `set_sizes`. `xp` supplies `where`, `sqrt` and `minimum`."""
    if name == "euclidean":
        squared = p + q - 2 * c
        together = squared < LEAST_SIZE * (1 + p)
        return xp.where(together, 0, xp.sqrt(xp.where(together, 1, squared)))
    # An empty set holds one reserved item: it is then at 0 from another such set, and at 1 from the rest.
    p_empty, q_empty = xp.where(p < LEAST_SIZE, 1.0, 0.0), xp.where(q < LEAST_SIZE, 1.0, 0.0)
    c, p, q = c + p_empty * q_empty, p + p_empty, q + q_empty
    if universe is not None:
        return 1 - _lift(c, p, q, universe)
    return 1 - FORMULAS[name](c, p, q, _RootsTaken if name in ROOTED_COSTS else xp)


def _lift(c: Tensor, p: Tensor, q: Tensor, universe: int) -> Tensor:
    """`normalized_lift` for counts that need not be whole, with a finite gradient wherever it is cut off."""
    surprise = (universe / c.clamp(min=1e-6)).log().clamp(min=1e-6)
    information = raw_lift(c, p, q, universe).clamp(min=1).log() / surprise
    return information.clamp(max=1).masked_fill(c + c == p + q, 1)


def timed_cost(cost: Any, row: Sequence, column: Sequence, xp: Any) -> Any:
    """`cost` plus that of the time between two sets, or infinity outside the window. See `clocks`."""
    (row_high, row_low, first, end), (column_high, column_low, rank) = row, column
    delay = abs((row_high - column_high) + (row_low - column_low))
    return xp.where((first <= rank) & (rank < end), cost + delay, math.inf)


def clocks(pricing: Pricing, s: Tensor, t: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """The times of the rows' sets and of the columns', in a form that needs no float64 for each cell.

    Each gets a leading axis. It starts with `time_cost * time` as the sum of two floats, as close times far
    from the origin would otherwise lose their difference. A column then has its time's rank, and a row the
    first and the end of the ranks in its window. That is the test of `measure.timing.within_window`.
    """

    def parts(times: Tensor) -> list[Tensor]:
        priced = times * pricing.time_cost
        return [priced.to(dtype), (priced - priced.to(dtype)).to(dtype)]

    if pricing.window is None:
        first, end, rank = torch.zeros_like(s), torch.ones_like(s), torch.zeros_like(t)
    else:
        own, others, width = s.detach().contiguous(), t.detach().contiguous(), widened(pricing.window)
        rising = others.flatten().sort().values
        first, end = (
            torch.searchsorted(rising + width, own),
            torch.searchsorted(rising, own + width, right=True),
        )
        rank = torch.searchsorted(rising, others)
    return torch.stack([*parts(s), first.to(dtype), end.to(dtype)]), torch.stack([*parts(t), rank.to(dtype)])


def set_sizes(name: str, side: Batch, weights: Tensor | None, dtype: torch.dtype) -> Tensor:
    """(batch, longest): the weighted size of each set, or its root for the `ROOTED_COSTS`."""
    if isinstance(side, DenseBatch):
        terms = side.values.square() if name in SQUARED_SIZES else side.values
        sizes = terms.sum(2) if weights is None else terms @ weights
    elif weights is None:
        sizes = side.sizes.to(dtype)
    else:
        # As a table, the weights would get their gradient by a sort of all the members.
        one, own = weights.new_ones(1, 1), weights.index_select(0, side.codes)
        sizes = side.sum_rows(one, torch.zeros_like(side.codes), own)[:, :, 0]
    if name not in ROOTED_COSTS:
        return sizes
    return sizes.clamp(min=LEAST_SIZE).sqrt().masked_fill(sizes < LEAST_SIZE, 0)


def intersections(a: Batch, b: Batch, weights: Tensor | None, dtype: torch.dtype) -> Tensor:
    """(batch, n, m): the weight that each set of `a[k]` has in common with each set of `b[k]`."""
    if isinstance(a, DenseBatch):
        if isinstance(b, DenseBatch):
            return (a.values if weights is None else a.values * weights) @ b.values.mT
        return intersections(b, a, weights, dtype).mT
    # A set of `a` adds up one row for each of its items: that item's membership in each set of `b`.
    keys, own_weights = _keys(a)[0], None if weights is None else weights.index_select(0, a.codes)
    if isinstance(b, DenseBatch):
        return a.sum_rows(b.values.mT.flatten(0, 1), keys, own_weights)
    # Only items that both sides of a pair hold get a row. The others share row 0, which is all zeros.
    keys_b, places = _keys(b)
    distinct, inverse = torch.cat([keys, keys_b]).unique(return_inverse=True)
    in_a, in_b = inverse.split([len(keys), len(keys_b)])
    absent = torch.zeros_like(distinct)
    shared = absent.index_fill(0, in_a, 1) * absent.index_fill(0, in_b, 1)
    rows = shared.cumsum(0) * shared
    table = torch.zeros(int(shared.sum()) + 1, b.longest, dtype=dtype, device=a.device)
    table[rows[in_b], places] = 1
    table[0] = 0
    return a.sum_rows(table, rows[in_a], own_weights)


def _keys(side: SetBatch) -> tuple[Tensor, Tensor]:
    """For each member, a number for its (sequence, item), and the position of its set in the sequence."""
    sets = torch.repeat_interleave(side.sizes.flatten(), output_size=len(side.codes))
    longest = max(1, side.longest)
    return sets // longest * side.item_count + side.codes, sets % longest
