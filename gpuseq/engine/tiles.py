"""Cut a job into rectangles of consecutive sequences."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.protocol import TileLimits
from gpuseq.measure.blocks import Block

_STRETCH = 16


class Tile(NamedTuple):
    rows: slice
    columns: slice


def spans(block: Block, limits: TileLimits) -> list[slice]:
    """Runs of sequences within the limits, of about equal size."""
    if (
        len(block) <= limits.sequences
        and len(block.sizes) <= limits.sets
        and len(block.codes) <= limits.items
    ):
        return [slice(0, len(block))] if len(block) else []
    if limits not in block.memo:
        totals = np.arange(len(block) + 1), block.sequence_offsets, block.code_offsets
        load = np.max([np.diff(total) / limit for total, limit in zip(totals, limits, strict=True)], axis=0)
        block.memo[limits] = equal_runs(load, 1)
    return block.memo[limits]


def equal_runs(loads: NDArray, limit: float) -> list[slice]:
    """Runs of about equal total load, up to about `limit`. A load beyond it is a run of its own."""
    running = np.cumsum(np.minimum(loads / limit, 1))
    total = running.max(initial=0)
    marks = np.linspace(0, total, int(np.ceil(total)) + 1)[1:-1]
    giants = np.flatnonzero(loads >= limit)
    cuts = np.unique(np.concatenate([[0, len(loads)], np.searchsorted(running, marks), giants, giants + 1]))
    return [slice(start, stop) for start, stop in pairwise(cuts.tolist())]


def plan(x: Block, y: Block, limits: TileLimits, triangle: bool) -> Iterator[Tile]:
    """Tiles that cover x against y; with `triangle`, only those on and above the diagonal."""
    return grid(*sides(x, y, limits), triangle)


def sides(x: Block, y: Block, limits: TileLimits) -> tuple[list[slice], list[slice]]:
    return spans(x, _beside(y, x, limits)), spans(y, _beside(x, y, limits))


def grid(rows: list[slice], columns: list[slice], triangle: bool) -> Iterator[Tile]:
    for j, column in enumerate(columns):
        for row in rows[: j + 1] if triangle else rows:
            yield Tile(row, column)


def _beside(narrow: Block, side: Block, limits: TileLimits) -> TileLimits:
    """A few queries make a thin tile, so the other side may be longer for the same memory and time."""
    if (
        narrow is side
        or len(narrow) * _STRETCH > limits.sequences
        or len(narrow.sizes) * _STRETCH > limits.sets
    ):
        return limits
    return TileLimits(limits.sequences * _STRETCH, limits.sets * _STRETCH, limits.items * 2)


def common_spans(x: Block, y: Block, limits: TileLimits) -> list[slice]:
    """Runs that are within the limits on both of two equally long sides."""
    cuts = sorted({0, *(span.stop for side in (x, y) for span in spans(side, limits))})
    return [slice(start, stop) for start, stop in pairwise(cuts)]
