"""What the encoder reads: for each distinct item of a sequence, how much of it there is, and in which sets.

Stored models depend on every number made here, so a change needs a new `storage.VERSION`.
"""

import dataclasses
from collections.abc import Callable, Hashable
from functools import lru_cache
from hashlib import blake2b
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpuseq.measure import Measure
from gpuseq.sequences import Sequences, ragged, replaced
from gpuseq.sequences.histograms import shares
from gpuseq.weights import UNSEEN_WEIGHT

SEQUENCE_FEATURES = 4


@dataclasses.dataclass(frozen=True)
class Profiles:
    """Sequences as rows of *entries*, one for each distinct item. Empty sets count as one more item.

    An entry's *members* are the item's occurrences. Its *mass* is the item's share of each set, averaged over
    the sequence, so the masses of a sequence add up to 1.
    """

    # For the whole collection. Its last item stands for empty sets.
    rows: NDArray[np.int64]  # (segments, items): where each item is in the encoder's table
    weights: NDArray[np.float64]  # of each item
    # For each sequence
    entry_offsets: NDArray[np.int64]
    set_offsets: NDArray[np.int64]
    sequences: NDArray[np.float32]
    """The logarithms of the length, of the sum of squared masses, of the mean set size and of the distinct
    items per set."""
    # For each entry
    items: NDArray[np.int64]
    masses: NDArray[np.float64]
    member_offsets: NDArray[np.int64]
    # For each member
    positions: NDArray[np.int64]  # of its set, within the sequence
    shares: NDArray[np.float64]  # of its set
    # For each set
    sets: NDArray[np.float32]
    """The logarithms of the size and of its items' mean mass, then its time on the encoder's clock."""

    def __len__(self) -> int:
        return len(self.sequences)

    def __getitem__(self, chosen: NDArray) -> "Profiles":
        entry_offsets, entries = ragged.select(self.entry_offsets, chosen)
        set_offsets, sets = ragged.select(self.set_offsets, chosen)
        member_offsets, members = ragged.select(self.member_offsets, entries)
        return Profiles(
            self.rows,
            self.weights,
            entry_offsets,
            set_offsets,
            self.sequences[chosen],
            self.items[entries],
            self.masses[entries],
            member_offsets,
            self.positions[members],
            self.shares[members],
            self.sets[sets],
        )

    @property
    def member_sets(self) -> NDArray[np.int64]:
        """Each member's set, among all sets."""
        counts = np.diff(self.member_offsets[self.entry_offsets])
        return self.positions + np.repeat(self.set_offsets[:-1], counts)


def as_compared(X: Sequences, measure: Measure) -> tuple[Sequences, NDArray[np.float64]]:
    """The sets that the measure compares, in a vocabulary of just their items, and those items' weights."""
    if measure.hierarchy is not None:
        X = measure.hierarchy.expanded(X)
    if measure.kind == "bag":
        X = X.bags()
    is_used = np.bincount(X.codes) > 0
    items = tuple(X.items[code] for code in np.flatnonzero(is_used).tolist())
    given = measure.item_weights or {}
    weights = np.array([given.get(item, UNSEEN_WEIGHT) for item in items], float)
    return replaced(X, codes=(np.cumsum(is_used, dtype=np.int32) - 1)[X.codes], items=items), weights


def profile(X: Sequences, measure: Measure, rows_of: Callable, clock: NDArray | None) -> Profiles:
    """`rows_of(items)` gives `Profiles.rows`, and `clock` holds the time of each set, if that matters."""
    X, weights = as_compared(X, measure)
    by_set, kinds = shares(X, weights), len(X.items) + 1
    sizes = np.diff(by_set.indptr)
    empty = np.flatnonzero(sizes == 0)
    sets = np.append(ragged.owners(by_set.indptr), empty)
    keys = ragged.owners(X.sequence_offsets)[sets] * kinds
    keys += np.append(by_set.indices, np.full(len(empty), kinds - 1))
    order = np.argsort(keys, kind="stable")
    keys, sets, parts = keys[order], sets[order], np.append(by_set.data, np.ones(len(empty)))[order]

    member_offsets = np.append(np.flatnonzero(np.diff(keys, prepend=-1)), len(keys))
    owners, items = np.divmod(keys[member_offsets[:-1]], kinds)
    entries, counts, lengths = ragged.owners(member_offsets), np.diff(member_offsets), X.lengths.clip(1)
    masses = np.bincount(entries, parts) / lengths[owners]

    distinct, members, focus = (np.bincount(owners, part, len(X)) for part in (None, counts, masses**2))
    summary = np.column_stack([lengths, focus, members / lengths, distinct / lengths])
    mean_masses = np.bincount(sets, parts * masses[entries], len(sizes))
    times = np.zeros(len(sizes)) if clock is None else clock
    return Profiles(
        rows_of(X.items),
        np.append(weights, UNSEEN_WEIGHT),
        ragged.offsets_of(distinct),
        X.sequence_offsets,
        np.log(np.where(summary > 0, summary, 1)).astype(np.float32),
        items,
        masses,
        member_offsets,
        ragged.positions(X.sequence_offsets)[sets],
        parts,
        np.column_stack([np.log(sizes.clip(1)), np.log(mean_masses), times]).astype(np.float32),
    )


def own_rows(items: tuple, known: dict[Hashable, int]) -> tuple[NDArray[np.int64], NDArray[np.uint64]]:
    """The row of each item, or -1, and then that of empty sets; and a digest of each item that has none."""
    rows = np.array([*(known.get(item, -1) for item in items), len(known)], np.int64)
    return rows, np.array([_digest(items[code]) for code in np.flatnonzero(rows < 0).tolist()], np.uint64)


@lru_cache(1 << 16)
def _digest(item: Any) -> int:
    """A hash that is the same for equal items and, unlike `hash`, in every process."""
    if isinstance(item, tuple):
        item = tuple(map(_digest, item))
    elif isinstance(item, frozenset):
        item = sorted(map(_digest, item))
    elif isinstance(item, Number):
        # Python's hash of numbers is stable and ignores their type, but gives -1 and -2 the same value.
        item = hash(item) + (item == -1)
    return int.from_bytes(blake2b(ascii(item).encode(), digest_size=8).digest())
