"""An alignment's steps as a table: in text, in HTML, and as rows of plain cells.

Small sets with no times get a column each. Any others get a few lines each, which sort their items into
those that are shared and those that are not.
"""

import textwrap
from collections.abc import Iterator, Sequence
from html import escape
from typing import Any

from rich.cells import cell_len, set_cell_size

from gpuseq.alignment.wording import BOTH, ONLY_A, ONLY_B, RELATED, Line, item_names

HEADER = ("step", "op", "a", "b", "cost", BOTH, RELATED, ONLY_A, ONLY_B)
_HEADINGS = ("", "a", "b", "cost")
_ABSENT = "-"
_CELL_WIDTH = 30
_GAP = "  "
_HANGING = 'style="padding-left:1em;text-indent:-1em"'
_TINTS = {"keep": "#80808000", "replace": "#e69f0030", "insert": "#009e7330", "delete": "#d55e0030"}
_GROUP_TINTS = {BOTH: "#80808030", RELATED: "#9467bd40", ONLY_A: "#f4a58260", ONLY_B: "#92c5de60"}


def as_text(title: str, lines: Sequence[Line], width: int) -> str:
    sections = _text_columns(lines, width) if _fit_in_columns(lines) else _text_rows(lines, width)
    return "\n\n".join([title, *map("\n".join, sections)])


def as_html(title: str, lines: Sequence[Line]) -> str:
    """Items that both sets hold are bold."""
    rows = _html_columns(lines) if _fit_in_columns(lines) else _html_rows(lines)
    body = "".join(f"<tr>{''.join(row)}</tr>" for row in rows)
    caption = f'<caption style="caption-side:top;text-align:left">{escape(title)}</caption>'
    return (
        f'<div style="overflow-x:auto"><table style="border-collapse:collapse">{caption}{body}</table></div>'
    )


def as_page(title: str, table: str) -> str:
    """A file of its own for the HTML of a table."""
    head = f'<!DOCTYPE html>\n<meta charset="utf-8">\n<title>{escape(title)}</title>\n'
    return f'{head}<body style="font:14px system-ui,sans-serif"><h3>{escape(title)}</h3>\n{table}\n'


def as_records(lines: Sequence[Line]) -> list[dict[str, Any]]:
    records = []
    for number, line in enumerate(lines, 1):
        places, groups = (
            (place and str(place) for place in line.places),
            map(", ".join, line.groups().values()),
        )
        records.append(
            dict(zip(HEADER, (number, line.step.op, *places, line.step.cost, *groups), strict=True))
        )
    return records


def _fit_in_columns(lines: Sequence[Line]) -> bool:
    return not any(
        line.is_timed or line.related or max(map(cell_len, _sets(line))) > _CELL_WIDTH for line in lines
    )


def _sets(line: Line, as_markup: bool = False) -> Iterator[str]:
    step = line.step
    for place, own in zip(line.places, (step.removed, step.added), strict=True):
        names = item_names(step.kept | own)
        if as_markup:
            names = {item: _marked(name, item in step.kept) for item, name in names.items()}
        yield _ABSENT if place is None else "{" + ", ".join(names.values()) + "}"


def _marked(name: str, is_shared: bool) -> str:
    return f"<b>{escape(name)}</b>" if is_shared else escape(name)


def _text_columns(lines: Sequence[Line], width: int) -> Iterator[list[str]]:
    """Steps that do not fit in `width` continue in a section below."""
    sections: list[list[Sequence[str]]] = []
    room = 0
    for line in lines:
        column = line.step.op, *_sets(line), f"{line.step.cost:.4g}"
        needed = len(_GAP) + max(map(cell_len, column))
        if needed > room:
            sections.append([_HEADINGS])
            room = width - max(map(len, _HEADINGS))
        sections[-1].append(column)
        room -= needed
    return (_padded(list(zip(*section, strict=True))) for section in sections)


def _text_rows(lines: Sequence[Line], width: int) -> Iterator[list[str]]:
    header, *headings = _padded(
        [HEADER[:5], *(_heading(number, line) for number, line in enumerate(lines, 1))]
    )
    indent = " " * header.index("op")
    for number, (line, heading) in enumerate(zip(lines, headings, strict=True)):
        section = [heading] if number else [header, heading]
        for group, names in line.groups().items():
            margin = f"{indent}{group:{len(ONLY_A)}}{_GAP}"
            # A match through an ancestor is a small list itself, so each starts a line.
            lists = [[name] for name in names] if group == RELATED else [names]
            for text in (text for own in lists for text in _folded(own, width - len(margin))):
                section.append(margin + text)
                margin = " " * len(margin)
        yield section


def _heading(number: int, line: Line) -> tuple[str, ...]:
    return (
        str(number),
        line.step.op,
        *(str(place or _ABSENT) for place in line.places),
        f"{line.step.cost:.4g}",
    )


def _padded(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    return [_GAP.join(map(set_cell_size, row, widths)).rstrip() for row in rows]


def _folded(names: list[str], width: int) -> list[str]:
    """A list with commas, on lines that break between names. Only a name wider than a line is split."""
    folded: list[str] = []
    for name in [f"{name}," for name in names[:-1]] + names[-1:]:
        if folded and cell_len(folded[-1]) + cell_len(name) < width:
            folded[-1] += f" {name}"
        else:
            folded += textwrap.wrap(
                name, max(width, 10), subsequent_indent=_GAP, break_long_words=False, break_on_hyphens=False
            )
    return folded


def _html_columns(lines: Sequence[Line]) -> list[list[str]]:
    rows = [[f"<th>{heading}</th>"] for heading in _HEADINGS]
    for line in lines:
        cells = line.step.op, *_sets(line, as_markup=True), f"{line.step.cost:.4g}"
        for row, content in zip(rows, cells, strict=True):
            row.append(_cell(content, f"background:{_TINTS[line.step.op]}"))
    return rows


def _html_rows(lines: Sequence[Line]) -> list[list[str]]:
    grouped = [line.groups() for line in lines]
    shown = [group for group in _GROUP_TINTS if group != RELATED or any(own[group] for own in grouped)]
    rows = [[_cell(heading, tag="th") for heading in (*HEADER[:5], *shown)]]
    for number, (line, groups) in enumerate(zip(lines, grouped, strict=True), 1):
        rows.append([_cell(text, "white-space:nowrap") for text in _heading(number, line)])
        for group in shown:
            names = "".join(f"<div {_HANGING}>{_marked(name, group == BOTH)}</div>" for name in groups[group])
            rows[-1].append(_cell(names, f"background:{_GROUP_TINTS[group]}" if names else ""))
    return rows


def _cell(markup: str, style: str = "", tag: str = "td") -> str:
    plain = "text-align:left;vertical-align:top;padding:.2em .6em;border-top:1px solid #8884"
    return f'<{tag} style="{plain};{style}">{markup}</{tag}>'
