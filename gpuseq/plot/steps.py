"""A picture of one alignment."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gpuseq.alignment import Alignment, Step, align
from gpuseq.alignment.table import item_names
from gpuseq.measure import MeasureLike
from gpuseq.plot.canvas import axes, shorten

KEPT, REMOVED, ADDED = "#d0d4d9", "#f4a582", "#92c5de"
# With more steps or items than these, names would be too small to read, so only the bars are drawn.
MOST_NAMED_STEPS, MOST_NAMED_ITEMS = 24, 12
CHARACTERS_PER_INCH = 14


def alignment(
    a: Alignment | Iterable[Any],
    b: Iterable[Any] | None = None,
    measure: MeasureLike = "edit",
    *,
    ax: Axes | None = None,
) -> Axes:
    """A column for each step of an alignment: the set of `a` above, the set of `b` below, the cost between.

    Give two sequences, or the result of `gpuseq.align` alone.
    """
    if isinstance(a, Alignment) != (b is None):
        raise TypeError("give either two sequences or one Alignment")
    found = a if isinstance(a, Alignment) else align(a, b, measure)  # type: ignore[arg-type]
    steps = found.steps
    kept, removed, added = (
        np.array([(len(s.kept), len(s.removed), len(s.added)) for s in steps]).reshape(-1, 3).T
    )
    top, bottom = (max(1, (kept + own).max(initial=0)) for own in (removed, added))
    named = len(steps) <= MOST_NAMED_STEPS and max(top, bottom) <= MOST_NAMED_ITEMS
    longest = max((len(shorten(item)) for s in steps for item in s.kept | s.removed | s.added), default=0)
    wanted = np.clip(1 + len(steps) * (longest + 4) / CHARACTERS_PER_INCH, 6, 16)
    ax = axes(ax, (wanted, 1.5 + (top + bottom) / 4) if named else (10, 4))

    # The middle strip is one item high where it holds numbers, and a tenth of the picture otherwise.
    gap, edges = 0.5 if named else (top + bottom) / 20, np.arange(len(steps) + 1) + 0.5
    bars = {}
    for sign, own, name, colour in (1, removed, "only in a", REMOVED), (-1, added, "only in b", ADDED):
        inner, outer = sign * (gap + kept), sign * (gap + kept + own)
        if steps:
            bars["in both"] = ax.stairs(inner, edges, baseline=sign * gap, fill=True, color=KEPT, linewidth=0)
            bars[name] = ax.stairs(outer, edges, baseline=inner, fill=True, color=colour, linewidth=0)
    if len(steps) <= 100:
        ax.vlines(edges, -gap - bottom, gap + top, color="white", linewidth=3 if named else 1)
    if named:
        inches = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
        for column, step in enumerate(steps, 1):
            _name(ax, column, step, max(4, int(CHARACTERS_PER_INCH * inches / len(steps))))
    else:
        costs = [[step.cost for step in steps]]
        strip = ax.pcolormesh(
            edges, [-0.7 * gap, 0.7 * gap], costs, cmap="Greys", vmin=0, vmax=max(costs[0]) or 1
        )
        ax.figure.colorbar(strip, ax=ax, label="cost", pad=0.02)

    ax.set(xlim=(0.5, max(1, len(steps)) + 0.5), ylim=(-gap - bottom, gap + top), frame_on=False)
    ax.set_yticks([gap + top / 2, 0, -gap - bottom / 2], ["a", "cost", "b"])
    ax.xaxis.set_major_locator(
        MaxNLocator(MOST_NAMED_STEPS if named else 10, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
    )
    ax.tick_params(length=0)
    ax.set_xlabel(f"step ({found.measure.kind} distance {found.distance:.4g})")
    ax.legend(bars.values(), bars, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    return ax


def _name(ax: Axes, column: int, step: Step, width: int) -> None:
    style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 8, "parse_math": False}
    ax.text(column, 0, f"{step.cost:.2g}", **style)
    for sign, position, own in (1, step.position_a, step.removed), (-1, step.position_b, step.added):
        items = [*item_names(step.kept).values(), *item_names(own).values()]
        for height, item in enumerate(items or ["—" if position is None else "∅"], 1):
            ax.text(column, sign * height, shorten(item, width), **style)
