"""Data frames of events in and out: pandas, Polars, Arrow and whatever else Narwhals knows."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from gpuseq.io.options import Options
from gpuseq.io.tables.arrow import Cells, events_of, native_array
from gpuseq.io.tables.columns import BLANK, Column
from gpuseq.io.tables.events import assemble
from gpuseq.io.writing import event_columns
from gpuseq.sequences import Sequences
from gpuseq.sequences.packing import SequencesLike, pack


def from_events(
    frame: Any,
    sequence: str | None = None,
    time: str | None = None,
    item: str | Sequence[str] | None = None,
    period: str | None = None,
    *,
    label: str | None = None,
    date_format: str | None = None,
    missing: str = "error",
) -> Sequences:
    """Build sequences, in the order of their ids, from a table of events in any order.

    Args:
        frame: A pandas, Polars or Arrow table.
        sequence: The column that says whose event a row is.
        time: A column of dates, timestamps or numbers. A sequence's rows of one time form a set.
        item: The column of items or of lists of items, or several such columns.
        period: "day", "week" (from Monday) or "month", to make one set of each, by the local clock.
        label: A column with each sequence's class.
        date_format: For dates in text, a `strptime` format. For dates kept as numbers, "unix",
            "unix-ms" or "excel".
        missing: What a row with no id, time or item leads to: "error" or "skip".
    """
    options = Options(None, sequence, time, item, label, period, date_format, missing)
    table = nw.from_native(frame, pass_through=True)
    if not isinstance(table, nw.DataFrame | nw.LazyFrame):
        raise TypeError(f"expected a pandas, Polars or Arrow table, got a {type(frame).__name__}")
    header = table.collect_schema().names()
    options = options.for_header(header)
    names = {name: header[position] for name, position in options.positions_in(header).items()}
    eager = table.select(*set(names.values())).collect() if isinstance(table, nw.LazyFrame) else table
    return assemble([events_of(lambda name: _cells(eager.get_column(names[name])), options)], options, {})


def _cells(series: nw.Series) -> Cells:
    native = series.to_native()
    if isinstance(native, pa.ChunkedArray):
        return native
    # Arrow would refuse a column of mixed Python objects, or bend them to one type.
    objects = getattr(native, "dtype", None) == np.dtype(object)
    if not objects and series.dtype not in (nw.Object, nw.Unknown, nw.Int128):
        with suppress(pa.ArrowException):
            return pa.chunked_array([series.to_arrow()])
    return series.to_list()


def to_events(X: SequencesLike, library: str = "pyarrow") -> Any:
    """A table with a row for each item of each set, from "pyarrow", "pandas" or "polars".

    Its columns are `sequence` (the id), `time` (the set's position), `item`, and `label` if there
    are labels. An empty set is a row with no item; an empty sequence has no time either.
    """
    if library not in ("pyarrow", "pandas", "polars"):
        raise ValueError(f"library= must be pyarrow, pandas or polars, not {library!r}")
    table = pa.table({name: _array(column) for name, column in event_columns(pack(X)).items()})
    return table if library == "pyarrow" else getattr(nw.from_native(table), f"to_{library}")()


def _array(column: Column) -> pa.Array:
    values = native_array(column.values)
    if values is None:
        values = pa.array([None if value is None else str(value) for value in column.values])
    return values.take(pa.array(column.codes, mask=column.codes == BLANK))
