"""Weighted sums of table rows, with a separate weight for each segment of columns."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import embedding_bag


class GatedSums(torch.autograd.Function):
    """`sums[b, i]` adds up `gates[b, e] * table[b, rows[e]]` over `e` in `offsets[i]:offsets[i + 1]`.

    The table's gradient is the same operation, transposed. That is nine times as fast on a CPU as the
    backward of `embedding_bag`, which would otherwise take half of the time of training.
    """

    @staticmethod
    def forward(ctx: Any, table: Tensor, gates: Tensor, rows: Tensor, offsets: Tensor) -> Tensor:
        ctx.save_for_backward(table, gates, rows, offsets)
        return _sums(table, gates, rows, offsets)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None, None]:
        table, gates, rows, offsets = (saved.detach() for saved in ctx.saved_tensors)
        grad = grad.contiguous()
        ordered, order = rows.sort(stable=True)
        starts = torch.searchsorted(ordered, torch.arange(table.shape[1] + 1, device=rows.device))
        owners = torch.repeat_interleave(offsets.diff(), output_size=len(rows))
        of_table = _sums(grad, gates[:, order], owners[order], starts)
        with torch.enable_grad():
            [of_gates] = torch.autograd.grad(_sums(table, gates.requires_grad_(), rows, offsets), gates, grad)
        return of_table, of_gates, None, None


def _sums(table: Tensor, gates: Tensor, rows: Tensor, offsets: Tensor) -> Tensor:
    segments = zip(table, gates.contiguous(), strict=True)
    starts = offsets[:-1]
    return torch.stack(
        [embedding_bag(rows, b, starts, mode="sum", per_sample_weights=g) for b, g in segments]
    )
