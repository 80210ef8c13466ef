"""Rows of unequal length, held as one flat array and the offsets at which rows start."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

_ROWS_AT_ONCE = 1 << 13


def offsets_of(counts: ArrayLike) -> NDArray[np.int64]:
    counts = np.asarray(counts, np.int64)
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def owners(offsets: NDArray) -> NDArray[np.int64]:
    """The row that each flat element belongs to."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def positions(offsets: NDArray) -> NDArray[np.int64]:
    """Each flat element's place within its row."""
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))


def row_sums(offsets: NDArray, values: NDArray) -> NDArray:
    """Sums of 64-bit integers by row. The running total may wrap: its differences are still right."""
    running = np.zeros(len(values) + 1, values.dtype)
    np.cumsum(values, out=running[1:])
    return np.diff(running[offsets])


def select(offsets: NDArray, rows: slice | NDArray) -> tuple[NDArray[np.int64], slice | NDArray]:
    """The offsets of the chosen rows, and the index that picks their flat elements.

    A slice must have its start and stop set and no step; it gives a slice, so nothing is copied.
    """
    if isinstance(rows, slice):
        kept = offsets[rows.start : rows.stop + 1]
        return kept - kept[0], slice(int(kept[0]), int(kept[-1]))
    starts = offsets[rows]
    counts = offsets[rows + 1] - starts
    kept = offsets_of(counts)
    return kept, np.arange(kept[-1]) + np.repeat(starts - kept[:-1], counts)


def take(offsets: NDArray, rows: slice | NDArray, values: NDArray) -> tuple[NDArray[np.int64], NDArray]:
    """The chosen rows' offsets and values. It works in parts, since one index would outsize the values."""
    if isinstance(rows, slice) or len(rows) <= _ROWS_AT_ONCE:
        kept, chosen = select(offsets, rows)
        return kept, values[chosen]
    kept = offsets_of(offsets[rows + 1] - offsets[rows])
    taken = np.empty(kept[-1], values.dtype)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = take(offsets, rows[start : start + _ROWS_AT_ONCE], values)[1]
        taken[kept[start] : kept[start] + len(part)] = part
    return kept, taken


def cuts_of(costs: NDArray, size: int) -> NDArray[np.int64]:
    """The offsets that cut `costs` into runs. Without its first member, each run costs at most `size`."""
    running = np.cumsum(costs)
    if not len(costs) or running[-1] <= size:
        return np.array([0, len(costs)])
    return np.concatenate([[0], np.flatnonzero(np.diff(running // size)) + 1, [len(costs)]])


def sorted_unique_rows(offsets: NDArray, codes: NDArray) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """Sort the non-negative 32-bit codes of each row, and drop repeats within a row."""
    keys = owners(offsets)
    keys <<= 32
    keys |= codes
    if (keys[1:] > keys[:-1]).all():
        return offsets, codes.astype(np.int32)
    keys.sort()
    repeats = np.flatnonzero(keys[1:] == keys[:-1]) + 1
    return offsets - np.searchsorted(repeats, offsets), np.delete(keys.astype(np.int32), repeats)
