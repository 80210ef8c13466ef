"""Time in the measure. It only ever lowers a gain, so padding stays free and every bound stays valid.

    w(A at s, B at t) = w(A, B) - |ticks(s) - ticks(t)|,    or 0 if s and t are more than the window apart

A set's *ticks* are its time's cost in units, rounded once, so every back end subtracts the same integers.
Kernels test the window on integers too: see `Reach`.
"""

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.measure.costs import UNIT
from gpuseq.sequences import Sequences, ragged
from gpuseq.sequences.times import require_all_timed
from gpuseq.support.thresholds import thresholds

if TYPE_CHECKING:
    from gpuseq.measure.blocks import Block

_MOST_TICKS = 2.0**61
_SLACK, _SLACK_SHARE = 1e-10, 1e-6
"""Times of day are fractions, so two that are a week apart may differ by a little over 7. The window is
wider by this many days (9 microseconds), though by no more than this share of itself."""


class Timeline(NamedTuple):
    """The distinct times of a block, rising, and each set's place among them."""

    times: NDArray[np.float64]
    ranks: NDArray[np.int32]

    @classmethod
    def of(cls, block: "Block") -> "Timeline":
        def build() -> Timeline:
            assert block.times is not None
            times = np.unique(block.times)
            return cls(times, np.searchsorted(times, block.times).astype(np.int32))

        return block.prepared.get("timeline", build)


class Reach(NamedTuple):
    """For each of some times, the sets that it can gain against: those of ranks `first <= rank < end`.

    Both rise with the time. Within reach, a difference in ticks is less than the largest gain. So kernels
    may keep only the low bits of the ticks, however large those are.
    """

    firsts: NDArray[np.int64]
    ends: NDArray[np.int64]


@dataclasses.dataclass(frozen=True)
class Timing:
    """A measure's `time_cost` and `window`. Time alone cancels any gain after `largest` units."""

    cost: float
    window: float | None
    largest: int

    def ticks(self, times: Any) -> NDArray[np.int64]:
        return np.rint(self.cost * times * UNIT).astype(np.int64)

    def lowered(self, gains: Any, s: Any, t: Any) -> NDArray[np.int64]:
        """The gains of sets at the times `s` against sets at `t`. The arguments broadcast together."""
        gains = gains - abs(self.ticks(s) - self.ticks(t))
        return gains if self.window is None else gains * within_window(s, t, self.window)

    def reach(self, times: NDArray, among: NDArray) -> Reach:
        """Of `times`, where ranks are places in the rising array `among`."""
        firsts, ends = np.zeros(len(times), np.int64), np.full(len(times), len(among))
        if self.window is not None:
            width = widened(self.window)
            firsts, ends = (
                np.searchsorted(among + width, times),
                np.searchsorted(among, times + width, "right"),
            )
        if self.cost:
            own, others = self.ticks(times), self.ticks(among)
            firsts = np.maximum(firsts, np.searchsorted(others, own - self.largest, "right"))
            ends = np.minimum(ends, np.searchsorted(others, own + self.largest))
        return Reach(firsts, np.maximum(firsts, ends))

    def reach_between(self, rows: "Block", columns: "Block") -> Reach:
        """Of each time in the `Timeline` of `columns`, among the ranks of that of `rows`."""
        return self.reach(Timeline.of(columns).times, Timeline.of(rows).times)

    def reach_table(self, rows: "Block", columns: "Block") -> NDArray[np.int32]:
        """`reach_between` as kernels read it: each first beside its end."""
        return np.stack(self.reach_between(rows, columns), axis=1, dtype=np.int32)

    def cells_in_reach(self, a: "Block", b: "Block") -> float:
        """How many pairs of a set of `a` and a set of `b` time does not rule out."""
        firsts, ends = self.reach_between(a, b)
        earlier = ragged.offsets_of(np.bincount(Timeline.of(a).ranks))
        return float((earlier[ends] - earlier[firsts]) @ np.bincount(Timeline.of(b).ranks).astype(float))

    def tick_span(self, a: "Block", b: "Block") -> int:
        """The largest difference in ticks between any sets of two blocks."""
        own = Timeline.of(a).times, Timeline.of(b).times
        extremes = [times[end] for times in own if len(times) for end in (0, -1)]
        return int(np.ptp(self.ticks(np.array(extremes or [0]))))

    def needs_reach(self, a: "Block", b: "Block", bits: int, factor: int = 1) -> bool:
        """Whether a kernel must test the `Reach`, if it holds ticks over `factor` in so many bits."""
        return self.window is not None or self.tick_span(a, b) // factor >= 1 << bits - 2

    def rules_out_any(self, a: "Block", b: "Block") -> bool:
        return self.window is not None or self.tick_span(a, b) >= self.largest

    def skips(self, a: "Block", b: "Block") -> bool:
        """Whether some pairs are long enough for a kernel to leave out the cells that time rules out."""
        return min(a.longest, b.longest) >= thresholds().long_timed_pair and self.rules_out_any(a, b)

    def tick_factor(self, block: "Block") -> int:
        """The greatest common divisor of a block's ticks, or 0 if they are all 0."""
        times = Timeline.of(block).times
        return block.prepared.get("tick factor", lambda: int(np.gcd.reduce(self.ticks(times))), self)


def widened(window: float) -> float:
    return window + min(_SLACK, window * _SLACK_SHARE)


def within_window(s: Any, t: Any, window: float) -> Any:
    """The one test of the window, for NumPy or torch. Each side is a sum that `searchsorted` can seek."""
    width = widened(window)
    return (s <= t + width) & (t <= s + width)


def times_or_positions(X: Sequences) -> NDArray[np.float64]:
    return ragged.positions(X.sequence_offsets).astype(np.float64) if X.times is None else X.times


def require_comparable_times(X: Sequences, Y: Sequences, time_cost: float, sides: str) -> None:
    """Refuse times that a timed measure cannot compare. `sides` names the two, as in "X and Y"."""
    for side in X, Y:
        require_all_timed(side, "a measure with time_cost or window")
        farthest = side.prepared.get("farthest time", lambda own=side: _farthest(own))  # type: ignore[misc]
        if farthest * time_cost * UNIT >= _MOST_TICKS:
            raise ValueError(
                f"a time of {farthest:g} at time_cost={time_cost:g} costs over {_MOST_TICKS / UNIT:.0e}, "
                "which is the limit: lower time_cost, which is for one day or one unit of the times"
            )
    # A side with no sets has nothing to time.
    if (X.times is None) != (Y.times is None) and len(X.set_offsets) > 1 and len(Y.set_offsets) > 1:
        raise ValueError(
            f"of {sides}, only the {'second' if X.times is None else 'first'} has times, and the measure "
            "has a time_cost or a window: give the other its times with gpuseq.pack(..., times=)"
        )


def _farthest(X: Sequences) -> float:
    return float(X.lengths.max(initial=0) if X.times is None else abs(X.times).max(initial=0))
