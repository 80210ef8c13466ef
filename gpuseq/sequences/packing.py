"""From nested Python containers to `Sequences`."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from collections.abc import Set as AbstractSet
from itertools import chain, count, islice
from typing import Any, TypeAlias

import numpy as np

from gpuseq.sequences import Sequences, TimedSequence, one_per_sequence, ragged, replaced
from gpuseq.sequences.times import with_carried_times, with_given_times
from gpuseq.support.limits import MAX_LENGTH, MAX_SET_SIZE
from gpuseq.support.memory import require_memory

SequencesLike: TypeAlias = Sequences | Iterable[Iterable[Any]] | Mapping[Any, Iterable[Any]]

PLAIN_SEQUENCES = frozenset({list, tuple, str, TimedSequence})
PLAIN_SETS = frozenset({set, frozenset, list, tuple})
PLAIN_ITEMS = frozenset({int, str})


def pack(
    nested: SequencesLike,
    ids: Iterable[Any] | None = None,
    labels: Iterable[Any] | None = None,
    times: Iterable[Any] | None = None,
) -> Sequences:
    """Pack sequences of sets, once, for any number of calls.

    Args:
        nested: A list of sequences, or a mapping or pandas Series from id to sequence. A sequence
            is an ordered collection of sets, and a set is any collection of hashable items. A bare
            string or number in place of a set is a set of one item. `Sequences` pass through.
        ids: An id for each sequence.
        labels: A class label for each sequence. A pandas Series whose index holds just the
            sequences' ids, in any order, is matched by id; any other goes by position.
        times: A time for each set, nested like the sets: numbers or dates that never fall within a
            sequence. They are kept as the time since the sequence's first set. A mapping is matched by id,
            and a Series as `labels` are.
    """
    if times is not None:
        X = pack(nested, ids, labels)
        return with_given_times(X, _by_id(times, X.ids) if X.explicit_ids or _is_series(nested) else times)
    if isinstance(nested, Sequences):
        return _renamed(nested, ids, labels)
    if hasattr(nested, "columns"):
        raise TypeError("got a table in place of sequences: convert it with gpuseq.from_events")
    numbered_by_pandas = ids is None and _is_series(nested) and _has_default_index(nested)
    if isinstance(nested, Mapping):
        ids, nested = nested.keys() if ids is None else ids, nested.values()
    elif _is_series(nested):
        ids = nested.index if ids is None else ids  # type: ignore[union-attr]
    elif isinstance(nested, str | bytes | AbstractSet) or not isinstance(nested, Iterable):
        hint = "; gpuseq.read opens a file" if isinstance(nested, str) or hasattr(nested, "suffix") else ""
        raise TypeError(f"expected a list of sequences, got a {type(nested).__name__}{hint}")

    sequences: list = list(nested)
    _refuse_multihot(sequences)
    sequences = [_ordered(sequence, row) for row, sequence in enumerate(sequences)]
    lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
    sets = list(chain.from_iterable(sequences))
    if not PLAIN_SETS.issuperset(map(type, sets)):
        sets = [_members(entry) for entry in sets]
    sizes = np.fromiter(map(len, sets), np.int64, len(sets))
    if sizes.max(initial=0) > MAX_SET_SIZE:
        row = int(np.searchsorted(np.cumsum(lengths), sizes.argmax(), side="right"))
        where = f"sequence {row}, set {sizes.argmax() - lengths[:row].sum()}"
        raise ValueError(f"{where} has more items than the limit of {MAX_SET_SIZE:,}")
    require_memory((sizes.sum(), 2), np.int64, "packing these sequences", "pack a part of them")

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
    X = labelled(Sequences.from_codes(lengths, sizes, codes, items, ids), labels, has_ids=ids is not None)
    X = with_carried_times(X, sequences)
    return replaced(X, explicit_ids=False) if numbered_by_pandas else X


def pack_argument(nested: SequencesLike, name: str) -> Sequences:
    """`pack`, for one of several arguments. An error says which, by its `name`."""
    try:
        return pack(nested)
    except (TypeError, ValueError) as error:
        error.args = (f"in {name}, {error}",)
        raise


def labelled(X: Sequences, labels: Any, has_ids: bool) -> Sequences:
    """New sequences with their labels. If they were given no ids, the index of a Series cannot name them."""
    return _renamed(X, None, labels.tolist() if _is_series(labels) and not has_ids else labels)


def is_missing(item: object) -> bool:
    """None, or a value that is not equal to itself: NaN, NaT, pandas.NA."""
    try:
        return item is None or bool(item != item)
    except TypeError:
        return True


def _renamed(packed: Sequences, ids: Iterable[Any] | None, labels: Iterable[Any] | None) -> Sequences:
    if ids is None and labels is None:
        return packed
    explicit = packed.explicit_ids or ids is not None
    ids = packed.ids if ids is None else one_per_sequence(ids, len(packed), "ids")
    classes = (
        packed.labels if labels is None else one_per_sequence(_by_id(labels, ids), len(packed), "labels")
    )
    return replaced(packed, ids=ids, labels=classes, explicit_ids=explicit)


def _is_series(value: object) -> bool:
    return hasattr(value, "iloc") and not hasattr(value, "columns")


def _has_default_index(series: Any) -> bool:
    """Whether the index is the range with no name that pandas gives where the user gives none."""
    return hasattr(series.index, "step") and series.index.name is None


def _by_id(labels: Any, ids: np.ndarray) -> Any:
    """A Series in the order of the ids, if its index holds just those. Ids from CSV are text, so 7 is "7"."""
    if not _is_series(labels) or len(labels) != len(ids):
        return labels
    for key in (lambda id: id), str:
        places = {key(id): place for place, id in enumerate(labels.index)}
        if len(places) == len(ids) and places.keys() == set(map(key, ids.tolist())):
            return labels.iloc[[places[key(id)] for id in ids.tolist()]]
    return labels


def _refuse_multihot(sequences: list) -> None:
    """Rows of zeros and ones, taken as sets of items, would nearly all be the same set {0, 1}."""

    def is_multihot(array: Any) -> bool:
        if getattr(array, "ndim", 0) != 2 or array.shape[1] < 2 or hasattr(array, "columns"):
            return False
        is_sparse = hasattr(array, "tocsr") or getattr(array, "is_sparse", False)
        return is_sparse or bool(((array == 0) | (array == 1)).all())

    filled = (sequence for sequence in sequences if getattr(sequence, "shape", (1,))[:1] != (0,))
    if (first := next(filled, None)) is not None and is_multihot(first) and all(map(is_multihot, filled)):
        raise ValueError(
            "got arrays of zeros and ones, whose rows would be read as sets of the items 0 and 1: convert "
            "them with gpuseq.from_multihot, or pass lists if 0 and 1 are really the items"
        )


def _plain(value: Any) -> Any:
    """Arrays and tensors as Python values. NumPy's dates stay, because `tolist` may make them numbers."""
    is_time = getattr(getattr(value, "dtype", None), "kind", "") in ("M", "m")
    return (
        value.tolist() if hasattr(value, "tolist") and not is_time and not _is_past_limits(value) else value
    )


def _is_past_limits(array: Any) -> bool:
    """Such an array is about to be refused, and its numbers would take gigabytes as Python objects."""
    return max(getattr(array, "shape", None) or [0]) > MAX_SET_SIZE


def _ordered(sequence: Any, row: int) -> Collection:
    if type(sequence) not in PLAIN_SEQUENCES:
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
    if isinstance(entry, range):
        return entry[: MAX_SET_SIZE + 1]
    entry = _plain(entry)
    if type(entry) in PLAIN_SETS or _is_past_limits(entry):
        return entry
    # Listing a mapping would lose its values, so it goes on as one item, to be refused as unhashable.
    if isinstance(entry, str | bytes | Mapping) or not isinstance(entry, Iterable):
        return (entry,)
    return list(islice(entry, MAX_SET_SIZE + 1))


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
