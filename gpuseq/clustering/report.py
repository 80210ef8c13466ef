"""A summary of clusters as one self-contained HTML page."""

import base64
import io
import os
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.alignment.pathway import Consensus
from gpuseq.alignment.wording import item_names, node_name
from gpuseq.clustering.consensus import consensus
from gpuseq.clustering.summary import Summary
from gpuseq.sequences.labels import number_labels
from gpuseq.support.extras import needs_extra
from gpuseq.support.files import replacing

with needs_extra("plot", "the report"):
    import jinja2
    from matplotlib.axes import Axes
    from matplotlib.colors import to_hex
    from matplotlib.figure import Figure

    from gpuseq import plot
    from gpuseq.plot.canvas import COLOURS, GREY, NOISE, groups
    from gpuseq.plot.groups import Panel, panels, telling_items
    from gpuseq.plot.periods import Timeline
    from gpuseq.plot.timelines import draw_rows, draw_shares, item_key

_POINTS = 1200
"""More sequences than this would be finer than the pixels of the heatmap."""
_SECOND_SUPPORT = 0.25
# Fixed margins halve the time that a figure takes, and line up the axes of all the clusters.
_SIZE, _MARGINS = (4.8, 3), {"right": 0.975, "bottom": 0.155, "top": 0.97}


class Stage(NamedTuple):
    """A run of equal steps of a consensus. Each item has its name, its mean share, and whether it is new."""

    steps: list[int]
    times: list[float]
    items: list[tuple[str, float, bool]]
    gone: list[str]


class Portrait(NamedTuple):
    """The pictures of one group, and the names of their colours."""

    shares: str
    rows: str
    key: list[tuple[str, str]]


def write_report(summary: Summary, path: str | os.PathLike[str], title: str = "sequences") -> None:
    """Write what `gpuseq.cluster` found as a page headed "Clusters of `title`"."""
    with replacing(path) as draft:
        draft.write_text(_page(summary, title), "utf-8", errors="replace")


def _page(summary: Summary, title: str) -> str:
    sampled = summary.labels[summary.sample.rows]
    colours = dict.fromkeys(range(NOISE, len(summary.clusters)), to_hex(GREY))
    for group in groups(*number_labels(sampled, len(sampled))):
        colours[sampled[group.members][0]] = to_hex(group.colour)

    # As many clusters have pictures as can have a colour.
    pictured, timeline = summary.clusters[: len(COLOURS)], Timeline.of(summary.X)
    # Where the measure heeds the gaps between sets, the rows must show them.
    for_rows = Timeline.of(summary.X, for_rows=not summary.measure.is_timed)
    members = {label: cluster.members for label, cluster in enumerate(pictured)}
    if summary.noise:
        members[NOISE] = np.flatnonzero(summary.labels == NOISE)
    telling = [*map(telling_items, pictured), []][: len(members)]
    portraits, pathways = {}, {}
    for label, panel in zip(
        members, panels(summary.X, summary.weights, members.values(), telling), strict=True
    ):
        portraits[label] = _portrait(panel, timeline, for_rows)
        if label != NOISE:
            pathways[label] = _pathway(summary, label, panel)

    # Escaping is automatic, so ids and items can only ever be text.
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"number": "{:,}".format, "percent": "{:.0%}".format, "name": node_name}
    environment.globals |= {"ordered": item_names, "stages": stages, "NOISE": NOISE}
    template = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))
    shown = {"portraits": portraits, "pathways": pathways, "pictures": _overview(summary, sampled, colours)}
    return template.render(
        title=title, summary=summary, X=summary.X, colours=colours, timeline=timeline, **shown
    )


def _portrait(panel: Panel, for_shares: Timeline, for_rows: Timeline) -> Portrait:
    shares = _picture(partial(draw_shares, *panel, for_shares), Figure(_SIZE), _MARGINS | {"left": 0.16})
    rows = _picture(partial(draw_rows, *panel, for_rows), Figure(_SIZE), _MARGINS | {"left": 0.07})
    return Portrait(shares, rows, item_key(panel.X, panel.palette))


def _pathway(summary: Summary, label: int, panel: Panel) -> Consensus:
    """In a loose cluster no step may be held by half, and then a lower support still shows something."""
    if (found := summary.clusters[label].consensus).sets:
        return found
    keywords = {
        name: value for name, value in summary.distances.bulk.items() if name in ("measure", "workers")
    }
    return consensus(panel.X, _SECOND_SUPPORT, weights=panel.weights, **keywords)


def stages(pathway: Consensus) -> list[Stage]:
    found = []
    for run in pathway.runs():
        first, items = run[0], []
        for item in pathway.leading(first):
            share = float(np.mean([pathway.shares[step][item] for step in run]))
            items.append((node_name(item), share, not (first and pathway.holds(first - 1, item))))
        before = pathway.leading(first - 1) if first else []
        gone = [node_name(item) for item in before if not pathway.holds(first, item)]
        times = [] if pathway.times is None else [pathway.times[step] for step in run]
        found.append(Stage(run, times, items, gone))
    return found


def _overview(summary: Summary, sampled: NDArray, colours: dict[int, str]) -> dict[str, str]:
    drawings: dict[str, Callable[..., object]] = {
        name: partial(draw, summary.sample.matrix, sampled, max_sequences=_POINTS)
        for name, draw in (("projection", plot.projection), ("heatmap", plot.heatmap))
    }
    if len(summary.silhouettes):
        drawings["silhouette"] = partial(_draw_silhouettes, summary, colours)
    return {name: _picture(draw, Figure((4.8, 4.2), layout="constrained")) for name, draw in drawings.items()}


def _picture(draw: Callable[..., object], figure: Figure, margins: dict[str, float] | None = None) -> str:
    draw(ax=figure.subplots(gridspec_kw=margins))
    figure.savefig(png := io.BytesIO(), format="png", dpi=150, metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"


def _draw_silhouettes(summary: Summary, colours: dict[int, str], ax: Axes) -> None:
    order = np.lexsort((-summary.silhouettes, summary.labels[summary.scored]))
    values, labels = summary.silhouettes[order], summary.labels[summary.scored[order]]
    present, starts, sizes = np.unique(labels, return_index=True, return_counts=True)
    for label, start, size in zip(present, starts, sizes, strict=True):
        own, edges = values[start : start + size], np.arange(start, start + size + 1)
        ax.fill_betweenx(edges, np.append(own, own[-1]), step="post", color=colours[label], linewidth=0)
    ax.axvline(values.mean(), color="black", linestyle="--", linewidth=1)
    named = sizes > len(labels) / 25
    ax.set_yticks((starts + sizes / 2)[named], present[named])
    ax.set(ylim=(len(labels), 0), xlabel=f"silhouette (mean {values.mean():z.2f})", ylabel="cluster")
