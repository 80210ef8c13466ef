"""The way back through a stripe of an alignment's table, which finds the sets that are paired.

`pairs` and `deletes` have a bit for each cell of the stripe, whose columns are `start:stop`. `at` holds the
column in which each sequence enters it from below, and is moved to where each leaves it. Column `c` is the
set `sets[c]`, and row `r` is position `top - r`. Borders always delete, so no walk leaves its own sequence.
"""

import numpy as np
from numpy.typing import NDArray


def walk_by_cells(
    pairs: NDArray,
    deletes: NDArray,
    start: int,
    stop: int,
    top: int,
    sets: NDArray,
    at: NDArray,
    partners: NDArray,
) -> None:
    """One sequence after another. It is written so that Numba can compile it."""
    for sequence in range(len(at)):
        row, column = len(pairs) - 1, int(at[sequence])
        while row >= 0 and column >= start:
            # Columns past the stripe pair nothing, and have the same G as its last one.
            inside = min(column, stop - 1)
            byte, bit = (inside - start) >> 3, (inside - start) & 7
            if inside == column and pairs[row, byte] >> bit & 1:
                partners[sets[column]] = top - row
                row, column = row - 1, column - 1
            elif deletes[row, byte] >> bit & 1:
                row -= 1
            else:
                column = min(column - 1, inside)
        at[sequence] = column


def walk_by_rows(
    pairs: NDArray,
    deletes: NDArray,
    start: int,
    stop: int,
    top: int,
    sets: NDArray,
    at: NDArray,
    partners: NDArray,
) -> None:
    """All the sequences at once, each to its next column that pairs or deletes. For stripes of whole rows."""
    is_pair, is_stop = (
        np.unpackbits(bits, 1, stop, "little").view(bool) for bits in (pairs, pairs | deletes)
    )
    for row in range(len(pairs) - 1, -1, -1):
        stops = np.flatnonzero(is_stop[row])
        at[:] = stops[np.searchsorted(stops, at, "right") - 1]
        paired = is_pair[row, at]
        partners[sets[at[paired]]] = top - row
        at -= paired
