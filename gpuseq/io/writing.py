"""`write`: `Sequences` to a file, in the format that its extension names."""

import os
from pathlib import Path

import numpy as np

from gpuseq.io.csv_output import write_csv
from gpuseq.io.formats.nested_json import write_json
from gpuseq.io.formats.spmf import write_spmf
from gpuseq.io.formats.text import excerpt
from gpuseq.io.tables.columns import BLANK, Column
from gpuseq.io.values import listed
from gpuseq.sequences import Sequences, ragged
from gpuseq.sequences.packing import SequencesLike, pack
from gpuseq.support.files import replacing

FORMATS = ("parquet", "spmf", "json", "jsonl", "csv", "tsv")
_OTHER_EXTENSIONS = {"pq": "parquet", "txt": "spmf", "data": "spmf", "dat": "spmf", "ndjson": "jsonl"}


def output_format(path: str | os.PathLike[str], format: str | None = None) -> str:
    extension = Path(path).suffix.lower()[1:]
    chosen = format or _OTHER_EXTENSIONS.get(extension, extension)
    if chosen not in FORMATS or extension == "gz":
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
        columns = event_columns(X)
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


def event_columns(X: Sequences) -> dict[str, Column]:
    """A row for each item of each set. An empty set or sequence has one row, with blanks."""
    lengths, ids = X.lengths, listed(X.ids)
    for name, values in ("ids", ids), ("items", X.items):
        seen: set[str] = set()
        for text in map(str, values):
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
