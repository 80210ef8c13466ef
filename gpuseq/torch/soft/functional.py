"""The soft edit distance of a batch of cost matrices."""

import math
from collections.abc import Sized

import torch
from torch import Tensor

from gpuseq.torch.soft import ops
from gpuseq.torch.soft.checks import (
    Lengths,
    at_least_float32,
    checked_gamma,
    checked_lengths,
    require,
    widest_float,
    within,
)


def soft_edit_distance(
    cost: Tensor,
    lengths_a: Lengths = None,
    lengths_b: Lengths = None,
    *,
    gamma: float = 1.0,
    insert: float | Tensor = 1,
    delete: float | Tensor = 1,
) -> Tensor:
    """The edit distance with `min` replaced by `-gamma * logsumexp(-x / gamma)`, of shape (batch,).

    It lies below the hard distance, by at most `gamma * log(number of alignments)`, so it can be negative.

    Args:
        cost: (batch, n, m), the cost of replacing element i of `a` by element j of `b`; `inf` forbids that.
            Any type but float64 is computed, and answered, in float32.
        lengths_a, lengths_b: (batch,), the lengths without padding. Padding may hold anything.
        gamma: The temperature. As it falls to 0, the result rises to the hard distance.
        insert, delete: A number, or a tensor that may learn: one value, one for each pair (batch,), or one
            for each element, which is (batch, m) for `insert` and (batch, n) for `delete`.
    """
    return _solve(cost, lengths_a, lengths_b, gamma, insert, delete, align=False)[0]


def soft_alignment(
    cost: Tensor,
    lengths_a: Lengths = None,
    lengths_b: Lengths = None,
    *,
    gamma: float = 1.0,
    insert: float | Tensor = 1,
    delete: float | Tensor = 1,
) -> Tensor:
    """The probability that element i of `a` is matched with element j of `b`, of shape (batch, n, m).

    It is the gradient of `soft_edit_distance` by `cost`, takes the same arguments, and is 0 in the padding.
    """
    return _solve(cost, lengths_a, lengths_b, gamma, insert, delete, align=True)[1]


def _solve(
    cost: Tensor,
    lengths_a: Lengths,
    lengths_b: Lengths,
    gamma: float,
    insert: float | Tensor,
    delete: float | Tensor,
    align: bool,
) -> tuple[Tensor, Tensor]:
    cost = at_least_float32(cost, "cost", "batch", "n", "m")
    batch, height, width = cost.shape
    n = checked_lengths(lengths_a, "lengths_a", batch, height, cost.device)
    m = checked_lengths(lengths_b, "lengths_b", batch, width, cost.device)
    insert, delete = checked_prices(insert, "insert", m, width), checked_prices(delete, "delete", n, height)
    # Prices that differ by element move into the cost, as a discount on each match.
    unmatched = []
    if insert.ndim == 2:
        unmatched.append(insert.sum(1))
        cost, insert = cost - insert.to(cost.dtype)[:, None, :], insert.new_zeros(batch)
    if delete.ndim == 2:
        unmatched.append(delete.sum(1))
        cost, delete = cost - delete.to(cost.dtype)[:, :, None], delete.new_zeros(batch)
    align |= torch.is_grad_enabled() and (cost.requires_grad or insert.requires_grad or delete.requires_grad)
    distance, alignment = ops.route_for(cost)(cost, n, m, insert, delete, checked_gamma(gamma), align)
    return sum(unmatched, distance).to(cost.dtype) if unmatched else distance, alignment


def checked_prices(price: float | Tensor, name: str, lengths: Tensor, longest: int | None = None) -> Tensor:
    """A price for each pair, or for each element with 0 in the padding."""
    batch, wide = lengths.shape[0], widest_float(lengths.device)
    if not isinstance(price, Tensor):
        if price is None or isinstance(price, Sized):
            raise TypeError(f"{name} must be a number or a tensor, got {type(price).__name__}")
        if not -math.inf < price < math.inf:
            raise ValueError(f"{name} must be finite, got {price}")
        return lengths.new_full((batch,), float(price), dtype=wide)
    price = price.to(lengths.device, wide, non_blocking=lengths.is_cuda)
    if longest is not None and price.shape == (batch, longest):
        price = price.where(within(lengths, longest), 0)
    elif price.shape in ((), (1,), (batch,)):
        price = price.expand(batch)
    else:
        raise ValueError(
            f"{name} must have the shape (), ({batch},) or ({batch}, {longest}), got {tuple(price.shape)}"
        )
    require(price.isfinite(), f"{name} must be finite")
    return price
