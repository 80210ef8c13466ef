"""Stand-ins for the parts of `cupy.cuda` in use. Work is done at once, but its ordering is kept track of."""

import itertools
import threading
from dataclasses import dataclass, field

_clock = itertools.count(1)
_thread = threading.local()


@dataclass(eq=False)
class Gpu:
    id: int
    free_memory: int = 1 << 30
    shared_memory: int = 100 << 10
    launches: int = 0
    default_stream: "Stream" = field(init=False)

    def __post_init__(self):
        self.default_stream = Stream(gpu=self)


gpus: list[Gpu] = []


def current_device():
    return gpus[getattr(_thread, "device", 0)]


def _streams():
    return _thread.__dict__.setdefault("streams", {}).setdefault(current_device(), [])


def get_current_stream():
    return (_streams() or [current_device().default_stream])[-1]


class Device:
    compute_capability = "90"

    def __init__(self, device=None):
        self.id = current_device().id if device is None else device

    def __enter__(self):
        self._before, _thread.device = current_device().id, self.id
        return self

    def __exit__(self, *error):
        _thread.device = self._before

    @property
    def mem_info(self):
        return gpus[self.id].free_memory, gpus[self.id].free_memory

    @property
    def attributes(self):
        return {"MultiProcessorCount": 1, "MaxSharedMemoryPerBlockOptin": gpus[self.id].shared_memory}


class Stream:
    def __init__(self, non_blocking=False, *, gpu=None):
        self.gpu, self.finished, self.awaited = gpu or current_device(), 0, {}

    @classmethod
    def from_external(cls, stream):
        return current_device().default_stream

    def __enter__(self):
        assert self.gpu is current_device(), "the stream belongs to another device"
        _streams().append(self)
        return self

    def __exit__(self, *error):
        _streams().pop()

    def record(self):
        """An event: this stream's work so far."""
        return self, next(_clock)

    def wait_event(self, event):
        self.awaited[event[0]] = event[1]

    def synchronize(self):
        self.finished = next(_clock)

    def follows(self, event):
        stream, time = event
        return stream is self or max(stream.finished, self.awaited.get(stream, 0)) > time


class runtime:
    @staticmethod
    def getDeviceCount():
        return len(gpus)

    @staticmethod
    def getDeviceProperties(device):
        return {"name": b"warp emulator"}


def alloc_pinned_memory(size):
    return bytearray(size)


def set_allocator(allocator):
    """There is no pool to turn off: every array is checked against its own bounds."""
