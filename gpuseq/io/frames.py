"""Data frames of events in and out: pandas, Polars, Arrow and whatever else Narwhals knows."""

from contextlib import suppress
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa
from narwhals.dependencies import is_pandas_like_dataframe

from gpuseq.io.options import ColumnName, ColumnNames, Options
from gpuseq.io.tables.arrow import Cells, events_of, native_array
from gpuseq.io.tables.assembly import assemble
from gpuseq.io.tables.columns import BLANK, Column, Typed
from gpuseq.io.tables.header import Header
from gpuseq.io.writing import event_columns
from gpuseq.sequences import Sequences
from gpuseq.sequences.packing import SequencesLike, pack


def from_events(
    frame: Any,
    sequence: ColumnName | None = None,
    time: ColumnName | None = None,
    item: ColumnNames | None = None,
    period: str | float | None = None,
    *,
    stop: ColumnName | None = None,
    origin: ColumnName | None = None,
    steps: ColumnNames | None = None,
    label: ColumnName | None = None,
    item_separator: str | None = None,
    date_format: str | None = None,
    missing: str = "error",
) -> Sequences:
    """Build sequences, in the order of their ids, from a table of events in any order.

    A column is given by its name, or by its position from 0.

    Args:
        frame: A pandas, Polars or Arrow table.
        sequence: The column that says whose event a row is.
        time: A column of dates, timestamps, numbers or ordered categories. A sequence's rows of one
            time form a set. With "row", each row is a set, in the order of the table.
        item: The column of items or of lists of items, or several such columns.
        period: Makes one set of each "day", "week" (from Monday), "month", "quarter" or "year", by the
            local clock. "7d" is seven days and 7 is seven of the times' units, counted from the origin.
        stop: A column with the last day or unit of each row's interval, which starts at its time. The
            sets are then those of the active items. An empty stop lasts to the end of its sequence.
        origin: What `times` count from: a column with one time for each sequence, the "first" set (the
            default), the "last", or the "calendar"'s 0 or 1970-01-01.
        steps: In place of `time` and `item`, the columns of a table that has a row for each sequence
            and a column for each set: a list, or "FIRST:LAST".
        label: A column with each sequence's class.
        item_separator: What separates the items within a cell of text, such as ",". With "", a cell
            is one item even if it looks like a list.
        date_format: For dates in text, a `strptime` format. For dates kept as numbers, "unix",
            "unix-ms" or "excel". For numbers that only look like dates, "number".
        missing: What a row with no id, time or item leads to: "error" or "skip". An id such as NA, or
            a last row of totals, counts as missing unless this is "keep". "skip" also leaves out a row
            that stops before it starts, and a sequence with no origin.
    """
    options = Options(**{name: value for name, value in locals().items() if name != "frame"})
    names, frame = _without_repeated_names(frame)
    table = nw.from_native(frame, pass_through=True)
    if not isinstance(table, nw.DataFrame | nw.LazyFrame):
        raise TypeError(f"expected a pandas, Polars or Arrow table, got a {type(frame).__name__}")
    keys = table.collect_schema().names()
    layout = Header(names or keys).layout(options)
    if isinstance(table, nw.LazyFrame):
        table = table.select(keys[position] for position in layout.positions).collect()
    return assemble([events_of(lambda at: _cells(table.get_column(keys[at])), layout, options)], options, {})


def _without_repeated_names(frame: Any) -> tuple[list, Any]:
    """Narwhals refuses a name that occurs twice. Such a frame's names are set aside, and it gets numbers."""
    is_arrow = isinstance(frame, pa.Table)
    names = frame.column_names if is_arrow else list(frame.columns) if is_pandas_like_dataframe(frame) else []
    if len(set(names)) == len(names):
        return [], frame
    numbers = list(map(str, range(len(names))))
    return names, frame.rename_columns(numbers) if is_arrow else frame.set_axis(numbers, axis=1)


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

    Its columns are `sequence` (the id), `time`, `item`, and `label` if there are labels. The time is
    absolute, or the set's position where there are no times. An empty set is a row with no item; an empty
    sequence has no time either. Two more columns follow where they are needed to read the table back:
    `set_position` and `time_origin`.
    """
    if library not in ("pyarrow", "pandas", "polars"):
        raise ValueError(f"library= must be pyarrow, pandas or polars, not {library!r}")
    table = pa.table({name: _array(column) for name, column in event_columns(pack(X)).items()})
    if library == "pandas":
        return table.to_pandas(date_as_object=False)
    return table if library == "pyarrow" else nw.from_native(table).to_polars()


def _array(column: Column | Typed) -> pa.Array:
    if isinstance(column, Typed):
        return pa.array(column.values, mask=column.absent)
    values = native_array(column.values)
    if values is None:
        values = pa.array([None if value is None else str(value) for value in column.values])
    return values.take(pa.array(column.codes, mask=column.codes == BLANK))
