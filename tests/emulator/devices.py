"""Stand-ins for the parts of `cupy.cuda` in use.

A stream is as late as CUDA allows: it does nothing until the host, or another stream, waits for it. Code that
forgets a wait therefore reads values that are not there yet. Only a device's default stream works at once.
"""

import itertools
import threading
import time
import weakref
from collections import deque
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np

_thread = threading.local()
_running = threading.RLock()
_handles, _streams_by_handle = itertools.count(3), weakref.WeakValueDictionary()


@dataclass(eq=False)
class Gpu:
    id: int
    free_memory: int = 1 << 30
    shared_memory: int = 100 << 10
    multiprocessors: int = 1
    pooled_memory: int | None = None
    """The free part of another library's pool, if CuPy allocates from one."""
    has_context: bool = False
    launches: list = field(default_factory=list)
    launches_run: int = 0
    waits: int = 0
    bytes_up: int = 0
    bytes_down: int = 0
    races: list = field(default_factory=list)

    def __post_init__(self):
        self.default_stream = Stream(gpu=self)


gpus: list[Gpu] = []


def _current_index():
    return getattr(_thread, "device", 0)


def current_device():
    """Any real use of a device opens a context on it."""
    gpus[_current_index()].has_context = True
    return gpus[_current_index()]


def _entered(gpu):
    return _thread.__dict__.setdefault("streams", {}).setdefault(gpu, [])


def get_current_stream(device_id=-1):
    gpu = gpus[_current_index() if device_id < 0 else device_id]
    return (_entered(gpu) or [gpu.default_stream])[-1]


class Device:
    compute_capability = "90"

    def __init__(self, device=None):
        self.id = _current_index() if device is None else device

    def use(self):
        """Since CUDA 12, merely choosing a device opens its context."""
        _thread.device = self.id
        current_device()

    def __enter__(self):
        self._before = Device()
        self.use()
        return self

    def __exit__(self, *error):
        self._before.use()

    @property
    def mem_info(self):
        with self:
            return gpus[self.id].free_memory, 1 << 31

    @property
    def attributes(self):
        gpu = gpus[self.id]
        return {
            "MultiProcessorCount": gpu.multiprocessors,
            "MaxSharedMemoryPerBlockOptin": gpu.shared_memory,
            "MaxSharedMemoryPerMultiprocessor": gpu.shared_memory + 1024,
        }


class Event:
    def __init__(self, block=False, disable_timing=False):
        self.gpu = current_device()

    def synchronize(self):
        self.gpu.waits += 1
        self.stream.run_until(self.position)
        if self.gpu.races:
            raise RuntimeError(f"race: {self.gpu.races.pop()}")


def get_elapsed_time(start, end):
    return 1000 * (end.time - start.time)


class Stream:
    ptds = SimpleNamespace(ptr=2)

    def __init__(self, non_blocking=False, priority=None, *, gpu=None):
        self.gpu, self.ptr = gpu or current_device(), 0 if gpu else next(_handles)
        self.queued, self.finished, self._waiting = 0, 0, deque()
        _streams_by_handle[self.ptr] = self

    @classmethod
    def from_external(cls, stream):
        _, handle = stream.__cuda_stream__()
        return _streams_by_handle[handle] if handle else current_device().default_stream

    def __enter__(self):
        assert self.gpu is current_device(), "the stream belongs to another device"
        _entered(self.gpu).append(self)
        return self

    def __exit__(self, *error):
        _entered(self.gpu).pop()

    def add(self, work):
        with _running:
            self._waiting.append(work)
            self.queued += 1
            if not self.ptr:
                self.run_until(self.queued)
            return self.queued

    def run_until(self, position):
        with _running:
            while self.finished < position:
                try:
                    self._waiting.popleft()()
                finally:
                    self.finished += 1

    def record(self, event=None):
        event = event or Event()
        assert event.gpu is self.gpu, "the event belongs to another device"
        event.stream, event.position = self, self.add(lambda: setattr(event, "time", time.perf_counter()))
        return event

    def wait_event(self, event):
        self.add(lambda stream=event.stream, position=event.position: stream.run_until(position))

    def synchronize(self):
        self.record().synchronize()


class runtime:
    @staticmethod
    def getDeviceCount():
        return len(gpus)

    @staticmethod
    def getDeviceProperties(device):
        return {"name": b"warp emulator"}


# The pool is always empty, as every array has bounds of its own to be checked against.
pool = SimpleNamespace(free_bytes=int, used_bytes=int, get_limit=int, free_all_blocks=int, malloc=object())


def get_allocator():
    return pool.malloc if current_device().pooled_memory is None else alloc


def set_allocator(allocator):
    pass


def alloc(size):
    if size > current_device().pooled_memory:
        raise MemoryError("std::bad_alloc: out_of_memory")


class PinnedMemory(bytearray):
    pass


def alloc_pinned_memory(size):
    return PinnedMemory(size)


def is_pinned(array):
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(getattr(array, "obj", array), PinnedMemory)
