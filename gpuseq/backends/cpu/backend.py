"""Decide which kernel takes which part of a tile."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpuseq.backends.cache import BlockCache
from gpuseq.backends.cpu import bounds, output, pairs, panel, sources, sweep
from gpuseq.backends.cpu.panel import Panel, sets_of
from gpuseq.backends.cpu.scratch import slots_for
from gpuseq.backends.cpu.sources import Side, Source
from gpuseq.backends.cpu.vectors import aligned
from gpuseq.backends.crew import Crew
from gpuseq.backends.protocol import Backend, TileLimits
from gpuseq.blocks import Block
from gpuseq.gains import GainRule
from gpuseq.scoring import Pass, Terms

import os

_cache = BlockCache(160 << 20)
_RUN_SETS = int(os.environ.get("PIECE", 1024))
_PIECE_CELLS = 1 << 22
_PAIR_LANES = 4
"""The pair kernel is about as fast as a sweep with this many lanes in use."""
_PAIR_COST, _PAIR_SET_COST, _PAIR_ITEM_COST = 256, 32, 8
"""What it spends on each pair, streamed set and streamed item, in its own cells."""


class CpuBackend(Backend):
    name = "cpu"
    limits = TileLimits(
        sequences=int(os.environ.get("SEQ", 1000)), sets=int(os.environ.get("SETS", 1 << 16)), items=1 << 20
    )

    def gains(self, a: Block, b: Block, rule: GainRule, crew: Crew) -> NDArray[np.int64]:
        """The body of `b` goes in the lanes. Its outliers stream past the body of `a`, and meet its outliers last."""
        gains = np.zeros((len(a), len(b)), np.int64)
        if not len(a.sizes) or not len(b.sizes):
            return gains
        triangle = a is b and rule.symmetric
        b_in_lanes = sources.choose(b, a, rule.swapped)
        rest_b, body_b = panel.split(b, b_in_lanes.variant.lanes)
        _sweep(b, body_b, a, np.arange(len(a)), rule.swapped, b_in_lanes, triangle, gains, crew)
        if len(rest_b):
            a_in_lanes = sources.choose(a, b, rule)
            rest_a, body_a = panel.split(a, a_in_lanes.variant.lanes)
            if not triangle:
                _sweep(a, body_a, b, rest_b, rule, a_in_lanes, False, gains.T, crew)
            if len(rest_a) and a.lengths[rest_a].sum() >= _PAIR_LANES * a.lengths[rest_a[0]] * (1 + triangle):
                _sweep(a, rest_a, b, rest_b, rule, a_in_lanes, False, gains.T, crew)
            elif len(rest_a):
                i, j = (
                    np.triu_indices(len(rest_a))
                    if triangle
                    else np.indices((len(rest_a), len(rest_b))).reshape(2, -1)
                )
                gains[rest_a[i], rest_b[j]] = self.paired_gains(a, b, rest_a[i], rest_b[j], rule, crew)
        if triangle:
            output.complete_triangle(gains)
        return gains

    def paired_gains(
        self, a: Block, b: Block, rows_a: NDArray, rows_b: NDArray, rule: GainRule, crew: Crew
    ) -> NDArray[np.int64]:
        gains = np.zeros(len(rows_a), np.int64)
        n, m = a.lengths[rows_a], b.lengths[rows_b]
        if not (n * m).any():
            return gains
        # The lanes past a sequence's end hold other sets, which add to G there too.
        highest = rule.largest * (int(np.minimum(n, m).max()) + pairs.LANES)
        variant, table, _ = sources.computed(a, b, rule, np.dtype(np.int32 if highest < 2**31 else np.int64))
        side = _remembered(
            a, ("pairs", variant), rule, lambda: pairs.padded(sources.row_side(a, rule, variant))
        )
        streamed = _remembered(b, ("columns", variant), rule, lambda: sources.column_side(b, rule, variant))
        kernel = pairs.pairs_kernel(variant)

        def run(piece: slice) -> None:
            work = pairs.workspace(variant, a, b)
            rows = np.ascontiguousarray(rows_a[piece]), np.ascontiguousarray(rows_b[piece])
            kernel(
                sets_of(a),
                side,
                sets_of(b),
                streamed,
                *rows,
                table,
                slots_for(a),
                work,
                crew.stop,
                gains[piece],
            )

        cuts = _cuts((n + 64) * m, _PIECE_CELLS).tolist()
        crew.share(run, list(map(slice, cuts, cuts[1:])))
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
        if not (bounds.fits(a) and bounds.fits(b) and len(a.sizes) and len(b.sizes)):
            return None
        by_sequence = _cache.get(a, "histograms", lambda: bounds.histograms(a))
        by_item = _cache.get(b, "postings", lambda: bounds.postings(bounds.histograms(b)))
        # Costs are in cells of the pair kernel.
        speedup = sources.choose(b, a, step.rule.swapped).variant.lanes / _PAIR_LANES
        budget = int(share * (len(a.sizes) * len(b.sizes) + 64 * len(a) * len(b)) / speedup)
        set_cost = _PAIR_SET_COST + _PAIR_ITEM_COST * len(b.codes) // len(b.sizes)
        found = bounds.survivors(
            by_sequence, by_item, a.lengths, b.lengths, reach_a, reach_b,
            step.terms, _PAIR_COST, set_cost, budget, slots_for(b),
        )  # fmt: skip
        return None if (found[:1] < 0).any() else np.divmod(found, len(b))

    def copy(self, source: NDArray, target: Any) -> None:
        if source.flags.c_contiguous:
            target[...] = source
        else:
            output.transpose(source.T, np.asarray(target))


def _sweep(
    rows: Block, members: NDArray, columns: Block, sequences: NDArray,
    rule: GainRule, source: Source, triangle: bool, gains: NDArray, crew: Crew,
) -> None:  # fmt: skip
    """Set `gains[sequence, member]`, with the `members` of `rows` in the lanes, as side a of `rule`."""
    if not len(members):
        return
    variant, table, factor = source
    layout = (int(members[0]), len(members), variant.lanes)
    built = _cache.get(rows, layout, lambda: panel.build(rows, members, variant.lanes))
    side = _remembered(
        rows, (*layout, variant), rule, lambda: _by_cell(sources.row_side(rows, rule, variant), built)
    )
    streamed = _remembered(
        columns, ("columns", variant), rule, lambda: sources.column_side(columns, rule, variant)
    )
    kernel, lengths = sweep.sweep_kernel(variant), columns.lengths[sequences]
    cuts, tickets = _cuts(lengths + 8, _RUN_SETS), np.zeros(1, np.int64)
    longest_run = min(len(sequences), _RUN_SETS // 8 + 1), _RUN_SETS + int(lengths.max())

    def run(_: int) -> None:
        work = sweep.workspace(variant, *longest_run, len(members))
        kernel(
            built, side, sets_of(columns), streamed, sequences, cuts, tickets,
            triangle, table, factor, slots_for(rows), work, crew.stop, gains,
        )  # fmt: skip

    crew.share(run, range(min(crew.size, len(cuts) - 1)))


def _by_cell(side: Side, built: Panel) -> Side:
    def spread(by_set: NDArray) -> NDArray:
        by_cell = aligned(len(built.cell_sets) if len(by_set) else 0, by_set.dtype)
        return by_set.take(built.cell_sets[: len(by_cell)], out=by_cell, mode="clip")

    return Side(*map(spread, side))


def _remembered(block: Block, name: tuple, rule: GainRule, build: Any) -> Side:
    """A rule with a table is made anew for each call, so what follows from it is not worth keeping."""
    return _cache.get(block, (*name, rule), build) if isinstance(rule.cost, str) else build()


def _cuts(costs: NDArray, size: int) -> NDArray[np.int64]:
    """The bounds of runs that each cost at most `size`, beside their first member."""
    running = np.cumsum(costs)
    if running[-1] <= size:
        return np.array([0, len(costs)])
    return np.concatenate([[0], np.flatnonzero(np.diff(running // size)) + 1, [len(costs)]])
