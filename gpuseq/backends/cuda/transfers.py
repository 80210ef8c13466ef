"""Bring results to the host while the GPU goes on with later tiles."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cuda.gpu import Gpu, Mark
from gpuseq.backends.protocol import Array
from gpuseq.sequences import ragged

_ALIGNMENT = 64


class Transfers:
    """A stream and a pinned buffer. Only pinned memory takes a copy at the bus's full speed, beside kernels.

    Each tile in flight has its own, so the host reads one buffer while the bus fills another.
    """

    def __init__(self, gpu: Gpu, stream: Any) -> None:
        self._gpu, self._stream, self._buffer = gpu, stream, np.empty(0, np.uint8)
        self._ready: Mark | None = None
        self._has_waited = True

    @contextmanager
    def queueing(self) -> Iterator[None]:
        """Queue work with no other tile's in between. `fetch` then waits for this, and for nothing later."""
        with self._gpu.turn:
            try:
                yield
            finally:
                self._ready, self._has_waited = self._gpu.mark(), False

    def finish(self) -> None:
        """Wait for the work last queued, unless a fetch already has."""
        if not self._has_waited:
            self.fetch()

    def fetch(self, *arrays: Array) -> tuple[NDArray, ...]:
        """The arrays on the host, with one wait for all. The next call overwrites them."""
        ready = self._ready
        assert ready is not None
        starts = ragged.offsets_of([-(-array.nbytes // _ALIGNMENT) * _ALIGNMENT for array in arrays]).tolist()
        buffer = self.buffer(starts[-1])
        copies = tuple(
            np.ndarray(x.shape, x.dtype, buffer, at) for x, at in zip(arrays, starts, strict=False)
        )
        with self._stream:
            self._stream.wait_event(ready.event)
            for array, copy in zip(arrays, copies, strict=True):
                if array.size:
                    # A transposed view is put in order here, which the GPU does far sooner than the host.
                    self._gpu.xp.ascontiguousarray(array).get(out=copy, blocking=False)
            self._stream.record(self._gpu.event()).synchronize()
        self._gpu.passed(ready)
        self._has_waited = True
        return copies

    def buffer(self, size: int) -> NDArray[np.uint8]:
        if size > len(self._buffer):
            self._buffer = np.frombuffer(self._gpu.xp.cuda.alloc_pinned_memory(size), np.uint8)
        return self._buffer
