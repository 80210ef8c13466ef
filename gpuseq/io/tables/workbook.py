"""Excel and OpenDocument workbooks. Every cell reads as text, as it would from a CSV file."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import chain, islice, product
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from gpuseq.io.options import Options
from gpuseq.io.tables.events import Events
from gpuseq.io.tables.sheets import HEADER_WITHIN, Row, columns_of, find_top, settled, sheet_events
from gpuseq.support.memory import require_memory

_CELL = re.compile(rb'(<(?:\w+:)?c\b[^<>]*? r=")([A-Z]{1,3})([0-9]{1,7})(?=")')
_FAR_CELL = re.compile(rb' r="(?:[A-Z]{2,3}[0-9]|[A-Z][0-9]{6})')
_FEW_CELLS = 1 << 20
# The names of the columns, in order: A to Z, then AA to ZZZ.
_LETTERS = [bytes(word) for n in (1, 2, 3) for word in product(ascii_uppercase.encode(), repeat=n)]


def read_workbook(path: Path, options: Options) -> Events:
    try:
        source, row_numbers = _without_empty_space(path)
        with CalamineWorkbook.from_object(source) as book:
            names = [name for name in book.sheet_names if options.sheet in (None, name)]
            if not names:
                raise ValueError(f"it has no sheet {options.sheet!r}; its sheets are {book.sheet_names}")

            def rows(name: str, count: int | None = None) -> Iterator[Row]:
                cells = book.get_sheet_by_name(name, load_merged_cells=False).to_python(False, count)
                return ((n, list(map(_text, row))) for n, row in zip(row_numbers, cells, strict=False))

            heads = {name: list(rows(name, HEADER_WITHIN)) for name in names}
            tops = {name: find_top(head, options) for name, head in heads.items()}
            if len(rivals := [name for name in names if tops[name].suits]) > 1:
                raise ValueError(
                    f"the sheets {rivals} all have these columns: choose one with sheet= (--sheet)"
                )
            name = max(names, key=lambda name: tops[name].fit)
            above, layout = settled(tops[name], heads[name], options)
            skipped = row_numbers.index(above) + 1 if above else 0
            cells = columns_of(islice(rows(name), skipped, None), layout)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"it is not a whole Excel workbook: {error}") from None
    events = sheet_events(cells, layout, options, lambda row: f"row {row_numbers[skipped + row]}")
    header = f"the header in row {above}" if any(layout.names) else "no header"
    events.notes["table"] = f"sheet {name!r}, with {header}"
    return events


def _text(cell: Any) -> str:
    """A workbook holds every number as a float, and shows a whole one without its point."""
    if isinstance(cell, float) and cell.is_integer():
        # Past 2**53, int() alone would make up digits that nobody typed.
        return str(int(Decimal(repr(cell))))
    return str(cell)


def _without_empty_space(path: Path) -> tuple[Path | io.BytesIO, Sequence[int]]:
    """The workbook, and the number that each of its rows has in a spreadsheet.

    Calamine holds a sheet as a full rectangle, so one stray cell at XFD2000 would cost a gigabyte.
    Such a workbook is copied in memory without the rows and the far columns that no sheet uses.
    """
    as_it_is = path, range(1, 2**31)
    if not zipfile.is_zipfile(path):
        return as_it_is
    with zipfile.ZipFile(path) as archive:
        sheets = [name for name in archive.namelist() if "worksheets/" in name and name.endswith(".xml")]
        if not any(_FAR_CELL.search(archive.read(name)) for name in sheets):
            return as_it_is
        used_columns, used_rows = set(_LETTERS[:26]), {1}
        for match in chain.from_iterable(_CELL.finditer(archive.read(name)) for name in sheets):
            used_columns.add(match[2])
            used_rows.add(int(match[3]))
        columns, rows = [word for word in _LETTERS if word in used_columns], sorted(used_rows)
        if (_LETTERS.index(columns[-1]) + 1) * rows[-1] <= max(_FEW_CELLS, 2 * len(columns) * len(rows)):
            return as_it_is
        require_memory((len(rows), len(columns), 32), "u1", f"a sheet of {path}", "save the table as CSV")
        new_columns = dict(zip(columns, _LETTERS, strict=False))
        new_rows = {row: b"%d" % place for place, row in enumerate(rows, 1)}

        def moved(cell: re.Match) -> bytes:
            return cell[1] + new_columns[cell[2]] + new_rows[int(cell[3])]

        with zipfile.ZipFile(copy := io.BytesIO(), "w") as smaller:
            for name in archive.namelist():
                content = archive.read(name)
                smaller.writestr(name, _CELL.sub(moved, content) if name in sheets else content)
    copy.seek(0)
    return copy, rows
