"""The soft edit distance of a batch of cost matrices."""

import math

import torch
from torch import Tensor
from torch.autograd import forward_ad

from gpuseq.torch import ops, plain
from gpuseq.torch.checks import (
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
    batch, n, m = cost.shape
    lengths_a = checked_lengths(lengths_a, "lengths_a", batch, n, cost.device)
    lengths_b = checked_lengths(lengths_b, "lengths_b", batch, m, cost.device)
    cost, delete, deletions = _gaps(cost, delete, "delete", lengths_a, axis=1)
    cost, insert, insertions = _gaps(cost, insert, "insert", lengths_b, axis=2)
    gap = delete + insert
    align |= torch.is_grad_enabled() and (cost.requires_grad or gap.requires_grad)
    # A custom op drops the tangents of forward-mode differentiation without a word.
    soft_gain = ops.soft_gain if forward_ad._current_level < 0 else plain.soft_gain
    gain, alignment = soft_gain(cost, gap, lengths_a, lengths_b, checked_gamma(gamma), align)
    return (deletions + insertions - gain).to(cost.dtype), alignment


def _gaps(
    cost: Tensor, price: float | Tensor, name: str, lengths: Tensor, axis: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The cost, one price for each pair, and the price of leaving the whole of this side unmatched.

    A price that differs by element moves into the cost, as a discount on each match.
    """
    batch, longest, wide = cost.shape[0], cost.shape[axis], widest_float(cost.device)
    if not isinstance(price, Tensor):
        if not -math.inf < price < math.inf:
            raise ValueError(f"{name} must be finite, got {price}")
        each = cost.new_full((batch,), float(price), dtype=wide)
        return cost, each, each * lengths
    price = price.to(cost.device, wide, non_blocking=cost.is_cuda)
    if price.shape == (batch, longest):
        price = price.where(within(lengths, longest), 0)
    elif price.shape not in ((), (1,), (batch,)):
        raise ValueError(
            f"{name} must have the shape (), ({batch},) or ({batch}, {longest}), got {tuple(price.shape)}"
        )
    require(price.isfinite(), f"{name} must be finite")
    if price.ndim == 2:
        return cost - price.to(cost.dtype).unsqueeze(3 - axis), price.new_zeros(batch), price.sum(1)
    return cost, price.expand(batch), price * lengths
