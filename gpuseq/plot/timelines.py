"""Pictures of many sequences along time: the shares of their leading items, and a sample as rows."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike, NDArray
from scipy.cluster.hierarchy import leaves_list, linkage

from gpuseq.alignment.wording import node_name
from gpuseq.plot.canvas import ITEM_COLOURS, abridge, axes, side_legend
from gpuseq.plot.periods import Timeline
from gpuseq.sequences import Sequences, ragged
from gpuseq.sequences.ids import as_list
from gpuseq.sequences.labels import case_weights
from gpuseq.sequences.packing import SequencesLike, pack
from gpuseq.support.checks import whole_number

Palette: TypeAlias = dict[int, str]
"""The colour of each item that is drawn, by its code."""

LEADING_ITEMS = 9
_ROWS_OF_STATES, _ROWS_OF_SETS = 50, 25
OTHER = "#dcdfe4"
_ITEMS_AT_ONCE = 1 << 18
_LEGEND_WIDTH = 40
_EVERY_UNIT, _MOST_POINTS = 40, 16
"""A line has a point for every unit of time up to so many. Past that it has few, or it would be noise."""
_FEWEST_FOR_A_POINT = 3
_SLICES = 12
"""A row is this many pixels high, so that one, two, three, four or six items share it evenly."""


def shares(
    X: SequencesLike,
    *,
    items: Iterable[Hashable] | None = None,
    by: str = "auto",
    weights: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The share of each leading item, over time or position, among the sequences that have a set then.

    Where every set is one item, the shares add up to 1 and are stacked. Otherwise each is a line.

    Args:
        X: The sequences, such as the members of one cluster.
        items: Up to 18 items to draw; by default, the 9 commonest.
        by: "time" or "position"; by default, time if the sequences have times.
        weights: A weight for each sequence.
        ax: The axes to draw on.
    """
    X, checked = _checked(X, weights)
    palette, timeline = _palette(X, items, checked), Timeline.of(X, by)
    ax = axes(ax, (8, 4))
    draw_shares(X, checked, palette, timeline, ax=ax)
    item_legend(ax, X, palette, are_states(X))
    return ax


def sequences(
    X: SequencesLike,
    *,
    items: Iterable[Hashable] | None = None,
    by: str = "auto",
    weights: ArrayLike | None = None,
    max_sequences: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A fixed random sample, a row for each sequence, with similar rows together. Arguments as in `shares`.

    A set is a cell, split among the colours of the leading items that it holds, or grey if it has none.
    By default the rows go by time only if the sets are evenly spaced, as months are.
    """
    if max_sequences is not None:
        whole_number("max_sequences", max_sequences, most=2000)
    X, checked = _checked(X, weights)
    palette, timeline = _palette(X, items, checked), Timeline.of(X, by, for_rows=True)
    ax = axes(ax, (8, 4))
    draw_rows(X, checked, palette, timeline, max_sequences, ax=ax)
    item_legend(ax, X, palette)
    return ax


def _checked(X: SequencesLike, weights: ArrayLike | None) -> tuple[Sequences, NDArray[np.float64]]:
    if not len(X := pack(X)):
        raise ValueError("there are no sequences to draw")
    return X, case_weights(weights, np.zeros(len(X), np.intp), ["X"])


def _palette(X: Sequences, items: Iterable[Hashable] | None, weights: NDArray) -> Palette:
    if items is None:
        return dict(zip(commonest(X, weights)[:LEADING_ITEMS], ITEM_COLOURS, strict=False))
    wanted = list(dict.fromkeys(as_list(items)))
    if len(wanted) > len(ITEM_COLOURS):
        raise ValueError(f"there are colours for {len(ITEM_COLOURS)} items, but {len(wanted):,} were given")
    if unknown := [item for item in wanted if item not in X.item_codes]:
        raise ValueError(f"the sequences have no item {unknown[0]!r}; they have items like {X.items[:3]}")
    return {X.item_codes[item]: colour for item, colour in zip(wanted, ITEM_COLOURS, strict=False)}


def commonest(X: Sequences, weights: NDArray) -> list[int]:
    """The codes of the commonest items. Each sequence has one say, shared among its sets."""
    says, totals = np.repeat(weights / np.maximum(X.lengths, 1), X.lengths), np.zeros(len(X.items))
    for sets, offsets, codes in _in_parts(X):
        totals += np.bincount(codes, says[sets].repeat(np.diff(offsets)), len(totals))
    return np.argsort(-totals, kind="stable")[: min(np.count_nonzero(totals), len(ITEM_COLOURS) + 1)].tolist()


def are_states(X: Sequences) -> bool:
    return X.set_sizes.max(initial=0) <= 1


def item_key(X: Sequences, palette: Palette, shows_others: bool = True) -> list[tuple[str, str]]:
    """The name and the colour of each item, and of the sets that hold none of them."""
    named = [(node_name(X.items[code]), colour) for code, colour in palette.items()]
    return [*named, ("none of these", OTHER)] if shows_others and not _holdings(X, palette).all() else named


def item_legend(ax: Axes, X: Sequences, palette: Palette, shows_others: bool = True) -> None:
    key = item_key(X, palette, shows_others)
    side_legend(ax, [Patch(color=c) for _, c in key], [abridge(name, _LEGEND_WIDTH) for name, _ in key])


def _holdings(X: Sequences, palette: Palette) -> NDArray[np.int64]:
    """For each set, a bit for each item of the palette that it holds."""
    bits = np.zeros(len(X.items), np.int64)
    bits[list(palette)] = 1 << np.arange(len(palette))
    return np.concatenate([ragged.row_sums(offsets, bits[codes]) for _, offsets, codes in _in_parts(X)])


def _in_parts(X: Sequences) -> Iterator[tuple[slice, NDArray, NDArray]]:
    """Runs of sets, with their offsets and codes, so that no working array is as long as all the codes."""
    for start, stop in pairwise(ragged.cuts_of(X.set_sizes, _ITEMS_AT_ONCE).tolist()):
        yield slice(start, stop), *ragged.take(X.set_offsets, slice(start, stop), X.codes)


def _opens_a_visit(X: Sequences, periods: NDArray) -> NDArray[np.bool_]:
    """Whether each set is its sequence's first in its period."""
    opens = np.diff(periods, prepend=-2) != 0
    opens[X.sequence_offsets[:-1][X.lengths > 0]] = True
    return opens


def shares_by_period(
    X: Sequences, weights: NDArray, palette: Palette, periods: NDArray, count: int
) -> NDArray:
    """A row for each item; NaN where there is no set. A sequence's sets in one period share its weight."""
    inside = np.flatnonzero(periods >= 0)
    visits = np.cumsum(_opens_a_visit(X, periods))[inside]
    owners, periods, held = (
        ragged.owners(X.sequence_offsets)[inside],
        periods[inside],
        _holdings(X, palette)[inside],
    )
    says = weights[owners] / np.bincount(visits)[visits]
    totals = [np.bincount(periods, says * (held >> bit & 1), count) for bit in range(len(palette))]
    with np.errstate(invalid="ignore"):
        return np.reshape(totals, (-1, count)) / np.bincount(periods, says, count)


def draw_shares(X: Sequences, weights: NDArray, palette: Palette, timeline: Timeline, *, ax: Axes) -> None:
    if not weights.all():
        X, weights = X[weights > 0], weights[weights > 0]
    stacked = are_states(X)
    most = _EVERY_UNIT if timeline.units <= _EVERY_UNIT else _MOST_POINTS
    edges, periods = timeline.periods(X, int(np.clip(np.median(X.lengths), most, 120)) if stacked else most)
    found = shares_by_period(X, weights, palette, periods, len(edges) - 1)
    seen = np.bincount(periods + 1, minlength=len(edges))[1:] > 0
    if stacked:
        tops = np.nan_to_num(found).cumsum(axis=0)
        # Each layer is painted from the ground up, over the higher ones, so that no seam shows.
        for top, colour in [(seen * 1.0, OTHER), *zip(tops[::-1], reversed(palette.values()), strict=True)]:
            ax.stairs(top, edges, fill=True, color=colour, linewidth=0)
    else:
        # In a large group, a point that rests on a sequence or two would only throw the line about.
        visits = np.bincount(periods[_opens_a_visit(X, periods)] + 1, minlength=len(edges))[1:]
        seen &= visits >= min(_FEWEST_FOR_A_POINT, len(X) / 10)
        middles, dots = (edges[:-1] + edges[1:])[seen] / 2, "o" if seen.sum() <= 24 else ""
        # Items that go together have the same line, so later lines are thinner and leave the earlier in view.
        widths = np.linspace(3.2, 1.2, len(palette))
        for line, colour, width in zip(found, palette.values(), widths, strict=True):
            ax.plot(middles, line[seen], color=colour, linewidth=width, marker=dots, markersize=width + 1.2)
    highest = 1 if stacked else 1.04 * (found[:, seen].max(initial=0) or 1)
    ax.set(ylim=(0, highest), ylabel="share")
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0 if highest > 0.09 else 1))
    ax.locator_params("y", nbins=5, steps=[1, 2, 5, 10])
    timeline.label(ax, edges)


def draw_rows(
    X: Sequences, weights: NDArray, palette: Palette, timeline: Timeline, most: int | None = None, *, ax: Axes
) -> None:
    count = min(most or (_ROWS_OF_STATES if are_states(X) else _ROWS_OF_SETS), int(np.count_nonzero(weights)))
    chosen = np.random.default_rng(0).choice(len(X), count, replace=False, p=weights / weights.sum())
    sample = X[np.sort(chosen)]
    # A few sets in a long time need wide periods, or they would be hairlines.
    edges, periods = timeline.periods(
        sample, 240 if timeline.units <= 240 else int(np.clip(3 * np.median(sample.lengths), 60, 240))
    )
    # Each cell has a bit for each leading item, and a lowest one for holding any set.
    cells, inside = np.zeros((count, len(edges) - 1), np.int64), periods >= 0
    where = ragged.owners(sample.sequence_offsets)[inside], periods[inside]
    np.bitwise_or.at(cells, where, _holdings(sample, palette)[inside] << 1 | 1)
    if count > 2:
        bits = (cells[..., None] >> np.arange(len(palette) + 1) & 1).reshape(count, -1)
        cells = cells[leaves_list(linkage(bits.astype(np.float64), "ward", optimal_ordering=count <= 200))]

    kinds, places = np.unique(cells, return_inverse=True)
    height = 1 if count > 200 and are_states(sample) else _SLICES
    painted = np.array([_slices(kind, palette, height) for kind in kinds.tolist()])[
        places.reshape(cells.shape)
    ]
    image = painted.transpose(0, 2, 1, 3).reshape(count * height, -1, 4)
    ax.imshow(image, aspect="auto", interpolation="nearest", extent=(edges[0], edges[-1], count, 0))
    if count <= 60:
        ax.hlines(range(1, count), edges[0], edges[-1], color="white", linewidth=0.7)
    part = f"{count:,} of " * (count < len(X))
    ax.set_yticks([])
    ax.set_ylabel(f"{part}{len(X):,} sequence{'s' * (len(X) > 1)}", labelpad=6)
    timeline.label(ax, edges)


def _slices(cell: int, palette: Palette, height: int) -> NDArray[np.uint8]:
    """The colours of a cell's pixels, from the top."""
    held = [colour for bit, colour in enumerate(palette.values(), 1) if cell >> bit & 1]
    colours = to_rgba_array(held or [OTHER if cell else "white"])
    return (colours[np.arange(height) * len(colours) // height] * 255).round().astype(np.uint8)
