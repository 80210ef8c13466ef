"""What the encoder reads: for each distinct item of a sequence, how much of it there is, and where.

Stored models depend on every number made here, so a change needs a new `storage.VERSION`.
"""

from collections.abc import Hashable, Mapping
from functools import lru_cache
from hashlib import blake2b
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuseq.measure import Measure
from gpuseq.sequences import Sequences, ragged
from gpuseq.sequences.spelling import refuse_respelled
from gpuseq.weights import UNSEEN_WEIGHT

WAVES = 4
ITEM_FEATURES, SEQUENCE_FEATURES = 2 + WAVES, 4


class Profiles(NamedTuple):
    """Sequences as rows of entries, one entry for each distinct item.

    An item's mass is its share of each set, averaged over the sequence; the masses add up to 1.
    """

    offsets: NDArray[np.int64]  # sequence `i` has the entries `offsets[i]:offsets[i + 1]`
    rows: NDArray[np.int64]  # for each entry, the item's row in the encoder's table
    amplitudes: NDArray[np.float32]  # for each entry, the square root of the mass
    items: NDArray[np.float32]
    """For each entry, the logarithms of the mass and of the number of sets that hold the item, then the
    cosine series of where in the sequence the mass lies."""
    sequences: NDArray[np.float32]
    """For each sequence, the logarithms of the length, of the sum of squared masses, of the mean set size
    and of the distinct items per set."""

    def select(self, chosen: NDArray) -> "Profiles":
        offsets, entries = ragged.select(self.offsets, chosen)
        rows, amplitudes, items = self.rows[entries], self.amplitudes[entries], self.items[entries]
        return Profiles(offsets, rows, amplitudes, items, self.sequences[chosen])


def profile(X: Sequences, measure: Measure, known: Mapping[Hashable, int], spare: int) -> Profiles:
    """Profile `X` for a table that has the `known` items' rows, one for empty sets, then `spare` more."""
    refuse_respelled(X.items, known, "these sequences and the model")
    if measure.kind == "bag":
        X = X.bags()
    used, codes = np.unique(X.codes, return_inverse=True)
    items = [X.items[code] for code in used.tolist()]
    rows = [known[item] if item in known else len(known) + 1 + _digest(item) % spare for item in items]
    weights = np.array([(measure.item_weights or {}).get(item, UNSEEN_WEIGHT) for item in items])
    sets, codes, shares = _members(X, codes, weights)

    sequence_of_set, lengths = ragged.owners(X.sequence_offsets), np.maximum(X.lengths, 1)
    keys, entries = np.unique(sequence_of_set[sets] * (len(items) + 1) + codes, return_inverse=True)
    owners, codes = np.divmod(keys, len(items) + 1)
    totals, counts = np.bincount(entries, shares), np.bincount(entries)
    masses = totals / lengths[owners]
    angles = np.pi * (ragged.positions(X.sequence_offsets) + 0.5) / lengths[sequence_of_set]
    waves = [np.bincount(entries, shares * np.cos(k * angles)[sets]) / totals for k in range(1, WAVES + 1)]

    distinct, members, focus = (np.bincount(owners, part, len(X)) for part in (None, counts, masses**2))
    summary = np.column_stack([lengths, focus, members / lengths, distinct / lengths])
    return Profiles(
        ragged.offsets_of(distinct),
        np.array([*rows, len(known)], np.int64)[codes],
        np.sqrt(masses).astype(np.float32),
        np.column_stack([np.log(masses), np.log(counts), *waves]).astype(np.float32),
        np.log(np.where(summary > 0, summary, 1)).astype(np.float32),
    )


def _members(X: Sequences, codes: NDArray, weights: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """For each member of positive weight: its set, code and share of the set. Empty sets get a new code."""
    counted = weights[codes] > 0
    sets, codes = ragged.owners(X.set_offsets)[counted], codes[counted]
    sizes = np.bincount(sets, weights[codes], len(X.set_sizes))
    empty = np.flatnonzero(sizes == 0)
    return (
        np.concatenate([sets, empty]),
        np.concatenate([codes, np.full(len(empty), len(weights))]),
        np.concatenate([weights[codes] / sizes[sets], np.ones(len(empty))]),
    )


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
