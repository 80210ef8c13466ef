"""Between Arrow's arrays and gpuseq's columns, for Parquet files and data frames alike."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpuseq.io.options import Options
from gpuseq.io.tables.columns import BLANK, Column
from gpuseq.io.tables.events import Events
from gpuseq.io.tables.times import Typed

Cells: TypeAlias = pa.ChunkedArray | list
PIECE = 1 << 17
# The types of time that NumPy can sort as they are.
_ORDERED = (
    pa.types.is_timestamp,
    pa.types.is_date,
    pa.types.is_duration,
    pa.types.is_integer,
    pa.types.is_floating,
)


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
    if pa.types.is_signed_integer(cells.type) and not cells.null_count:
        low, high = pc.min_max(cells).as_py().values()
        # Numbers that lie close together need no hash table, which is slow once it outgrows the cache.
        if high - low < min(len(cells), 2**31):
            codes = _copied(cells, lambda chunk: (chunk.to_numpy() - np.int64(low)).astype(np.int32))
            used = Column(codes, range(low, high + 1)).compact()
            return Column(used.codes, list(used.values))
    encoded = cells.unify_dictionaries() if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()
    codes = _copied(encoded, lambda chunk: chunk.indices.cast(pa.int32()).fill_null(BLANK).to_numpy())
    return Column(codes, encoded.chunks[-1].dictionary.to_pylist()).with_blanks()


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
    if isinstance(cells, list) or not len(cells):
        return _values(cells)
    kind = cells.type
    zoned = pa.types.is_timestamp(kind) and kind.tz is not None
    if zoned and local:
        cells = pc.local_timestamp(cells)
    elif not any(is_kind(kind) for is_kind in _ORDERED):
        return _values(cells)
    absent = pc.is_null(cells, nan_is_null=True).to_numpy()
    # NumPy has no missing integer, and floats would round large ones.
    filled = cells.fill_null(0) if cells.null_count and pa.types.is_integer(kind) else cells
    return Typed(
        _copied(filled, lambda chunk: chunk.to_numpy(zero_copy_only=False)), absent, zoned and not local
    )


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
