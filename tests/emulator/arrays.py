"""A stand-in for CuPy's arrays: NumPy inside, with every operation queued on the current stream.

It is as strict about host and device as CuPy is, and has only what the back end may use. Memory starts out
as nonsense, and so does the target of a copy that is still on its way.
"""

import numpy as np

from tests.emulator import devices

PUBLIC = ("ndarray", "empty", "zeros", "full", "asarray", "ascontiguousarray", "from_dlpack")


class _Memory:
    """CuPy's pool hands freed memory to later work on the stream that allocated it, whoever still reads."""

    is_pooled = True

    def __init__(self):
        self.gpu, self.stream, self.last_uses = devices.current_device(), devices.get_current_stream(), {}

    def __del__(self):
        if self.is_pooled and any(
            stream is not self.stream and stream.finished < at for stream, at in self.last_uses.items()
        ):
            self.gpu.races.append("an array was freed while another stream had yet to use it")


class ndarray:
    def __init__(self, host, memory=None):
        self.host, self.memory = host, memory or _Memory()

    def __getattr__(self, name):
        if name in ("dtype", "shape", "strides", "ndim", "size", "nbytes", "itemsize", "flags"):
            return getattr(self.host, name)
        raise AttributeError(name)

    @property
    def T(self):
        return ndarray(self.host.T, self.memory)

    @property
    def device(self):
        return devices.Device(self.memory.gpu.id)

    @property
    def __cuda_array_interface__(self):
        return self.host.__array_interface__

    def __array__(self, *arguments, **keywords):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use .get()")

    def __len__(self):
        return len(self.host)

    def __getitem__(self, index):
        view = self.host[index]
        assert np.may_share_memory(view, self.host) or not view.size, "only slices are emulated"
        return ndarray(view, self.memory)

    def __setitem__(self, index, value):
        queue(np.copyto, self[index], value)

    def take(self, indices, axis):
        taken = empty((*self.shape[:axis], len(indices), *self.shape[axis + 1 :]), self.dtype)
        queue(lambda out, values, chosen: values.take(chosen, axis, out), taken, self, indices)
        return taken

    def get(self, *, out=None, blocking=True):
        out = np.empty(self.shape, self.dtype) if out is None else out
        assert (type(out), out.dtype, out.shape) == (np.ndarray, self.dtype, self.shape)
        assert blocking or (devices.is_pinned(out) and self.flags.c_contiguous), "this copy would block"
        _spoil(out)
        self.memory.gpu.bytes_down += self.nbytes
        queue(lambda values: np.copyto(out, values), self)
        if blocking:
            devices.get_current_stream().synchronize()
        return out


def queue(operation, *operands):
    """Have the current stream call `operation` on the NumPy arrays inside these device arrays."""
    for operand in operands:
        if not isinstance(operand, ndarray):
            raise TypeError(f"Unsupported type {type(operand)}")
        if operand.memory.gpu is not devices.current_device():
            raise ValueError("the array is on another device than the current one")
    stream, hosts = devices.get_current_stream(), [operand.host for operand in operands]
    position = stream.add(lambda: operation(*hosts))
    for operand in operands:
        operand.memory.last_uses[stream] = position


def _spoil(array):
    array.reshape(-1).view(np.uint8).fill(0x7F)


def empty(shape, dtype=float):
    array = ndarray(np.empty(shape, dtype))
    _spoil(array.host)
    return array


def full(shape, value, dtype=float):
    array = empty(shape, dtype)
    queue(lambda host: host.fill(value), array)
    return array


def zeros(shape, dtype=float):
    return full(shape, 0, dtype)


def asarray(values, dtype=None):
    if isinstance(values, ndarray):
        assert dtype is None
        return values
    # As CuPy does, this takes its own copy at once, keeps the order of the axes, and sends it later.
    staged = np.array(values, dtype, order="K")
    array = ndarray(np.full_like(staged, 0x7F))
    array.memory.gpu.bytes_up += staged.nbytes
    queue(lambda host: np.copyto(host, staged), array)
    return array


def ascontiguousarray(array):
    if array.flags.c_contiguous:
        return array
    copy = empty(array.shape, array.dtype)
    copy[...] = array
    return copy


def from_dlpack(capsule):
    """A CPU tensor's capsule plays the part of a CUDA tensor's, and shares its memory."""
    import torch

    array = ndarray(torch.from_dlpack(capsule).numpy())
    array.memory.is_pooled = False
    return array
