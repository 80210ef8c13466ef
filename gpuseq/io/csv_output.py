"""CSV for people: text stays text when a spreadsheet opens it."""

import csv
import os
import re
from collections.abc import Iterable
from numbers import Real
from typing import Any

from gpuseq.support.files import replacing

# A spreadsheet runs a cell that starts with one of these as a formula, unless an apostrophe comes first.
# Text that already looks guarded is guarded again, so that reading can always undo it.
_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r])")


def as_text(value: Any) -> str:
    """The content of a cell that no spreadsheet runs as a formula. Numbers stay as they are."""
    text = "" if value is None else str(value)
    return f"'{text}" if _FORMULA.match(text) and not isinstance(value, Real) else text


def unguarded(cell: str) -> str:
    """The inverse of `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_csv(
    path: str | os.PathLike[str], header: Iterable[Any], rows: Iterable[Iterable[Any]], separator: str = ","
) -> None:
    """Write the whole table or nothing. `rows` may be a generator."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        writer.writerow(map(as_text, header))
        writer.writerows(
            [cell if type(cell) in (int, float) else as_text(cell) for cell in row] for row in rows
        )
