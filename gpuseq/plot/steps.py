"""A picture of one alignment, with a column for each step.

Each set is a stack of named boxes where the names fit. Otherwise each item has a row, and is named once.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from gpuseq.alignment import Alignment, align
from gpuseq.alignment.wording import BOTH, ONLY_A, ONLY_B, RELATED, Line, item_names, lines, node_name
from gpuseq.measure import MeasureLike
from gpuseq.plot.canvas import CHARACTERS_PER_INCH, abridge, axes, inches, name_rows

COLOURS = {BOTH: "#c3c8cf", RELATED: "#c2a5dd", ONLY_A: "#f4a582", ONLY_B: "#92c5de"}
_LARGEST_FIGURE, _HANDY_WIDTH = (26, 22), 11
"""In inches. Boxes that would be wider than is handy give way to rows, if there is room for every row."""
_MOST_BOXED_STEPS = 24
_ROW_INCHES, _LEAST_ROW_INCHES, _STEP_INCHES = 0.19, 0.11, 0.16


def alignment(
    a: Alignment | Iterable[Any],
    b: Iterable[Any] | None = None,
    measure: MeasureLike = "edit",
    *,
    ax: Axes | None = None,
) -> Axes:
    """A column for each step of an alignment: its items by who holds them, its cost, and its sets' times.

    Give two sequences, or the result of `gpuseq.align` alone.
    """
    if isinstance(a, Alignment) != (b is None):
        raise TypeError("give either two sequences or one Alignment")
    found = a if isinstance(a, Alignment) else align(a, b, measure)  # type: ignore[arg-type]
    steps = list(lines(found))
    stacks = [(_stack(line, 0), _stack(line, 1)) for line in steps]
    boxed = [box for stack in chain(*stacks) for box in stack]
    items, longest = {box.item for box in boxed}, max((len(abridge(box.name)) for box in boxed), default=0)
    is_timed = any(line.is_timed for line in steps)
    boxes_width = len(steps) * (max(longest, 10 * is_timed) + 2) / CHARACTERS_PER_INCH
    padding = len(steps) / CHARACTERS_PER_INCH  # Names can do with half of the room around them.
    boxes = sum(max((len(both[side]) for both in stacks), default=1) for side in (0, 1))

    width, height = _LARGEST_FIGURE if ax is None else inches(ax)
    can_box = (
        len(steps) <= _MOST_BOXED_STEPS
        and boxes_width - padding <= width
        and boxes * _LEAST_ROW_INCHES <= height
    )
    most_rows = max(1, int(height / (_ROW_INCHES if ax is None else _LEAST_ROW_INCHES)) - 2)
    if not steps or (can_box and (boxes_width <= _HANDY_WIDTH or len(items) > most_rows)):
        ax = axes(ax, (max(6, 1 + boxes_width), 1.6 + is_timed + boxes / 4))
        _draw_boxes(ax, steps, stacks)
    else:
        wanted = 1.5 + longest / CHARACTERS_PER_INCH + float(np.clip(1.4 * _STEP_INCHES * len(steps), 4, 16))
        ax = axes(ax, (wanted, 2 + 2 * is_timed + _ROW_INCHES * min(len(items), most_rows)))
        _draw_rows(ax, steps, stacks, most_rows)

    ax.set(xlim=(0.5, max(1, len(steps)) + 0.5), frame_on=False)
    ax.tick_params(length=0)
    _label_steps(ax, steps, is_timed)
    where = "times in a above, and in b below" if is_timed else "step"
    ax.set_xlabel(f"{where} ({found.measure.kind} distance {found.distance:.4g}){ax.get_xlabel()}")
    kinds = [kind for kind in COLOURS if kind != RELATED or any(found.related)]
    handles = [Patch(color=COLOURS[kind]) for kind in kinds]
    clearance = _clearance(ax, steps) if is_timed else 0.3
    style: dict[str, Any] = {"ncols": 4, "frameon": False, "fontsize": 9, "borderaxespad": clearance}
    ax.legend(handles, kinds, loc="lower center", bbox_to_anchor=(0.5, 1), **style)
    return ax


class _Box(NamedTuple):
    item: Hashable
    kind: str
    name: str


def _stack(line: Line, side: int) -> list[_Box]:
    """The items of one side's set, the shared ones first."""
    ancestors = {item: node for node, *sides in line.related[::-1] for item in sides[side]}
    own = (line.added, ONLY_B) if side else (line.removed, ONLY_A)
    return [
        _Box(item, kind, f"{name} (under {node_name(ancestors[item])})" if kind == RELATED else name)
        for items, kind in ((line.step.kept, BOTH), (frozenset(ancestors), RELATED), own)
        for item, name in item_names(items).items()
    ]


def _draw_boxes(ax: Axes, steps: list[Line], stacks: list[tuple[list[_Box], list[_Box]]]) -> None:
    """The set of `a` rises from the cost, and that of `b` hangs from it."""
    style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 8, "parse_math": False}
    boxes, top, bottom = [], 1, 1
    for column, line in enumerate(steps, 1):
        ax.text(column, 0, f"{line.step.cost:.2g}", **style)
        for side, sign in enumerate((1, -1)):
            stack = stacks[column - 1][side]
            boxes += [(column, sign * height, COLOURS[box.kind]) for height, box in enumerate(stack, 1)]
            names = [abridge(box.name) for box in stack]
            for height, name in enumerate(names or ["—" if line.places[side] is None else "∅"], 1):
                ax.text(column, sign * height, name, in_layout=False, **style)
            top, bottom = max(top, sign * len(stack)), max(bottom, -sign * len(stack))
    if boxes:
        columns, heights, colours = zip(*boxes, strict=True)
        ax.bar(columns, 0.94, 0.96, np.subtract(heights, 0.47), color=colours)
    ax.set_ylim(-0.5 - bottom, 0.5 + top)
    ax.set_yticks([(1 + top) / 2, 0, -(1 + bottom) / 2], ["a", "cost", "b"])


def _draw_rows(
    ax: Axes, steps: list[Line], stacks: list[tuple[list[_Box], list[_Box]]], most_rows: int
) -> None:
    """Items are in the order of their first appearance. The costs are bars above the rows."""
    placed = [(column, box) for column, both in enumerate(stacks) for box in chain(*both)]
    items = Counter(box.item for _, box in placed)
    shown = dict(items.most_common(most_rows))
    rows = {item: row for row, item in enumerate(item for item in items if item in shown)}
    numbers, names = {kind: number for number, kind in enumerate(COLOURS, 1)}, dict.fromkeys(rows, "")
    cells = np.zeros((max(len(rows), 1), len(steps)), np.uint8)
    for column, (item, kind, name) in placed:
        if item in rows:
            cells[rows[item], column], names[item] = numbers[kind], max(names[item], name, key=len)
    colours = ListedColormap(["#f4f5f7", *COLOURS.values()])
    extent = 0.5, len(steps) + 0.5, len(cells) - 0.5, -0.5
    ax.imshow(
        cells, colours, vmin=0, vmax=len(COLOURS), aspect="auto", interpolation="nearest", extent=extent
    )

    edges, costs = np.arange(len(steps) + 1) + 0.5, np.array([line.step.cost for line in steps])
    ax.stairs(-0.7 - 1.3 * costs / (costs.max() or 1), edges, baseline=-0.7, fill=True, color="0.45")
    ax.hlines(np.arange(len(cells)) + 0.5, edges[0], edges[-1], color="white", linewidth=1.5)
    if len(steps) <= 200:
        ax.vlines(edges, -2.1, len(cells) - 0.5, color="white", linewidth=0.8)
    ax.set_ylim(len(cells) - 0.5, -2.1)
    name_rows(ax, [f"cost, 0 to {costs.max():.2g}", *names.values()], first=-1)
    if len(rows) < len(items):
        ax.set_xlabel(f"\nthe {len(rows)} commonest of {len(items):,} items")


def _label_steps(ax: Axes, steps: list[Line], is_timed: bool) -> None:
    """As many of the steps as there is room for."""
    needed = _STEP_INCHES if is_timed else (len(str(len(steps))) + 2) / CHARACTERS_PER_INCH
    stride = math.ceil(len(steps) * needed / inches(ax)[0]) or 1
    if not is_timed:
        stride = next(s for power in range(9) for lead in (1, 2, 5) if (s := lead * 10**power) >= stride)
        ax.set_xticks(range(stride, len(steps) + 1, stride))
        return
    for side, holder in enumerate((ax.secondary_xaxis("top"), ax)):
        ticks: dict[int, str] = {}
        for column, line in enumerate(steps, 1):
            if (place := line.places[side]) and column >= next(reversed(ticks), -stride) + stride:
                ticks[column] = "\n".join(filter(None, place)) if _lie_flat(ax, steps) else str(place)
        holder.set_xticks(list(ticks), ticks.values(), fontsize=7, rotation=0 if _lie_flat(ax, steps) else 90)
        holder.tick_params(length=0)
        holder.spines[:].set_visible(False)


def _lie_flat(ax: Axes, steps: list[Line]) -> bool:
    return inches(ax)[0] / len(steps) * CHARACTERS_PER_INCH >= 11


def _clearance(ax: Axes, steps: list[Line]) -> float:
    """How far the times of `a` reach above the axes, in heights of the legend's text."""
    return 2.8 if _lie_flat(ax, steps) else 0.5 + 0.47 * max(len(str(line.places[0] or "")) for line in steps)
