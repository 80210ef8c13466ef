"""From nested Python containers to `Sequences`."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from collections.abc import Set as AbstractSet
from itertools import chain, count, islice
from typing import Any, TypeAlias

import numpy as np

from gpuseq.sequences import Sequences, one_per_sequence, ragged
from gpuseq.support.limits import MAX_LENGTH

SequencesLike: TypeAlias = Sequences | Iterable[Iterable[Any]] | Mapping[Any, Iterable[Any]]

PLAIN_SETS = frozenset({set, frozenset, list, tuple})
PLAIN_ITEMS = frozenset({int, str})


def pack(
    nested: SequencesLike, ids: Iterable[Any] | None = None, labels: Iterable[Any] | None = None
) -> Sequences:
    """Pack sequences of sets, once, for any number of calls.

    Args:
        nested: A list of sequences, or a mapping from id to sequence. A sequence is an ordered
            collection of sets, and a set is any collection of hashable items. A bare string or
            number in place of a set is a set of one item. `Sequences` pass through.
        ids: An id for each sequence.
        labels: A class label for each sequence.
    """
    if isinstance(nested, Sequences):
        return _renamed(nested, ids, labels)
    if hasattr(nested, "columns"):
        raise TypeError("got a table in place of sequences: convert it with gpuseq.from_events")
    if isinstance(nested, Mapping):
        ids, nested = nested.keys() if ids is None else ids, nested.values()
    elif isinstance(nested, str | bytes | AbstractSet) or not isinstance(nested, Iterable):
        hint = "; gpuseq.read opens a file" if isinstance(nested, str) or hasattr(nested, "suffix") else ""
        raise TypeError(f"expected a list of sequences, got a {type(nested).__name__}{hint}")

    sequences = [_ordered(sequence, row) for row, sequence in enumerate(nested)]
    lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
    sets = list(chain.from_iterable(sequences))
    if not PLAIN_SETS.issuperset(map(type, sets)):
        sets = [_members(entry) for entry in sets]
    sizes = np.fromiter(map(len, sets), np.int64, len(sets))

    vocabulary: dict[Hashable, int] = defaultdict(count().__next__)
    try:
        codes = np.fromiter(map(vocabulary.__getitem__, chain.from_iterable(sets)), np.int32, sizes.sum())
    except TypeError:
        _refuse_bad_item(sets, lengths)
        raise
    items = list(vocabulary)
    if not PLAIN_ITEMS.issuperset(map(type, items)):
        if any(map(is_missing, items)):
            _refuse_bad_item(sets, lengths)
        # Scalars of NumPy and torch become Python's. Tensors hash by identity, so equal ones meet only now.
        plain: dict[Hashable, int] = defaultdict(count().__next__)
        codes = np.array([plain[_plain(item)] for item in items], np.int32)[codes]
        items = list(plain)
    return Sequences.from_codes(lengths, sizes, codes, items, ids, labels)


def is_missing(item: object) -> bool:
    """None, or a value that is not equal to itself: NaN, NaT, pandas.NA."""
    try:
        return item is None or bool(item != item)
    except TypeError:
        return True


def _renamed(packed: Sequences, ids: Iterable[Any] | None, labels: Iterable[Any] | None) -> Sequences:
    if ids is None and labels is None:
        return packed
    return Sequences(
        packed.sequence_offsets,
        packed.set_offsets,
        packed.codes,
        packed.items,
        packed.ids if ids is None else one_per_sequence(ids, len(packed), "ids"),
        packed.labels if labels is None else one_per_sequence(labels, len(packed), "labels"),
    )


def _plain(value: Any) -> Any:
    """Arrays and tensors as Python values, as tensors hash by identity. Not dates: they would be numbers."""
    if hasattr(value, "tolist") and getattr(getattr(value, "dtype", None), "kind", "") not in ("M", "m"):
        return value.tolist()
    return value


def _ordered(sequence: Any, row: int) -> Collection:
    if type(sequence) not in (list, tuple, str):
        sequence = _plain(sequence)
        if isinstance(sequence, AbstractSet | Mapping):
            raise TypeError(
                f"sequence {row} is a {type(sequence).__name__}, which has no order: "
                "a sequence is a list of sets, such as [{1, 2}, {3}]"
            )
        if (
            isinstance(sequence, Sequences)
            or hasattr(sequence, "columns")
            or not isinstance(sequence, Iterable)
        ):
            raise TypeError(f"sequence {row} is of type {type(sequence).__name__}, not a list of sets")
        sequence = list(islice(sequence, MAX_LENGTH + 1))
    if len(sequence) > MAX_LENGTH:
        raise ValueError(f"sequence {row} has more sets than the limit of {MAX_LENGTH:,}")
    return sequence


def _members(entry: Any) -> Collection:
    if type(entry) in PLAIN_ITEMS:
        return (entry,)
    entry = _plain(entry)
    if type(entry) in PLAIN_SETS:
        return entry
    # A mapping goes on as one item, and is refused as unhashable: its values would be lost in silence.
    if isinstance(entry, str | bytes | Mapping) or not isinstance(entry, Iterable):
        return (entry,)
    return list(entry)


def _refuse_bad_item(sets: list[Collection], lengths: np.ndarray) -> None:
    offsets = ragged.offsets_of(lengths)
    for row, position, members in zip(ragged.owners(offsets), ragged.positions(offsets), sets, strict=True):
        for item in members:
            where = f"sequence {row}, set {position}"
            try:
                hash(item)
            except TypeError:
                raise TypeError(
                    f"{where}: a {type(item).__name__} cannot be an item, as it is not hashable"
                ) from None
            if is_missing(item):
                raise ValueError(f"{where}: {item!r} is a missing value, not an item")
