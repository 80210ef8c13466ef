"""An alignment's steps as a table, a column to a step: in text and in HTML."""

from collections.abc import Hashable, Iterator, Sequence
from html import escape
from itertools import zip_longest
from typing import TYPE_CHECKING

from rich.cells import cell_len, set_cell_size

from gpuseq.support.text import item_name

if TYPE_CHECKING:
    from gpuseq.alignment import Step

_HEADINGS = ("", "a", "b", "cost")
_ABSENT = "-"
_CELL_WIDTH = 30
_GAP = "  "
_TINTS = {"keep": "#80808000", "replace": "#e69f0030", "insert": "#009e7330", "delete": "#d55e0030"}


def item_names(items: frozenset) -> dict[Hashable, str]:
    """The items in order, each with a name that is safe on a terminal and cannot be read as two items."""
    try:
        ordered = sorted(items)
    except TypeError:
        ordered = sorted(items, key=repr)
    return {item: item_name(item) for item in ordered}


def as_text(title: str, steps: Sequence["Step"], width: int) -> str:
    """Steps that do not fit in `width` continue in a section below, and a large set wraps in its column."""
    headings = [[heading] for heading in _HEADINGS]
    margin = _width(headings)
    sections: list[list[list[list[str]]]] = []
    room = 0
    for step in steps:
        sets = ([_ABSENT] if names is None else _fold(list(names.values())) for names in _sides(step))
        column = [[step.op], *sets, [f"{step.cost:.4g}"]]
        needed = len(_GAP) + _width(column)
        if needed > room:
            sections.append([headings])
            room = width - margin
        sections[-1].append(column)
        room -= needed
    return "\n\n".join([title, *("\n".join(_lines(section)) for section in sections)])


def as_html(title: str, steps: Sequence["Step"]) -> str:
    """Items that both sets hold are bold."""
    rows = [[f"<th>{heading}</th>"] for heading in _HEADINGS]
    for step in steps:
        sets = (_ABSENT if names is None else _marked(names, step.kept) for names in _sides(step))
        for row, content in zip(rows, (step.op, *sets, f"{step.cost:.4g}"), strict=True):
            row.append(f'<td style="text-align:left;background:{_TINTS[step.op]}">{content}</td>')
    body = "".join(f"<tr>{''.join(row)}</tr>" for row in rows)
    caption = f'<caption style="caption-side:top;text-align:left">{escape(title)}</caption>'
    return f'<div style="overflow-x:auto"><table>{caption}{body}</table></div>'


def _sides(step: "Step") -> list[dict[Hashable, str] | None]:
    sides = (step.position_a, step.removed), (step.position_b, step.added)
    return [None if position is None else item_names(step.kept | own) for position, own in sides]


def _marked(names: dict[Hashable, str], kept: frozenset) -> str:
    shown = (f"<b>{escape(name)}</b>" if item in kept else escape(name) for item, name in names.items())
    return "{" + ", ".join(shown) + "}"


def _fold(names: list[str]) -> list[str]:
    lines = ["{" + "".join(names[:1])]
    for name in names[1:]:
        if cell_len(f"{lines[-1]}, {name},") <= _CELL_WIDTH:
            lines[-1] += f", {name}"
        else:
            lines[-1:] = f"{lines[-1]},", f" {name}"
    lines[-1] += "}"
    return lines


def _width(column: list[list[str]]) -> int:
    return max(cell_len(line) for cell in column for line in cell)


def _lines(section: list[list[list[str]]]) -> Iterator[str]:
    widths = [_width(column) for column in section]
    for cells in zip(*section, strict=True):
        for parts in zip_longest(*cells, fillvalue=""):
            yield _GAP.join(map(set_cell_size, parts, widths)).rstrip()
