"""The cost of each set of `a` against each set of `b`, for every pair of a batch: (batch, n, m).

The set costs are the hard ones, given relaxed counts: c is the weighted dot product of the memberships.
"""

import torch
from torch import Tensor

from gpuseq.measure.costs import FORMULAS, raw_lift
from gpuseq.torch.batches import Batch, DenseBatch, SetBatch
from gpuseq.torch.soft.checks import widest_float

# For these costs a set's size is the sum of its squared memberships, which puts a soft set at 0 from itself.
# That could make the other costs negative, so they take the plain sum.
SQUARED_SIZES = ("jaccard", "dice", "cosine", "euclidean")
# A smaller set counts as empty, as the product of two such sizes would underflow in float32.
LEAST_SIZE = 1e-15


def set_cost(
    name: str, a: Batch, b: Batch, weights: Tensor | None, universe: int | None, dtype: torch.dtype
) -> Tensor:
    # For close vectors p + q - 2c is mostly rounding error, which the square root magnifies.
    working = widest_float(a.lengths.device) if name == "euclidean" else dtype
    a, b = (
        side._replace(values=side.values.to(working)) if isinstance(side, DenseBatch) else side
        for side in (a, b)
    )
    if weights is None:
        weights = torch.ones(a.item_count, dtype=working, device=a.lengths.device)
    weights = weights.to(working)
    c = _intersections(a, b, weights)
    p, q = _sizes(name, a, weights)[:, :, None], _sizes(name, b, weights)[:, None, :]
    if name == "euclidean":
        squared = p + q - 2 * c
        together = squared < LEAST_SIZE * (1 + p)
        return squared.masked_fill(together, 1).sqrt().masked_fill(together, 0).to(dtype)
    # An empty set holds one reserved item: it is then at 0 from another such set, and at 1 from the rest.
    p_empty, q_empty = (p < LEAST_SIZE).to(dtype), (q < LEAST_SIZE).to(dtype)
    c, p, q = torch.addcmul(c, p_empty, q_empty), p + p_empty, q + q_empty
    return 1 - (FORMULAS[name](c, p, q, torch) if universe is None else _lift(c, p, q, universe))


def _lift(c: Tensor, p: Tensor, q: Tensor, universe: int) -> Tensor:
    """`normalized_lift` for counts that need not be whole, with a finite gradient wherever it is cut off."""
    surprise = (universe / c.clamp(min=1e-6)).log().clamp(min=1e-6)
    information = raw_lift(c, p, q, universe).clamp(min=1).log() / surprise
    return information.clamp(max=1).masked_fill(c + c == p + q, 1)


def _sizes(name: str, side: Batch, weights: Tensor) -> Tensor:
    if isinstance(side, SetBatch):
        return side.pool(weights[:, None])[:, :, 0]
    return (side.values.square() if name in SQUARED_SIZES else side.values) @ weights


def _intersections(a: Batch, b: Batch, weights: Tensor) -> Tensor:
    if isinstance(a, DenseBatch):
        if isinstance(b, DenseBatch):
            return (a.values * weights) @ b.values.mT
        return _intersections(b, a, weights).mT
    # A set of `a` adds up one row for each of its items: that item's membership in each set of `b`.
    keys = _keys(a)[0]
    if isinstance(b, DenseBatch):
        return a.sum_rows(b.values.mT.flatten(0, 1), keys, weights[a.codes])
    # Only items that both sides of a pair hold get a row. The others share row 0, which is all zeros.
    keys_b, places = _keys(b)
    distinct, inverse = torch.cat([keys, keys_b]).unique(return_inverse=True)
    in_a, in_b = inverse.split([len(keys), len(keys_b)])
    absent = torch.zeros_like(distinct)
    shared = absent.index_fill(0, in_a, 1) * absent.index_fill(0, in_b, 1)
    rows = shared.cumsum(0) * shared
    table = weights.new_zeros(int(shared.sum()) + 1, b.longest)
    table[rows[in_b], places] = 1
    table[0] = 0
    return a.sum_rows(table, rows[in_a], weights[a.codes])


def _keys(side: SetBatch) -> tuple[Tensor, Tensor]:
    """For each member, a number for its (sequence, item), and the position of its set in the sequence."""
    sets = torch.repeat_interleave(side.sizes.flatten(), output_size=len(side.codes))
    longest = max(1, side.longest)
    return sets // longest * side.item_count + side.codes, sets % longest
