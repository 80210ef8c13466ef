"""A summary of clusters as one self-contained HTML page."""

import base64
import io
import os
from collections.abc import Callable
from functools import partial
from importlib.resources import files

import numpy as np

from gpuseq.alignment.wording import item_names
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
    from gpuseq.plot.canvas import GREY, groups


def write_report(summary: Summary, path: str | os.PathLike[str], title: str = "sequences") -> None:
    """Write what `gpuseq.cluster` found as a page headed "Clusters of `title`"."""
    with replacing(path) as draft:
        draft.write_text(_page(summary, title), "utf-8", errors="replace")


def _page(summary: Summary, title: str) -> str:
    distances, labels = summary.distances, summary.labels
    colours = np.full(len(labels), to_hex(GREY))
    for group in groups(*number_labels(labels, len(labels))):
        colours[group.members] = to_hex(group.colour)

    data = distances.matrix if distances.at_hand else distances.X
    pictures = {
        name: _picture(partial(draw, data, labels, **distances.bulk))
        for name, draw in (("heatmap", plot.heatmap), ("projection", plot.projection))
    }
    if len(summary.silhouettes):
        pictures["silhouette"] = _picture(partial(_draw_silhouettes, summary, colours))

    # Escaping is automatic, so ids and items can only ever be text.
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"number": "{:,}".format, "percent": "{:.0%}".format}
    template = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))
    return template.render(
        title=title, summary=summary, X=distances.X, colours=colours, pictures=pictures, ordered=item_names
    )


def _picture(draw: Callable[..., object]) -> str:
    figure, png = Figure(figsize=(4.8, 4.2), layout="constrained"), io.BytesIO()
    draw(ax=figure.subplots())
    figure.savefig(png, format="png", dpi=150, metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"


def _draw_silhouettes(summary: Summary, colours: np.ndarray, ax: Axes) -> None:
    order = np.lexsort((-summary.silhouettes, summary.labels[summary.scored]))
    values, rows = summary.silhouettes[order], summary.scored[order]
    for colour in np.unique(colours[rows]):
        ax.stairs(values * (colours[rows] == colour), orientation="horizontal", fill=True, color=colour)
    ax.axvline(values.mean(), color="black", linestyle="--", linewidth=1)
    present, starts, sizes = np.unique(summary.labels[rows], return_index=True, return_counts=True)
    named = sizes > len(rows) / 25
    ax.set_yticks((starts + sizes / 2)[named], present[named])
    ax.set(ylim=(len(rows), 0), xlabel=f"silhouette (mean {values.mean():.2f})", ylabel="cluster")
