"""`write`: `Sequences` to a file, in the format that its extension names."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from gpuseq.io.csv_output import as_text, clean, write_csv
from gpuseq.io.formats.nested_json import write_json
from gpuseq.io.formats.spmf import write_spmf
from gpuseq.io.tables.columns import BLANK, Column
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
            ids and labels; or "csv" or "tsv", for the table of `to_events`.
    """
    format, X = output_format(path, format), pack(X)
    if format in ("csv", "tsv"):
        columns = event_columns(X, lambda value: clean(as_text(value)))
        cells = (np.fromiter([*column.values, None], object)[column.codes] for column in columns.values())
        write_csv(path, columns, zip(*cells, strict=True), "," if format == "csv" else "\t")
        return
    with replacing(path) as draft:
        if format == "parquet":
            from gpuseq.io.formats.parquet import write_parquet

            write_parquet(X, draft)
            return
        with draft.open("w", encoding="utf-8", newline="\n") as file:
            if format == "spmf":
                write_spmf(X, file)
            else:
                write_json(X, file, lines=format == "jsonl")


def event_columns(X: Sequences, read_as: Callable[[Any], str] = str) -> dict[str, Column]:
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
    times = np.insert(ragged.positions(X.sequence_offsets), no_sets, BLANK)
    codes = np.insert(X.codes, ragged.offsets_of(sizes)[:-1][sizes == 0], BLANK)
    rows = np.maximum(sizes, 1)
    owners = np.repeat(np.repeat(np.arange(len(X), dtype=np.int32), np.maximum(lengths, 1)), rows)
    columns = {
        "sequence": Column(owners, ids),
        "time": Column(np.repeat(times, rows).astype(np.int32), list(range(lengths.max(initial=0)))),
        "item": Column(codes, list(X.items)),
    }
    return columns if X.labels is None else columns | {"label": Column(owners, listed(X.labels))}
