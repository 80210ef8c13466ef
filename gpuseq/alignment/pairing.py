"""Which sets a cheapest alignment pairs, for one sequence `a` against each of many.

The sets of `a` are the rows of one table of gains, and those of a batch of sequences are its columns, end to
end. The recurrence runs on everything reversed, so that walking back through it reads the sequences forward.
It keeps two bits for each cell: whether pairing its two sets is best, and whether deleting `a`'s is.
"""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.protocol import Backend
from gpuseq.backends.row_scan import Counter, counter_by_product, scan_rows
from gpuseq.backends.threads import Threads
from gpuseq.engine.executors.threads import run_on_threads
from gpuseq.engine.job import Job
from gpuseq.measure.blocks import Block
from gpuseq.measure.gains import GainRule
from gpuseq.measure.scoring import distance_from_gain
from gpuseq.measure.timing import Reach, Timeline
from gpuseq.sequences import ragged
from gpuseq.sets.counting import counter
from gpuseq.support.memory import require_memory
from gpuseq.support.prepared import cached_property
from gpuseq.support.progress import Progress
from gpuseq.support.thresholds import thresholds

UNPAIRED = -1
_ALONE_IF_TIMED = 8
_NEVER = -1
"""A gain under 0 is never taken."""


class Pairings(NamedTuple):
    """The cheapest alignments of one sequence with many.

    Attributes:
        distances: To each of the many.
        passes: For each of them, which of the job's passes gave that distance.
        partners: For each of their sets, the position of the set that it is paired with, or UNPAIRED.
    """

    distances: NDArray[np.float64]
    passes: NDArray[np.intp]
    partners: NDArray[np.int32]


def pair_sets(
    job: Job, backends: list[Backend], progress: Progress = False, by_items: bool = False
) -> Pairings:
    """Align the only sequence of `job.x` with each of `job.y`, on a thread for each of the `backends`.

    With `by_items`, two sets with no item in common gain next to nothing, so they are paired only where
    that moves no other set. The distances are then no longer those of the measure.
    """
    a, count, rows = job.x, len(job.y), len(job.x.sizes) + 1
    found = Pairings(np.full(count, np.inf), np.zeros(count, np.intp), np.empty(len(job.y.sizes), np.int32))

    def perform(_: Backend, batch: slice, threads: Threads) -> float:
        b = job.y.take(np.arange(batch.start, batch.stop))
        partners = found.partners[job.y.sequence_offsets[batch.start] :][: len(b.sizes)]
        for number, step in enumerate(job.passes):
            gains, own = _Table(a, b, step.rule, by_items).solve(threads)
            distances = distance_from_gain(gains, a.lengths, b.lengths, *step.totals(a, b), step.terms)
            is_better = distances < found.distances[batch]
            found.distances[batch][is_better], found.passes[batch][is_better] = distances[is_better], number
            np.copyto(partners, own, where=is_better.repeat(b.lengths))
        return rows * (len(b.sizes) + len(b))

    run_on_threads(perform, _batches(job), backends, rows * (len(job.y.sizes) + count), progress)
    return found


def _batches(job: Job) -> Iterator[slice]:
    most = thresholds().aligned_columns
    cuts = ragged.cuts_of(job.y.lengths + 1, most)
    if job.measure.is_timed:
        # Only a sequence that has a table to itself can skip the cells that time rules out.
        alone = np.flatnonzero(job.y.lengths > most // _ALONE_IF_TIMED)
        cuts = np.concatenate([cuts, alone, alone + 1])
    return (slice(start, stop) for start, stop in pairwise(np.unique(cuts).tolist()))


class _Stripe(NamedTuple):
    """Some rows of the table, and the run of columns outside which they pair nothing."""

    rows: slice
    columns: slice

    @property
    def cells(self) -> int:
        return (self.rows.stop - self.rows.start) * (self.columns.stop - self.columns.start)


class _Table:
    """The recurrence of `a` against every sequence of `b`.

    Each sequence's columns follow a border column of its own. It starts from a floor above all that the
    sequences before it can gain, so that no two can mix.
    """

    def __init__(self, a: Block, b: Block, rule: GainRule, by_items: bool) -> None:
        self.a, self.b, self.rule, self.by_items = a, b, rule, by_items
        self.offsets = ragged.offsets_of(b.lengths[::-1] + 1)
        self.borders = self.offsets[:-1]
        # The set of `b` in each column. A border borrows any set, as its gains are overwritten.
        self.sets = np.insert(np.arange(len(b.sizes))[::-1], self.borders - np.arange(len(b)), 0)

    def solve(self, threads: Threads) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
        """Each sequence's gain, and each set's partner."""
        n, width = len(self.a.sizes), len(self.sets)
        partners = np.full(len(self.b.sizes), UNPAIRED, np.int32)
        if not n or not len(partners):
            return np.zeros(len(self.b), np.int64), partners
        self.rows, self.columns = self.a.membership(weighted=True)[::-1], self.b.membership()[self.sets]
        floors = ragged.offsets_of(self.b.lengths[::-1] * self.rule.largest + 1)[:-1]
        G, reach = np.append(0, floors.repeat(np.diff(self.offsets))), width if len(self.b) > 1 else 0

        # Where the bits would take too much memory, only the last section's are kept. The others are
        # computed again, from the row of G above each, when the walk comes to them.
        *earlier, last = self._sections()
        what = f"aligning {n:,} sets with {self.b.longest:,}"
        require_memory((len(earlier), width), np.int64, what, "set a window; gpuseq.distance needs far less")
        checkpoints = []
        for section in earlier:
            checkpoints.append((G.copy(), reach))
            reach = self._sweep(section, G, reach, threads)[1]
        bits, reach = self._sweep(last, G, reach, threads)
        gains = G[np.minimum(self.offsets[1:], reach)] - floors

        at, walk = self.offsets[1:] - 1, self._walk_many if len(self.b) > 1 else self._walk_one
        for section in [last, *earlier[::-1]]:
            if section is not last:
                bits = self._sweep(section, *checkpoints.pop(), threads)[0]
            for stripe in section[::-1]:
                walk(stripe, *bits.pop(), at, partners)
        return gains[::-1], partners

    def _sections(self) -> list[list[_Stripe]]:
        stripes = self._stripes()
        cuts = ragged.cuts_of(np.array([stripe.cells for stripe in stripes]), thresholds().aligned_cells)
        return [stripes[start:stop] for start, stop in pairwise(cuts.tolist())]

    def _stripes(self) -> list[_Stripe]:
        """Each has about as many cells as stay in the processor's cache."""
        starts, stops = self._band()
        stripes, top, most = [], 0, thresholds().aligned_stripe
        while top < len(starts):
            start = starts[top]
            # A stripe's cells grow with its height, so bisection finds the highest that fits.
            heights = range(1, len(starts) - top + 1)
            height = bisect_right(heights, most, key=lambda h: h * (stops[top + h - 1] - start)) or 1
            stripes.append(_Stripe(slice(top, top + height), slice(start, stops[top + height - 1])))
            top += height
        return stripes

    def _band(self) -> tuple[list[int], list[int]]:
        """For each row, the start and the stop of a run of columns that holds all it may pair with."""
        a, b, timing = self.a, self.b, self.rule.timing
        if timing is None or a.times is None or b.times is None or len(b) > 1:
            return [0] * len(a.sizes), [len(self.sets)] * len(a.sizes)
        firsts, ends = timing.reach(a.times[::-1], b.times)
        # A row with nothing in reach still gets a column, so that no stripe is empty.
        starts = np.minimum(len(self.sets) - ends, len(self.sets) - 1)
        return starts.tolist(), np.maximum(len(self.sets) - firsts, starts + 1).tolist()

    def _sweep(
        self, stripes: list[_Stripe], G: NDArray[np.int64], reach: int, threads: Threads
    ) -> tuple[list[tuple[NDArray, NDArray]], int]:
        """Turn `G` from the row above the stripes into their last. Returns their bits, and the new reach.

        Past the index `reach`, where nothing has been paired yet, the row is level and is not written out.
        """
        bits = []
        for stripe in stripes:
            threads.raise_if_cancelled()
            start, stop = stripe.columns.start, stripe.columns.stop
            G[reach + 1 : stop + 1], reach = G[reach], stop
            table = scan_rows(G[start : stop + 1], paired := self._gains(stripe))
            G[start : stop + 1] = table[-1]
            pairs, deletes = table[1:, 1:] == paired, table[1:, 1:] == table[:-1, 1:]
            bits.append((np.packbits(pairs, 1, "little"), np.packbits(deletes, 1, "little")))
        return bits, reach

    @cached_property
    def _count_whole_rows(self) -> Counter:
        return counter(self.rows, self.columns)

    @cached_property
    def _reach(self) -> Reach:
        assert self.rule.timing is not None
        assert self.a.times is not None
        return self.rule.timing.reach(self.a.times[::-1], Timeline.of(self.b).times)

    def _gains(self, stripe: _Stripe) -> NDArray[np.int64]:
        rows, columns = stripe
        if columns == slice(0, len(self.sets)):
            common = self._count_whole_rows(rows)
        else:
            common = counter_by_product(self.rows, self.columns[columns])(rows)
        w = self.rule.gains(common, self.a.sizes[::-1][rows, None], self.b.sizes[self.sets[columns]])
        if (timing := self.rule.timing) is not None and self.a.times is not None:
            times, timeline = self.a.times[::-1][rows], Timeline.of(self.b)
            ranks, (firsts, ends) = timeline.ranks[self.sets[columns]], self._reach
            w = timing.lowered(w, times[:, None], timeline.times[ranks])
            # A gain of 0 would be taken in a tie, which is wrong for sets that time keeps apart.
            np.putmask(w, (ranks < firsts[rows, None]) | (ranks >= ends[rows, None]), _NEVER)
        if self.by_items:
            np.minimum(w, 1, out=w, where=common == 0)
        if columns.start == 0:
            w[:, self.borders] = _NEVER
        return w

    def _walk_many(
        self, stripe: _Stripe, pairs: NDArray, deletes: NDArray, at: NDArray, partners: NDArray
    ) -> None:
        """In each row, every sequence goes back to the next column that pairs or deletes. Borders delete."""
        last = len(self.a.sizes) - 1
        is_pair, is_stop = (
            np.unpackbits(bits, 1, bitorder="little").view(bool) for bits in (pairs, pairs | deletes)
        )
        for row in range(len(pairs) - 1, -1, -1):
            stops = np.flatnonzero(is_stop[row])
            at[:] = stops[np.searchsorted(stops, at, "right") - 1]
            paired = is_pair[row, at]
            partners[self.sets[at[paired]]] = last - stripe.rows.start - row
            at -= paired

    def _walk_one(
        self, stripe: _Stripe, pairs: NDArray, deletes: NDArray, at: NDArray, partners: NDArray
    ) -> None:
        """The same walk for a lone sequence, which is quicker a cell at a time."""
        start, width = stripe.columns.start, stripe.columns.stop - stripe.columns.start
        top, row, column = len(self.a.sizes) - 1 - stripe.rows.start, len(pairs) - 1, int(at[0]) - start
        while row >= 0 and column >= 0:
            # Columns past the stripe pair nothing, and have the same G as its last one.
            inside = min(column, width - 1)
            byte, bit = divmod(inside, 8)
            if inside == column and pairs.item(row, byte) >> bit & 1:
                partners[len(partners) - start - column] = top - row
                row, column = row - 1, column - 1
            elif deletes.item(row, byte) >> bit & 1:
                row -= 1
            else:
                column = min(column - 1, inside)
        at[0] = start + column
