"""What a search needs of a tile: for each query, the candidates that come under its cut-off.

A *key* is a float32 distance's bits above a candidate's index, so keys sort by (distance, index). A cut-off
is a key too, which settles ties as well as distances.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_INDEX_BITS = 32
NO_CANDIDATE = (1 << _INDEX_BITS) - 1


class Cutoffs(NamedTuple):
    """One direction of a search within a tile: one side holds the queries, and the other the candidates.

    Attributes:
        keys: For each query, the key that a candidate must be under.
        candidates: For each candidate, the index that goes into its keys.
        most: If a query keeps only so many candidates, a back end may leave out all but its best.
    """

    keys: NDArray[np.int64]
    candidates: NDArray[np.int64]
    most: int | None

    @property
    def distances(self) -> NDArray[np.float32]:
        return from_keys(self.keys)[0]


class Survivors(NamedTuple):
    """Keys under their cut-offs, and their queries' places in side a or, if `backward`, in side b."""

    backward: bool
    queries: NDArray
    keys: NDArray[np.int64]


def to_keys(distances: NDArray[np.float32], candidates: Any) -> NDArray[np.int64]:
    return distances.view(np.int32).astype(np.int64) << _INDEX_BITS | candidates


def from_keys(keys: NDArray[np.int64]) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    return (keys >> _INDEX_BITS).astype(np.int32).view(np.float32), keys & NO_CANDIDATE


def key_beyond(distance: float) -> int:
    """The key that every candidate at up to `distance` is under."""
    with np.errstate(over="ignore"):
        return int(to_keys(np.array(distance + 0.0, np.float32), NO_CANDIDATE))


def push(heap: NDArray[np.int64], key: int) -> None:
    """Let a smaller key replace the largest of a heap, which is its first. Numba can run this too."""
    if key >= heap[0]:
        return
    place = 0
    for _ in range(len(heap)):
        child = 2 * place + 1
        if child + 1 < len(heap) and heap[child + 1] > heap[child]:
            child += 1
        if child >= len(heap) or heap[child] <= key:
            break
        heap[place] = heap[child]
        place = child
    heap[place] = key


def in_tile(tile: NDArray[np.float32], cutoffs: Cutoffs, backward: bool) -> Survivors:
    """The survivors among a tile's distances. The queries are its rows or, if `backward`, its columns."""
    by_query, farthest = tile.T if backward else tile, cutoffs.distances
    queries, candidates = by_query.shape
    most = cutoffs.most or candidates
    if candidates > most and np.isinf(farthest).any():
        by_query = np.ascontiguousarray(by_query)
        farthest = np.minimum(farthest, np.partition(by_query, most - 1, axis=1)[:, most - 1])
    places = np.flatnonzero(tile <= (farthest if backward else farthest[:, None]))
    if candidates > most and len(places) > tile.size // 16 + most * queries:
        # So many pass only where distances tie, and then only whole keys can tell the best.
        keys = np.partition(to_keys(np.ascontiguousarray(by_query), cutoffs.candidates), most, axis=1)[
            :, :most
        ]
        kept = keys < cutoffs.keys[:, None]
        return Survivors(backward, np.nonzero(kept)[0], keys[kept])
    rows, columns = np.divmod(places, tile.shape[1])
    asking, found = (columns, rows) if backward else (rows, columns)
    keys = to_keys(tile.ravel()[places], cutoffs.candidates[found])
    kept = keys < cutoffs.keys[asking]
    return Survivors(backward, asking[kept], keys[kept])
