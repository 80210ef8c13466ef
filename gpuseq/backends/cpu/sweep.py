"""Stream sequences past a panel: prepare both sides for `sweep_kernel`, and share the work among threads."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cpu.output import NO_FINISH, Finish, finish_all
from gpuseq.backends.cpu.panel import Panel, build
from gpuseq.backends.cpu.prepared import kept_side, sets_of, streamed_side
from gpuseq.backends.cpu.scratch import slots_for
from gpuseq.backends.cpu.sources import BY_HITS, Side, Source, Variant, row_side
from gpuseq.backends.cpu.steps import AHEAD, COLUMNS
from gpuseq.backends.cpu.sweep_kernel import Runs, kernel_for, workspace
from gpuseq.backends.threads import Threads
from gpuseq.measure.blocks import Block
from gpuseq.sequences.ragged import cuts_of, offsets_of
from gpuseq.simd.streaming import as_run
from gpuseq.simd.vectors import aligned

_RUN_SETS = 2048
"""How many sets stream past a strip before the next: enough to repay loading its index into the cache."""
_SETS_PER_SEQUENCE = 8


def sweep(
    rows: Block, members: NDArray, columns: Block, runs: Runs,
    source: Source, triangle: bool, gains: NDArray, threads: Threads, finish: Finish = NO_FINISH,
) -> None:  # fmt: skip
    """Set `gains[sequence, member]`, with the `members` of `rows` in the lanes, as side a of the rule.

    The sequences of `runs`, which are of `columns`, stream past. With `triangle`, a sequence that is itself
    a member skips the panel's rows above the one where it starts. Its entries for members that start in those
    rows are then too low, and the right value of each is at `gains[member, sequence]`.

    Any `finish` is applied to every row, a few at a time, so whatever else those rows need must be in place.
    """
    if not len(members):
        return finish_all(finish)
    variant = source.variant
    shape = variant.lanes, variant.strip_cells, variant.source, variant.by_subsets, variant.patched == BY_HITS
    layout = "panel", int(members[0]), len(members), *shape
    panel = rows.prepared.get_bulky(layout, lambda: build(rows, members, variant))
    side = kept_side(rows, layout, source, lambda *given: _by_cell(row_side(*given), panel, variant))
    streamed, tickets = streamed_side(rows, columns, source), np.zeros(1, np.int64)
    # Flat, so that a transposed `gains` needs no kernel of its own.
    flat, pitches = as_run(gains)[0], tuple(stride // gains.itemsize for stride in gains.strides)
    kernel = kernel_for(variant, gains.dtype)

    def run(_: int) -> None:
        work = workspace(source, panel, side, columns, runs, gains.dtype)
        kernel(
            panel, side, sets_of(columns), streamed, runs, tickets, triangle, source.table,
            source.factor, slots_for(rows), work, threads.stop, flat, pitches, finish,
        )  # fmt: skip

    threads.share(run, range(min(threads.available, len(runs.cuts) - 1)))


def runs_of(block: Block, sequences: NDArray) -> Runs:
    lengths = block.lengths[sequences]
    cuts, steps = cuts_of(lengths + _SETS_PER_SEQUENCE, _RUN_SETS), offsets_of(-(-lengths // COLUMNS))
    rows = np.concatenate([[0], sequences[cuts[1:-1]], [len(block)]])
    return Runs(sequences, steps, cuts, rows, int(np.diff(steps[cuts]).max()), int(np.diff(cuts).max()))


def _by_cell(side: Side, panel: Panel, variant: Variant) -> Side:
    def spread(by_set: NDArray, cell_sets: NDArray) -> NDArray:
        by_cell = aligned(len(cell_sets) + AHEAD if len(by_set) else 0, by_set.dtype)
        return by_set.take(np.append(cell_sets, [0] * AHEAD)[: len(by_cell)], out=by_cell, mode="clip")

    keys = spread(side.keys, variant.in_counting_order(panel.cell_sets))
    credits, ticks, ranks = (spread(each, panel.cell_sets) for each in (side.credits, side.ticks, side.ranks))
    side = Side(keys, credits, ticks, ranks)
    if variant.patched != BY_HITS:
        return side
    # Hits find their cells' keys beside the index's lists of cells.
    keys, places = np.ones(len(panel.indexes.places), side.keys.dtype), panel.indexes.places
    for strip, (start, end) in enumerate(pairwise(panel.strip_holdings.tolist())):
        side.keys[strip * variant.strip_cells :].take(places[start:end], out=keys[start:end], mode="clip")
    return side._replace(keys=keys)
