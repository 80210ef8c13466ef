"""Where a pattern lies in each of many sequences, worked out for a whole batch of them at once.

Insertion is free, so a set that gains nothing against any set of the pattern can be left out. The sets that
remain are the *columns* of one table of gains, which has a row for each set of the pattern.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.row_scan import scan_rows
from gpuseq.engine.job import Job
from gpuseq.measure.scoring import distance_from_gain
from gpuseq.measure.timing import widened
from gpuseq.sequences import ragged
from gpuseq.support.memory import require_memory
from gpuseq.support.thresholds import thresholds


def best_matches(
    job: Job, rows: NDArray, tolerance: np.float32, span: float | None
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """The distance from the pattern `job.x` to each of these rows of `job.y`, and its sets' positions there.

    The last is at most `span` later than the first. A distance over the `tolerance` may be overstated.
    """
    size = len(job.x.sizes)
    gains, positions = np.zeros(len(rows), np.int64), np.empty((len(rows), size), np.int64)
    for batch in _batches(job.y.lengths[rows], size) if size and len(rows) else ():
        columns = _Columns(job, rows[batch], tolerance)
        gains[batch], matched = columns.best_within(span)
        positions[batch] = columns.positions[matched].T
    return _distances(job, gains, size), positions


def _distances(job: Job, gains: NDArray, size: int) -> NDArray[np.float32]:
    """For a pattern of `size` sets. The other sequence's length has no say, because insertion is free."""
    return distance_from_gain(gains, size, size, 0, 0, job.passes[0].terms).astype(np.float32)


def _batches(lengths: NDArray, size: int) -> Iterator[slice]:
    cuts = ragged.cuts_of((lengths + 1) * size, thresholds().pattern_cells)
    return (slice(start, stop) for start, stop in pairwise(cuts.tolist()))


class _Columns:
    """The useful sets of some sequences.

    Attributes:
        gains: By set of the pattern and by column. There is one spare column, so that -1 can stand for none.
        positions: Each column's position in its sequence; -1 for the spare one.
        times: Each column's time, which is its position if the sequences have no times.
        offsets, owners: Where each sequence's columns start, and each column's sequence.
    """

    def __init__(self, job: Job, rows: NDArray, tolerance: np.float32) -> None:
        self.job, self.tolerance, self.size = job, tolerance, len(job.x.sizes)
        block = job.y.take(rows)
        what = f"locating {self.size:,} sets among {len(block.sizes):,}"
        require_memory((4, self.size, len(block.sizes)), np.int64, what, "use a shorter pattern")
        common = block.membership() @ job.x.membership(weighted=True).T
        sets, steps = ragged.owners(common.indptr), common.indices
        gains = job.passes[0].rule.gains(common.data, job.x.sizes[steps], block.sizes[sets])
        # A pair of sets that alone costs more than the tolerance is in no match that will be returned.
        useful = np.flatnonzero((gains > 0) & (_distances(job, gains, 1) <= tolerance))
        sets = sets[useful]
        is_first = np.diff(sets, prepend=-1) > 0
        sets = sets[is_first]
        self.gains = np.zeros((self.size, len(sets) + 1), np.int64)
        self.gains[steps[useful], np.cumsum(is_first) - 1] = gains[useful]
        self.offsets = np.searchsorted(sets, block.sequence_offsets)
        self.owners = ragged.owners(self.offsets)
        positions = sets - block.sequence_offsets[self.owners]
        self.positions, times = np.append(positions, -1), job.Y.times
        self.times = (
            positions if times is None else times[job.Y.sequence_offsets[rows][self.owners] + positions]
        )

    def best_within(self, span: float | None) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Each sequence's best gain within the span, and the column of each set of the pattern.

        This is branch and bound. The best match in a run of columns, whatever its span, bounds every other
        there. If it is too wide and still promising, the run gives way to two, each with half of its starts.
        """
        count, starts, stops = len(self.offsets) - 1, self.offsets[:-1], self.offsets[1:]
        if span is None or not len(self.times) or span >= np.ptp(self.times):
            return self._best_in(starts, stops)
        # A match that starts at column c must end before column `ends[c]`.
        # Complex numbers sort by their real parts first, so each search stays within its own sequence.
        moments = self.owners + 1j * self.times
        ends = np.searchsorted(moments, moments + 1j * widened(span), side="right")
        owners, width = np.arange(count), len(self.positions)
        best_gains, best_ranks = np.zeros((2, count), np.int64)
        best_columns = np.full((self.size, count), -1)
        while len(owners):
            gains, columns = self._best_in(starts, stops)
            last = columns.max(axis=0)
            first = np.where(columns < 0, last, columns).min(axis=0)
            # More gain ranks higher, and then an earlier end.
            ranks = gains * width - last
            promising = (gains > 0) & (_distances(self.job, gains, self.size) <= self.tolerance)
            fits = promising & (last < ends[first])
            np.maximum.at(best_ranks, owners[fits], ranks[fits])
            winners = np.flatnonzero(fits & (ranks == best_ranks[owners]))
            winners = winners[np.diff(owners[winners], prepend=-1) > 0]
            best_gains[owners[winners]], best_columns[:, owners[winners]] = (
                gains[winners],
                columns[:, winners],
            )

            still_open = promising & (ranks > best_ranks[owners])
            owners, starts, stops = owners[still_open].repeat(2), starts[still_open], stops[still_open]
            # Once a start reaches the run's end, the later ones have nothing more to offer.
            middles = (starts + np.searchsorted(ends, stops) + 1) // 2
            starts, stops = np.ravel([starts, middles], "F"), np.ravel([ends[middles - 1], stops], "F")
        return best_gains, best_columns

    def _best_in(self, starts: NDArray, stops: NDArray) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """In each run of columns, the best gain, and the columns of the first match to end with it."""
        gains, columns = np.empty(len(starts), np.int64), np.empty((self.size, len(starts)), np.int64)
        for batch in _batches(stops - starts, self.size):
            gains[batch], columns[:, batch] = self._scan(starts[batch], stops[batch])
        return gains, columns

    def _scan(self, starts: NDArray, stops: NDArray) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """All the runs go through the recurrence as one long sequence, each after a border of its own.

        A run starts from a floor above all that the run before it can gain, so the two cannot mix. Each row
        of G then rises throughout, and bisection finds where it first reaches a value.
        """
        offsets, columns = ragged.runs(starts - 1, stops - starts + 1)
        columns[offsets[:-1]] = -1
        floors = np.arange(len(starts)) * (self.size * self.job.passes[0].rule.largest + 1)
        G = scan_rows(np.append(-1, floors.repeat(np.diff(offsets))), self.gains.take(columns, axis=1))
        G[:, 0], at = -1, offsets[1:]
        gains, matched = G[-1, at] - floors, np.empty((self.size, len(starts)), np.int64)
        for i in range(self.size, 0, -1):
            at = np.searchsorted(G[i], G[i, at])
            is_paired = G[i, at] > G[i - 1, at]
            matched[i - 1] = np.where(is_paired, columns[at - 1], -1)
            at -= is_paired
        return gains, matched
