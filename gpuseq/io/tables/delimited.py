"""CSV and TSV files. Arrow parses the body, and Python walks the lines only where that fails."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gpuseq.io.csv_output import clean
from gpuseq.io.formats.text import open_text
from gpuseq.io.options import Options
from gpuseq.io.tables.arrow import Cells
from gpuseq.io.tables.events import Events
from gpuseq.io.tables.header import Layout
from gpuseq.io.tables.sheets import HEADER_WITHIN, Row, Top, columns_of, find_top, settled, sheet_events
from gpuseq.io.tables.times import NUMBER_FORMATS

# Where two separators fit alike the earlier wins, as a comma is the likeliest to be part of a cell.
SEPARATORS = {"\t": "tabs", "::": "double colons", ";": "semicolons", "|": "bars", ",": "commas"}
# Both parsers take a separator of one character, so this one stands in for "::".
_STAND_IN = "\x1f"
_BLOCK = 1 << 21
_TEXT = pa.dictionary(pa.int32(), pa.string())


def has_named_columns(path: Path, options: Options) -> bool:
    return _find_separator(path, options)[1].suits


def read_csv(path: Path, options: Options) -> Events:
    separator, top, head = _find_separator(path, options)
    above, layout = settled(top, _head_rows(head, separator), options)

    def rows() -> Iterator[Row]:
        with open_text(path, options.encoding, newline="") as file:
            parsed = _parsed_rows(islice(file, above, None), separator, above)
            yield from _even_rows(parsed, layout, pad=options.wide)

    def row_at(position: int) -> Row:
        with _cells_of_any_size(), closing(rows()) as walked:  # type: ignore[type-var]
            return next(islice(walked, position, None), (0, layout.names))

    try:
        with open_text(path, options.encoding, newline="") as file:
            blocks = _blocks(file, above, separator)
            cells = _arrow_columns(blocks, separator, len(row_at(0)[1]), layout, options)
    except pa.ArrowInvalid:
        with _cells_of_any_size():
            cells = columns_of(rows(), layout)
    events = sheet_events(cells, layout, options, lambda row: f"line {row_at(row)[0]}")
    header = f"the header on line {above}" if above else "no header"
    events.notes["table"] = f"separated by {SEPARATORS[separator]}, with {header}"
    return events


def _find_separator(path: Path, options: Options) -> tuple[str, Top, list[str]]:
    """The separator under which the named columns are found, the header, and the file's first lines."""
    with open_text(path, options.encoding, newline="") as file:
        head = list(islice(file, HEADER_WITHIN))
    present = [separator for separator in SEPARATORS if any(separator in line for line in head)]
    tops = {separator: find_top(_head_rows(head, separator), options) for separator in present or ","}
    separator = max(tops, key=lambda separator: tops[separator].fit)
    return separator, tops[separator], head


@contextmanager
def _cells_of_any_size() -> Iterator[None]:
    """Python's parser has one limit for the whole process, so it is lifted only for a while."""
    limit = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


def _delimiter(separator: str) -> str:
    return separator if len(separator) == 1 else _STAND_IN


def _plain(text: str, separator: str) -> str:
    """Text for the parsers. Files that were joined end to end have a byte-order mark in the middle."""
    return text.replace("\ufeff", "").replace(separator, _delimiter(separator))


def _head_rows(lines: list[str], separator: str) -> list[Row]:
    """A title may have quotes in any place, so these are parsed leniently."""
    plain = (_plain(line, separator) for line in lines)
    reader = csv.reader(plain, delimiter=_delimiter(separator), skipinitialspace=True)
    with _cells_of_any_size():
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
            if pad and layout.items[0] <= len(cells) < width and layout.items[-1] >= len(header) - 1:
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
            # A quoted cell may go on over several lines. The limit is for inch marks, which never close.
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
    if not pc.match_substring_regex(text, rf"\A(?:{cell}[{ends}])*{cell}\z")[0].as_py():
        raise pa.ArrowInvalid("the quotes are irregular")


def _arrow_columns(
    blocks: Iterable[pa.Buffer], separator: str, width: int, layout: Layout, options: Options
) -> dict[int, Cells]:
    names = list(map(str, range(width)))
    only_times = layout.time not in (layout.sequence, layout.label, *layout.items)
    types = {names[at]: pa.string() if at == layout.time and only_times else _TEXT for at in layout.positions}
    parsing = pyarrow.csv.ParseOptions(
        delimiter=_delimiter(separator),
        newlines_in_values=True,
        invalid_row_handler=lambda row: "error" if row.text.strip(f" {_delimiter(separator)}") else "skip",
    )
    converting = pyarrow.csv.ConvertOptions(
        column_types=types, include_columns=list(types), null_values=[""], strings_can_be_null=True
    )
    chunks: dict[int, list[pa.Array]] = {position: [] for position in layout.positions}
    for block in blocks:
        reading = pyarrow.csv.ReadOptions(column_names=names, block_size=block.size + 1)
        table = pyarrow.csv.read_csv(pa.BufferReader(block), reading, parsing, converting)
        for held, column in zip(chunks.values(), table.columns, strict=True):
            held += [chunk if chunk.type == _TEXT else _as_times(chunk, options) for chunk in column.chunks]
    return {position: _of_one_type(held) for position, held in chunks.items()}


def _as_times(texts: pa.Array, options: Options) -> pa.Array:
    """Whole numbers and ISO dates as such, which spares Python a look at each distinct time."""
    kinds = [pa.int64()] if options.date_format in (None, *NUMBER_FORMATS) else []
    if options.date_format is None:
        # A period goes by the local clock, which a time in UTC has lost.
        kinds += [pa.timestamp("us")] + [pa.timestamp("us", "UTC")] * (options.period is None)
    for kind in kinds:
        with suppress(pa.ArrowInvalid):
            # A cast that fails is slow, so a few cells are tried first.
            texts[:8].cast(kind)
            return texts.cast(kind)
    return texts.dictionary_encode()


def _of_one_type(chunks: list[pa.Array]) -> pa.ChunkedArray:
    if len({chunk.type for chunk in chunks}) > 1:
        chunks = [c if c.type == _TEXT else c.cast(pa.string()).dictionary_encode() for c in chunks]
    return pa.chunked_array(chunks, None if chunks else _TEXT)
