"""A tile's distances from kernels that make each cost as the recurrence reads it.

No tensor of costs or of alignments exists. The backward pass runs the recurrence again, which is quicker than
storing them, and turns each cell's alignment into gradients at once.
"""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from gpuseq.torch.soft import cpu, cuda
from gpuseq.torch.soft.ops import is_batched, is_watched
from gpuseq.torch.soft.set_costs import TRACEABLE_COSTS
from gpuseq.torch.soft.tile import Terms, Tile, terms_of, unfused_distances


def kernels_for(cost: str, device: torch.device) -> ModuleType | None:
    """The module with the fused kernels, or None where torch must see every operation or none can run."""
    if is_watched() or forward_ad._current_level >= 0:
        return None
    return kernels_on(device) if cost in TRACEABLE_COSTS else None


def kernels_on(device: torch.device) -> ModuleType | None:
    # A GPU adds up the gradients in whatever order its threads come.
    if device.type == "cuda" and not torch.are_deterministic_algorithms_enabled() and cuda.is_usable(device):
        return cuda
    return cpu if device.type == "cpu" else None


def distances(tile: Tile, insert: Tensor, delete: Tensor, kernels: ModuleType | None) -> Tensor:
    """(pairs,), by these kernels if they can take the tile."""
    with torch.autocast(tile.n.device.type, enabled=False):
        terms = terms_of(tile, insert, delete)
        times_learn = any(side is not None and side.requires_grad for side in terms[-2:])
        if kernels is None or times_learn or not (terms.p.numel() and terms.q.numel()):
            return unfused_distances(tile, terms)
        found = _Fused.apply(tile, kernels, *terms)
        # The CPU's kernel gives NaN where a cost's ratio to gamma overflows. The operator has wider types.
        return unfused_distances(tile, terms) if kernels is cpu and not found.isfinite().all() else found


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tile: Tile, kernels: ModuleType, *terms: Any) -> Tensor:
        ctx.tile, ctx.kernels = tile, kernels
        ctx.save_for_backward(*terms)
        return kernels.fused_distances(tile, Terms(*terms)).to(tile.settings.dtype)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple:
        tile, terms, wanted = ctx.tile, Terms(*ctx.saved_tensors), ctx.needs_input_grad[2:]
        if torch.is_grad_enabled() or is_batched(upstream):
            return None, None, *_unfused_gradients(tile, terms, wanted, upstream)
        counts, p, q, matches = ctx.kernels.fused_gradients(tile, terms, upstream, wanted[0])
        # Each match saves one insertion and one deletion.
        prices = (
            upstream.to(terms.insert.dtype) * length - matches if own else None
            for length, own in zip((tile.m, tile.n), wanted[3:5], strict=True)
        )
        return None, None, counts if wanted[0] else None, p, q, *prices, None, None


def _unfused_gradients(tile: Tile, terms: Terms, wanted: tuple[bool, ...], upstream: Tensor) -> list:
    """Gradients that have gradients of their own, or that torch takes for many upstream ones at once."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad(), torch.autocast(upstream.device.type, enabled=False):
        # The sizes come from the weights. Views keep the gradient by one term from passing through another.
        terms = Terms._make(None if term is None else term.view_as(term) for term in terms)
        inputs: list[Any] = [term for term, own in zip(terms, wanted, strict=True) if own]
        found = unfused_distances(tile, terms)
    gradients = iter(
        torch.autograd.grad(found, inputs, upstream, create_graph=create_graph, allow_unused=True)
    )
    return [next(gradients) if own else None for own in wanted]
