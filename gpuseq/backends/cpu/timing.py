"""Time in the kernels: it lowers the gain that any source gives. `measure.timing` has the definitions."""

from typing import Any, NamedTuple

import numpy as np

from gpuseq.measure.blocks import Block
from gpuseq.measure.timing import Timeline, Timing
from gpuseq.simd.compiling import inlined
from gpuseq.simd.vectors import bitcast, load, magnitude, maximum, select, splat


class TimeTests(NamedTuple):
    """Whether a gain loses the difference between its sets' ticks, and whether it is 0 out of `Reach`."""

    ticks: bool = False
    reach: bool = False

    @classmethod
    def of(
        cls, timing: Timing | None, rows: Block, columns: Block, bits: int, factor: int = 1
    ) -> "TimeTests":
        """For lanes of so many `bits`, in which 1 stands for `factor` units."""
        if timing is None:
            return cls()
        reach = timing.needs_reach(rows, columns, bits, factor) or timing.skips(rows, columns)
        return cls(timing.cost > 0, reach)


def stamps(block: Block, timing: Timing | None, tests: TimeTests, state: np.dtype, factor: int) -> tuple:
    """The `ticks` and `ranks` of a block's `Side`. Either is empty where it is not tested."""
    ticks = timing.ticks(block.times) // factor if timing and tests.ticks else np.empty(0)
    ranks = Timeline.of(block).ranks if tests.reach else np.empty(0)
    return ticks.astype(state), ranks.astype(_unsigned(state))


def _unsigned(state: np.dtype) -> type:
    return np.dtype(f"u{state.itemsize}").type


def with_time(column_of: Any, gain: Any, variant: Any) -> tuple[Any, Any]:
    """The first and last functions of a gain source, for a timed measure."""
    lanes, state, (has_ticks, has_reach) = variant.lanes, variant.state.type, variant.time
    signed, unsigned = np.dtype(f"i{variant.state.itemsize}").type, _unsigned(variant.state)
    # A table's gains may be far below 0, and those of 16 bits have no sign.
    could_wrap = variant.source == "table" or state == np.uint16
    helper = inlined(variant=variant)

    @helper
    def timed_column(side: Any, table: Any, s: int) -> Any:
        ticks = splat(side.ticks[np.uint64(s)] if has_ticks else state(0), state, lanes)
        first = end = np.int32(0)
        if has_reach:
            first, end = reach_of(side, s)
        timed = ticks, splat(first, unsigned, lanes), splat(end - first, unsigned, lanes)
        return column_of(side, table, s) + timed

    @helper
    def timed_gain(started: Any, side: Any, cell: int, column: Any) -> Any:
        w, (ticks, first, span) = gain(started, side, cell, column), column[-3:]
        if has_ticks:
            loss = bitcast(magnitude(bitcast(load(side.ticks, cell, lanes) - ticks, signed)), state)
            w = (maximum(w, loss) if could_wrap else w) - loss
        if has_reach:
            w = select(load(side.ranks, cell, lanes) - first < span, w, 0)
        return w

    return timed_column, timed_gain


@inlined
def reach_of(streamed: Any, s: int) -> tuple[Any, Any]:
    place = np.uint64(2) * np.uint64(streamed.ranks[np.uint64(s)])
    return streamed.reaches[place], streamed.reaches[place + np.uint64(1)]


@inlined
def first_beyond(streamed: Any, start: int, end: int, side: int, rank: int) -> int:
    """The first of the sets from `start` to `end` whose reach begins (side 0) or ends (1) above `rank`."""
    while start < end:
        middle = (start + end) // 2
        start, end = (start, middle) if reach_of(streamed, middle)[side] > rank else (middle + 1, end)
    return start
