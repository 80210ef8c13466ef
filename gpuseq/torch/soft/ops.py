"""The custom operator behind every soft distance, and its derivatives."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from gpuseq.torch.soft import cpu, cuda, plain

torch.library.define(
    "gpuseq::soft_distance",
    "(Tensor cost, Tensor n, Tensor m, Tensor insert, Tensor delete, float gamma, bool align)"
    " -> (Tensor, Tensor)",
    tags=[torch.Tag.pt2_compliant_tag],
)
soft_distance = torch.ops.gpuseq.soft_distance.default
"""The distances and the expected alignments; the arguments are those of `plain.soft_distance`.

The alignment is all that the gradient needs, so the kernels' backward sweep runs right after the forward
one, while the pair is still in the cache.
"""


@torch.library.impl("gpuseq::soft_distance", "default")
def _run(cost: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    if any(len(column) != len(cost) or column.device != cost.device for column in rest[:4]):
        raise ValueError(
            "the lengths and prices must have one entry for each pair, on the device of the cost"
        )
    return implementation_for(cost).soft_distance(cost, *rest)


def implementation_for(cost: Tensor) -> ModuleType:
    if not cost.numel():
        return plain
    return cpu if cost.is_cpu else cuda if cost.is_cuda and cuda.is_usable(cost.device) else plain


@torch.library.register_fake("gpuseq::soft_distance")
def _shapes(cost: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    batch, height, width = cost.shape
    return cost.new_empty(batch), cost.new_empty(batch, height, width if rest[-1] else 0)


def _remember(ctx: Any, inputs: tuple, output: tuple[Tensor, Tensor]) -> None:
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*inputs[:5], output[1])
    ctx.gamma, ctx.align = inputs[5:]


def _backward(ctx: Any, distance_grad: Tensor | None, alignment_grad: Tensor | None) -> tuple:
    *inputs, alignment = ctx.saved_tensors
    cost, n, m, insert, _ = inputs
    if not ctx.align:
        alignment, alignment_grad = soft_distance(*inputs, ctx.gamma, True)[1], None
    if distance_grad is None:
        distance_grad = cost.new_zeros(len(cost))
    if alignment_grad is None and _is_last_use(ctx, distance_grad):
        cost_grad = alignment.detach().mul_(distance_grad.view(-1, 1, 1))
    else:
        cost_grad = _scaled(alignment, distance_grad)
    # The alignment is an output, so a second derivative comes back here as its gradient.
    if alignment_grad is not None:
        cost_grad = cost_grad + _curvature(alignment_grad, ctx.gamma, *inputs)
    if not any(ctx.needs_input_grad[3:5]):
        return cost_grad, None, None, None, None, None, None
    # Each match saves one insertion and one deletion.
    saved, weight = cost_grad.sum((1, 2)).to(insert.dtype), distance_grad.to(insert.dtype)
    return cost_grad, None, None, weight * m - saved, weight * n - saved, None, None


torch.library.register_autograd("gpuseq::soft_distance", _backward, setup_context=_remember)


class _Direct(torch.autograd.Function):
    """The operator without the dispatcher, which takes longer than a small batch's recurrence.

    Its caller may hand out only one of the two results, as the distances' gradient overwrites the alignment.
    """

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor, Tensor]:
        output = implementation_for(inputs[0]).soft_distance(*inputs)
        _remember(ctx, inputs, output)
        ctx.is_direct = True
        return output

    backward = staticmethod(_backward)


def route_for(cost: Tensor) -> Callable[..., tuple[Tensor, Tensor]]:
    """`soft_distance`, or what stands in for it under the transforms that are active."""
    # A custom operator would silently drop the tangents of forward-mode differentiation.
    if forward_ad._current_level >= 0:
        return plain.soft_distance
    return soft_distance if is_watched() or type(cost) is not Tensor or cost.is_meta else _Direct.apply


def is_watched() -> bool:
    """Whether torch is tracing or transforming the operations, and so must see each of them."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return True
    return torch._C._are_functorch_transforms_active() or torch._C._len_torch_dispatch_stack() > 0


def _is_last_use(ctx: Any, distance_grad: Tensor) -> bool:
    """Whether nothing will read the saved alignment again, so that it can become the gradient in place."""
    if not getattr(ctx, "is_direct", False) or torch.is_grad_enabled() or is_batched(distance_grad):
        return False
    return not torch._C._autograd._get_current_graph_task_keep_graph()


def is_batched(gradient: Tensor) -> bool:
    """Whether torch is taking the gradients for many upstream ones at once."""
    return (
        torch._C._functorch.is_legacy_batchedtensor(gradient) or torch._C._are_functorch_transforms_active()
    )


def _scaled(alignment: Tensor, factors: Tensor) -> Tensor:
    if alignment.is_cpu and not torch.is_grad_enabled() and alignment.numel() >= cpu.HUGE_PAGE_CELLS:
        return torch.ops.gpuseq.scaled(alignment, factors)
    return alignment * factors.view(-1, 1, 1)


torch.library.define("gpuseq::scaled", "(Tensor alignment, Tensor factors) -> Tensor")
torch.library.impl("gpuseq::scaled", "cpu", cpu.scaled)
torch.library.register_fake("gpuseq::scaled", lambda alignment, factors: alignment.new_empty(alignment.shape))


def _curvature(direction: Tensor, gamma: float, cost: Tensor, *rest: Tensor) -> Tensor:
    """The Hessian is symmetric, so its product with a direction is the alignment's change along it."""
    n, m, insert, delete = rest
    return torch.func.jvp(
        lambda cost: plain.soft_distance(cost, n, m, insert, delete, gamma, True)[1], (cost,), (direction,)
    )[1]
