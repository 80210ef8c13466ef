"""k-medoids on a distance matrix, by FasterPAM.

Schubert and Rousseeuw, "Fast and eager k-medoids clustering" (Information Systems, 2021). Given each point's
distances to its two nearest medoids, one pass over the points finds a candidate's *price* for every medoid:
the change in loss if the two were swapped. A swap that lowers the loss is made at once.

Here one pass prices a batch of candidates, which turns its branches into vector arithmetic. The most
promising of them are then priced again, one by one, and swapped in.
"""

from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.simd.compiling import compiled, inlined
from gpuseq.simd.hints import prefetch
from gpuseq.simd.vectors import aligned, convert, load, minimum, store

BATCH, LANES = 512, 16
_ROWS_AHEAD = 4
# A swap must beat the rounding of the sums, or two equally good medoids could trade places for ever.
_LEAST_GAIN = 1e-11


class Assignment(NamedTuple):
    """The medoids, and for each point its weight, the nearest's slot and the distances to the nearest two."""

    medoids: NDArray[np.intp]
    weights: NDArray[np.float64]
    nearest: NDArray[np.intp]
    first: NDArray
    second: NDArray


def faster_pam(
    matrix: NDArray, count: int, rng: np.random.RandomState, weights: NDArray[np.float64] | None = None
) -> NDArray[np.intp]:
    """`count` medoids that no single swap improves. `matrix` is a symmetric, C-ordered float array."""
    points = len(matrix)
    weights = np.ones(points) if weights is None else weights
    unassigned = np.full((2, points), np.inf, matrix.dtype)
    state = Assignment(_seeds(matrix, count, rng, weights), weights, np.empty(points, np.intp), *unassigned)
    _replace(matrix, state, 0, state.medoids[0])
    starts = rng.permutation(np.arange(0, points, BATCH)).tolist()
    batches, unimproved = cycle(starts), 0
    while unimproved < len(starts):
        unimproved = 0 if _swap_batch(matrix, state, next(batches)) else unimproved + 1
    return np.sort(state.medoids)


def _seeds(matrix: NDArray, count: int, rng: np.random.RandomState, weights: NDArray) -> NDArray[np.intp]:
    """Distinct points, each drawn in proportion to its weight and its distance from those before it."""
    medoids, chances = np.empty(count, np.intp), np.ones(len(matrix))
    for slot in range(count):
        if not chances.any():
            medoids[slot:] = np.setdiff1d(np.arange(len(matrix)), medoids[:slot])[: count - slot]
            break
        running = (chances * weights).cumsum()
        medoids[slot] = drawn = running.searchsorted(rng.random_sample() * running[-1], side="right")
        chances = np.minimum(matrix[drawn], chances if slot else np.inf, dtype=np.float64)
        chances[drawn] = 0
    return medoids


def _swap_batch(matrix: NDArray, state: Assignment, start: int) -> bool:
    """Try the most promising candidates of the batch that begins at `start`."""
    stop, enough = min(start + BATCH, len(matrix)), -_LEAST_GAIN * (state.first * state.weights).sum()
    width = (stop - start) // LANES * LANES
    candidates = list(range(start + width, stop))
    if width:
        sums = aligned((len(state.medoids) + 1) * width, np.float64, np.zeros)
        _price_batch(matrix.ravel(), state, start, sums[:width], sums[width:])
        changes = sums[:width] + sums[width:].reshape(-1, width).min(axis=0)
        promising = np.argsort(changes)[: min(np.count_nonzero(changes < enough), len(state.medoids))]
        candidates[:0] = (start + promising).tolist()
    swapped = False
    for candidate in candidates:
        # Each swap changes the prices, so the batch's prices only tell which candidates to try.
        change = _price(matrix[candidate], state)
        if change[slot := change.argmin()] < enough:
            _replace(matrix, state, slot, candidate)
            swapped = True
    return swapped


@compiled
def _price(distances: NDArray, state: Assignment) -> NDArray[np.float64]:
    """The change in loss if each medoid gave way to the candidate at these distances.

    `coming` is what points save by moving to the candidate. `going` is what each medoid's own points lose.
    """
    coming, going = 0.0, np.zeros(len(state.medoids))
    for point, distance in enumerate(distances):
        nearest, weight = np.float64(min(distance, state.first[point])), state.weights[point]
        coming += (nearest - state.first[point]) * weight
        going[state.nearest[point]] += (min(distance, state.second[point]) - nearest) * weight
    for slot in range(len(going)):
        going[slot] += coming
    return going


@compiled
def _price_batch(flat: NDArray, state: Assignment, start: int, coming: NDArray, going: NDArray) -> None:
    """The two sums of `_price` for the candidates from `start` on, one in each lane."""
    points, width = len(state.first), len(coming)
    for point in range(points):
        first, second, own = state.first[point], state.second[point], state.nearest[point] * width
        row, weight = point * points + start, state.weights[point]
        for c in range(0, width, LANES):
            # A batch's rows lie too far apart for the processor to prefetch them by itself.
            prefetch(flat, row + c + _ROWS_AHEAD * points)
            distances = convert(load(flat, row + c, LANES), np.float64)
            nearest = minimum(distances, first)
            store(coming, c, load(coming, c, LANES) + (nearest - first) * weight)
            lost = minimum(distances, second) - nearest
            store(going, own + c, load(going, own + c, LANES) + lost * weight)


@compiled
def _replace(matrix: NDArray, state: Assignment, slot: int, candidate: int) -> None:
    """Make the swap. Only a point that loses one of its two nearest medoids must look at all of them."""
    old, new = matrix[state.medoids[slot]], matrix[candidate]
    state.medoids[slot] = candidate
    for point in range(len(matrix)):
        if old[point] <= state.second[point]:
            state.first[point] = state.second[point] = np.inf
            for other, medoid in enumerate(state.medoids):
                _offer(state, point, other, matrix[medoid, point])
        else:
            _offer(state, point, slot, new[point])


@inlined
def _offer(state: Assignment, point: int, slot: int, distance: float) -> None:
    if distance < state.second[point]:
        if distance < state.first[point]:
            state.nearest[point] = slot
        state.second[point] = max(distance, state.first[point])
        state.first[point] = min(distance, state.first[point])
