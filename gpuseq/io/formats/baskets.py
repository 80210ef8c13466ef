"""The basket format of arulesSequences and SPADE: a line a set, `sequence event size item...`.

The fields may also be separated by semicolons or commas, and the size may be left out.
"""

import re

import numpy as np

from gpuseq.io.formats.text import data_lines, typed
from gpuseq.io.tables.columns import Column
from gpuseq.io.tables.events import Events
from gpuseq.support.text import excerpt

# With no size, only words after two numbers tell baskets from a table that has no header.
_WORDS_WITH_NO_SIZE = re.compile(r"[0-9]+ +[0-9]+(?: +[^\W0-9]\S*)+|[0-9]+;[0-9]+(?:;[^\W0-9][^;]*)+;*")


def is_basket(line: str) -> bool:
    return _has_size(_fields(line, _separator(line))) or bool(_WORDS_WITH_NO_SIZE.fullmatch(line))


def _separator(line: str) -> str | None:
    match = re.match(r"[^\s;,]+([;,]) *[^\s;,]+\1", line)
    return match[1] if match and not _has_size(line.split()) else None


def _fields(line: str, separator: str | None) -> list[str]:
    return list(map(str.strip, line.rstrip(f"{separator} ").split(separator))) if separator else line.split()


def _has_size(fields: list[str]) -> bool:
    return len(fields) > 2 and fields[2] == str(len(fields) - 3)


def parse_baskets(text: str, named: bool) -> Events:
    """`named` says that the user or the extension gave the format, so that it is no guess."""
    lines = list(data_lines(text))
    first = lines[0][1] if lines else ""
    separator = _separator(first)
    rows = [_fields(line, separator) for _, line in lines]
    # Sizes are expected unless most lines lack one and the file is known to hold baskets all the same.
    sized = 2 * sum(map(_has_size, rows)) >= len(rows) or not (named or _WORDS_WITH_NO_SIZE.fullmatch(first))
    for (number, line), fields in zip(lines, rows, strict=True):
        if len(fields) < 2 or (sized and not _has_size(fields)):
            raise ValueError(
                f"line {number}: expected a sequence, an event, {'a size and that many' if sized else 'and'} "
                f"items, but got {excerpt(line)}. If these are not arules baskets, pass format= (--format)"
            )
    sets = [fields[2 + sized :] for fields in rows]
    ids, times = Column.of(fields[0] for fields in rows), Column.of(fields[1] for fields in rows)
    items = Column.of(item for members in sets for item in members)._replace(
        sizes=np.array(list(map(len, sets)), int)
    )
    ids, items = (column.replaced(map(typed, column.values)) for column in (ids, items))
    return Events(ids, times, [items], None, lambda row: f"line {lines[row][0]}")
