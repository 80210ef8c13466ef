"""Between Arrow's arrays and gpuseq's columns, for Parquet files and data frames alike."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuseq.io.columns import BLANK, Column
from gpuseq.io.events import Events
from gpuseq.io.options import Options
from gpuseq.io.times import Typed
from gpuseq.packing import is_missing

Cells = pa.ChunkedArray | list


def events_of(cells_of: Callable[[Any], Cells], options: Options) -> Events:
    """`cells_of` gives a column by its name. Each is made compact before the next is asked for."""

    def load(name: Any, convert: Callable[[Cells], Any] = _values) -> Any:
        try:
            return convert(cells_of(name))
        except (TypeError, pa.ArrowNotImplementedError) as error:
            raise TypeError(f"the column {name!r} holds values that cannot be used ({error})") from None
        finally:
            pa.default_memory_pool().release_unused()

    return Events(
        load(options.sequence),
        load(options.time, lambda cells: _times(cells, local=options.period is not None)),
        [load(name, _items) for name in options.items],
        None if options.label is None else load(options.label),
        lambda row: f"row {row} (counting from 0)",
    )


def _values(cells: Cells) -> Column:
    if isinstance(cells, list) or not len(cells) or cells.null_count == len(cells):
        return Column.of(cells if isinstance(cells, list) else [None] * len(cells))
    if isinstance(cells.type, pa.BaseExtensionType):
        return Column.of(cells.to_pylist())
    encoded = cells.unify_dictionaries() if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()
    codes = np.concatenate([chunk.indices.cast(pa.int32()).fill_null(BLANK) for chunk in encoded.chunks])
    distinct = encoded.chunks[-1].dictionary
    if pa.types.is_integer(distinct.type) and not distinct.null_count:
        return Column(codes, distinct.to_numpy().tolist())
    values = distinct.to_pylist()
    return Column(codes, values).replaced(None if v == "" or is_missing(v) else v for v in values)


def _items(cells: Cells) -> Column:
    if isinstance(cells, list):
        return Column.of_lists(cells)
    if not pa.types.is_nested(cells.type):
        return _values(cells)
    # A missing list is a list of one blank, which an empty list is not.
    lists = cells.cast(pa.large_list(cells.type.field(0).type))
    lists = lists.fill_null(pa.scalar([None], lists.type))
    return _values(pc.list_flatten(lists))._replace(sizes=pc.list_value_length(lists).to_numpy())


def _times(cells: Cells, local: bool) -> Column | Typed:
    if isinstance(cells, list):
        return _values(cells)
    kind = cells.type
    if pa.types.is_timestamp(kind) and kind.tz and local:
        cells = pc.local_timestamp(cells)
    elif pa.types.is_duration(kind):
        cells = cells.cast(pa.int64())
    elif not (pa.types.is_timestamp(kind) or pa.types.is_date(kind) or _is_number(kind)):
        return _values(cells)
    absent = pc.is_null(cells, nan_is_null=True).to_numpy()
    # NumPy has no missing integer, and floats would round large ones.
    return Typed((cells.fill_null(0) if pa.types.is_integer(kind) else cells).to_numpy(), absent)


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def native_array(values: list) -> pa.Array | None:
    """The values as an Arrow array, if they would come back from one as they are."""
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) > 1 or not kinds <= {int, str, float, bool, bytes}:
        return None
    try:
        return pa.array(values, None if kinds else pa.string())
    except (OverflowError, UnicodeError):
        return None
