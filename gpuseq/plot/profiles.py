"""Pictures of the sequences themselves: how long they are, and how much they repeat."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpuseq.plot.canvas import axes, classes_of, groups, legend
from gpuseq.sequences import Sequences, ragged
from gpuseq.sequences.packing import SequencesLike, pack
from gpuseq.support.checks import whole_number

MOST_BINS = 80


def lengths(X: SequencesLike, labels: Iterable[Any] | None = None, *, ax: Axes | None = None) -> Axes:
    """A histogram of the number of sets in a sequence, stacked by label (by default, those of `X`)."""
    X = pack(X, labels=labels)
    drawn = groups(*classes_of(X.labels, len(X)))
    # Every bin spans as many whole numbers, or the histogram would show false peaks.
    width = np.ptp(X.lengths) // min(MOST_BINS, max(20, len(X) // 8)) + 1
    edges = np.arange(X.lengths.min(), X.lengths.max() + width + 1, width) - 0.5
    ax = axes(ax)
    handles, below = [], np.zeros(len(edges) - 1)
    for _, colour, members in drawn:
        above = below + np.histogram(X.lengths[members], edges)[0]
        handles.append(ax.stairs(above, edges, baseline=below, fill=True, color=colour, linewidth=0))
        below = above
    legend(ax, handles, drawn)
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    ax.set(xlabel="length, in sets", ylabel="sequences")
    return ax


def recency(
    X: SequencesLike, labels: Iterable[Any] | None = None, *, max_lag: int = 10, ax: Axes | None = None
) -> Axes:
    """The mean Jaccard similarity of a set and the k-th set before it, for k up to `max_lag`, by label.

    A line that falls says that sequences repeat their recent items; a flat one, that they do not.
    """
    whole_number("max_lag", max_lag)
    X = pack(X, labels=labels)
    drawn = groups(*classes_of(X.labels, len(X)))
    if X.lengths.max() < 2:
        raise ValueError("recency needs a sequence of two sets or more")
    ax = axes(ax)
    handles = []
    for _, colour, members in drawn:
        means = mean_jaccard_by_lag(X[members], max_lag)
        handles += ax.plot(np.arange(len(means)) + 1, means, color=colour, marker="o", markersize=4)
    legend(ax, handles, drawn)
    ax.update_datalim([(1, 0)])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="k, in sets back", ylabel="mean Jaccard similarity")
    return ax


def mean_jaccard_by_lag(X: Sequences, max_lag: int) -> NDArray[np.float64]:
    """Means over every set that has a k-th set before it, for k = 1, 2, ... while there is one."""
    sizes, positions = X.set_sizes, ragged.positions(X.sequence_offsets)
    sets = csr_array((np.ones(len(X.codes), bool), X.codes, X.set_offsets), (len(sizes), len(X.items)))
    means = []
    for lag in range(1, min(max_lag, positions.max(initial=0)) + 1):
        shared = np.diff(sets[lag:].multiply(sets[:-lag]).indptr)
        union = sizes[lag:] + sizes[:-lag] - shared
        similarity = np.divide(shared, union, out=np.ones(len(union)), where=union > 0)
        means.append(similarity[positions[lag:] >= lag].mean())
    return np.array(means)
