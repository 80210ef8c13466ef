"""Storage: nested Python containers or flat arrays come in, and immutable `Sequences` go out.

`packing` takes the containers, `ragged` works on rows of unequal length, `bitmasks` pads them into tensors,
`ids` finds and joins ids, `times` counts time from an origin, `joining` makes one collection of several,
`edits` draws sets at random, and `labels` numbers their classes.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import pairwise
from numbers import Integral
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpuseq.sequences import ragged
from gpuseq.sequences.bitmasks import padded_bitmasks
from gpuseq.sequences.ids import are_positions, as_list, rows_of
from gpuseq.sequences.timed_sequence import TimedSequence
from gpuseq.support.limits import MAX_LENGTH, MAX_SET_SIZE
from gpuseq.support.prepared import Prepared, cached_property

_FIELDS: tuple[str, ...] = (
    "sequence_offsets",
    "set_offsets",
    "codes",
    "items",
    "ids",
    "labels",
    "explicit_ids",
)
_FIELDS += ("times", "origins", "dated")


class Sequences:
    """An immutable collection of sequences of sets. Make one with `gpuseq.pack` or `gpuseq.read`.

    `X[i]` is one sequence, as a list of frozensets that carries its times. A slice, mask or index array
    gives `Sequences`.

    Attributes:
        ids: An id for each sequence; its position at packing where none was given.
        explicit_ids: Whether the ids were given. A part of a collection keeps its default ids, which tell
            where each sequence came from, but they remain default: `concat` renumbers them.
        labels: A class label for each sequence, or None.
        times: For each set, the time since its sequence's origin, or None. Dates count in days. Where
            sequences with and without times were joined, the latter's are NaN.
        origins: For each sequence, the absolute time from which its `times` count; or None.
        dated: Whether absolute times are dates, as days since 1970-01-01.
        items: The vocabulary. Item `items[t]` has code `t`, and is bit `t` of a bitmask.
        sequence_offsets: Sequence `i` is the sets `sequence_offsets[i]:sequence_offsets[i + 1]`.
        set_offsets: Set `s` is `codes[set_offsets[s]:set_offsets[s + 1]]`, in rising order.
        codes: The items of all sets, end to end.
    """

    def __init__(
        self,
        sequence_offsets: NDArray[np.int64],
        set_offsets: NDArray[np.int64],
        codes: NDArray[np.int32],
        items: tuple[Hashable, ...],
        ids: NDArray,
        labels: NDArray | None,
        explicit_ids: bool | None = None,
        times: NDArray[np.float64] | None = None,
        origins: NDArray[np.float64] | None = None,
        dated: bool = False,
    ) -> None:
        self.sequence_offsets = sequence_offsets
        self.set_offsets = set_offsets
        self.codes = codes
        self.items = items
        self.ids = ids
        # Pickles and files of the first release do not say, so there any ids but 0, 1, 2... count as given.
        self.explicit_ids = not are_positions(ids) if explicit_ids is None else explicit_ids
        self.labels = labels
        if origins is not None and len(origins) and np.isnan(origins).all():
            times = origins = None
        self.times, self.origins, self.dated = times, origins, dated and times is not None
        self.prepared = Prepared()
        # The engine keeps what it derives from these arrays in `prepared`, so they must never change.
        for array in (sequence_offsets, set_offsets, codes, times, origins):
            if array is not None:
                array.flags.writeable = False

    @classmethod
    def from_codes(
        cls,
        lengths: ArrayLike,
        set_sizes: ArrayLike,
        codes: ArrayLike,
        items: Iterable[Hashable],
        ids: Iterable[Any] | None = None,
        labels: Iterable[Any] | None = None,
    ) -> "Sequences":
        """Build from flat arrays: sets per sequence, codes per set, and indices into the distinct `items`.

        The codes of a set may come in any order, and may repeat.
        """
        lengths, set_sizes, items = np.asarray(lengths), np.asarray(set_sizes), tuple(items)
        codes = np.asarray(codes) if np.size(codes) else np.empty(0, np.int32)
        if lengths.min(initial=0) < 0 or lengths.sum() != len(set_sizes):
            raise ValueError(f"the lengths must be counts that add up to the {len(set_sizes):,} sets")
        if set_sizes.min(initial=0) < 0 or set_sizes.sum() != len(codes):
            raise ValueError(f"the set sizes must be counts that add up to the {len(codes):,} codes")
        if len(codes) and (codes.dtype.kind not in "iu" or codes.min() < 0 or codes.max() >= len(items)):
            raise ValueError(f"the codes must be indices into the {len(items):,} items")
        if lengths.max(initial=0) > MAX_LENGTH:
            raise ValueError(
                f"sequence {lengths.argmax()} has {lengths.max():,} sets; the limit is {MAX_LENGTH:,}"
            )
        set_offsets, codes = ragged.sorted_unique_rows(
            ragged.offsets_of(set_sizes), codes.astype(np.int32, copy=False)
        )
        count = len(lengths)
        packed = cls(
            ragged.offsets_of(lengths),
            set_offsets,
            codes,
            items,
            np.arange(count) if ids is None else one_per_sequence(ids, count, "ids"),
            None if labels is None else one_per_sequence(labels, count, "labels"),
            ids is not None,
        )
        if len(codes) > MAX_SET_SIZE and (sizes := packed.set_sizes).max() > MAX_SET_SIZE:
            where = packed.locate(int(sizes.argmax()))
            raise ValueError(f"{where} has {sizes.max():,} items; the limit is {MAX_SET_SIZE:,}")
        return packed

    def __len__(self) -> int:
        return len(self.sequence_offsets) - 1

    @property
    def shape(self) -> tuple[int]:
        """`(len(self),)`. Without a shape, scikit-learn would turn each fold into a plain list."""
        return (len(self),)

    @property
    def lengths(self) -> NDArray[np.int64]:
        """The number of sets in each sequence."""
        return np.diff(self.sequence_offsets)

    @property
    def set_sizes(self) -> NDArray[np.int64]:
        """The number of items in each set, over all sequences in order."""
        return np.diff(self.set_offsets)

    @cached_property
    def has_times(self) -> bool:
        """Whether every set has a time."""
        return self.times is not None and not np.isnan(self.times).any()

    @cached_property
    def item_codes(self) -> dict[Hashable, int]:
        """The inverse of `items`."""
        return dict(zip(self.items, range(len(self.items)), strict=True))

    def locate(self, flat_set: int) -> str:
        """Name a set, given its position among all sets, for an error message."""
        sequence = int(np.searchsorted(self.sequence_offsets, flat_set, side="right")) - 1
        return f"sequence {sequence}, set {flat_set - self.sequence_offsets[sequence]}"

    def bitmasks(self) -> NDArray[np.uint64]:
        """The tensor of shape (sequences, longest length, words), padded with zeros.

        Item `items[t]` is bit `t % 64` of word `t // 64`. `lengths` tells padding from empty sets.
        """
        return padded_bitmasks(self.sequence_offsets, self.set_offsets, self.codes, len(self.items))

    def bags(self) -> "Sequences":
        """Each sequence as a single set: the union of its sets. It has no time."""
        set_offsets, codes = ragged.sorted_unique_rows(self.set_offsets[self.sequence_offsets], self.codes)
        sets = {"sequence_offsets": np.arange(len(self) + 1), "set_offsets": set_offsets, "codes": codes}
        return replaced(self, **sets, times=None, origins=None)

    def by_id(self, ids: Any) -> "Sequences":
        """The sequences with these ids, in that order. An unknown or ambiguous id is an error."""
        return self[rows_of(self.ids, ids)]

    def sliced(self, start: int | None = None, stop: int | None = None) -> "Sequences":
        """Of every sequence, the sets `start:stop`, as Python slices: `sliced(-3)` is the last three."""
        for name, bound in ("start", start), ("stop", stop):
            if bound is not None and not isinstance(bound, Integral):
                raise TypeError(f"{name} must be a whole number or None; got {bound!r}")
        bounds = (None if bound is None else int(bound) for bound in (start, stop))
        return with_sets(self, *ragged.sliced(self.sequence_offsets, *bounds))

    def between(self, start: Any = None, stop: Any = None) -> "Sequences":
        """Of every sequence, the sets with `start <= time < stop`. The origins stay as they are.

        A number counts from each sequence's origin, as `times` do. A date is absolute. None is no bound.
        """
        from gpuseq.sequences.times import between

        return between(self, start, stop)

    def with_origin(self, origin: Any) -> "Sequences":
        """The same sequences, with their times counted from another origin.

        That is each one's "first" or "last" set; the "calendar"'s, which is 0 or 1970-01-01; or the absolute
        time that a mapping gives for its id.
        """
        from gpuseq.sequences.times import recounted

        return recounted(self, origin)

    def without(self, items: Any, *, keep_emptied: bool = False) -> "Sequences":
        """The same sequences without these items. Items that they never had are ignored.

        A set that loses all its items is dropped, unless `keep_emptied`, because two empty sets would match
        perfectly. Sets that were empty before stay, and so do all sequences and the vocabulary.
        """
        from gpuseq.sequences.spelling import refuse_respelled

        unwanted = set(as_list(items))
        refuse_respelled(unwanted, self.item_codes, "the items to leave out and the sequences")
        stays = np.ones(len(self.items), bool)
        stays[[self.item_codes[item] for item in unwanted if item in self.item_codes]] = False
        kept = stays[self.codes]
        sequence_offsets, set_offsets = self.sequence_offsets, ragged.offsets_of(kept)[self.set_offsets]
        codes, times = self.codes[kept], self.times
        if not keep_emptied:
            sets = (np.diff(set_offsets) > 0) | (self.set_sizes == 0)
            sequence_offsets = ragged.offsets_of(sets)[sequence_offsets]
            set_offsets = set_offsets[np.append(sets, True)]
            times = None if times is None else times[sets]
        return replaced(
            self, sequence_offsets=sequence_offsets, set_offsets=set_offsets, codes=codes, times=times
        )

    def collapsed(self) -> "Sequences":
        """The same sequences, with each run of equal sets as one set, at the time of the first."""
        kept = ~ragged.equal_to_previous(self.set_offsets, self.codes)
        kept[self.sequence_offsets[:-1][self.lengths > 0]] = True
        return with_sets(self, ragged.offsets_of(kept)[self.sequence_offsets], np.flatnonzero(kept))

    @overload
    def __getitem__(self, index: int | np.integer) -> list[frozenset]: ...
    @overload
    def __getitem__(self, index: slice | NDArray | list | tuple) -> "Sequences": ...
    def __getitem__(self, index: Any) -> "list[frozenset] | Sequences":
        if isinstance(index, tuple) and len(index) == 2 and index[1] is Ellipsis:
            index = index[0]
        if isinstance(index, int | np.integer):
            if not -len(self) <= index < len(self):
                raise IndexError(f"there is no sequence {index} among {len(self):,}")
            return self._unpack(int(index) % len(self))
        rows = self._rows(index)
        sequence_offsets, sets = ragged.select(self.sequence_offsets, rows)
        columns = {name: getattr(self, name) for name in ("ids", "labels", "origins")}
        chosen = {name: column[rows].copy() for name, column in columns.items() if column is not None}
        return with_sets(self, sequence_offsets, sets, **chosen)

    def _rows(self, index: Any) -> slice | NDArray[np.int64]:
        if isinstance(index, slice):
            start, stop, step = index.indices(len(self))
            # A view keeps the whole's codes alive, so only a large part is left uncopied.
            is_large_run = step == 1 and (stop - start) * 4 >= len(self) > 0
            return slice(start, stop) if is_large_run else np.arange(start, stop, step)
        chosen = np.asarray(index)
        if isinstance(index, tuple) or chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iub"):
            raise TypeError(f"index Sequences by a position, a slice, positions or a mask, not by {index!r}")
        return np.arange(len(self))[chosen] if chosen.size else np.empty(0, np.int64)

    def _unpack(self, row: int) -> list[frozenset]:
        own = slice(*self.sequence_offsets[row : row + 2])
        offsets, members = ragged.select(self.set_offsets, own)
        items = [self.items[code] for code in self.codes[members].tolist()]
        sets = [frozenset(items[start:stop]) for start, stop in pairwise(offsets.tolist())]
        if self.times is None or self.origins is None or np.isnan(self.origins[row]):
            return sets
        return TimedSequence(sets, self.times[own].copy(), float(self.origins[row]), self.dated)

    def __iter__(self) -> Iterator[list[frozenset]]:
        return map(self._unpack, range(len(self)))

    def __reduce__(self) -> tuple:
        return Sequences, tuple(getattr(self, name) for name in _FIELDS)

    def __repr__(self) -> str:
        labelled = "" if self.labels is None else ", labelled"
        sets = len(self.set_offsets) - 1
        return f"<Sequences: {len(self):,} sequences, {sets:,} sets, {len(self.items):,} items{labelled}>"


def replaced(X: Sequences, **changes: Any) -> Sequences:
    """`X` with some of its attributes changed, and nothing checked."""
    return Sequences(**{name: getattr(X, name) for name in _FIELDS} | changes)


def with_sets(X: Sequences, sequence_offsets: NDArray, sets: slice | NDArray, **changes: Any) -> Sequences:
    """Sequences made of some sets of `X`, which are given by their positions among all its sets."""
    set_offsets, codes = ragged.take(X.set_offsets, sets, X.codes)
    changes = {"times": None if X.times is None else X.times[sets]} | changes
    return replaced(X, sequence_offsets=sequence_offsets, set_offsets=set_offsets, codes=codes, **changes)


def one_per_sequence(values: Iterable[Any], count: int, name: str) -> NDArray:
    """Ids or labels as an array of objects, so that 1 never becomes "1", or of numbers of one type."""
    if isinstance(values, Mapping | set | frozenset):
        raise TypeError(f"{name} must be listed in the order of the sequences; got a {type(values).__name__}")
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "iufbM":
        column = values.copy()
    else:
        listed = values.tolist() if hasattr(values, "tolist") else list(values)
        types = set(map(type, listed))
        column = np.fromiter(listed, object, len(listed))
        if len(types) == 1 and issubclass(types.pop(), int | float | np.number | np.bool_):
            numeric = np.array(listed)
            if numeric.dtype.kind != "f" or isinstance(listed[0], float | np.floating):
                column = numeric
    if len(column) != count:
        raise ValueError(f"there are {count:,} sequences but {len(column):,} {name}")
    return column
