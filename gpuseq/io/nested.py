"""JSON: nested lists, an object of id -> sequence, or either under the names of splits."""

import json
from collections import Counter
from typing import Any

from gpuseq.io.text import excerpt
from gpuseq.packing import pack
from gpuseq.sequences import Sequences


def load_json(text: str, first_line: int = 1) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"line {first_line + error.lineno - 1}, column {error.colno}: not valid JSON ({error.msg})"
        ) from None
    except RecursionError:
        raise ValueError(f"line {first_line}: the JSON is nested far too deep to be sequences") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    unique = dict(pairs)
    if len(unique) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {excerpt(key)} stands twice in one object, so one value would be lost")
    return unique


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def from_json(value: Any) -> Sequences:
    """Sequences under a split get ids like `train/user0`, as splits may repeat each other's keys."""
    if isinstance(value, dict) and any(map(_is_split, value.values())):
        value = {
            f"{name}/{key}": sequence for name, split in value.items() for key, sequence in _entries(split)
        }
    for key, sequence in _entries(value):
        if not isinstance(sequence, list):
            raise ValueError(f"sequence {key!r} is {excerpt(sequence)}, not a list of sets")
    return pack(value)


def _entries(collection: Any) -> Any:
    if not isinstance(collection, list | dict):
        raise ValueError(f"expected a list or an object of sequences, but got {excerpt(collection)}")
    return collection.items() if isinstance(collection, dict) else enumerate(collection)


def _is_split(value: Any) -> bool:
    """A split is an object, or lists three deep: one level more than a sequence has."""
    if not isinstance(value, list):
        return isinstance(value, dict)
    return any(isinstance(entry, list) and list in map(type, entry) for entry in value)
