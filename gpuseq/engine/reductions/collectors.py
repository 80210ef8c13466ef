"""What a neighbour search keeps of the survivors that it is shown. Keys are those of `backends.cutoffs`."""

import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cutoffs import NO_CANDIDATE, key_beyond, push

_KEYS_WORTH_COMPILING = 20_000


class Collector(ABC):
    most: int | None = None
    """How many candidates a query keeps, if that is limited."""

    allowed: NDArray[np.bool_] | None = None
    """Which candidates it may keep, if not all."""
    first_cutoff = key_beyond(np.inf)

    def cutoffs(self, queries: NDArray) -> NDArray[np.int64]:
        """Only keys under these matter. They never rise, so a stale reading is safe."""
        return np.full(len(queries), self.first_cutoff)

    @abstractmethod
    def add(self, queries: NDArray, keys: NDArray[np.int64]) -> None:
        """Take keys that are under their queries' cut-offs, or were. Safe from any thread."""


class Nearest(Collector):
    """The `k` smallest keys of each query. Each row of `keys` is a heap, with its largest key first."""

    def __init__(self, count: int, k: int, allowed: NDArray[np.bool_] | None = None) -> None:
        self.most, self.allowed, self._lock = k, allowed, threading.Lock()
        self.keys = np.full((count, k), self.first_cutoff)
        # A small search on NumPy should not have to load Numba.
        is_small = self.keys.size < _KEYS_WORTH_COMPILING and "numba" not in sys.modules
        self._push = _push_all if is_small else _compiled_push_all()

    def cutoffs(self, queries: NDArray) -> NDArray[np.int64]:
        return self.keys[queries, 0]

    def add(self, queries: NDArray, keys: NDArray[np.int64]) -> None:
        if self.allowed is not None:
            kept = self.allowed[keys & NO_CANDIDATE]
            queries, keys = queries[kept], keys[kept]
        with self._lock:
            self._push(self.keys, queries, keys)


def _push_all(heaps: NDArray[np.int64], queries: NDArray, keys: NDArray[np.int64]) -> None:
    for k in range(len(keys)):
        push(heaps[queries[k]], keys[k])


@cache
def _compiled_push_all() -> Callable[..., None]:
    from numba.extending import register_jitable

    from gpuseq.simd.compiling import compiled

    register_jitable(forceinline=True, _nrt=False)(push)
    return compiled(_push_all, _nrt=False)


class Within(Collector):
    """Every key within a radius. Each query and candidate stands for `copies` of them in the final result."""

    def __init__(self, radius: float, copies: tuple[NDArray, NDArray], max_pairs: int) -> None:
        self.first_cutoff, self._copies, self._room = key_beyond(radius), copies, max_pairs
        self._found: list[tuple[NDArray, NDArray]] = [(np.empty(0, np.int32), np.empty(0, np.int64))]
        self._lock = threading.Lock()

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
