"""k-medoids on a distance matrix, by FasterPAM.

Schubert and Rousseeuw, "Fast and eager k-medoids clustering" (Information Systems, 2021): with each point's
distance to its nearest and second nearest medoid at hand, one pass over the points prices swapping a
candidate for every medoid at once, and a swap that pays is made without looking further.

Here one pass prices a block of candidates, which turns its branches into vector arithmetic.
"""

from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cpu.compiling import compiled

_BLOCK = 512
# A swap must beat the rounding of the sums, or two equally good medoids could trade places for ever.
_LEAST_GAIN = 1e-11


class Assignment(NamedTuple):
    """Each point's distance to every medoid, its nearest medoid, and its two smallest distances."""

    to_medoids: NDArray
    nearest: NDArray[np.intp]
    first: NDArray
    second: NDArray


def faster_pam(matrix: NDArray, count: int, rng: np.random.RandomState) -> NDArray[np.intp]:
    """`count` medoids that no single swap improves. `matrix[point, medoid]` is a C-ordered float array."""
    points = len(matrix)
    medoids = _seeds(matrix, count, rng)
    distances = np.empty((2, points), matrix.dtype)
    state = Assignment(matrix.take(medoids, axis=1), np.empty(points, np.intp), *distances)
    _assign(state, np.arange(points))
    starts = rng.permutation(np.arange(0, points, _BLOCK)).tolist()
    blocks, unimproved = cycle(starts), 0
    while unimproved < len(starts):
        swapped = _swap_block(matrix, next(blocks), medoids, state)
        unimproved = 0 if swapped else unimproved + 1
    return np.sort(medoids)


def _seeds(matrix: NDArray, count: int, rng: np.random.RandomState) -> NDArray[np.intp]:
    """Distinct points, each drawn in proportion to its distance from those before it."""
    medoids, chances = np.empty(count, np.intp), np.ones(len(matrix))
    for slot in range(count):
        if not chances.any():
            medoids[slot:] = np.setdiff1d(np.arange(len(matrix)), medoids[:slot])[: count - slot]
            break
        running = chances.cumsum()
        medoids[slot] = drawn = running.searchsorted(rng.random_sample() * running[-1], side="right")
        chances = np.minimum(matrix[drawn], chances if slot else np.inf, dtype=np.float64)
        chances[drawn] = 0
    return medoids


def _swap_block(matrix: NDArray, start: int, medoids: NDArray, state: Assignment) -> bool:
    """Try, for each medoid, the best candidate of the block that begins at `start`."""
    losses = _losses_after_swaps(matrix, start, min(start + _BLOCK, len(matrix)), state)
    best = losses.min(axis=1)
    target, swapped = _target(state), False
    for slot in np.argsort(best)[: np.count_nonzero(best < target)]:
        candidate = start + losses[slot].argmin()
        if swapped:
            # The block was priced before the last swap.
            current = _losses_after_swaps(matrix, candidate, candidate + 1, state)
            slot = current.argmin()
            if current[slot, 0] >= target:
                continue
        medoids[slot], column = candidate, matrix[:, candidate].copy()
        affected = np.flatnonzero(np.minimum(state.to_medoids[:, slot], column) <= state.second)
        state.to_medoids[:, slot] = column
        _assign(state, affected)
        target, swapped = _target(state), True
    return swapped


def _target(state: Assignment) -> float:
    return state.first.sum(dtype=np.float64) * (1 - _LEAST_GAIN)


@compiled
def _losses_after_swaps(matrix: NDArray, start: int, stop: int, state: Assignment) -> NDArray[np.float64]:
    """The loss if medoid `m` gave way to the point `start + c`, at [m, c]."""
    with_all_medoids = np.zeros(stop - start)
    removal = np.zeros((state.to_medoids.shape[1], stop - start))
    for point in range(len(matrix)):
        candidates, own = matrix[point, start:stop], removal[state.nearest[point]]
        first, second = state.first[point], state.second[point]
        for c in range(stop - start):
            kept = np.float64(min(candidates[c], first))
            with_all_medoids[c] += kept
            own[c] += np.float64(min(candidates[c], second)) - kept
    for own in removal:
        for c in range(stop - start):
            own[c] += with_all_medoids[c]
    return removal


@compiled
def _assign(state: Assignment, points: NDArray) -> None:
    for point in points:
        nearest, first, second = 0, np.inf, np.inf
        for slot, distance in enumerate(state.to_medoids[point]):
            if distance < first:
                nearest, first, second = slot, distance, first
            elif distance < second:
                second = distance
        state.nearest[point], state.first[point], state.second[point] = nearest, first, second
