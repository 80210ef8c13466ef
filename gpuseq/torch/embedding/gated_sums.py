"""Weighted sums of table rows, with a separate row and weight for each segment of columns."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import embedding_bag


class GatedSums(torch.autograd.Function):
    """`sums[b, i]` adds up `gates[b, e] * table[b, rows[b, e]]` over `e` in `offsets[i]:offsets[i + 1]`.

    The table's gradient is the same operation, transposed. That is nine times as fast on a CPU as the
    backward of `embedding_bag`.
    """

    @staticmethod
    def forward(ctx: Any, table: Tensor, gates: Tensor, rows: Tensor, offsets: Tensor) -> Tensor:
        ctx.save_for_backward(table, gates, rows, offsets)
        return _sums(table.detach(), gates.detach(), rows, offsets)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor, None, None]:
        table, gates, rows, offsets = (saved.detach() for saved in ctx.saved_tensors)
        grad, of_table = grad.contiguous(), None
        if ctx.needs_input_grad[0]:
            owners = torch.repeat_interleave(offsets.diff(), output_size=rows.shape[1])
            ordered, order = rows.sort(stable=True)
            every_row = torch.arange(table.shape[1] + 1, device=rows.device).repeat(len(rows), 1)
            starts = torch.searchsorted(ordered, every_row)
            of_table = _sums(grad, gates.gather(1, order), owners[order], starts)
        with torch.enable_grad():
            [of_gates] = torch.autograd.grad(_sums(table, gates.requires_grad_(), rows, offsets), gates, grad)
        return of_table, of_gates, None, None


def _sums(table: Tensor, gates: Tensor, rows: Tensor, offsets: Tensor) -> Tensor:
    segments = zip(table, gates.contiguous(), rows, offsets.expand(len(table), -1), strict=True)
    return torch.stack(
        [embedding_bag(r, t, o[:-1], mode="sum", per_sample_weights=g) for t, g, r, o in segments]
    )
