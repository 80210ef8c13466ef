"""Decide which kernel takes which part of a tile."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpuseq.backends.cpu import batches, bounds, output, pairs, panel, sources
from gpuseq.backends.cpu.sweep import sweep
from gpuseq.backends.crew import Crew
from gpuseq.backends.protocol import Backend, TileLimits
from gpuseq.measure.blocks import Block
from gpuseq.measure.gains import GainRule
from gpuseq.measure.scoring import Pass, Terms

_FEW_QUERIES, _FEW_SETS = 3, 256

# Rough times in nanoseconds, of which only the ratios matter.
_SWEEP_PAIR, _SWEEP_ROW = 2.0, 1.1
_IN_BATCHES = bounds.Prices(pair=25.0, set=1.0, item=0.5, cell=0.1)
_ONE_BY_ONE = bounds.Prices(pair=100.0, set=15.0, item=3.0, cell=0.1)


class CpuBackend(Backend):
    name = "cpu"
    limits = TileLimits(sequences=1000, sets=1 << 16, items=1 << 20)

    def gains(self, a: Block, b: Block, rule: GainRule, crew: Crew) -> NDArray[np.int64]:
        """The body of `b` takes the lanes. Its outliers stream past the body of `a`, then meet the rest."""
        gains = np.zeros((len(a), len(b)), np.int64)
        if not len(a.sizes) or not len(b.sizes):
            return gains
        if _is_first_query(a, b):
            return self._pair_by_pair(a, b, rule, crew)
        if _is_first_query(b, a):
            return np.ascontiguousarray(self._pair_by_pair(b, a, rule.swapped, crew).T)
        triangle = a is b and rule.symmetric
        source = sources.choose(b, a, rule.swapped)
        outliers_b, body_b = panel.split(b, source.variant.lanes)
        sweep(b, body_b, a, np.arange(len(a)), source, triangle, gains, crew)

        if len(outliers_b):
            source = sources.choose(a, b, rule)
            outliers_a, body_a = panel.split(a, source.variant.lanes)
            if not triangle:
                sweep(a, body_a, b, outliers_b, source, False, gains.T, crew)
            lengths = a.lengths[outliers_a]
            one_by_one = (_ONE_BY_ONE.set + _ONE_BY_ONE.cell * lengths).sum() / (1 + triangle)
            if max(lengths.max(initial=0), lengths.sum() / source.variant.lanes) * _SWEEP_ROW < one_by_one:
                sweep(a, outliers_a, b, outliers_b, source, False, gains.T, crew)
            else:
                i, j = np.repeat(outliers_a, len(outliers_b)), np.tile(outliers_b, len(outliers_a))
                i, j = (i[i <= j], j[i <= j]) if triangle else (i, j)
                gains[i, j] = pairs.gains(a, b, i, j, rule, crew)
        if triangle:
            output.complete_triangle(gains)
        return gains

    def _pair_by_pair(self, a: Block, b: Block, rule: GainRule, crew: Crew) -> NDArray[np.int64]:
        rows_a, rows_b = np.indices((len(a), len(b))).reshape(2, -1)
        return self.paired_gains(a, b, rows_a, rows_b, rule, crew).reshape(len(a), len(b))

    def paired_gains(
        self, a: Block, b: Block, rows_a: NDArray, rows_b: NDArray, rule: GainRule, crew: Crew
    ) -> NDArray[np.int64]:
        gains = batches.gains(a, b, rows_a, rows_b, rule)
        rest = np.flatnonzero(gains < 0)
        gains[rest] = pairs.gains(a, b, rows_a[rest], rows_b[rest], rule, crew)
        return gains

    def distances(
        self,
        gains: NDArray,
        n: NDArray,
        m: NDArray,
        totals: tuple[NDArray, NDArray],
        terms: Terms,
        dtype: DTypeLike,
    ) -> NDArray:
        distances = np.empty(gains.shape, dtype)
        output.finish(gains, n, m, *totals, terms, distances)
        return distances

    def shortlist(
        self, a: Block, b: Block, reach_a: NDArray, reach_b: NDArray, step: Pass, share: float
    ) -> tuple[NDArray, NDArray] | None:
        if not (len(a.sizes) and len(b.sizes) and bounds.fits(a) and bounds.fits(b)):
            return None
        lanes = sources.choose(b, a, step.rule.swapped).variant.lanes
        budget = share * (len(a.sizes) * len(b.sizes) / lanes * _SWEEP_ROW + len(a) * len(b) * _SWEEP_PAIR)
        in_batches = (
            batches.suits(a, step.rule) and len(bounds.histograms(a).codes) <= len(a) * batches.BITS // 2
        )
        prices = _IN_BATCHES if in_batches else _ONE_BY_ONE
        return bounds.survivors(a, b, reach_a, reach_b, step.terms, prices, budget)

    def copy(self, source: NDArray, target: Any) -> None:
        if source.flags.c_contiguous:
            target[...] = source
        else:
            output.transpose(source.T, np.asarray(target))


def _is_first_query(queries: Block, corpus: Block) -> bool:
    """A panel costs more than one query saves by it, so it is built only for a corpus that is asked again."""
    few = len(queries) <= _FEW_QUERIES < len(corpus) and len(queries.sizes) <= _FEW_SETS
    if not few or "asked" in corpus.memo:
        return False
    corpus.memo["asked"] = True
    return True
