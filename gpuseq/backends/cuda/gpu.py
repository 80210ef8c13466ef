"""One GPU: its streams, what it keeps between tiles, and how large a tile its free memory allows."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from gpuseq.backends.protocol import TileLimits

Value = TypeVar("Value")

# While one worker's tile is on its way to the host, the others keep the GPU busy.
WORKERS = 3

_MOST = TileLimits(sequences=1 << 13, sets=1 << 18, items=1 << 22)
_MOST_BANDS = 64

# The worst cases: gains, distances and a reduction's copies; two 64-bit borders a band; a slot an item.
_BYTES_PER_PAIR, _BYTES_PER_SET, _BYTES_PER_ITEM = 48, 16 * _MOST_BANDS, 128


class Budget(NamedTuple):
    """The bytes that one worker may use."""

    size: int

    @property
    def limits(self) -> TileLimits:
        part = self.size // 4
        fitting = (2 * part // _BYTES_PER_PAIR) ** 0.5, part // _BYTES_PER_SET, part // _BYTES_PER_ITEM
        return TileLimits(*map(_power_of_two, fitting, _MOST))

    def bands(self, vocabulary: int) -> int:
        """How many bands may share a launch. Each has a slot number for every item of the vocabulary."""
        return _power_of_two(self.size // 8 // (4 * vocabulary), _MOST_BANDS)


def _power_of_two(value: float, most: int) -> int:
    """Rounded down, so that a small change in free memory leaves tiles, and what is kept for them, alone."""
    return min(1 << max(int(value), 1).bit_length() - 1, most)


class Gpu:
    def __init__(self, xp: Any, index: int) -> None:
        self.xp, self.index = xp, index
        with xp.cuda.Device(index) as device:
            attributes = device.attributes
            # CuPy pools memory by stream, so new streams for each job would strand the last job's memory.
            self.streams = [xp.cuda.Stream(non_blocking=True) for _ in range(WORKERS)]
        self.multiprocessors: int = attributes["MultiProcessorCount"]
        self.shared_bytes: int = attributes["MaxSharedMemoryPerBlockOptin"]
        self.prepared_bytes = 0

    def free_memory(self) -> int:
        with self.xp.cuda.Device(self.index) as device:
            pool = self.xp.get_default_memory_pool()
            free = device.mem_info[0] + pool.free_bytes()
            return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free

    def share_memory(self) -> Budget:
        """Half of what is free goes to the workers, and a quarter to what is kept."""
        free = self.free_memory()
        self.prepared_bytes = free // 4
        return Budget(free // 2 // WORKERS)

    def kept(
        self, owner: Any, name: Hashable, build: Callable[[], Value], depends_on: object = None
    ) -> Value:
        """A value built once for all workers, and kept while `owner` lives and there is room.

        Hold on to it until your stream has finished with it: once dropped, its memory goes back to the stream
        that built it.
        """

        def finished() -> Value:
            value = build()
            self.xp.cuda.get_current_stream().synchronize()
            return value

        return owner.prepared.get_bulky(name, finished, depends_on, self)

    def upload(self, block: Any, field: str, dtype: Any) -> Any:
        """A kept copy of one of a block's arrays."""
        return self.kept(block, (field, dtype), lambda: self.xp.asarray(getattr(block, field).astype(dtype)))

    def describe(self) -> str:
        name = self.xp.cuda.runtime.getDeviceProperties(self.index)["name"].decode()
        capability = self.xp.cuda.Device(self.index).compute_capability
        return f"GPU {self.index}: {name}, sm_{capability}, {self.free_memory() / 1e9:.1f} GB free"
