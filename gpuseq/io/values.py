"""Ids, labels and items of any common type as JSON and back. Loading one never runs code."""

import json
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np

from gpuseq.sequences import Sequences
from gpuseq.sequences.ids import are_positions
from gpuseq.support.text import excerpt

# The tag of each type, with the ways to JSON and back. A subclass stands before its base.
_TAGS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "tuple": (tuple, lambda parts: list(map(tagged, parts)), lambda parts: tuple(map(untagged, parts))),
    "frozenset": (
        frozenset,
        lambda parts: list(map(tagged, parts)),
        lambda parts: frozenset(map(untagged, parts)),
    ),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "datetime": (datetime, lambda moment: moment.isoformat(), datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "datetime64": (np.datetime64, str, np.datetime64),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
}


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from error


def tagged(value: Any) -> Any:
    """A value that JSON can hold: itself, or an object such as `{"date": "2024-01-31"}`."""
    if isinstance(value, np.number | np.bool_):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    for tag, (kind, to_json, _) in _TAGS.items():
        if isinstance(value, kind):
            return {tag: to_json(value)}
    raise TypeError(
        f"a {type(value).__name__} such as {excerpt(value)} cannot be stored: use text or numbers"
    )


def untagged(value: Any) -> Any:
    if not isinstance(value, dict | list):
        return value
    try:
        [(tag, content)] = dict(value).items()
        return _TAGS[tag][2](content)
    except (KeyError, ValueError, TypeError, ArithmeticError, AttributeError):
        raise ValueError(f"{excerpt(value)} is not a stored value") from None


def listed(column: np.ndarray) -> list:
    """Ids or labels as Python values. `tolist` alone would turn fine timestamps into integers."""
    return list(column) if column.dtype.kind == "M" else column.tolist()


def has_own_ids(X: Sequences) -> bool:
    """Whether a file must hold the ids, because reading would not make the same ones by default."""
    return X.explicit_ids or not are_positions(X.ids)


def check_version(version: Any, newest: int) -> None:
    if version not in range(1, newest + 1):
        raise ValueError(
            f"it was written in version {excerpt(version)} of gpuseq's layout, "
            f"and this release reads up to version {newest}: upgrade gpuseq"
        )
