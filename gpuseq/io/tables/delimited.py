"""CSV and TSV files. Arrow parses the body, and Python walks the lines only where that fails.

Python's parser is slower, but it knows the number of each line and accepts more: spaces before a
quote, a repeated header of another width, the short rows of a wide table.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gpuseq.io.csv_output import clean
from gpuseq.io.formats.text import open_text
from gpuseq.io.options import Options
from gpuseq.io.tables.arrow import PIECE, Cells, absent_in, viewed
from gpuseq.io.tables.columns import Column, Typed
from gpuseq.io.tables.events import Events
from gpuseq.io.tables.header import Layout, by_position
from gpuseq.io.tables.sheets import HEADER_WITHIN, Row, Top, columns_of, find_top, settled, sheet_events
from gpuseq.io.tables.times import NUMBER_FORMATS

# Where two separators fit alike the earlier wins, as a comma is the likeliest to be part of a cell.
SEPARATORS = {"\t": "tabs", "::": "double colons", ";": "semicolons", "|": "bars", ",": "commas"}
# Both parsers take a separator of one character, so this one stands in for "::".
_STAND_IN = "\x1f"
_BLOCK = 1 << 20
_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9:.]+(Z|[+-][0-9:]+)?)?")
# The commonest of the placeholders that count as missing times. Others send their column the slow way.
_NO_TIME = ["", "NA", "NULL", "\\N"]
# Arrow's own pool takes some 25 MB at first use, which is more than most tables need.
_POOL = pa.system_memory_pool()
_TEXT = pa.dictionary(pa.int32(), pa.string())
# Python's parser refuses a cell over 128 kB, and has no setting for that but this one for the whole process.
csv.field_size_limit(2**31 - 1)


def has_named_columns(path: Path, options: Options) -> bool:
    separator, top, _ = _find_separator(path, options)
    # Numbers between spaces may as well be SPMF.
    return top.suits and separator != " "


def read_csv(path: Path, options: Options) -> Events:
    separator, top, head = _find_separator(path, options)
    above, layout = settled(top, _head_rows(head, separator), options)

    def rows() -> Iterator[Row]:
        with open_text(path, options.encoding, newline="") as file:
            parsed = _parsed_rows(islice(file, above, None), separator, above)
            yield from _even_rows(parsed, layout, pad=options.wide)

    def row_at(position: int) -> Row:
        return next(islice(rows(), position, None), (0, layout.names))

    first = row_at(0)[1]
    for types in _time_types(first, layout, options):
        with suppress(pa.ArrowInvalid), open_text(path, options.encoding, newline="") as file:
            cells = _arrow_columns(_blocks(file, above, separator), separator, len(first), layout, types)
            break
    else:
        cells = columns_of(rows(), layout)
    events = sheet_events(cells, layout, options, lambda row: f"line {row_at(row)[0]}")
    header = f"the header on line {above}" if any(layout.names) else "no header"
    events.notes["table"] = f"separated by {SEPARATORS.get(separator, 'spaces')}, with {header}"
    return events


def _find_separator(path: Path, options: Options) -> tuple[str, Top, list[str]]:
    """The separator under which the named columns are found, the header, and the file's first lines."""
    with open_text(path, options.encoding, newline="") as file:
        head = list(islice(file, HEADER_WITHIN))
    present = [separator for separator in SEPARATORS if any(separator in line for line in head)]
    present = present or [" " if by_position(options) else ","]
    tops = {separator: find_top(_head_rows(head, separator), options) for separator in present}
    separator = max(tops, key=lambda separator: tops[separator].fit)
    return separator, tops[separator], head


def _delimiter(separator: str) -> str:
    return separator if len(separator) == 1 else _STAND_IN


def _plain(text: str, separator: str) -> str:
    """Text for the parsers. Files that were joined end to end have a byte-order mark in the middle."""
    return text.replace("\ufeff", "").replace(separator, _delimiter(separator))


def _head_rows(lines: list[str], separator: str) -> list[Row]:
    """A title may have quotes in any place, so these are parsed leniently."""
    plain = (_plain(line, separator) for line in lines)
    reader = csv.reader(plain, delimiter=_delimiter(separator), skipinitialspace=True)
    return [(reader.line_num, cells) for cells in reader]


def _parsed_rows(lines: Iterable[str], separator: str, above: int) -> Iterator[Row]:
    # Only the strict reader notices a stray quote, which would swallow rows. But it also refuses
    # spaces after a closing quote, so those go first.
    padding = re.compile(f'(?<!")" +(?=[{_delimiter(separator)}\r]|$)')
    lines = (_plain(line, separator) for line in lines)
    lines = (padding.sub('"', line) if '" ' in line else line for line in lines)
    reader = csv.reader(lines, delimiter=_delimiter(separator), skipinitialspace=True, strict=True)
    line = above + 1
    try:
        for cells in reader:
            yield line, cells
            line = above + 1 + reader.line_num
    except csv.Error as error:
        raise ValueError(f"line {line}: a quote is not closed where it should be ({error})") from None


def _even_rows(rows: Iterable[Row], layout: Layout, pad: bool) -> Iterator[Row]:
    """The rows, which must all be as wide. With `pad`, a row of a wide table may stop at its last step."""
    header, width, is_first = layout.names, len(layout.names), True
    for number, cells in rows:
        if len(cells) != width:
            seen = list(map(clean, cells))
            if not any(seen) or seen == header:
                continue
            # Some programs end every row with a separator, but not the header; or the reverse.
            if is_first and not any([*seen[width:], *header[len(cells) :]]):
                width = max(len(cells), layout.positions[-1] + 1)
            if pad and min(layout.items) < len(cells) < width and max(layout.items) >= len(header) - 1:
                cells = [*cells, *[""] * (width - len(cells))]
            if len(cells) != width:
                raise ValueError(
                    f"line {number}: the rows above have {width} cells, and this row {len(cells)}"
                )
        is_first = False
        yield number, cells


def _blocks(file: TextIO, above: int, separator: str) -> Iterator[pa.Buffer]:
    """The body as blocks of whole rows, so that only the named columns of a large file are ever held."""
    for _ in range(above):
        file.readline()
    while text := file.read(_BLOCK) + file.readline():
        if has_quotes := '"' in text:
            # Read on while a quoted cell is open. The limit is for a quote that never closes, as in 5" nail.
            lines, quotes = [text], text.count('"')
            while quotes % 2 and len(lines) < 10_000:
                lines.append(file.readline())
                quotes += lines[-1].count('"')
            text = "".join(lines)
        block = pa.py_buffer(_plain(text, separator).encode(errors="replace"))
        if has_quotes:
            _check_quotes(block, _delimiter(separator))
        yield block


def _check_quotes(block: pa.Buffer, delimiter: str) -> None:
    """Arrow lets a stray quote swallow rows, and takes a quote after a space for a letter."""
    ends = rf"{delimiter}\r\n"
    cell = rf'(?:"(?:[^"]|"")*" *| *(?:[^" {ends}][^{ends}]*)?)'
    offsets = pa.py_buffer(np.array([0, block.size], np.int64))
    text = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, block])
    if not pc.match_substring_regex(text, rf"\A(?:{cell}[{ends}])*{cell}\z", memory_pool=_POOL)[0].as_py():
        raise pa.ArrowInvalid("the quotes are irregular")


def _time_types(first_row: Sequence[str], layout: Layout, options: Options) -> Iterator[dict[int, Any]]:
    """The types to try for the times, in turn. Arrow converts integers and ISO dates faster than Python."""
    types: dict[int, Any] = {}
    for at in layout.time, *layout.extras.values():
        if at is None or at in (layout.sequence, layout.label, *layout.items):
            continue
        # The first stop may be empty, and is then likely to be written as the start is.
        time = first_row[layout.time or 0] if first_row[at] in _NO_TIME else first_row[at]
        if time.isdigit() and options.date_format in (None, *NUMBER_FORMATS):
            types[at] = pa.int64()
        elif (iso := _ISO.fullmatch(time)) and not options.date_format:
            # Arrow would turn times with zones to UTC, which has lost the local clock.
            types[at] = (
                pa.string() if iso[1] and options.local_clock else pa.timestamp("us", iso[1] and "UTC")
            )
    yield types
    if len(types) > 1 and layout.time in types:
        yield {layout.time: types[layout.time]}
    if types:
        yield {}


def _arrow_columns(
    blocks: Iterable[pa.Buffer], separator: str, width: int, layout: Layout, time_types: dict[int, Any]
) -> dict[int, Cells]:
    names = list(map(str, range(width)))
    types = {names[at]: time_types.get(at, _TEXT) for at in layout.positions}
    columns: list[Any] = [_Texts() if kind == _TEXT else _Times(kind) for kind in types.values()]
    parsing = pyarrow.csv.ParseOptions(
        delimiter=_delimiter(separator),
        newlines_in_values=True,
        invalid_row_handler=lambda row: "error" if row.text.strip(f" {_delimiter(separator)}") else "skip",
    )
    converting = pyarrow.csv.ConvertOptions(
        column_types=types, include_columns=list(types), null_values=_NO_TIME
    )
    for block in blocks:
        reading = pyarrow.csv.ReadOptions(column_names=names, block_size=block.size + 1, use_threads=False)
        table = pyarrow.csv.read_csv(pa.BufferReader(block), reading, parsing, converting, _POOL)
        for column, cells in zip(columns, table.columns, strict=True):
            for chunk in filter(len, cells.chunks):
                column.extend(chunk)
    return {position: columns.pop(0).finished() for position in layout.positions}


class _Texts:
    """A column of text that grows block by block. Keeping Arrow's chunks would double the peak of memory."""

    def __init__(self) -> None:
        # `_letters` and `_ends` form an Arrow string array of every block's distinct texts, and `_codes`
        # has each cell's index in it. `finished` merges the texts that occur in several blocks.
        self._codes, self._letters, self._ends = bytearray(), bytearray(), bytearray(8)

    def extend(self, chunk: pa.DictionaryArray) -> None:
        _, offsets, letters = chunk.dictionary.buffers()
        ends = np.frombuffer(offsets, np.int32, len(chunk.dictionary) + 1).astype(np.int64)
        self._codes += (viewed(chunk.indices) + (len(self._ends) // 8 - 1)).data
        self._ends += (ends[1:] + len(self._letters)).data
        self._letters += letters[: ends[-1]]

    def finished(self) -> Column:
        buffers = [None, pa.py_buffer(self._ends), pa.py_buffer(self._letters)]
        texts = pa.Array.from_buffers(pa.large_string(), len(self._ends) // 8 - 1, buffers)
        encoded, codes = pc.dictionary_encode(texts, memory_pool=_POOL), np.frombuffer(self._codes, np.int32)
        for start in range(0, len(codes), PIECE):
            codes[start : start + PIECE] = viewed(encoded.indices)[codes[start : start + PIECE]]
        return Column(codes, encoded.dictionary.to_pylist()).with_blanks()


class _Times:
    """The same for whole numbers, timestamps, or text of times with zones, whose local clock is kept."""

    def __init__(self, kind: pa.DataType) -> None:
        self._kind, self._values, self._absent = kind, bytearray(), bytearray()

    def extend(self, chunk: pa.Array) -> None:
        if self._kind == pa.string():
            texts = pc.if_else(pc.is_in(chunk, pa.array(_NO_TIME)), None, chunk)
            # The first cast fails unless every time ends with a zone, so that nothing else is cut off.
            texts.cast(pa.timestamp("us", "UTC"))
            chunk = pc.ascii_rtrim(pc.ascii_rtrim(texts, "0123456789:"), "+-Z").cast(pa.timestamp("us"))
        self._values += viewed(chunk).view(np.int64).data
        self._absent += absent_in(pa.chunked_array([chunk])).data

    def finished(self) -> Typed:
        times = np.frombuffer(self._values, np.int64 if self._kind == pa.int64() else "M8[us]")
        return Typed(times, np.frombuffer(self._absent, bool), bool(getattr(self._kind, "tz", None)))
