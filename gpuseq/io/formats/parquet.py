"""Parquet: tables of events, and gpuseq's own layout, which keeps `Sequences` whole.

That layout has a row for each sequence, with the columns `id`, `sets` (lists of lists of items)
and, if there are labels, `label`. Under the key `gpuseq`, the schema's metadata holds the layout's
`version` and, as `json`, the columns whose values have no one Arrow type and are stored as JSON text.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gpuseq.io.formats.nested_json import load_json
from gpuseq.io.options import Options
from gpuseq.io.tables.arrow import events_of, native_array
from gpuseq.io.tables.events import Events
from gpuseq.io.values import check_version, listed, tagged, untagged
from gpuseq.sequences import Sequences

VERSION = 1


def write_parquet(X: Sequences, path: Path) -> None:
    values = {"id": listed(X.ids), "sets": list(X.items)}
    if X.labels is not None:
        values["label"] = listed(X.labels)
    columns: dict[str, Any] = {name: native_array(column) for name, column in values.items()}
    as_json = [name for name, column in columns.items() if column is None]
    for name in as_json:
        columns[name] = pa.array([json.dumps(tagged(value)) for value in values[name]])
    items = columns["sets"]
    if pa.types.is_string(items.type):
        # Written out at every use, the items may pass the 2 GB that a plain string array holds.
        items = items.cast(pa.large_string())
    sets = pa.LargeListArray.from_arrays(X.set_offsets, items.take(X.codes))
    columns["sets"] = pa.LargeListArray.from_arrays(X.sequence_offsets, sets)
    metadata = {"gpuseq": json.dumps({"version": VERSION, "json": as_json})}
    pq.write_table(pa.table(columns, metadata=metadata), path, compression="zstd", write_page_checksum=True)


def read_parquet(path: Path, options: Options) -> Sequences | Events:
    # Opened here, so that the errors of the file system are not taken for those of a damaged file.
    with path.open("rb") as source:
        try:
            schema = pq.read_schema(source)
            if b"gpuseq" in (schema.metadata or {}):
                table = pq.ParquetFile(source, page_checksum_verification=True).read()
                return _stored(table, load_json(schema.metadata[b"gpuseq"].decode()))
            options = options.for_header(schema.names)
            names = {name: schema.names[at] for name, at in options.positions_in(schema.names).items()}
            metadata = pq.read_metadata(source)
            return events_of(lambda name: _column(path, metadata, schema.field(names[name])), options)
        except (OSError, LookupError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise ValueError(f"it is not a whole Parquet file: {error}") from None


def _column(path: Path, metadata: pq.FileMetaData, field: pa.Field) -> pa.ChunkedArray:
    """Arrow's own threads each take a column; to hold just one at a time, these share its row groups."""
    as_dictionary = [field.name] if field.type in (pa.string(), pa.large_string()) else None

    def read(groups: np.ndarray) -> pa.Table:
        with pq.ParquetFile(path, metadata=metadata, read_dictionary=as_dictionary) as file:
            return file.read_row_groups(groups.tolist(), [field.name], use_threads=False)

    threads = max(1, min(pa.cpu_count(), metadata.num_row_groups))
    with ThreadPoolExecutor(threads) as pool:
        return pa.concat_tables(pool.map(read, np.array_split(range(metadata.num_row_groups), threads)))[
            field.name
        ]


def _stored(table: pa.Table, layout: dict) -> Sequences:
    check_version(layout["version"], VERSION)

    def values(name: str, cells: Any) -> list:
        stored = cells.to_pylist()
        return [untagged(load_json(text)) for text in stored] if name in layout["json"] else stored

    sets = pc.list_flatten(table["sets"])
    items = pc.list_flatten(sets).combine_chunks().dictionary_encode()
    return Sequences.from_codes(
        pc.list_value_length(table["sets"]).to_numpy(),
        pc.list_value_length(sets).to_numpy(),
        items.indices.to_numpy(),
        values("sets", items.dictionary),
        values("id", table["id"]),
        values("label", table["label"]) if "label" in table.column_names else None,
    )
