"""Write matrices, neighbours, matches and their ids for other programs and for spreadsheets."""

from concurrent.futures import ThreadPoolExecutor
from itertools import chain, repeat
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.io.csv_output import as_text, write_csv

_ENTRIES_AT_ONCE = 1 << 18


def ids_path(array_path: Path) -> Path:
    return array_path.with_suffix(".ids.csv")


def write_array(path: Path, array: NDArray) -> None:
    """As `np.save`, which does not notice if the disk fills up during the last few kilobytes."""
    array = np.ascontiguousarray(array)
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
        file.write(array.reshape(-1).data)


def write_ids(array_path: Path, row_ids: NDArray, column_ids: NDArray | None = None) -> Path:
    """Write the ids that a .npy file has no room for, beside it."""
    if column_ids is None:
        write_csv(ids_path(array_path), ["id"], zip(row_ids.tolist()))
    else:
        rows = chain(zip(repeat("row"), row_ids.tolist()), zip(repeat("column"), column_ids.tolist()))
        write_csv(ids_path(array_path), ["axis", "id"], rows)
    return ids_path(array_path)


def write_matrix_csv(path: Path, matrix: NDArray, row_ids: NDArray, column_ids: NDArray) -> None:
    """Arrow's CSV writer would go a column at a time, on one thread, which is slow for a wide matrix."""
    import pyarrow as pa
    from pyarrow import compute

    names = [str(name).encode() if isinstance(name, Real) else _quoted(name) for name in row_ids.tolist()]
    width, threads = len(column_ids), pa.cpu_count()
    step = max(1, _ENTRIES_AT_ONCE // max(width, 1))

    def lines_from(start: int) -> bytes:
        rows = matrix[start : start + step]
        cells = pa.array(rows.ravel()).cast(pa.string())
        lines = compute.binary_join(pa.ListArray.from_arrays(np.arange(len(rows) + 1) * width, cells), ",")
        named = zip(names[start : start + step], lines.cast(pa.binary()).to_pylist(), strict=True)
        return b"".join(name + b"," * bool(width) + line + b"\n" for name, line in named)

    with path.open("wb") as file, ThreadPoolExecutor(threads) as pool:
        file.write(b",".join(map(_quoted, ["id", *column_ids.tolist()])) + b"\n")
        # A few parts at a time, so that a slow disk does not leave the whole text waiting in memory.
        starts = range(0, len(matrix), step)
        for first in range(0, len(starts), 4 * threads):
            file.writelines(pool.map(lines_from, starts[first : first + 4 * threads]))


def _quoted(name: Any) -> bytes:
    return b'"%s"' % as_text(name).replace('"', '""').encode()


def write_neighbors(
    path: Path,
    offsets: NDArray,
    indices: NDArray,
    distances: NDArray,
    query_ids: NDArray,
    target_ids: NDArray,
) -> None:
    """A row for each neighbour, as Parquet or CSV by the suffix. Query i has `offsets[i]:offsets[i + 1]`."""
    from gpuseq.sequences import ragged

    columns = {
        "id": _id_column(query_ids, _is_csv(path)).take(ragged.owners(offsets)),
        "rank": ragged.positions(offsets) + 1,
        "neighbor": _id_column(target_ids, _is_csv(path)).take(indices),
        "distance": distances,
    }
    _write_table(path, columns)


def write_matches(path: Path, ids: NDArray, indices: NDArray, distances: NDArray, positions: NDArray) -> None:
    """A row for each sequence that holds a pattern, as Parquet or CSV by the suffix."""
    columns = {"id": _id_column(ids[indices], _is_csv(path)), "distance": distances}
    _write_table(path, columns | {f"position_{step}": column for step, column in enumerate(positions.T)})


def _is_csv(path: Path) -> bool:
    return path.suffix.lower() == ".csv"


def _write_table(path: Path, columns: dict[str, Any]) -> None:
    import pyarrow as pa
    from pyarrow import csv, parquet

    if _is_csv(path):
        csv.write_csv(pa.table(columns), path)
    else:
        parquet.write_table(pa.table(columns), path, write_page_checksum=True)


def _id_column(ids: NDArray, guarded: bool) -> Any:
    import pyarrow as pa

    if ids.dtype != object:
        return pa.array(ids)
    return pa.array(list(map(as_text if guarded else str, ids)), pa.large_string())
