"""What the plots share: axes, groups of sequences, their colours and their legend."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from numpy.typing import NDArray

from gpuseq.sequences.labels import number_labels
from gpuseq.support.text import visible

# The dark shades, then the light ones, without the greys.
COLOURS = [
    to_hex(matplotlib.colormaps["tab20"](n)) for n in (*range(0, 20, 2), *range(1, 20, 2)) if n // 2 != 7
]
# Items have other colours than groups, so that neither is taken for the other: Paul Tol's muted scheme, which
# colour-blind readers can tell apart, and then lighter ones.
ITEM_COLOURS = [
    "#332288",
    "#cc6677",
    "#ddcc77",
    "#117733",
    "#88ccee",
    "#882255",
    "#44aa99",
    "#999933",
    "#aa4499",
]
ITEM_COLOURS += [
    "#ee8866",
    "#77aadd",
    "#bbcc33",
    "#ffaabb",
    "#555555",
    "#aaeedd",
    "#885522",
    "#bbaaee",
    "#000000",
]
GREY = "0.7"
NOISE = -1
CHARACTERS_PER_INCH, NAME_WIDTH = 15, 60


class Group(NamedTuple):
    name: str
    colour: str
    members: NDArray[np.bool_]


def axes(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    if ax is not None:
        return ax
    # pyplot may open windows, so it is not loaded for a caller who brings axes, as a server does.
    from matplotlib import pyplot

    return pyplot.subplots(figsize=size, layout="constrained")[1]


def save(draw: Callable[[], Axes], path: Path, title: str) -> None:
    """For a command: write the new figure that `draw` makes, and open no window."""
    matplotlib.use("agg")
    from matplotlib import pyplot

    draw().figure.suptitle(abridge(title, 100), fontsize="medium", parse_math=False)
    pyplot.savefig(path, dpi=120)
    pyplot.close()


def inches(ax: Axes) -> tuple[float, float]:
    """The width and the height of the axes, before any layout engine has moved them."""
    box = ax.get_window_extent()
    return box.width / ax.figure.dpi, box.height / ax.figure.dpi


def classes_of(labels: Iterable[Any] | None, count: int) -> tuple[list[Any], NDArray[np.intp]]:
    if not count:
        raise ValueError("there are no sequences to draw")
    return ([None], np.zeros(count, np.intp)) if labels is None else number_labels(labels, count)


def shorten(value: object, width: int = 24) -> str:
    text = visible(" ".join(str(value).split()))
    return text if len(text) <= width else text[: width - 1] + "…"


def abridge(item: object, width: int = NAME_WIDTH) -> str:
    """An item's name without its middle, since names of drugs and products often differ only at the end."""
    text = visible(" ".join(str(item).split()))
    return text if len(text) <= width else f"{text[: width - 1 - width // 3]}…{text[-(width // 3) :]}"


def groups(names: list[Any], classes: NDArray) -> list[Group]:
    """A colour for each of the largest classes. The others share grey; so does -1, DBSCAN's noise."""
    sizes = np.bincount(classes, minlength=len(names))
    present = [number for number in np.argsort(-sizes, kind="stable") if sizes[number]]
    coloured = sorted([number for number in present if names[number] != NOISE][: len(COLOURS)])
    found = [
        Group(shorten(names[n]), colour, classes == n) for n, colour in zip(coloured, COLOURS, strict=False)
    ]
    if rest := sorted(set(present) - set(coloured)):
        name = shorten(names[rest[0]]) if len(rest) == 1 else f"{len(rest):,} others"
        found.append(Group(name, GREY, np.isin(classes, rest)))
    return found


def name_rows(ax: Axes, names: list[str], first: int = 0) -> None:
    """Write names beside the rows, which lie at `first`, `first + 1` and so on."""
    # On a small figure, long names would leave no room for the picture.
    width = int(np.clip(inches(ax)[0] * CHARACTERS_PER_INCH * 0.6, 12, NAME_WIDTH))
    size = np.clip(60 * inches(ax)[1] / len(names), 5, 8)
    shown = [abridge(name, width) for name in names]
    ax.set_yticks(range(first, first + len(names)), shown, fontsize=size, parse_math=False)


def legend(ax: Axes, handles: list[Any], drawn: list[Group], **style: Any) -> None:
    if len(drawn) > 1:
        side_legend(ax, handles, [group.name for group in drawn], len(drawn) > 4, **style)


def side_legend(ax: Axes, handles: list[Any], names: list[str], outside: bool = True, **style: Any) -> None:
    # A legend may hide the data, but only a layout engine makes room for it beside the axes.
    if outside and ax.figure.figure.get_layout_engine():
        style |= {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    for text in ax.legend(handles, names, fontsize="small", ncols=1 + len(names) // 13, **style).get_texts():
        text.set_parse_math(False)
