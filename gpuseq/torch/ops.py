"""The custom operator behind every soft distance, and its gradient."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from gpuseq.torch import cpu, plain


@torch.library.custom_op("gpuseq::soft_gain", mutates_args=())
def soft_gain(
    cost: Tensor, gap: Tensor, lengths_a: Tensor, lengths_b: Tensor, gamma: float, align: bool
) -> tuple[Tensor, Tensor]:
    """What all alignments together save over deleting and inserting everything, and the expected alignment.

    Args:
        cost: (batch, n, m), float32 or float64.
        gap: (batch,), an insertion plus a deletion, in the device's widest float type. So is the gain.
        lengths_a, lengths_b: (batch,), int64.
        align: Whether to find the alignment; without it, an empty tensor stands in its place. It is found
            along with the gain, while the pair is still in the cache, and is all that the gradient needs.
    """
    return _route(cost).soft_gain(cost, gap, lengths_a, lengths_b, gamma, align)


def _route(cost: Tensor) -> ModuleType:
    if cost.is_cpu and cost.numel():
        return cpu
    return plain


@soft_gain.register_fake
def _shapes(
    cost: Tensor, gap: Tensor, lengths_a: Tensor, lengths_b: Tensor, gamma: float, align: bool
) -> tuple[Tensor, Tensor]:
    return gap.new_empty(gap.shape), cost.new_empty(cost.shape if align else (0,))


def _remember(ctx: Any, inputs: tuple, output: tuple[Tensor, Tensor]) -> None:
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*inputs[:4], output[1])
    ctx.gamma, ctx.align = inputs[4:]


def _backward(ctx: Any, gain_grad: Tensor | None, alignment_grad: Tensor | None) -> tuple:
    cost, *rest, alignment = ctx.saved_tensors
    terms = []
    if gain_grad is not None:
        # The alignment is an output, so a second derivative comes back here as its gradient.
        known = alignment if ctx.align else soft_gain(cost, *rest, ctx.gamma, True)[1]
        terms.append(known * -gain_grad.to(cost.dtype)[:, None, None])
    if alignment_grad is not None and ctx.align:
        terms.append(_curvature(alignment_grad, cost, *rest, ctx.gamma))
    if not terms:
        return (None,) * 6
    cost_grad = sum(terms[1:], terms[0])
    # The gain depends on gap - cost alone.
    gap_grad = -cost_grad.sum((1, 2)).to(rest[0].dtype) if ctx.needs_input_grad[1] else None
    return cost_grad, gap_grad, None, None, None, None


def _curvature(direction: Tensor, cost: Tensor, gap: Tensor, n: Tensor, m: Tensor, gamma: float) -> Tensor:
    """The Hessian is symmetric, so its product with a direction is the alignment's change along it."""
    return torch.func.jvp(
        lambda cost: plain.soft_gain(cost, gap, n, m, gamma, True)[1], (cost,), (direction,)
    )[1]


soft_gain.register_autograd(_backward, setup_context=_remember)
