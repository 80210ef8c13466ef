"""Rows of unequal length, held as one flat array and the offsets at which rows start."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

_ROWS_AT_ONCE, _CODES_AT_ONCE = 1 << 13, 1 << 20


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
        return kept - kept[0] if kept[0] else kept, slice(int(kept[0]), int(kept[-1]))
    starts = offsets[rows]
    return runs(starts, offsets[rows + 1] - starts)


def runs(starts: NDArray, counts: NDArray) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Rows of `counts` consecutive numbers from each of `starts`: their offsets, and the numbers."""
    offsets = offsets_of(counts)
    return offsets, np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts)


def sliced(offsets: NDArray, start: int | None, stop: int | None) -> tuple[NDArray[np.int64], NDArray]:
    """The offsets of `row[start:stop]` for every row, and the index that picks those elements."""
    lengths, total = np.diff(offsets), int(offsets[-1])

    def place(bound: int) -> NDArray[np.int64]:
        return (
            np.minimum(lengths, min(bound, total)) if bound >= 0 else (lengths - min(-bound, total)).clip(0)
        )

    first, end = place(start or 0), lengths if stop is None else place(stop)
    return runs(offsets[:-1] + first, (end - first).clip(0))


def joined(parts: Sequence[NDArray]) -> NDArray[np.int64]:
    """The offsets of several arrays' rows, end to end."""
    totals = offsets_of([offsets[-1] for offsets in parts])
    shifted = (offsets[1:] + total for offsets, total in zip(parts, totals, strict=False))
    return np.concatenate([totals[:1], *shifted])


def equal_to_previous(offsets: NDArray, values: NDArray) -> NDArray[np.bool_]:
    """Whether each row has the same values as the row before it."""
    counts = np.diff(offsets)
    equal = np.diff(counts, prepend=-1) == 0
    rows = np.flatnonzero(equal)
    kept, own = take(offsets, rows, values)
    equal[rows] = row_sums(kept, (own != take(offsets, rows - 1, values)[1]).astype(np.int64)) == 0
    return equal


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
    cuts = cuts_of(np.diff(offsets), _CODES_AT_ONCE).tolist() if len(codes) > _CODES_AT_ONCE else []
    if len(cuts) <= 2:
        return _sorted_unique(offsets, codes)
    # The keys that are sorted take several times the memory of the codes, so they are made in parts.
    parts, kept, end = [], np.empty(len(codes), np.int32), 0
    for start, stop in pairwise(cuts):
        own_offsets, own = _sorted_unique(*take(offsets, slice(start, stop), codes))
        kept[end : end + len(own)], end = own, end + len(own)
        parts.append(own_offsets)
    return joined(parts), kept if end == len(kept) else kept[:end].copy()


def _sorted_unique(offsets: NDArray, codes: NDArray) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    keys = owners(offsets)
    keys <<= 32
    keys |= codes
    if (keys[1:] > keys[:-1]).all():
        return offsets, codes.astype(np.int32)
    keys.sort()
    repeats = np.flatnonzero(keys[1:] == keys[:-1]) + 1
    return offsets - np.searchsorted(repeats, offsets), np.delete(keys.astype(np.int32), repeats)
