"""What a neighbour search keeps of the distances that it meets.

A *key* is a float32 distance's bits above a target's index, so keys sort by (distance, index).
"""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.protocol import Array, Backend
from gpuseq.sequences import ragged

_INDEX_BITS = 32
_NO_TARGET = (1 << _INDEX_BITS) - 1


def to_keys(distances: Array, targets: Array) -> Array:
    return distances.view(np.int32).astype(np.int64) << _INDEX_BITS | targets


def from_keys(keys: NDArray[np.int64]) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    return (keys >> _INDEX_BITS).astype(np.int32).view(np.float32), keys & _NO_TARGET


def key_beyond(distance: float) -> int:
    """The key that every target at up to `distance` is under."""
    with np.errstate(over="ignore"):
        return int(to_keys(np.array(distance + 0.0, np.float32), _NO_TARGET))


class Collector(Protocol):
    most: int | None
    """How many targets a query keeps, if that is limited."""

    def limits(self, queries: NDArray) -> NDArray[np.int64]:
        """Only keys under these matter. They never rise, so a stale reading is safe."""

    def add(self, queries: NDArray, keys: NDArray[np.int64]) -> None:
        """Take keys that are under their queries' limits, or were. Safe from any thread."""

    def found(self) -> tuple[NDArray, NDArray[np.int64]]:
        """The queries and their keys, in no order."""

    def branch(self, queries: NDArray, targets: NDArray) -> "Callable[[], Collector]":
        """A picklable maker of a collector for just these queries and targets, each numbered from 0."""


class Nearest:
    """The `k` smallest keys of each query, in order, among those under its `limit`."""

    def __init__(self, count: int, k: int, limit: NDArray[np.int64] | None = None) -> None:
        self.most: int | None = k
        self.keys = np.full((count, k), key_beyond(np.inf) if limit is None else limit[:, None], np.int64)
        self._lock = threading.Lock()

    def limits(self, queries: NDArray) -> NDArray[np.int64]:
        return self.keys[queries, -1]

    def add(self, queries: NDArray, keys: NDArray[np.int64]) -> None:
        order = np.argsort(queries)
        queries, keys, k, width = queries[order], keys[order], self.keys.shape[1], 8
        # Most queries bring a few keys and some bring many, so merge in rounds of growing width.
        while len(queries):
            starts = np.flatnonzero(np.diff(queries, prepend=-1, append=-1))
            touched, places = queries[starts[:-1]], ragged.positions(starts)
            width = max(width, 2 * len(queries) // len(touched))
            now = places < width
            merged = np.full((len(touched), k + width), np.iinfo(np.int64).max)
            merged[ragged.owners(starts)[now], k + places[now]] = keys[now]
            with self._lock:
                merged[:, :k] = self.keys[touched]
                merged.sort(axis=1)
                self.keys[touched] = merged[:, :k]
            queries, keys, width = queries[~now], keys[~now], 4 * width

    def found(self) -> tuple[NDArray, NDArray[np.int64]]:
        real = self.keys & _NO_TARGET != _NO_TARGET
        return np.nonzero(real)[0], self.keys[real]

    def branch(self, queries: NDArray, targets: NDArray) -> Callable[[], Collector]:
        return partial(Nearest, len(queries), self.keys.shape[1], self.limits(queries) | _NO_TARGET)


class Within:
    """Every key within a radius. Each query and target stands for `weights` of them in the final result."""

    most: int | None = None

    def __init__(self, radius: float, weights: tuple[NDArray, NDArray], max_pairs: int) -> None:
        self._radius, self._weights, self._room = radius, weights, max_pairs
        self._found: list[tuple[NDArray, NDArray]] = [(np.empty(0, np.int32), np.empty(0, np.int64))]
        self._lock = threading.Lock()

    def limits(self, queries: NDArray) -> NDArray[np.int64]:
        return np.full(len(queries), key_beyond(self._radius))

    def add(self, queries: NDArray, keys: NDArray[np.int64]) -> None:
        pairs = int((self._weights[0][queries] * self._weights[1][keys & _NO_TARGET]).sum())
        with self._lock:
            self._room -= pairs
            if self._room < 0:
                raise TooManyPairsError
            self._found.append((queries.astype(np.int32), keys))

    def found(self) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        queries, keys = zip(*self._found, strict=True)
        return np.concatenate(queries), np.concatenate(keys)

    def branch(self, queries: NDArray, targets: NDArray) -> Callable[[], Collector]:
        weights = self._weights[0][queries], self._weights[1][targets]
        return partial(Within, self._radius, weights, self._room)


class TooManyPairsError(MemoryError):
    pass


def offer(
    collector: Collector,
    backend: Backend,
    tile: Array,
    queries: NDArray,
    targets: NDArray,
    transposed: bool = False,
) -> None:
    """Pass on what matters of a tile of queries by targets, or its transpose. Only that leaves the device."""
    xp: Any = backend.xp
    limits, k = collector.limits(queries), collector.most or len(targets)
    reach = from_keys(limits)[0]
    cutoffs = xp.asarray(reach)
    if len(targets) > k and np.isinf(reach).any():
        by_query = xp.ascontiguousarray(tile.T if transposed else tile)
        cutoffs = xp.minimum(cutoffs, xp.partition(by_query, k - 1, axis=1)[:, k - 1])
    places = xp.flatnonzero(tile <= (cutoffs if transposed else cutoffs[:, None]))
    limits, ids = xp.asarray(limits), xp.asarray(targets)

    # Ties, mostly: only their indices can thin them out.
    crowded = len(targets) > k and len(places) > tile.size // 16 + k * len(queries)
    if crowded:
        keys = to_keys(xp.ascontiguousarray(tile.T if transposed else tile), ids)
        keys = xp.partition(keys, k, axis=1)[:, :k].ravel()
        rows = xp.arange(keys.size) // k
    else:
        rows, columns = places // tile.shape[1], places % tile.shape[1]
        if transposed:
            rows, columns = columns, rows
        keys = to_keys(tile.ravel()[places], ids[columns])
    kept = xp.flatnonzero(keys < limits[rows])
    collector.add(queries[backend.to_host(rows[kept])], backend.to_host(keys[kept]))
