"""Argument checks that never make the host wait for a device."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Lengths: TypeAlias = Tensor | NDArray | Sequence[int] | None


def require(holds: Tensor, message: str) -> None:
    """Raise unless all of `holds` is true: at once on the CPU, else when the device or graph gets there."""
    if holds.device.type != "cpu" or torch.compiler.is_compiling():
        # Inductor pastes the message into a C++ string as it is.
        torch._assert_async(holds.all(), message.replace('"', "'"))
    elif not holds.all():
        raise ValueError(message)


def checked_gamma(gamma: float) -> float:
    if isinstance(gamma, Tensor) and gamma.requires_grad:
        raise TypeError("gamma cannot learn: pass a number")
    if not 0 < gamma < math.inf:
        raise ValueError(f"gamma must be positive and finite, got {gamma}")
    return float(gamma)


def checked_lengths(lengths: Lengths, name: str, batch: int, longest: int, device: torch.device) -> Tensor:
    if lengths is None:
        return torch.full((batch,), longest, device=device)
    # Copy, because torch refuses a NumPy array with negative strides.
    given = torch.as_tensor(lengths.copy() if isinstance(lengths, np.ndarray) else lengths)
    if given.shape != (batch,):
        raise ValueError(f"{name} must have the shape ({batch},), got {tuple(given.shape)}")
    if batch and (given.is_floating_point() or given.is_complex() or given.dtype == torch.bool):
        raise TypeError(f"{name} must hold integers, got {given.dtype}")
    given = given.long()
    if not given.is_cpu or torch.compiler.is_compiling():
        require((given >= 0) & (given <= longest), f"{name} must lie between 0 and the padded length")
    elif batch and not 0 <= min(listed := given.tolist()) <= max(listed) <= longest:
        pair = next(pair for pair, length in enumerate(listed) if not 0 <= length <= longest)
        raise ValueError(f"{name} must lie between 0 and {longest}, but {name}[{pair}] is {listed[pair]}")
    return given.to(device, non_blocking=device.type == "cuda")


def at_least_float32(values: Tensor, name: str, *axes: str) -> Tensor:
    if not isinstance(values, Tensor) or values.is_complex():
        found = values.dtype if isinstance(values, Tensor) else type(values).__name__
        raise TypeError(f"{name} must be a real tensor, got {found}")
    if values.ndim != len(axes):
        raise ValueError(f"{name} must have the shape ({', '.join(axes)}), got {tuple(values.shape)}")
    return values if values.dtype == torch.float64 else values.float()


def widest_float(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64


def within(lengths: Tensor, longest: int) -> Tensor:
    """The (batch, longest) mask that is false in the padding."""
    return torch.arange(longest, device=lengths.device) < lengths[:, None]
