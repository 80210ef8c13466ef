"""Event tables as people save them: CSV, TSV and Excel workbooks. Every cell is text."""

import csv
import re
import unicodedata
from array import array
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from gpuseq.io.csv_output import unguarded
from gpuseq.io.formats.text import open_text
from gpuseq.io.options import Options
from gpuseq.io.tables.columns import Column, factorize
from gpuseq.io.tables.events import Events

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
HEADER_WITHIN = 100
_UNSEEN = str.maketrans("\u00a0\u202f", "  ", "\u200b\ufeff")

Row = tuple[int, Sequence[str]]


def has_named_columns(path: Path, options: Options) -> bool:
    with open_text(path, options.encoding) as file:
        _, (_, header) = _layout(file, options)
    return options.count_in(header) == len(options.columns)


def read_csv(path: Path, options: Options) -> Events:
    with open_text(path, options.encoding) as file:
        separator, (line, header) = _layout(file, options)
        file.seek(0)
        rows = _csv_rows(islice(file, line, None), separator, line)
        events = _events(header, rows, options, "line")
    events.notes["table"] = f"separated by {SEPARATORS[separator]}, with the header on line {line}"
    return events


def _layout(lines: Iterable[str], options: Options) -> tuple[str, Row]:
    """The separator and header under which the named columns are found."""
    head = list(islice(lines, HEADER_WITHIN))
    headers = {separator: _header(_head_rows(head, separator), options) for separator in SEPARATORS}
    return max(headers.items(), key=lambda entry: _fit(entry[1][1], options))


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
        yield number, [_whole(c) if isinstance(c, float) and c.is_integer() else str(c) for c in cells]


def _whole(number: float) -> str:
    # Past 2**53, int() alone would make up digits that nobody typed.
    return str(int(Decimal(repr(number))))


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
        cell = unicodedata.normalize("NFC", cell).translate(_UNSEEN)
    return unguarded(cell.strip())


def _events(header: Sequence[str], rows: Iterable[Row], options: Options, unit: str) -> Events:
    if not any(header):
        raise ValueError("it has no header row that names its columns")
    options = options.for_header(header)
    positions = options.positions_in(header)
    numbers, pick = array("q"), itemgetter(*(positions[name] for name in options.columns))
    time = positions[options.time]

    def named_cells() -> Iterator[tuple[str, ...]]:
        width, no_time = len(header), ("", header[time])
        for number, cells in rows:
            if len(cells) != width or cells[time].strip() in no_time:
                seen = list(map(_clean, cells))
                # Files that were joined end to end repeat their header.
                if not any(seen) or seen == header:
                    continue
                # Some programs end every row with a separator, but not the header; or the reverse.
                if not numbers and not any([*seen[len(header) :], *header[len(cells) :]]):
                    width = len(cells)
                if len(cells) != width:
                    raise ValueError(
                        f"{unit} {number}: the rows above have {width} cells, and this row {len(cells)}"
                    )
            numbers.append(number)
            yield pick(cells)

    codes, texts = factorize(chain.from_iterable(named_cells()))
    cells = Column(codes, texts).replaced(_clean(text) or None for text in texts)
    by_column = cells.codes.reshape(-1, len(options.columns)).T
    ids, times, *items = (Column(codes, cells.values).compact() for codes in by_column)
    labels = None if options.label is None else items.pop()
    return Events(ids, times, items, labels, lambda row: f"{unit} {numbers[row]}")
