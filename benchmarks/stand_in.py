"""A stand-in for CuPy on an H100 whose kernels and transfers take no time, and compute nothing.

The real host code runs against it. It counts what that code asks for, and does the host's part of an upload:
CuPy first copies the array to pinned memory.
"""

import mmap
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from types import ModuleType, SimpleNamespace
from unittest import mock

import numpy as np

from gpuseq.backends.cuda import devices, runtime

H100 = {
    "MultiProcessorCount": 132,
    "MaxSharedMemoryPerBlockOptin": 227 << 10,
    "MaxSharedMemoryPerMultiprocessor": 228 << 10,
}
MEMORY = 78 << 30
_LARGEST_REAL_COPY = 1 << 12
_UNUSED_REFERENCES = 3
"""The pool's, the loop's and `getrefcount`'s own."""
_untouched, _pinned_pool = mmap.mmap(-1, 1 << 32, prot=mmap.PROT_READ), []

counts: Counter[str] = Counter()
Watcher = Callable[[runtime.Kernel, tuple, int, tuple, int], None]
"""Sees each launch: the kernel, grid, threads, arguments and bytes of shared memory."""


class Array:
    """Memory that nothing touches costs nothing. A watcher may set `contents`, for the host to fetch."""

    __cuda_array_interface__, device = None, SimpleNamespace(id=0)

    def __init__(self, host: np.ndarray, whole: "Array | None" = None) -> None:
        self.host, self.whole, self.contents = host, whole, None

    def __getattr__(self, name: str) -> object:
        return getattr(self.host, name)

    def __len__(self) -> int:
        return len(self.host)

    def __getitem__(self, index: object) -> "Array":
        return Array(self.host[index], self.whole or self)

    def __setitem__(self, index: object, value: object) -> None:
        counts["launches"] += 1

    @property
    def T(self) -> "Array":
        return Array(self.host.T)

    def get(self, out: np.ndarray, blocking: bool) -> None:
        counts["bytes down"] += self.nbytes
        if (contents := (self.whole or self).contents) is not None:
            out[: len(contents)] = contents[: len(out)]
        elif self.nbytes <= _LARGEST_REAL_COPY:
            out[...] = self.host


def _empty(shape: tuple, dtype: type) -> Array:
    """Large arrays all lie in one untouched range, as allocating from CuPy's pool costs next to nothing."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return Array(
        np.empty(shape, dtype) if size <= _LARGEST_REAL_COPY else np.ndarray(shape, dtype, _untouched)
    )


def _pinned(size: int) -> np.ndarray:
    """CuPy keeps pinned memory from job to job, in powers of two. Every page of it is real."""
    for memory in _pinned_pool:
        if len(memory) >= size and sys.getrefcount(memory) <= _UNUSED_REFERENCES:
            return memory
    _pinned_pool.append(np.ones(1 << (size - 1).bit_length(), np.uint8))
    return _pinned_pool[-1]


def _filled(shape: tuple, *value_and_dtype: object) -> Array:
    counts["launches"] += 1
    array = _empty(shape, value_and_dtype[-1])
    if array.nbytes <= _LARGEST_REAL_COPY:
        array.host.fill(0)
    return array


def _upload(values: np.ndarray, dtype: type | None = None) -> Array:
    if isinstance(values, Array):
        return values
    array = Array(np.array(values, dtype))
    counts["bytes up"] += array.nbytes
    return array


def _contiguous(array: Array) -> Array:
    return array if array.flags.c_contiguous else _filled(array.shape, array.dtype)


class _Stream(nullcontext):
    """It serves as an event too."""

    ptr, ptds = 0, SimpleNamespace(ptr=2)

    def __init__(self, **options: object) -> None:
        super().__init__()

    def record(self, event: object = None) -> "_Stream":
        return self

    def wait_event(self, event: object) -> None:
        pass

    def synchronize(self) -> None:
        counts["waits"] += 1


@contextmanager
def standing_in(watch: Watcher | None = None) -> Iterator[ModuleType]:
    """Make `backend="cuda"` run on the stand-in. Yields its array module."""

    def launch(
        kernel: runtime.Kernel, grid: tuple, threads: int, *arguments: object, shared_bytes: int = 0
    ) -> None:
        counts["launches"] += 1
        if watch:
            watch(kernel, grid, threads, arguments, shared_bytes)

    device = SimpleNamespace(use=int, attributes=H100, mem_info=(MEMORY, MEMORY))
    pool = SimpleNamespace(free_bytes=int, get_limit=int, malloc=None)
    xp = ModuleType("stand_in")
    vars(xp).update(
        ndarray=Array,
        empty=_empty,
        zeros=_filled,
        full=_filled,
        asarray=_upload,
        ascontiguousarray=_contiguous,
        get_default_memory_pool=lambda: pool,
        cuda=SimpleNamespace(
            Device=lambda index: device,
            Stream=_Stream,
            Event=_Stream,
            get_current_stream=lambda index: _Stream(),
            get_allocator=lambda: None,
            alloc_pinned_memory=_pinned,
            runtime=SimpleNamespace(getDeviceCount=lambda: 1),
        ),
    )
    counts.clear()
    with (
        mock.patch.object(runtime, "import_cupy", return_value=(xp, os.getpid())),
        mock.patch.object(runtime.Kernel, "__call__", launch),
        mock.patch.object(devices, "agrees_with_numpy", return_value=True),
    ):
        yield xp
