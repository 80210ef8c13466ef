"""Pictures of pathways: a consensus, and every group's shares, rows and consensus side by side."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray

from gpuseq.alignment.pathway import Consensus
from gpuseq.alignment.wording import node_name
from gpuseq.plot.canvas import (
    COLOURS,
    ITEM_COLOURS,
    NOISE,
    axes,
    classes_of,
    groups,
    inches,
    name_rows,
    shorten,
)
from gpuseq.plot.periods import Timeline
from gpuseq.plot.timelines import LEADING_ITEMS, Palette, commonest, draw_rows, draw_shares, item_legend
from gpuseq.sequences import Sequences
from gpuseq.sequences.labels import case_weights
from gpuseq.sequences.packing import pack

_MOST_ITEMS = 40
_ROW_INCHES, _LEAST_ROW_INCHES, _NUMBER_INCHES = 0.28, 0.11, 0.36
_JOINS, _LEAVES = "#1a9850", "#d73027"


def consensus(found: Consensus, *, ax: Axes | None = None) -> Axes:
    """A row for each item of a consensus and a column for each step, shaded by the share that holds it there.

    Marks show where an item joins the pathway and where it leaves.
    """
    if not isinstance(found, Consensus):
        raise TypeError(f"give the result of gpuseq.consensus(X); got a {type(found).__name__}")
    steps = len(found.sets)
    # A count keeps the order in which it first met the items.
    totals = Counter(chain.from_iterable(map(found.leading, range(steps))))
    ax = axes(ax, (float(np.clip(4 + steps / 2, 6, 14)), 1.6 + _ROW_INCHES * min(len(totals), _MOST_ITEMS)))
    if not totals:
        ax.text(
            0.5, 0.5, f"no item is held at any step\nby {found.support:.0%} of the sequences", ha="center"
        )
        ax.set_axis_off()
        return ax
    width, height = inches(ax)
    leading = dict(totals.most_common(min(_MOST_ITEMS, max(1, int(height / _LEAST_ROW_INCHES)))))
    items = [item for item in totals if item in leading]
    held = np.array([[found.holds(step, item) for step in range(steps)] for item in items])
    shares = np.array([[step.get(item, 0) for step in found.shares] for item in items])
    extent = 0.5, steps + 0.5, len(items) - 0.5, -0.5
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1.4, aspect="auto", interpolation="nearest", extent=extent)

    changes = np.diff(held.astype(int), axis=1, prepend=0)
    for sign, marker, colour, name in (1, ">", _JOINS, "joins"), (-1, "X", _LEAVES, "leaves"):
        rows, columns = np.nonzero(changes == sign)
        style: dict[str, Any] = {"edgecolors": "white", "linewidths": 0.5, "clip_on": False, "zorder": 3}
        ax.scatter(
            columns + 0.5,
            rows,
            float(np.clip(30 * width / steps, 3, 6)) ** 2,
            colour,
            marker=marker,
            label=name,
            **style,
        )
    if width / steps >= _NUMBER_INCHES:
        for row, column in zip(*np.nonzero(held), strict=True):
            ax.text(column + 1, row, f"{shares[row, column]:.0%}", ha="center", va="center", fontsize=7)
    name_rows(ax, [node_name(item) for item in items])
    _number_steps(ax, found, int(width / 0.45))
    left_out = f"; {len(items)} of {len(totals):,} items" * (len(items) < len(totals))
    ax.set_xlabel(
        f"step{'' if found.times is None else ' and median time'} (support {found.support:.0%}{left_out})"
    )
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, fontsize="small", borderpad=0)
    return ax


def _number_steps(ax: Axes, found: Consensus, room: int) -> None:
    steps = len(found.sets)
    spaced = np.asarray(MaxNLocator(max(room, 2), integer=True, steps=[1, 2, 5, 10]).tick_values(0, steps))
    ticks = [int(tick) for tick in spaced if 1 <= tick <= steps]
    times = ["" if found.times is None else f"\n{found.times[tick - 1]:.5g}" for tick in ticks]
    ax.set_xticks(ticks, [f"{tick}{time}" for tick, time in zip(ticks, times, strict=True)], fontsize=8)
    ax.set_xlim(0.5, steps + 0.5)


class Panel(NamedTuple):
    """One group's sequences, their weights, and the colours of its leading items."""

    X: Sequences
    weights: NDArray[np.float64]
    palette: Palette


def panels(
    X: Sequences, weights: NDArray | None, members: Iterable[NDArray], telling: Iterable[Iterable[Hashable]]
) -> Iterator[Panel]:
    """For each group of `members`. Its `telling` items lead, and then its commonest.

    An item keeps its colour from group to group wherever it can.
    """
    weights = np.ones(len(X)) if weights is None else weights
    everyone = commonest(X, weights)
    few = dict(zip(everyone, ITEM_COLOURS, strict=False)) if len(everyone) <= len(ITEM_COLOURS) else {}
    colours: Palette = {}
    for rows, items in zip(members, telling, strict=True):
        part, own = X[rows], weights[rows] if weights[rows].any() else np.ones(len(rows))
        common = commonest(part, own)
        if few:
            yield Panel(part, own, {code: colour for code, colour in few.items() if code in common})
            continue
        first = [X.item_codes[item] for item in items if item in X.item_codes]
        codes = list(dict.fromkeys(first + common))[:LEADING_ITEMS]
        known = {colours[code]: code for code in codes[::-1] if code in colours}
        uses = Counter(colours.values())
        free = sorted((c for c in ITEM_COLOURS[:LEADING_ITEMS] if c not in known), key=uses.__getitem__)
        palette = {code: colours[code] if code in known.values() else free.pop(0) for code in codes}
        colours = palette | colours
        yield Panel(part, own, palette)


def telling_items(cluster: Any) -> list[Hashable]:
    """The items of a cluster's consensus, the most held of each step first, and those that set it apart."""
    pathway = cluster.consensus
    by_step = [pathway.leading(step) for step in range(len(pathway.sets))]
    firsts = [items[0] for items in by_step if items]
    return [*firsts, *(trait.item for trait in cluster.traits[:4]), *chain.from_iterable(by_step)]


def pathways(
    data: Any, labels: Iterable[Any] | None = None, *, by: str = "auto", weights: ArrayLike | None = None
) -> NDArray:
    """A new figure with a row for each group: its `shares`, its `sequences` and a cluster's `consensus`.

    Returns the array of axes. All the groups have the same horizontal axis. The 18 largest are drawn.

    Args:
        data: The result of `gpuseq.cluster`, or sequences.
        labels: For sequences, the group of each; by default, the labels that they hold.
        by: "time" or "position"; by default, as in `shares` and `sequences`.
        weights: A weight for each sequence; by default, those of the clustering.
    """
    from matplotlib import pyplot

    telling: list[list[Hashable]]
    clusters = getattr(data, "clusters", None)
    if clusters is None:
        X = pack(data, labels=labels)
        drawn = groups(*classes_of(X.labels, len(X)))
        names = ["all"] if X.labels is None else [group.name for group in drawn]
        members, telling = [np.flatnonzero(group.members) for group in drawn], [[]] * len(drawn)
    elif labels is not None:
        raise TypeError("a clustering has labels of its own: give labels only with sequences")
    else:
        X, clusters, weights = data.X, clusters[: len(COLOURS)], data.weights if weights is None else weights
        names = [f"cluster {number}" for number in range(len(clusters))] + ["in no cluster"] * bool(
            data.noise
        )
        members = [np.flatnonzero(data.labels == label) for label in [*range(len(clusters)), NOISE]][
            : len(names)
        ]
        telling = [*map(telling_items, clusters), []][: len(names)]
    checked, timeline = case_weights(weights, np.zeros(len(X), np.intp), ["X"]), Timeline.of(X, by)
    for_rows = Timeline.of(X, by, for_rows=True)

    columns = 3 if clusters else 2
    size = 5.5 * columns, 2.5 * len(names)
    grid = pyplot.subplots(len(names), columns, figsize=size, layout="constrained", squeeze=False)[1]
    for row, name, panel in zip(grid, names, panels(X, checked, members, telling), strict=True):
        draw_shares(*panel, timeline, ax=row[0])
        draw_rows(*panel, for_rows, ax=row[1])
        item_legend(row[1], panel.X, panel.palette)
        row[0].set_title(shorten(name), loc="left", parse_math=False)
    if clusters:
        for ax, cluster in zip(grid[:, 2], clusters, strict=False):
            consensus(cluster.consensus, ax=ax)
        for ax in grid[len(clusters) :, 2]:
            ax.set_axis_off()
    return grid
