"""Decide which kernel takes which part of a tile."""

from functools import reduce
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpuseq.backends.cpu import batches, one_to_many, output, pairs
from gpuseq.backends.cpu.whole_tiles import LONE_CELL, LONE_SET, SWEEP_ROW, by_panels
from gpuseq.backends.group_sums import Grouping
from gpuseq.backends.protocol import Backend, TileLimits, TilePass
from gpuseq.backends.threads import Threads
from gpuseq.measure.blocks import Block
from gpuseq.measure.gains import GainRule
from gpuseq.simd.streaming import has_plain_rows

_FEW_QUERIES, _FEW_SETS = 3, 256
_LONG_RUN = 8
"""Where a sequence is in this many pairs in a row, it pays to prepare it once for all of them."""


class CpuBackend(Backend):
    name = "cpu"
    picks_pairs_in_place = True
    limits = TileLimits(sequences=1000, sets=1 << 17, items=1 << 20)

    def gains(self, a: Block, b: Block, rule: GainRule, triangle: bool, threads: Threads) -> NDArray:
        """They are int32 where they fit."""
        gains = np.empty((len(a), len(b)), _gain_type(a, b, rule))
        self._score(a, b, rule, triangle, threads, gains, output.NO_FINISH)
        return gains

    def _score(
        self, a: Block, b: Block, rule: GainRule, triangle: bool, threads: Threads,
        gains: NDArray, finish: output.Finish,
    ) -> None:  # fmt: skip
        """Fill `gains` by the quickest route, and apply `finish` to them."""
        if not len(a.sizes) or not len(b.sizes):
            gains.fill(0)
        elif _is_mostly_out_of_reach(a, b, rule):
            gains[...] = super().gains(a, b, rule, triangle, threads)
        elif _is_first_query(a, b):
            gains[...] = self._pair_by_pair(a, b, rule, threads)
        elif _is_first_query(b, a):
            gains[...] = self._pair_by_pair(b, a, rule.swapped, threads).T
        elif triangle:
            by_panels(a, b, rule, True, threads, gains, output.NO_FINISH)
            output.complete_triangle(gains)
        else:
            return by_panels(a, b, rule, False, threads, gains, finish)
        output.finish_all(finish)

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

    def fills_in_place(self, passes: list[TilePass], out: Any) -> bool:
        (a, b, step, _), *others = passes
        return not others and has_plain_rows(out) and _gain_type(a, b, step.rule).itemsize <= out.itemsize

    def fill(self, passes: list[TilePass], targets: list[Any], threads: Threads) -> None:
        """The gains lie where their distances will, so a tile needs no memory of its own."""
        if len(passes) > 1 or not all(map(has_plain_rows, targets)):
            return super().fill(passes, targets, threads)
        a, b, step, triangle = passes[0]
        kind, room = _gain_type(a, b, step.rule), targets[0]
        gains = room.view(kind)[:, : len(b)] if kind.itemsize <= room.itemsize else np.empty(room.shape, kind)
        self._score(a, b, step.rule, triangle, threads, gains, output.finish_of(gains, a, b, step, *targets))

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


def _gain_type(a: Block, b: Block, rule: GainRule) -> np.dtype:
    return np.dtype(np.int32 if rule.largest * max(min(a.longest, b.longest), 1) < 2**31 else np.int64)


def _is_mostly_out_of_reach(a: Block, b: Block, rule: GainRule) -> bool:
    """Whether the pairs are quicker one by one, which skips cells, than in a sweep of all their cells."""
    if rule.timing is None or not rule.timing.skips(a, b):
        return False
    # Each streamed set meets at least one strip of each sequence.
    least = np.minimum(a.lengths, pairs.STRIP).sum() * LONE_CELL + len(a) * LONE_SET
    one_by_one = rule.timing.cells_in_reach(a, b) * LONE_CELL + least * len(b.sizes)
    return one_by_one < len(a.sizes) * len(b.sizes) * SWEEP_ROW / pairs.LANES


def _is_first_query(queries: Block, corpus: Block) -> bool:
    """A panel costs more than one query saves by it, so it is built only for a corpus that is asked again."""
    few = len(queries) <= _FEW_QUERIES < len(corpus) and len(queries.sizes) <= _FEW_SETS
    return few and next(corpus.prepared.get("times asked", count)) == 0
