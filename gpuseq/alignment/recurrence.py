"""The recurrence of one sequence `a` against a batch of others, with the choices that it makes.

The sets of `a` are the rows of one table of gains, and those of the batch are its columns, end to end. The
recurrence runs on everything reversed, so that walking back through it reads the sequences forward. It keeps
two bits for each cell: whether pairing its two sets is best, and whether deleting `a`'s is.
"""

from bisect import bisect_right
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpuseq.alignment.walks import walk_by_cells, walk_by_rows
from gpuseq.backends.row_scan import Counter, counter_by_product, scan_rows
from gpuseq.backends.threads import Threads
from gpuseq.measure.blocks import Block
from gpuseq.measure.gains import GainRule
from gpuseq.measure.timing import Reach, Timeline
from gpuseq.sequences import ragged
from gpuseq.support.memory import require_memory
from gpuseq.support.prepared import cached_property
from gpuseq.support.thresholds import thresholds

UNPAIRED = -1
NEVER = -1
"""A gain under 0 is never taken."""
PADDING = 8
"""Compiled code reads and writes whole vectors, which may run this far past the last column."""


def _members(block: Block, sets: NDArray, weighted: bool) -> csr_array:
    """`block.membership(weighted)[sets]`, which SciPy is slow to make of a short sequence."""
    offsets, codes = ragged.take(block.set_offsets, sets, block.codes)
    values = block.weights[codes] if weighted and block.weights is not None else np.ones(len(codes), np.int64)
    return csr_array((values, codes, offsets), (len(sets), block.vocabulary))


class Stripe(NamedTuple):
    """Some rows of the table, and the run of columns outside which they pair nothing."""

    rows: slice
    columns: slice

    @property
    def cells(self) -> int:
        return (self.rows.stop - self.rows.start) * (self.columns.stop - self.columns.start)


class Recurrence:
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
        self.rows, self.columns = (
            _members(self.a, np.arange(n)[::-1], True),
            _members(self.b, self.sets, False),
        )
        floors = ragged.offsets_of(self.b.lengths[::-1] * self.rule.largest + 1)[:-1]
        G, reach = np.zeros(1 + width + PADDING, np.int64), width if len(self.b) > 1 else 0
        G[1 : 1 + width] = floors.repeat(np.diff(self.offsets))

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

        at = self.offsets[1:] - 1
        for section in [last, *earlier[::-1]]:
            if section is not last:
                bits = self._sweep(section, *checkpoints.pop(), threads)[0]
            for rows, columns in section[::-1]:
                self.walk(
                    *bits.pop(), columns.start, columns.stop, n - 1 - rows.start, self.sets, at, partners
                )
        return gains[::-1], partners

    def _sections(self) -> list[list[Stripe]]:
        stripes = self._stripes()
        cuts = ragged.cuts_of(np.array([stripe.cells for stripe in stripes]), thresholds().aligned_cells)
        return [stripes[start:stop] for start, stop in pairwise(cuts.tolist())]

    def _stripes(self) -> list[Stripe]:
        """Each has about as many cells as stay in the processor's cache."""
        starts, stops = self._band()
        stripes, top, most = [], 0, thresholds().aligned_stripe
        while top < len(starts):
            start = starts[top]
            # A stripe's cells grow with its height, so bisection finds the highest that fits.
            heights = range(1, len(starts) - top + 1)
            height = bisect_right(heights, most, key=lambda h: h * (stops[top + h - 1] - start)) or 1
            stripes.append(Stripe(slice(top, top + height), slice(start, stops[top + height - 1])))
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
        self, stripes: list[Stripe], G: NDArray[np.int64], reach: int, threads: Threads
    ) -> tuple[list[tuple[NDArray, NDArray]], int]:
        """Turn `G` from the row above the stripes into their last. Returns their bits, and the new reach.

        Past the index `reach`, where nothing has been paired yet, the row is level and is not written out.
        """
        bits = []
        for stripe in stripes:
            threads.raise_if_cancelled()
            stop = stripe.columns.stop
            G[reach + 1 : stop + 1], reach = G[reach], stop
            bits.append(self.scan(stripe, G))
        return bits, reach

    def scan(self, stripe: Stripe, G: NDArray[np.int64]) -> tuple[NDArray, NDArray]:
        """Take `G` through one stripe, and return the stripe's two arrays of bits."""
        span = slice(stripe.columns.start, stripe.columns.stop + 1)
        table = scan_rows(G[span], paired := self._gains(stripe))
        G[span] = table[-1]
        pairs, deletes = table[1:, 1:] == paired, table[1:, 1:] == table[:-1, 1:]
        return np.packbits(pairs, 1, "little"), np.packbits(deletes, 1, "little")

    @property
    def walk(self) -> Callable[..., None]:
        return walk_by_rows if len(self.b) > 1 else walk_by_cells

    def common(self, stripe: Stripe) -> NDArray:
        """The intersection of each cell's two sets."""
        if stripe.columns == slice(0, len(self.sets)):
            return self.count_whole_rows(stripe.rows)
        return counter_by_product(self.rows, self.columns[stripe.columns])(stripe.rows)

    @cached_property
    def count_whole_rows(self) -> Counter:
        return counter_by_product(self.rows, self.columns)

    @cached_property
    def in_reach(self) -> Reach:
        assert self.rule.timing is not None
        assert self.a.times is not None
        return self.rule.timing.reach(self.a.times[::-1], Timeline.of(self.b).times)

    def _gains(self, stripe: Stripe) -> NDArray[np.int64]:
        rows, columns = stripe
        common = self.common(stripe)
        w = self.rule.gains(common, self.a.sizes[::-1][rows, None], self.b.sizes[self.sets[columns]])
        if (timing := self.rule.timing) is not None and self.a.times is not None:
            times, timeline = self.a.times[::-1][rows], Timeline.of(self.b)
            ranks, (firsts, ends) = timeline.ranks[self.sets[columns]], self.in_reach
            w = timing.lowered(w, times[:, None], timeline.times[ranks])
            # A gain of 0 would be taken in a tie, which is wrong for sets that time keeps apart.
            np.putmask(w, (ranks < firsts[rows, None]) | (ranks >= ends[rows, None]), NEVER)
        if self.by_items:
            np.minimum(w, 1, out=w, where=common == 0)
        if columns.start == 0:
            w[:, self.borders] = NEVER
        return w
