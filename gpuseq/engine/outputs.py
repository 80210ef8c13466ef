"""Make the array for a result, or check the caller's, before any work."""

import os
import sys
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpuseq.support.memory import require_memory

_REMEDY = 'use kneighbors or radius_neighbors, or cdist with out="distances.zarr" or a numpy.memmap'


def checked_dtype(dtype: DTypeLike) -> np.dtype:
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64; got {np.dtype(dtype)}")
    return np.dtype(dtype)


def on_gpu(out: Any) -> Any:
    return None if isinstance(out, np.ndarray) else out


def output(out: Any, shape: tuple[int, ...], dtype: DTypeLike, remedy: str = _REMEDY) -> Any:
    """The NumPy or CuPy array to fill. For a torch tensor, it is a view of the tensor's memory."""
    dtype = checked_dtype(dtype)
    if out is None:
        require_memory(shape, dtype, f"a result of shape {shape}", remedy)
        return np.empty(shape, dtype)
    if isinstance(out, str | os.PathLike):
        raise TypeError("only cdist writes to a path; here out must be an array, such as a numpy.memmap")
    out = _as_array(out)
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
    if out.dtype != dtype:
        raise ValueError(f"out has dtype {out.dtype}, but dtype is {dtype}; they must agree")
    broadcast = out.size > 0 and any(
        size > 1 and not stride for size, stride in zip(shape, out.strides, strict=True)
    )
    if broadcast or (isinstance(out, np.ndarray) and not out.flags.writeable):
        raise ValueError("out is read-only or broadcast, so it cannot hold the result")
    return out


def _as_array(out: Any) -> Any:
    if isinstance(out, np.ndarray):
        return out
    torch = sys.modules.get("torch")
    is_tensor = torch is not None and isinstance(out, torch.Tensor)
    if torch is not None and is_tensor:
        if out.requires_grad:
            raise ValueError("out requires a gradient, which the exact distance has not: see gpuseq.torch")
        if out.dtype not in (torch.float32, torch.float64) or not (out.is_cuda or out.is_cpu):
            raise ValueError(
                f"out must hold float32 or float64, on the CPU or CUDA; got {out.dtype} on {out.device}"
            )
        # Autograd must learn that the values change, in case it has saved them.
        torch.autograd.graph.increment_version(out)
        if not out.is_cuda:
            return out.numpy()
    elif not hasattr(out, "__cuda_array_interface__"):
        raise TypeError(f"out must be a NumPy or CuPy array, or a torch tensor; got a {type(out).__name__}")
    from gpuseq.backends.cuda import devices

    return devices.adopt(out, is_tensor)
