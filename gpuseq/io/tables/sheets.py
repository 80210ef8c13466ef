"""What CSV files and workbooks share: a header that may lie under a title, and cells that people typed."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, takewhile
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpuseq.io.csv_output import clean
from gpuseq.io.options import Options
from gpuseq.io.tables.arrow import Cells, events_of
from gpuseq.io.tables.columns import Column, is_placeholder
from gpuseq.io.tables.events import Events
from gpuseq.io.tables.header import Header, Layout, by_position
from gpuseq.support.text import excerpt

HEADER_WITHIN = 100

# The number of a line or row, and its cells.
Row: TypeAlias = tuple[int, Sequence[str]]


class Top(NamedTuple):
    """The row at the top of a table, and the number of its line or row.

    Attributes:
        fit: Whether the row suits the named columns, then how near it comes, to rank separators or sheets.
        may_be_data: Whether the columns go by position, so that the row need not be a header.
    """

    number: int
    names: Sequence[str]
    fit: tuple[bool, int, int]
    may_be_data: bool = False

    @property
    def suits(self) -> bool:
        return self.fit[0]


def find_top(rows: Iterable[Row], options: Options) -> Top:
    """The first row that has the named columns, or else the one that looks most like a header."""
    cleaned: Iterable[Row] = ((number, list(map(clean, cells))) for number, cells in rows)
    best = Top(0, [], (False, 0, 0))
    if by_position(options) or options.header is False:
        cleaned = [row for row in cleaned if any(row[1])]
        best = _top_by_position(cleaned, options)
        # Numbers that are too large for positions may be names, such as years.
        if best.suits or options.header is False:
            return best
    for number, cells in cleaned:
        if (header := Header(cells)).suits(options):
            return Top(number, cells, (True, 0, 0))
        fit = False, header.count(options), sum(any(map(str.isalpha, cell)) for cell in cells)
        best = Top(number, cells, fit) if fit > best.fit and not best.may_be_data else best
    return best


def _top_by_position(rows: list[Row], options: Options) -> Top:
    """The first row of the table's usual width."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1) or Counter([min(len(rows), 1)])
    width = max(widths) if options.wide else max(sorted(widths, reverse=True), key=widths.__getitem__)
    numbers = [int(number) for name in options.columns for number in re.findall("[0-9]+", str(name))]
    full = [row for row in rows if len(row[1]) == width]
    number, cells = next((row for row in full if sum(map(bool, row[1])) > 1), (0, [""] * width))
    suits = max(numbers, default=0) < width and bool(full)
    # `1,5,a;b;c` has three cells by either separator, but only the commas give it a time.
    time = int(str(options.time)) if suits and str(options.time).isdigit() else None
    timed = time is not None and any(re.search("[0-9]", cells[time]) for _, cells in full)
    return Top(number, cells, (suits, timed, len(full)), True)


def settled(top: Top, rows: list[Row], options: Options) -> tuple[int, Layout]:
    """The number of the last row above the data, which is the header's if there is one, and the columns."""
    if top.may_be_data and not (top.number and options.header):
        unnamed = Header([""] * len(top.names)).layout(options)
        if options.header is False or not top.number or not _is_header(top, rows, unnamed):
            titles = takewhile(lambda row: row[0] < top.number and _is_title(row[1], options), rows)
            return max((number for number, _ in titles), default=0), unnamed
    if not any(top.names):
        raise ValueError("it has no header row that names its columns")
    return top.number, Header(top.names).layout(options)


def _is_title(cells: Sequence[str], options: Options) -> bool:
    """A comment, or words in one cell alone. In a wide table, that may be the id of an empty sequence."""
    first, *others = [cell for cell in map(clean, cells) if cell] or ["#"]
    return first[0] in "#%" or (any(map(str.isalpha, first)) and not others and not options.wide)


def _is_header(top: Top, rows: Iterable[Row], layout: Layout) -> bool:
    """Whether the top row is unlike the data below it, by its time or, with no times, by its other cells."""
    below = [list(map(clean, cells)) for number, cells in rows if number > top.number]
    columns = {at: [row[at] for row in below if at < len(row) and row[at]] for at in layout.positions}
    recurs = {at for at, cells in columns.items() if top.names[at] in cells}
    # pandas heads columns that have no names with their numbers.
    if list(filter(None, top.names)) == list(map(str, range(sum(map(bool, top.names))))):
        for_header, for_data = True, layout.sequence in recurs
    elif layout.time is not None:
        return _heads_numbers(top.names[layout.time], columns[layout.time])
    else:
        # The columns of a wide table are often headed 1, 2, 3 and so on.
        steps = [int(top.names[at]) for at in layout.items if re.fullmatch("[0-9]{1,9}", top.names[at])]
        for_header = set(np.diff(steps)) == {1} or any(
            cells and _heads_numbers(top.names[at], cells) for at, cells in columns.items()
        )
        for_data = bool(recurs) or any(top.names[at][:1].isdigit() for at in columns)
    if for_header == for_data:
        raise ValueError(
            f"its first row, {excerpt(top.names)}, may be a header or data: "
            "pass header=True (--header) or header=False (--no-header)"
        )
    return for_header


def _heads_numbers(cell: str, below: list[str]) -> bool:
    """Whether a cell is a word above cells that all hold digits, and is shaped like none of them.

    So `t1` heads `1362370009`, but `Jan 5 2024` does not head `Feb 15 2024`: both have the shape `a 0 0`.
    """

    def shape(text: str) -> str:
        return re.sub(r"[^\W0-9_]+", "a", re.sub("[0-9]+", "0", text))

    shapes = {shape(text) for text in below if not is_placeholder(text) and text != cell}
    is_word = shape(cell).lstrip("#_").startswith("a") and not is_placeholder(cell)
    return is_word and shape(cell) not in shapes and all("0" in other for other in shapes)


def columns_of(rows: Iterable[Row], layout: Layout) -> dict[int, Cells]:
    """The named columns of rows that Python has parsed."""
    positions = layout.positions
    pick = itemgetter(*positions, 0)
    cells = Column.of(chain.from_iterable(pick(cells) for _, cells in rows))
    codes = cells.codes.reshape(-1, len(positions) + 1).T
    columns = (Column(np.ascontiguousarray(column), cells.values).compact() for column in codes)
    return dict(zip(positions, columns, strict=False))


def sheet_events(
    cells: Mapping[int, Cells], layout: Layout, options: Options, locate: Callable[[int], str]
) -> Events:
    """The events, without the rows that are empty in the named columns or that repeat the header."""
    table = events_of(cells.__getitem__, layout, options, locate)
    table.ids, table.times, table.labels = map(_cleaned, (table.ids, table.times, table.labels))
    table.items = list(map(_cleaned, table.items))
    table.extras = {role: _cleaned(column) for role, column in table.extras.items()}
    positions = [layout.sequence, layout.time, *layout.items]
    columns = zip(positions, [table.ids, table.times, *table.items], strict=True)
    empty, repeated = np.ones(len(table), bool), np.ones(len(table), bool)
    for position, column in columns:
        if position is not None:
            empty &= column.blanks()
            repeated &= isinstance(column, Column) and column.holding(layout.names[position].__eq__)
    for position in set(layout.positions).difference(positions) if empty.any() else ():
        empty &= _cleaned(cells[position]).blanks()
    return table.take(np.flatnonzero(~(empty | repeated))) if empty.any() or repeated.any() else table


def _cleaned(column: Any) -> Any:
    if not isinstance(column, Column) or (texts := list(map(clean, column.values))) == column.values:
        return column
    return column.replaced(text or None for text in texts)
