"""Fill many sets at once: with independent items, then with repeats from earlier sets.

Both sort 64-bit keys that hold a set's number above an item, which orders every set in one call.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gpuseq import ragged
from gpuseq.datasets.distributions import Sampler

BLOCK = 1 << 15
REDRAWS = 5
UNIONS = 16
LOW_16, LOW_31 = (1 << 16) - 1, (1 << 31) - 1


def blocks(sizes: NDArray) -> Iterator[slice]:
    """Runs of at most BLOCK sets, and about as many items, so that their keys stay in the cache."""
    work = np.cumsum(sizes + 1)
    stops = np.searchsorted(work, np.arange(BLOCK, work[-1] if len(work) else 0, BLOCK))
    return (slice(*run) for run in pairwise(sorted({0, *stops.tolist(), len(sizes)})))


def independent_sets(rng: np.random.Generator, sizes: NDArray, item: Sampler) -> NDArray:
    """The items of sets of exactly these sizes, rising within each set."""
    offsets = ragged.offsets_of(sizes)
    keys = np.sort(ragged.owners(offsets) << 32 | item.sample(rng, offsets[-1]))
    for _ in range(REDRAWS):
        doubles = np.flatnonzero(keys[1:] == keys[:-1])
        keys[doubles] = keys[doubles] >> 32 << 32 | item.sample(rng, len(doubles))
        keys.sort()
    # A crowded set could redraw for ever, so its last doubles move to the nearest free items.
    places = ragged.positions(offsets)
    spread = np.maximum.accumulate(keys - places) & LOW_31
    return np.minimum(spread, np.repeat(item.high + 1 - sizes, sizes)) + places


def shifted_sets(sizes: NDArray, items: NDArray, shifts: NDArray, n_items: int) -> NDArray:
    """Each set's items moved by its shift, round the ends of the vocabulary, and rising again."""
    moved = (items + np.repeat(shifts, sizes)) % n_items
    return ragged.sorted_unique_rows(ragged.offsets_of(sizes), moved)[1]


def repeat_unions(
    rng: np.random.Generator,
    sequence_offsets: NDArray,
    set_offsets: NDArray,
    codes: NDArray,
    *,
    repeat: float,
    correlation: float,
    decay: float,
) -> None:
    """Turn independent sets into Correlated Repeated Unions, in place, a position at a time."""

    def members(sets: NDArray) -> tuple[NDArray, NDArray]:
        offsets, places = ragged.select(set_offsets, sets)
        return ragged.owners(offsets), np.asarray(places)

    def rewrite(sets: NDArray, position: int) -> None:
        sizes = set_offsets[sets + 1] - set_offsets[sets]
        wanted = rng.binomial(sizes, repeat)
        chosen, short = np.empty(0, np.int64), np.flatnonzero(wanted)
        # The past may hold too few distinct items, so the unions are counted; fresh items fill the rest.
        for _ in range(UNIONS):
            if not len(short):
                break
            rows, places = members(sets[short] - _lags(rng, len(short), position, decay))
            taken = rng.random(len(rows)) < correlation
            chosen = _top_up(rng, chosen, short[rows[taken]], codes[places[taken]], wanted)
            short = np.flatnonzero(np.bincount(chosen >> 47, minlength=len(sets)) < wanted)
        rows, places = members(sets)
        codes[places] = np.sort(_top_up(rng, chosen, rows, codes[places], sizes)) >> 16 & LOW_31

    starts, stops = sequence_offsets[:-1], sequence_offsets[1:]
    for position in range(1, (stops - starts).max(initial=0)):
        alive = starts + position < stops
        starts, stops = starts[alive], stops[alive]
        sets = starts + position
        for block in blocks(set_offsets[sets + 1] - set_offsets[sets]):
            rewrite(sets[block], position)


def _lags(rng: np.random.Generator, count: int, most: int, decay: float) -> NDArray:
    """How far back to look: k, from 1 to `most`, has the weight `decay ** (k - 1)`."""
    if decay == 1:
        return rng.integers(most, size=count) + 1
    return (rng.geometric(1 - decay, count) - 1) % most + 1


def _top_up(
    rng: np.random.Generator, chosen: NDArray, rows: NDArray, items: NDArray, quotas: NDArray
) -> NDArray:
    """Add offered items to each row, in random order and without doubles, until it has its quota.

    A key is row, item and turn, in 16, 31 and 16 bits. What is chosen already has turn 0.
    """
    offered = rows << 47 | items.astype(np.int64) << 16 | rng.integers(1, LOW_16, len(rows))
    keys = np.sort(np.concatenate([chosen, offered]))
    keys = keys[np.diff(keys >> 16, prepend=-1) != 0]
    rows = keys >> 47
    by_turn = np.sort(rows << 47 | (keys & LOW_16) << 31 | keys >> 16 & LOW_31)
    stops = ragged.offsets_of(np.bincount(rows, minlength=len(quotas)))[:-1] + quotas
    kept = by_turn[np.arange(len(rows)) < stops[rows]]
    return kept >> 47 << 47 | (kept & LOW_31) << 16
