"""`read`: find the files, tell their format, and hand them to its parser."""

import gc
import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import numpy as np

from gpuseq.io.formats import baskets, benson, nested_json, spmf
from gpuseq.io.formats.text import excerpt, first_data_line, named, read_text
from gpuseq.io.options import FORMATS, NAME_COLUMNS, Options
from gpuseq.io.tables import csv_and_excel
from gpuseq.io.tables.columns import Column, joined
from gpuseq.io.tables.events import Events, assemble, refuse_other_types
from gpuseq.io.values import has_own_ids, listed
from gpuseq.sequences import Sequences

Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_EXTENSIONS = {name: name for name in FORMATS} | {"tab": "tsv", "ndjson": "jsonl", "pq": "parquet"}
_EXTENSIONS |= dict.fromkeys(("xlsm", "xls", "ods"), "xlsx")


def read(
    path: Paths,
    format: str | None = None,
    *,
    sequence: str | None = None,
    time: str | None = None,
    item: str | Sequence[str] | None = None,
    label: str | None = None,
    period: str | None = None,
    date_format: str | None = None,
    missing: str = "error",
    encoding: str = "utf-8",
    sheet: str | None = None,
    item_names: bool | str | os.PathLike[str] = True,
) -> Sequences:
    """Read sequences of sets from a file, a folder, a glob pattern or a list of those.

    A table of events needs `sequence`, `time` and `item`. Those, `period`, `date_format` and
    `missing` mean what they do in `from_events`.

    Args:
        path: The files. Text files may be gzipped. The rows of several tables make one table.
        format: "benson", "spmf", "baskets", "json", "jsonl", "csv", "tsv", "xlsx" or "parquet".
            By default the extension tells, or else the first line of data.
        label: A table's column of classes. For SPMF, "first" or "none", to say whether lines start
            with a class; by default they do if those are numbers and all items words, or the reverse.
        encoding: The encoding of text files.
        sheet: The sheet of a workbook; by default, the one that has the named columns.
        item_names: Whether items get the names that an SPMF header or the `-element-labels.txt`
            beside a Benson file gives them; or the path of such a file of `id name` lines.
    """
    options = Options(
        format, sequence, time, item, label, period, date_format, missing, encoding, sheet, item_names
    )
    return read_with_notes(path, options)[0]


def read_with_notes(path: Paths, options: Options) -> tuple[Sequences, dict[str, str]]:
    """The sequences, and how the files were understood, as a text for each topic."""
    files, notes = find_files(path), dict[str, str]()
    with _collector_paused():
        parts = [_read_file(file, options, notes) for file in files]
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


def find_files(path: Paths) -> list[Path]:
    if not isinstance(path, str | os.PathLike):
        if hasattr(path, "columns") or not isinstance(path, Iterable):
            raise TypeError(f"expected a path, got a {type(path).__name__}; from_events takes a data frame")
        if not (files := [file for entry in path for file in find_files(entry)]):
            raise ValueError("the list of files is empty")
        return files
    place = Path(path).expanduser()
    if place.is_dir():
        # Spark and its kin leave files such as _SUCCESS beside their data.
        files = [file for file in place.iterdir() if file.is_file() and file.name[0] not in "._"]
    else:
        files = [place] if place.exists() else list(map(Path, glob.glob(str(place), recursive=True)))
    # Excel keeps a lock file beside each workbook that is open.
    files = [file for file in files if not file.name.startswith("~$")]
    if not files:
        raise FileNotFoundError(f"there is no file {'in ' * place.is_dir()}{path}")
    return sorted(files)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Parsing makes a list for each set and no cycles; looking for those would triple its time."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()


@contextmanager
def _blaming(file: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(f"{file}: {error}") from error


def _read_file(file: Path, options: Options, notes: dict[str, str]) -> Sequences | Events:
    with _blaming(file):
        format = notes["format"] = options.format or _recognise(file, options)
        part = _parse(file, format, options)
        if options.period and not options.columns and isinstance(part, Sequences):
            raise ValueError("it is not a table of events, so period= (--period) has no times to group")
    if isinstance(part, Events):
        locate = part.locate
        part.locate = lambda row: f"{file}, {locate(row)}"
        notes |= part.notes
    elif format == "benson" and options.item_names is True and "-seqs." in file.name:
        names = file.with_name(f"{file.name.rpartition('-seqs.')[0]}-element-labels.txt")
        return _with_item_names(part, names, options, notes) if names.exists() else part
    return part


def _recognise(file: Path, options: Options) -> str:
    extension = Path(file.name.lower().removesuffix(".gz")).suffix[1:]
    if extension in _EXTENSIONS:
        return _EXTENSIONS[extension]
    # A title above the header may look like a line of any format.
    if options.sequence is not None and csv_and_excel.has_named_columns(file, options):
        return "csv"
    line = first_data_line(file, options.encoding)
    if line[0] in "[{":
        return "json"
    if spmf.is_spmf(line):
        return "spmf"
    if benson.is_benson(line):
        return "benson"
    if baskets.is_basket(line):
        return "baskets"
    if options.sequence is not None:
        return "csv"
    raise ValueError(
        f"its first line of data, {excerpt(line)}, does not tell its format: pass format= (--format) "
        f"with one of {', '.join(FORMATS)}; for a table, {NAME_COLUMNS}"
    )


def _parse(file: Path, format: str, options: Options) -> Sequences | Events:
    match format:
        case "csv" | "tsv":
            return csv_and_excel.read_csv(file, options)
        case "xlsx":
            return csv_and_excel.read_xlsx(file, options)
        case "parquet":
            from gpuseq.io.formats.parquet import read_parquet

            return read_parquet(file, options)
    text = read_text(file, options.encoding)
    match format:
        case "benson":
            return benson.parse_benson(text)
        case "spmf":
            return spmf.parse_spmf(text, options.label, use_names=options.item_names is True)
        case "baskets":
            return baskets.parse_baskets(text)
        case "json":
            return nested_json.parse_json(text, options)
    return nested_json.parse_json_lines(text, options)


def _with_item_names(X: Sequences, file: Path, options: Options, notes: dict[str, str]) -> Sequences:
    with _blaming(file):
        names = benson.parse_item_names(read_text(file, options.encoding))
    notes["item names"] = f"from {file}"
    # A table's items are text, even those that the file of names has as integers.
    items = tuple(named(X.items, names | {str(item): name for item, name in names.items()}))
    return Sequences(X.sequence_offsets, X.set_offsets, X.codes, items, X.ids, X.labels)


def _concatenated(parts: list[Sequences], files: list[Path]) -> Sequences:
    """The sequences of several files. Ids that would repeat get their file's name in front."""
    if len(parts) == 1:
        return parts[0]
    ids = labels = None
    if any(map(has_own_ids, parts)):
        ids = [id for X in parts for id in listed(X.ids)]
        if len(set(map(str, ids))) < len(ids):
            ids = [f"{file.name}/{id}" for file, X in zip(files, parts, strict=True) for id in X.ids]
    if any(X.labels is not None for X in parts):
        labels = [
            label for X in parts for label in ([None] * len(X) if X.labels is None else listed(X.labels))
        ]
    items = joined([Column(X.codes, list(X.items)) for X in parts])
    if len(set(map(str, items.values))) < len(items.values):
        refuse_other_types([X.items for X in parts], "items")
    lengths, sizes = np.concatenate([X.lengths for X in parts]), np.concatenate([X.set_sizes for X in parts])
    return Sequences.from_codes(lengths, sizes, items.codes, items.values, ids, labels)


def respelled(Y: Sequences, like: Sequences) -> Sequences:
    """`Y` with its items as another file spells them. One format holds 7 as a number, and another as text."""
    unmatched = {str(item): item for item in like.items if item not in Y.item_codes}
    items = tuple(item if item in like.item_codes else unmatched.pop(str(item), item) for item in Y.items)
    return Sequences(Y.sequence_offsets, Y.set_offsets, Y.codes, items, Y.ids, Y.labels)
