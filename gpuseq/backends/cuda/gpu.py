"""One GPU: its queue of launches, what it keeps between tiles, and how large a tile its memory allows."""

import math
import threading
from collections import deque
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from gpuseq.backends.protocol import TileLimits
from gpuseq.support.thresholds import thresholds

Value = TypeVar("Value")

TILES_IN_FLIGHT = 3
"""While the host places one tile and the next crosses the bus, the GPU computes a third."""

# A tile of distances crosses the bus whole, so it must suit a pinned buffer: 64 MB, and its mirror.
# A search has no such tile, and larger ones spare the host.
_MOST_SEQUENCES, _MOST_SEARCHED, _MOST_ITEMS = 1 << 12, 1 << 15, 1 << 24
_MOST_STRIPS = 1 << 15
_ENOUGH_MEMORY = 1 << 33

# The worst cases. A pair has a score, and a float64 and its mirror in each tile in flight. A set has its
# terms and its share of the bitmasks; an item has a line of bitmasks.
_BYTES_PER_PAIR, _BYTES_PER_SET, _BYTES_PER_ITEM = 8 + 16 * TILES_IN_FLIGHT, 1024, 128
_BYTES_PER_SURVIVOR = 28 + 32 * TILES_IN_FLIGHT
"""The list and heaps of the tile that is running, and two lists for each that waits to be fetched."""


class Budget(NamedTuple):
    """The bytes that a job may use for its tiles, and the cells of a tile of a tenth of a second."""

    size: int
    tile_cells: float

    @property
    def limits(self) -> TileLimits:
        quarter = self.size // 4
        return TileLimits(
            power_of_two(math.sqrt(2 * quarter / _BYTES_PER_PAIR), _MOST_SEQUENCES),
            power_of_two(quarter / _BYTES_PER_SET, math.sqrt(self.tile_cells)),
            power_of_two(quarter / _BYTES_PER_ITEM, _MOST_ITEMS),
        )

    @property
    def search_limits(self) -> TileLimits:
        return self.limits._replace(sequences=self.limits.sequences * _MOST_SEARCHED // _MOST_SEQUENCES)

    @property
    def survivors(self) -> int:
        return power_of_two(self.size / 2 / _BYTES_PER_SURVIVOR, thresholds().gpu_survivors)

    def strips(self, bytes_each: int) -> int:
        """How many strips may be built at once."""
        return power_of_two(self.size / 8 / bytes_each, _MOST_STRIPS)


def power_of_two(value: float, most: float) -> int:
    """Rounded down, so that a small change in free memory leaves tiles, and what is kept for them, alone."""
    return 1 << max(int(min(value, most)), 1).bit_length() - 1


class Gpu:
    """All of a GPU's kernels go on one stream, a whole tile at a time, so tiles finish in the order queued.

    CuPy hands freed memory only to later work on the same stream. An array may therefore be dropped as soon
    as its last launch is queued. Make this, and call its methods, on a thread that is bound to the GPU.
    """

    def __init__(self, xp: Any, index: int) -> None:
        self.xp, self.index = xp, index
        attributes = xp.cuda.Device(index).attributes
        self.multiprocessors: int = attributes["MultiProcessorCount"]
        self.shared_per_block: int = attributes["MaxSharedMemoryPerBlockOptin"]
        self.shared_per_multiprocessor: int = attributes["MaxSharedMemoryPerMultiprocessor"]
        # The streams last, because new ones for each job would strand the memory pooled for the last job's.
        self.stream = xp.cuda.Stream(non_blocking=True)
        self.transfer_streams = [
            xp.cuda.Stream(non_blocking=True, priority=-1) for _ in range(TILES_IN_FLIGHT)
        ]
        self.turn = threading.RLock()
        """Held while a tile's launches are queued."""
        self.prepared_bytes = 0
        self._marks: deque[Mark] = deque()
        self._queued = self._finished = 0.0

    @property
    def launch_cells(self) -> float:
        """The most work for one launch, in cells of the quickest kernel."""
        return thresholds().gpu_launch_cells * self.multiprocessors

    def mark(self) -> "Mark":
        """The end of all that is queued so far."""
        return Mark(self.stream.record(self.event()), self._queued)

    def event(self) -> Any:
        # Without `block`, a waiting thread spins on a core that could be placing results.
        return self.xp.cuda.Event(block=True, disable_timing=True)

    def passed(self, mark: "Mark") -> None:
        """Note that the host has seen the GPU pass this mark."""
        self._finished = max(self._finished, mark.queued)

    def count_launch(self, cells: float) -> None:
        """Call this after each launch. It waits only if the queue is too long for a prompt Ctrl-C."""
        self._queued += cells
        while self._marks and self._marks[0].queued <= self._finished:
            self._marks.popleft()
        if self._queued - (self._marks[-1].queued if self._marks else self._finished) >= self.launch_cells:
            self._marks.append(self.mark())
        longest = thresholds().gpu_queued_launches * self.launch_cells
        if self._marks and self._queued - self._finished > longest:
            halfway = next(
                (m for m in self._marks if self._queued - m.queued <= longest / 2), self._marks[-1]
            )
            halfway.event.synchronize()
            self.passed(halfway)

    def free_memory(self) -> int:
        pool = self.xp.get_default_memory_pool()
        free, total = self.xp.cuda.Device(self.index).mem_info
        if self.xp.cuda.get_allocator() != pool.malloc:
            return self._largest_allocation(min(total, _ENOUGH_MEMORY))
        free += pool.free_bytes()
        return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free

    def _largest_allocation(self, size: int) -> int:
        """Another allocator, such as RMM's pool, may own memory that the driver counts as used. So ask it."""
        with self.stream:
            while size > 1:
                try:
                    self.xp.cuda.alloc(size)
                    break
                except MemoryError:
                    size //= 2
        return size

    def share_memory(self) -> Budget:
        """Half of what is free goes to the tiles, and a quarter to what is kept between them."""
        free = self.free_memory()
        self.prepared_bytes = free // 4
        # The queue then holds the tiles in flight and one more, so that none of them has to wait for room.
        return Budget(free // 2, self.launch_cells * thresholds().gpu_queued_launches / (TILES_IN_FLIGHT + 1))

    def kept(
        self, owner: Any, name: Hashable, build: Callable[[], Value], depends_on: object = None
    ) -> Value:
        """Device arrays that are built once, and kept while `owner` lives and there is room."""
        return owner.prepared.get_bulky(name, build, depends_on, self)

    def upload(self, block: Any, field: str, dtype: Any) -> Any:
        """A kept copy of one of a block's arrays."""
        return self.kept(block, (field, dtype), lambda: self.xp.asarray(getattr(block, field), dtype))

    def describe(self) -> str:
        name = self.xp.cuda.runtime.getDeviceProperties(self.index)["name"].decode()
        capability = self.xp.cuda.Device(self.index).compute_capability
        return f"GPU {self.index}: {name}, sm_{capability}, {self.free_memory() / 1e9:.1f} GB free"


class Mark(NamedTuple):
    """An event on a GPU's stream, and how much work had been queued before it."""

    event: Any
    queued: float
