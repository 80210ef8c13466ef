"""From the cells of any table, as Arrow arrays or Python lists, to gpuseq's columns."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpuseq.io.options import Options
from gpuseq.io.tables.columns import BLANK, Column, Typed
from gpuseq.io.tables.events import Events
from gpuseq.io.tables.header import Layout
from gpuseq.io.tables.times import time_text
from gpuseq.support.text import excerpt

Cells: TypeAlias = pa.ChunkedArray | list | Column | Typed
PIECE = 1 << 17


def events_of(
    cells_at: Callable[[int], Cells],
    layout: Layout,
    options: Options,
    locate: Callable[[int], str] = "row {} (counting from 0)".format,
) -> Events:
    """`cells_at` gives a column by its position. Each is made compact before the next is asked for."""
    is_ordered = False

    def load(position: int | None, convert: Callable[[Any], Any] = _values) -> Any:
        if position is None:
            return None
        try:
            cells = cells_at(position)
            return cells if isinstance(cells, Column | Typed) else convert(cells)
        except (TypeError, pa.ArrowNotImplementedError) as error:
            name = excerpt(layout.names[position])
            raise TypeError(f"the column {name} holds values that cannot be used ({error})") from None
        finally:
            pa.default_memory_pool().release_unused()

    def times(cells: pa.ChunkedArray | list) -> Column | Typed:
        nonlocal is_ordered
        is_ordered = not isinstance(cells, list) and getattr(cells.type, "ordered", False)
        return _times(cells, options.local_clock)

    ids, when = load(layout.sequence), load(layout.time, times)
    items = [load(position, _items) for position in layout.items]
    order = list(map(time_text, when.values)) if is_ordered and isinstance(when, Column) else []
    extras = {role: load(position, times) for role, position in layout.extras.items()}
    return Events(ids, when, items, load(layout.label), locate, layout, order, extras)


def _values(cells: pa.ChunkedArray | list) -> Column:
    if isinstance(cells, list) or not len(cells) or cells.null_count == len(cells):
        return Column.of(cells if isinstance(cells, list) else [None] * len(cells))
    if isinstance(cells.type, pa.BaseExtensionType):
        return Column.of(cells.to_pylist())
    if pa.types.is_signed_integer(cells.type) and not cells.null_count:
        low, high = pc.min_max(cells).as_py().values()
        # Numbers that lie close together need no hash table, which is slow once it outgrows the cache.
        if high - low < min(len(cells), 2**31):
            codes = _copied(cells, lambda chunk: (viewed(chunk) - np.int64(low)).astype(np.int32))
            used = Column(codes, range(low, high + 1)).compact()
            return Column(used.codes, list(used.values))
    encoded = cells.unify_dictionaries() if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()
    codes = _copied(encoded, lambda chunk: viewed(chunk.indices).astype(np.int32, copy=False))
    if encoded.null_count:
        codes[absent_in(encoded)] = BLANK
    return Column(codes, encoded.chunks[-1].dictionary.to_pylist()).with_blanks()


def _items(cells: pa.ChunkedArray | list) -> Column:
    if isinstance(cells, list):
        return Column.of_lists(cells)
    if not pa.types.is_nested(cells.type):
        return _values(cells)
    lists = cells.cast(pa.large_list(cells.type.field(0).type))
    lists = lists.fill_null(pa.scalar([None], lists.type))
    return _values(pc.list_flatten(lists))._replace(sizes=pc.list_value_length(lists).to_numpy())


def _times(cells: pa.ChunkedArray | list, local: bool) -> Column | Typed:
    """Numbers and dates stay as they are, on their local clock if `local`. Other times are read as text."""
    if isinstance(cells, list) or not len(cells):
        return _values(cells)
    if getattr(cells.type, "ordered", False) and isinstance(cells.type.value_type, pa.BaseExtensionType):
        # Categories such as the intervals of `pandas.cut` have no text to read, only their order.
        cells = pa.chunked_array([chunk.indices for chunk in cells.unify_dictionaries().chunks])
    kind = cells.type
    is_time = pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_duration(kind)
    zoned = pa.types.is_timestamp(kind) and kind.tz is not None
    if zoned and local:
        cells = pc.local_timestamp(cells)
    elif not (is_time or pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        return _values(cells)
    cells = cells.cast(pa.timestamp("s")) if pa.types.is_date(kind) else cells
    return Typed(_copied(cells, viewed), absent_in(cells), zoned and not local)


def absent_in(cells: pa.ChunkedArray) -> NDArray[np.bool_]:
    if not cells.null_count and not pa.types.is_floating(cells.type):
        return np.zeros(len(cells), bool)
    return _copied(pc.is_null(cells, nan_is_null=True).cast(pa.uint8()), viewed).view(bool)


def viewed(chunk: pa.Array) -> NDArray:
    """A NumPy view of numbers or times. Where a value is missing, it holds an arbitrary one.

    `to_numpy` would turn integers with gaps into floats, which rounds large ones, and it imports pandas.
    """
    kind = chunk.type
    letter = "M" if pa.types.is_timestamp(kind) else "m"
    dtype = np.dtype(f"{letter}8[{kind.unit}]" if hasattr(kind, "unit") else kind.to_pandas_dtype())
    return np.frombuffer(chunk.buffers()[1] or b"", dtype, len(chunk), chunk.offset * dtype.itemsize)


def _copied(cells: pa.ChunkedArray, convert: Callable[[pa.Array], NDArray]) -> NDArray:
    """A NumPy array of our own, filled piece by piece so that the column is never held a third time."""
    copy = np.empty(len(cells), convert(cells.chunk(0)[:0]).dtype)
    start = 0
    for chunk in cells.chunks:
        for piece in (chunk[at : at + PIECE] for at in range(0, len(chunk), PIECE)):
            copy[start : start + len(piece)] = convert(piece)
            start += len(piece)
    return copy


def native_array(values: Sequence) -> pa.Array | None:
    """The values as an Arrow array, if they would come back from one as they are."""
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) > 1 or not kinds <= {int, str, float, bool, bytes}:
        return None
    try:
        return pa.array(values, None if kinds else pa.string())
    except (OverflowError, UnicodeError):
        return None
