"""What a neighbour search keeps of the survivors that it is shown. Keys are those of `backends.cutoffs`."""

import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cutoffs import NO_CANDIDATE, key_beyond

_KEYS_WORTH_COMPILING = 20_000


class Collector(ABC):
    most: int | None = None
    """How many candidates a query keeps, if that is limited."""

    @abstractmethod
    def cutoffs(self, queries: slice) -> NDArray[np.int64]:
        """Only keys under these matter. They never rise, so a stale reading is safe."""

    @abstractmethod
    def add(self, queries: NDArray, keys: NDArray[np.int64]) -> None:
        """Take keys that are under their queries' cut-offs, or were. Safe from any thread."""


class Nearest(Collector):
    """The `k` smallest keys of each query. Each row of `keys` is a heap, with its largest key first."""

    def __init__(self, count: int, k: int) -> None:
        self.most, self.keys, self._lock = k, np.full((count, k), key_beyond(np.inf)), threading.Lock()
        # A small search on NumPy should not have to load Numba.
        is_small = self.keys.size < _KEYS_WORTH_COMPILING and "numba" not in sys.modules
        self._push = _push if is_small else _compiled_push()

    def cutoffs(self, queries: slice) -> NDArray[np.int64]:
        return self.keys[queries, 0].copy()

    def add(self, queries: NDArray, keys: NDArray[np.int64]) -> None:
        with self._lock:
            self._push(self.keys, queries, keys)


def _push(heaps: NDArray[np.int64], queries: NDArray, keys: NDArray[np.int64]) -> None:
    """Each key replaces the largest of its query's heap, if it is smaller, and sinks to its place."""
    size = heaps.shape[1]
    for k in range(len(keys)):
        query, key = queries[k], keys[k]
        if key >= heaps[query, 0]:
            continue
        place = 0
        for _ in range(size):
            child = 2 * place + 1
            if child + 1 < size and heaps[query, child + 1] > heaps[query, child]:
                child += 1
            if child >= size or heaps[query, child] <= key:
                break
            heaps[query, place] = heaps[query, child]
            place = child
        heaps[query, place] = key


@cache
def _compiled_push() -> Callable[..., None]:
    from gpuseq.simd.compiling import compiled

    return compiled(_push, _nrt=False)


class Within(Collector):
    """Every key within a radius. Each query and candidate stands for `copies` of them in the final result."""

    def __init__(self, radius: float, copies: tuple[NDArray, NDArray], max_pairs: int) -> None:
        self._cutoff, self._copies, self._room = key_beyond(radius), copies, max_pairs
        self._found: list[tuple[NDArray, NDArray]] = [(np.empty(0, np.int32), np.empty(0, np.int64))]
        self._lock = threading.Lock()

    def cutoffs(self, queries: slice) -> NDArray[np.int64]:
        return np.full(queries.stop - queries.start, self._cutoff)

    def add(self, queries: NDArray, keys: NDArray[np.int64]) -> None:
        pairs = int((self._copies[0][queries] * self._copies[1][keys & NO_CANDIDATE]).sum())
        with self._lock:
            self._room -= pairs
            if self._room < 0:
                raise TooManyPairsError
            self._found.append((queries.astype(np.int32), keys))

    def found(self) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """The queries and their keys, in no order."""
        queries, keys = zip(*self._found, strict=True)
        return np.concatenate(queries), np.concatenate(keys)


class TooManyPairsError(MemoryError):
    pass
