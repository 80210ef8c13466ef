"""Make the array for a result, or check the caller's, before any work."""

import os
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
    dtype = checked_dtype(dtype)
    if out is None:
        require_memory(shape, dtype, f"a result of shape {shape}", remedy)
        return np.empty(shape, dtype)
    if isinstance(out, str | os.PathLike):
        raise TypeError("only cdist writes to a path; here out must be an array, such as a numpy.memmap")
    on_host = isinstance(out, np.ndarray)
    if not on_host and not (hasattr(out, "__cuda_array_interface__") and isinstance(out.dtype, np.dtype)):
        raise TypeError(f"out must be a NumPy or CuPy array; got a {type(out).__name__}")
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
    if out.dtype != dtype:
        raise ValueError(f"out has dtype {out.dtype}, but dtype is {dtype}; they must agree")
    broadcast = out.size > 0 and any(
        size > 1 and not stride for size, stride in zip(shape, out.strides, strict=True)
    )
    if broadcast or (on_host and not out.flags.writeable):
        raise ValueError("out is read-only or broadcast, so it cannot hold the result")
    return out
