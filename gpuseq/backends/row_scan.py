"""The recurrence a row at a time, for one pair of any length, in memory that is linear in its lengths.

Alignments use it, and so do costs that only the host can evaluate, on pairs too long for a dense matrix.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.protocol import Backend, TileLimits
from gpuseq.backends.threads import Threads
from gpuseq.measure.blocks import Block
from gpuseq.measure.gains import GainRule

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Counter: TypeAlias = Callable[[slice], NDArray]
"""Gives the intersections of some consecutive sets of one side with every set of the other."""

_CELLS_AT_ONCE = 1 << 16
_ROWS_IN_A_RECTANGLE = 160


def counter_by_product(a: "csr_array", b: "csr_array") -> Counter:
    """For sets that are the rows of two sparse matrices. It heeds weights in `a`."""
    holders = b.T.tocsr().astype(np.int64, copy=False)
    return lambda rows: (a[rows] @ holders).toarray()


def row_batches(start: int, stop: int, width: int) -> Iterator[slice]:
    """Runs of rows whose cells stay in the processor's cache."""
    height = _CELLS_AT_ONCE // (width + 1) + 1
    return (slice(top, min(top + height, stop)) for top in range(start, stop, height))


def scan_rows(above: NDArray[np.int64], w: NDArray[np.int64]) -> NDArray[np.int64]:
    """The row `above` of G, border included, followed by a row for each row of `w`.

    `w` is left holding `G[i-1, j-1] + w`: what each cell gains if it pairs its two sets.
    """
    G = np.empty((len(w) + 1, len(above)), np.int64)
    G[0], G[:, 0] = above, above[0]
    for upper, row, paired in zip(G, G[1:, 1:], w, strict=False):
        paired += upper[:-1]
        np.maximum.accumulate(np.maximum(paired, upper[1:]), out=row)
    return G


class RowScanBackend(Backend):
    """Takes any gain source that depends on set sizes alone. Its limits keep a tile's dense matrix small."""

    name = "row scan"
    limits = TileLimits(sequences=800, sets=800, items=1 << 20)

    def paired_gains(
        self, a: Block, b: Block, rows_a: NDArray, rows_b: NDArray, rule: GainRule, threads: Threads
    ) -> NDArray[np.int64]:
        if a.lengths.max() > b.lengths.max():  # Few long rows take less Python than many short ones.
            return self.paired_gains(b, a, rows_b, rows_a, rule.swapped, threads)
        gains, members = np.empty(len(rows_a), np.int64), a.membership(weighted=True)
        for j in np.unique(rows_b).tolist():
            columns = b.take(np.array([j]))
            for pair in np.flatnonzero(rows_b == j):
                first, end = a.sequence_offsets[rows_a[pair] :][:2]
                gains[pair] = _scan_pair(a, members, range(first, end), columns, rule, threads)
        return gains


def _scan_pair(
    a: Block, members: "csr_array", sets: range, b: Block, rule: GainRule, threads: Threads
) -> int:
    """`G[n, m]` of some `sets` of `a`, whose `members` are given, against the one sequence of `b`."""
    last_row, known = np.zeros(len(b.sizes) + 1, np.int64), 0
    held = b.prepared.get("membership", b.membership)
    for rows, columns in rectangles_in_reach(a, sets, b, range(len(b.sizes)), rule):
        # Beyond the columns that are in reach so far, a row of G stays level.
        last_row[known + 1 : columns.stop + 1], known = last_row[known], columns.stop
        above = last_row[columns.start : columns.stop + 1]
        common = counter_by_product(members, held[columns])
        for batch in row_batches(rows.start, rows.stop, len(above)):
            threads.raise_if_cancelled()
            w = rule.gains(common(batch), a.sizes[batch, None], b.sizes[columns])
            if rule.timing is not None and a.times is not None and b.times is not None:
                w = rule.timing.lowered(w, a.times[batch, None], b.times[columns])
            above[:] = scan_rows(above, w)[-1]
    return last_row[known]


def rectangles_in_reach(
    a: Block, rows: range, b: Block, columns: range, rule: GainRule
) -> Iterator[tuple[slice, slice]]:
    """Runs of one sequence's sets, each with the run of another's that it can gain against. Both rise."""
    if rule.timing is None or a.times is None or b.times is None:
        yield slice(rows.start, rows.stop), slice(columns.start, columns.stop)
        return
    firsts, ends = rule.timing.reach(a.times[rows.start : rows.stop], b.times[columns.start : columns.stop])
    for top in range(0, len(rows), _ROWS_IN_A_RECTANGLE):
        own, reached = rows[top : top + _ROWS_IN_A_RECTANGLE], columns[firsts[top] :]
        yield slice(own.start, own.stop), slice(reached.start, columns.start + int(ends[top + len(own) - 1]))
