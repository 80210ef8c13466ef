"""The horizontal axis of a picture of many sequences: time or position, cut into periods."""

import math
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from gpuseq.sequences import Sequences, ragged
from gpuseq.support.checks import require_known

_TAIL = 0.05
"""So many of the sequences may run past each end of the axis, or a few would squeeze all the others."""
_DAYS_A_YEAR = 365.25
_MONTHS_DIFFER = 1.12
"""The longest month over the shortest, and a little more."""


class Timeline(NamedTuple):
    """From `start` to `stop`, in steps of `unit`: the least time between two sets of a sequence.

    `kind` is "position", "time" for plain numbers, "days" from each sequence's origin, or "date".
    """

    kind: str
    start: float
    stop: float
    unit: float

    @classmethod
    def of(cls, X: Sequences, by: str = "auto", for_rows: bool = False) -> "Timeline":
        """Rows of sets at uneven times are mostly blank, so `for_rows`, "auto" takes their positions."""
        require_known("by", by, ("auto", "time", "position"))
        if by == "time" and not X.has_times:
            raise ValueError(
                'by="time" needs a time for every set: read a table of events, or use pack(times=)'
            )
        kind = "position"
        if by != "position" and X.has_times and X.origins is not None:
            kind = "time" if not X.dated else "days" if X.origins.any() else "date"
        values, filled = _values(X, kind), X.lengths > 0
        if not len(values):
            return cls(kind, 0, 0, 1)
        firsts, lasts = X.sequence_offsets[:-1][filled], X.sequence_offsets[1:][filled] - 1
        gaps = np.delete(np.diff(values), lasts[:-1])
        gaps = gaps[gaps > 0]
        unit = gaps[gaps <= gaps.min() * _MONTHS_DIFFER].mean() if len(gaps) else 1.0
        if for_rows and by == "auto" and len(gaps) and np.median(gaps) > unit * _MONTHS_DIFFER:
            return cls.of(X, "position")
        # Sequences of one set have no say in where the axis ends, unless there are no others.
        spanning = lasts > firsts if len(gaps) else slice(None)
        start = np.quantile(values[firsts], _TAIL, method="lower")
        stop = np.quantile(values[lasts[spanning]], 1 - _TAIL, method="higher")
        return cls(kind, float(start), float(max(start, stop)), float(unit))

    @property
    def units(self) -> int:
        return round((self.stop - self.start) / self.unit) + 1

    def periods(self, X: Sequences, most: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """The edges of at most so many periods, as drawn; and each set's period, or -1 if it is outside.

        Each period spans as many units, or the picture would show false stripes.
        """
        width = math.ceil(self.units / most)
        count, first = math.ceil(self.units / width), self.start - self.unit / 2
        periods = (
            np.floor((_values(X, self.kind) - first) / (width * self.unit)).clip(-1, count).astype(np.int64)
        )
        periods[periods == count] = -1
        edges = first + np.arange(count + 1.0) * (width * self.unit)
        return edges / _DAYS_A_YEAR if self._in_years else edges, periods

    @property
    def _in_years(self) -> bool:
        return self.kind == "days" and self.stop - self.start > 3 * _DAYS_A_YEAR

    def when(self, first: float, last: float) -> str:
        """A time or a span in words, in the unit of the axis."""
        if self.kind == "date":
            return " to ".join(
                dict.fromkeys(str(np.datetime64(math.floor(day), "D")) for day in (first, last))
            )
        unit = "year" if self._in_years else "day" if self.kind == "days" else self.kind
        ends = (
            round(time / _DAYS_A_YEAR, 1) if self._in_years else round(time, 2 if unit == "day" else 6)
            for time in (first, last)
        )
        return f"{unit} {' to '.join(dict.fromkeys(f'{end:z.10g}' for end in ends))}"

    def label(self, ax: Axes, edges: NDArray) -> None:
        ax.set(xlim=(edges[0], edges[-1]), xlabel="years" if self._in_years else self.kind)
        if self.kind == "date":
            ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
            ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        else:
            ax.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=2, steps=[1, 2, 5, 10]))


def _values(X: Sequences, kind: str) -> NDArray:
    return ragged.positions(X.sequence_offsets) if kind == "position" or X.times is None else X.times
