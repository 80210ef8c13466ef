"""The loop of gradient descent that both stages of training run."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR

_WARM_UP = 10


def descent(rates: list[tuple[list, float]], steps: int, report: Callable) -> Callable[[Tensor], None]:
    """A function that takes one step of Adam on a loss, and then reports the number of steps taken.

    `rates` pairs parameters with their highest rate. The rates rise briefly, then fall to 0 over the `steps`.
    """
    groups = [{"params": parameters, "lr": rate} for parameters, rate in rates]
    device = rates[0][0][0].device
    optimizer = torch.optim.Adam(groups, betas=(0.9, 0.98), fused=device.type in ("cpu", "cuda"))
    schedule = LambdaLR(optimizer, lambda step: min((step + 1) / _WARM_UP, 1) * (1 - step / steps))

    def descend(loss: Tensor) -> None:
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        report(schedule.last_epoch)

    return descend
