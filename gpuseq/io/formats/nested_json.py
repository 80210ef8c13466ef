"""JSON and JSON Lines: sequences as nested lists, records of sequences, or records of events."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain, pairwise
from typing import Any, TextIO

import numpy as np

from gpuseq.io.options import Options
from gpuseq.io.stored_times import time_fields, with_time_fields, with_unknown_times
from gpuseq.io.tables.events import Events
from gpuseq.io.tables.header import Header
from gpuseq.io.values import has_own_ids, listed
from gpuseq.sequences import Sequences
from gpuseq.sequences.packing import pack
from gpuseq.support.text import excerpt

# Spark and others give JSON Lines the extension .json. A second value after the first line gives it away.
_SECOND_VALUE = re.compile(r"\s*+.*+(?<=[\]}])\s+[\[{]")
_MARKERS = ([-1], ["-1"], -1, {-1}, {"-1"})


def load_json(text: str, first_line: int = 1) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"line {first_line + error.lineno - 1}, column {error.colno}: not valid JSON ({error.msg})"
        ) from None
    except ValueError as error:
        # Python ends its refusal of an absurdly long integer with advice for programmers.
        raise ValueError(f"from line {first_line}: {str(error).partition('; use sys.')[0]}") from None
    except RecursionError:
        raise ValueError(f"line {first_line}: the JSON is nested far too deep to be sequences") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    unique = dict(pairs)
    if len(unique) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {excerpt(key)} stands twice in one object, so one value would be lost")
    return unique


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def parse_json(text: str, options: Options) -> Sequences | Events:
    """Sequences under a split get ids like `train/user0`, as splits may repeat each other's keys."""
    if _SECOND_VALUE.match(text):
        return parse_json_lines(text, options)
    value = load_json(text)
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return _from_records(value, options, lambda row: f"record {row} (counting from 0)")
    tables = {options.sequence, options.time}, {"columns", "data"}
    if isinstance(value, dict) and any(keys <= value.keys() for keys in tables):
        raise ValueError("it holds a table, but not as records: save it with an object for each row")
    if isinstance(value, dict) and any(map(_is_split, value.values())):
        value = {
            f"{name}/{key}": sequence for name, split in value.items() for key, sequence in _entries(split)
        }
    for key, sequence in _entries(value):
        if not isinstance(sequence, list):
            raise ValueError(f"sequence {key!r} is {excerpt(sequence)}, not a list of sets")
    entries = dict(_entries(value))
    return pack(_without_markers(list(entries.values())), entries.keys() if isinstance(value, dict) else None)


def _has_markers(sequences: Iterable[Sequence]) -> bool:
    """Data for next-basket prediction often has the set [-1] at both ends of every sequence."""
    return all(len(sets) > 1 and sets[0] in _MARKERS and sets[-1] in _MARKERS for sets in sequences)


def _without_markers(sequences: list[list]) -> list[list]:
    return [sets[1:-1] for sets in sequences] if _has_markers(sequences) else sequences


def parse_json_lines(text: str, options: Options) -> Sequences | Events:
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    values = [load_json(line, number) for number, line in lines]
    if all(isinstance(value, list) for value in values):
        values = _without_markers(values)
    records = [{"sets": value} if isinstance(value, list) else value for value in values]
    return _from_records(records, options, lambda row: f"line {lines[row][0]}")


def _from_records(records: list, options: Options, locate: Callable[[int], str]) -> Sequences | Events:
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise ValueError(f"{locate(row)}: expected an object, but got {excerpt(record)}")
    keys = list(dict.fromkeys(chain.from_iterable(records)))
    is_own = "sets" in keys and (not options.columns or "dated" in keys)
    others = {"sets"} if is_own else set(keys) - {"id", "label"}
    if records and others not in ({"sets"}, {"sequence"}):
        from gpuseq.io.tables.arrow import events_of

        layout = Header(keys).layout(options)
        return events_of(lambda at: [record.get(keys[at]) for record in records], layout, options, locate)
    columns = {key: [record.get(key) for record in records] for key in keys}
    sequences = columns[others.pop()] if records else []
    for row, sequence in enumerate(sequences):
        if not isinstance(sequence, list):
            raise ValueError(f"{locate(row)}: expected a list of sets, but got {excerpt(sequence)}")
    X = pack(sequences, columns.get("id"), columns.get("label"))
    if "times" in keys and "dated" not in keys:
        # These are a user's own absolute times. If they are no times at all, the sets still have an order.
        with suppress(TypeError, ValueError, OverflowError):
            return pack(X, times=columns["times"])
        return with_unknown_times(X)
    return with_time_fields(X, columns)


def _entries(collection: Any) -> Any:
    if not isinstance(collection, list | dict):
        raise ValueError(f"expected a list or an object of sequences, but got {excerpt(collection)}")
    return collection.items() if isinstance(collection, dict) else enumerate(collection)


def _is_split(value: Any) -> bool:
    """A split is an object, or lists three deep: one level more than a sequence has."""
    if not isinstance(value, list):
        return isinstance(value, dict)
    return any(isinstance(entry, list) and list in map(type, entry) for entry in value)


def write_json(X: Sequences, file: TextIO, lines: bool) -> None:
    """A sequence a line: a list of sets, or an object if there are ids, labels, times or markers to keep."""
    fields = {"id": listed(X.ids)} if has_own_ids(X) else {}
    if X.labels is not None:
        fields["label"] = listed(X.labels)
    for value in chain(X.items, *fields.values()):
        if not isinstance(value, str | int | float | None):
            raise TypeError(
                f"JSON cannot hold a {type(value).__name__} such as {excerpt(value)}: write Parquet"
            )
    fields |= time_fields(X)
    members = np.fromiter(X.items, object)[X.codes].tolist()
    as_objects = bool(fields) or _has_markers(X)
    file.write("" if lines else "[\n")
    for row, (first, last) in enumerate(pairwise(X.sequence_offsets.tolist())):
        sets = [members[start:stop] for start, stop in pairwise(X.set_offsets[first : last + 1].tolist())]
        record = {name: values[row] for name, values in fields.items()} | {"sets": sets}
        file.write(json.dumps(record if as_objects else sets, ensure_ascii=False))
        file.write("\n" if lines or row == len(X) - 1 else ",\n")
    file.write("" if lines else "]\n")
