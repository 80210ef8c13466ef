"""`write`: `Sequences` to a file, in the format that its extension names."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from gpuseq.io.csv_output import as_text, clean, csv_lines
from gpuseq.io.formats.nested_json import write_json
from gpuseq.io.formats.spmf import write_spmf
from gpuseq.io.options import Options
from gpuseq.io.stored_times import absolute_times
from gpuseq.io.tables.assembly import assemble
from gpuseq.io.tables.columns import BLANK, Column, Typed
from gpuseq.io.tables.events import Events
from gpuseq.io.tables.header import WRITTEN_EXTRAS
from gpuseq.io.values import listed
from gpuseq.sequences import Sequences, ragged
from gpuseq.sequences.packing import SequencesLike, pack
from gpuseq.support.files import replacing
from gpuseq.support.text import excerpt

FORMATS = ("parquet", "spmf", "json", "jsonl", "csv", "tsv")
_OTHER_EXTENSIONS = {"pq": "parquet", "txt": "spmf", "data": "spmf", "dat": "spmf", "ndjson": "jsonl"}


def output_format(path: str | os.PathLike[str], format: str | None = None) -> str:
    extension = Path(path).suffix.lower()[1:]
    chosen = format or _OTHER_EXTENSIONS.get(extension, extension)
    if chosen not in FORMATS or extension in ("gz", "zip"):
        raise ValueError(f"cannot write {path}: the formats and their extensions are {', '.join(FORMATS)}")
    return chosen


def write(X: SequencesLike, path: str | os.PathLike[str], format: str | None = None) -> None:
    """Write sequences to a file, whole or not at all.

    Args:
        X: The sequences.
        path: The file. Its extension gives the format, and `.txt` stands for SPMF.
        format: "parquet", "spmf", "json" or "jsonl", which `read` turns back into the same sequences,
            ids, labels and times; or "csv" or "tsv", for the table of `to_events`.
    """
    format, X = output_format(path, format), pack(X)
    with replacing(path) as draft:
        if format == "parquet":
            from gpuseq.io.formats.parquet import write_parquet

            write_parquet(X, draft)
            return
        with draft.open("w", encoding="utf-8", newline="") as file:
            if format == "spmf":
                write_spmf(X, file)
            elif format in ("csv", "tsv"):
                _write_events(X, file, "," if format == "csv" else "\t")
            else:
                write_json(X, file, lines=format == "jsonl")


def _write_events(X: Sequences, file: TextIO, separator: str) -> None:
    columns = event_columns(X, lambda value: clean(as_text(value)))
    line = separator.join(["{}"] * len(columns)) + "\r\n"
    file.write(line.format(*columns))
    file.writelines(map(line.format, *(_cells(column, separator) for column in columns.values())))


def _cells(column: Column | Typed, separator: str) -> NDArray:
    """Each distinct value is quoted once, in a row that ends with a blank: a lone blank would get quotes."""
    if isinstance(column, Typed):
        distinct, codes = np.unique(column.values, return_inverse=True)
        is_date = distinct.dtype.kind == "M"
        values = (
            [text.replace("T", " ") for text in distinct.astype(str).tolist()]
            if is_date
            else distinct.tolist()
        )
        column = Column(np.where(column.absent, BLANK, codes), values)
    lines = csv_lines(((value, None) for value in [*column.values, None]), separator)
    return np.fromiter((line[:-1] for line in lines), object)[column.codes]


def event_columns(X: Sequences, read_as: Callable[[Any], str] = str) -> dict[str, Column | Typed]:
    """A row for each item of each set. An empty set or sequence has one row, with blanks.

    `read_as` gives the text that a value reads back as. Values that would merge or vanish are refused.
    """
    lengths, ids = X.lengths, listed(X.ids)
    for name, values in ("ids", ids), ("items", X.items):
        seen: set[str] = set()
        for value in values:
            if not (text := read_as(value)):
                raise ValueError(
                    f"a table cannot tell {excerpt(value)} among its {name} from a gap: write Parquet"
                )
            if text in seen:
                raise ValueError(
                    f"two {name} read {excerpt(text)}, and a table would merge them: write Parquet"
                )
            seen.add(text)
    # An empty sequence is given a set, and an empty set an item, both blank.
    no_sets = X.sequence_offsets[:-1][lengths == 0]
    sizes = np.insert(X.set_sizes, no_sets, 0)
    codes = np.insert(X.codes, ragged.offsets_of(sizes)[:-1][sizes == 0], BLANK)
    rows = np.maximum(sizes, 1)
    owners = np.repeat(np.repeat(np.arange(len(X), dtype=np.int32), np.maximum(lengths, 1)), rows)

    def of_sets(values: NDArray) -> Typed:
        return Typed(np.repeat(np.insert(values, no_sets, 0), rows), (lengths == 0)[owners])

    positions = ragged.positions(X.sequence_offsets)
    times, origins = absolute_times(X) if X.has_times else (positions, None)
    columns: dict[str, Any] = {"sequence": Column(owners, ids), "time": of_sets(times)}
    columns["item"] = Column(codes, list(X.items))
    if X.labels is not None:
        columns["label"] = Column(owners, listed(X.labels))
    if origins is not None and not _reads_back(X, columns, read_as):
        columns[WRITTEN_EXTRAS["position"]] = of_sets(positions)
    if origins is not None and (times[positions == 0] != origins[lengths > 0]).any():
        columns[WRITTEN_EXTRAS["origin"]] = Typed(origins[owners], np.zeros(len(owners), bool))
    return columns


def _reads_back(X: Sequences, columns: dict[str, Any], read_as: Callable[[Any], str]) -> bool:
    """Whether the rows give the same sets when they are read like those of any table.

    They do not if two sets share a time, if a set is empty, or if a value such as the id NA or the time
    20240131 would be taken for something else.
    """
    ids, times, items = columns["sequence"], columns["time"], columns["item"]
    # Reading reorders its columns in place.
    ids, items = (Column(c.codes.copy(), list(map(read_as, c.values))) for c in (ids, items))
    times, used = times._replace(values=times.values.copy()), set(items.compact().values)
    try:
        back = assemble([Events(ids, times, [items], None, str)], Options(), {})
    except ValueError:
        return False
    same_sets = len(back.set_offsets) == len(X.set_offsets) and set(back.items) == used
    return not len(X) or (same_sets and back.has_times and back.dated == X.dated)
