"""A stand-in for CuPy's arrays: NumPy inside, but as strict about host and device as CuPy is.

It also refuses what CuPy would let through as a race: the use of an array that another stream may be writing.
"""

from functools import partial
from types import SimpleNamespace

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tests.emulator import devices

# Only names that CuPy has too.
_FUNCTIONS = """
    all any arange argmax argmin argpartition argsort ascontiguousarray bincount broadcast_to clip
    concatenate copyto count_nonzero cumsum diff empty empty_like fill_diagonal flatnonzero full full_like
    hstack isfinite lexsort max min nonzero ones partition put repeat searchsorted sort stack sum take
    take_along_axis tril triu unique vstack where zeros zeros_like
"""
_METHODS = """
    all any argmax argmin argpartition argsort astype clip copy cumsum fill flatten max min nonzero
    partition ravel reshape sort squeeze sum take transpose view
"""
FUNCTIONS, METHODS = _FUNCTIONS.split(), _METHODS.split()


class ndarray(NDArrayOperatorsMixin):
    def __init__(self, host, memory=None):
        self._host = np.asarray(host)
        stream = devices.get_current_stream()
        self._memory = memory or SimpleNamespace(gpu=stream.gpu, written=stream.record(), assigned={})

    def use(self, writing=False, in_part=False):
        """The values, for an operation on the current stream. Several streams may assign parts at once."""
        stream = devices.get_current_stream()
        if self._memory.gpu is not stream.gpu:
            raise ValueError("the array is on another device than the current one")
        writes = [self._memory.written, *(() if in_part else self._memory.assigned.items())]
        if not all(map(stream.follows, writes)):
            raise RuntimeError("race: another stream may still be writing the array")
        if writing and in_part:
            self._memory.assigned[stream] = stream.record()[1]
        elif writing:
            self._memory.written = stream.record()
        return self._host

    def get(self, *, out=None):
        host = self.use()
        devices.get_current_stream().synchronize()
        if out is None:
            return host.copy()
        assert (type(out), out.dtype, out.shape) == (np.ndarray, host.dtype, host.shape)
        out[...] = host
        return out

    def __getattr__(self, name):
        if name in ("dtype", "shape", "strides", "ndim", "size", "nbytes", "itemsize", "flags"):
            return getattr(self._host, name)
        if name in METHODS:
            return partial(apply, getattr(np.ndarray, name), self)
        if name in ("item", "tolist"):
            return getattr(self.get(), name)
        raise AttributeError(name)

    @property
    def T(self):
        return ndarray(self._host.T, self._memory)

    @property
    def device(self):
        return devices.Device(self._memory.gpu.id)

    @property
    def __cuda_array_interface__(self):
        return self._host.__array_interface__

    def __array__(self, *arguments, **keywords):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use .get()")

    def __array_ufunc__(self, ufunc, method, *arguments, **keywords):
        return apply(getattr(ufunc, method), *arguments, **keywords)

    def __array_function__(self, function, types, arguments, keywords):
        return apply(function, *arguments, **keywords) if function.__name__ in FUNCTIONS else NotImplemented

    def __getitem__(self, index):
        return _on_device(self.use(in_part=True)[_unwrapped(index, host_allowed=True)], [self])

    def __setitem__(self, index, value):
        self.use(writing=True, in_part=True)[_unwrapped(index, host_allowed=True)] = _unwrapped(value)

    def __len__(self):
        return len(self._host)

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())


def _unwrapped(value, host_allowed=False):
    if isinstance(value, tuple | list):
        return type(value)(_unwrapped(part, host_allowed) for part in value)
    if isinstance(value, np.ndarray) and not host_allowed:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    return value.use() if isinstance(value, ndarray) else value


def _on_device(result, inputs):
    if isinstance(result, tuple):
        return tuple(_on_device(part, inputs) for part in result)
    if not isinstance(result, np.ndarray | np.generic):
        return result
    bases = (x._memory for x in inputs if isinstance(x, ndarray) and np.may_share_memory(x._host, result))
    return ndarray(result, next(bases, None))


def apply(function, *arguments, **keywords):
    result = function(*_unwrapped(arguments), **{key: _unwrapped(value) for key, value in keywords.items()})
    if function is np.empty:
        result.reshape(-1).view(np.uint8).fill(0x7F)
    return _on_device(result, arguments)


def asarray(values, dtype=None):
    if isinstance(values, ndarray):
        return apply(np.asarray, values, dtype)
    return ndarray(np.array(values, dtype))


def as_strided(array, shape, strides):
    return ndarray(np.lib.stride_tricks.as_strided(array._host, shape, strides), array._memory)


def from_dlpack(tensor):
    """A CPU tensor, or its capsule, plays the part of a CUDA tensor, and shares its memory."""
    import torch

    return ndarray(torch.from_dlpack(tensor).numpy())
