"""Event tables as people save them: CSV, TSV and Excel workbooks. Every cell is text."""

import csv
import re
import unicodedata
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from gpuseq.io.columns import Column, factorize
from gpuseq.io.events import Events
from gpuseq.io.options import Options
from gpuseq.io.spreadsheet import unguarded
from gpuseq.io.text import open_text

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
HEADER_WITHIN = 100

Row = tuple[int, Sequence[str]]


def read_csv(path: Path, options: Options) -> Events:
    with open_text(path, options.encoding) as file:
        head = list(islice(file, HEADER_WITHIN))
        headers = {s: _header(_head_rows(head, s), options) for s in SEPARATORS}
        separator = max(headers, key=lambda s: _fit(headers[s][1], options))
        line, header = headers[separator]
        rows = _csv_rows(chain(head[line:], file), separator, line)
        events = _events(header, rows, options, "line")
    events.notes["table"] = f"separated by {SEPARATORS[separator]}, with the header on line {line}"
    return events


def _head_rows(lines: list[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error:
        return


def _csv_rows(lines: Iterable[str], separator: str, above: int) -> Iterator[Row]:
    # Only the strict reader notices a stray quote, which would swallow rows; but it also
    # refuses spaces after a closing quote.
    padding = re.compile(f'(?<!")" +(?=[{separator}]|$)')
    lines = (padding.sub('"', line) if '" ' in line else line for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = above + 1
    try:
        for cells in reader:
            yield line, cells
            line = above + 1 + reader.line_num
    except csv.Error as error:
        raise ValueError(f"line {line}: a quote is not closed where it should be ({error})") from None


def read_xlsx(path: Path, options: Options) -> Events:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            names = [name for name in book.sheet_names if options.sheet in (None, name)]
            if not names:
                raise ValueError(f"it has no sheet {options.sheet!r}; its sheets are {book.sheet_names}")
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                for name in names
            }
    except CalamineError as error:
        raise ValueError(f"it is not a whole Excel workbook: {error}") from None
    headers = {name: _header(_sheet_rows(rows[:HEADER_WITHIN], 0), options) for name, rows in sheets.items()}
    name = max(names, key=lambda name: _fit(headers[name][1], options))
    row, header = headers[name]
    options = options.for_header(header)
    options.positions_in(header)
    if len(rivals := [n for n in names if options.count_in(headers[n][1]) == len(options.columns)]) > 1:
        raise ValueError(f"the sheets {rivals} all have these columns: choose one with sheet= (--sheet)")
    events = _events(header, _sheet_rows(sheets[name][row:], row), options, "row")
    events.notes["table"] = f"sheet {name!r}, with the header in row {row}"
    return events


def _sheet_rows(rows: Iterable[Sequence[Any]], above: int) -> Iterator[Row]:
    """A workbook holds every number as a float, and shows a whole one without its point."""
    for number, cells in enumerate(rows, above + 1):
        yield number, [str(int(c) if isinstance(c, float) and c.is_integer() else c) for c in cells]


def _header(rows: Iterable[Row], options: Options) -> Row:
    """The header is the first row with the most of the named columns, or failing that the most cells."""
    cleaned = ((number, list(map(_clean, cells))) for number, cells in rows)
    return max(cleaned, key=lambda row: _fit(row[1], options), default=(0, []))


def _fit(cells: Sequence[str], options: Options) -> tuple[int, int]:
    options = options.for_header(cells)
    found = options.count_in(cells)
    return found, 0 if 0 < found == len(options.columns) else sum(any(map(str.isalpha, c)) for c in cells)


def _clean(cell: str) -> str:
    """What cannot be seen in a spreadsheet makes no difference: padding, no-break spaces, how é is coded."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell).replace("\u00a0", " ").replace("\u202f", " ")
    return unguarded(cell.strip())


def _events(header: Sequence[str], rows: Iterable[Row], options: Options, unit: str) -> Events:
    if not any(header):
        raise ValueError("it has no header row that names its columns")
    options = options.for_header(header)
    positions = options.positions_in(header)
    numbers, width = array("q"), len(header)
    pick = itemgetter(*(positions[name] for name in options.columns))

    def named_cells() -> Iterator[tuple[str, ...]]:
        for number, cells in rows:
            if "".join(cells).strip():
                if len(cells) != width:
                    raise ValueError(
                        f"{unit} {number}: the header has {width} cells, and this row {len(cells)}"
                    )
                numbers.append(number)
                yield pick(cells)

    codes, texts = factorize(chain.from_iterable(named_cells()))
    cells = Column(codes, texts).replaced(_clean(text) or None for text in texts)
    by_column = cells.codes.reshape(-1, len(options.columns)).T
    ids, times, *items = (Column(codes, cells.values).compact() for codes in by_column)
    labels = None if options.label is None else items.pop()
    return Events(ids, times, items, labels, lambda row: f"{unit} {numbers[row]}")
