"""`read`: tell each file's format, hand it to its parser, and join the results."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import numpy as np

from gpuseq.io.formats import baskets, benson, nested_json, spmf
from gpuseq.io.formats.text import first_data_line, inner_extension, named, read_text
from gpuseq.io.options import FORMATS, ColumnName, ColumnNames, Options
from gpuseq.io.paths import Paths, find_files, item_names_beside, partitions_of, short_names
from gpuseq.io.tables.assembly import assemble, refuse_other_types
from gpuseq.io.tables.events import Events
from gpuseq.io.tables.header import NAME_COLUMNS, by_position
from gpuseq.io.values import listed
from gpuseq.sequences import Sequences, one_per_sequence, replaced
from gpuseq.sequences.ids import are_positions
from gpuseq.sequences.joining import end_to_end
from gpuseq.sequences.times import ORIGINS
from gpuseq.support.memory import collector_paused
from gpuseq.support.text import excerpt

_EXTENSIONS = {name: name for name in FORMATS} | {"tab": "tsv", "ndjson": "jsonl", "pq": "parquet"}
_EXTENSIONS |= dict.fromkeys(("xlsm", "xls", "ods"), "xlsx")
_OTHER_TYPES = {
    "an XES event log": "xes",
    "a MATLAB file": "mat",
    "an R data file": "rds rda rdata",
    "an SPSS, Stata or SAS file": "sav dta sas7bdat xpt",
    "a Python pickle": "pkl pickle pt",
    "a NumPy file": "npy npz",
    "an Arrow, Avro, ORC or HDF5 file": "arrow feather avro orc h5 hdf5",
    "a database": "db sqlite duckdb accdb mdb",
    "a document": "xml html pdf doc docx numbers xlsb",
    "an archive": "tar tgz bz2 xz zst 7z rar",
}


def read(
    path: Paths,
    format: str | None = None,
    *,
    sequence: ColumnName | None = None,
    time: ColumnName | None = None,
    stop: ColumnName | None = None,
    origin: ColumnName | None = None,
    item: ColumnNames | None = None,
    steps: ColumnNames | None = None,
    label: ColumnName | None = None,
    item_separator: str | None = None,
    period: str | float | None = None,
    date_format: str | None = None,
    missing: str = "error",
    header: bool | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
    item_names: bool | str | os.PathLike[str] = True,
) -> Sequences:
    """Read sequences of sets from a file, a folder and its subfolders, a glob pattern or a list of those.

    A table of events needs `sequence`, `time` and `item`, and a wide table `steps`. Those, `stop`,
    `origin`, `period`, `item_separator`, `date_format` and `missing` mean what they do in `from_events`.

    Args:
        path: The files. Text files may be gzipped or zipped. The rows of several tables make one table.
        format: "benson", "spmf", "baskets", "json", "jsonl", "csv", "tsv", "xlsx" or "parquet".
            By default the extension tells, or else the first line of data.
        label: A table's column of classes. For SPMF, "first" or "none", to say whether lines start
            with a class; by default they do if those are numbers and all items words, or the reverse.
        header: Whether a table whose columns are all given by position starts with a header.
            By default it does if its first row is unlike the rest.
        encoding: The encoding of text files.
        sheet: The sheet of a workbook; by default, the one that has the named columns.
        item_names: Whether items get the names that an SPMF header or the `-element-labels.txt`
            beside a Benson file gives them; or the path of such a file of `id name` lines.
    """
    options = Options(**{name: value for name, value in locals().items() if name != "path"})
    return read_with_notes(path, options)[0]


def read_with_notes(path: Paths, options: Options) -> tuple[Sequences, dict[str, str]]:
    """The sequences, and how the files were understood, as a text for each topic."""
    files, notes = find_files(path), dict[str, str]()
    with collector_paused():
        parts = [read_file(*file, options, notes) for file in zip(files, partitions_of(files), strict=True)]
    tables = [part for part in parts if isinstance(part, Events)]
    if len(tables) == len(parts):
        parts.clear()
        X = assemble(tables, options, notes)
    elif tables:
        raise ValueError("some of the files are tables of events and some hold sequences: read them apart")
    else:
        X = _concatenated([part for part in parts if isinstance(part, Sequences)], files)
    if not isinstance(options.item_names, bool):
        X = _with_item_names(X, Path(options.item_names), options, notes)
    return X, notes


@contextmanager
def _blaming(file: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(f"{file}: {error}") from error


def read_file(
    file: Path, partitions: dict[str, Any], options: Options, notes: dict[str, str]
) -> Sequences | Events:
    with _blaming(file):
        format = notes["format"] = options.format or _recognise(file, options)
        part = _parse(file, format, partitions, options, notes)
        part = _with_time_options(part, options) if isinstance(part, Sequences) else part
    if isinstance(part, Events):
        locate = part.locate
        part.locate = lambda row: f"{file}, {locate(row)}"
    elif format == "benson" and options.item_names is True and (names := item_names_beside(file)):
        return _with_item_names(part, names, options, notes)
    return part


def _with_time_options(X: Sequences, options: Options) -> Sequences:
    """A period that comes with named columns is meant for a table that is read along with this file."""
    period, separator = (None, None) if options.columns else (options.period, options.item_separator)
    if separator or (period and not X.has_times):
        raise ValueError(
            "it is not a table of events, so item_separator= does not apply to it, nor period= without times"
        )
    if not period:
        return X.with_origin(options.origin) if options.origin in ORIGINS else X
    from gpuseq.io.frames import from_events, to_events

    # As numbers, any ids and items pass through a table unchanged and in order.
    numbered = replaced(X, ids=np.arange(len(X)), items=tuple(range(len(X.items))), labels=None)
    merged = from_events(to_events(numbered), period=period, origin=options.origin)
    items = tuple(X.items[cast(int, code)] for code in merged.items)
    return replaced(merged, items=items, ids=X.ids, labels=X.labels, explicit_ids=X.explicit_ids)


def _recognise(file: Path, options: Options) -> str:
    if format := _EXTENSIONS.get(file.suffix.lower()[1:]):
        return format
    # Hive gives Parquet files no extension, and pandas' manual names them .parquet.gzip.
    with file.open("rb") as source:
        if source.read(5) == b"PAR1\x15":
            return "parquet"
    if (extension := inner_extension(file)) in _EXTENSIONS:
        if _EXTENSIONS[extension] in ("xlsx", "parquet"):
            raise ValueError("only text files are read from inside a gzip or zip file: unpack it first")
        return _EXTENSIONS[extension]
    for kind, extensions in _OTHER_TYPES.items():
        if extension in extensions.split():
            raise ValueError(
                f"it is {kind} (.{extension}), which gpuseq does not read: "
                "save its table as CSV or Parquet, or load it and pass it to gpuseq.from_events"
            )
    is_table = options.sequence is not None or options.wide
    # A title above the header may look like a line of any format.
    if is_table:
        from gpuseq.io.tables.delimited import has_named_columns

        if has_named_columns(file, options):
            return "csv"
    line = first_data_line(file, options.encoding)
    if line[0] in "[{":
        return "json"
    if spmf.is_spmf(line):
        return "spmf"
    if benson.is_benson(line):
        return "benson"
    if baskets.is_basket(line) and not by_position(options):
        return "baskets"
    if is_table:
        return "csv"
    raise ValueError(
        f"its first line of data, {excerpt(line)}, does not tell its format: pass format= (--format) "
        f"with one of {', '.join(FORMATS)}; for a table, {NAME_COLUMNS}. Columns with no header count from 0"
    )


def _parse(
    file: Path, format: str, partitions: dict[str, Any], options: Options, notes: dict[str, str]
) -> Sequences | Events:
    # The readers of tables load Arrow, which the other formats need not wait for.
    match format:
        case "csv" | "tsv":
            from gpuseq.io.tables.delimited import read_csv

            return read_csv(file, options)
        case "xlsx":
            from gpuseq.io.tables.workbook import read_workbook

            return read_workbook(file, options)
        case "parquet":
            from gpuseq.io.formats.parquet import read_parquet

            return read_parquet(file, options, partitions)
    text = read_text(file, options.encoding)
    match format:
        case "benson":
            return benson.parse_benson(text)
        case "spmf":
            return spmf.parse_spmf(text, options.label, options.item_names is True, notes)
        case "baskets":
            return baskets.parse_baskets(text, named="baskets" in (options.format, inner_extension(file)))
        case "json":
            return nested_json.parse_json(text, options)
    return nested_json.parse_json_lines(text, options)


def _with_item_names(X: Sequences, file: Path, options: Options, notes: dict[str, str]) -> Sequences:
    with _blaming(file):
        names = benson.parse_item_names(read_text(file, options.encoding))
    notes["item names"] = f"from {file}"
    # A table's items are text, even those that the file of names has as integers.
    items = tuple(named(X.items, names | {str(item): name for item, name in names.items()}))
    return replaced(X, items=items)


def _concatenated(parts: list[Sequences], files: list[Path]) -> Sequences:
    """The sequences of several files. Ids that would repeat get their file's name in front."""
    if len(parts) == 1:
        return parts[0]
    ids = None
    if not all(are_positions(X.ids) for X in parts):
        ids = [id for X in parts for id in listed(X.ids)]
        if len(set(map(str, ids))) < len(ids):
            ids = [f"{name}/{id}" for name, X in zip(short_names(files), parts, strict=True) for id in X.ids]
    items = {item for X in parts for item in X.items}
    if len(set(map(str, items))) < len(items):
        refuse_other_types([X.items for X in parts], "items")
    count, explicit = sum(map(len, parts)), ids is not None and any(X.explicit_ids for X in parts)
    return end_to_end(
        parts, np.arange(count) if ids is None else one_per_sequence(ids, count, "ids"), explicit
    )
