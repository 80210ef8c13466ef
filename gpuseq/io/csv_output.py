"""CSV for people: text stays text when a spreadsheet opens it."""

import csv
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from numbers import Real
from types import SimpleNamespace
from typing import Any

from gpuseq.support.files import replacing

# A spreadsheet runs a cell that starts with = + - or @ as a formula, unless an apostrophe comes first.
# One that is set to another separator also starts a cell after a semicolon, a tab or a line end.
# Text that already looks guarded is guarded again, so that reading can always undo it.
_FORMULA = r"""^{0}(?=['\s]*+[=+\-@]|'*+[\t\r])|(?<=[;\t\r\n]){0}(?=['" ]*+[=+\-@])"""
_UNGUARDED, _GUARD = re.compile(_FORMULA.format("")), re.compile(_FORMULA.format("'"))
_UNSEEN = str.maketrans("\u00a0\u202f", "  ", "\u200b\ufeff")


def as_text(value: Any) -> str:
    """The content of a cell that no spreadsheet runs as a formula. Numbers stay as they are."""
    text = "" if value is None else str(value)
    return text if isinstance(value, Real) else _UNGUARDED.sub("'", text)


def clean(cell: str) -> str:
    """A cell as it is read: without the guards of `as_text`, or what cannot be seen in a spreadsheet."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell).translate(_UNSEEN)
    cell = cell.strip().replace("\r\n", "\n")
    return _GUARD.sub("", cell) if "'" in cell else cell


def csv_lines(rows: Iterable[Iterable[Any]], separator: str = ",") -> Iterator[str]:
    """Each row as a line of CSV, without its end."""
    # The writer quotes a carriage return only if its own lines end with one.
    writer = csv.writer(SimpleNamespace(write=lambda line: line[:-2]), delimiter=separator)
    for row in rows:
        yield writer.writerow([cell if type(cell) in (int, float) else as_text(cell) for cell in row])


def write_csv(
    path: str | os.PathLike[str], header: Iterable[Any], rows: Iterable[Iterable[Any]], separator: str = ","
) -> None:
    """Write the whole table or nothing. `rows` may be a generator."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        for part in [header], rows:
            file.writelines(f"{line}\r\n" for line in csv_lines(part, separator))
