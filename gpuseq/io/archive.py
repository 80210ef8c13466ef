"""Sequences with a measure in one file, for an index or saved clusters. Opening it never runs code.

The file is an uncompressed ZIP archive, which keeps a CRC-32 of each member. `NAME.json` holds the version,
the measure, the items, and any ids and labels. `lengths`, `set_sizes` and `codes` are those of
`Sequences.from_codes`, as little-endian 32-bit integers. Where the sequences have times, `times` and
`origins` hold them as little-endian float64.
"""

import json
import os
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from gpuseq.io.measures import FUNCTION, loaded_measure, stored_measure
from gpuseq.io.values import check_version, listed, tagged, untagged
from gpuseq.measure import Measure
from gpuseq.sequences import Sequences
from gpuseq.sequences.times import with_times
from gpuseq.support.files import replacing

_ARRAYS = {"lengths": "<i4", "set_sizes": "<i4", "codes": "<i4"}
_TIMES = {"times": "<f8", "origins": "<f8"}
_DAMAGE = (
    zipfile.BadZipFile,
    struct.error,
    AttributeError,
    EOFError,
    KeyError,
    OSError,
    OverflowError,
    RuntimeError,
    TypeError,
)


class Layout(NamedTuple):
    """One kind of archive: its name and newest version; for messages, its noun and the call to open it."""

    name: str
    version: int
    noun: str
    loader: str


class Contents(NamedTuple):
    """`fields` is whatever else the kind keeps, in values that JSON can hold."""

    sequences: Sequences
    measure: Measure
    fields: dict[str, Any]


def write_archive(path: str | os.PathLike[str], layout: Layout, contents: Contents, *, ids: bool) -> None:
    X = contents.sequences
    description = {
        "version": layout.version,
        "measure": stored_measure(contents.measure),
        **contents.fields,
        "dated": None if X.times is None else X.dated,
        "items": list(map(tagged, X.items)),
        "ids": _tagged_column(X.ids) if ids else None,
        "labels": None if X.labels is None else _tagged_column(X.labels),
    }
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(f"{layout.name}.json", json.dumps(description))
        for name, dtype in (_ARRAYS if X.times is None else _ARRAYS | _TIMES).items():
            archive.writestr(name, np.ascontiguousarray(getattr(X, name), dtype).view(np.uint8).data)


def _tagged_column(column: np.ndarray) -> list:
    return column.tolist() if column.dtype.kind in "iu" else list(map(tagged, listed(column)))


@contextmanager
def reading_archive(
    path: str | os.PathLike[str], layout: Layout, measure: Measure | None
) -> Iterator[Contents]:
    """`measure` takes the place of the stored one. An error within the block is blamed on the file too."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                yield _read(archive, layout, measure)
        except _DAMAGE as error:
            raise ValueError(f"{path} is not a gpuseq {layout.noun}, or is damaged") from error
        except ValueError as error:
            raise ValueError(f"cannot load the {layout.noun} {path}: {error}") from error


def _read(archive: zipfile.ZipFile, layout: Layout, measure: Measure | None) -> Contents:
    stored = json.loads(_member(archive, f"{layout.name}.json"))
    check_version(stored["version"], layout.version)
    if measure is None and FUNCTION in stored["measure"].values():
        raise ValueError(
            "a cost of its measure was a function, and the file holds no code: "
            f"give the measure again, as in {layout.loader}(path, measure=...)"
        )
    lengths, set_sizes, codes = (np.frombuffer(_member(archive, name), "<i4") for name in _ARRAYS)
    items, ids, labels = (
        None if stored[name] is None else list(map(untagged, stored[name]))
        for name in ("items", "ids", "labels")
    )
    X = Sequences.from_codes(lengths, set_sizes, codes, items or (), ids, labels)
    # "dated" is checksummed and the members' names are not, so it says whether times must be there.
    if stored.get("dated") is not None:
        times, origins = (np.frombuffer(_member(archive, name), "<f8") for name in _TIMES)
        if (len(times), len(origins)) != (len(set_sizes), len(X)):
            raise ValueError("its times do not fit its sets")
        X = with_times(X, times, origins, bool(stored["dated"]))
    return Contents(X, measure or loaded_measure(stored["measure"]), stored)


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    # A compressed member could unpack to any size.
    if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
        raise zipfile.BadZipFile(name)
    return archive.read(name)
