"""Pictures of the distances among many sequences.

Each takes sequences or their distance matrix. A picture has room for a few thousand sequences, so each
draws a sample, and reads or computes no distance outside it.
"""

import inspect
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import NDArray
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from gpuseq.measure import MeasureLike
from gpuseq.pairwise import cdist
from gpuseq.plot.canvas import GREY, axes, classes_of, groups, shorten, side_legend
from gpuseq.plot.scaling import scaled_to_plane
from gpuseq.sequences.packing import SequencesLike, pack
from gpuseq.support.checks import whole_number

MOST_TICKS = 25
_LEAST_POINTS = 10


@dataclass
class Sample:
    """The distances among some of `total` sequences, class after class."""

    matrix: NDArray[np.float64]
    names: list[Any]
    classes: NDArray[np.intp]
    total: int

    @property
    def caption(self) -> str:
        part = f"{len(self.matrix):,} of " if len(self.matrix) < self.total else ""
        return f"{part}{self.total:,} sequence{'s' * (self.total > 1)}"


def _as_matrix(data: Any) -> Any:
    """An array of numbers as a square matrix, or None for sequences. A Zarr array stays on disk."""
    if getattr(data, "ndim", 0) not in (1, 2):
        return None
    matrix = data if hasattr(data, "oindex") else np.asarray(data)
    if matrix.dtype.kind not in "fiu":
        return None
    if matrix.ndim == 1 and matrix.dtype.kind == "f":
        return squareform(matrix, checks=False)
    if matrix.shape != (matrix.shape[0],) * 2:
        raise ValueError(f"a distance matrix must be square, not of shape {matrix.shape}")
    return matrix


def _sample(
    data: Any, labels: Iterable[Any] | None, measure: MeasureLike, most: int, bulk: dict, least: int = 0
) -> Sample:
    """Each class that will have a colour gets at `least` so many places, beside its share of the `most`."""
    whole_number("max_sequences", most)
    # With a matrix there is no call of `cdist` to refuse a stray keyword.
    inspect.signature(cdist).bind_partial(**bulk)
    if hasattr(data, "tocsr"):
        raise TypeError("a sparse graph lacks most distances: pass the sequences, or their full matrix")
    given = _as_matrix(data)
    data = pack(data, labels=labels) if given is None else given
    labels = data.labels if given is None else labels
    total = data.shape[0]
    names, classes = classes_of(labels, total)

    # Sorted by class, every n-th row keeps the classes' shares. Within a class the order is random.
    by_class = np.lexsort((np.random.default_rng(0).random(total), classes))
    rows = by_class[np.linspace(0, total - 1, min(most, total), dtype=int)]
    if least and most < total:
        for group in groups(names, classes):
            if group.members[rows].sum() < least:
                rows = np.union1d(rows, by_class[group.members[by_class]][:least])
    rows = rows[np.lexsort((rows, classes[rows]))]
    matrix = cdist(data[rows], measure=measure, **bulk) if given is None else given[np.ix_(rows, rows)]
    if not np.isfinite(matrix).all():
        raise ValueError("the distance matrix holds NaN or infinite values")
    return Sample(np.asarray(matrix, np.float64), names, classes[rows], total)


def heatmap(
    data: SequencesLike | NDArray,
    labels: Iterable[Any] | None = None,
    *,
    measure: MeasureLike = "edit",
    max_sequences: int = 2000,
    ax: Axes | None = None,
    **bulk: Any,
) -> Axes:
    """The distance matrix, ordered by label, and within a label so that close sequences are adjacent.

    Args:
        data: Sequences, or their distances from `cdist` or `pdist`, in memory or in a Zarr store.
        labels: A class or cluster for each sequence; by default, the labels that `data` holds.
        measure: The measure, where `data` is sequences.
        max_sequences: From more than this, a sample is drawn that keeps the labels' shares.
        ax: The axes to draw on.
        bulk: `backend`, `workers` or `progress`, for `cdist`.
    """
    sample = _sample(data, labels, measure, max_sequences, bulk)
    present, starts, sizes = np.unique(sample.classes, return_index=True, return_counts=True)
    spans = [slice(start, start + size) for start, size in zip(starts, sizes, strict=True)]
    order = np.concatenate([span.start + _tree_order(sample.matrix[span, span]) for span in spans])

    # A few outliers, or the diagonal, would squeeze every other distance into one shade.
    low, high = np.percentile(_pairs(sample.matrix), [1, 99]) if len(order) > 20 else (None, None)
    low, high = (None, None) if low == high else (low, high)
    ax = axes(ax)
    image = ax.imshow(sample.matrix[np.ix_(order, order)], vmin=low, vmax=high, interpolation_stage="data")
    ax.figure.colorbar(image, ax=ax, label="distance", extend="neither" if low is None else "both")

    named = (sizes * MOST_TICKS >= len(order)) & (len(present) > 1)
    ticks, names = (starts + (sizes - 1) / 2)[named], [shorten(sample.names[n]) for n in present[named]]
    ax.set_xticks(ticks, names, parse_math=False, rotation=90 * any(len(name) > 3 for name in names))
    ax.set_yticks(ticks, names, parse_math=False)
    borders = np.union1d(starts[named], (starts + sizes)[named])
    for border in borders[(borders > 0) & (borders < len(order))] - 0.5:
        ax.axhline(border, color="white", linewidth=0.8)
        ax.axvline(border, color="white", linewidth=0.8)
    ax.set_xlabel(sample.caption)
    return ax


def projection(
    data: SequencesLike | NDArray,
    labels: Iterable[Any] | None = None,
    *,
    measure: MeasureLike = "edit",
    max_sequences: int = 2000,
    ax: Axes | None = None,
    **bulk: Any,
) -> Axes:
    """The sequences as points in a plane, by multidimensional scaling. Arguments as in `heatmap`."""
    sample = _sample(data, labels, measure, max_sequences, bulk, least=_LEAST_POINTS)
    if not np.allclose(sample.matrix, sample.matrix.T):
        raise ValueError("a projection needs a symmetric measure, and these distances are asymmetric")
    points, drawn = scaled_to_plane(sample.matrix), groups(sample.names, sample.classes)
    # Points are drawn in random order, so that no group covers another. The smaller a group, the likelier
    # its points are to come late. Grey ones come first.
    colours, turns = np.empty(len(points), object), np.random.default_rng(0).random(len(points))
    for _, colour, members in drawn:
        colours[members] = colour
        turns[members] = 1 - turns[members] * members.mean() ** 0.5 - (colour == GREY)
    order, area = np.argsort(turns), float(np.clip(9000 / len(points), 6, 36))
    ax = axes(ax)
    ax.scatter(points[order, 0], points[order, 1], s=area, c=colours[order].tolist(), alpha=0.8, linewidths=0)
    if len(drawn) > 1:
        dots = [Line2D([], [], color=group.colour, marker="o", linestyle="") for group in drawn]
        side_legend(ax, dots, [group.name for group in drawn], handlelength=0.6)
    ax.set_aspect("equal", adjustable="datalim")
    ax.set(xlabel=f"MDS 1 ({sample.caption})", ylabel="MDS 2")
    return ax


def distances(
    data: SequencesLike | NDArray,
    labels: Iterable[Any] | None = None,
    *,
    measure: MeasureLike = "edit",
    max_sequences: int = 2000,
    ax: Axes | None = None,
    **bulk: Any,
) -> Axes:
    """A histogram of distances; with labels, of those within and between them. Arguments as in `heatmap`."""
    sample = _sample(data, labels, measure, max_sequences, bulk)
    if len(sample.matrix) < 2:
        raise ValueError("a histogram of distances needs two sequences or more")
    values, within = _pairs(sample.matrix), _pairs(sample.classes[:, None] == sample.classes)
    span = values.min(), values.max()
    ax = axes(ax)
    for name, part in ("same label", values[within]), ("different labels", values[~within]):
        if len(part):
            counts, edges = np.histogram(part, 60, span)
            ax.stairs(counts / len(part), edges, fill=True, alpha=0.6, label=name)
    if 0 < within.sum() < len(within):
        ax.legend(fontsize="small")
    ax.set(xlabel=f"distance ({sample.caption})", ylabel="share of pairs")
    return ax


def _pairs(matrix: NDArray) -> NDArray:
    return matrix[~np.eye(len(matrix), dtype=bool)]


def _tree_order(matrix: NDArray) -> NDArray:
    if len(matrix) < 3:
        return np.arange(len(matrix))
    return leaves_list(linkage(squareform(matrix + matrix.T, checks=False), "average"))
