"""Draw the items of many sets at once: repeats from earlier sets first, then fresh items.

A *key* is `row << 32 | item`, where `row` numbers a set within its batch, so one sort orders every set.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gpuseq.sequences import ragged

BATCH = 1 << 15
REDRAWS = 5
UNIONS = 16
LOW_16, LOW_31 = (1 << 16) - 1, (1 << 31) - 1
NO_KEYS = np.empty(0, np.int64)


def batches(sizes: NDArray) -> Iterator[slice]:
    """Runs of at most BATCH sets, and about as many items, so that their keys stay in the cache."""
    work = np.cumsum(sizes + 1)
    stops = np.searchsorted(work, np.arange(BATCH, work[-1] if len(work) else 0, BATCH))
    return (slice(*run) for run in pairwise(sorted({0, *stops.tolist(), len(sizes)})))


def completed_sets(given: NDArray, sizes: NDArray, draw: Callable[[NDArray], NDArray], stop: int) -> NDArray:
    """The items, below `stop` and rising within each set, of sets of exactly these sizes.

    The sets hold the keys `given`, and `draw(rows)` gives a fresh item for each of the rows.
    """
    rows = np.repeat(np.arange(len(sizes)), sizes - np.bincount(given >> 32, minlength=len(sizes)))
    keys = np.concatenate([given, rows << 32 | draw(rows)])
    keys.sort()
    for _ in range(REDRAWS):
        duplicates = np.flatnonzero(keys[1:] == keys[:-1])
        if not len(duplicates):
            return keys & LOW_31
        rows = keys[duplicates] >> 32
        keys[duplicates] = rows << 32 | draw(rows)
        # A merge sort is the quicker one on keys that are nearly in order.
        keys.sort(kind="stable" if 100 * len(duplicates) < len(keys) else None)
    # A set with few free items could redraw for ever, so its last duplicates move to the nearest free ones.
    places = ragged.positions(ragged.offsets_of(sizes))
    spread = np.maximum.accumulate(keys - places) & LOW_31
    return np.minimum(spread, np.repeat(stop - sizes, sizes)) + places


@dataclass(frozen=True)
class RepeatedUnions:
    """Benson, Kumar and Tomkins's Correlated Repeated Unions model."""

    repeat: float
    correlation: float
    decay: float

    def repeats(
        self, rng: np.random.Generator, sets: NDArray, position: int, set_offsets: NDArray, codes: NDArray
    ) -> NDArray:
        """The keys that `sets`, each at `position` in its sequence, take from the sets before them."""
        wanted = rng.binomial(set_offsets[sets + 1] - set_offsets[sets], self.repeat)
        settled, chosen, short = [], NO_KEYS, np.flatnonzero(wanted)
        # The earlier sets may hold too few distinct items to ever fill a set, so the attempts are limited.
        for _ in range(UNIONS):
            if not len(short):
                break
            offsets, members = ragged.select(set_offsets, sets[short] - self._lags(rng, len(short), position))
            offered = np.repeat(short << 32, np.diff(offsets)) | codes[members]
            taken = offered.compress(rng.random(len(offered), np.float32) < self.correlation)
            chosen, counts = _top_up(rng, chosen, taken, wanted)
            full = np.repeat(counts == wanted, counts)
            settled.append(chosen[full])
            chosen, short = chosen[~full], short[counts[short] < wanted[short]]
        return np.concatenate([*settled, chosen])

    def _lags(self, rng: np.random.Generator, count: int, most: int) -> NDArray:
        """How far back to look: k, from 1 to `most`, has the weight `decay ** (k - 1)`."""
        if self.decay == 1:
            return rng.integers(most, size=count) + 1
        return (rng.geometric(1 - self.decay, count) - 1) % most + 1


def _top_up(
    rng: np.random.Generator, chosen: NDArray, offered: NDArray, quotas: NDArray
) -> tuple[NDArray, NDArray]:
    """Add offered keys to the chosen, in random order and without duplicates, up to each row's quota.

    Returns the keys, row after row, and their number in each row.
    """
    # Each key gets 16 low bits for its place in a random order. The chosen get 0, so they come first.
    keys = np.concatenate([chosen << 16, offered << 16 | rng.integers(1, LOW_16, len(offered), np.uint16)])
    if len(chosen):
        keys.sort()
        keys = np.delete(keys, np.flatnonzero(keys[1:] ^ keys[:-1] <= LOW_16) + 1)
    rows = keys >> 48
    by_turn = np.sort(rows << 48 | (keys & LOW_16) << 32 | keys >> 16 & LOW_31)
    counts = np.bincount(rows, minlength=len(quotas))
    kept = by_turn[np.arange(len(rows)) < (ragged.offsets_of(counts)[:-1] + quotas)[rows]]
    return kept >> 48 << 32 | kept & LOW_31, np.minimum(counts, quotas)
