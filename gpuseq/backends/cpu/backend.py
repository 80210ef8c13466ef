"""Decide which kernel takes which part of a tile."""

from functools import reduce
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpuseq.backends.cpu import batches, one_to_many, output, pairs, panel, patches, sources
from gpuseq.backends.cpu.sweep import sweep
from gpuseq.backends.cpu.timing import skips
from gpuseq.backends.group_sums import Grouping
from gpuseq.backends.protocol import Backend, TileLimits, TilePass
from gpuseq.backends.threads import Threads
from gpuseq.measure.blocks import Block
from gpuseq.measure.gains import GainRule
from gpuseq.simd.streaming import as_run, has_plain_rows

_FEW_QUERIES, _FEW_SETS = 3, 256
_LONG_RUN = 8
"""Where a sequence is in this many pairs in a row, it pays to prepare it once for all of them."""

# Rough times in nanoseconds: a vector of cells in a sweep; a streamed set and a cell, for a lone pair.
_SWEEP_ROW, _LONE_SET, _LONE_CELL = 1.1, 15.0, 0.1


class CpuBackend(Backend):
    name = "cpu"
    picks_pairs_in_place = True
    limits = TileLimits(sequences=1000, sets=1 << 16, items=1 << 20)

    def gains(
        self,
        a: Block,
        b: Block,
        rule: GainRule,
        triangle: bool,
        threads: Threads,
        room: NDArray | None = None,
    ) -> NDArray:
        """Most of `b` is laid out as a panel, and all of `a` streams past it.

        A few sequences of `b` may be too long to share a panel with the rest. Those outliers stream past a
        panel of `a` instead. What remains, the outliers of both sides, is usually scored pair by pair.

        The gains are int32 where they fit. They may use the memory of `room`: plain rows of the same shape.
        """
        kind = np.dtype(np.int32 if rule.largest * max(min(a.longest, b.longest), 1) < 2**31 else np.int64)
        if room is None or room.itemsize < kind.itemsize:
            room = np.empty((len(a), len(b)), kind)
        gains = room.view(kind)[:, : len(b)]
        if triangle or a.has_empty_sequences or b.has_empty_sequences:
            gains.fill(0)
        if not len(a.sizes) or not len(b.sizes):
            return gains
        if _is_mostly_out_of_reach(a, b, rule):
            return super().gains(a, b, rule, triangle, threads)
        if _is_first_query(a, b):
            return self._pair_by_pair(a, b, rule, threads)
        if _is_first_query(b, a):
            return np.ascontiguousarray(self._pair_by_pair(b, a, rule.swapped, threads).T)
        source = _choose_source(b, a, rule.swapped)
        outliers_b, body_b = panel.split(b, source.variant.lanes)
        sweep(b, body_b, a, None, source, triangle, gains, threads)

        if len(outliers_b):
            source = _choose_source(a, b, rule)
            outliers_a, body_a = panel.split(a, source.variant.lanes)
            if not triangle:
                sweep(a, body_a, b, outliers_b, source, False, gains.T, threads)
            lengths = a.lengths[outliers_a]
            one_by_one = (_LONE_SET + _LONE_CELL * lengths).sum() / (1 + triangle)
            in_lanes = max(lengths.max(initial=0), lengths.sum() / source.variant.lanes) * _SWEEP_ROW
            if in_lanes < one_by_one and not (rule.timing and skips(rule.timing, a, b)):
                sweep(a, outliers_a, b, outliers_b, source, False, gains.T, threads)
            else:
                i, j = np.repeat(outliers_a, len(outliers_b)), np.tile(outliers_b, len(outliers_a))
                i, j = (i[i <= j], j[i <= j]) if triangle else (i, j)
                gains[i, j] = pairs.gains(a, b, i, j, rule, threads)
        if triangle:
            output.complete_triangle(*as_run(gains), len(gains))
        return gains

    def _pair_by_pair(self, a: Block, b: Block, rule: GainRule, threads: Threads) -> NDArray[np.int64]:
        rows_a, rows_b = np.indices((len(a), len(b))).reshape(2, -1)
        return self.paired_gains(a, b, rows_a, rows_b, rule, threads).reshape(len(a), len(b))

    def paired_gains(
        self, a: Block, b: Block, rows_a: NDArray, rows_b: NDArray, rule: GainRule, threads: Threads
    ) -> NDArray[np.int64]:
        runs = np.flatnonzero(np.diff(rows_a, prepend=-1, append=-1))
        # Preparing `b` takes about as long as scoring each of its sequences once in any other way.
        is_repaid = len(rows_a) >= len(b) or next(b.prepared.get("times paired", count))
        if len(rows_a) >= _LONG_RUN * len(runs) and is_repaid and one_to_many.suits(a, b, rule):
            return one_to_many.gains(a, b, rows_a[runs[:-1]], runs, rows_b, rule, threads)
        gains = batches.gains(a, b, rows_a, rows_b, rule)
        rest = np.flatnonzero(gains < 0)
        gains[rest] = pairs.gains(a, b, rows_a[rest], rows_b[rest], rule, threads)
        return gains

    def distances(self, passes: list[TilePass], dtype: DTypeLike, threads: Threads) -> NDArray:
        by_pass = [np.empty((len(a), len(b)), dtype) for a, b, _, _ in passes]
        for each, tile in zip(passes, by_pass, strict=True):
            if tile.size:
                self.fill([each], [tile], threads)
        return reduce(np.minimum, by_pass)

    def fill(self, passes: list[TilePass], targets: list[Any], threads: Threads) -> None:
        """The gains lie where their distances will, so a tile needs no memory of its own."""
        if len(passes) > 1 or not all(map(has_plain_rows, targets)):
            return super().fill(passes, targets, threads)
        a, b, step, triangle = passes[0]
        output.finish(self.gains(a, b, step.rule, triangle, threads, targets[0]), a, b, step, *targets)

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
        if has_plain_rows(source.T) and has_plain_rows(target) and source.dtype == target.dtype:
            output.transpose(source.T, target)
        else:
            target[...] = source


def _choose_source(rows: Block, columns: Block, rule: GainRule) -> sources.Source:
    return patches.patched_if_quicker(rows, columns, sources.choose(rows, columns, rule))


def _is_mostly_out_of_reach(a: Block, b: Block, rule: GainRule) -> bool:
    """Whether the pairs are quicker one by one, which skips cells, than in a sweep of all their cells."""
    if rule.timing is None or not skips(rule.timing, a, b):
        return False
    # Each streamed set meets at least one strip of each sequence.
    least = np.minimum(a.lengths, pairs.STRIP).sum() * _LONE_CELL + len(a) * _LONE_SET
    one_by_one = rule.timing.cells_in_reach(a, b) * _LONE_CELL + least * len(b.sizes)
    return one_by_one < len(a.sizes) * len(b.sizes) * _SWEEP_ROW / pairs.LANES


def _is_first_query(queries: Block, corpus: Block) -> bool:
    """A panel costs more than one query saves by it, so it is built only for a corpus that is asked again."""
    few = len(queries) <= _FEW_QUERIES < len(corpus) and len(queries.sizes) <= _FEW_SETS
    return few and next(corpus.prepared.get("times asked", count)) == 0
