"""Parquet: tables of events, and gpuseq's own layout, which keeps `Sequences` whole.

That layout has a row for each sequence, with the columns `id`, `sets` (lists of lists of items)
and, if there are labels, `label`. From version 2, sequences with times have `times` (lists), `origin` and
`dated`, as `Sequences` holds them. Under the key `gpuseq`, the schema's metadata holds the layout's
`version` and, as `json`, the columns whose values have no one Arrow type and are stored as JSON text.
It may also hold `explicit_ids`, which is false where the ids are default ones.
Parquet's own checksums leave out the headers of its pages, so the file has one more, under
`gpuseq.checksum`. It is optional, as files of earlier releases and other programs lack it.
"""

import json
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gpuseq.io.formats.nested_json import load_json
from gpuseq.io.options import Options
from gpuseq.io.stored_times import TIME_FIELDS, with_stored_times
from gpuseq.io.tables.arrow import events_of, native_array
from gpuseq.io.tables.events import Events
from gpuseq.io.tables.header import Header
from gpuseq.io.values import check_version, listed, tagged, untagged
from gpuseq.sequences import Sequences, replaced
from gpuseq.sequences.ids import are_positions

VERSION = 2
_CHECKSUM = b"gpuseq.checksum"
_BYTES_AT_ONCE = 1 << 21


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
    if X.times is not None:
        columns["times"] = pa.LargeListArray.from_arrays(X.sequence_offsets, X.times)
        columns |= {"origin": X.origins, "dated": np.full(len(X), X.dated)}
    metadata = {"gpuseq": json.dumps({"version": VERSION, "json": as_json, "explicit_ids": X.explicit_ids})}
    table = pa.table(columns, metadata=metadata)
    with pq.ParquetWriter(path, table.schema, compression="zstd", write_page_checksum=True) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({_CHECKSUM: _checksum(path, table.schema, path.stat().st_size, len(X))})


def _checksum(path: Path, schema: pa.Schema, size: int, rows: int) -> bytes:
    """Of the file's first `size` bytes, and of what its footer says about them."""
    crc = zlib.crc32(repr((schema.names, (schema.metadata or {}).get(b"gpuseq"), rows)).encode())
    with path.open("rb") as file:
        while block := file.read(min(1 << 20, size - file.tell())):
            crc = zlib.crc32(block, crc)
    return b"%d:%08x" % (size, crc)


def _verify(path: Path, schema: pa.Schema, metadata: pq.FileMetaData) -> None:
    stored = (metadata.metadata or {}).get(_CHECKSUM)
    # A program that copies the checksum to a file of its own puts it in the schema, where gpuseq never does.
    if stored and _CHECKSUM not in (schema.metadata or {}):
        size = stored.partition(b":")[0]
        if not size.isdigit() or stored != _checksum(path, schema, int(size), metadata.num_rows):
            raise pa.ArrowInvalid("it no longer matches its checksum")


def read_parquet(path: Path, options: Options, partitions: dict[str, Any]) -> Sequences | Events:
    """`partitions` are the columns that the file's folders give, as `year=2024` does."""
    # Opened here, so that the errors of the file system are not taken for those of a damaged file.
    with path.open("rb") as source:
        try:
            schema, metadata = pq.read_schema(source), pq.read_metadata(source)
            _verify(path, schema, metadata)
            if not (header := Header(schema.names)).suits(options):
                header = Header([*schema.names, *(name for name in partitions if name not in schema.names)])

            def cells_at(position: int) -> pa.ChunkedArray:
                if position < len(schema):
                    return _column(path, metadata, schema.field(header.names[position]))
                return pa.chunked_array([pa.repeat(partitions[header.names[position]], metadata.num_rows)])

            if b"gpuseq" in (schema.metadata or {}) or (_has_sets(schema) and not header.suits(options)):
                return _stored(
                    cells_at, lambda at: _batches(path, metadata, header.names[at]), header, schema, options
                )
            return events_of(cells_at, header.layout(options), options)
        except (OSError, LookupError, UnicodeError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise ValueError(f"it is not a whole Parquet file: {error}") from None


def _has_sets(schema: pa.Schema) -> bool:
    """Whether this is gpuseq's layout. pandas and Polars drop the metadata when they save a part of it."""
    kind = schema.field("sets").type if schema.names.count("sets") == 1 else None
    return hasattr(getattr(kind, "value_type", None), "value_type")


def _column(path: Path, metadata: pq.FileMetaData, field: pa.Field) -> pa.ChunkedArray:
    """One column, read by several threads. Arrow's own threads take a column each, and so more memory."""
    as_dictionary = [field.name] if field.type in (pa.string(), pa.large_string()) else None
    settings = {"metadata": metadata, "read_dictionary": as_dictionary, "page_checksum_verification": True}

    def read(groups: np.ndarray) -> pa.Table:
        with pq.ParquetFile(path, **settings) as file:
            return file.read_row_groups(groups.tolist(), [field.name], use_threads=False)

    threads = max(1, min(pa.cpu_count(), metadata.num_row_groups))
    with ThreadPoolExecutor(threads) as pool:
        table = pa.concat_tables(pool.map(read, np.array_split(range(metadata.num_row_groups), threads)))
    if len(table) != metadata.num_rows:
        raise pa.ArrowInvalid(f"the column {field.name!r} has {len(table):,} of {metadata.num_rows:,} rows")
    return table[field.name]


def _batches(path: Path, metadata: pq.FileMetaData, name: str) -> Iterator[pa.Array]:
    """One column, a few rows at a time. Whole, Arrow's items take many times the memory of their codes."""
    # Not the columns' own counts of values: where those are damaged, asking for them aborts the process.
    size = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
    rows = min(max(_BYTES_AT_ONCE * metadata.num_rows // max(size, 1), 1), _BYTES_AT_ONCE)
    with pq.ParquetFile(path, metadata=metadata, page_checksum_verification=True) as file:
        for batch in file.iter_batches(rows, columns=[name], use_threads=False):
            yield batch[name]


def _coded_sets(batches: Iterator[pa.Array]) -> tuple[np.ndarray, np.ndarray, np.ndarray, list]:
    """The lengths, the set sizes, the codes, and the items in the order in which they first appear."""
    parts, known = [(np.empty(0, np.int32),) * 3], None
    for sequences in batches:
        sets = pc.list_flatten(sequences)
        items, codes = pc.list_flatten(sets), parts[0][2]
        if sequences.null_count or sets.null_count or items.null_count:
            raise ValueError("its column 'sets' has missing values, which are no sequences, sets or items")
        if len(items):
            own = (encoded := items.dictionary_encode()).dictionary
            known = own if known is None else pc.unique(pa.concat_arrays([known, own]))
            codes = pc.index_in(own, known).to_numpy()[encoded.indices.to_numpy()]
        parts.append(
            (pc.list_value_length(sequences).to_numpy(), pc.list_value_length(sets).to_numpy(), codes)
        )
    lengths, sizes, codes = map(np.concatenate, zip(*parts, strict=True))
    return lengths, sizes, codes, [] if known is None else known.to_pylist()


def _stored(
    cells_at: Callable[[int], pa.ChunkedArray],
    batches_at: Callable[[int], Iterator[pa.Array]],
    header: Header,
    schema: pa.Schema,
    options: Options,
) -> Sequences:
    layout = load_json((schema.metadata or {}).get(b"gpuseq", b'{"version": 2, "json": null}').decode())
    check_version(layout["version"], VERSION)

    def decoded(name: str, stored: list) -> list:
        is_json = _is_json(stored) if layout["json"] is None else name in layout["json"]
        return [untagged(load_json(text)) for text in stored] if is_json else stored

    def column(name: Any) -> list | None:
        return decoded(name, cells_at(header.position(name)).to_pylist()) if header.matches(name) else None

    # A label that the file lacks is meant for a table read along with it, unless it could be a misspelling.
    has_others = not set(schema.names) <= {"id", "sets", "label", *TIME_FIELDS}
    is_named = options.label is not None and (has_others or header.matches(options.label))
    label = schema.names[header.position(options.label)] if is_named else "label"
    lengths, sizes, codes, items = _coded_sets(batches_at(header.position("sets")))
    X = Sequences.from_codes(
        lengths,
        sizes,
        codes,
        decoded("sets", items),
        column("id"),
        column(label),
    )
    if layout["version"] > 1 and all(name in schema.names for name in TIME_FIELDS):
        times, origins, dated = (cells_at(header.position(name)) for name in TIME_FIELDS)
        flat, origins = (cells.cast(pa.float64()).to_numpy() for cells in (pc.list_flatten(times), origins))
        lengths = pc.list_value_length(times).to_numpy()
        X = with_stored_times(X, lengths, flat, origins, bool(pc.any(dated).as_py()))
    # Another program may have put ids of its own in the column, and kept the metadata.
    may_be_default = X.ids.dtype.kind == "i" or not len(X)
    explicit = layout.get("explicit_ids", not are_positions(X.ids)) or not may_be_default
    return replaced(X, explicit_ids=X.explicit_ids and bool(explicit))


def _is_json(stored: list) -> bool:
    """Without the metadata, a column of JSON text shows itself by its quotes and tags."""
    try:
        values = [untagged(load_json(text)) for text in stored]
    except (ValueError, TypeError):
        return False
    # Text such as "7" is valid JSON too. A column that gpuseq encoded has more than bare numbers.
    return not all(isinstance(value, int | float | None) for value in values)
