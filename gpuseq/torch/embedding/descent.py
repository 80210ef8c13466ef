"""The loop of gradient descent that both stages of training run."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR

Rates = list[tuple[list, float]]
"""Lists of parameters, each with its highest rate."""

_WARM_UP = 10
_MOMENTUM = 0.9


def descent(
    rates: Rates, steps: int, report: Callable, matrices: Rates | None = None
) -> Callable[[Tensor], None]:
    """A function that takes one step on a loss, and then reports the number of steps taken.

    Adam moves the parameters of `rates`, and `_Orthogonal` those of `matrices`. The rates rise briefly, then
    fall to 0 over the `steps`.
    """
    is_fused = all(p.device.type in ("cpu", "cuda") for parameters, _ in rates for p in parameters)
    optimizers: list = [torch.optim.Adam(_groups(rates), betas=(0.9, 0.98), fused=is_fused)]
    if matrices:
        optimizers.append(_Orthogonal(_groups(matrices)))
    schedules = [
        LambdaLR(optimizer, lambda step: min((step + 1) / _WARM_UP, 1) * (1 - step / steps))
        for optimizer in optimizers
    ]
    for optimizer in optimizers:
        optimizer.zero_grad()

    def descend(loss: Tensor) -> None:
        if not loss.isfinite():
            raise ValueError(f"the loss is {loss.item()} at step {schedules[0].last_epoch + 1} of training")
        loss.backward()
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        report(schedules[0].last_epoch)

    return descend


def _groups(rates: Rates) -> list[dict]:
    return [{"params": parameters, "lr": rate} for parameters, rate in rates]


class _Orthogonal(torch.optim.Optimizer):
    """Steps of equal length along every singular direction of a small matrix's momentum, as Muon takes.

    The gates' inputs are strongly correlated, so Adam needs over three times as many steps.
    """

    def __init__(self, groups: Iterable[dict]) -> None:
        super().__init__(groups, {})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for matrix in group["params"]:
                if matrix.grad is None:
                    continue
                gradient = matrix.grad.cpu().double()
                momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(gradient))
                ahead = gradient.lerp(momentum.lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)
                left, values, right = torch.linalg.svd(ahead, full_matrices=False)
                # A direction with no gradient, as of a constant input, must not be blown up to a full step.
                lengths = values / (values + 1e-4 * values[0] + 1e-12)
                matrix -= (left * lengths @ right * group["lr"] * max(matrix.shape) ** 0.5).to(matrix)
