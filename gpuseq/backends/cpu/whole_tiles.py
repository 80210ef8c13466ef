"""Cover all the pairs of a tile with sweeps: one for most of them, and others for a few unusual sequences."""

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.cpu import pairs, panel, patches, sources
from gpuseq.backends.cpu.output import Finish
from gpuseq.backends.cpu.sweep import runs_of, sweep
from gpuseq.backends.cpu.sweep_kernel import Runs
from gpuseq.backends.threads import Threads
from gpuseq.measure.blocks import Block
from gpuseq.measure.gains import GainRule

# Rough times in nanoseconds: a vector of cells in a sweep; a streamed set and a cell, for a lone pair.
SWEEP_ROW, LONE_SET, LONE_CELL = 1.1, 15.0, 0.1


def by_panels(
    a: Block, b: Block, rule: GainRule, triangle: bool, threads: Threads, gains: NDArray, finish: Finish
) -> None:
    """Most of `b` is laid out as a panel, and all of `a` streams past it. `sweep` explains the arguments."""
    if triangle or a.has_empty_sequences or b.has_empty_sequences:
        gains.fill(0)
    source = _choose_source(b, a, rule.swapped)
    streamed = a.prepared.get("runs", lambda: runs_of(a, np.arange(len(a))))
    outliers, body = panel.split(b, source.variant.lanes)
    if len(outliers):
        _score_outliers(a, b, outliers, rule, triangle, threads, gains)
    if source.variant.counter == np.uint16 and (parts := a.prepared.get("huge", lambda: _by_huge_sets(a))):
        # Bytes are counted faster, and hold any intersection with the other sequences' sets.
        sweep(b, body, a, parts[0], source, triangle, gains, threads)
        source, streamed = source.counting_in_bytes(), parts[1]
    sweep(b, body, a, streamed, source, triangle, gains, threads, finish)


def _score_outliers(
    a: Block, b: Block, outliers_b: NDArray, rule: GainRule, triangle: bool, threads: Threads, gains: NDArray
) -> None:
    """The sequences of `b` that are too long to share a panel with the rest stream past a panel of `a`.

    What remains, the outliers of both sides, is usually scored pair by pair.
    """
    source = _choose_source(a, b, rule)
    outliers_a, body_a = panel.split(a, source.variant.lanes)
    streamed = b.prepared.get(("runs of outliers", len(outliers_b)), lambda: runs_of(b, outliers_b))
    if not triangle:
        sweep(a, body_a, b, streamed, source, False, gains.T, threads)
    lengths = a.lengths[outliers_a]
    one_by_one = (LONE_SET + LONE_CELL * lengths).sum() / (1 + triangle)
    in_lanes = max(lengths.max(initial=0), lengths.sum() / source.variant.lanes) * SWEEP_ROW
    if in_lanes < one_by_one and not (rule.timing and rule.timing.skips(a, b)):
        sweep(a, outliers_a, b, streamed, source, False, gains.T, threads)
    else:
        i, j = np.repeat(outliers_a, len(outliers_b)), np.tile(outliers_b, len(outliers_a))
        i, j = (i[i <= j], j[i <= j]) if triangle else (i, j)
        gains[i, j] = pairs.gains(a, b, i, j, rule, threads)


def _by_huge_sets(block: Block) -> tuple[Runs, Runs] | None:
    """The sequences that hold a set too large for a byte, and the others; None unless they are few."""
    holds_one = np.zeros(len(block), bool)
    holds_one[np.searchsorted(block.sequence_offsets, np.flatnonzero(block.sizes > 255), "right") - 1] = True
    if 4 * block.lengths[holds_one].sum() >= len(block.sizes):
        return None
    return runs_of(block, np.flatnonzero(holds_one)), runs_of(block, np.flatnonzero(~holds_one))


def _choose_source(rows: Block, columns: Block, rule: GainRule) -> sources.Source:
    return patches.patched_if_quicker(rows, columns, sources.choose(rows, columns, rule))
