"""A stripe of an alignment's table in compiled code: from counts to bits, eight cells at a time."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.alignment.recurrence import NEVER, PADDING, Recurrence, Stripe
from gpuseq.alignment.walks import walk_by_cells
from gpuseq.backends.cpu.formulas import in_units, similarity_function
from gpuseq.backends.row_scan import Counter, counter_by_product
from gpuseq.measure.costs import UNIT
from gpuseq.measure.sources import Formula
from gpuseq.measure.timing import Timeline
from gpuseq.sets.counting import counter_by_kernel
from gpuseq.simd import vectors as v
from gpuseq.simd.compiling import compiled
from gpuseq.support.prepared import cached_property

LANES = PADDING
"""So that the choices of one vector fill one byte."""

_walk = compiled(walk_by_cells)
_NO_TIMES = np.empty(0, np.int64)
_NO_LIMIT = 2**62


class Rows(NamedTuple):
    """Each row's set. `firsts` and `ends` are its `Reach`, among the ranks of the columns."""

    keys: NDArray[np.float32]
    credits: NDArray[np.int64]
    ticks: NDArray[np.int64]
    firsts: NDArray[np.int64]
    ends: NDArray[np.int64]


class Columns(NamedTuple):
    """Each column's set, and then padding for one more vector."""

    keys: NDArray[np.float32]
    credits: NDArray[np.int64]
    ticks: NDArray[np.int64]
    ranks: NDArray[np.int64]


class CompiledRecurrence(Recurrence):
    """For a cost that is a formula. It makes the same choices as the plain one."""

    def scan(self, stripe: Stripe, G: NDArray[np.int64]) -> tuple[NDArray, NDArray]:
        sweep, (rows, columns) = _sweeper(self.rule.source, self.rule.timing is not None), self._sides
        limit = 1 if self.by_items else _NO_LIMIT
        return sweep(self.common(stripe), rows, stripe.rows.start, columns, stripe.columns.start, limit, G)

    @property
    def walk(self) -> Callable[..., None]:
        return _walk

    @cached_property
    def count_whole_rows(self) -> Counter:
        return (counter_by_kernel if self.a.weights is None else counter_by_product)(self.rows, self.columns)

    @cached_property
    def _sides(self) -> tuple[Rows, Columns]:
        rule, sets = self.rule, np.pad(self.sets, (0, PADDING))
        p, q = self.a.sizes[::-1], self.b.sizes[sets]
        credits = rule.credit_b(q)
        credits[self.borders] = NEVER - rule.largest
        own, others = (_NO_TIMES,) * 3, (_NO_TIMES,) * 2
        if rule.timing is not None and self.a.times is not None and self.b.times is not None:
            own = rule.timing.ticks(self.a.times[::-1]), *self.in_reach
            others = rule.timing.ticks(self.b.times[sets]), Timeline.of(self.b).ranks[sets].astype(np.int64)
        return Rows(rule.source.keys_a(p), rule.credit_a(p), *own), Columns(
            rule.source.keys_b(q), credits, *others
        )


@cache
def _sweeper(formula: Formula, is_timed: bool) -> Any:
    similarity = similarity_function(formula.name, formula.flipped)

    @compiled(variant=(formula, is_timed))
    def sweep(
        common: NDArray,
        rows: Rows,
        top: int,
        columns: Columns,
        start: int,
        most_if_unrelated: int,
        G: NDArray,
    ) -> tuple[NDArray, NDArray]:
        """As `scan_rows`, in place, on the stripe that starts at row `top` and column `start`.

        The last vector of a row runs past the stripe. It changes only entries of G that are not yet in use.
        """
        height, width = common.shape
        pairs = np.empty((height, (width + LANES - 1) // LANES), np.uint8)
        deletes, counts = np.empty_like(pairs), np.zeros(width + LANES, np.float32)
        for row in range(height):
            for cell in range(width):
                counts[cell] = common[row, cell]
            i = top + row
            key, credit = v.splat(rows.keys[i], np.float32, LANES), rows.credits[i] - UNIT
            tick, first, end = (rows.ticks[i], rows.firsts[i], rows.ends[i]) if is_timed else (0, 0, 0)
            left = earlier = v.splat(G[start], np.int64, LANES)
            for byte in range(pairs.shape[1]):
                j, shared = start + byte * LANES, v.load(counts, byte * LANES, LANES)
                units = v.convert(in_units(similarity(shared, key, v.load(columns.keys, j, LANES))), np.int64)
                w = units + v.load(columns.credits, j, LANES) + credit
                if is_timed:
                    ranks = v.load(columns.ranks, j, LANES)
                    w -= v.magnitude(v.load(columns.ticks, j, LANES) - tick)
                    w = v.select((ranks >= first) & (ranks < end), w, NEVER)
                w = v.select(shared > 0, w, v.minimum(w, most_if_unrelated))

                above = v.load(G, j + 1, LANES)
                paired = v.shift_in(above, earlier, 1) + w
                best = v.maximum(v.running_maximum(v.maximum(paired, above)), left)
                left, earlier = v.spread_last(best), above
                v.store(G, j + 1, best)
                pairs[row, byte], deletes[row, byte] = v.set_bits(best == paired), v.set_bits(best == above)
        return pairs, deletes

    return sweep
