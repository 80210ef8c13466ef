"""The tables of a summary, as cells of text for the terminal and the report alike."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich.cells import cell_len

from gpuseq.alignment.wording import node_name
from gpuseq.clustering.chance import Trial
from gpuseq.clustering.profiles import MOST_OUTCOMES, Outcomes
from gpuseq.clustering.segments import NOISE
from gpuseq.support.text import visible

if TYPE_CHECKING:
    from gpuseq.clustering.summary import Cluster

_LISTED_ROWS, _LISTED_TRAITS, _NAME_WIDTH = 20, 3, 40


class Table(NamedTuple):
    """`ends_in_words` says that the last column is text and not figures."""

    caption: str
    header: list[str]
    rows: list[list[str]]
    ends_in_words: bool = False

    def __str__(self) -> str:
        # The last row may be the total, or the one that was chosen.
        lines = [self.header, *self.rows[:_LISTED_ROWS], *self.rows[_LISTED_ROWS:][-1:]]
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        widths[-1] *= not self.ends_in_words
        text = [
            "  ".join(" " * (width - cell_len(cell)) + cell for cell, width in zip(line, widths, strict=True))
            for line in lines
        ]
        if (hidden := len(self.rows) + 1 - len(lines)) > 0:
            text.insert(-1, f"and {hidden:,} more")
        return "\n".join([f"{self.caption}:"] * bool(self.caption) + [line.rstrip() for line in text])


def trial_table(trials: Sequence[Trial], chosen: int, caption: str) -> Table:
    rows = [
        [
            str(t.clusters),
            percent(t.explained),
            percent(t.chance),
            f"{t.ratio:.2f}",
            "chosen" * (t.clusters == chosen),
        ]
        for t in trials
    ]
    return Table(caption, ["clusters", "explained", "shuffled", "ratio", ""], rows, True)


def cluster_table(clusters: Sequence["Cluster"]) -> Table | None:
    rows = []
    for label, cluster in enumerate(clusters):
        traits = cluster.traits[:_LISTED_TRAITS]
        items = ", ".join(
            f"{node_name(item)[:_NAME_WIDTH]} ({inside:.0%}, {outside:.0%})"
            for item, inside, outside in traits
        )
        figures = f"{cluster.size:,}", f"{cluster.share:.0%}", f"{cluster.mean_length:.1f}"
        rows.append([str(label), *figures, f"{cluster.stability:.2f}", items or "none"])
    header = [
        "cluster",
        "size",
        "share",
        "length",
        "stability",
        "items that set it apart (held inside, outside)",
    ]
    return Table("", header, rows, True) if rows else None


def outcome_table(outcomes: Outcomes, groups: dict[str, NDArray]) -> Table:
    """A row for each of the `groups`, the last of which holds all the sequences."""
    if outcomes.values is not None:
        means = ((name, outcomes.mean(rows)) for name, rows in groups.items())
        cells = [[name, "" if math.isnan(mean) else _rounded(mean)] for name, mean in means]
        return Table("Outcomes", ["cluster", "mean label"], cells)
    shares = [outcomes.shares(rows) for rows in groups.values()]
    has_others = len(shares[-1]) > MOST_OUTCOMES
    common = set(sorted(shares[-1], key=shares[-1].__getitem__, reverse=True)[: MOST_OUTCOMES - has_others])
    shown = [name for name in shares[-1] if name in common]
    cells = []
    for group, own in zip(groups, shares, strict=True):
        others = [sum(share for name, share in own.items() if name not in common)] * has_others
        cells.append([group, *(f"{share:.0%}" for share in [*(own.get(name, 0) for name in shown), *others])])
    names = map(shown_label, shown)
    return Table(
        "Outcomes, as shares of each cluster", ["cluster", *names, *["(others)"] * has_others], cells
    )


def placement_table(labels: NDArray, count: int) -> Table:
    """How many sequences went to each of `count` clusters, and to none."""
    sizes = np.roll(np.bincount(labels - NOISE, minlength=count + 1), NOISE).tolist()
    rows = [
        [str(label), f"{size:,}", f"{size / max(len(labels), 1):.0%}"]
        for label, size in zip([*range(count), NOISE], sizes, strict=True)
    ]
    caption = f"{counted(len(labels), 'sequence')}, of which {sizes[-1]:,} fit no cluster (-1)"
    return Table(caption, ["cluster", "size", "share"], rows)


def shown_label(label: object) -> str:
    return "(missing)" if label is None else visible(str(label))[:_NAME_WIDTH]


def percent(share: float) -> str:
    """With two decimals under 10%, where clusters of real data and of shuffled data often both lie."""
    return f"{share:z.2%}" if share < 0.1 else f"{share:.1%}"


def _rounded(mean: float) -> str:
    return f"{mean:,.0f}" if abs(mean) >= 1000 else f"{mean:.4g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
