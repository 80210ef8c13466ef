"""Cut a job into tiles: rectangles of consecutive sequences."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.backends.protocol import TileLimits
from gpuseq.measure.blocks import Block

_STRETCH = 16
_STACK = TileLimits(sequences=16, sets=2, items=2)
"""A stack may be so many times each limit of a tile."""


class Tile(NamedTuple):
    """If `mirrored`, the tile's transpose is part of the result too, and no other tile covers that."""

    rows: slice
    columns: slice
    mirrored: bool = False

    def of(self, x: Block, y: Block) -> tuple[Block, Block]:
        return x.take(self.rows), y.take(self.columns)

    @property
    def directions(self) -> list[tuple[slice, slice]]:
        """The (rows, columns) that the tile covers in the result: its own, and then its mirror's."""
        return [(self.rows, self.columns), (self.columns, self.rows)][: 1 + self.mirrored]


def plan(x: Block, y: Block, limits: TileLimits, triangle: bool) -> Iterator[Tile]:
    return grid(*sides(x, y, limits), triangle)


def grid(rows: list[slice], columns: list[slice], triangle: bool, outward: bool = False) -> Iterator[Tile]:
    """A tile for each span of rows and span of columns; with `triangle`, only on and above the diagonal.

    They come a column at a time, so that what is prepared for a column serves many tiles in a row. With
    `outward`, those of a triangle come a diagonal at a time instead, from the main one outward.
    """
    count = len(columns)
    if triangle and outward:
        places = ((i, i + gap) for gap in range(count) for i in range(count - gap))
    else:
        places = ((i, j) for j in range(count) for i in range(j + 1 if triangle else len(rows)))
    return (Tile(rows[i], columns[j], triangle and i != j) for i, j in places)


def stacked(tiles: Iterable[Tile], x: Block, limits: TileLimits) -> Iterator[Tile]:
    """Join tiles that lie one above another, except those on a triangle's diagonal.

    Each stack is a power of two high, so that different columns share their spans of rows.
    """
    for _, same_kind in groupby(tiles, lambda tile: (tile.columns, tile.mirrored)):
        waiting = deque(same_kind)
        while waiting:
            top, height = waiting[0].rows.start, 1
            while 2 * height <= min(len(waiting), _STACK.sequences):
                sets, items = (
                    offsets[waiting[2 * height - 1].rows.stop] - offsets[top]
                    for offsets in (x.sequence_offsets, x.code_offsets)
                )
                if sets > _STACK.sets * limits.sets or items > _STACK.items * limits.items:
                    break
                height *= 2
            *_, lowest = (waiting.popleft() for _ in range(height))
            yield lowest._replace(rows=slice(top, lowest.rows.stop))


def sides(x: Block, y: Block, limits: TileLimits) -> tuple[list[slice], list[slice]]:
    return spans(x, _beside(y, x, limits)), spans(y, _beside(x, y, limits))


def _beside(narrow: Block, side: Block, limits: TileLimits) -> TileLimits:
    """A few queries make a thin tile, so the other side may be longer for the same memory and time."""
    if (
        narrow is side
        or len(narrow) * _STRETCH > limits.sequences
        or len(narrow.sizes) * _STRETCH > limits.sets
    ):
        return limits
    return TileLimits(limits.sequences * _STRETCH, limits.sets * _STRETCH, limits.items * 2)


def runs(count: int, length: int) -> list[slice]:
    return [slice(start, min(start + length, count)) for start in range(0, count, length)]


def fits(block: Block, limits: TileLimits) -> bool:
    return (
        len(block) <= limits.sequences
        and len(block.sizes) <= limits.sets
        and len(block.codes) <= limits.items
    )


def spans(block: Block, limits: TileLimits) -> list[slice]:
    """Runs of sequences within the limits, of about equal size."""
    if fits(block, limits):
        return [slice(0, len(block))] if len(block) else []

    def cut() -> list[slice]:
        totals = np.arange(len(block) + 1), block.sequence_offsets, block.code_offsets
        loads = [np.diff(total) / limit for total, limit in zip(totals, limits, strict=True)]
        # The limit that binds gives the fewest runs, and they are usually within the other limits too.
        fewest = _equal_runs(max(loads, key=np.sum))
        starts = [run.start for run in fewest]
        if all(np.add.reduceat(load, starts).max() <= 1.01 for load in loads):
            return fewest
        return _equal_runs(np.max(loads, axis=0))

    return block.prepared.get(limits, cut)


def _equal_runs(loads: NDArray) -> list[slice]:
    """Runs whose total loads are about equal, and up to about 1. A larger load is a run of its own."""
    running = np.cumsum(np.minimum(loads, 1))
    marks = np.linspace(0, running[-1], int(np.ceil(running[-1] - 1e-6)) + 1)[1:-1]
    giants = np.flatnonzero(loads >= 1)
    cuts = np.unique(np.concatenate([[0, len(loads)], np.searchsorted(running, marks), giants, giants + 1]))
    return [slice(start, stop) for start, stop in pairwise(cuts.tolist())]


def diagonal(x: Block, y: Block, limits: TileLimits) -> list[Tile]:
    """Square tiles, within the limits on both sides, that cover the pairs (x[i], y[i])."""
    cuts = sorted({0, *(span.stop for side in (x, y) for span in spans(side, limits))})
    return [Tile(slice(start, stop), slice(start, stop)) for start, stop in pairwise(cuts)]
