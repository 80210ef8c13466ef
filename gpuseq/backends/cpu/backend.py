"""Decide which kernel takes which part of a tile."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpuseq.backends.cpu import batches, bounds, output, pairs, panel, sources
from gpuseq.backends.cpu.sweep import sweep
from gpuseq.backends.cutoffs import Cutoffs, Survivors, among_pairs
from gpuseq.backends.group_sums import Grouping
from gpuseq.backends.protocol import Backend, TileLimits, TilePass
from gpuseq.backends.threads import Threads
from gpuseq.measure.blocks import Block
from gpuseq.measure.gains import GainRule
from gpuseq.measure.scoring import Pass
from gpuseq.measure.sources import Formula
from gpuseq.support.thresholds import thresholds

_FEW_QUERIES, _FEW_SETS = 3, 256
_LONGEST_SKIP = 32

# Rough times in nanoseconds, of which only the ratios matter.
_SWEEP_PAIR, _SWEEP_ROW = 2.0, 1.1
_IN_BATCHES = bounds.Prices(pair=25.0, set=1.0, item=0.5, cell=0.1)
_ONE_BY_ONE = bounds.Prices(pair=100.0, set=15.0, item=3.0, cell=0.1)


class CpuBackend(Backend):
    name = "cpu"
    limits = TileLimits(sequences=1000, sets=1 << 16, items=1 << 20)

    def __init__(self) -> None:
        # Where the histogram bound leaves too many pairs, ever more tiles go by before it is tried again.
        self._tiles_to_skip, self._next_skip = 0, 1

    def gains(
        self, a: Block, b: Block, rule: GainRule, triangle: bool, threads: Threads
    ) -> NDArray[np.int64]:
        """Most of `b` is laid out as a panel, and all of `a` streams past it.

        A few sequences of `b` may be too long to share a panel with the rest. Those outliers stream past a
        panel of `a` instead. What remains, the outliers of both sides, is usually scored pair by pair.
        """
        gains = np.zeros((len(a), len(b)), np.int64)
        if not len(a.sizes) or not len(b.sizes):
            return gains
        if _is_first_query(a, b):
            return self._pair_by_pair(a, b, rule, threads)
        if _is_first_query(b, a):
            return np.ascontiguousarray(self._pair_by_pair(b, a, rule.swapped, threads).T)
        source = sources.choose(b, a, rule.swapped)
        outliers_b, body_b = panel.split(b, source.variant.lanes)
        sweep(b, body_b, a, np.arange(len(a)), source, triangle, gains, threads)

        if len(outliers_b):
            source = sources.choose(a, b, rule)
            outliers_a, body_a = panel.split(a, source.variant.lanes)
            if not triangle:
                sweep(a, body_a, b, outliers_b, source, False, gains.T, threads)
            lengths = a.lengths[outliers_a]
            one_by_one = (_ONE_BY_ONE.set + _ONE_BY_ONE.cell * lengths).sum() / (1 + triangle)
            if max(lengths.max(initial=0), lengths.sum() / source.variant.lanes) * _SWEEP_ROW < one_by_one:
                sweep(a, outliers_a, b, outliers_b, source, False, gains.T, threads)
            else:
                i, j = np.repeat(outliers_a, len(outliers_b)), np.tile(outliers_b, len(outliers_a))
                i, j = (i[i <= j], j[i <= j]) if triangle else (i, j)
                gains[i, j] = pairs.gains(a, b, i, j, rule, threads)
        if triangle:
            output.complete_triangle(gains)
        return gains

    def _pair_by_pair(self, a: Block, b: Block, rule: GainRule, threads: Threads) -> NDArray[np.int64]:
        rows_a, rows_b = np.indices((len(a), len(b))).reshape(2, -1)
        return self.paired_gains(a, b, rows_a, rows_b, rule, threads).reshape(len(a), len(b))

    def paired_gains(
        self, a: Block, b: Block, rows_a: NDArray, rows_b: NDArray, rule: GainRule, threads: Threads
    ) -> NDArray[np.int64]:
        gains = batches.gains(a, b, rows_a, rows_b, rule)
        rest = np.flatnonzero(gains < 0)
        gains[rest] = pairs.gains(a, b, rows_a[rest], rows_b[rest], rule, threads)
        return gains

    def _finish(self, gains: NDArray, a: Block, b: Block, step: Pass, dtype: DTypeLike) -> NDArray:
        distances = np.empty(gains.shape, dtype)
        output.finish(gains, a.lengths, b.lengths, *step.totals(a, b), step.terms, distances)
        return distances

    def survivors(
        self, passes: list[TilePass], forward: Cutoffs, backward: Cutoffs | None, threads: Threads
    ) -> Iterator[Survivors]:
        a, b, step, _ = passes[0]
        shortlist = self._shortlist(a, b, step, forward, backward) if len(passes) == 1 else None
        if shortlist is None:
            yield from super().survivors(passes, forward, backward, threads)
            return
        i, j = shortlist
        distances = self.paired_distances(a, b, i, j, step, threads).astype(np.float32)
        yield among_pairs(distances, i, j, forward, False)
        if backward is not None:
            yield among_pairs(distances, j, i, backward, True)

    def _shortlist(
        self, a: Block, b: Block, step: Pass, forward: Cutoffs, backward: Cutoffs | None
    ) -> tuple[NDArray, NDArray] | None:
        """The pairs that the histogram bound leaves, if scoring them one by one beats the whole tile."""
        cutoff_a = forward.distances
        bounded = step.rule.source == Formula("jaccard") and step.rule.constant_credit is not None
        if not (bounded and np.isfinite(cutoff_a).any() and bounds.fits(a) and bounds.fits(b)):
            return None
        if self._tiles_to_skip > 0:
            self._tiles_to_skip -= 1
            return None
        cutoff_b = np.full(len(b), -1, np.float32) if backward is None else backward.distances
        lanes = sources.choose(b, a, step.rule.swapped).variant.lanes
        whole_tile = len(a.sizes) * len(b.sizes) / lanes * _SWEEP_ROW + len(a) * len(b) * _SWEEP_PAIR
        few_items = len(bounds.histograms(a).codes) <= len(a) * batches.BITS // 2
        prices = _IN_BATCHES if few_items and batches.suits(a, step.rule) else _ONE_BY_ONE
        budget = thresholds().bound_share * whole_tile
        found = bounds.survivors(a, b, cutoff_a, cutoff_b, step.terms, prices, budget)
        if found is None:
            self._tiles_to_skip, self._next_skip = self._next_skip, min(self._next_skip + 1, _LONGEST_SKIP)
        else:
            self._next_skip = 1
        return found

    def group_sums(
        self, passes: list[TilePass], groupings: list[Grouping], threads: Threads
    ) -> list[NDArray]:
        tile, results = self.distances(passes, np.float64, threads), []
        for add, grouping in zip((output.sum_rows, output.sum_columns), groupings, strict=False):
            results.append(np.zeros((grouping.group_count, len(grouping.scales)), np.int64))
            add(
                tile,
                grouping.scales,
                grouping.shares,
                np.append(grouping.starts, len(grouping.shares)),
                results[-1],
            )
        return [sums.T for sums in results]

    def copy(self, source: NDArray, target: Any, threads: Threads) -> None:
        if source.flags.c_contiguous:
            target[...] = source
        else:
            output.transpose(source.T, np.asarray(target))


def _is_first_query(queries: Block, corpus: Block) -> bool:
    """A panel costs more than one query saves by it, so it is built only for a corpus that is asked again."""
    few = len(queries) <= _FEW_QUERIES < len(corpus) and len(queries.sizes) <= _FEW_SETS
    return few and next(corpus.prepared.get("times asked", count)) == 0
