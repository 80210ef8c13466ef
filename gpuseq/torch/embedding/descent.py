"""The loop of gradient descent that both stages of training run."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

_WARM_UP = 10


class Descent:
    """Adam over a known number of steps, with rates that rise briefly and then fall to 0.

    Args:
        rates: Pairs of parameters and their highest rate.
        tick: Called after each step.
    """

    def __init__(
        self, rates: Iterable[tuple[list[Any], float]], steps: int, tick: Callable[[], object]
    ) -> None:
        groups: list[dict[str, Any]] = [{"params": parameters, "lr": rate} for parameters, rate in rates]
        fused = groups[0]["params"][0].device.type in ("cpu", "cuda")
        self._optimizer = torch.optim.Adam(groups, betas=(0.9, 0.98), fused=fused)
        self._schedule = torch.optim.lr_scheduler.LambdaLR(
            self._optimizer, lambda step: min((step + 1) / _WARM_UP, 1) * (1 - step / steps)
        )
        self._tick = tick

    def step(self, loss: Tensor) -> None:
        loss.backward()
        self._optimizer.step()
        self._optimizer.zero_grad()
        self._schedule.step()
        self._tick()
