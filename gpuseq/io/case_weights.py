"""A weight for each sequence, from a file of its own or from a column of the sequences' table."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.io.options import Options
from gpuseq.io.side_tables import read_columns
from gpuseq.io.values import read_json
from gpuseq.sequences import Sequences
from gpuseq.support.text import excerpt

_FILE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".json")


def weights_file(source: str | None) -> Path | None:
    """The file that `source` names, or None if it names a column."""
    return Path(source) if source and Path(source).suffix.lower() in _FILE_SUFFIXES else None


def read_case_weights(
    source: str, X: Sequences, labelled_by: Callable[[str], tuple[Sequences, dict[str, str]]]
) -> NDArray[np.float64]:
    """The weights of `X`. `labelled_by` reads its table again, with a column as the labels."""
    if path := weights_file(source):
        by_id = _by_id(path)
        ids = [str(id) for id in X.ids.tolist()]
        if lacking := [id for id in ids if id not in by_id]:
            raise ValueError(
                f"{path} has no weight for {len(lacking):,} of the {len(X):,} ids, "
                f"such as {excerpt(lacking[0])}"
            )
        return _numbers([by_id[id] for id in ids], X, str(path))
    try:
        table, notes = labelled_by(source)
    except ValueError as error:
        hint = " For weights of items, use --item-weights idf." * (source == "idf")
        raise ValueError(f"cannot take the weights from a column {source!r}: {error}{hint}") from error
    # A file that is no table has no rows, and gives its own labels whatever column is named.
    if "rows" not in notes or table.labels is None or len(table) != len(X):
        raise ValueError(
            f"cannot take the weights from a column {source!r} of a file that is no table: "
            "give a file of ids and weights"
        )
    return _numbers(table.labels.tolist(), X, f"the column {source!r}")


def _by_id(path: Path) -> dict[str, Any]:
    """A JSON object, or a table with the columns id and weight, or with just two."""
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}, which should hold the weights")
    if path.suffix.lower() == ".json":
        stored = read_json(path)
        if not isinstance(stored, dict):
            raise ValueError(f'{path} must hold an object of ids and weights, such as {{"anna": 1.5}}')
        return stored
    try:
        (ids, weights), _ = read_columns(path, Options(sequence="id", steps=["weight"]), "ids and weights")
    except ValueError:
        # By position, a header is read as one more id, which no sequence has.
        (ids, weights), width = read_columns(
            path, Options(sequence=0, steps=[1], header=False), "ids and weights"
        )
        if width > 2:
            raise ValueError(f"{path} has more than two columns: name two of them id and weight") from None
    by_id: dict[str, Any] = {}
    for id, weight in zip(ids, weights, strict=True):
        if id is not None and by_id.setdefault(str(id), weight) != weight:
            raise ValueError(f"{path} gives {excerpt(id)} two weights: {by_id[str(id)]} and {weight}")
    return by_id


def _numbers(values: list, X: Sequences, source: str) -> NDArray[np.float64]:
    # Commas are decimal ones, unless there are also points or they could all separate thousands.
    texts = [value for value in values if isinstance(value, str)]
    is_decimal = not any("." in text for text in texts) and any(
        "," in text and not re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text) for text in texts
    )
    weights = np.empty(len(values))
    for row, value in enumerate(values):
        try:
            weights[row] = float(value.replace(",", ".") if is_decimal and isinstance(value, str) else value)
        except (TypeError, ValueError, OverflowError):
            weights[row] = math.nan
        if not 0 <= weights[row] < math.inf:
            raise ValueError(
                f"in {source}, the weight of {excerpt(X.ids.tolist()[row])} is "
                f"{'missing' if value is None else excerpt(value)}; it must be a plain number, 0 or more"
            )
    return weights
